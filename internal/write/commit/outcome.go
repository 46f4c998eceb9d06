package commit

import (
	"fmt"
	"reflect"

	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

// hasApplied reports whether c.Table already has a transaction: a proxy sent it twice, or another writer made the same change.
func (c *Commit) hasApplied(tx *update.Transaction) bool {
	if c.showsSnapshotOf(tx) {
		return true
	}
	meta := c.Table.Meta()
	for _, u := range tx.Updates {
		switch u := u.(type) {
		case update.AddKey, update.RemoveKey, update.SetProperties, update.RemoveProperties, update.SetSnapshotKey: // lackedBy knows these
		case update.AddSnapshot:
			if !hasSnapshot(meta, u.Snapshot) {
				return false
			}
		case update.SetRef:
			now, err := update.MoveRef(meta, u.Name, meta.Refs[u.Name].SnapshotID)
			if err != nil || !reflect.DeepEqual(now, u) || u.Name == update.Main && meta.CurrentSnapshotID != u.SnapshotID {
				return false
			}
		default:
			return false
		}
	}
	return !tx.IsEmpty() && lackedBy(meta, tx) == ""
}

// hasSnapshot also goes by the list, since a caller chooses the id.
func hasSnapshot(meta *tablemeta.Metadata, s update.Snapshot) bool {
	found := meta.ByID(s.ID)
	return found != nil && found.ManifestList == s.ManifestList
}

// showsSnapshotOf reports whether one of the refs that tx sets leads to a snapshot that it adds.
func (c *Commit) showsSnapshotOf(tx *update.Transaction) bool {
	meta := c.Table.Meta()
	added := map[int64]bool{}
	for _, u := range update.All[update.AddSnapshot](tx) {
		added[u.Snapshot.ID] = hasSnapshot(meta, u.Snapshot)
	}
	for _, u := range update.All[update.SetRef](tx) {
		for s := range c.Table.History().Ancestors(meta.Refs[u.Name].SnapshotID) {
			if added[s.ID] {
				return true
			}
		}
	}
	return false
}

// lackedBy names a change to keys or properties that meta does not have, or returns "".
func lackedBy(meta *tablemeta.Metadata, tx *update.Transaction) string {
	// Of several updates to one key or property, the last counts. nil is a removal.
	keys, properties := map[string]*keymeta.Entry{}, map[string]*string{}
	for _, u := range tx.Updates {
		switch u := u.(type) {
		case update.AddKey:
			keys[u.Key.KeyID] = &u.Key
		case update.RemoveKey:
			keys[u.ID] = nil
		case update.SetProperties:
			for name, value := range u.Updates {
				properties[name] = &value
			}
		case update.RemoveProperties:
			for _, name := range u.Removals {
				properties[name] = nil
			}
		case update.SetSnapshotKey:
			if s := meta.ByID(u.SnapshotID); s != nil && s.Key.KeyID != u.KeyID {
				return fmt.Sprintf("the key-id of snapshot %d", s.ID)
			}
		}
	}
	present := update.KeysByID(meta.Keys)
	for id, want := range keys {
		key, found := present[id]
		if want == nil && found {
			return fmt.Sprintf("the removal of the key %q", id)
		}
		if want != nil && !tablemeta.SameKey(key, *want) {
			return fmt.Sprintf("the key %q", id)
		}
	}
	for name, want := range properties {
		value, found := meta.Properties[name]
		if want == nil && found || want != nil && value != *want {
			return "the new " + name
		}
	}
	return ""
}
