package table

import (
	"context"
	"slices"

	"icefs/internal/tablemeta"
	"icefs/internal/task"
	"icefs/keymeta"
)

// readHistory adds the snapshots that only older metadata files have, and
// returns all keys and statistics, those of the chosen file first.
func (t *Table) readHistory(ctx context.Context) ([]keymeta.Entry, []tablemeta.Statistics) {
	keys, statistics := slices.Clone(t.Meta.Keys), slices.Clone(t.Meta.Statistics)
	names, err := tablemeta.Older(ctx, t.Source.Store, t.Source.Name, t.Meta)
	if err != nil {
		t.Log.Warn("--history cannot find the older metadata files", "error", err)
	}
	// Each older file repeats nearly all of the next, so keep only what is new.
	seenKeys, seenSnapshots, seenStatistics := map[string]bool{}, map[int64]bool{}, map[string]bool{}
	dropSeen := func(meta *tablemeta.Metadata) {
		meta.Keys = unseen(seenKeys, meta.Keys, func(k keymeta.Entry) string { return k.KeyID })
		meta.Snapshots = unseen(seenSnapshots, meta.Snapshots, func(s tablemeta.Snapshot) int64 { return s.ID })
		meta.Statistics = unseen(seenStatistics, meta.Statistics, func(s tablemeta.Statistics) string { return s.Path })
	}
	dropSeen(new(*t.Meta))
	read := func(name string) (*tablemeta.Metadata, error) { return tablemeta.Load(ctx, t.Source.Store, name) }
	_ = task.Ordered(slices.Values(names), min(t.Workers(), 4), read, func(name string, older *tablemeta.Metadata, err error) error {
		switch {
		case ctx.Err() != nil:
		case err != nil:
			t.Log.Warn("--history skips a metadata file", "error", err)
		case older.UUID != t.Meta.UUID:
			t.Log.Warn("--history skips a metadata file of another table", "file", name)
		default:
			dropSeen(older)
			keys, statistics = append(keys, older.Keys...), append(statistics, older.Statistics...)
			t.addSnapshots(older, name)
		}
		return ctx.Err()
	})
	return keys, statistics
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
