package adopt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"

	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
)

// remainderOf returns what is left to do of a transaction that may have been sent before, and its answer lost.
func (a *adoption) remainderOf(ctx context.Context, tx *update.Transaction) (*update.Transaction, error) {
	t := a.commit.Table
	added := update.All[update.AddSnapshot](tx)
	if len(added) == 0 {
		if hasLandedWithoutSnapshot(ctx, t, tx) {
			return new(update.Transaction), nil
		}
		return tx, nil
	}
	last := added[len(added)-1].Snapshot
	found := t.Meta().ByID(last.ID)
	hasChild := slices.ContainsFunc(t.Meta().Snapshots, func(s tablemeta.Snapshot) bool { return s.ParentID != nil && *s.ParentID == last.ID })
	switch {
	case found == nil && !hasChild: // with a child, it has landed and expired
		return tx, nil
	case found != nil && (found.SequenceNumber != last.SequenceNumber || found.TimestampMS != last.TimestampMS):
		return nil, update.Unmetf("it has another snapshot with the id %d", last.ID)
	case hasChild || !sweep.IsREST(t) || wasOnRef(t.Meta(), last.ID):
		return new(update.Transaction), nil
	}
	// A REST catalog gets snapshots first and all else in a second request, which a crash can prevent.
	if _, err := a.commit.ManifestsOf(ctx, last.ID); err != nil {
		return nil, err
	}
	rest := &update.Transaction{Requirements: tx.Requirements}
	rest.Updates = slices.DeleteFunc(slices.Clone(tx.Updates), isA[update.AddSnapshot])
	return rest, nil
}

func isA[U update.Update](u update.Update) bool {
	_, is := u.(U)
	return is
}

func wasOnRef(meta *tablemeta.Metadata, id int64) bool {
	for _, ref := range meta.Refs {
		if ref.SnapshotID == id {
			return true
		}
	}
	log, _ := table.SnapshotLog(meta) // a commit refuses a malformed log
	return slices.ContainsFunc(log, func(entry table.LogEntry) bool { return entry.SnapshotID == id })
}

// hasLandedWithoutSnapshot recognises a transaction that now fails its own requirements: its
// updates would change nothing, and a recent version of the table met the requirements and lacked them.
func hasLandedWithoutSnapshot(ctx context.Context, t *table.Table, tx *update.Transaction) bool {
	const versions = 8
	if _, err := (&update.Transaction{Requirements: tx.Requirements}).Apply(t.Meta(), "", 0); !errors.Is(err, update.ErrUnmet) {
		return false
	}
	if changes, err := wouldChange(t.Meta(), &update.Transaction{Updates: tx.Updates}); changes || err != nil {
		return false
	}
	log := t.Meta().MetadataLog
	for _, location := range slices.Backward(log[max(len(log)-versions, 0):]) {
		older, err := tablemeta.Load(ctx, t.Source().Store, path.Join(path.Dir(t.Source().Name), path.Base(location)))
		if err != nil {
			continue
		}
		if changes, err := wouldChange(older, tx); changes && err == nil {
			return true
		}
	}
	return false
}

func wouldChange(meta *tablemeta.Metadata, tx *update.Transaction) (bool, error) {
	before, err := new(update.Transaction).Apply(meta, "", meta.LastUpdatedMS)
	if err != nil {
		return false, err
	}
	after, err := tx.Apply(meta, "", meta.LastUpdatedMS)
	if err != nil {
		return false, err
	}
	var compactBefore, compactAfter bytes.Buffer
	err = errors.Join(json.Compact(&compactBefore, before), json.Compact(&compactAfter, after))
	return !bytes.Equal(compactBefore.Bytes(), compactAfter.Bytes()), err
}
