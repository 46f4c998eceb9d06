package rewrite

import (
	"encoding/json"
	"slices"
	"strconv"

	"icefs/internal/format/manifest"
	"icefs/internal/table/tablemeta"
)

type document = *tablemeta.Object

// complete gives metadata the members without which Java refuses its format
// version, with the values that more lenient readers assume.
func complete(d document) {
	version := d.Long("format-version")
	dropNulls(d, "current-snapshot-id")
	d.Edit("properties", quoteValues)
	completeSchemas(d, version)
	completeSpecs(d, version)
	if version > 1 || d.Has("sort-orders") {
		d.SetDefault("default-sort-order-id", 0)
		if !slices.Contains(idsOf(d, "sort-orders", "order-id"), d.Long("default-sort-order-id")) {
			makeUnsorted(d)
		}
	}
	completeSnapshots(d, version)
	d.Edit("refs", func(refs document) {
		if refs.Has("main") {
			refs.Edit("main", func(main document) {
				main.SetDefault("type", "branch")
				d.SetDefault("current-snapshot-id", main.Long("snapshot-id"))
			})
		}
	})
}

func completeSchemas(d document, version int64) {
	d.Edit("schema", func(schema document) {
		if version > 1 || d.Has("schemas") {
			schema.SetDefault("schema-id", 0)
			d.SetDefault("schemas", []*tablemeta.Object{schema})
			d.SetDefault("current-schema-id", schema.Long("schema-id"))
		}
	})
	d.Each("schemas", func(schema document) {
		schema.SetDefault("type", "struct")
		schema.SetDefault("schema-id", 0)
	})
	if ids := idsOf(d, "schemas", "schema-id"); len(ids) > 0 {
		d.SetDefault("current-schema-id", ids[len(ids)-1])
	}
	var highest int64
	for _, key := range []string{"schema", "schemas"} {
		var schemas any
		d.Get(key, &schemas)
		for id := range collect(schemas, "id", "element-id", "key-id", "value-id") {
			highest = max(highest, id)
		}
	}
	raise(d, "last-column-id", highest)
}

func completeSpecs(d document, version int64) {
	if len(idsOf(d, "partition-specs", "spec-id")) == 0 {
		fields := []json.RawMessage{}
		d.Get("partition-spec", &fields)
		if version == 1 {
			d.Delete("partition-specs")
			d.Set("partition-spec", fields)
			return
		}
		d.Set("partition-specs", []map[string]any{{"spec-id": d.Long("default-spec-id"), "fields": fields}})
	}
	var newest int64
	highest := int64(manifest.FirstPartitionID - 1)
	d.Each("partition-specs", func(spec document) {
		spec.SetDefault("spec-id", 0)
		spec.SetDefault("fields", []any{})
		newest = spec.Long("spec-id")
		id := manifest.FirstPartitionID
		spec.Each("fields", func(field document) {
			field.SetDefault("field-id", id)
			id, highest = id+1, max(highest, field.Long("field-id"))
		})
	})
	d.SetDefault("default-spec-id", newest)
	if version > 1 {
		raise(d, "last-partition-id", highest)
	}
}

// makeUnsorted makes the order that sorts nothing the default.
func makeUnsorted(d document) {
	if !slices.Contains(idsOf(d, "sort-orders", "order-id"), 0) {
		d.Append("sort-orders", json.RawMessage(`{"order-id":0,"fields":[]}`))
	}
	d.Set("default-sort-order-id", 0)
}

func completeSnapshots(d document, version int64) {
	var sequenceNumber, nextRowID int64
	updated := d.Long("last-updated-ms")
	d.Each("snapshots", func(snapshot document) {
		dropNulls(snapshot)
		snapshot.SetDefault("timestamp-ms", d.Long("last-updated-ms"))
		if version > 1 {
			snapshot.SetDefault("sequence-number", 0)
			snapshot.SetDefault("summary", struct{}{})
		}
		var added int64
		snapshot.Edit("summary", func(summary document) {
			quoteValues(summary)
			summary.SetDefault("operation", "overwrite") // as Java reads one that names none: it promises nothing
			added, _ = strconv.ParseInt(summary.Text("added-records"), 10, 64)
		})
		if snapshot.Has("first-row-id") {
			snapshot.SetDefault("added-rows", added)
			nextRowID = max(nextRowID, snapshot.Long("first-row-id")+snapshot.Long("added-rows"))
		}
		sequenceNumber, updated = max(sequenceNumber, snapshot.Long("sequence-number")), max(updated, snapshot.Long("timestamp-ms"))
	})
	d.SetDefault("last-updated-ms", updated)
	d.Each("snapshot-log", func(entry document) { raise(d, "last-updated-ms", entry.Long("timestamp-ms")) })
	if version > 1 {
		raise(d, "last-sequence-number", sequenceNumber)
	}
	if version > 2 {
		raise(d, "next-row-id", nextRowID)
	}
}

// idsOf returns one number of each item of a member that is an array of objects.
func idsOf(d document, key, idKey string) (ids []int64) {
	d.Each(key, func(item document) { ids = append(ids, item.Long(idKey)) })
	return ids
}

// raise sets a number that is absent or lower.
func raise(d document, key string, least int64) {
	if !d.Has(key) || d.Long(key) < least {
		d.Set(key, least)
	}
}

// dropNulls removes the members that are null, but for those named.
func dropNulls(d document, except ...string) {
	d.Delete(slices.DeleteFunc(d.Keys(), func(key string) bool { return d.Has(key) || slices.Contains(except, key) })...)
}

// quoteValues makes every member a string, as those of properties and summaries must be.
func quoteValues(d document) {
	dropNulls(d)
	for _, key := range d.Keys() {
		var value json.RawMessage
		if !d.IsText(key) && d.Get(key, &value) {
			d.Set(key, string(value))
		}
	}
}
