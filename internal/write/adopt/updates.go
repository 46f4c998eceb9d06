package adopt

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/expire"
	"icefs/internal/write/sweep"
)

// prepare returns what the engine's transaction means for the version that the commit has reached, and writes the files for it.
func (a *adoption) prepare(ctx context.Context) (*update.Transaction, error) {
	t := a.commit.Table
	if err := commit.CheckTable(t, a.masterKeyID); err != nil {
		return nil, update.Invalidf("%v", err)
	}
	wanted, err := a.forTable(t.Meta())
	if err != nil {
		return nil, err
	}
	wanted, err = a.remainderOf(ctx, wanted)
	if err != nil || wanted.IsEmpty() && len(wanted.Requirements) == 0 {
		return wanted, err
	}
	at, err := a.newAttempt(ctx, wanted)
	if err != nil {
		return nil, err
	}
	defer at.reader.Close()
	mapped, err := at.translate(ctx, wanted)
	if err != nil {
		_, cause := at.rehearse(wanted) // a conflict may be why the files do not fit
		return nil, cmp.Or(cause, err)
	}
	return mapped, nil
}

func (at *attempt) translate(ctx context.Context, wanted *update.Transaction) (_ *update.Transaction, err error) {
	t := at.table
	mapped := &update.Transaction{Requirements: wanted.Requirements}
	var expired []int64
	for _, u := range wanted.Updates {
		switch u := u.(type) {
		case update.AddSnapshot:
			err = at.addSnapshot(ctx, mapped, u.Snapshot)
		case update.RemoveSnapshots:
			expired = append(expired, u.IDs...)
		case update.SetRef:
			err = at.commit.CheckSnapshot(ctx, u.SnapshotID)
			mapped.Require(update.RefUnmoved(t.Meta(), u.Name)) // a REST catalog checks only what is required
			mapped.Add(u)
		default:
			mapped.Add(u)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(expired) == 0 {
		return mapped, nil
	}
	if err := checkExpiry(t.Meta(), mapped, expired); err != nil {
		return nil, err
	}
	return mapped, expire.Remove(t, mapped, expired)
}

// checkExpiry keeps a ref that was made since the engine chose the snapshots from going with its snapshot.
func checkExpiry(meta *tablemeta.Metadata, tx *update.Transaction, ids []int64) error {
	if err := sweep.Allowed(meta); err != nil {
		return update.Invalidf("%v", err)
	}
	heads := maps.Clone(meta.Refs)
	if heads == nil {
		heads = map[string]tablemeta.Ref{}
	}
	for _, u := range tx.Updates {
		switch u := u.(type) {
		case update.SetRef:
			heads[u.Name] = tablemeta.Ref{SnapshotID: u.SnapshotID}
		case update.RemoveRef:
			delete(heads, u.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(heads)) {
		if id := heads[name].SnapshotID; slices.Contains(ids, id) {
			return update.Unmetf("snapshot %d cannot expire while the ref %.200q points at it", id, name)
		}
	}
	return nil
}
