// Package expire plans which snapshots and keys a table loses, commits that, and has sweep delete what only they needed.
package expire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/mend"
	"icefs/internal/write/sweep"
	"icefs/internal/write/uncommitted"
)

// Options say what to expire.
type Options struct {
	// OlderThan and Keep, if set, stand for the table's properties. A ref's own retention comes first, as in Java.
	OlderThan *time.Duration
	Keep      int
	// Snapshots and Damaged pick snapshots. Unless OlderThan or Keep is set too, no other is removed.
	Snapshots []string
	Damaged   bool
	Orphans   bool
	// Others, if set, are asked besides the folder's neighbours.
	Others *sweep.Others
	// Detached plans a commit that deletes nothing.
	Detached bool
	// Checking counts the bytes that Damaged reads, and Deleting counts files. Both may be nil.
	Checking, Deleting task.Progress
	// Now is the present, if it is not zero.
	Now time.Time
}

func (o Options) goesByAge() bool {
	return o.OlderThan != nil || o.Keep > 0 || len(o.Snapshots) == 0 && !o.Damaged
}

// An expiry is the job of a plan.
type expiry struct {
	Options
	table *table.Table
	// picked has the snapshots that go whatever their age, and absent the ids that were named, and that the table lacks.
	picked map[int64]bool
	absent []int64
	// planned is what the plan has announced. A newer version of the table may lose less, but never more.
	planned *removal
	// abandoned is what engines wrote long ago, and never committed.
	abandoned *uncommitted.Leftovers
}

// A removal is what one version of a table loses.
type removal struct {
	refs      []string
	snapshots []int64
	tx        *update.Transaction
}

// Plan works out an expiry, and writes nothing. t must not have History.
func Plan(ctx context.Context, t *table.Table, options Options) (*mend.Plan, error) {
	if options.Now.IsZero() {
		options.Now = time.Now()
	}
	options.Others = cmp.Or(options.Others, new(sweep.Others))
	e, plan := &expiry{Options: options, table: t, picked: map[int64]bool{}}, &mend.Plan{}
	if err := e.pickNamed(); err != nil {
		return nil, err
	}
	plan.Failure = e.plan(ctx, plan)
	return plan, ctx.Err()
}

func (e *expiry) pickNamed() error {
	for _, name := range e.Snapshots {
		selected, err := e.table.History().Resolve(name)
		if err == nil {
			e.picked[selected.ID] = true
			continue
		}
		id, notAnID := strconv.ParseInt(name, 10, 64)
		if notAnID != nil {
			return err
		}
		e.absent = append(e.absent, id)
	}
	return nil
}

func (e *expiry) plan(ctx context.Context, plan *mend.Plan) (err error) {
	if err := sweep.Allowed(e.table.Meta()); err != nil {
		return err
	}
	if e.Damaged {
		damaged, err := mend.DamagedSnapshots(ctx, e.table, plan, e.Checking)
		if err != nil {
			return err
		}
		maps.Copy(e.picked, damaged)
	}
	e.planned, err = e.removalFrom(e.table)
	if err != nil {
		return err
	}
	found, err := sweep.Find(ctx, e.table, e.planned.tx, sweep.Options{Orphans: e.Orphans, Others: e.Others, Now: e.Now})
	if lost, areLost := errors.AsType[sweep.LostRefs](err); areLost && !e.Detached {
		plan.Say("Only put back what an earlier commit lost: %v.", lost)
		e.planned, plan.Job = &removal{tx: new(update.Transaction)}, e
		return nil
	}
	if fault.Of(err).IsBroken() {
		return fmt.Errorf("%w; `icefs repair` says what can be done, and --damaged removes older snapshots that are lost", err)
	}
	if err != nil {
		return err
	}
	for _, id := range e.absent {
		if !slices.Contains(found.Snapshots, id) { // or an earlier run has removed it, and this one finishes the job
			_, err := e.table.History().Resolve(fmt.Sprint(id))
			return err
		}
	}
	if e.Detached {
		found = sweep.Report{}
	}
	if err := e.findAbandoned(ctx); err != nil {
		return err
	}
	e.describe(plan, found)
	if !e.planned.tx.IsEmpty() || !found.IsEmpty() || !e.abandoned.IsEmpty() {
		plan.Job = e
	}
	return nil
}

func (e *expiry) findAbandoned(ctx context.Context) (err error) {
	e.abandoned, err = uncommitted.FindStale(ctx, e.table, e.Now)
	if e.Detached || errors.Is(err, fs.ErrPermission) { // a bucket need not allow listing
		e.abandoned = uncommitted.None(e.table)
		return nil
	}
	return err
}

func (e *expiry) removalFrom(t *table.Table) (*removal, error) {
	rule, err := retentionOf(t, e.Options)
	if err != nil {
		return nil, err
	}
	ids, heads := map[int64]bool{}, rule.heads()
	if e.goesByAge() {
		ids = rule.oldSnapshots()
	}
	maps.Copy(ids, e.picked)
	r := &removal{tx: new(update.Transaction)}
	for _, name := range rule.oldRefs() {
		head := t.Meta().Refs[name].SnapshotID
		switch {
		case e.planned != nil && !slices.Contains(e.planned.refs, name):
			heads[head] = name
		case e.goesByAge() || ids[head]:
			r.refs = append(r.refs, name)
			r.tx.Add(update.RemoveRef{Name: name})
		}
	}
	announced := map[int64]bool{}
	if e.planned != nil {
		for _, id := range e.planned.snapshots {
			announced[id] = true
		}
	}
	for _, s := range slices.Backward(t.History().Snapshots()) {
		switch ref, isHead := heads[s.ID]; {
		case isHead && e.picked[s.ID]:
			return nil, errHead(s, ref)
		case !isHead && ids[s.ID] && (e.planned == nil || announced[s.ID]):
			r.snapshots = append(r.snapshots, s.ID)
		}
	}
	return r, Remove(t, r.tx, r.snapshots)
}

func errHead(s table.Snapshot, ref string) error {
	if ref == update.Main {
		return fmt.Errorf("%v is the current one, and cannot expire: `icefs repair` and `icefs rollback` move main off it", s)
	}
	return fmt.Errorf("%v cannot expire while the ref %q points at it: drop or move that ref with an engine", s, ref)
}

func (e *expiry) begin(ctx context.Context, detached bool) (*commit.Commit, error) {
	return commit.Begin(ctx, e.table, commit.Options{Detached: detached})
}

func (e *expiry) Check(ctx context.Context, detached bool) error {
	_, err := e.begin(ctx, detached)
	return err
}

var errNothingLeft = errors.New("another writer has left nothing to expire")

func (e *expiry) Apply(ctx context.Context, detached bool) (result commit.Result, _ error) {
	c, err := e.begin(ctx, detached)
	if err != nil {
		return result, err
	}
	defer c.Close(ctx)
	options := sweep.Options{Orphans: e.Orphans, Others: e.Others, Progress: e.Deleting, Now: e.Now}
	if !e.planned.tx.IsEmpty() {
		result, err = c.Publish(ctx, func(context.Context) (*update.Transaction, error) {
			options.BuiltOn = c.Table.Source().URI()
			return e.prepare(c.Table)
		})
	}
	if err != nil && !errors.Is(err, errNothingLeft) || detached {
		return result, err
	}
	deleted, err := Sweep(ctx, c, options)
	if err == nil {
		var abandoned []sweep.File
		abandoned, err = e.abandoned.Delete(ctx)
		deleted.Files = append(deleted.Files, abandoned...)
	}
	if err != nil && result.Metadata != "" {
		return result, fmt.Errorf("the commit is done, but deleting stopped after %s, so run expire again to finish: %w", text.Count(len(deleted.Files), "file"), err)
	}
	if err == nil {
		e.table.Log().Info(fmt.Sprintf("deleted %s", sizeOf(deleted.Files, "file")))
	}
	return result, err
}

func (e *expiry) prepare(t *table.Table) (*update.Transaction, error) {
	if err := sweep.Allowed(t.Meta()); err != nil {
		return nil, err
	}
	r, err := e.removalFrom(t)
	if err != nil {
		return nil, err
	}
	if r.tx.IsEmpty() {
		return nil, errNothingLeft
	}
	return r.tx, nil
}
