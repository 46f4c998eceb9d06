package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// LostKeys says which keys of manifest lists and statistics files a table has lost, and what would bring them back.
type LostKeys struct {
	// Entries belong in encryption-keys, in place of any that have their ids.
	Entries []keymeta.Entry
	// SnapshotKeys has the right key-id by snapshot id, and InlineKeys a new inline key by the old one's ciphertext.
	SnapshotKeys map[int64]string
	InlineKeys   map[string]keymeta.Entry
	// Found says whose key was found, and where. NotFound names the others.
	Found, NotFound []string
	// Incomplete is a failure that may have hidden one of those.
	Incomplete error
}

// A keyless is a manifest list or a statistics file whose key the table has lost.
type keyless struct {
	file metaindex.File
	// snapshotID is set for a list.
	snapshotID *int64
}

func (k keyless) String() string {
	if k.snapshotID == nil {
		return k.file.Path
	}
	return fmt.Sprint("snapshot ", *k.snapshotID)
}

// A keySearch looks for lost keys. It takes one only if it decrypts the file that it is meant for.
type keySearch struct {
	LostKeys
	table   *table.Table
	keyless []keyless
	// own are the table's entries by id, with those restored. Those that are proven open a file, and must stay.
	own    map[string]keymeta.Entry
	proven map[string]bool
	// newKEK is made for the first key that is found under an earlier master key.
	newKEK keymeta.Entry
}

// FindLostKeys looks in the table's other metadata files, and among its unused keys.
func FindLostKeys(ctx context.Context, t *table.Table) (LostKeys, error) {
	s := &keySearch{table: t, own: map[string]keymeta.Entry{}, proven: map[string]bool{}}
	s.SnapshotKeys, s.InlineKeys = map[int64]string{}, map[string]keymeta.Entry{}
	if err := s.findKeyless(ctx); err != nil || len(s.keyless) == 0 {
		return s.LostKeys, err
	}
	for _, key := range slices.Backward(t.Meta().Keys) {
		s.own[key.KeyID] = key
	}
	s.note(t.History().OtherMetadata(ctx, func(name string, other *tablemeta.Metadata) bool {
		s.searchIn(ctx, name, other)
		return len(s.keyless) > 0
	}))
	s.tryUnused(ctx)
	for _, k := range s.keyless {
		s.NotFound = append(s.NotFound, k.String())
	}
	if len(s.NotFound) == 0 {
		s.Incomplete = nil
	}
	return s.LostKeys, ctx.Err()
}

func (s *keySearch) note(err error) {
	if err != nil && MayPass(err) {
		s.Incomplete = cmp.Or(s.Incomplete, err)
	}
}

// MayPass tells a failing store or KMS from a key that is lost, damaged or not the right one.
func MayPass(err error) bool {
	for _, lasting := range []error{keymeta.ErrKeyNotFound, keymeta.ErrCorrupt, encryption.ErrAuthenticationFailed, encryption.ErrCiphertextTooShort} {
		if errors.Is(err, lasting) {
			return false
		}
	}
	return fault.Transient(err)
}

func (s *keySearch) findKeyless(ctx context.Context) error {
	t := s.table
	var all []keyless
	for _, snapshot := range t.History().Snapshots() {
		if location := snapshot.ManifestList; location != "" {
			all = append(all, keyless{metaindex.File{Path: t.Files().Path(location), Location: location, Kind: metaindex.ManifestList, KeyRef: snapshot.Key}, &snapshot.ID})
		}
	}
	for _, statistics := range t.Meta().Statistics {
		if !statistics.Key.IsZero() {
			all = append(all, keyless{file: metaindex.File{Path: t.Files().Path(statistics.Path), Location: statistics.Path, Kind: metaindex.Statistics, KeyRef: statistics.Key}})
		}
	}
	for _, k := range all {
		lost, err := s.isLost(ctx, k.file)
		if err != nil {
			return fmt.Errorf("%v: %w", k, err)
		}
		if lost {
			s.keyless = append(s.keyless, k)
			continue
		}
		for _, entry := range t.Keys().Ring().Chain(k.file.KeyRef) {
			s.proven[entry.KeyID] = true
		}
	}
	return nil
}

func (s *keySearch) isLost(ctx context.Context, file metaindex.File) (bool, error) {
	if !file.HasKey() { // it is plaintext, unless its snapshot has lost its key-id
		object, err := s.table.Files().OpenStored(ctx, file)
		if err != nil {
			return false, ctx.Err() // the examination reports it
		}
		defer func() { _ = object.Close() }()
		kind, err := envelope.Sniff(object)
		return kind != envelope.None, err
	}
	_, err := s.table.Keys().Ring().Unwrap(ctx, file.KeyRef)
	if errors.Is(err, encryption.ErrUnknownKeyID) { // the key is there, and the user lacks its master key
		return false, nil
	}
	if err != nil && MayPass(err) {
		return false, err
	}
	return err != nil, nil
}

// searchIn tries the keys of another metadata file.
func (s *keySearch) searchIn(ctx context.Context, name string, other *tablemeta.Metadata) {
	theirs := map[string]keymeta.Entry{}
	for _, key := range slices.Backward(other.Keys) {
		theirs[key.KeyID] = key
	}
	s.keyless = slices.DeleteFunc(s.keyless, func(k keyless) bool {
		refs := []keymeta.Ref{k.file.KeyRef}
		if k.snapshotID != nil {
			if same := other.ByID(*k.snapshotID); same != nil && same.Key.KeyID != k.file.KeyRef.KeyID {
				refs = append(refs, keymeta.Ref{KeyID: same.Key.KeyID})
			}
		}
		for _, ref := range refs {
			for _, chain := range s.chains(ref, theirs) {
				if s.adopt(ctx, k, ref, chain) {
					s.Found = append(s.Found, fmt.Sprintf("%v, from %s", k, name))
					return true
				}
			}
		}
		return false
	})
}

// chains returns each way to make up a ref's entries from the table's own and another file's, the table's own first.
func (s *keySearch) chains(ref keymeta.Ref, theirs map[string]keymeta.Entry) (chains [][]keymeta.Entry) {
	versions := func(id string) (entries []keymeta.Entry) {
		own, isOwn := s.own[id]
		if isOwn {
			entries = append(entries, own)
		}
		if other, found := theirs[id]; found && !s.proven[id] && !tablemeta.SameKey(own, other) {
			entries = append(entries, other)
		}
		return entries
	}
	if ref.Inline != nil {
		for _, kek := range versions(ref.Inline.EncryptedByID) {
			chains = append(chains, []keymeta.Entry{kek})
		}
		return chains
	}
	for _, entry := range versions(ref.KeyID) {
		for _, kek := range versions(entry.EncryptedByID) {
			chains = append(chains, []keymeta.Entry{kek, entry})
		}
	}
	return chains
}

// adopt adds a chain of keys, its KEK first, to those found, if it opens a file.
func (s *keySearch) adopt(ctx context.Context, k keyless, ref keymeta.Ref, chain []keymeta.Entry) bool {
	t := s.table
	// Only in a key file is every other master key the user's own.
	isForeign := chain[0].EncryptedByID != t.Meta().MasterKeyID() && t.Meta().MasterKeyID() != ""
	if isForeign && !t.Options().OwnKeys && !tablemeta.SameKey(s.own[chain[0].KeyID], chain[0]) {
		return false
	}
	k.file.KeyRef = ref
	err := t.Files().Trial(chain).Authenticate(ctx, k.file)
	if err == nil && isForeign && t.Options().OwnKeys {
		chain, err = s.underNewKEK(ctx, ref, chain)
	}
	if err != nil {
		s.note(err)
		return false
	}
	for _, entry := range chain {
		if !tablemeta.SameKey(s.own[entry.KeyID], entry) {
			s.own[entry.KeyID] = entry
			s.Entries = append(s.Entries, entry)
		}
		s.proven[entry.KeyID] = true
	}
	if k.snapshotID != nil && ref.KeyID != t.Meta().ByID(*k.snapshotID).Key.KeyID {
		s.SnapshotKeys[*k.snapshotID] = ref.KeyID
	}
	return true
}

// underNewKEK seals a key from before a rekey anew. Its KEK must not come back: Java could
// not unwrap it as it is, and would write under it if the table's master key wrapped it.
func (s *keySearch) underNewKEK(ctx context.Context, ref keymeta.Ref, chain []keymeta.Entry) ([]keymeta.Entry, error) {
	t := s.table
	if s.newKEK.KeyID == "" {
		length, err := t.Keys().Length()
		if err != nil {
			return nil, err
		}
		kek, err := t.Keys().Ring().NewKEK(ctx, t.Meta().MasterKeyID(), length, time.Now())
		if err != nil {
			return nil, err
		}
		s.newKEK = kek
	}
	resealed, err := t.Keys().Ring().WithEntries(chain).Reseal(ctx, ref, s.newKEK)
	if err != nil {
		return nil, err
	}
	if ref.Inline == nil {
		return []keymeta.Entry{s.newKEK, resealed}, nil
	}
	s.InlineKeys[ref.Inline.EncryptedKeyMetadata] = resealed
	return []keymeta.Entry{s.newKEK}, nil
}

// tryUnused is for a snapshot that has lost its key's id in every metadata file.
func (s *keySearch) tryUnused(ctx context.Context) {
	var lists []string
	for _, k := range s.keyless {
		if k.snapshotID != nil && k.file.KeyRef.Inline == nil {
			lists = append(lists, k.file.Location)
		}
	}
	if len(lists) == 0 {
		return
	}
	keys := slices.Collect(maps.Values(s.own))
	trial := s.table.Files().Trial(slices.Clone(keys))
	ids, err := trial.Match(ctx, slices.DeleteFunc(keys, func(key keymeta.Entry) bool { return s.proven[key.KeyID] }), lists)
	s.note(err)
	s.keyless = slices.DeleteFunc(s.keyless, func(k keyless) bool {
		id, found := ids[k.file.Location]
		if found && k.snapshotID != nil {
			s.SnapshotKeys[*k.snapshotID] = id
			s.Found = append(s.Found, fmt.Sprintf("%v, whose list the unused key %q opens", k, id))
		}
		return found
	})
}
