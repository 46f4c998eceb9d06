// Package compact merges a table's small files and manifests, applies its deletes and leaves out its dropped columns.
// It adds one snapshot to main, changes no row and no row id, and deletes nothing.
package compact

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/datafile"
	"icefs/internal/write/liverows"
	"icefs/internal/write/mend"
)

// Options say what to compact.
type Options struct {
	// MasterKeyID is the master key that the table must have.
	MasterKeyID string
	// Where, if set, keeps to the partitions and files that may have rows for which all its conditions hold.
	Where []string
	// Progress, if set, is called for each long step. The step calls done when it ends.
	Progress func(step string) (progress task.Progress, done func())
}

// A Compaction is a plan and the work behind it. It must be closed.
type Compaction struct {
	Plan *mend.Plan

	options Options
	table   *table.Table
	// rows is nil for a table without a snapshot.
	rows *liverows.Rewriter
	work work
	// unsupported has, by path, why icefs cannot read a file that may be sound.
	unsupported map[string]error
}

// Plan works out what to do to t's current snapshot. It writes nothing, and does not need t's index.
func Plan(ctx context.Context, t *table.Table, options Options) (*Compaction, error) {
	if options.Progress == nil {
		options.Progress = func(string) (task.Progress, func()) { return task.NoProgress{}, func() {} }
	}
	c := &Compaction{Plan: new(mend.Plan), options: options, unsupported: map[string]error{}}
	if err := c.survey(ctx, t); err != nil {
		c.Close()
		return nil, withRemedy(err)
	}
	c.describe()
	if !c.work.isEmpty() {
		c.Plan.Job = c
	}
	return c, nil
}

// Close lets go of what was read.
func (c *Compaction) Close() {
	if c.rows != nil {
		c.rows.Close()
		c.rows = nil
	}
}

func withRemedy(err error) error {
	if _, isLoss := errors.AsType[*scan.Loss](err); isLoss && fault.Of(err).IsDamage() {
		return fmt.Errorf("%w. Nothing was changed: `icefs repair` deals with damage, and --where keeps to other partitions", err)
	}
	return err
}

// Check returns why Apply could not commit, as far as that is known without writing.
func (c *Compaction) Check(ctx context.Context, detached bool) error {
	_, err := c.begin(ctx, detached)
	return err
}

func (c *Compaction) begin(ctx context.Context, detached bool) (*commit.Commit, error) {
	change, err := commit.Begin(ctx, c.table, commit.Options{MasterKeyID: c.options.MasterKeyID, Detached: detached})
	if err != nil {
		return nil, err
	}
	return change, change.CheckAppend(ctx)
}

// Apply rewrites the files and commits them. After a failure it removes them, unless the table may refer to them.
func (c *Compaction) Apply(ctx context.Context, detached bool) (commit.Result, error) {
	hasWaitedForIDs := false
	for !c.work.isEmpty() {
		change, err := c.begin(ctx, detached)
		if err != nil {
			return commit.Result{}, err
		}
		result, err := c.rewriteAndCommit(ctx, change)
		change.Close(ctx)
		switch {
		case errors.Is(err, liverows.ErrRowIDs) && !hasWaitedForIDs:
			hasWaitedForIDs = true
			c.table.Log().Info("another writer has committed, so the rows are written again, with the ids that they have now")
		case errors.Is(err, liverows.ErrChanged):
			return result, fmt.Errorf("%w. Run the command again", err)
		case fault.Of(err) != fault.Unsupported || !c.findUnsupported(ctx, change.Table):
			return result, withRemedy(err)
		}
		if err := c.survey(ctx, change.Table); err != nil {
			return commit.Result{}, withRemedy(err)
		}
	}
	return commit.Result{}, nil
}

func (c *Compaction) rewriteAndCommit(ctx context.Context, change *commit.Commit) (commit.Result, error) {
	progress, done := c.options.Progress("compacting")
	written, err := c.rows.Rewrite(ctx, c.work.files, liverows.Options{Create: change.DataFiles(0), Progress: progress})
	done()
	if err != nil {
		return commit.Result{}, err
	}
	return change.Publish(ctx, func(ctx context.Context) (*update.Transaction, error) {
		now := change.Table
		if err := commit.CheckTable(now, c.options.MasterKeyID); err != nil {
			return nil, err
		}
		head, err := now.History().Selected()
		if err != nil {
			return nil, fmt.Errorf("%w: %v", liverows.ErrChanged, err)
		}
		snapshot, err := c.rows.Replace(ctx, now, head, written, c.work.untouched)
		if err != nil {
			return nil, err
		}
		snapshot.Operation = "replace"
		snapshot.Refs = []string{update.Main}
		snapshot.Merge = commit.Merging{MinCount: 2, TargetBytes: datafile.TargetManifestBytes(now.Meta().Properties)}
		tx := new(update.Transaction)
		return tx, change.AddSnapshot(ctx, tx, snapshot)
	})
}

// findUnsupported reads all the files that were to be rewritten, since only its pages may show that icefs cannot read one.
// It reports whether it found any.
func (c *Compaction) findUnsupported(ctx context.Context, t *table.Table) (found bool) {
	if c.survey(ctx, t) != nil { // the rewrite was stopped, maybe halfway through a delete file
		return false
	}
	progress, done := c.options.Progress("checking")
	defer done()
	check := func(file scan.DataFile) (struct{}, error) { return struct{}{}, c.rows.Check(ctx, file) }
	progress.Expect(sizeOf(c.work.files))
	_ = task.Ordered(slices.Values(c.work.files), c.table.Workers(), check, func(file scan.DataFile, _ struct{}, err error) error {
		progress.Advance(file.Size)
		if fault.Of(err) == fault.Unsupported {
			found = true
			c.unsupported[file.Path] = err
			c.table.Log().Warn("leaving a file as it is", "error", err)
		}
		return ctx.Err() // the caller finds this out too
	})
	return found && ctx.Err() == nil
}
