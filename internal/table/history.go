package table

import (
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
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

const detachedDir = "detached"

// readHistory adds the snapshots that only other metadata files have, and
// returns all keys and statistics, those of the chosen file first.
func (t *Table) readHistory(ctx context.Context) ([]keymeta.Entry, []tablemeta.Statistics) {
	keys, statistics := slices.Clone(t.Meta.Keys), slices.Clone(t.Meta.Statistics)
	// Each file repeats nearly all of the next, so keep only what is new.
	seenKeys, seenSnapshots, seenStatistics := map[string]bool{}, map[int64]bool{}, map[string]bool{}
	dropSeen := func(meta *tablemeta.Metadata) {
		meta.Keys = unseen(seenKeys, meta.Keys, func(k keymeta.Entry) string { return k.KeyID })
		meta.Snapshots = unseen(seenSnapshots, meta.Snapshots, func(s tablemeta.Snapshot) int64 { return s.ID })
		meta.Statistics = unseen(seenStatistics, meta.Statistics, func(s tablemeta.Statistics) string { return s.Path })
	}
	dropSeen(new(*t.Meta))
	t.eachOtherMetadata(ctx, t.noteGap, func(name string, other *tablemeta.Metadata) (more bool) {
		if other.UUID != t.Meta.UUID {
			t.Log.Warn("--history skips a metadata file of another table", "file", name)
			return true
		}
		dropSeen(other)
		keys, statistics = append(keys, other.Keys...), append(statistics, other.Statistics...)
		t.addSnapshots(other, name)
		return true
	})
	return keys, statistics
}

// noteGap records something that History could not read.
func (t *Table) noteGap(err error) {
	t.historyGaps = append(t.historyGaps, err)
	t.Log.Warn("the history is incomplete", "error", err)
}

// HistoryDoubt returns the doubt fault.Incomplete if History could not read every metadata file or try every
// unused key, so that expired snapshots may be unknown. It concerns an answer about all snapshots, not about one.
func (t *Table) HistoryDoubt() error {
	if len(t.historyGaps) == 0 {
		return nil
	}
	return fault.Doubtf(fault.Incomplete, "%s of the table's history could not be read, so expired snapshots may be left out; the first: %w",
		text.Count(len(t.historyGaps), "part"), t.historyGaps[0])
}

// eachOtherMetadata hands use the table's other metadata files: those that led to the chosen one, newest first,
// and then the rest. failed hears of each that cannot be read or listed. One that has been deleted is no failure.
func (t *Table) eachOtherMetadata(ctx context.Context, failed func(error), use func(name string, other *tablemeta.Metadata) (more bool)) {
	names, err := t.otherMetadata(ctx)
	if err != nil {
		failed(fmt.Errorf("the other metadata files cannot all be listed: %w", err))
	}
	read := func(name string) (*tablemeta.Metadata, error) { return tablemeta.Load(ctx, t.Source.Store, name) }
	_ = task.Ordered(slices.Values(names), min(t.Workers(), 4), read, func(name string, other *tablemeta.Metadata, err error) error {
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

func (t *Table) otherMetadata(ctx context.Context) ([]string, error) {
	names, failure := tablemeta.Older(ctx, t.Source.Store, t.Source.Name, t.Meta)
	dir, _ := store.Split(t.Source.Name)
	if dir == detachedDir {
		dir = "metadata"
	}
	dirs := map[string]bool{detachedDir: true}
	if t.Source.Store == t.Folder { // write.metadata.path may have changed
		maps.Copy(dirs, t.metadataDirs)
	}
	delete(dirs, dir)
	for _, dir := range append([]string{dir}, slices.Sorted(maps.Keys(dirs))...) {
		infos, err := t.Source.Store.List(ctx, dir)
		if failure == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			failure = err
		}
		for _, info := range slices.Backward(infos) {
			if !info.IsDir && tablemeta.IsMetadataName(info.Name) && info.Name != "version-hint.text" {
				names = append(names, path.Join(dir, info.Name))
			}
		}
	}
	names = unseen(map[string]bool{t.Source.Name: true}, names, func(name string) string { return name })
	isUncommitted := t.uncommittedTest()
	uncommitted := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isUncommitted(name) })
	return append(slices.DeleteFunc(names, isUncommitted), uncommitted...), failure
}

// uncommittedTest returns a test for the metadata files that surely did not lead to
// the chosen one: those of commits that failed, are detached, or came later.
func (t *Table) uncommittedTest() func(name string) bool {
	logged, taken := map[string]bool{}, map[int]bool{}
	for _, location := range append([]string{t.Source.Name}, t.Meta.MetadataLog...) {
		logged[path.Base(location)] = true
		if version, _, ok := tablemeta.VersionOf(path.Base(location)); ok {
			taken[version] = true
		}
	}
	chosen, _, numbered := tablemeta.VersionOf(path.Base(t.Source.Name))
	return func(name string) bool {
		dir, base := store.Split(name)
		version, _, ok := tablemeta.VersionOf(base)
		return !logged[base] && (dir == detachedDir || ok && (taken[version] || numbered && version > chosen))
	}
}

// Uncommitted returns the ids of the snapshots that History found only in
// metadata files that did not lead to the chosen one.
func (t *Table) Uncommitted() map[int64]bool {
	ids, isUncommitted := map[int64]bool{}, t.uncommittedTest()
	for _, s := range t.Snapshots {
		if s.Expired && isUncommitted(s.MetadataName) {
			ids[s.ID] = true
		}
	}
	return ids
}

func unseen[T any, K comparable](seen map[K]bool, items []T, key func(T) K) (fresh []T) {
	for _, item := range items {
		if !seen[key(item)] {
			seen[key(item)] = true
			fresh = append(fresh, item)
		}
	}
	return fresh
}
