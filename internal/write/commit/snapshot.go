package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/datafile"
	"icefs/keymeta"
)

// A NewSnapshot says how a snapshot differs from its parent. All other files are carried over, with their sequence numbers and row ids.
type NewSnapshot struct {
	// Operation is append, replace, overwrite or delete.
	Operation string
	// ID is random if it is 0.
	ID int64
	// Parent is nil for a snapshot that starts from nothing. It may be one that the transaction adds.
	Parent *int64
	// Refs are the branches and tags that move to the snapshot.
	Refs []string
	// SchemaID is nil for the current schema. A tag is shown with its snapshot's.
	SchemaID *int

	Add    []Added
	Remove Removal
	Merge  Merging
}

// Added are new data files of one partition spec. A file may have a data sequence number of its own.
type Added struct {
	Layout *datafile.Layout
	Files  []manifest.DataFile
}

// A Removal says which files of the parent a snapshot leaves out. Manifests go by their paths.
type Removal struct {
	// Lost are data manifests that go whole, without being read.
	Lost map[string]bool
	// Rewritten are the manifests that have an entry which Drop picks.
	Rewritten map[string]bool
	Drop      func(*manifest.Entry) bool
	// Erase leaves no DELETED entry, not even an earlier snapshot's, and with them no bound or partition value of a removed file.
	Erase bool
}

// Merging says when the parent's small manifests are merged. The zero Merging merges none.
type Merging struct {
	// MinCount is how many manifests of one spec and content, each smaller than TargetBytes, there must be.
	MinCount    int
	TargetBytes int64
}

// OnMain returns a snapshot that follows the current one, and becomes current.
func OnMain(meta *tablemeta.Metadata, operation string) NewSnapshot {
	s := NewSnapshot{Operation: operation, Refs: []string{update.Main}}
	if meta.CurrentSnapshotID != -1 {
		s.Parent = new(meta.CurrentSnapshotID)
	}
	return s
}

// CheckTable refuses a table that icefs cannot add a snapshot to. masterKeyID is the one that it must have.
func CheckTable(t *table.Table, masterKeyID string) (err error) {
	switch recorded := t.Meta().MasterKeyID(); {
	case recorded == "":
		err = errors.New("the table is not encrypted (it has no encryption.key-id): `icefs encrypt` makes an encrypted copy")
	case t.Meta().FormatVersion != 3:
		err = fmt.Errorf("the table has format version %d, and icefs adds snapshots only to version 3", t.Meta().FormatVersion)
	case recorded != masterKeyID:
		err = fmt.Errorf("the table's master key is %q, not %q: check that its metadata is genuine", recorded, masterKeyID)
	case t.Meta().Location == "":
		err = errors.New("the table has no location: name an older metadata file, or repair this one")
	default:
		return nil
	}
	return fmt.Errorf("%s: %w", t.Source().URI(), err)
}

// CheckAppend finds what would fail any append to main, so that a caller can fail before it writes files.
func (c *Commit) CheckAppend(ctx context.Context) error {
	if _, err := c.Table.Keys().Length(); err != nil {
		return err
	}
	for _, folder := range []string{c.DataFolder(), c.metadataLocation("")} {
		if err := c.checkWritable(ctx, folder); err != nil {
			return err
		}
	}
	_, err := manifestsOf(ctx, c.Table, OnMain(c.Table.Meta(), "append").Parent)
	if c.movesPast(ctx, err) {
		return c.CheckAppend(ctx)
	}
	return err
}

// AddSnapshot writes a snapshot's manifests and list, and adds it to tx, with its key and the moves of its refs.
// It builds on the table as tx leaves it so far. Each attempt needs it anew, for its sequence number and row ids.
func (c *Commit) AddSnapshot(ctx context.Context, tx *update.Transaction, wanted NewSnapshot) (err error) {
	t := c.Table
	if !tx.IsEmpty() {
		t, err = Preview(ctx, t, tx)
		if err != nil {
			return err
		}
		defer t.Close()
	}
	if wanted.Parent != nil {
		if err := c.CheckSnapshot(ctx, *wanted.Parent); err != nil {
			return err
		}
	}
	counters, err := update.CountersOf(t.Meta())
	if err != nil {
		return fmt.Errorf("%s: %w", t.Source().URI(), err)
	}
	b := &snapshotBuilder{Commit: c, base: t, wanted: wanted, changes: NewChanges()}
	b.snapshot = update.Snapshot{
		ID: wanted.ID, ParentID: wanted.Parent, SequenceNumber: counters.LastSequenceNumber + 1, FirstRowID: &counters.NextRowID,
		SchemaID: cmp.Or(wanted.SchemaID, new(t.Meta().CurrentSchemaID)), TimestampMS: max(c.nowMS(), t.Meta().LastUpdatedMS+1),
	}
	if wanted.ID == 0 {
		b.snapshot.ID = 1 + rand.Int64N(math.MaxInt64)
	}
	listKey, err := b.write(ctx)
	if err != nil {
		return err
	}
	if len(update.All[update.SetCurrentSchema](tx))+len(update.All[update.SetDefaultSpec](tx)) == 0 { // or t's are not c.Table's
		tx.Require(update.AssertSchema{ID: t.Meta().CurrentSchemaID}, update.AssertSpec{ID: counters.SpecID})
	}
	b.snapshot.KeyID, err = c.sealKey(ctx, t.Meta().Keys, tx, listKey)
	if err != nil {
		return err
	}
	tx.Add(update.AddSnapshot{Snapshot: b.snapshot})
	for _, name := range wanted.Refs {
		move, err := update.MoveRef(t.Meta(), name, b.snapshot.ID)
		if err != nil {
			return fmt.Errorf("%s: %w", t.Source().URI(), err)
		}
		tx.Require(update.RefUnmoved(c.Table.Meta(), name))
		tx.Add(move)
	}
	return nil
}

// sealKey adds a file's key to tx, under a KEK among keys or a new one, and returns its id.
func (c *Commit) sealKey(ctx context.Context, keys []keymeta.Entry, tx *update.Transaction, key keymeta.Metadata) (string, error) {
	ring := c.Table.Keys().Ring().WithEntries(keys) // --history may have added KEKs that the table no longer has
	kek, created, err := ring.KEK(ctx, c.options.MasterKeyID, len(key.Key), c.options.Now())
	if err != nil {
		return "", err
	}
	sealed, err := ring.Seal(ctx, kek, key)
	if err != nil {
		return "", err
	}
	if created {
		tx.Add(update.AddKey{Key: kek})
	}
	tx.Add(update.AddKey{Key: sealed})
	return sealed.KeyID, nil
}
