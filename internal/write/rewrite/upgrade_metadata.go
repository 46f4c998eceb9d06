package rewrite

import (
	"context"
	"fmt"

	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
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
	d.set("format-version", encryptedVersion)
	complete(d)
	d.Delete("schema", "partition-spec") // version 1's, which their plurals replace
	if current := d.long("current-snapshot-id"); current == -1 {
		d.set("current-snapshot-id", nil)
	} else if d.has("current-snapshot-id") {
		d.setDefault("refs", struct{}{})
		d.edit("refs", func(refs document) { refs.setDefault("main", tablemeta.Ref{SnapshotID: current, Type: "branch"}) })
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
		return true
	})
	d.set("encryption-keys", entries)
	data, err := d.marshal()
	if err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", u.table.Source.URI(), err)
	}
	return data, nil
}
