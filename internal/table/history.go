package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

// readHistory adds the snapshots that only other metadata files have, and
// returns all keys and statistics, those of the chosen file first.
func (h *History) readHistory(ctx context.Context) ([]keymeta.Entry, []tablemeta.Statistics) {
	keys, statistics := slices.Clone(h.meta.Keys), slices.Clone(h.meta.Statistics)
	// Each file repeats nearly all of the next, so keep only what is new.
	seenKeys, seenSnapshots, seenStatistics := map[string]bool{}, map[int64]bool{}, map[string]bool{}
	dropSeen := func(meta *tablemeta.Metadata) {
		meta.Keys = unseen(seenKeys, meta.Keys, func(k keymeta.Entry) string { return k.KeyID })
		meta.Snapshots = unseen(seenSnapshots, meta.Snapshots, func(s tablemeta.Snapshot) int64 { return s.ID })
		meta.Statistics = unseen(seenStatistics, meta.Statistics, func(s tablemeta.Statistics) string { return s.Path })
	}
	dropSeen(new(*h.meta))
	h.eachOtherMetadata(ctx, h.noteGap, func(name string, other *tablemeta.Metadata) (more bool) {
		if other.UUID != h.meta.UUID {
			h.options.Log.Warn("--history skips a metadata file of another table", "file", name)
			return true
		}
		dropSeen(other)
		keys, statistics = append(keys, other.Keys...), append(statistics, other.Statistics...)
		h.addSnapshots(other, name)
		return true
	})
	return keys, statistics
}

// noteGap records something that History could not read.
func (h *History) noteGap(err error) {
	h.gaps = append(h.gaps, err)
	h.options.Log.Warn("the history is incomplete", "error", err)
}

// Doubt returns the doubt fault.Incomplete if History could not read every metadata file or try every
// unused key, so that expired snapshots may be unknown. It concerns an answer about all snapshots, not about one.
func (h *History) Doubt() error {
	if len(h.gaps) == 0 {
		return nil
	}
	return fault.Doubtf(fault.Incomplete, "%s of the table's history could not be read, so expired snapshots may be left out; the first: %w",
		text.Count(len(h.gaps), "part"), h.gaps[0])
}

// eachOtherMetadata hands use the table's other metadata files: those that led to the chosen one, newest first,
// and then the rest. failed hears of each that cannot be read or listed. One that has been deleted is no failure.
func (h *History) eachOtherMetadata(ctx context.Context, failed func(error), use func(name string, other *tablemeta.Metadata) (more bool)) {
	names, err := h.otherMetadata(ctx)
	if err != nil {
		failed(fmt.Errorf("the other metadata files cannot all be listed: %w", err))
	}
	read := func(name string) (*tablemeta.Metadata, error) { return tablemeta.Load(ctx, h.source.Store, name) }
	_ = task.Ordered(slices.Values(names), min(h.workers(), 4), read, func(name string, other *tablemeta.Metadata, err error) error {
		switch {
		case ctx.Err() != nil, fault.Of(err) == fault.Missing:
		case err != nil:
			failed(err)
		case !use(name, other):
			return fs.SkipAll
		}
		return ctx.Err()
	})
}

func (h *History) otherMetadata(ctx context.Context) ([]string, error) {
	names, failure := discover.Older(ctx, h.source.Store, h.source.Name, h.meta)
	dir, _ := store.Split(h.source.Name)
	if dir == tablemeta.DetachedDir {
		dir = "metadata"
	}
	dirs := map[string]bool{tablemeta.DetachedDir: true}
	if h.source.Store == h.folder { // write.metadata.path may have changed
		maps.Copy(dirs, h.metadataDirs)
	}
	delete(dirs, dir)
	for _, dir := range append([]string{dir}, slices.Sorted(maps.Keys(dirs))...) {
		infos, err := h.source.Store.List(ctx, dir)
		if failure == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			failure = err
		}
		for _, info := range slices.Backward(infos) {
			if !info.IsDir && tablemeta.IsMetadataName(info.Name) && info.Name != tablemeta.HintFile {
				names = append(names, path.Join(dir, info.Name))
			}
		}
	}
	names = unseen(map[string]bool{h.source.Name: true}, names, func(name string) string { return name })
	isUncommitted := h.uncommittedTest()
	uncommitted := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isUncommitted(name) })
	return append(slices.DeleteFunc(names, isUncommitted), uncommitted...), failure
}

// uncommittedTest returns a test for the metadata files that surely did not lead to
// the chosen one: those of commits that failed, are detached, or came later.
func (h *History) uncommittedTest() func(name string) bool {
	logged, taken := map[string]bool{}, map[int]bool{}
	for _, location := range append([]string{h.source.Name}, h.meta.MetadataLog...) {
		logged[path.Base(location)] = true
		if version, _, ok := tablemeta.VersionOf(path.Base(location)); ok {
			taken[version] = true
		}
	}
	chosen, _, numbered := tablemeta.VersionOf(path.Base(h.source.Name))
	return func(name string) bool {
		dir, base := store.Split(name)
		version, _, ok := tablemeta.VersionOf(base)
		return !logged[base] && (dir == tablemeta.DetachedDir || ok && (taken[version] || numbered && version > chosen))
	}
}

// Uncommitted returns the ids of the snapshots that History found only in
// metadata files that did not lead to the chosen one.
func (h *History) Uncommitted() map[int64]bool {
	ids, isUncommitted := map[int64]bool{}, h.uncommittedTest()
	for _, s := range h.snapshots {
		if s.Expired && isUncommitted(s.MetadataName) {
			ids[s.ID] = true
		}
	}
	return ids
}

func unseen[T any, K comparable](seen map[K]bool, items []T, key func(T) K) []T {
	fresh := make([]T, 0, len(items))
	for _, item := range items {
		if !seen[key(item)] {
			seen[key(item)] = true
			fresh = append(fresh, item)
		}
	}
	return fresh
}

// OtherMetadata hands use the table's other metadata files, the likeliest ancestors first, until
// it returns false. It passes over damaged ones, and returns the first failure that may pass.
func (h *History) OtherMetadata(ctx context.Context, use func(name string, other *tablemeta.Metadata) (more bool)) error {
	var incomplete error
	failed := func(err error) {
		if fault.Transient(err) {
			incomplete = cmp.Or(incomplete, err)
		}
	}
	h.eachOtherMetadata(ctx, failed, func(name string, other *tablemeta.Metadata) bool {
		return other.UUID != h.meta.UUID || use(name, other)
	})
	return cmp.Or(ctx.Err(), incomplete)
}

// OtherNames returns the names of the metadata files beside the chosen one, in the order of OtherMetadata. Any may be another table's.
func (h *History) OtherNames(ctx context.Context) ([]string, error) { return h.otherMetadata(ctx) }
