// Package mend plans and commits the changes that keep a table usable: repair, rollback and rekey.
package mend

import (
	"context"
	"errors"
	"fmt"

	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

// mostNamed keeps each list in a plan short.
const mostNamed = 10

// A Plan is a change that has been worked out and not yet made. Making a plan writes nothing.
type Plan struct {
	// Lines say in plain words what was found, and what Apply would do.
	Lines []string
	// Failure is why the goal cannot be reached, or nil. Such a plan changes nothing.
	Failure error
	// Next is a command that may help after a failure, with the arguments that follow the table's name.
	Next []string
	// Job is the work of a plan that another package has made. It is nil if there is nothing to do.
	Job Job

	table *table.Table
	// masterKeyID is set if the commit makes keys.
	masterKeyID string
	// onto is the snapshot that a rollback makes current.
	onto *int64
	// edit returns the change to c.Table, which may be newer than table. It is nil if there is nothing to commit.
	edit func(ctx context.Context, c *commit.Commit) (*update.Transaction, error)
	// store, if set, writes files that must be there before the commit, and that are harmless without it.
	store func(ctx context.Context) error
	// finish, if set, runs after a commit that is part of the table.
	finish func(ctx context.Context) error
}

// A Job carries out a plan.
type Job interface {
	Check(ctx context.Context, detached bool) error
	Apply(ctx context.Context, detached bool) (commit.Result, error)
}

// Say adds a line.
func (p *Plan) Say(format string, args ...any) {
	p.Lines = append(p.Lines, fmt.Sprintf(format, args...))
}

// List adds the first of count items, indented.
func (p *Plan) List(count int, item func(i int) string) {
	for i := range min(count, mostNamed) {
		p.Say("  %s", item(i))
	}
	if count > mostNamed {
		p.Say("  and %s", text.Count(count-mostNamed, "other"))
	}
}

// Changes reports whether Apply has anything to do.
func (p *Plan) Changes() bool {
	return p.Failure == nil && (p.edit != nil || p.store != nil || p.Job != nil)
}

// Check returns why Apply could not commit, as far as that is known without writing.
func (p *Plan) Check(ctx context.Context, detached bool) error {
	if p.Job != nil && p.Failure == nil {
		return p.Job.Check(ctx, detached)
	}
	_, err := p.begin(ctx, detached)
	return err
}

func (p *Plan) begin(ctx context.Context, detached bool) (*commit.Commit, error) {
	if p.edit == nil || p.Failure != nil {
		return nil, p.Failure
	}
	return commit.Begin(ctx, p.table, commit.Options{MasterKeyID: p.masterKeyID, Detached: detached, Onto: p.onto})
}

// Apply makes at most one commit. The result is empty if none was needed.
func (p *Plan) Apply(ctx context.Context, detached bool) (commit.Result, error) {
	if p.Job != nil && p.Failure == nil {
		return p.Job.Apply(ctx, detached)
	}
	c, err := p.begin(ctx, detached)
	if err == nil && p.store != nil {
		err = p.store(ctx)
	}
	if err != nil || c == nil {
		return commit.Result{}, err
	}
	defer c.Close(ctx)
	result, err := c.Publish(ctx, func(ctx context.Context) (*update.Transaction, error) {
		if c.Table.Meta().MasterKeyID() != p.table.Meta().MasterKeyID() {
			return nil, errOutdated
		}
		return p.edit(ctx, c)
	})
	if err == nil && p.finish != nil && !detached {
		err = p.finish(ctx)
	}
	return result, err
}

var errOutdated = errors.New("another writer has changed the table since this plan was made, so nothing was committed: run the command again for a new plan")
