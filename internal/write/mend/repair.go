package mend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/inspect/verify"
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
	// unmended is set if the current snapshot has a fault that no commit cures.
	unmended bool
}

// Repair plans to make t's current snapshot readable for engines. t must not have History, whose keys engines lack.
func Repair(ctx context.Context, t *table.Table, options RepairOptions) (*Plan, error) {
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	r := &repair{Plan: &Plan{table: t}, RepairOptions: options}
	if t.Source.Damaged != "" {
		r.say("%s is half written or lost. Go on from %s, the last sound metadata file; whatever was committed after that is lost.", t.Source.Damaged, t.Source.Name)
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
		r.planPruning(mended.Meta)
	}
	switch {
	case r.Failure != nil:
	case !r.keys.IsEmpty() || len(r.unused) > 0 || r.removal != nil || t.Source.Damaged != "":
		r.edit = r.prepare
		if r.removal != nil || len(r.keys.AddKeys) > 0 && t.Meta.MasterKeyID() != "" {
			r.masterKeyID, err = t.KeyForWriting()
		}
	case r.unmended:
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
	if now.Source.Damaged != r.table.Source.Damaged || r.removal != nil && now.Meta.CurrentSnapshotID != r.table.Meta.CurrentSnapshotID {
		return nil, errOutdated
	}
	if edit.RemoveKeys = r.unused; len(r.unused) > 0 && now.Meta != r.table.Meta { // a newer snapshot may use one
		mended, err := commit.Preview(ctx, now, r.keys)
		if err != nil {
			return nil, err
		}
		mended.Close()
		used, err := usedKeys(mended.Meta)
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
	d, err := damageOf(ctx, t)
	if err != nil {
		return err
	}
	current, err := t.Selected()
	switch {
	case errors.Is(err, table.ErrEmpty):
	case err != nil:
		r.say("The current snapshot cannot be read: %v.", err)
		r.proposeRollback(d, "the current snapshot is lost")
	default:
		if !r.Quick {
			if err := d.readWhole(ctx, current.Snapshot, r.Progress); err != nil {
				return err
			}
		}
		l, err := d.lossesOf(ctx, current.Snapshot)
		if err != nil {
			return err
		}
		r.planLosses(l, current.Snapshot)
		r.sayFlaws(d.flaws)
		for _, inconsistency := range t.Meta.Inconsistencies() {
			r.say("Not mended: %s. Restore the metadata file, or remove the ref or the snapshot with an engine; `icefs rollback` sets main.", inconsistency)
			r.unmended = true
		}
	}
	r.sayOlderDamage(d)
	return nil
}

func (r *repair) planLosses(l *losses, current table.Snapshot) {
	name := func(heading string, paths []string) {
		r.say("%s", heading)
		r.list(len(paths), func(i int) string { return l.why(paths[i]) })
	}
	switch t := l.table; {
	case len(l.unreachable) > 0:
		name("These files of the current snapshot cannot be reached, and may well be sound:", l.unreachable)
		r.Failure = errors.New("nothing is dropped for a failure that may pass: remove its cause, and try again")
	case l.list:
		r.say("Nothing says which files the current snapshot has: %s.", l.describe(l.tallies[current.ID]))
		r.proposeRollback(l.damage, "the current snapshot cannot be mended without its manifest list")
	case len(l.deletes) > 0:
		name("These deletes of the current snapshot cannot be read:", l.deletes)
		r.proposeRollback(l.damage, "lost deletes cannot be dropped, because the rows that they deleted would come back")
	case len(l.droppable) == 0 && len(l.removal.Rewritten) == 0:
	case t.Meta.FormatVersion != 3 || t.Meta.MasterKeyID() == "":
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

const makeCopy = "`icefs encrypt` writes a copy of the table without that fault"

// reasonsToLeave say why repair does not mend what verify finds in a file that icefs can read.
var reasonsToLeave = map[verify.Code]string{
	verify.ExposedKeys:   "The keys have been exposed, and no commit takes that back: `icefs encrypt` writes a copy in which every key is new",
	verify.Plaintext:     "Engines read such files, and repair changes no stored file: " + makeCopy,
	verify.SizeMismatch:  "Repair changes no entry of a file that is there: " + makeCopy,
	verify.NoLength:      "Recording a length now would vouch for a file that may have been cut: " + makeCopy,
	verify.Nonstandard:   "Repair changes no stored file: " + makeCopy,
	verify.TrailingBytes: "Repair changes no stored file: restore it, or cut off the extra bytes",
}

func (r *repair) sayFlaws(flaws []verify.Finding) {
	byCode := map[verify.Code][]verify.Finding{}
	for _, flaw := range flaws {
		if reasonsToLeave[flaw.Code] != "" {
			byCode[flaw.Code] = append(byCode[flaw.Code], flaw)
		}
	}
	for _, code := range slices.Sorted(maps.Keys(byCode)) {
		found := byCode[code]
		r.say("Not mended: %s. %s.", code, reasonsToLeave[code])
		r.list(len(found), func(i int) string { return *found[i].Path + ": " + found[i].Message })
		r.unmended = r.unmended || code != verify.Plaintext
	}
}

func (r *repair) sayOlderDamage(d *damage) {
	var damaged []table.Snapshot
	for _, s := range d.table.Snapshots {
		if tally := d.tallies[s.ID]; s.ID != d.table.Meta.CurrentSnapshotID && (tally.Count > 0 || !tally.Whole) {
			damaged = append(damaged, s)
		}
	}
	if len(damaged) > 0 {
		r.say("Damage in %s is left as it is:", text.Count(len(damaged), "other snapshot"))
		r.list(len(damaged), func(i int) string { return fmt.Sprintf("%v: %s", damaged[i], d.describe(d.tallies[damaged[i].ID])) })
	}
}
