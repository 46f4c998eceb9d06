package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/catalog"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// A restCommit is one attempt to send a transaction to a REST catalog.
type restCommit struct {
	*Commit
	tx *update.Transaction
	// before is the version that tx builds on, and expected what tx makes of it.
	before   *table.Table
	expected *tablemeta.Metadata
	// requirements are those of tx, and what the choices made on before rest on.
	requirements []update.Requirement
	snapshots    []update.Snapshot
}

func (c *Commit) publishByREST(ctx context.Context, tx *update.Transaction) (Result, error) {
	if _, _, err := tx.Encode(); err != nil {
		return Result{}, fmt.Errorf("%w: %s", err, useDetached)
	}
	r := &restCommit{Commit: c, tx: tx, before: c.Table, requirements: tx.Requirements}
	data, err := c.apply(tx, c.nowMS())
	if err != nil {
		return Result{}, err
	}
	r.expected, err = parseNew(data)
	if err != nil {
		return Result{}, err
	}
	for _, u := range update.All[update.AddSnapshot](tx) {
		r.snapshots = append(r.snapshots, u.Snapshot)
	}
	// In a folder or in Hive any other commit is a conflict. Here only what is required counts.
	removes := len(update.All[update.RemoveKey](tx))+len(update.All[update.RemoveSnapshots](tx)) > 0
	if removes || len(r.snapshots) == 0 {
		r.requirements = slices.Concat(tx.Requirements, update.RefsUnmoved(c.Table.Meta()))
	}
	send := r.sendAtOnce
	if len(r.snapshots) > 0 {
		send = r.sendInTwoSteps
	}
	location, err := send(ctx)
	if err != nil {
		return Result{}, err
	}
	return Result{Metadata: location, Recorded: location}, nil
}

func (r *restCommit) sendAtOnce(ctx context.Context) (location string, err error) {
	location, err = r.send(ctx, catalog.Change{}, r.requirements, r.tx.Updates)
	if err != nil {
		return "", err
	}
	r.newFiles.keep()
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := r.refresh(ctx); err != nil {
		return "", unknownOutcome("the catalog accepted the commit, but the table cannot be read back (%v): keep %s and its master key, and run `icefs verify`", err, r.before.Source().URI())
	}
	return location, r.checkNothingLacks()
}

func (r *restCommit) checkNothingLacks() error {
	if lacked := lackedBy(r.Table.Meta(), r.tx); lacked != "" {
		return fmt.Errorf("the catalog accepted the commit, but %s lacks %s: keep %s and its master key, run `icefs verify`, and %s",
			r.Table.Source().URI(), lacked, r.before.Source().URI(), useDetached)
	}
	return nil
}

func (r *restCommit) send(ctx context.Context, change catalog.Change, requirements []update.Requirement, updates []update.Update) (location string, err error) {
	request := update.Transaction{Updates: updates}
	request.Require(update.AssertUUID{UUID: r.before.Meta().UUID})
	request.Require(requirements...)
	change.Requirements, change.Updates, err = request.Encode()
	if err != nil {
		return "", err
	}
	return r.before.Options().Catalog.Commit(ctx, change)
}

func isUnknown(err error) bool { return errors.Is(err, catalog.ErrUnknownOutcome) }

// unknownOutcome wraps no cause: if that were taken for an interrupt or a conflict, the user would not be told.
func unknownOutcome(format string, args ...any) error {
	return unknownError(fmt.Sprintf(format, args...))
}

type unknownError string

func (e unknownError) Error() string { return string(e) }

func (unknownError) Is(target error) bool { return target == catalog.ErrUnknownOutcome }
