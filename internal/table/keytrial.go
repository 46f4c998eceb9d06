package table

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/avrofile"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/keymeta"
	"icefs/metaindex"
)

// A KeyTrial finds out which keys open which stored files, where nothing records that.
type KeyTrial struct{ files *Files }

// Trial tries keys as if encryption-keys had just these entries.
func (f *Files) Trial(entries []keymeta.Entry) KeyTrial {
	keys := &Keys{version: f.version, ring: f.keys.ring.WithEntries(entries), records: f.keys.records}
	return KeyTrial{&Files{version: f.version, keys: keys, index: f.index}}
}

// Authenticate reads a file's first block, which shows that its key is the right one.
func (k KeyTrial) Authenticate(ctx context.Context, file metaindex.File) error {
	return k.files.Read(ctx, file, func(plain *envelope.File) error {
		_, err := plain.ReadAt(make([]byte, 1), 0)
		return err
	})
}

// Match returns, by location, the id of the key that opens each of some manifest lists, where one does.
func (k KeyTrial) Match(ctx context.Context, keys []keymeta.Entry, locations []string) (ids map[string]string, incomplete error) {
	note := func(err error) {
		if fault.Transient(err) {
			incomplete = cmp.Or(incomplete, err)
		}
	}
	var lists []keylessList
	for _, location := range locations {
		object, err := k.openStored(ctx, location)
		note(err)
		if err == nil {
			lists = append(lists, keylessList{location, object.Info().Size})
			_ = object.Close()
		}
	}
	ids = map[string]string{}
	for _, list := range k.tryAll(ctx, keys, lists, note) {
		ids[list.Location] = list.KeyRef.KeyID
	}
	return ids, incomplete
}

// A keylessList is a stored file that may be a manifest list, and whose key is not known.
type keylessList struct {
	location string
	size     int64
}

// A trialKey is a key that is ready to be tried on many files.
type trialKey struct {
	id    string
	block cipher.Block
}

// tryAll returns the candidates that one of the keys opens, each with that key.
func (k KeyTrial) tryAll(ctx context.Context, keys []keymeta.Entry, candidates []keylessList, note func(error)) (lists []metaindex.File) {
	if len(candidates) == 0 {
		return nil // and the KMS is not asked
	}
	byLength := k.unwrap(ctx, keys, candidates, note)
	try := func(list keylessList) (metaindex.File, error) {
		return k.tryOne(ctx, list.location, byLength[list.size], byLength[0])
	}
	note(task.Ordered(slices.Values(candidates), k.files.workers(), try, func(_ keylessList, list metaindex.File, err error) error {
		note(err)
		if list.HasKey() {
			lists = append(lists, list)
		}
		return ctx.Err()
	}))
	return lists
}

// unwrap groups by file_length the keys that fit a list's size. Those that record none are under 0.
func (k KeyTrial) unwrap(ctx context.Context, keys []keymeta.Entry, lists []keylessList, note func(error)) map[int64][]trialKey {
	sizes := map[int64]bool{0: true}
	for _, list := range lists {
		sizes[list.size] = true
	}
	byLength, refusedKEKs := map[int64][]trialKey{}, map[string]bool{}
	for _, entry := range keys {
		if refusedKEKs[entry.EncryptedByID] || ctx.Err() != nil {
			continue
		}
		key, err := k.files.keys.ring.Unwrap(ctx, keymeta.Ref{KeyID: entry.KeyID})
		if errors.As(err, new(*keymeta.MasterKeyError)) {
			refusedKEKs[entry.EncryptedByID] = true
			note(err)
		}
		if err != nil || !sizes[key.FileLength] { // a KEK itself fails too
			continue
		}
		if block, err := aes.NewCipher(key.Key); err == nil {
			byLength[key.FileLength] = append(byLength[key.FileLength], trialKey{entry.KeyID, block})
		}
	}
	return byLength
}

// tryOne returns a list with the key that opens it, or a file with no key. Thousands of lists can
// have one length, so a key must first decrypt Avro's magic, which costs a single AES block.
func (k KeyTrial) tryOne(ctx context.Context, location string, groups ...[]trialKey) (metaindex.File, error) {
	const nonceAt, textAt = 8, 20 // in an AGS1 stream
	if !slices.ContainsFunc(groups, func(keys []trialKey) bool { return len(keys) > 0 }) {
		return metaindex.File{}, nil
	}
	object, err := k.openStored(ctx, location)
	if err != nil {
		return metaindex.File{}, err
	}
	defer func() { _ = object.Close() }()
	head := make([]byte, textAt+len(avrofile.Magic))
	if n, err := object.ReadAt(head, 0); err != nil && err != io.EOF {
		return metaindex.File{}, err
	} else if n < len(head) {
		return metaindex.File{}, nil
	}
	list := metaindex.File{Path: k.files.Path(location), Location: location, Kind: metaindex.ManifestList}
	counter, pad := make([]byte, aes.BlockSize), make([]byte, aes.BlockSize)
	copy(counter, head[nonceAt:textAt])
	counter[aes.BlockSize-1] = 2 // where GCM starts to count
	want := head[textAt:]
	for i := range want {
		want[i] ^= avrofile.Magic[i]
	}
	for _, keys := range groups {
		for _, key := range keys {
			key.block.Encrypt(pad, counter)
			if string(pad[:len(want)]) != string(want) {
				continue
			}
			list.KeyRef.KeyID = key.id
			err = k.Authenticate(ctx, list)
			if err == nil {
				return list, nil
			}
			err = fmt.Errorf("%s: %w", list.Path, err)
		}
	}
	return metaindex.File{}, err
}

// openStored may reach outside the table's folder, as for a file with a key, since what it reads is only decrypted and never shown.
func (k KeyTrial) openStored(ctx context.Context, location string) (store.Object, error) {
	if path := k.files.Path(location); !IsExternal(path) {
		return k.files.folder.Open(ctx, path)
	}
	s, name, err := k.files.locator.Resolve(ctx, location, true)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}
