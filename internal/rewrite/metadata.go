package rewrite

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"icefs/internal/table"
	"icefs/internal/tablemeta"
	"icefs/metaindex"
)

// A Copy says what a copy's metadata.json records.
type Copy struct {
	// Location is the copy's own.
	Location string
	Target   Target
	// Statistics has, by path, the statistics files that the copy has. Others are left out.
	Statistics map[string]Stored
}

// pathProperty matches the properties that would send a writer to the original's folders.
var pathProperty = regexp.MustCompile(`^write\..*\.path$`)

// Metadata returns the metadata.json of a plain copy. If the table was opened
// at one snapshot, the copy has only that, as its current one.
func Metadata(ctx context.Context, t *table.Table, c Copy) ([]byte, error) {
	meta := t.Meta
	if t.Snapshot != "" && t.Snapshots[0].Expired {
		var err error
		if meta, err = tablemeta.Load(ctx, t.Source.Store, t.Snapshots[0].MetadataName); err != nil {
			return nil, err
		}
	}
	object, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	d := newDocument(object)
	if t.Snapshot != "" {
		keepOnly(d, t.Snapshots[0])
	}
	// With the original's UUID or log, purging the copy or writing to it could reach the original.
	d.set("table-uuid", uuid.NewSHA1(uuid.NameSpaceURL, []byte(meta.UUID+" "+c.Location)).String())
	d.set("location", spell(t, c.Location))
	d.Delete("encryption-keys", "metadata-log")
	d.edit("properties", func(properties document) {
		for _, name := range properties.Keys() {
			if strings.HasPrefix(name, "encryption.") || pathProperty.MatchString(name) {
				properties.Delete(name)
			}
		}
	})
	relocate := func(location string, kind metaindex.Kind) string {
		return spell(t, c.Target.Location(metaindex.File{Path: t.Path(location), Kind: kind}))
	}
	d.filter("snapshots", func(snapshot document) bool {
		snapshot.Delete(keyFields...)
		var manifests []string
		if list := snapshot.text("manifest-list"); list != "" {
			snapshot.set("manifest-list", relocate(list, metaindex.ManifestList))
			snapshot.Delete("manifests")
		} else if snapshot.get("manifests", &manifests) {
			for i, manifest := range manifests {
				manifests[i] = relocate(manifest, metaindex.Manifest)
			}
			snapshot.set("manifests", manifests)
		}
		return true
	})
	for _, key := range []string{"statistics", "partition-statistics"} {
		d.filter(key, func(statistics document) bool {
			location := statistics.text("statistics-path")
			stored, kept := c.Statistics[t.Path(location)]
			statistics.Delete(keyFields...)
			statistics.set("statistics-path", relocate(location, metaindex.Statistics))
			statistics.set("file-size-in-bytes", stored.Size)
			return kept
		})
	}
	data, err := d.marshal()
	if err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", t.Source.URI(), err)
	}
	return data, nil
}

var keyFields = []string{"key-id", "key-metadata", "encryption-key"}

// keepOnly makes one snapshot the table's whole history.
func keepOnly(d document, s table.Snapshot) {
	wasCurrent := !s.Expired && d.long("current-snapshot-id") == s.ID
	d.set("current-snapshot-id", s.ID)
	d.filter("snapshots", func(snapshot document) bool { return snapshot.long("snapshot-id") == s.ID })
	d.set("snapshot-log", []map[string]int64{{"snapshot-id": s.ID, "timestamp-ms": s.TimestampMS}})
	var refs map[string]json.RawMessage
	d.get("refs", &refs)
	kept := map[string]any{"main": map[string]any{"snapshot-id": s.ID, "type": "branch"}}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		var ref tablemeta.Object
		if d.fail(json.Unmarshal(refs[name], &ref)); (document{&ref, d.err}).long("snapshot-id") == s.ID {
			kept[name] = refs[name]
		}
	}
	d.set("refs", kept)
	// An older snapshot is shown as time travel would show it, with the columns that it had.
	if !wasCurrent && s.SchemaID != nil && fitsDefaults(d, int64(*s.SchemaID)) {
		d.set("current-schema-id", *s.SchemaID)
		d.filter("schemas", func(schema document) bool {
			if d.long("format-version") == 1 && schema.long("schema-id") == int64(*s.SchemaID) {
				d.set("schema", schema.Object)
			}
			return true
		})
	}
}

// fitsDefaults reports whether a schema has the columns of the default
// partition spec and sort order, without which Java refuses the table.
func fitsDefaults(d document, schemaID int64) bool {
	find := func(listKey, idKey string, id int64, wanted string) map[string]bool {
		var items []map[string]any
		d.get(listKey, &items)
		found := map[string]bool{}
		for _, item := range items {
			if fmt.Sprint(item[idKey]) == fmt.Sprint(id) {
				collect(item, wanted, found)
			}
		}
		return found
	}
	columns := find("schemas", "schema-id", schemaID, "id")
	sources := find("partition-specs", "spec-id", d.long("default-spec-id"), "source-id")
	maps.Copy(sources, find("sort-orders", "order-id", d.long("default-sort-order-id"), "source-id"))
	maps.DeleteFunc(sources, func(id string, _ bool) bool { return columns[id] })
	return len(columns) > 0 && len(sources) == 0
}

// collect gathers the values of every member with the given key, at any depth.
func collect(value any, key string, found map[string]bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			collect(item, key, found)
		}
	case map[string]any:
		for name, member := range value {
			if name == key {
				found[fmt.Sprint(member)] = true
			}
			collect(member, key, found)
		}
	}
}
