package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	"icefs/internal/store"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Unused returns the entries of encryption-keys that no snapshot or statistics file uses. It needs no key.
// The result must not be changed.
func (k *Keys) Unused() []keymeta.Entry {
	k.findUnused.Do(func() { k.unused = k.unusedAmong(k.meta.Keys, k.retainedRoots()) })
	return k.unused
}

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

// LeftoversOf is Leftovers for the trial's keys that none of roots uses.
func (k KeyTrial) LeftoversOf(ctx context.Context, keys []keymeta.Entry, roots []metaindex.File) ([]metaindex.File, error) {
	return k.files.findLeftovers(ctx, k.files.keys.unusedAmong(keys, roots), roots)
}

// Source opens lists and manifests with the trial's keys.
func (k KeyTrial) Source() metaindex.Source { return k.files }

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
		} else if !t.options.IsLimited() {
			roots = append(roots, list)
		}
	}
	return roots
}

func (k *Keys) unusedAmong(keys []keymeta.Entry, roots []metaindex.File) []keymeta.Entry {
	used := make(map[string]bool, len(keys))
	for _, root := range roots {
		for _, entry := range k.ring.Chain(root.KeyRef) {
			used[entry.KeyID] = true
		}
	}
	return unseen(used, keys, func(key keymeta.Entry) string { return key.KeyID })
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
	lists = KeyTrial{f}.tryAll(ctx, unused, candidates, note)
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
