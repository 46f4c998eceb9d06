package rewrite

import (
	"encoding/json"
	"maps"
	"slices"

	"icefs/internal/table"
)

// keepOnly makes the snapshot that a table was opened at its whole history.
func keepOnly(d document, t *table.Table) {
	s := t.History().Snapshots()[0]
	d.Set("current-snapshot-id", s.ID)
	d.Filter("snapshots", func(snapshot document) bool { return snapshot.Long("snapshot-id") == s.ID })
	d.Set("snapshot-log", []map[string]int64{{"snapshot-id": s.ID, "timestamp-ms": s.TimestampMS}})
	d.SetDefault("refs", struct{}{})
	d.Edit("refs", func(refs document) {
		for _, name := range refs.Keys() {
			var id int64
			refs.Edit(name, func(ref document) { id = ref.Long("snapshot-id") })
			if id != s.ID {
				refs.Delete(name)
			}
		}
		refs.SetDefault("main", map[string]any{"snapshot-id": s.ID, "type": "branch"})
	})
	if chosen, _ := t.History().Selected(); chosen.OwnSchema && s.SchemaID != nil {
		useSchema(d, int64(*s.SchemaID))
	}
}

// useSchema makes a schema the current one. Java refuses a default partition
// spec or sort order with a column that it lacks, so those go back too.
func useSchema(d document, id int64) {
	columns := collectByID(d, "schemas", "schema-id", "id")[id]
	if len(columns) == 0 || id == d.Long("current-schema-id") {
		return
	}
	fits := func(sources map[int64]bool) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(sources)), func(source int64) bool { return !columns[source] })
	}
	specs := collectByID(d, "partition-specs", "spec-id", "source-id")
	if !fits(specs[d.Long("default-spec-id")]) {
		ids := idsOf(d, "partition-specs", "spec-id")
		fitting := slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return !fits(specs[id]) })
		if len(fitting) == 0 {
			fitting = []int64{slices.Max(ids) + 1}
			d.Append("partition-specs", map[string]any{"spec-id": fitting[0], "fields": []any{}})
		}
		d.Set("default-spec-id", slices.Max(fitting))
	}
	if !fits(collectByID(d, "sort-orders", "order-id", "source-id")[d.Long("default-sort-order-id")]) {
		makeUnsorted(d)
	}
	d.Set("current-schema-id", id)
	if d.Long("format-version") > 1 {
		return
	}
	d.Each("schemas", func(schema document) {
		if schema.Long("schema-id") == id {
			d.Set("schema", schema)
		}
	})
	d.Each("partition-specs", func(spec document) {
		var fields json.RawMessage
		if spec.Long("spec-id") == d.Long("default-spec-id") && spec.Get("fields", &fields) {
			d.Set("partition-spec", fields)
		}
	})
}

// collectByID returns, by the id of each item of a list, the numbers that it has under a key.
func collectByID(d document, listKey, idKey, wanted string) map[int64]map[int64]bool {
	var items []any
	d.Get(listKey, &items)
	found := map[int64]map[int64]bool{}
	for _, item := range items {
		members, _ := item.(map[string]any)
		number, _ := members[idKey].(json.Number)
		id, _ := number.Int64()
		found[id] = collect(item, wanted)
	}
	return found
}

// collect gathers the numbers of the members with the given keys, at any depth.
func collect(value any, keys ...string) map[int64]bool {
	found := map[int64]bool{}
	var visit func(name string, value any)
	visit = func(name string, value any) {
		switch value := value.(type) {
		case json.Number:
			if number, err := value.Int64(); err == nil && slices.Contains(keys, name) {
				found[number] = true
			}
		case []any:
			for _, item := range value {
				visit(name, item)
			}
		case map[string]any:
			for name, member := range value {
				visit(name, member)
			}
		}
	}
	visit("", value)
	return found
}
