package update

import (
	"slices"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

type (
	// AddKey does nothing if the table has a key with that id, as in Java.
	AddKey struct {
		Key keymeta.Entry `json:"encryption-key"`
	}
	// RemoveKey does not look for what uses the key.
	RemoveKey struct {
		ID string `json:"key-id"`
	}
	// SetSnapshotKey is our own. It gives a snapshot the key-id that it has lost.
	SetSnapshotKey struct {
		SnapshotID int64
		KeyID      string
	}
	// ReplaceInlineKey is our own. It replaces a key that a snapshot or a statistics file holds itself, by its encrypted-key-metadata.
	ReplaceInlineKey struct {
		Old string
		New keymeta.Entry
	}
)

// PutKeys adds keys to meta, each in place of any that has its id.
func (t *Transaction) PutKeys(meta *tablemeta.Metadata, keys ...keymeta.Entry) {
	present := KeysByID(meta.Keys)
	for _, key := range keys {
		if _, found := present[key.KeyID]; found {
			t.Add(RemoveKey{key.KeyID})
		}
		t.Add(AddKey{key})
	}
}

// KeysByID has the first key of each id, which is the one that counts.
func KeysByID(keys []keymeta.Entry) map[string]keymeta.Entry {
	byID := make(map[string]keymeta.Entry, len(keys))
	for _, key := range slices.Backward(keys) {
		byID[key.KeyID] = key
	}
	return byID
}

type keyChanges struct {
	stored map[string]keymeta.Entry
	// changedKeys has nil for a key that is removed. keyOrder has its ids as they came.
	changedKeys map[string]*keymeta.Entry
	keyOrder    []string
	inlineKeys  map[string]keymeta.Entry
}

func (c *keyChanges) hasKey(id string) bool {
	if key, changed := c.changedKeys[id]; changed {
		return key != nil
	}
	_, found := c.stored[id]
	return found
}

func (c *keyChanges) changeKey(id string, key *keymeta.Entry) {
	if _, changed := c.changedKeys[id]; !changed {
		c.keyOrder = append(c.keyOrder, id)
	}
	c.changedKeys[id] = key
}

func (u AddKey) apply(d *document) error {
	if u.Key.KeyID == "" || u.Key.EncryptedKeyMetadata == "" {
		return Invalidf("a key needs a key-id and encrypted-key-metadata")
	}
	if !d.hasKey(u.Key.KeyID) {
		d.changeKey(u.Key.KeyID, &u.Key)
	}
	return nil
}

func (u RemoveKey) apply(d *document) error {
	d.changeKey(u.ID, nil)
	return nil
}

func (u SetSnapshotKey) apply(d *document) error {
	d.keyIDs[u.SnapshotID] = u.KeyID
	return nil
}

func (u ReplaceInlineKey) apply(d *document) error {
	d.inlineKeys[u.Old] = u.New
	return nil
}

func (SetSnapshotKey) String() string   { return "change a snapshot's key-id" }
func (ReplaceInlineKey) String() string { return "change an inline key" }

// writeKeys leaves a key that was removed and added again in its place, with the members that icefs does not know.
func (d *document) writeKeys() {
	var added []any
	touchesStored := false
	for _, id := range d.keyOrder {
		if _, found := d.stored[id]; found {
			touchesStored = true
		} else if key := d.changedKeys[id]; key != nil {
			added = append(added, key)
		}
	}
	if touchesStored {
		d.Filter("encryption-keys", d.rewriteKey)
	}
	if len(added) > 0 {
		d.Append("encryption-keys", added...)
	}
	if len(d.inlineKeys) > 0 {
		for _, member := range []string{"snapshots", "statistics", "partition-statistics"} {
			d.Each(member, func(holder *tablemeta.Object) { holder.Edit("encryption-key", d.rewriteInlineKey) })
		}
	}
}

func (c *keyChanges) rewriteKey(entry *tablemeta.Object) (stays bool) {
	key, changed := c.changedKeys[entry.Text("key-id")]
	if key == nil {
		return !changed
	}
	entry.Set("encrypted-key-metadata", key.EncryptedKeyMetadata)
	entry.Set("encrypted-by-id", key.EncryptedByID)
	entry.Delete("properties")
	if len(key.Properties) > 0 {
		entry.Set("properties", key.Properties)
	}
	return true
}

func (c *keyChanges) rewriteInlineKey(entry *tablemeta.Object) {
	if key, found := c.inlineKeys[entry.Text("encrypted-key-metadata")]; found {
		entry.Set("encrypted-key-metadata", key.EncryptedKeyMetadata)
		entry.Set("encrypted-by-id", key.EncryptedByID)
	}
}
