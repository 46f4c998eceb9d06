package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/catalog"
	"icefs/internal/table/tablemeta"
)

func (c *Commit) publishByREST(ctx context.Context, edit *Edit) (Result, error) {
	if len(edit.SnapshotKeys)+len(edit.InlineKeys) > 0 {
		return Result{}, errors.New("a REST catalog has no way to change a snapshot's key-id or inline key: " + useDetached)
	}
	base, err := tablemeta.ParseObject(c.Table.Meta().Raw)
	if err != nil {
		return Result{}, err
	}
	if edit.snapshot != nil {
		return c.sendSnapshot(ctx, edit, base)
	}
	before, updates := c.Table, edit.updates(c.Table.Meta())
	if edit.Main != nil {
		updates = append(updates, mainUpdate(base, *edit.Main))
	}
	location, err := c.send(ctx, assertRefs(before.Meta()), updates...)
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := c.refresh(ctx); err != nil {
		return Result{}, fmt.Errorf("the catalog accepted the commit, but the table cannot be read back (%v): keep %s and its master key, and run `icefs verify`", err, before.Source().URI())
	}
	if lacked := edit.lackedBy(c.Table.Meta()); lacked != "" {
		return Result{}, fmt.Errorf("the catalog accepted the commit, but %s lacks %s: keep %s and its master key, run `icefs verify`, and %s",
			c.Table.Source().URI(), lacked, before.Source().URI(), useDetached)
	}
	return Result{Metadata: location, Recorded: location}, nil
}

// updates spells an edit's changes to keys and properties.
func (e *Edit) updates(meta *tablemeta.Metadata) (updates []any) {
	present, removed := keysByID(meta.Keys), slices.Clone(e.RemoveKeys)
	for _, key := range e.AddKeys {
		if _, found := present[key.KeyID]; found { // a catalog ignores a key whose id it has
			removed = append(removed, key.KeyID)
		}
	}
	for _, id := range removed {
		updates = append(updates, object{"action": "remove-encryption-key", "key-id": id})
	}
	for _, key := range e.AddKeys {
		updates = append(updates, object{"action": "add-encryption-key", "encryption-key": key})
	}
	if len(e.Properties) > 0 {
		updates = append(updates, object{"action": "set-properties", "updates": e.Properties})
	}
	return updates
}

// assertRefs is the nearest that the protocol comes to requiring that nothing has changed.
func assertRefs(meta *tablemeta.Metadata) (requirements []any) {
	if _, found := meta.Refs[mainBranch]; !found {
		requirements = append(requirements, assertMain(nil))
	}
	for name, ref := range meta.Refs {
		requirements = append(requirements, object{"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": ref.SnapshotID})
	}
	return requirements
}

func assertMain(id *int64) object {
	return object{"type": "assert-ref-snapshot-id", "ref": mainBranch, "snapshot-id": id}
}

func mainUpdate(base *tablemeta.Object, id int64) any {
	update := moveMain(base, id)
	update.Set("action", "set-snapshot-ref")
	update.Set("ref-name", mainBranch)
	return update
}

func (c *Commit) send(ctx context.Context, requirements []any, updates ...any) (string, error) {
	return c.Table.Options().Catalog.Commit(ctx, c.restChange(requirements, updates))
}

// sendWithdrawal also goes to a catalog that has just dropped the only snapshot's key.
func (c *Commit) sendWithdrawal(ctx context.Context, requirements []any, updates ...any) error {
	change := c.restChange(requirements, updates)
	change.Withdraws = true
	_, err := c.Table.Options().Catalog.Commit(ctx, change)
	return err
}

func (c *Commit) restChange(requirements, updates []any) catalog.Change {
	sameTable := []any{object{"type": "assert-table-uuid", "uuid": c.Table.Meta().UUID}}
	return catalog.Change{Requirements: append(sameTable, requirements...), Updates: updates}
}
