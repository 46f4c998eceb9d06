package update

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// LastAdded stands for the id of the schema, spec or sort order that the transaction added last.
const LastAdded = -1

const (
	lastColumnID    = "last-column-id"
	lastPartitionID = "last-partition-id"
)

// The three that add ignore the id that they are given: they take that of an equal definition, or else the next.
type (
	// AddSchema does not make the schema current.
	AddSchema struct {
		Schema       json.RawMessage `json:"schema"`
		LastColumnID int             `json:"last-column-id,omitempty"`
	}
	// AddSpec does not make the partition spec the default.
	AddSpec struct {
		Spec json.RawMessage `json:"spec"`
	}
	// AddSortOrder does not make the order the default.
	AddSortOrder struct {
		Order json.RawMessage `json:"sort-order"`
	}
)

type (
	// SetCurrentSchema takes an id, or LastAdded.
	SetCurrentSchema struct {
		ID int `json:"schema-id"`
	}
	// SetDefaultSpec takes an id, or LastAdded.
	SetDefaultSpec struct {
		ID int `json:"spec-id"`
	}
	// SetDefaultSortOrder takes an id, or LastAdded.
	SetDefaultSortOrder struct {
		ID int `json:"sort-order-id"`
	}
	// RemoveSchemas refuses to remove the current one.
	RemoveSchemas struct {
		IDs []int `json:"schema-ids"`
	}
	// RemoveSpecs refuses to remove the default one.
	RemoveSpecs struct {
		IDs []int `json:"spec-ids"`
	}
)

// definitions names the members that hold a list of definitions, the id within each, and the id of the one in use.
type definitions struct{ list, id, chosen string }

var (
	schemas    = definitions{"schemas", "schema-id", "current-schema-id"}
	specs      = definitions{"partition-specs", "spec-id", "default-spec-id"}
	sortOrders = definitions{"sort-orders", "order-id", "default-sort-order-id"}
)

func (u AddSchema) apply(d *document) error {
	schema, err := model.ParseSchema(u.Schema)
	if err != nil {
		return Invalidf("the schema: %v", err)
	}
	columns, err := schema.Columns()
	if err != nil {
		return Invalidf("%v", err)
	}
	highest := max(int(d.Long(lastColumnID)), u.LastColumnID)
	for _, c := range columns {
		if c.Type.ID < 0 || schema.Type(c.Type.ID) != c.Type {
			return Invalidf("the column %.200q has no field id of its own", c.Name)
		}
		highest = max(highest, c.Type.ID)
	}
	d.Set(lastColumnID, highest)
	return d.add(schemas, u.Schema, func(o *tablemeta.Object) (firstID int) {
		o.SetDefault("type", "struct")
		return 0
	})
}

func (u AddSpec) apply(d *document) error {
	return d.add(specs, u.Spec, func(spec *tablemeta.Object) (firstID int) {
		spec.Each("fields", func(field *tablemeta.Object) {
			last := d.Long(lastPartitionID)
			field.SetDefault("field-id", last+1)
			d.Set(lastPartitionID, max(last, field.Long("field-id")))
		})
		return 0
	})
}

func (u AddSortOrder) apply(d *document) error {
	return d.add(sortOrders, u.Order, func(order *tablemeta.Object) (firstID int) {
		var fields []any
		order.Get("fields", &fields)
		return min(len(fields), 1) // 0 is kept for the order that sorts nothing
	})
}

func (u SetCurrentSchema) apply(d *document) error    { return d.choose(schemas, u.ID) }
func (u SetDefaultSpec) apply(d *document) error      { return d.choose(specs, u.ID) }
func (u SetDefaultSortOrder) apply(d *document) error { return d.choose(sortOrders, u.ID) }
func (u RemoveSchemas) apply(d *document) error       { return d.remove(schemas, u.IDs) }
func (u RemoveSpecs) apply(d *document) error         { return d.remove(specs, u.IDs) }

// all returns the definitions by their ids. Of two with one id, the first counts.
func (d *document) all(kind definitions) map[int]*tablemeta.Object {
	var list []*tablemeta.Object
	d.Get(kind.list, &list)
	byID := map[int]*tablemeta.Object{}
	for _, item := range slices.Backward(list) {
		if item != nil {
			byID[int(item.Long(kind.id))] = item
		}
	}
	return byID
}

// add lets complete fill in what a definition may leave out, and say which id is the lowest that it can have.
func (d *document) add(kind definitions, encoded json.RawMessage, complete func(*tablemeta.Object) (firstID int)) error {
	d.layoutChanged = true
	item, err := tablemeta.ParseObject(encoded)
	if err != nil || !item.Has("fields") {
		return Invalidf("a new entry of %s has no fields", kind.list)
	}
	id := complete(item)
	isUnsorted := kind == sortOrders && id == 0
	content := contentOf(item)
	if item.Err() != nil {
		return Invalidf("a new entry of %s: %v", kind.list, item.Err())
	}
	known := d.all(kind)
	for _, knownID := range slices.Sorted(maps.Keys(known)) {
		if reflect.DeepEqual(contentOf(known[knownID]), content) {
			d.lastAdded[kind] = knownID
			return nil
		}
		if !isUnsorted {
			id = max(id, knownID+1)
		}
	}
	item.Set(kind.id, id)
	d.Append(kind.list, item)
	d.lastAdded[kind] = id
	return nil
}

// contentOf returns what two definitions must share to be the same.
func contentOf(item *tablemeta.Object) any {
	var fields []map[string]any
	var identifiers []int
	item.Get("fields", &fields)
	item.Get("identifier-field-ids", &identifiers)
	return []any{fields, slices.Sorted(slices.Values(identifiers))}
}

func (d *document) choose(kind definitions, id int) error {
	d.layoutChanged = true
	if last, found := d.lastAdded[kind]; found && id == LastAdded {
		id = last
	}
	if d.all(kind)[id] == nil {
		return Invalidf("%s cannot be %d, which is not in %s", kind.chosen, id, kind.list)
	}
	d.Set(kind.chosen, id)
	return nil
}

func (d *document) remove(kind definitions, ids []int) error {
	d.layoutChanged = true
	if chosen := int(d.Long(kind.chosen)); slices.Contains(ids, chosen) {
		return Invalidf("%d is the %s, and cannot be removed", chosen, kind.chosen)
	}
	d.Filter(kind.list, func(item *tablemeta.Object) bool { return !slices.Contains(ids, int(item.Long(kind.id))) })
	return nil
}

// checkLayout refuses a table that Java would not load: one whose default spec or order lacks its columns.
func (d *document) checkLayout() error {
	if !d.layoutChanged {
		return nil
	}
	if d.version() < 2 {
		return Invalidf("icefs changes schemas, specs and sort orders only from format version 2 on")
	}
	chosen := map[definitions]*tablemeta.Object{}
	for _, kind := range []definitions{schemas, specs, sortOrders} {
		chosen[kind] = d.all(kind)[int(d.Long(kind.chosen))]
		if chosen[kind] == nil || !d.Has(kind.chosen) {
			return Invalidf("the table would have no %s", kind.chosen)
		}
	}
	schema, err := model.ParseSchema(tablemeta.JSON(chosen[schemas]))
	if err != nil {
		return err
	}
	for _, kind := range []definitions{specs, sortOrders} {
		var fields []sourcedField
		if !chosen[kind].Get("fields", &fields) {
			return Invalidf("the fields in %s are malformed", kind.list)
		}
		for _, field := range fields {
			if err := field.check(kind, schema); err != nil {
				return err
			}
		}
	}
	return nil
}

// A sourcedField is a field of a partition spec or of a sort order.
type sourcedField struct {
	Name      string `json:"name"`
	Transform string `json:"transform"`
	SourceID  int    `json:"source-id"`
	Direction string `json:"direction"`
	NullOrder string `json:"null-order"`
}

func (f sourcedField) check(kind definitions, schema *model.Schema) error {
	isComplete := f.Name != ""
	if kind == sortOrders {
		isComplete = f.Direction != "" && f.NullOrder != ""
	}
	if !isComplete || f.Transform == "" {
		return Invalidf("a field in %s is incomplete", kind.list)
	}
	if f.Transform != "void" && schema.Type(f.SourceID) == nil {
		return Invalidf("the field %.200q in %s needs column %d, which the current schema lacks", cmp.Or(f.Name, f.Transform), kind.list, f.SourceID)
	}
	return nil
}
