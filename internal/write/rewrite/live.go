package rewrite

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"icefs/internal/table"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// A Live is a copy that has only the live rows of one snapshot, in manifests of its own.
type Live struct {
	Location string
	// Schema and Specs are all that the copy knows. The first spec is the default.
	Schema *model.Schema
	Specs  []*model.Spec
	// List is the location of the snapshot's list, or "" for a table without a snapshot.
	List    string
	Summary *tablemeta.Object
	// FirstRowID and AddedRows are the row ids that the list has taken.
	FirstRowID, AddedRows int64
}

// LiveVersion returns the format version of a Live copy. Few engines read version 4, and all read 2.
func LiveVersion(meta *tablemeta.Metadata) int { return min(max(meta.FormatVersion, 2), 3) }

// LiveMetadata returns the metadata.json of a Live copy of the snapshot that a table was opened at, or else of its current one.
func LiveMetadata(ctx context.Context, t *table.Table, live Live) ([]byte, error) {
	d, err := plainDocument(ctx, t, live.Location)
	if err != nil {
		return nil, err
	}
	version := LiveVersion(t.Meta())
	d.Set("format-version", version)
	complete(d)
	d.Delete("schema", "partition-spec", "statistics", "partition-statistics")
	if live.List == "" {
		d.Delete("snapshots", "snapshot-log", "refs")
	} else {
		keepOnly(d, t)
	}
	d.Each("snapshots", func(snapshot document) {
		kept := []string{"snapshot-id", "sequence-number", "timestamp-ms"}
		snapshot.Delete(slices.DeleteFunc(snapshot.Keys(), func(key string) bool { return slices.Contains(kept, key) })...)
		snapshot.Set("summary", live.Summary)
		snapshot.Set("manifest-list", live.List)
		snapshot.Set("schema-id", live.Schema.ID)
		if version > 2 {
			snapshot.Set("first-row-id", live.FirstRowID)
			snapshot.Set("added-rows", live.AddedRows)
			raise(d, "next-row-id", live.FirstRowID+live.AddedRows)
		}
	})
	keepLayout(d, live)
	d.Edit("properties", func(properties document) { keepColumnsOf(live.Schema, properties) })
	complete(d)
	return marshal(d, t)
}

// keepLayout leaves one schema and sort order, and the specs in use.
func keepLayout(d document, live Live) {
	d.Set("schemas", []json.RawMessage{live.Schema.JSON})
	d.Set("current-schema-id", live.Schema.ID)
	var specs []map[string]any
	for _, spec := range live.Specs {
		specs = append(specs, map[string]any{"spec-id": spec.ID, "fields": spec.JSON})
	}
	d.Set("partition-specs", specs)
	d.Set("default-spec-id", live.Specs[0].ID)
	for source := range collectByID(d, "sort-orders", "order-id", "source-id")[d.Long("default-sort-order-id")] {
		if live.Schema.Type(int(source)) == nil {
			makeUnsorted(d)
		}
	}
	d.Filter("sort-orders", func(order document) bool {
		return order.Long("order-id") == 0 || order.Long("order-id") == d.Long("default-sort-order-id")
	})
}

var columnProperty = regexp.MustCompile(`^write\..*?\.column\.(.+)$`)

// keepColumnsOf removes what properties say of the columns that a schema lacks.
func keepColumnsOf(schema *model.Schema, properties document) {
	columns, _ := schema.Columns() // a layout has checked them
	for _, name := range properties.Keys() {
		match := columnProperty.FindStringSubmatch(name)
		if match != nil && !slices.ContainsFunc(columns, func(c model.Column) bool { return c.Name == match[1] }) {
			properties.Delete(name)
		}
	}
	mapping, err := tablemeta.ParseObject([]byte(`{"fields":` + properties.Text(model.MappingProperty) + `}`))
	if err == nil {
		keepMapped(schema, mapping)
	}
	var fields json.RawMessage
	if err == nil && mapping.Err() == nil && mapping.Get("fields", &fields) {
		properties.Set(model.MappingProperty, string(fields))
	} else {
		properties.Delete(model.MappingProperty)
	}
}

func keepMapped(schema *model.Schema, parent document) {
	parent.Filter("fields", func(field document) bool {
		keepMapped(schema, field)
		return field.Has("field-id") && schema.Type(int(field.Long("field-id"))) != nil
	})
}
