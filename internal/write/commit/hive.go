package commit

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/google/uuid"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// publishByHive writes a metadata file, and has the metastore point at it.
func (c *Commit) publishByHive(ctx context.Context, edit *Edit) (Result, error) {
	t := c.Table
	next, err := c.nextFile(edit)
	if err != nil {
		return Result{}, err
	}
	change := catalog.Change{
		Base: t.Meta(), BaseLocation: t.Source().InCatalog, Properties: edit.Properties, LockWait: &c.lockWait, Log: t.Log(),
		Location: c.metadataLocation(fmt.Sprintf("%05d-%s%s", next.version, uuid.NewString(), next.suffix)),
	}
	if change.Next, err = tablemeta.Parse(next.data); err != nil {
		return Result{}, fmt.Errorf("the new metadata file would not be readable: %w", err)
	}
	s, name, err := c.locateNew(ctx, change.Location)
	if err != nil {
		return Result{}, err
	}
	if err := store.WriteFile(ctx, s, name, store.CreateOptions{}, next.data); err != nil {
		return Result{}, err
	}
	if _, err = t.Options().Catalog.Commit(ctx, change); errors.Is(err, catalog.ErrUnknownOutcome) {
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
