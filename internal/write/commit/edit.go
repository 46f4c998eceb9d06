package commit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

const mainBranch = "main"

type object = map[string]any

// An Edit is what one commit changes in a table's metadata.
type Edit struct {
	// AddKeys go into encryption-keys, each in place of any entry with its id.
	AddKeys []keymeta.Entry
	// RemoveKeys are ids.
	RemoveKeys []string
	// SnapshotKeys has, by snapshot id, the key-id that a snapshot is to get.
	SnapshotKeys map[int64]string
	// InlineKeys has, by its present encrypted-key-metadata, the new form of a key that a snapshot or a statistics file holds inline.
	InlineKeys map[string]keymeta.Entry
	// Properties are set in the table, and in a Hive metastore.
	Properties map[string]string
	// Main, if set, is a snapshot of the table that becomes the current one.
	Main *int64

	// snapshot is added, and becomes the current one. chain is its KEK and its list's key.
	snapshot *snapshot
	chain    []keymeta.Entry
}

// IsEmpty reports whether the edit changes nothing.
func (e *Edit) IsEmpty() bool {
	return len(e.AddKeys)+len(e.RemoveKeys)+len(e.SnapshotKeys)+len(e.InlineKeys)+len(e.Properties) == 0 && e.head() == nil
}

// head returns the snapshot that becomes the current one, or nil.
func (e *Edit) head() *int64 {
	if e.snapshot != nil {
		return &e.snapshot.ID
	}
	return e.Main
}

// Log entries have their members in Java's order.
type (
	snapshotLogEntry struct {
		TimestampMS int64 `json:"timestamp-ms"`
		ID          int64 `json:"snapshot-id"`
	}
	metadataLogEntry struct {
		TimestampMS int64  `json:"timestamp-ms"`
		File        string `json:"metadata-file"`
	}
)

// apply returns the next metadata.json. previous is where the table records meta, which it builds on.
func (e *Edit) apply(meta *tablemeta.Metadata, previous string, nowMS int64) ([]byte, error) {
	d, err := e.change(meta, nowMS)
	if err != nil {
		return nil, err
	}
	limit, err := strconv.Atoi(meta.Properties["write.metadata.previous-versions-max"])
	if err != nil {
		limit = 100
	}
	var log []json.RawMessage
	d.Get("metadata-log", &log)
	log = append(log, tablemeta.JSON(metadataLogEntry{meta.LastUpdatedMS, previous}))
	d.Set("metadata-log", log[max(len(log)-max(limit, 1), 0):])
	d.Set("last-updated-ms", nowMS)
	return d.MarshalJSON()
}

func (e *Edit) change(meta *tablemeta.Metadata, nowMS int64) (*tablemeta.Object, error) {
	d, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	e.changeKeys(d, meta)
	for _, name := range slices.Sorted(maps.Keys(e.Properties)) {
		d.SetDefault("properties", object{})
		d.Edit("properties", func(properties *tablemeta.Object) { properties.Set(name, e.Properties[name]) })
	}
	if len(e.SnapshotKeys) > 0 {
		d.Each("snapshots", func(s *tablemeta.Object) {
			if id, found := e.SnapshotKeys[s.Long("snapshot-id")]; found {
				s.Set("key-id", id)
			}
		})
	}
	if len(e.InlineKeys) > 0 {
		for _, member := range []string{"snapshots", "statistics", "partition-statistics"} {
			d.Each(member, func(holder *tablemeta.Object) { holder.Edit("encryption-key", e.changeInlineKey) })
		}
	}
	if s := e.snapshot; s != nil {
		d.Append("snapshots", s)
		d.Set("last-sequence-number", s.SequenceNumber)
		d.Set("next-row-id", s.FirstRowID+s.AddedRows)
	}
	if head := e.head(); head != nil {
		moveMain(d, *head)
		d.Append("snapshot-log", snapshotLogEntry{nowMS, *head})
	}
	return d, nil
}

func (e *Edit) changeKeys(d *tablemeta.Object, meta *tablemeta.Metadata) {
	const member = "encryption-keys"
	present, replacements := keysByID(meta.Keys), map[string]*keymeta.Entry{} // nil removes
	var added []any
	for _, id := range e.RemoveKeys {
		replacements[id] = nil
	}
	for _, key := range e.AddKeys {
		if _, found := present[key.KeyID]; found {
			replacements[key.KeyID] = &key
		} else {
			added = append(added, key)
		}
	}
	if len(replacements) > 0 { // the keys can fill tens of megabytes
		d.Filter(member, func(entry *tablemeta.Object) bool {
			key, found := replacements[entry.Text("key-id")]
			if key != nil {
				entry.Set("encrypted-key-metadata", key.EncryptedKeyMetadata)
				entry.Set("encrypted-by-id", key.EncryptedByID)
				entry.Delete("properties")
				if len(key.Properties) > 0 {
					entry.Set("properties", key.Properties)
				}
			}
			return !found || key != nil
		})
	}
	if len(added) > 0 {
		d.Append(member, added...)
	}
}

func (e *Edit) changeInlineKey(entry *tablemeta.Object) {
	if key, found := e.InlineKeys[entry.Text("encrypted-key-metadata")]; found {
		entry.Set("encrypted-key-metadata", key.EncryptedKeyMetadata)
		entry.Set("encrypted-by-id", key.EncryptedByID)
	}
}

func keysByID(keys []keymeta.Entry) map[string]keymeta.Entry {
	byID := make(map[string]keymeta.Entry, len(keys))
	for _, key := range slices.Backward(keys) { // the first of an id counts
		byID[key.KeyID] = key
	}
	return byID
}

// lackedBy names a change to keys or properties that meta does not have, or returns "".
func (e *Edit) lackedBy(meta *tablemeta.Metadata) string {
	present := keysByID(meta.Keys)
	for _, key := range e.AddKeys {
		if !tablemeta.SameKey(present[key.KeyID], key) {
			return fmt.Sprintf("the key %q", key.KeyID)
		}
	}
	for _, id := range e.RemoveKeys {
		if _, found := present[id]; found {
			return fmt.Sprintf("the removal of the key %q", id)
		}
	}
	for id, keyID := range e.SnapshotKeys {
		if s := meta.ByID(id); s != nil && s.Key.KeyID != keyID {
			return fmt.Sprintf("the key-id of snapshot %d", id)
		}
	}
	for name, value := range e.Properties {
		if meta.Properties[name] != value {
			return "the new " + name
		}
	}
	return ""
}

// moveMain points main at a snapshot, and returns the branch, which keeps its retention settings.
func moveMain(d *tablemeta.Object, id int64) (main *tablemeta.Object) {
	main = new(tablemeta.Object)
	d.Set("current-snapshot-id", id)
	d.SetDefault("refs", object{})
	d.Edit("refs", func(refs *tablemeta.Object) {
		if refs.Has(mainBranch) {
			refs.Get(mainBranch, main)
		}
		main.Set("snapshot-id", id)
		main.Set("type", "branch")
		refs.Set(mainBranch, main)
	})
	return main
}
