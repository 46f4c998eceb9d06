// Package commit publishes every change to a table: to its folder, through its catalog, or detached.
// A change is an update.Transaction. A Commit writes the files for it, and removes them unless the table may refer to them.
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
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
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
	// Once makes one attempt. Without it, a commit that another writer gets ahead of is prepared again.
	Once bool
	// Now is time.Now if it is nil.
	Now func() time.Time
}

// A Result says where a commit went.
type Result struct {
	// Metadata is where the new metadata file is stored, or what the catalog calls it.
	Metadata string
	// Recorded is that file as the table would record it, which is what to register in a catalog.
	Recorded string
	// SnapshotID is the last snapshot that the commit added, if any.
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
	// attempt counts, for the names of files.
	attempt  int
	newFiles unreferenced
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
func (c *Commit) Close(ctx context.Context) {
	c.newFiles.batch.Close()
	c.newFiles.removeSince(ctx, 0, c.Table.Log())
}

// HasKeptFiles reports whether the table may refer to files of the commit, even if it has failed.
func (c *Commit) HasKeptFiles() bool { return c.newFiles.wereKept }

// Publish asks prepare for a transaction on c.Table, and commits it. If another writer gets in between, it removes the files
// that prepare wrote and asks again. Every conflict that it returns is a catalog.ErrConflict, and then nothing was committed.
// A requirement that c.Table itself fails, update.ErrUnmet, is not tried again.
func (c *Commit) Publish(ctx context.Context, prepare func(context.Context) (*update.Transaction, error)) (result Result, _ error) {
	sharedFiles := c.newFiles.count()
	var tx *update.Transaction
	attempts, err := c.retryConflicts(ctx, func() (err error) {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		if tx != nil && c.hasApplied(tx) {
			result = Result{Metadata: c.Table.Source().URI(), Recorded: c.recordedSource()}
			return nil
		}
		if tx != nil && c.options.Once {
			return fmt.Errorf("%w, so nothing was committed", update.ErrUnmet)
		}
		c.newFiles.removeSince(ctx, sharedFiles, c.Table.Log())
		if err := c.checkBase(ctx); err != nil {
			return err
		}
		c.attempt++
		tx, err = prepare(ctx)
		if !c.options.Once && c.movesPast(ctx, err) {
			tx = nil
			return fmt.Errorf("%w (%v)", catalog.ErrConflict, err)
		}
		if err != nil {
			return err
		}
		result, err = c.publish(ctx, tx)
		if isUnknown(err) {
			c.newFiles.keep()
			return unknownOutcome("%v; the files that were written for it were kept", err)
		}
		return err
	})
	if isLostRace(err) {
		return Result{}, fmt.Errorf("%w, %d times, so nothing was committed: try again when other writers are less busy", err, attempts)
	}
	if err != nil {
		return Result{}, err
	}
	c.newFiles.keep()
	for _, u := range update.All[update.AddSnapshot](tx) {
		result.SnapshotID = u.Snapshot.ID
	}
	return result, nil
}

func isLostRace(err error) bool {
	return errors.Is(err, catalog.ErrConflict) && !errors.Is(err, update.ErrUnmet)
}

// retryConflicts repeats nothing else. A store, a catalog or a lock that still fails has had all its tries.
func (c *Commit) retryConflicts(ctx context.Context, attempt func() error) (int, error) {
	var outcome error
	attempts, unsettled := onConflict.Do(ctx, func() error {
		outcome = attempt()
		if !isLostRace(outcome) {
			return nil
		}
		c.Table.Log().Debug("another writer committed first", "attempt", c.attempt, "error", outcome)
		return retry.Temporary(outcome, 0)
	})
	return attempts, cmp.Or(unsettled, outcome)
}

func (c *Commit) publish(ctx context.Context, tx *update.Transaction) (Result, error) {
	if err := c.newFiles.batch.Sync(); err != nil {
		return Result{}, err
	}
	switch {
	case c.options.Detached:
		return c.publishDetached(ctx, tx)
	case c.Table.Options().Catalog == nil:
		return c.publishToFolder(ctx, tx)
	case c.Table.Options().Catalog.Kind() == "hive":
		return c.publishByHive(ctx, tx)
	}
	return c.publishByREST(ctx, tx)
}

// nowMS is later than the table's last change, because Java refuses logs that run backwards.
func (c *Commit) nowMS() int64 {
	return max(c.options.Now().UnixMilli(), c.Table.Meta().LastUpdatedMS+1)
}

// apply returns the metadata file that tx makes of c.Table.
func (c *Commit) apply(tx *update.Transaction, nowMS int64) ([]byte, error) {
	data, err := tx.Apply(c.Table.Meta(), c.recordedSource(), nowMS)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Table.Source().URI(), err)
	}
	return data, nil
}

func parseNew(data []byte) (*tablemeta.Metadata, error) {
	meta, err := tablemeta.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%w: the new metadata file would not be readable: %v", update.ErrInvalid, err)
	}
	return meta, nil
}

// Preview returns a table as it would be after a transaction. The caller closes it.
func Preview(ctx context.Context, t *table.Table, tx *update.Transaction) (*table.Table, error) {
	data, err := tx.Apply(t.Meta(), "", t.Meta().LastUpdatedMS)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Source().URI(), err)
	}
	return t.WithMetadata(ctx, data)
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

// uninterrupted returns a context for a step that must finish even after an interrupt.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}
