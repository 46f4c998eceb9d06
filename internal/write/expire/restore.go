package expire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
)

// Sweep is sweep.Run. If that finds refs that were lost with their snapshots, Sweep puts them back, and fails.
func Sweep(ctx context.Context, c *commit.Commit, options sweep.Options) (sweep.Report, error) {
	deleted, err := sweep.Run(ctx, c, options)
	lost, areLost := errors.AsType[sweep.LostRefs](err)
	if !areLost {
		return deleted, err
	}
	restore, err := commit.Begin(ctx, c.Table, commit.Options{})
	if err == nil {
		defer restore.Close(ctx)
		_, err = restore.Publish(ctx, func(context.Context) (*update.Transaction, error) { return puttingBack(restore.Table, lost) })
	}
	if err != nil {
		return deleted, fmt.Errorf("%w; its files stay, and `icefs expire --apply` tries again to put it back (to give it up, delete %s): %w",
			lost, lost[0].Before.ByID(lost[0].SnapshotID).ManifestList, err)
	}
	return deleted, fmt.Errorf("%w; it has been put back with its rows, but without the snapshots before it", lost)
}

// puttingBack adds each snapshot with its id, list and key. A catalog takes it only with today's counters and time.
func puttingBack(t *table.Table, lost sweep.LostRefs) (*update.Transaction, error) {
	meta, tx := t.Meta(), new(update.Transaction)
	counters, err := update.CountersOf(meta)
	if err != nil {
		return nil, err
	}
	keys, added := update.KeysByID(meta.Keys), map[int64]bool{}
	for _, ref := range lost {
		if meta.ByID(ref.SnapshotID) == nil && !added[ref.SnapshotID] {
			added[ref.SnapshotID] = true
			for _, key := range t.Keys().Ring().WithEntries(ref.Before.Keys).Chain(ref.Before.ByID(ref.SnapshotID).Key) {
				if _, isPresent := keys[key.KeyID]; !isPresent {
					keys[key.KeyID] = key
					tx.Add(update.AddKey{Key: key})
				}
			}
			s, err := ref.Snapshot()
			if err != nil {
				return nil, err
			}
			counters.LastSequenceNumber++
			s.SequenceNumber, s.TimestampMS = counters.LastSequenceNumber, max(time.Now().UnixMilli(), meta.LastUpdatedMS)
			if meta.FormatVersion >= 3 { // its list has the rows' ids
				s.FirstRowID, s.AddedRows = &counters.NextRowID, new(int64)
			}
			tx.Add(update.AddSnapshot{Snapshot: s})
		}
		tx.Require(update.AssertRef{Name: ref.Name})
		tx.Add(ref.SetRef)
	}
	return tx, nil
}
