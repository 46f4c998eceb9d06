// Package erase removes matching rows from a table's storage, with every trace that find would show.
//
//  1. scan.Find says where the matches are. Unless it has looked everywhere, nothing changes.
//  2. liverows writes the files with a match again, for each branch and tag.
//  3. One commit moves those refs, and removes every snapshot that holds a match, with its keys and statistics.
//  4. sweep deletes what only those needed, and all older metadata.
//  5. scan.Find looks again, in the latest commit. Only if it finds nothing has the erasure succeeded.
package erase

import (
	"context"
	"errors"
	"fmt"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/scan"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/expire"
	"icefs/internal/write/liverows"
	"icefs/internal/write/mend"
	"icefs/internal/write/sweep"
	"icefs/metaindex"
)

// maxRounds bounds how often the work is done anew, because another writer changed a file that it rewrote.
const maxRounds = 3

// Options say what to erase.
type Options struct {
	filter.Request
	// Others is for the sweep.
	Others *sweep.Others
	// OnLoss hears of each file that could not be searched.
	OnLoss func(*scan.Loss)
	// Record, if set, gets the receipt: before the first deletion as a notice, and again at the end, even after a failure.
	Record func(Receipt) error
	// Progress, if set, is called for each long step. The step calls done when it ends.
	Progress func(step string, inBytes bool) (progress task.Progress, done func())
}

// An Erasure is a plan and the work behind it. It must be closed.
type Erasure struct {
	Plan *mend.Plan

	options Options
	work
	// reopened are the versions of the table that it has opened itself.
	reopened []*table.Table
}

// work is what one version of the table needs.
type work struct {
	table *table.Table
	found *traces
	// commits is set if a match is within reach, and sweeps also if an earlier erasure is unfinished.
	commits, sweeps   bool
	mark, masterKeyID string
	holders           []int64
	rewrites          []*rewrite
	leftovers         []metaindex.File
	// detached are the metadata files among the leftovers.
	detached []string
	// underWay are young files that nothing names, in folders whose names match.
	underWay []string
	// left is for leftProperty, and earlier has where the files are that it already lists.
	left    []leftFile
	earlier []string
	// builtOn is the metadata file that the commit was prepared on.
	builtOn string
}

// Plan searches t, which must have History, and writes nothing. Its error is a usage error if the request does not fit t.
func Plan(ctx context.Context, t *table.Table, options Options) (*Erasure, error) {
	if options.Progress == nil {
		options.Progress = func(string, bool) (task.Progress, func()) { return task.NoProgress{}, func() {} }
	}
	memory.Loosen()
	e := &Erasure{Plan: new(mend.Plan), options: options}
	err := e.survey(ctx, t)
	if err == nil {
		err = e.describe(ctx)
	}
	if _, isUsage := errors.AsType[fault.UsageError](err); isUsage || ctx.Err() != nil {
		e.Close()
		return nil, errors.Join(err, ctx.Err())
	}
	if err != nil && hasMovedOn(ctx, t) {
		err = fmt.Errorf("%w; another writer has changed the table meanwhile, so run erase again", err)
	}
	e.Plan.Failure = err
	if err == nil && (e.sweeps || e.found.hits > 0 || len(e.earlier) > 0) {
		e.Plan.Job = e
	}
	return e, nil
}

// Close lets go of what was read.
func (e *Erasure) Close() {
	e.closeRewrites()
	for _, t := range e.reopened {
		t.Close()
	}
}

func (e *Erasure) closeRewrites() {
	for _, r := range e.rewrites {
		r.rows.Close()
	}
	e.rewrites = nil
}

func (e *Erasure) survey(ctx context.Context, t *table.Table) (err error) {
	e.closeRewrites()
	e.work = work{table: t, mark: t.Meta().Properties[markProperty]}
	e.found, err = search(ctx, t, e.options.Request, e.options.OnLoss)
	if err != nil {
		return err
	}
	if err := e.findEarlierLeft(ctx); err != nil {
		return err
	}
	e.commits = len(e.found.where(func(p *place) bool { return p.beyond == "" })) > 0
	if e.commits {
		e.mark = time.Now().UTC().Format(time.RFC3339Nano)
	}
	if e.mark == "" {
		return nil
	}
	hasEarlier, err := e.findEarlierMetadata(ctx)
	e.sweeps = e.commits || hasEarlier
	if err != nil || !e.commits {
		return err
	}
	if err := sweep.Allowed(t.Meta()); err != nil {
		return err
	}
	if t.Meta().MasterKeyID() == "" {
		return errors.New("the table is not encrypted, and icefs changes only tables that are: erase its rows with an engine, or from the copy that `icefs encrypt` makes")
	}
	e.masterKeyID, err = t.Keys().ForWriting()
	if err != nil {
		return err
	}
	e.holders, err = e.found.holdersIn(ctx, t)
	if err != nil {
		return err
	}
	if err := e.findLeftovers(ctx); err != nil {
		return err
	}
	if err := e.findLeft(ctx); err != nil {
		return err
	}
	return e.planRewrites(ctx)
}

// Check returns why Apply could not commit, as far as that is known without writing.
func (e *Erasure) Check(ctx context.Context, detached bool) error {
	_, err := e.begin(ctx, detached)
	return err
}

// ErrDetached refuses a commit that leaves the table as it is.
var ErrDetached = fault.Usagef("--detached deletes nothing, so it cannot erase: commit through the table's catalog, with --catalog")

func (e *Erasure) begin(ctx context.Context, detached bool) (*commit.Commit, error) {
	if detached {
		return nil, ErrDetached
	}
	c, err := commit.Begin(ctx, e.table, commit.Options{MasterKeyID: e.masterKeyID})
	if err == nil && len(e.rewrites) > 0 {
		err = c.CheckAppend(ctx)
	}
	return c, err
}

// Apply returns nil only if a search of the table's latest commit has then found nothing.
func (e *Erasure) Apply(ctx context.Context, detached bool) (commit.Result, error) {
	for round := 1; e.sweeps; round++ {
		c, err := e.begin(ctx, detached)
		if err != nil {
			return commit.Result{}, err
		}
		var result commit.Result
		if e.commits {
			result, err = e.rewriteAndCommit(ctx, c)
		}
		isOvertaken := errors.Is(err, liverows.ErrChanged) || fault.Of(err) == fault.Missing && hasMovedOn(ctx, e.table)
		switch {
		case err == nil:
			return result, e.finish(ctx, c)
		case !isOvertaken:
			return result, err
		case round == maxRounds:
			return result, fmt.Errorf("%w: run erase again", err)
		}
		e.table.Log().Info("another writer has changed the table, so it is searched again")
		latest, err := e.reopen(ctx, c)
		if err == nil {
			err = e.survey(ctx, latest)
		}
		if err != nil {
			return result, fmt.Errorf("nothing was changed, so run erase again: %w", err)
		}
	}
	return commit.Result{}, e.finish(ctx, nil)
}

// hasMovedOn reports whether another writer has committed since t, and so may have deleted files of t.
func hasMovedOn(ctx context.Context, t *table.Table) bool {
	newer, _ := t.Newer(ctx)
	if newer != nil {
		newer.Close()
	}
	return newer != nil
}

func (e *Erasure) rewriteAndCommit(ctx context.Context, c *commit.Commit) (commit.Result, error) {
	defer c.Close(ctx)
	e.found.commitID = c.ID
	if err := e.writeFiles(ctx, c); err != nil {
		return commit.Result{}, err
	}
	return c.Publish(ctx, func(ctx context.Context) (*update.Transaction, error) { return e.prepare(ctx, c) })
}

// reopen reads the table and its history anew, so that nothing is remembered of files that have gone.
func (e *Erasure) reopen(ctx context.Context, c *commit.Commit) (*table.Table, error) {
	t, err := table.Open(ctx, c.Table.Options())
	if err != nil {
		return nil, err
	}
	e.reopened = append(e.reopened, t)
	if t.Meta().UUID != e.table.Meta().UUID {
		return nil, fmt.Errorf("%s belongs to another table now", t.Source().URI())
	}
	return t, nil
}

// finish deletes, searches again, and records the outcome.
func (e *Erasure) finish(ctx context.Context, c *commit.Commit) (err error) {
	var deleted sweep.Report
	after := e.found
	if e.sweeps {
		deleted, after, err = e.sweepAndSearch(ctx, c)
	}
	receipt := e.receiptOf(deleted, after, err)
	recordErr := e.record(receipt)
	switch {
	case err != nil:
		err = fmt.Errorf("the erasure is not finished, with %s deleted so far, so run it again: %w", text.Count(len(deleted.Files), "file"), err)
	case *receipt.Remaining > 0:
		err = receipt.errRemaining()
	default:
		e.table.Log().Info(fmt.Sprintf("erased %s and deleted %s; a new search finds nothing", text.Count(receipt.RowsErased, "stored row"), text.Count(len(deleted.Files), "file")))
	}
	return errors.Join(err, recordErr)
}

func (e *Erasure) sweepAndSearch(ctx context.Context, c *commit.Commit) (deleted sweep.Report, after *traces, err error) {
	options := e.sweepOptions()
	options.Hash = e.options.Record != nil
	options.BeforeDelete = func(doomed sweep.Report) error { return e.record(e.noticeOf(doomed)) }
	var done func()
	options.Progress, done = e.options.Progress("deleting", false)
	deleted, err = expire.Sweep(ctx, c, options)
	if err == nil {
		err = e.deleteUncommitted(ctx, c.Table, &deleted)
	}
	done()
	if err != nil {
		return deleted, nil, err
	}
	latest, err := e.reopen(ctx, c)
	if err != nil {
		return deleted, nil, err
	}
	after, err = search(ctx, latest, e.options.Request, e.options.OnLoss)
	return deleted, after, err
}

func (e *Erasure) sweepOptions() sweep.Options {
	return sweep.Options{AllMetadata: true, Leftovers: e.leftovers, Others: e.options.Others, BuiltOn: e.builtOn}
}

// RecordAbsence records the receipt of a plan that has found nothing to do.
func (e *Erasure) RecordAbsence() error { return e.record(e.receiptOf(sweep.Report{}, e.found, nil)) }

func (e *Erasure) record(r Receipt) error {
	if e.options.Record == nil {
		return nil
	}
	return e.options.Record(r)
}
