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
	"icefs/keymeta"
	"icefs/metaindex"
)

// UnusedKeys describes the entries of encryption-keys that no snapshot or statistics file uses.
// Java leaves one behind for each snapshot that expires.
type UnusedKeys struct {
	Count int
	// Opens has the paths of the stored files that they lead to, and that no retained snapshot needs.
	Opens []string
	// Incomplete is why there may be more such files, or nil.
	Incomplete error
}

// UnusedEntries returns the entries of encryption-keys that no snapshot or statistics file uses. It needs no key.
func (t *Table) UnusedEntries() []keymeta.Entry { return t.unusedAmong(t.meta.Keys, t.retainedRoots()) }

func (t *Table) retainedRoots() (roots []metaindex.File) {
	for _, s := range t.meta.Snapshots {
		roots = append(roots, metaindex.File{Location: s.ManifestList, KeyRef: s.Key})
	}
	for _, s := range t.meta.Statistics {
		roots = append(roots, metaindex.File{Location: s.Path, KeyRef: s.Key})
	}
	return roots
}

// UnusedKeys tries the metadata file's unused keys on the stored files. The index must be complete.
func (t *Table) UnusedKeys(ctx context.Context) (UnusedKeys, error) {
	unused := t.UnusedEntries()
	lists, incomplete := t.files.findLeftovers(ctx, unused, t.retainedRoots())
	found := UnusedKeys{Count: len(unused), Incomplete: incomplete}
	index := metaindex.New(metaindex.Config{Source: t.files, Roots: lists, Encrypted: true, Workers: t.workers(), Previous: t.files.index})
	defer index.Close()
	if err := index.Wait(ctx); err != nil {
		return found, err
	}
	isLeftOver := func(file metaindex.File) (bool, error) {
		if known, _, err := t.files.index.Lookup(ctx, file.Path); err != nil || known.Needed || !file.HasKey() {
			return false, err
		}
		_, err := t.files.statCandidate(ctx, candidate{file: file})
		return err == nil, ctx.Err()
	}
	err := task.Ordered(index.Files(""), t.workers(), isLeftOver, func(file metaindex.File, leftOver bool, err error) error {
		if leftOver {
			found.Opens = append(found.Opens, file.Path)
		}
		return err
	})
	return found, errors.Join(err, ctx.Err())
}

// withLeftovers adds, under History, the manifest lists that only an unused key opens.
func (t *Table) withLeftovers(ctx context.Context, keys []keymeta.Entry, roots []metaindex.File) []metaindex.File {
	if !t.options.History {
		return roots
	}
	lists, incomplete := t.files.findLeftovers(ctx, t.unusedAmong(keys, roots), roots)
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

func (t *Table) unusedAmong(keys []keymeta.Entry, roots []metaindex.File) []keymeta.Entry {
	used := map[string]bool{}
	for _, root := range roots {
		for _, entry := range t.keys.ring.Chain(root.KeyRef) {
			used[entry.KeyID] = true
		}
	}
	return unseen(used, keys, func(k keymeta.Entry) string { return k.KeyID })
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
	if len(candidates) == 0 {
		return nil, incomplete // and the KMS is not asked
	}
	byLength := f.unwrapForTrial(ctx, unused, candidates, note)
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
	return lists, incomplete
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
	// Only a file with a key may be read outside the table's folder, so it gets a placeholder.
	list := metaindex.File{Path: f.Path(location), Location: location, Kind: metaindex.ManifestList, KeyRef: keymeta.Ref{KeyID: "?"}}
	head, err := f.storedHead(ctx, list, textAt+len(avrofile.Magic))
	if err != nil || len(head) < textAt+len(avrofile.Magic) {
		return metaindex.File{}, err
	}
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
			if err = f.authenticateStart(ctx, list); err == nil {
				return list, nil
			}
		}
	}
	return metaindex.File{}, err
}

func (f *Files) authenticateStart(ctx context.Context, file metaindex.File) error {
	plain, err := f.OpenFile(ctx, file)
	if err == nil {
		defer func() { _ = plain.Close() }()
		_, err = plain.ReadAt(make([]byte, 1), 0)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	return nil
}

// storedHead returns the first n stored bytes of a file, or all that it has.
func (f *Files) storedHead(ctx context.Context, file metaindex.File, n int) ([]byte, error) {
	object, err := f.OpenStored(ctx, file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = object.Close() }()
	head := make([]byte, n)
	if n, err = object.ReadAt(head, 0); err != nil && err != io.EOF {
		return nil, err
	}
	return head[:n], nil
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
		info, err := f.statCandidate(ctx, candidate{file: metaindex.File{Path: f.Path(location), Location: location, KeyRef: keymeta.Ref{KeyID: "?"}}})
		note(err)
		if err == nil {
			lists = append(lists, keylessList{location, info.Size})
		}
	}
	ids = map[string]string{}
	byLength := f.unwrapForTrial(ctx, keys, lists, note)
	for _, list := range lists {
		opened, err := f.tryKeys(ctx, list.location, byLength[list.size], byLength[0])
		note(err)
		if opened.HasKey() {
			ids[list.location] = opened.KeyRef.KeyID
		}
	}
	return ids, incomplete
}
