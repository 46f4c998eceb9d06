package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/catalog"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

var (
	errKeysDropped = errors.New("the catalog does not keep encryption keys, so nobody could read the new snapshot")
	errRekeyed     = errors.New("another writer changed the table's master key in the meantime: try again")
)

// sendSnapshot commits in two steps, because some catalogs drop what they
// do not know. The snapshot and its keys go first, on no branch; main moves
// only once the catalog's metadata file is seen to have them.
func (c *Commit) sendSnapshot(ctx context.Context, edit *Edit, base *tablemeta.Object) (Result, error) {
	before := c.Table
	unchanged := []any{
		assertMain(edit.snapshot.ParentID),
		object{"type": "assert-current-schema-id", "current-schema-id": before.Meta().CurrentSchemaID},
		object{"type": "assert-default-spec-id", "default-spec-id": base.Long("default-spec-id")},
	}
	_, err := c.send(ctx, unchanged, append(edit.updates(before.Meta()), object{"action": "add-snapshot", "snapshot": edit.snapshot})...)
	if errors.Is(err, catalog.ErrUnknownOutcome) {
		c.written.keep()
		return Result{}, fmt.Errorf("main has not moved, but snapshot %d may be left on no branch, so its files were kept: %v", edit.snapshot.ID, err)
	} else if err != nil {
		// A commit to another branch takes the sequence number without failing a requirement.
		refreshed := c.refresh(ctx) == nil
		if refreshed && c.Table != before {
			err = fmt.Errorf("%w (%v)", catalog.ErrConflict, err)
		}
		if !refreshed || c.has(edit.snapshot.ID) { // a proxy may have sent it twice
			c.withdraw(ctx, edit)
		}
		return Result{}, err
	}

	var location string
	if err = c.checkKept(ctx, edit, before); err == nil {
		location, err = c.send(ctx, unchanged, mainUpdate(base, edit.snapshot.ID))
	}
	if errors.Is(err, catalog.ErrUnknownOutcome) {
		return Result{}, err
	} else if err != nil {
		c.withdraw(ctx, edit)
		return Result{}, err
	}
	c.written.keep()
	if err := c.checkKept(ctx, edit, before); errors.Is(err, errKeysDropped) {
		return Result{}, c.rollBack(ctx, edit, base, err)
	} else if err != nil {
		c.Table.Log().Warn("the commit is done, but could not be read back: run `icefs verify`", "error", err)
	}
	return Result{Metadata: location, Recorded: location}, nil
}

func (c *Commit) has(snapshotID int64) bool { return c.Table.Meta().ByID(snapshotID) != nil }

// keeps reports whether the table as last read has a snapshot with this chain of keys.
func (c *Commit) keeps(snapshotID int64, chain []keymeta.Entry) bool {
	meta := c.Table.Meta()
	snapshot := meta.ByID(snapshotID)
	return snapshot != nil && slices.EqualFunc(c.Table.Keys().Ring().WithEntries(meta.Keys).Chain(snapshot.Key), chain, tablemeta.SameKey)
}

func (c *Commit) checkKept(ctx context.Context, edit *Edit, before *table.Table) error {
	if err := c.refresh(ctx); err != nil {
		return err
	}
	if c.Table.Meta().MasterKeyID() != before.Meta().MasterKeyID() && c.Table.Meta().MasterKeyID() != "" {
		return errRekeyed
	}
	sent := before.Keys().Ring().WithEntries(slices.Concat(edit.AddKeys, before.Meta().Keys))
	if parent := before.Meta().Current(); parent != nil && c.has(parent.ID) && !c.keeps(parent.ID, sent.Chain(parent.Key)) {
		return fmt.Errorf("%w. It has ALSO DROPPED THE KEYS OF OLDER SNAPSHOTS: keep %s, which has them, and register it in a catalog that supports encryption",
			errKeysDropped, before.Source().URI())
	}
	if !c.has(edit.snapshot.ID) {
		return fmt.Errorf("the catalog accepted snapshot %d, but %s does not have it: try again", edit.snapshot.ID, c.Table.Source().URI())
	}
	if !c.keeps(edit.snapshot.ID, edit.chain) {
		return fmt.Errorf("%w, and main has not moved: upgrade the catalog, or %s", errKeysDropped, useDetached)
	}
	return nil
}

// withdraw takes back a snapshot that main does not have. The KEK stays, since another writer may be using it.
func (c *Commit) withdraw(ctx context.Context, edit *Edit) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	updates := []any{object{"action": "remove-snapshots", "snapshot-ids": []int64{edit.snapshot.ID}}}
	err := c.refresh(ctx)
	if c.isOnMain(edit.snapshot.ID) { // a proxy sent the commit twice
		c.written.keep()
		return
	}
	if slices.ContainsFunc(c.Table.Meta().Keys, func(key keymeta.Entry) bool { return key.KeyID == edit.snapshot.KeyID }) {
		updates = append(updates, object{"action": "remove-encryption-key", "key-id": edit.snapshot.KeyID})
	}
	if err == nil {
		err = c.sendWithdrawal(ctx, nil, updates...)
	}
	if err != nil {
		c.written.keep()
		c.Table.Log().Warn(fmt.Sprintf("snapshot %d may be left on no branch, with its files, until it expires", edit.snapshot.ID), "error", err)
	}
}

// rollBack moves main off a snapshot that has lost its keys.
func (c *Commit) rollBack(ctx context.Context, edit *Edit, base *tablemeta.Object, cause error) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	var update any = object{"action": "remove-snapshot-ref", "ref-name": mainBranch}
	if parent := edit.snapshot.ParentID; parent != nil {
		update = mainUpdate(base, *parent)
	}
	if err := c.sendWithdrawal(ctx, []any{assertMain(&edit.snapshot.ID)}, update); err != nil {
		return fmt.Errorf("%w; main has snapshot %d and could not be moved back (%v): roll the table back to the snapshot before it", errKeysDropped, edit.snapshot.ID, err)
	}
	c.withdraw(ctx, edit)
	return fmt.Errorf("main was rolled back: %w", cause)
}
