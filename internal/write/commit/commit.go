// Package commit publishes an edit of a table's metadata: to its folder, through
// its catalog, or detached. It edits metadata.json only as JSON, because
// iceberg-go's metadata builder erases snapshots' keys.
package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"icefs/internal/base/fault"
	"icefs/internal/base/retry"
	"icefs/internal/catalog"
	"icefs/internal/table"
)

// cleanupTimeout bounds each step that must outlive an interrupt.
const cleanupTimeout = time.Minute

var onConflict = retry.Policy{Tries: 40, MinWait: 20 * time.Millisecond, MaxWait: 2 * time.Second}

// Options say how to commit.
type Options struct {
	// MasterKeyID is the master key that the table must have, if the commit makes keys.
	MasterKeyID string
	// Detached writes a metadata file that nothing leads to.
	Detached bool
	// Onto is the snapshot that a rollback makes current. Other commits build on the current one.
	Onto *int64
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
	// following says where to look for later commits.
	following table.Options
	// attempt and manifests count, for the names of files.
	attempt, manifests int
	written            written
	// acceptsNewer is set if the user has waived the doubt newer-metadata.
	acceptsNewer bool
	// lockWait is how long all attempts have waited for a metastore's lock.
	lockWait time.Duration
}

// Begin checks that nothing about t is in doubt, that its readers would see a commit, and that it would drop no other. It writes nothing.
func Begin(ctx context.Context, t *table.Table, options Options) (*Commit, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	c := &Commit{Table: t, following: t.Options(), ID: uuid.NewString(), options: options, acceptsNewer: slices.Contains(t.Options().Accept, fault.NewerMetadata)}
	if err := c.checkDestination(ctx); err != nil {
		return c, err
	}
	return c, c.checkBase(ctx)
}

// checkBase refuses to build on c.Table, before any attempt writes a file.
func (c *Commit) checkBase(ctx context.Context) error {
	if err := c.checkDoubts(ctx); err != nil {
		return err
	}
	return c.checkFolder(ctx)
}

// Close removes the files that were written, unless the table may refer to them.
func (c *Commit) Close(ctx context.Context) { c.written.removeSince(ctx, 0, c.Table.Log()) }

// Publish asks prepare for an edit of c.Table, and commits it. If another writer
// gets in between, it removes the files that prepare wrote and asks again.
func (c *Commit) Publish(ctx context.Context, prepare func(context.Context) (*Edit, error)) (result Result, _ error) {
	sharedFiles := c.written.count()
	var edit *Edit
	attempts, err := c.retryConflicts(ctx, func() (err error) {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		if edit != nil && c.hasEdit(edit) { // a proxy sent the commit twice, or another writer made the same change
			result = Result{Metadata: c.Table.Source().URI(), Recorded: c.recordedSource()}
			return nil
		}
		c.written.removeSince(ctx, sharedFiles, c.Table.Log())
		if err := c.checkBase(ctx); err != nil {
			return err
		}
		c.attempt++
		if edit, err = prepare(ctx); err != nil {
			return err
		}
		result, err = c.publish(ctx, edit)
		if errors.Is(err, catalog.ErrUnknownOutcome) {
			c.written.keep()
			// Not wrapped: if it were taken for an interrupt, the user would not be told.
			return fmt.Errorf("%v; the files that were written for it were kept", err)
		}
		return err
	})
	if errors.Is(err, catalog.ErrConflict) {
		err = fmt.Errorf("%w, %d times, so nothing was committed: try again when other writers are less busy", err, attempts)
	}
	if err == nil {
		c.written.keep()
	}
	if err == nil && edit.snapshot != nil {
		result.SnapshotID = edit.snapshot.ID
	}
	return result, err
}

// retryConflicts repeats nothing else. A store, a catalog or a lock that still fails has had all its tries.
func (c *Commit) retryConflicts(ctx context.Context, attempt func() error) (int, error) {
	var outcome error
	attempts, unsettled := onConflict.Do(ctx, func() error {
		if outcome = attempt(); !errors.Is(outcome, catalog.ErrConflict) {
			return nil
		}
		c.Table.Log().Debug("another writer committed first", "attempt", c.attempt, "error", outcome)
		return retry.Temporary(outcome, 0)
	})
	return attempts, cmp.Or(unsettled, outcome)
}

func (c *Commit) publish(ctx context.Context, edit *Edit) (Result, error) {
	switch {
	case c.options.Detached:
		return c.publishDetached(ctx, edit)
	case c.Table.Options().Catalog == nil:
		return c.publishToFolder(ctx, edit)
	case c.Table.Options().Catalog.Kind() == "hive":
		return c.publishByHive(ctx, edit)
	}
	return c.publishByREST(ctx, edit)
}

// nowMS is later than the table's last change, because Java refuses logs that run backwards.
func (c *Commit) nowMS() int64 {
	return max(c.options.Now().UnixMilli(), c.Table.Meta().LastUpdatedMS+1)
}

// hasEdit reports whether the table already has all of an edit.
func (c *Commit) hasEdit(edit *Edit) bool {
	if edit.snapshot != nil {
		return c.isOnMain(edit.snapshot.ID)
	}
	meta := c.Table.Meta()
	return !edit.IsEmpty() && edit.lackedBy(meta) == "" && (edit.Main == nil || *edit.Main == meta.CurrentSnapshotID)
}

// refresh moves on to the table's latest commit.
func (c *Commit) refresh(ctx context.Context) error {
	newer, err := c.Table.NewerBy(ctx, c.following)
	if newer != nil {
		newer.Close()
		c.Table = newer
	}
	return err
}

func (c *Commit) isOnMain(id int64) bool {
	for s := range c.Table.History().Ancestors(c.Table.Meta().CurrentSnapshotID) {
		if s.ID == id {
			return true
		}
	}
	return false
}

// uninterrupted returns a context for a step that must finish even after an interrupt.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}
