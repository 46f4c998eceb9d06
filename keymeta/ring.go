package keymeta

import (
	"context"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/encryption"
)

const (
	// timestampProperty holds a KEK's creation time in milliseconds. It is the AAD of what the KEK seals.
	timestampProperty = "KEY_TIMESTAMP"
	kekLifespan       = 730 * 24 * time.Hour
	keyIDLength       = 16
)

// An Entry is an element of a table's encryption-keys: a KEK, or key metadata sealed under one.
type Entry struct {
	KeyID string `json:"key-id"`
	// EncryptedKeyMetadata is base64, which is decoded only when the entry is used.
	EncryptedKeyMetadata string `json:"encrypted-key-metadata"`
	// EncryptedByID names the master key of a KEK, and the KEK of any other entry.
	EncryptedByID string            `json:"encrypted-by-id,omitempty"`
	Properties    map[string]string `json:"properties,omitempty"`
}

// HasTimestamp reports whether e has the property KEY_TIMESTAMP, which marks a KEK.
func (e Entry) HasTimestamp() bool { return e.Properties[timestampProperty] != "" }

// CreatedMS returns when a KEK was made, in Unix milliseconds, if it says so.
func (e Entry) CreatedMS() (ms int64, found bool) {
	ms, err := strconv.ParseInt(e.Properties[timestampProperty], 10, 64)
	return ms, err == nil
}

// A Ref is how a snapshot or a statistics file gives its key. If several
// fields are set, Inline comes first, then KeyID.
type Ref struct {
	// KeyID names an entry of the ring.
	KeyID string
	// Inline is an entry that is kept outside the ring, under a KEK of the ring.
	Inline *Entry
	// Raw is key metadata in base64, not encrypted.
	Raw string
}

// IsZero reports whether r gives no key.
func (r Ref) IsZero() bool { return r == Ref{} }

// Format describes r, for every verb, without showing a raw key.
func (r Ref) Format(f fmt.State, _ rune) {
	text := "no key"
	switch {
	case r.Inline != nil:
		text = fmt.Sprintf("inline key %q", r.Inline.KeyID)
	case r.KeyID != "":
		text = fmt.Sprintf("key %q", r.KeyID)
	case r.Raw != "":
		text = "raw key metadata"
	}
	_, _ = io.WriteString(f, text)
}

// A Ring resolves keys from a table's entries. It asks the KMS for a KEK when
// that is first needed, and keeps it in memory. It is safe for concurrent use.
type Ring struct {
	entries map[string]*Entry
	keks    *kekCache
}

// NewRing returns a ring of entries, which must not change afterwards. Of
// entries with the same id, the first counts. A nil client means that there is
// no key source.
func NewRing(entries []Entry, client encryption.KeyManagementClient) *Ring {
	empty := Ring{keks: &kekCache{client: client, calls: map[wrappedKEK]*unwrapCall{}}}
	return empty.WithEntries(entries)
}

// WithEntries returns a ring of other entries that shares r's client and the KEKs that it has unwrapped.
func (r *Ring) WithEntries(entries []Entry) *Ring {
	byID := make(map[string]*Entry, len(entries))
	for i := len(entries) - 1; i >= 0; i-- {
		byID[entries[i].KeyID] = &entries[i]
	}
	return &Ring{byID, r.keks}
}

// Unwrap returns the key metadata that ref stands for. Its error wraps
// ErrKeyNotFound or ErrCorrupt, is a *MasterKeyError, or is ctx's.
//
// Callers that need the same KEK share one KMS call, which goes on if they
// give up. After a failure the KMS is asked again, at most every two seconds.
func (r *Ring) Unwrap(ctx context.Context, ref Ref) (Metadata, error) {
	if ref.Inline == nil && ref.KeyID == "" {
		return parseRaw(ref.Raw)
	}
	plain, err := r.open(ctx, ref)
	if err != nil {
		return Metadata{}, err
	}
	defer clear(plain)
	m, err := Parse(plain)
	if err != nil {
		return Metadata{}, fmt.Errorf("%v: %w", ref, err)
	}
	return m, nil
}

// open returns the plaintext of ref's entry.
func (r *Ring) open(ctx context.Context, ref Ref) ([]byte, error) {
	entry, kek := r.resolve(ref)
	switch {
	case entry == nil:
		return nil, fmt.Errorf("%w: encryption-keys has no entry %q", ErrKeyNotFound, ref.KeyID)
	case kek == nil:
		return nil, fmt.Errorf("%w: %v is sealed under the key encryption key %q, which encryption-keys does not have",
			ErrKeyNotFound, ref, entry.EncryptedByID)
	}
	return r.unseal(ctx, kek, fmt.Sprint(ref), entry.EncryptedKeyMetadata, kek.Properties[timestampProperty])
}

// unseal calls the key name in its errors.
func (r *Ring) unseal(ctx context.Context, kek *Entry, name, encoded, aad string) ([]byte, error) {
	sealed, err := decodeBase64(encoded)
	if err != nil {
		return nil, fmt.Errorf("%w: %s is not base64", ErrCorrupt, name)
	}
	aead, err := r.cipherOf(ctx, kek)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, sealed, []byte(aad))
	if err != nil {
		return nil, fmt.Errorf("%w: %v fails authentication under the key encryption key %q: it, or that key's %s, was changed",
			ErrCorrupt, name, kek.KeyID, timestampProperty)
	}
	return plain, nil
}

func parseRaw(text string) (Metadata, error) {
	if text == "" {
		return Metadata{}, fmt.Errorf("%w: no key is recorded", ErrKeyNotFound)
	}
	data, err := decodeBase64(text)
	if err != nil {
		return Metadata{}, fmt.Errorf("%w: key-metadata is not base64", ErrCorrupt)
	}
	return Parse(data)
}

// resolve finds ref's entry and its KEK; either is nil if it is missing. As in
// Java, a chain has exactly these two links, so ref's own entry never goes to the KMS.
func (r *Ring) resolve(ref Ref) (entry, kek *Entry) {
	if entry = ref.Inline; entry == nil && ref.KeyID != "" {
		entry = r.entries[ref.KeyID]
	}
	if entry != nil && entry.EncryptedByID != "" && entry.EncryptedByID != entry.KeyID {
		kek = r.entries[entry.EncryptedByID]
	}
	return entry, kek
}

// Chain returns ref's KEK and then its own entry; only the latter if the KEK
// is lost; and nothing if the entry is lost or ref is raw. It asks no KMS.
func (r *Ring) Chain(ref Ref) []Entry {
	switch entry, kek := r.resolve(ref); {
	case entry == nil:
		return nil
	case kek == nil:
		return []Entry{*entry}
	default:
		return []Entry{*kek, *entry}
	}
}

// A KeyIDChecker is a KMS client that reads with some master key ids under which nothing should be written.
type KeyIDChecker interface {
	// CheckKeyID returns why not to write under a master key, or nil. It makes no request.
	CheckKeyID(masterKeyID string) error
}

// KEK returns the newest KEK under masterKeyID that is less than 730 days old.
// If there is none, it creates one of keyLength bytes. The ring does not
// change: the caller adds a created entry to the table's encryption-keys.
func (r *Ring) KEK(ctx context.Context, masterKeyID string, keyLength int, now time.Time) (kek Entry, created bool, err error) {
	if err := checkKeyLength(keyLength); err != nil {
		return Entry{}, false, err
	}
	if masterKeyID == "" {
		return Entry{}, false, &MasterKeyError{Err: emptyIDError{}}
	}
	if checker, ok := r.keks.client.(KeyIDChecker); ok {
		if err := checker.CheckKeyID(masterKeyID); err != nil {
			return Entry{}, false, &MasterKeyError{masterKeyID, err}
		}
	}
	if newest := r.newestKEK(masterKeyID, now.Add(-kekLifespan).UnixMilli()); newest != nil {
		return *newest, false, nil
	}
	wrapped, _, err := r.keks.wrap(ctx, masterKeyID, randomBytes(keyLength))
	if err != nil {
		return Entry{}, false, err
	}
	kek = newEntry(wrapped, masterKeyID)
	kek.Properties = map[string]string{timestampProperty: strconv.FormatInt(now.UnixMilli(), 10)}
	return kek, true, nil
}

// NewKEK creates a KEK, whatever the ring has. It also has the KMS unwrap it, since
// a KMS that only wraps would otherwise be found out after the old keys are gone.
func (r *Ring) NewKEK(ctx context.Context, masterKeyID string, keyLength int, now time.Time) (Entry, error) {
	kek, _, err := r.WithEntries(nil).KEK(ctx, masterKeyID, keyLength, now)
	if err != nil {
		return Entry{}, err
	}
	made, err := r.cipherOf(ctx, &kek)
	if err != nil {
		return Entry{}, err
	}
	return kek, r.prove(ctx, kek, made)
}

// Rewrap returns a KEK under another master key. Like NewKEK, it has the KMS unwrap the result.
func (r *Ring) Rewrap(ctx context.Context, kek Entry, masterKeyID string) (Entry, error) {
	old, err := wrappedOf(&kek)
	if err != nil {
		return Entry{}, err
	}
	wrapped, aead, err := r.keks.rewrap(ctx, old, masterKeyID)
	if err != nil {
		return Entry{}, err
	}
	kek.EncryptedByID, kek.EncryptedKeyMetadata = masterKeyID, base64.StdEncoding.EncodeToString(wrapped)
	err = r.prove(ctx, kek, aead)
	if failure, failed := errors.AsType[*MasterKeyError](err); failed {
		// The cause is not wrapped, or callers would take it to be about the old master key.
		return Entry{}, &MasterKeyError{masterKeyID, fmt.Errorf("it wraps a key, but cannot unwrap it again: %v", failure.Err)}
	}
	return kek, err
}

// prove has the KMS unwrap a KEK that it has just wrapped, whatever is cached, and compares the result with want.
func (r *Ring) prove(ctx context.Context, kek Entry, want cipher.AEAD) error {
	got, err := NewRing(nil, r.keks.client).cipherOf(ctx, &kek)
	if err != nil {
		return err
	}
	if _, err := got.Open(nil, nil, want.Seal(nil, nil, nil, nil), nil); err != nil {
		return &MasterKeyError{kek.EncryptedByID, errors.New("the KMS does not give back the key that it wrapped")}
	}
	return nil
}

// CheckKEK returns why the master key does not unwrap kek, which need not be in the ring, or nil.
func (r *Ring) CheckKEK(ctx context.Context, kek Entry) error {
	_, err := r.cipherOf(ctx, &kek)
	return err
}

func (r *Ring) newestKEK(masterKeyID string, afterMS int64) (newest *Entry) {
	for _, entry := range r.entries {
		if entry.EncryptedByID != masterKeyID {
			continue
		}
		ms, found := entry.CreatedMS()
		if found && (ms > afterMS || ms == afterMS && newest != nil && entry.KeyID < newest.KeyID) {
			newest, afterMS = entry, ms
		}
	}
	return newest
}

// Seal encrypts m under kek, which need not be in the ring, as a new entry with a random id.
func (r *Ring) Seal(ctx context.Context, kek Entry, m Metadata) (Entry, error) {
	if err := checkTimestamp(kek); err != nil {
		return Entry{}, err
	}
	return r.SealBound(ctx, kek, m, kek.Properties[timestampProperty])
}

// SealBound is Seal for a key that is kept outside Iceberg's metadata. It is bound to aad, not to the KEK's timestamp.
func (r *Ring) SealBound(ctx context.Context, kek Entry, m Metadata, aad string) (Entry, error) {
	plain := m.Marshal()
	defer clear(plain)
	if _, err := Parse(plain); err != nil { // a key that cannot be read back loses its file
		return Entry{}, err
	}
	return r.seal(ctx, kek, plain, aad)
}

// UnwrapBound returns what SealBound has sealed, given the entry's EncryptedKeyMetadata. It fails as Unwrap does.
func (r *Ring) UnwrapBound(ctx context.Context, kek Entry, sealed, aad string) (Metadata, error) {
	plain, err := r.unseal(ctx, &kek, "the key", sealed, aad)
	if err != nil {
		return Metadata{}, err
	}
	defer clear(plain)
	return Parse(plain)
}

// Reseal returns ref's entry under another KEK, with the same id, properties and plaintext.
// It fails as Unwrap does, but also takes a plaintext that is not key metadata.
func (r *Ring) Reseal(ctx context.Context, ref Ref, kek Entry) (Entry, error) {
	plain, err := r.open(ctx, ref)
	if err != nil {
		return Entry{}, err
	}
	defer clear(plain)
	if err := checkTimestamp(kek); err != nil {
		return Entry{}, err
	}
	sealed, err := r.seal(ctx, kek, plain, kek.Properties[timestampProperty])
	if err != nil {
		return Entry{}, err
	}
	entry, _ := r.resolve(ref)
	sealed.KeyID, sealed.Properties = entry.KeyID, entry.Properties
	return sealed, nil
}

func checkTimestamp(kek Entry) error {
	if !kek.HasTimestamp() {
		return fmt.Errorf("%w: the key encryption key %q has no %s", ErrCorrupt, kek.KeyID, timestampProperty)
	}
	return nil
}

func (r *Ring) seal(ctx context.Context, kek Entry, plain []byte, aad string) (Entry, error) {
	aead, err := r.cipherOf(ctx, &kek)
	if err != nil {
		return Entry{}, err
	}
	return newEntry(aead.Seal(nil, nil, plain, []byte(aad)), kek.KeyID), nil
}

func (r *Ring) cipherOf(ctx context.Context, kek *Entry) (cipher.AEAD, error) {
	wrapped, err := wrappedOf(kek)
	if err != nil {
		return nil, err
	}
	return r.keks.unwrap(ctx, wrapped)
}

func wrappedOf(kek *Entry) (wrappedKEK, error) {
	if kek.EncryptedByID == "" {
		return wrappedKEK{}, fmt.Errorf("%w: the key encryption key %q names no master key in encrypted-by-id", ErrCorrupt, kek.KeyID)
	}
	wrapped, err := decodeBase64(kek.EncryptedKeyMetadata)
	if err != nil || len(wrapped) == 0 {
		return wrappedKEK{}, fmt.Errorf("%w: the key encryption key %q is empty or not base64", ErrCorrupt, kek.KeyID)
	}
	return wrappedKEK{kek.EncryptedByID, string(wrapped)}, nil
}

func newEntry(encrypted []byte, encryptedByID string) Entry {
	return Entry{
		KeyID:                base64.StdEncoding.EncodeToString(randomBytes(keyIDLength)),
		EncryptedKeyMetadata: base64.StdEncoding.EncodeToString(encrypted),
		EncryptedByID:        encryptedByID,
	}
}

// decodeBase64 does not insist on padding, as Java does not.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}
