// Package adopt commits to a table what an engine has committed to its plain view. It is the inverse of package rewrite.
//
// The engine is trusted with its rows, and with nothing else. Places, keys, counts and row ids are worked out here,
// and the result is compared with its parent before it lands. Only the manifests that differ between the two are
// read, unless deletes change. Every refusal is an update.ErrInvalid, and every conflict a catalog.ErrConflict.
package adopt

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/catalog"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
)

// An Outcome describes a commit that has landed.
type Outcome struct {
	// Expired says that snapshots were removed. Their files stay until Sweep, because the engine still reads them.
	Expired bool
}

// An adoption is the work on one transaction of an engine, through all attempts.
type adoption struct {
	Engine
	commit *commit.Commit
	// shown is the version that the engine was shown last. Its index tells where to look first for a data file.
	shown       *table.Table
	tx          *update.Transaction
	masterKeyID string
	// used has the paths of the engine's files that the transaction names, and twins the Twin of some.
	used, twins sync.Map
}

var errNothingToDo = errors.New("the table is as the engine wants it")

// Commit makes an engine's transaction on the latest commit of t. It also succeeds if that has the transaction already.
// After any error but catalog.ErrUnknownOutcome, no reader sees a change.
func Commit(ctx context.Context, t *table.Table, engine Engine, tx *update.Transaction) (Outcome, error) {
	masterKeyID, err := t.Keys().ForWriting()
	if err != nil && t.Meta().MasterKeyID() != "" { // without one, CheckTable says what to do
		return Outcome{}, update.Invalidf("%v", err)
	}
	c, err := commit.Begin(ctx, t, commit.Options{MasterKeyID: masterKeyID})
	if err != nil {
		return Outcome{}, err
	}
	defer c.Close(ctx)
	a := &adoption{Engine: engine, commit: c, shown: t, tx: tx, masterKeyID: masterKeyID}
	_, err = c.Publish(ctx, func(ctx context.Context) (*update.Transaction, error) {
		mapped, err := a.prepare(ctx)
		if err == nil && mapped.IsEmpty() {
			err = errNothingToDo
		}
		return mapped, err
	})
	if errors.Is(err, errNothingToDo) {
		err = nil
	} else if err == nil {
		a.deleteUnlogged(ctx)
	}
	a.settleFiles(ctx, err)
	return Outcome{Expired: err == nil && len(update.All[update.RemoveSnapshots](tx)) > 0}, err
}

// Create makes a table that was staged, with the engine's transaction as its first commit. The caller closes the draft.
func Create(ctx context.Context, draft *commit.Draft, engine Engine, tx *update.Transaction) error {
	a := &adoption{Engine: engine, commit: draft.Commit, shown: draft.Table, tx: onDraft(tx), masterKeyID: draft.Table.Meta().MasterKeyID()}
	_, err := draft.Publish(ctx, a.prepare)
	a.settleFiles(ctx, err)
	return err
}

// Sweep deletes the files that only expired snapshots need, by the latest commit of t.
func Sweep(ctx context.Context, t *table.Table) error {
	c, err := commit.Begin(ctx, t, commit.Options{})
	if err != nil {
		return err
	}
	_, err = sweep.Run(ctx, c, sweep.Options{})
	return err
}

func (a *adoption) deleteUnlogged(ctx context.Context) {
	if err := sweep.Unlogged(ctx, a.commit); err != nil {
		a.shown.Log().Warn("the commit is done, but old metadata files are left, for `icefs expire` to delete", "error", err)
	}
}

// settleFiles says what has become of the engine's files, if that is known.
func (a *adoption) settleFiles(ctx context.Context, outcome error) {
	switch {
	case outcome == nil:
		var paths []string
		for path := range a.used.Range {
			paths = append(paths, path.(string))
		}
		a.Files.Release(ctx, paths)
	case !errors.Is(outcome, catalog.ErrUnknownOutcome) && !a.commit.HasKeptFiles():
		a.Files.Abandon(context.WithoutCancel(ctx))
	}
}

// blame names one of the engine's files in an error, and makes that a refusal unless it may pass.
func blame(location string, err error) error {
	switch {
	case err == nil || errors.Is(err, update.ErrInvalid):
		return err
	case fault.Transient(err):
		return fmt.Errorf("%.500s: %w", location, err)
	}
	return update.Invalidf("%.500s: %v", location, err)
}
