package commit

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/write/commit/update"
)

// publishByHive writes a metadata file, and has the metastore point at it.
func (c *Commit) publishByHive(ctx context.Context, tx *update.Transaction) (Result, error) {
	t := c.Table
	next, err := c.nextFile(tx)
	if err != nil {
		return Result{}, err
	}
	change := catalog.Change{
		Base: t.Meta(), BaseLocation: t.Source().InCatalog, LockWait: &c.lockWait, Log: t.Log(),
		Location: c.metadataLocation(next.nameInCatalog()),
	}
	change.Next, err = parseNew(next.data)
	if err != nil {
		return Result{}, err
	}
	s, name, err := c.locateNew(ctx, change.Location)
	if err != nil {
		return Result{}, err
	}
	if err := store.WriteFile(ctx, s, name, store.CreateOptions{}, next.data); err != nil {
		return Result{}, err
	}
	_, err = t.Options().Catalog.Commit(ctx, change)
	if isUnknown(err) {
		err = c.settle(ctx, change, err)
	}
	return Result{Metadata: change.Location, Recorded: change.Location}, err
}

// settle looks at the table after a failure, since a metastore can fail after it has committed.
func (c *Commit) settle(ctx context.Context, change catalog.Change, failure error) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	refused := errors.Is(failure, catalog.ErrRefused)
	if err := c.refresh(ctx); err != nil {
		return fmt.Errorf("%w; the table cannot be read to see whether it has the commit: %v", failure, err)
	}
	current := c.Table.Source().InCatalog
	isInHistory := func(location string) bool {
		return location == current || slices.ContainsFunc(c.Table.Meta().MetadataLog, func(logged string) bool { return path.Base(logged) == path.Base(location) })
	}
	switch {
	case isInHistory(change.Location):
		return nil
	case !refused: // it may yet be applied
		return failure
	case current == change.BaseLocation:
		return fmt.Errorf("nothing was committed: %v", failure)
	case isInHistory(change.BaseLocation): // so the log reaches back far enough
		return fmt.Errorf("%w (%v)", catalog.ErrConflict, failure)
	}
	return catalog.UnknownOutcome(failure)
}
