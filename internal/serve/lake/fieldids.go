package lake

import (
	"bytes"
	"encoding/json"

	"icefs/internal/format/manifest"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// A node is a JSON object whose numbers keep their digits, as a column's default must.
type node = map[string]any

// A renumbering maps the field ids that an engine sent to the table's.
type renumbering struct {
	fresh map[json.Number]int
	err   error
}

// freshLayout returns the updates that give a new table its schema, spec and sort order. It numbers the fields as Java's
// catalogs do, which engines count on: Spark's own ids begin at 0.
func freshLayout(wanted restcatalog.NewTable) ([]update.Update, error) {
	r := renumbering{fresh: map[json.Number]int{}}
	schema, spec, order := r.parse(wanted.Schema), r.parse(wanted.Spec), r.parse(wanted.SortOrder)
	r.renumber(schema)
	identifiers, _ := schema["identifier-field-ids"].([]any)
	for i, id := range identifiers {
		identifiers[i] = r.lookUp(id)
	}
	for i, field := range r.fieldsOf(spec) {
		field["source-id"] = r.lookUp(field["source-id"])
		field["field-id"] = manifest.FirstPartitionID + i
	}
	for _, field := range r.fieldsOf(order) {
		field["source-id"] = r.lookUp(field["source-id"])
	}
	return []update.Update{
		update.AddSchema{Schema: tablemeta.JSON(schema)}, update.SetCurrentSchema{ID: update.LastAdded},
		update.AddSpec{Spec: tablemeta.JSON(node{"spec-id": 0, "fields": spec["fields"]})}, update.SetDefaultSpec{ID: update.LastAdded},
		update.AddSortOrder{Order: tablemeta.JSON(node{"order-id": min(len(r.fieldsOf(order)), 1), "fields": order["fields"]})}, update.SetDefaultSortOrder{ID: update.LastAdded},
	}, r.err
}

func (r *renumbering) fail(format string, args ...any) {
	if r.err == nil {
		r.err = update.Invalidf(format, args...)
	}
}

func (r *renumbering) parse(data json.RawMessage) (parsed node) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&parsed); err != nil && len(data) > 0 {
		r.fail("a schema, partition spec or sort order is not an object")
	}
	if parsed == nil {
		return node{"fields": []any{}}
	}
	return parsed
}

func (r *renumbering) fieldsOf(parent node) (fields []node) {
	items, isList := parent["fields"].([]any)
	for _, item := range items {
		if field, isObject := item.(node); isObject {
			fields = append(fields, field)
		}
	}
	if !isList || len(fields) < len(items) {
		r.fail("a schema, partition spec or sort order has no list of fields")
	}
	return fields
}

// renumber gives ids to a type's own fields, and then to those within them.
func (r *renumbering) renumber(nested any) {
	t, isNested := nested.(node)
	switch {
	case !isNested:
	case t["type"] == "list":
		r.assign(t, "element-id")
		r.renumber(t["element"])
	case t["type"] == "map":
		r.assign(t, "key-id")
		r.assign(t, "value-id")
		r.renumber(t["key"])
		r.renumber(t["value"])
	default:
		fields := r.fieldsOf(t)
		for _, field := range fields {
			r.assign(field, "id")
		}
		for _, field := range fields {
			r.renumber(field["type"])
		}
	}
}

func (r *renumbering) assign(field node, member string) {
	sent, isNumber := field[member].(json.Number)
	if !isNumber || r.fresh[sent] != 0 {
		r.fail("a column has no %s of its own", member)
	}
	r.fresh[sent] = len(r.fresh) + 1
	field[member] = r.fresh[sent]
}

func (r *renumbering) lookUp(sent any) int {
	id, _ := sent.(json.Number)
	if r.fresh[id] == 0 {
		r.fail("the schema has no column with the id %.40v", sent)
	}
	return r.fresh[id]
}
