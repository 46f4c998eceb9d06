package mend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

// RepairOptions say what a repair may do.
type RepairOptions struct {
	// DropUnreadable lets a new snapshot leave out lost or damaged data files and data manifests.
	DropUnreadable bool
	PruneKeys      bool
	// Quick takes a data or delete file of the right size to be sound.
	Quick bool
	// Progress may be nil.
	Progress task.Progress
}

type repair struct {
	*Plan
	RepairOptions
	// keys are to be restored, and unused are the ids to prune.
	keys   survey.LostKeys
	unused []string
	// removal is nil unless files are to be dropped.
	removal *commit.Removal
	// refused is set if readers may refuse the current snapshot for a fault that no commit cures.
	// exposed is set for keys in the clear, which no commit cures either, but which stop no reader.
	refused, exposed bool
}

// Repair plans to make t's current snapshot readable for engines. t must not have History, whose keys engines lack.
func Repair(ctx context.Context, t *table.Table, options RepairOptions) (*Plan, error) {
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	r := &repair{Plan: &Plan{table: t}, RepairOptions: options}
	lostKeys, err := survey.FindLostKeys(ctx, t)
	if err != nil {
		return nil, err
	}
	r.keys = lostKeys
	mended := t // the rest is surveyed as it is once those keys are back
	if restoring := r.restoring(t.Meta()); !restoring.IsEmpty() {
		mended, err = commit.Preview(ctx, t, restoring)
		if err != nil {
			return nil, err
		}
		defer mended.Close()
	}
	r.sayStart(lostKeys)
	r.Failure = doubtsOf(ctx, mended)
	if r.Failure == nil {
		d, err := examine(ctx, mended, options)
		if err != nil {
			return nil, err
		}
		r.planDamage(d)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if lostKeys.Incomplete != nil && (r.Failure != nil || r.PruneKeys) {
		r.Failure, r.Next = fmt.Errorf("the search for lost keys could not be finished: %w", lostKeys.Incomplete), nil
	}
	if r.PruneKeys && r.Failure == nil {
		r.planPruning(mended.Meta())
	}
	return r.Plan, r.conclude()
}

// sayStart says from which metadata file and with which keys the repair goes on.
func (r *repair) sayStart(keys survey.LostKeys) {
	if source := r.table.Source(); source.Damaged != "" {
		r.Say("Go on from the metadata file %s, %s. Whatever was committed after it is lost.", source.Name, source.How)
	}
	if len(keys.Found) > 0 {
		r.Say("Restore the keys of:")
		r.List(len(keys.Found), func(i int) string { return keys.Found[i] })
	}
	if len(keys.NotFound) > 0 && keys.Incomplete == nil {
		r.Say("No metadata file has a key for:")
		r.List(len(keys.NotFound), func(i int) string { return keys.NotFound[i] })
	}
}

// conclude decides whether there is anything to commit.
func (r *repair) conclude() (err error) {
	t := r.table
	switch {
	case r.Failure != nil:
	case r.refused:
		r.Failure = errors.New("no commit can mend these faults, and readers may refuse the table while it has them")
	case !r.restoring(t.Meta()).IsEmpty() || len(r.unused) > 0 || r.removal != nil || t.Source().Damaged != "":
		r.edit = r.prepare
		if r.removal != nil || len(r.keys.Entries) > 0 && t.Meta().MasterKeyID() != "" {
			r.masterKeyID, err = t.Keys().ForWriting()
		}
	case r.exposed:
		r.Failure = errors.New("no commit can mend these faults")
	case r.Quick:
		r.Say("There is nothing to repair, as far as --quick can tell: it reads no data files.")
	default:
		r.Say("The current snapshot is sound, so there is nothing to repair.")
	}
	return err
}

// restoring returns the transaction that gives meta the keys that were found.
func (r *repair) restoring(meta *tablemeta.Metadata) *update.Transaction {
	tx := new(update.Transaction)
	tx.PutKeys(meta, r.keys.Entries...)
	for id, keyID := range r.keys.SnapshotKeys {
		tx.Add(update.SetSnapshotKey{SnapshotID: id, KeyID: keyID})
	}
	for old, key := range r.keys.InlineKeys {
		tx.Add(update.ReplaceInlineKey{Old: old, New: key})
	}
	return tx
}

func (r *repair) prepare(ctx context.Context, c *commit.Commit) (*update.Transaction, error) {
	now := c.Table
	if now.Source().Damaged != r.table.Source().Damaged || r.removal != nil && now.Meta().CurrentSnapshotID != r.table.Meta().CurrentSnapshotID {
		return nil, errOutdated
	}
	tx := r.restoring(now.Meta())
	var used map[string]bool
	if len(r.unused) > 0 && now.Meta() != r.table.Meta() { // a newer snapshot may use one
		mended, err := commit.Preview(ctx, now, tx)
		if err != nil {
			return nil, err
		}
		mended.Close()
		used, err = survey.KeysToKeep(mended.Meta())
		if err != nil {
			return nil, err
		}
	}
	for _, id := range r.unused {
		if !used[id] {
			tx.Add(update.RemoveKey{ID: id})
		}
	}
	if r.removal == nil {
		return tx, nil
	}
	snapshot := commit.OnMain(now.Meta(), "delete")
	snapshot.Remove = *r.removal
	return tx, c.AddSnapshot(ctx, tx, snapshot)
}

func (r *repair) planDamage(d *damage) {
	switch {
	case d.noCurrent == nil:
		r.planLosses(d.losses)
	case !errors.Is(d.noCurrent, table.ErrEmpty):
		r.Say("The current snapshot cannot be read: %v.", d.noCurrent)
		r.proposeRollback(d, "the current snapshot is lost")
	}
	r.sayFlaws(d)
	r.sayOlderDamage(d)
	if r.PruneKeys && r.Failure == nil {
		r.Failure = d.objectionToPruning()
	}
}

func (r *repair) planLosses(l *losses) {
	name := func(heading string, paths []string) {
		r.Say("%s", heading)
		r.List(len(paths), func(i int) string { return l.Why(paths[i]) })
	}
	switch t := l.table; {
	case len(l.unreachable) > 0:
		name("These files of the current snapshot cannot be read, and may well be sound:", l.unreachable)
		r.Failure = errors.New("nothing is dropped for a failure that may pass: remove its cause, and try again")
		if slices.ContainsFunc(l.unreachable, func(path string) bool { return fault.Of(l.Problems[path]) == fault.Unsupported }) {
			r.Failure = errors.New("nothing is dropped because icefs cannot parse it: see whether an engine reads the table, and have it rewrite those files")
		}
	case l.list:
		r.Say("Nothing says which files the current snapshot has: %s.", l.Describe(l.current.ID))
		r.proposeRollback(l.damage, "the current snapshot cannot be mended without its manifest list")
	case len(l.deletes) > 0:
		name("These deletes of the current snapshot cannot be read:", l.deletes)
		r.proposeRollback(l.damage, "lost deletes cannot be dropped, because the rows that they deleted would come back")
	case len(l.droppable) == 0 && len(l.removal.Rewritten) == 0:
	case t.Meta().FormatVersion != 3 || t.Meta().MasterKeyID() == "":
		name("These files of the current snapshot cannot be read:", l.droppable)
		r.proposeRollback(l.damage, "icefs drops files only from encrypted tables of format version 3")
	case !r.DropUnreadable:
		name(fmt.Sprintf("These files of the current snapshot, with %s, cannot be read:", l.describeRows()), l.droppable)
		r.Failure = errors.New("restore these files, or add --drop-unreadable to go on without their rows")
		r.Next = []string{"repair", "--drop-unreadable"}
	default:
		name(fmt.Sprintf("Add a snapshot without these files, and so lose %s:", l.describeRows()), l.droppable)
		if len(l.orphaned) > 0 {
			r.Say("The deletes of data files that are gone go too.")
		}
		r.removal = &l.removal
	}
}

func (l *losses) describeRows() string {
	if l.mayBeFewer {
		return "up to " + text.Count(l.rows, "row")
	}
	return text.Count(l.rows, "row")
}

func (r *repair) proposeRollback(d *damage, reason string) {
	whole, found := survey.NewestWhole(d.table, d.Tallies)
	if !found {
		r.Failure = fmt.Errorf("%s, and no other snapshot is whole: restore the files; `icefs rows --salvage` reads what is left", reason)
		return
	}
	r.Say("If that cannot be restored, roll back to %v, the newest that is whole.", whole)
	r.sayWhatIsUndone(d.table, whole)
	r.Failure, r.Next = errors.New(reason), []string{"rollback", fmt.Sprint(whole.ID)}
}

func (r *repair) sayOlderDamage(d *damage) {
	var damaged []table.Snapshot
	for _, s := range d.table.History().Snapshots() {
		if s.ID != d.table.Meta().CurrentSnapshotID && !d.IsWhole(s.ID) {
			damaged = append(damaged, s)
		}
	}
	if len(damaged) > 0 {
		r.Say("Damage in %s is left as it is:", text.Count(len(damaged), "other snapshot"))
		r.List(len(damaged), func(i int) string { return fmt.Sprintf("%v: %s", damaged[i], d.Describe(damaged[i].ID)) })
	}
}
