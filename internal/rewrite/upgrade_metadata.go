package rewrite

import (
	"context"
	"encoding/json"
	"fmt"

	"icefs/internal/table"
	"icefs/internal/tablemeta"
	"icefs/keymeta"
)

// Keys are what an encrypted copy's metadata.json records of its keys.
type Keys struct {
	KEK keymeta.Entry
	// Lists has, by snapshot id, the key of the snapshot's list, sealed under KEK.
	Lists map[int64]keymeta.Entry
}

const (
	encryptedVersion  = 3
	firstPartitionID  = 1000
	keyLengthProperty = "encryption.data-key-length"
)

// Metadata returns the metadata.json of the encrypted copy at a location. It has no statistics.
func (u *Upgrade) Metadata(ctx context.Context, location string, keys Keys) ([]byte, error) {
	plain, err := Metadata(ctx, u.table, Copy{Location: location, Target: u.target})
	if err != nil {
		return nil, err
	}
	object, err := tablemeta.ParseObject(plain)
	if err != nil {
		return nil, err
	}
	d := newDocument(object)
	if d.long("format-version") == 1 {
		upgradeVersion1(d)
	}
	d.set("format-version", encryptedVersion)
	d.setDefault("next-row-id", 0)
	if d.long("current-snapshot-id") == -1 {
		d.set("current-snapshot-id", nil)
	}
	d.setDefault("properties", struct{}{})
	d.edit("properties", func(properties document) {
		properties.set("encryption.key-id", keys.KEK.EncryptedByID)
		if length := u.table.Meta.Properties[keyLengthProperty]; length != "" {
			properties.set(keyLengthProperty, length)
		}
	})
	snapshots := map[int64]table.Snapshot{}
	for _, s := range u.table.Snapshots {
		snapshots[s.ID] = s
	}
	entries := []keymeta.Entry{keys.KEK}
	d.filter("snapshots", func(snapshot document) bool {
		id := snapshot.long("snapshot-id")
		key, found := keys.Lists[id]
		if !found {
			d.fail(fmt.Errorf("snapshot %d was not copied", id))
		}
		entries = append(entries, key)
		snapshot.Delete("manifests")
		snapshot.set("manifest-list", u.target.Location(u.ListOf(snapshots[id])))
		snapshot.set("key-id", key.KeyID)
		snapshot.setDefault("sequence-number", 0)
		snapshot.setDefault("summary", struct{}{})
		// As Java reads a summary that names none: it is the one that promises nothing.
		snapshot.edit("summary", func(summary document) { summary.setDefault("operation", "overwrite") })
		return true
	})
	d.set("encryption-keys", entries)
	data, err := d.marshal()
	if err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", u.table.Source.URI(), err)
	}
	return data, nil
}

// upgradeVersion1 gives the fields that version 2 made required the values
// that readers of version 1 assume, and drops those that they replace.
func upgradeVersion1(d document) {
	d.setDefault("last-sequence-number", 0)
	if !d.has("schemas") {
		d.edit("schema", func(schema document) {
			schema.setDefault("schema-id", 0)
			d.set("schemas", []*tablemeta.Object{schema.Object})
			d.set("current-schema-id", schema.long("schema-id"))
		})
	}
	d.setDefault("current-schema-id", 0)

	fields := []json.RawMessage{}
	d.get("partition-spec", &fields)
	d.setDefault("partition-specs", []map[string]any{{"spec-id": 0, "fields": fields}})
	d.setDefault("default-spec-id", 0)
	highest := int64(firstPartitionID - 1)
	d.filter("partition-specs", func(spec document) bool {
		id := firstPartitionID
		spec.filter("fields", func(field document) bool {
			field.setDefault("field-id", id)
			id, highest = id+1, max(highest, field.long("field-id"))
			return true
		})
		return true
	})
	d.setDefault("last-partition-id", highest)

	d.setDefault("sort-orders", json.RawMessage(`[{"order-id":0,"fields":[]}]`))
	d.setDefault("default-sort-order-id", 0)
	d.Delete("schema", "partition-spec")
	if current := d.long("current-snapshot-id"); d.has("current-snapshot-id") && current != -1 {
		d.setDefault("refs", map[string]tablemeta.Ref{"main": {SnapshotID: current, Type: "branch"}})
	}
}

// has reports whether a member is there and is not null.
func (d document) has(key string) bool {
	var value *json.RawMessage
	return d.get(key, &value) && value != nil
}

func (d document) setDefault(key string, value any) {
	if !d.has(key) {
		d.set(key, value)
	}
}
