package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/table"
)

// checkDoubts refuses a commit under a doubt about the metadata file, or about the snapshot that the commit
// carries on or makes current. Other snapshots do not count, so that a rollback can leave a forged one behind.
func (c *Commit) checkDoubts(ctx context.Context) (err error) {
	t := c.Table
	passedOver := t.Source().PassedOver
	if !c.acceptsNewer {
		passedOver, err = c.lasting(ctx, passedOver)
		if err != nil {
			return err
		}
	}
	id := t.Meta().CurrentSnapshotID
	if c.options.Onto != nil {
		id = *c.options.Onto
	}
	if err := c.checkDoubtsOn(ctx, id, len(passedOver) > 0); err != nil {
		return err
	}
	if c.options.Detached {
		return nil
	}
	return c.checkNothingPassedOver(ctx, passedOver)
}

// checkDoubtsOn refuses to build on a snapshot that is in doubt.
func (c *Commit) checkDoubtsOn(ctx context.Context, snapshotID int64, newerCounts bool) error {
	var base []table.Snapshot
	for s := range c.Table.History().Ancestors(snapshotID) {
		base = append(base, s)
		break
	}
	var doubts []error
	for _, doubt := range fault.DoubtsIn(c.Table.Doubts(ctx, base...)) {
		if doubt.Kind != fault.NewerMetadata || newerCounts {
			doubts = append(doubts, doubt)
		}
	}
	if err := cmp.Or(ctx.Err(), errors.Join(doubts...)); err != nil {
		return fmt.Errorf("nothing was committed: %w", err)
	}
	return nil
}
