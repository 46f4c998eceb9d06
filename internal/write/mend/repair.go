package mend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/write/commit"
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
	// keys restores what is lost. unused are the ids to prune.
	keys   *commit.Edit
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
	if t.Source().Damaged != "" {
		r.say("Go on from the metadata file %s, %s. Whatever was committed after it is lost.", t.Source().Name, t.Source().How)
	}
	incomplete, err := r.planKeys(ctx)
	if err != nil {
		return nil, err
	}
	mended := t
	if !r.keys.IsEmpty() {
		if mended, err = commit.Preview(ctx, t, r.keys); err != nil {
			return nil, err
		}
		defer mended.Close()
	}
	if err := r.examine(ctx, mended); err != nil {
		return nil, err
	}
	if incomplete != nil && (r.Failure != nil || r.PruneKeys) {
		r.Failure, r.Next = fmt.Errorf("the search for lost keys could not be finished: %w", incomplete), nil
	}
	if r.PruneKeys && r.Failure == nil {
		r.planPruning(mended.Meta())
	}
	switch {
	case r.Failure != nil:
	case r.refused:
		r.Failure = errors.New("no commit can mend these faults, and readers may refuse the table while it has them")
	case !r.keys.IsEmpty() || len(r.unused) > 0 || r.removal != nil || t.Source().Damaged != "":
		r.edit = r.prepare
		if r.removal != nil || len(r.keys.AddKeys) > 0 && t.Meta().MasterKeyID() != "" {
			r.masterKeyID, err = t.Keys().ForWriting()
		}
	case r.exposed:
		r.Failure = errors.New("no commit can mend these faults")
	case r.Quick:
		r.say("There is nothing to repair, as far as --quick can tell: it reads no data files.")
	default:
		r.say("The current snapshot is sound, so there is nothing to repair.")
	}
	return r.Plan, err
}

func (r *repair) prepare(ctx context.Context, c *commit.Commit) (*commit.Edit, error) {
	edit, now := *r.keys, c.Table
	if now.Source().Damaged != r.table.Source().Damaged || r.removal != nil && now.Meta().CurrentSnapshotID != r.table.Meta().CurrentSnapshotID {
		return nil, errOutdated
	}
	if edit.RemoveKeys = r.unused; len(r.unused) > 0 && now.Meta() != r.table.Meta() { // a newer snapshot may use one
		mended, err := commit.Preview(ctx, now, r.keys)
		if err != nil {
			return nil, err
		}
		mended.Close()
		used, err := usedKeys(mended.Meta())
		if err != nil {
			return nil, err
		}
		edit.RemoveKeys = slices.DeleteFunc(slices.Clone(r.unused), func(id string) bool { return used[id] })
	}
	if r.removal == nil {
		return &edit, nil
	}
	return c.Remove(ctx, &edit, *r.removal)
}

// examine looks at the table as it is once its keys are restored.
func (r *repair) examine(ctx context.Context, t *table.Table) error {
	current, unselected := t.History().Selected()
	var inUse []table.Snapshot
	if unselected == nil {
		inUse = append(inUse, current.Snapshot)
	}
	if doubts := t.Doubts(ctx, inUse...); doubts != nil {
		r.Failure = doubts
		return ctx.Err()
	}
	d, err := damageOf(ctx, t)
	if err != nil {
		return err
	}
	switch {
	case errors.Is(unselected, table.ErrEmpty):
		err = d.verifyMetadata(ctx)
	case unselected != nil:
		r.say("The current snapshot cannot be read: %v.", unselected)
		r.proposeRollback(d, "the current snapshot is lost")
	default:
		err = r.examineCurrent(ctx, d, current.Snapshot)
	}
	if err != nil {
		return err
	}
	r.sayFlaws(d)
	r.sayOlderDamage(d)
	if r.PruneKeys && r.Failure == nil {
		r.Failure = d.objectionToPruning()
	}
	return nil
}

func (r *repair) examineCurrent(ctx context.Context, d *damage, current table.Snapshot) error {
	if err := d.verify(ctx, current, r.Quick, r.Progress); err != nil {
		return err
	}
	if err := d.prove(ctx, current); err != nil {
		return err
	}
	l, err := d.lossesOf(ctx, current)
	if err != nil {
		return err
	}
	r.planLosses(l, current)
	return nil
}

func (r *repair) planLosses(l *losses, current table.Snapshot) {
	name := func(heading string, paths []string) {
		r.say("%s", heading)
		r.list(len(paths), func(i int) string { return l.why(paths[i]) })
	}
	switch t := l.table; {
	case len(l.unreachable) > 0:
		name("These files of the current snapshot cannot be read, and may well be sound:", l.unreachable)
		r.Failure = errors.New("nothing is dropped for a failure that may pass: remove its cause, and try again")
		if slices.ContainsFunc(l.unreachable, func(path string) bool { return fault.Of(l.problems[path]) == fault.Unsupported }) {
			r.Failure = errors.New("nothing is dropped because icefs cannot parse it: see whether an engine reads the table, and have it rewrite those files")
		}
	case l.list:
		r.say("Nothing says which files the current snapshot has: %s.", l.describe(l.tallies[current.ID]))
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
			r.say("The deletes of data files that are gone go too.")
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
	whole, found := d.table.NewestWhole(d.tallies)
	if !found {
		r.Failure = fmt.Errorf("%s, and no other snapshot is whole: restore the files; `icefs rows --salvage` reads what is left", reason)
		return
	}
	r.say("If that cannot be restored, roll back to %v, the newest that is whole.", whole)
	r.sayWhatIsUndone(d.table, whole)
	r.Failure, r.Next = errors.New(reason), []string{"rollback", fmt.Sprint(whole.ID)}
}

func (r *repair) sayOlderDamage(d *damage) {
	var damaged []table.Snapshot
	for _, s := range d.table.History().Snapshots() {
		if tally := d.tallies[s.ID]; s.ID != d.table.Meta().CurrentSnapshotID && (tally.Count > 0 || !tally.Whole) {
			damaged = append(damaged, s)
		}
	}
	if len(damaged) > 0 {
		r.say("Damage in %s is left as it is:", text.Count(len(damaged), "other snapshot"))
		r.list(len(damaged), func(i int) string { return fmt.Sprintf("%v: %s", damaged[i], d.describe(d.tallies[damaged[i].ID])) })
	}
}
