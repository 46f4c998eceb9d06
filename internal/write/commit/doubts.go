package commit

import (
	"context"
	"fmt"

	"icefs/internal/table"
)

// checkDoubts refuses a commit under a doubt about the metadata file, or about the snapshot that the commit
// carries on or makes current. Other snapshots do not count, so that a rollback can leave a forged one behind.
func (c *Commit) checkDoubts(ctx context.Context) (err error) {
	t := c.Table
	if !c.acceptsNewer {
		if t.Source.PassedOver, err = c.lasting(ctx, t.Source.PassedOver); err != nil {
			return err
		}
	}
	id := t.Meta.CurrentSnapshotID
	if c.options.Onto != nil {
		id = *c.options.Onto
	}
	var base []table.Snapshot
	for s := range t.Ancestors(id) {
		base = append(base, s)
		break
	}
	if err := t.Doubts(ctx, base...); err != nil {
		return fmt.Errorf("nothing was committed: %w", err)
	}
	if c.options.Detached {
		return nil
	}
	return c.checkNothingPassedOver(ctx, t.Source.PassedOver)
}
