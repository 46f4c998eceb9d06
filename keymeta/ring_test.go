package keymeta

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const master = "test-master-key"

// watchedKMS counts unwraps, and lets before delay or fail them.
type watchedKMS struct {
	encryption.KeyManagementClient
	calls  atomic.Int32
	before func(context.Context) error
}

func (k *watchedKMS) UnwrapKey(ctx context.Context, id string, wrapped []byte) ([]byte, error) {
	k.calls.Add(1)
	if k.before != nil {
		if err := k.before(ctx); err != nil {
			return nil, err
		}
	}
	return k.KeyManagementClient.UnwrapKey(ctx, id, wrapped)
}

// javaChain holds the keys of a table that Java wrote under two KEKs.
type javaChain struct {
	MasterKeys map[string][]byte `json:"master-keys"`
	Entries    []Entry           `json:"encryption-keys"`
	ListSizes  map[string]int64  `json:"list-sizes"`

	kms       *watchedKMS
	ring      *Ring
	kek, list Entry
	ref       Ref
}

func loadChain(t *testing.T) *javaChain {
	c := new(javaChain)
	readJSON(t, "java-chain.json", c)
	client := encryption.NewInMemoryKeyManagementClient()
	require.NoError(t, client.AddKey(master, c.MasterKeys[master]))
	c.kms = &watchedKMS{KeyManagementClient: client}
	c.ring = NewRing(c.Entries, c.kms)
	c.list = c.Entries[slices.IndexFunc(c.Entries, func(e Entry) bool { return e.EncryptedByID != master })]
	c.kek = c.Entries[slices.IndexFunc(c.Entries, func(e Entry) bool { return e.KeyID == c.list.EncryptedByID })]
	c.ref = Ref{KeyID: c.list.KeyID}
	return c
}

func TestJavaChainTakesOneCallPerKEK(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := loadChain(t)
		c.kms.before = func(context.Context) error { time.Sleep(time.Second); return nil }
		require.Len(t, c.ListSizes, 8)
		assert.Zero(t, c.kms.calls.Load())
		var readers sync.WaitGroup
		for _, ring := range []*Ring{c.ring, c.ring, c.ring.WithEntries(c.Entries)} {
			for id, size := range c.ListSizes {
				readers.Go(func() {
					m, err := ring.Unwrap(t.Context(), Ref{KeyID: id})
					assert.NoError(t, err)
					assert.Equal(t, size, m.FileLength)
				})
			}
		}
		readers.Wait()
		time.Sleep(24 * time.Hour)
		_, err := c.ring.Unwrap(t.Context(), c.ref)
		assert.NoError(t, err)
		assert.EqualValues(t, 2, c.kms.calls.Load())
	})
}

func TestEveryFormOfRef(t *testing.T) {
	c := loadChain(t)
	want, err := c.ring.Unwrap(t.Context(), c.ref)
	require.NoError(t, err)
	inline, raw := c.list, Ref{Raw: base64.StdEncoding.EncodeToString(want.Marshal())}
	inline.KeyID = ""
	for ref, ring := range map[Ref]*Ring{{Inline: &inline}: c.ring.WithEntries([]Entry{c.kek}), raw: NewRing(nil, nil)} {
		got, err := ring.Unwrap(t.Context(), ref)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.False(t, ref.IsZero())
	}
	assert.Equal(t, []Entry{c.kek, c.list}, c.ring.Chain(c.ref))
	assert.Equal(t, []Entry{c.kek, inline}, c.ring.Chain(Ref{Inline: &inline}))
	assert.Equal(t, []Entry{c.list}, c.ring.WithEntries([]Entry{c.list}).Chain(c.ref))
	assert.Empty(t, c.ring.Chain(raw))
	assert.Empty(t, c.ring.Chain(Ref{KeyID: "lost"}))

	assert.True(t, Ref{}.IsZero())
	_, err = c.ring.Unwrap(t.Context(), Ref{})
	assert.ErrorIs(t, err, ErrKeyNotFound)
	_, err = c.ring.Unwrap(t.Context(), Ref{Raw: "!"})
	assert.ErrorIs(t, err, ErrCorrupt)
}

func TestBrokenChains(t *testing.T) {
	for name, test := range map[string]struct {
		change func(kek, list *Entry)
		is     error
		says   string
		calls  int32
	}{
		"entry lost":      {func(_, l *Entry) { l.KeyID = "other" }, ErrKeyNotFound, "has no entry", 0},
		"KEK lost":        {func(_, l *Entry) { l.EncryptedByID = "gone" }, ErrKeyNotFound, `"gone"`, 0},
		"names itself":    {func(_, l *Entry) { l.EncryptedByID = l.KeyID }, ErrKeyNotFound, "does not have", 0},
		"entry base64":    {func(_, l *Entry) { l.EncryptedKeyMetadata = "!" }, ErrCorrupt, "not base64", 0},
		"entry cut":       {func(_, l *Entry) { l.EncryptedKeyMetadata = "AAAA" }, ErrCorrupt, "fails authentication", 1},
		"KEK base64":      {func(k, _ *Entry) { k.EncryptedKeyMetadata = "!" }, ErrCorrupt, "not base64", 0},
		"timestamp":       {func(k, _ *Entry) { k.Properties[timestampProperty] = "1" }, ErrCorrupt, "fails authentication", 1},
		"no master":       {func(k, _ *Entry) { k.EncryptedByID = "" }, ErrCorrupt, "names no master key", 0},
		"unknown master":  {func(k, _ *Entry) { k.EncryptedByID = "x" }, encryption.ErrUnknownKeyID, `master key "x"`, 1},
		"KEK is not ours": {func(k, l *Entry) { k.EncryptedKeyMetadata = l.EncryptedKeyMetadata }, encryption.ErrAuthenticationFailed, master, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := loadChain(t)
			test.change(&c.kek, &c.list)
			_, err := c.ring.WithEntries([]Entry{c.list, c.kek}).Unwrap(t.Context(), c.ref)
			assert.ErrorIs(t, err, test.is)
			assert.ErrorContains(t, err, test.says)
			_, fromKMS := errors.AsType[*MasterKeyError](err)
			assert.Equal(t, test.is != ErrKeyNotFound && test.is != ErrCorrupt, fromKMS)
			assert.Equal(t, test.calls, c.kms.calls.Load())
		})
	}
}

func TestFirstOfDuplicateIDsCounts(t *testing.T) {
	c := loadChain(t)
	impostor := c.kek
	impostor.EncryptedKeyMetadata = c.list.EncryptedKeyMetadata
	_, err := c.ring.WithEntries([]Entry{c.kek, impostor, c.list}).Unwrap(t.Context(), c.ref)
	assert.NoError(t, err)
	_, err = c.ring.WithEntries([]Entry{impostor, c.kek, c.list}).Unwrap(t.Context(), c.ref)
	assert.ErrorIs(t, err, encryption.ErrAuthenticationFailed)
}

func TestNoKeySource(t *testing.T) {
	c := loadChain(t)
	_, unwrapErr := NewRing(c.Entries, nil).Unwrap(t.Context(), c.ref)
	_, _, createErr := NewRing(nil, nil).KEK(t.Context(), master, 16, time.Now())
	for _, err := range []error{unwrapErr, createErr} {
		assert.Equal(t, &MasterKeyError{master, ErrNoKeySource}, err)
	}
}

func TestSharedCallOutlivesItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := loadChain(t)
		c.kms.before = func(ctx context.Context) error { time.Sleep(5 * time.Second); return ctx.Err() }
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := c.ring.Unwrap(ctx, c.ref)
		assert.Equal(t, context.DeadlineExceeded, err)
		_, err = c.ring.Unwrap(t.Context(), c.ref)
		assert.NoError(t, err)
		assert.EqualValues(t, 1, c.kms.calls.Load())
	})
}

func TestNoFailureIsFinal(t *testing.T) {
	for name, test := range map[string]struct {
		fail func(context.Context) error
		says string
	}{
		"throttled": {func(context.Context) error { return errors.New("slow down") }, "slow down"},
		"hangs":     {func(context.Context) error { time.Sleep(time.Hour); return nil }, "did not answer"},
		"panics":    {func(context.Context) error { panic("a bug") }, "a bug"},
		"refuses":   {func(context.Context) error { return encryption.ErrUnknownKeyID }, "unknown key"},
		"misfit":    {func(context.Context) error { return encryption.ErrAuthenticationFailed }, "authentication"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := loadChain(t)
				c.kms.before = func(ctx context.Context) error {
					if c.kms.calls.Load() == 1 {
						return test.fail(ctx)
					}
					return nil
				}
				for range 2 {
					_, err := c.ring.Unwrap(t.Context(), c.ref)
					assert.ErrorAs(t, err, new(*MasterKeyError))
					assert.ErrorContains(t, err, test.says)
				}
				time.Sleep(2 * time.Second)
				_, err := c.ring.Unwrap(t.Context(), c.ref)
				assert.NoError(t, err)
				time.Sleep(time.Hour) // lets the hanging call end
			})
		})
	}
}

func TestKEKRotation(t *testing.T) {
	c := loadChain(t)
	ms, err := strconv.ParseInt(c.kek.Properties["KEY_TIMESTAMP"], 10, 64)
	require.NoError(t, err)
	expiry := time.UnixMilli(ms).Add(730 * 24 * time.Hour)
	ring := c.ring.WithEntries([]Entry{c.list, c.kek})
	kek, created, err := ring.KEK(t.Context(), master, 16, expiry.Add(-time.Millisecond))
	require.NoError(t, err)
	assert.False(t, created)
	assert.Equal(t, c.kek, kek)
	_, _, err = ring.KEK(t.Context(), "another master", 16, time.UnixMilli(ms))
	assert.ErrorIs(t, err, encryption.ErrUnknownKeyID)
	_, _, err = ring.KEK(t.Context(), "", 16, time.UnixMilli(ms))
	assert.EqualError(t, err, `master key "": the id is empty: name the master key to encrypt with`)

	kek, created, err = ring.KEK(t.Context(), master, 32, expiry)
	require.NoError(t, err)
	assert.True(t, created)
	assert.Equal(t, map[string]string{"KEY_TIMESTAMP": strconv.FormatInt(expiry.UnixMilli(), 10)}, kek.Properties)
	assert.Len(t, kek.EncryptedKeyMetadata, base64.StdEncoding.EncodedLen(12+32+16))

	want, err := Generate(16)
	require.NoError(t, err)
	entry, err := ring.Seal(t.Context(), kek, want)
	require.NoError(t, err)
	assert.Zero(t, c.kms.calls.Load(), "a new KEK needs no unwrapping")
	text, err := json.Marshal(entry)
	require.NoError(t, err)
	assert.Regexp(t, `^\{"key-id":"\S{22}==","encrypted-key-metadata":"[^"]+","encrypted-by-id":"\S{22}=="\}$`, string(text))
	got, err := NewRing([]Entry{entry, kek}, c.kms).Unwrap(t.Context(), Ref{KeyID: entry.KeyID})
	require.NoError(t, err)
	assert.Equal(t, want, got)

	_, err = ring.Seal(t.Context(), kek, Metadata{})
	assert.ErrorContains(t, err, "0 bytes")
	kek.Properties = nil
	_, err = ring.Seal(t.Context(), kek, want)
	assert.ErrorContains(t, err, "has no KEY_TIMESTAMP")
}
