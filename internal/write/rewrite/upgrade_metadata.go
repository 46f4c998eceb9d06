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
	d, err := tablemeta.ParseObject(plain)
	if err != nil {
		return nil, err
	}
	d.Set("format-version", encryptedVersion)
	complete(d)
	d.Delete("schema", "partition-spec") // version 1's, which their plurals replace
	if current := d.Long("current-snapshot-id"); current == -1 {
		d.Set("current-snapshot-id", nil)
	} else if d.Has("current-snapshot-id") {
		d.SetDefault("refs", struct{}{})
		d.Edit("refs", func(refs document) { refs.SetDefault("main", tablemeta.Ref{SnapshotID: current, Type: "branch"}) })
	}
	d.SetDefault("properties", struct{}{})
	d.Edit("properties", func(properties document) {
		properties.Set("encryption.key-id", keys.KEK.EncryptedByID)
		if length := u.table.Meta().Properties[keyLengthProperty]; length != "" {
			properties.Set(keyLengthProperty, length)
		}
	})
	snapshots := map[int64]table.Snapshot{}
	for _, s := range u.table.History().Snapshots() {
		snapshots[s.ID] = s
	}
	entries := []keymeta.Entry{keys.KEK}
	d.Filter("snapshots", func(snapshot document) bool {
		id := snapshot.Long("snapshot-id")
		key, found := keys.Lists[id]
		if !found {
			d.Fail(fmt.Errorf("snapshot %d was not copied", id))
		}
		entries = append(entries, key)
		snapshot.Delete("manifests")
		snapshot.Set("manifest-list", u.target.Location(u.ListOf(snapshots[id])))
		snapshot.Set("key-id", key.KeyID)
		return true
	})
	d.Set("encryption-keys", entries)
	data, err := d.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", u.table.Source().URI(), err)
	}
	return data, nil
}
