// Package commit publishes an edit of a table's metadata: to its folder, through
// its catalog, or detached. It edits metadata.json only as JSON, because
// iceberg-go's metadata builder erases snapshots' keys.
package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"icefs/internal/catalog"
	"icefs/internal/table"
)

const (
	maxAttempts = 40
	firstPause  = 20 * time.Millisecond
	maxPause    = 2 * time.Second
	// cleanupTimeout bounds each step that must outlive an interrupt.
	cleanupTimeout = time.Minute
)

// Options say how to commit.
type Options struct {
	// MasterKeyID is the master key that the table must have, if the commit makes keys.
	MasterKeyID string
	// Catalog is where the table was found, or nil.
	Catalog *catalog.Table
	// Detached writes a metadata file that nothing leads to.
	Detached bool
	// Now is time.Now if it is nil.
	Now func() time.Time
}

// A Result says where a commit went.
type Result struct {
	// Metadata is where the new metadata file is stored, or what the catalog calls it.
	Metadata string
	// Recorded is that file as the table would record it, which is what to register in a catalog.
	Recorded string
	// SnapshotID is the snapshot that the commit added, if any.
	SnapshotID int64
}

// A Commit is one change to a table, with the files that are written for it.
type Commit struct {
	// Table is the version that the next attempt builds on. Its index is not in use.
	Table *table.Table
	// ID belongs in the name of every file of this commit.
	ID string

	options Options
	attempt int
	written written
}

// Begin checks that t's readers would see a commit, and that it would drop no other. It writes nothing.
func Begin(ctx context.Context, t *table.Table, options Options) (*Commit, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	following := *t // checkDestination may point it at the folder
	c := &Commit{Table: &following, ID: uuid.NewString(), options: options}
	return c, c.checkDestination(ctx)
}

// Close removes the files that were written, unless the table may refer to them.
func (c *Commit) Close(ctx context.Context) { c.written.removeSince(ctx, 0, c.Table.Log) }

// Publish asks prepare for an edit of c.Table, and commits it. If another writer
// gets in between, it removes the files that prepare wrote and asks again.
func (c *Commit) Publish(ctx context.Context, prepare func(context.Context) (*Edit, error)) (Result, error) {
	sharedFiles := c.written.count()
	if err := c.refresh(ctx); err != nil { // writing those may have taken long
		return Result{}, err
	}
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		c.attempt++
		edit, err := prepare(ctx)
		if err != nil {
			return Result{}, err
		}
		result, err := c.publish(ctx, edit)
		result.SnapshotID = edit.snapshot.ID
		switch {
		case err == nil:
			c.written.keep()
			return result, nil
		case errors.Is(err, catalog.ErrUnknownOutcome):
			c.written.keep()
			// Not wrapped: if it were taken for an interrupt, the user would not be told.
			return result, fmt.Errorf("%v; the files of snapshot %d were kept", err, result.SnapshotID)
		case !errors.Is(err, catalog.ErrConflict):
			return result, err
		}
		c.Table.Log.Debug("another writer committed first", "attempt", c.attempt, "error", err)
		if err := sleep(ctx, pause/2+rand.N(pause)); err != nil {
			return result, err
		}
		if err := c.refresh(ctx); err != nil {
			return result, err
		}
		if c.isOnMain(edit.snapshot.ID) { // a proxy sent the commit twice
			c.written.keep()
			result.Metadata, result.Recorded = c.Table.Source.URI(), c.recordedSource()
			return result, nil
		}
		if c.attempt == maxAttempts {
			return result, fmt.Errorf("%w, %d times, so nothing was committed: try again when other writers are less busy", err, c.attempt)
		}
		c.written.removeSince(ctx, sharedFiles, c.Table.Log)
	}
}

func (c *Commit) publish(ctx context.Context, edit *Edit) (Result, error) {
	switch {
	case c.options.Detached:
		return c.publishDetached(ctx, edit)
	case c.options.Catalog != nil:
		return c.publishByREST(ctx, edit)
	}
	return c.publishToFolder(ctx, edit)
}

// refresh moves on to the table's latest commit.
func (c *Commit) refresh(ctx context.Context) error {
	newer, err := c.Table.Newer(ctx)
	if newer != nil {
		newer.Close()
		c.Table = newer
	}
	return err
}

func (c *Commit) isOnMain(id int64) bool {
	parents := map[int64]*int64{}
	for _, snapshot := range c.Table.Meta.Snapshots {
		parents[snapshot.ID] = snapshot.ParentID
	}
	for at := &c.Table.Meta.CurrentSnapshotID; at != nil; {
		if *at == id {
			return true
		}
		parent := parents[*at]
		delete(parents, *at) // parents could form a circle
		at = parent
	}
	return false
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// uninterrupted returns a context for a step that must finish even after an interrupt.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}
