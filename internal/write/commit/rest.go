package commit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"icefs/internal/catalog"
	"icefs/internal/table"
	"icefs/keymeta"
)

var errKeysDropped = errors.New("the catalog does not keep encryption keys, so nobody could read the new snapshot")

// publishToCatalog commits in two steps, because some catalogs drop what they
// do not know. The snapshot and its keys go first, on no branch; main moves
// only once the catalog's metadata file is seen to have them.
func (a *appender) publishToCatalog(ctx context.Context, c *change) (Result, error) {
	before := a.table
	unchanged := []object{
		assertMain(c.snapshot.ParentID),
		{"type": "assert-current-schema-id", "current-schema-id": a.layout.SchemaID},
		{"type": "assert-default-spec-id", "default-spec-id": a.layout.SpecID},
	}
	var updates []object
	for _, key := range c.newKeys {
		updates = append(updates, object{"action": "add-encryption-key", "encryption-key": key})
	}
	_, err := a.send(ctx, unchanged, append(updates, object{"action": "add-snapshot", "snapshot": c.snapshot})...)
	if errors.Is(err, catalog.ErrUnknownOutcome) {
		a.written.keep()
		return Result{}, fmt.Errorf("nothing was appended, but snapshot %d may be left on no branch, so its files were kept: %v", c.snapshot.ID, err)
	} else if err != nil {
		// A commit to another branch takes the sequence number without failing a requirement.
		refreshed := a.refresh(ctx) == nil
		if refreshed && a.table != before {
			err = fmt.Errorf("%w (%v)", catalog.ErrConflict, err)
		}
		if !refreshed || a.has(c.snapshot.ID) { // a proxy may have sent it twice
			a.withdraw(ctx, c)
		}
		return Result{}, err
	}

	var location string
	if err = a.checkKept(ctx, c, before); err == nil {
		location, err = a.send(ctx, unchanged, moveMain(c, c.snapshot.ID))
	}
	if errors.Is(err, catalog.ErrUnknownOutcome) {
		return Result{}, err
	} else if err != nil {
		a.withdraw(ctx, c)
		return Result{}, err
	}
	a.written.keep()
	if err := a.checkKept(ctx, c, before); errors.Is(err, errKeysDropped) {
		return Result{}, a.rollBack(ctx, c, err)
	} else if err != nil {
		a.table.Log.Warn("the commit is done, but could not be read back: run `icefs verify`", "error", err)
	}
	return Result{Metadata: location, Recorded: location}, nil
}

func assertMain(id *int64) object {
	return object{"type": "assert-ref-snapshot-id", "ref": mainBranch, "snapshot-id": id}
}

func moveMain(c *change, id int64) object {
	update := object{}
	for key, value := range c.main {
		update[key] = value
	}
	maps.Copy(update, object{"action": "set-snapshot-ref", "ref-name": mainBranch, "snapshot-id": id})
	return update
}

func (a *appender) send(ctx context.Context, requirements []object, updates ...object) (string, error) {
	encode := func(objects []object) (encoded []json.RawMessage) {
		for _, o := range objects {
			encoded = append(encoded, marshal(o))
		}
		return encoded
	}
	sameTable := []object{{"type": "assert-table-uuid", "uuid": a.table.Meta.UUID}}
	return a.Catalog.Commit(ctx, encode(append(sameTable, requirements...)), encode(updates))
}

func (a *appender) has(snapshotID int64) bool {
	_, err := a.table.Meta.Snapshot(fmt.Sprint(snapshotID))
	return err == nil
}

// keeps reports whether the table as last read has a snapshot with this chain of keys.
func (a *appender) keeps(snapshotID int64, chain []keymeta.Entry) bool {
	meta := a.table.Meta
	snapshot, err := meta.Snapshot(fmt.Sprint(snapshotID))
	return err == nil && slices.EqualFunc(a.table.Ring.WithEntries(meta.Keys).Chain(snapshot.Key), chain, func(x, y keymeta.Entry) bool {
		sameProperties := maps.Equal(x.Properties, y.Properties)
		x.Properties, y.Properties = nil, nil
		return sameProperties && reflect.DeepEqual(x, y)
	})
}

func (a *appender) checkKept(ctx context.Context, c *change, before *table.Table) error {
	if err := a.refresh(ctx); err != nil {
		return err
	}
	if parent := before.Meta.Current(); parent != nil && a.has(parent.ID) && !a.keeps(parent.ID, before.Ring.WithEntries(before.Meta.Keys).Chain(parent.Key)) {
		return fmt.Errorf("%w. It has ALSO DROPPED THE KEYS OF OLDER SNAPSHOTS: keep %s, which has them, and register it in a catalog that supports encryption",
			errKeysDropped, before.Source.URI())
	}
	if !a.has(c.snapshot.ID) {
		return fmt.Errorf("the catalog accepted snapshot %d, but %s does not have it: try again", c.snapshot.ID, a.table.Source.URI())
	}
	if !a.keeps(c.snapshot.ID, []keymeta.Entry{c.kek, c.listKey}) {
		return fmt.Errorf("%w, and nothing was appended: upgrade the catalog, or %s", errKeysDropped, useDetached)
	}
	return nil
}

// withdraw takes back a snapshot that main does not have. The KEK stays, since another writer may be using it.
func (a *appender) withdraw(ctx context.Context, c *change) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	updates := []object{{"action": "remove-snapshots", "snapshot-ids": []int64{c.snapshot.ID}}}
	err := a.refresh(ctx)
	if a.isOnMain(c.snapshot.ID) { // a proxy sent the commit twice
		a.written.keep()
		return
	}
	if slices.ContainsFunc(a.table.Meta.Keys, func(key keymeta.Entry) bool { return key.KeyID == c.listKey.KeyID }) {
		updates = append(updates, object{"action": "remove-encryption-key", "key-id": c.listKey.KeyID})
	}
	if err == nil {
		_, err = a.send(ctx, nil, updates...)
	}
	if err != nil {
		a.written.keep()
		a.table.Log.Warn(fmt.Sprintf("snapshot %d may be left on no branch, with its files, until it expires", c.snapshot.ID), "error", err)
	}
}

// rollBack moves main off a snapshot that has lost its keys.
func (a *appender) rollBack(ctx context.Context, c *change, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	update := object{"action": "remove-snapshot-ref", "ref-name": mainBranch}
	if parent := c.snapshot.ParentID; parent != nil {
		update = moveMain(c, *parent)
	}
	if _, err := a.send(ctx, []object{assertMain(&c.snapshot.ID)}, update); err != nil {
		return fmt.Errorf("%w; main has snapshot %d and could not be moved back (%v): roll the table back to the snapshot before it", errKeysDropped, c.snapshot.ID, err)
	}
	a.withdraw(ctx, c)
	return fmt.Errorf("main was rolled back: %w", cause)
}
