package rewrite

import (
	"encoding/json"
	"slices"
	"strconv"

	"icefs/internal/table/tablemeta"
)

const firstPartitionID = 1000

// complete gives metadata the members without which Java refuses its format
// version, with the values that more lenient readers assume.
func complete(d document) {
	version := d.long("format-version")
	d.dropNulls("current-snapshot-id")
	d.edit("properties", document.quoteValues)
	completeSchemas(d, version)
	completeSpecs(d, version)
	if version > 1 || d.has("sort-orders") {
		d.setDefault("default-sort-order-id", 0)
		if !slices.Contains(d.ids("sort-orders", "order-id"), d.long("default-sort-order-id")) {
			makeUnsorted(d)
		}
	}
	completeSnapshots(d, version)
	d.edit("refs", func(refs document) {
		if refs.has("main") {
			refs.edit("main", func(main document) {
				main.setDefault("type", "branch")
				d.setDefault("current-snapshot-id", main.long("snapshot-id"))
			})
		}
	})
}

func completeSchemas(d document, version int64) {
	d.edit("schema", func(schema document) {
		if version > 1 || d.has("schemas") {
			schema.setDefault("schema-id", 0)
			d.setDefault("schemas", []*tablemeta.Object{schema.Object})
			d.setDefault("current-schema-id", schema.long("schema-id"))
		}
	})
	d.each("schemas", func(schema document) {
		schema.setDefault("type", "struct")
		schema.setDefault("schema-id", 0)
	})
	if ids := d.ids("schemas", "schema-id"); len(ids) > 0 {
		d.setDefault("current-schema-id", ids[len(ids)-1])
	}
	var highest int64
	for _, key := range []string{"schema", "schemas"} {
		var schemas any
		d.get(key, &schemas)
		for id := range collect(schemas, "id", "element-id", "key-id", "value-id") {
			highest = max(highest, id)
		}
	}
	d.raise("last-column-id", highest)
}

func completeSpecs(d document, version int64) {
	if len(d.ids("partition-specs", "spec-id")) == 0 {
		fields := []json.RawMessage{}
		d.get("partition-spec", &fields)
		if version == 1 {
			d.Delete("partition-specs")
			d.set("partition-spec", fields)
			return
		}
		d.set("partition-specs", []map[string]any{{"spec-id": d.long("default-spec-id"), "fields": fields}})
	}
	var newest int64
	highest := int64(firstPartitionID - 1)
	d.each("partition-specs", func(spec document) {
		spec.setDefault("spec-id", 0)
		spec.setDefault("fields", []any{})
		newest = spec.long("spec-id")
		id := firstPartitionID
		spec.each("fields", func(field document) {
			field.setDefault("field-id", id)
			id, highest = id+1, max(highest, field.long("field-id"))
		})
	})
	d.setDefault("default-spec-id", newest)
	if version > 1 {
		d.raise("last-partition-id", highest)
	}
}

// makeUnsorted makes the order that sorts nothing the default.
func makeUnsorted(d document) {
	if !slices.Contains(d.ids("sort-orders", "order-id"), 0) {
		var orders []json.RawMessage
		d.get("sort-orders", &orders)
		d.set("sort-orders", append(orders, json.RawMessage(`{"order-id":0,"fields":[]}`)))
	}
	d.set("default-sort-order-id", 0)
}

func completeSnapshots(d document, version int64) {
	var sequenceNumber, nextRowID int64
	updated := d.long("last-updated-ms")
	d.each("snapshots", func(snapshot document) {
		snapshot.dropNulls()
		snapshot.setDefault("timestamp-ms", d.long("last-updated-ms"))
		if version > 1 {
			snapshot.setDefault("sequence-number", 0)
			snapshot.setDefault("summary", struct{}{})
		}
		var added int64
		snapshot.edit("summary", func(summary document) {
			summary.quoteValues()
			summary.setDefault("operation", "overwrite") // as Java reads one that names none: it promises nothing
			added, _ = strconv.ParseInt(summary.text("added-records"), 10, 64)
		})
		if snapshot.has("first-row-id") {
			snapshot.setDefault("added-rows", added)
			nextRowID = max(nextRowID, snapshot.long("first-row-id")+snapshot.long("added-rows"))
		}
		sequenceNumber, updated = max(sequenceNumber, snapshot.long("sequence-number")), max(updated, snapshot.long("timestamp-ms"))
	})
	d.setDefault("last-updated-ms", updated)
	d.each("snapshot-log", func(entry document) { d.raise("last-updated-ms", entry.long("timestamp-ms")) })
	if version > 1 {
		d.raise("last-sequence-number", sequenceNumber)
	}
	if version > 2 {
		d.raise("next-row-id", nextRowID)
	}
}
