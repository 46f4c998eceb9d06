package table

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/avrofile"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Unused returns the entries of encryption-keys that no snapshot or statistics file uses. It needs no key.
func (k *Keys) Unused() []keymeta.Entry { return k.unusedAmong(k.meta.Keys, k.retainedRoots()) }

func (v *version) retainedRoots() (roots []metaindex.File) {
	for _, s := range v.meta.Snapshots {
		roots = append(roots, metaindex.File{Location: s.ManifestList, KeyRef: s.Key})
	}
	for _, s := range v.meta.Statistics {
		roots = append(roots, metaindex.File{Location: s.Path, KeyRef: s.Key})
	}
	return roots
}

// Leftovers returns the stored manifest lists that the unused keys open. With an error, there may be more.
func (f *Files) Leftovers(ctx context.Context) ([]metaindex.File, error) {
	return f.findLeftovers(ctx, f.keys.Unused(), f.retainedRoots())
}

// withLeftovers adds, under History, the manifest lists that only an unused key opens.
func (t *Table) withLeftovers(ctx context.Context, keys []keymeta.Entry, roots []metaindex.File) []metaindex.File {
	if !t.options.History {
		return roots
	}
	lists, incomplete := t.files.findLeftovers(ctx, t.keys.unusedAmong(keys, roots), roots)
	if incomplete != nil {
		t.history.noteGap(fmt.Errorf("not every unused key could be tried: %w", incomplete))
	}
	positions := map[string]int{}
	for i, root := range slices.Backward(roots) {
		positions[t.files.Path(root.Location)] = i
	}
	for _, list := range lists {
		if i, named := positions[t.files.Path(list.Location)]; named { // its snapshot has lost the key's id
			roots[i].KeyRef = list.KeyRef
		} else if t.options.Snapshot == "" {
			roots = append(roots, list)
		}
	}
	return roots
}

func (k *Keys) unusedAmong(keys []keymeta.Entry, roots []metaindex.File) []keymeta.Entry {
	used := map[string]bool{}
	for _, root := range roots {
		for _, entry := range k.ring.Chain(root.KeyRef) {
			used[entry.KeyID] = true
		}
	}
	return unseen(used, keys, func(key keymeta.Entry) string { return key.KeyID })
}

// A keylessList is a stored file that may be a manifest list, and whose key is not known.
type keylessList struct {
	location string
	size     int64
}

// A trialKey is an unused key, ready to be tried on many files.
type trialKey struct {
	id    string
	block cipher.Block
}

// findLeftovers returns the manifest lists that unused keys open. Nothing records which key belongs
// to which list, so it tries them. It carries on past failures, and returns the first.
func (f *Files) findLeftovers(ctx context.Context, unused []keymeta.Entry, roots []metaindex.File) (lists []metaindex.File, incomplete error) {
	if len(unused) == 0 {
		return nil, nil
	}
	note := func(err error) {
		if incomplete == nil {
			incomplete = err
		}
	}
	candidates := f.keylessLists(ctx, roots, note)
	lists = f.tryAll(ctx, unused, candidates, note)
	return lists, incomplete
}

// tryAll returns the candidates that one of the keys opens, each with that key.
func (f *Files) tryAll(ctx context.Context, keys []keymeta.Entry, candidates []keylessList, note func(error)) (lists []metaindex.File) {
	if len(candidates) == 0 {
		return nil // and the KMS is not asked
	}
	byLength := f.unwrapForTrial(ctx, keys, candidates, note)
	try := func(list keylessList) (metaindex.File, error) {
		return f.tryKeys(ctx, list.location, byLength[list.size], byLength[0])
	}
	note(task.Ordered(slices.Values(candidates), f.workers(), try, func(_ keylessList, list metaindex.File, err error) error {
		note(err)
		if list.HasKey() {
			lists = append(lists, list)
		}
		return ctx.Err()
	}))
	return lists
}

var manifestName = regexp.MustCompile(`-m\d+\.avro$`)

// keylessLists looks in the folders that hold metadata files.
func (f *Files) keylessLists(ctx context.Context, roots []metaindex.File, note func(error)) (lists []keylessList) {
	seen := map[string]bool{}
	for _, root := range roots {
		if len(f.keys.ring.Chain(root.KeyRef)) > 0 {
			seen[f.Path(root.Location)] = true
		}
	}
	search := func(s store.Store, dir string) {
		infos, err := s.List(ctx, dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			note(err)
		}
		for _, info := range infos {
			if info.IsDir || path.Ext(info.Name) != ".avro" || manifestName.MatchString(info.Name) {
				continue
			}
			name := path.Join(dir, info.Name)
			location := store.Join(f.meta.Location, name)
			if s != f.folder || f.Path(location) != name {
				location = s.URI(name)
			}
			if !seen[f.Path(location)] {
				seen[f.Path(location)] = true
				lists = append(lists, keylessList{location, info.Size})
			}
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(f.metadataDirs)) {
		search(f.folder, dir)
	}
	if dir, _ := store.Split(f.source.Name); f.source.Store != f.folder {
		search(f.source.Store, dir)
	}
	return lists
}

// unwrapForTrial groups by file_length the keys that fit a list's size. Those that record none are under 0.
func (f *Files) unwrapForTrial(ctx context.Context, unused []keymeta.Entry, lists []keylessList, note func(error)) map[int64][]trialKey {
	sizes := map[int64]bool{0: true}
	for _, list := range lists {
		sizes[list.size] = true
	}
	byLength, refusedKEKs := map[int64][]trialKey{}, map[string]bool{}
	for _, entry := range unused {
		if refusedKEKs[entry.EncryptedByID] || ctx.Err() != nil {
			continue
		}
		key, err := f.keys.ring.Unwrap(ctx, keymeta.Ref{KeyID: entry.KeyID})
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

// tryKeys returns a list with the key that opens it, or a file with no key. Thousands of lists can
// have one length, so a key must first decrypt Avro's magic, which costs a single AES block.
func (f *Files) tryKeys(ctx context.Context, location string, groups ...[]trialKey) (metaindex.File, error) {
	const nonceAt, textAt = 8, 20 // in an AGS1 stream
	if !slices.ContainsFunc(groups, func(keys []trialKey) bool { return len(keys) > 0 }) {
		return metaindex.File{}, nil
	}
	object, err := f.openForTrial(ctx, location)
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
	list := metaindex.File{Path: f.Path(location), Location: location, Kind: metaindex.ManifestList}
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
			err = f.Authenticate(ctx, list)
			if err == nil {
				return list, nil
			}
			err = fmt.Errorf("%s: %w", list.Path, err)
		}
	}
	return metaindex.File{}, err
}

// openForTrial may reach outside the table's folder, as for a file with a key, since what it reads is only decrypted and never shown.
func (f *Files) openForTrial(ctx context.Context, location string) (store.Object, error) {
	if path := f.Path(location); !IsExternal(path) {
		return f.folder.Open(ctx, path)
	}
	s, name, err := f.locator.Resolve(ctx, location, true)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}

// Authenticate reads a file's first block, which shows that its key is the right one.
func (f *Files) Authenticate(ctx context.Context, file metaindex.File) error {
	return f.Read(ctx, file, func(plain *envelope.File) error {
		_, err := plain.ReadAt(make([]byte, 1), 0)
		return err
	})
}

// TryKeys returns, by location, the id of the key that opens each of some manifest lists, where one does.
func (f *Files) TryKeys(ctx context.Context, keys []keymeta.Entry, locations []string) (ids map[string]string, incomplete error) {
	note := func(err error) {
		if fault.Transient(err) {
			incomplete = cmp.Or(incomplete, err)
		}
	}
	var lists []keylessList
	for _, location := range locations {
		object, err := f.openForTrial(ctx, location)
		note(err)
		if err == nil {
			lists = append(lists, keylessList{location, object.Info().Size})
			_ = object.Close()
		}
	}
	ids = map[string]string{}
	for _, list := range f.tryAll(ctx, keys, lists, note) {
		ids[list.Location] = list.KeyRef.KeyID
	}
	return ids, incomplete
}
