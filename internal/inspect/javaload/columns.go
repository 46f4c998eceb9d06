package javaload

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

// A schema indexes the fields of a row, at every depth.
type schema struct {
	byID   map[int64]field
	byName map[string]int64
}

type field struct {
	*column.Type
	// repeated says that it lies in a list or a map, and optional that it or a struct around it may be null.
	repeated, optional bool
}

// checkSchemas returns the current schema, which is nil if the file lacks it or it cannot be indexed.
func (c *checker) checkSchemas(root object) (current *schema) {
	addID := unique[int](c, "schemas have the id")
	hasCurrent := false
	for i, encoded := range c.meta.Schemas {
		parsed, err := model.ParseSchema(encoded)
		if err != nil {
			c.malformed("schemas[%d] is not a schema: %v", i, err)
			continue
		}
		addID(parsed.ID)
		declared := root.child(fmt.Sprintf("schemas[%d]", i), decode(encoded))
		checkType(declared)
		s := c.index(parsed)
		if s != nil {
			c.checkIdentifiers(s, declared)
		}
		if parsed.ID == c.meta.CurrentSchemaID {
			current, hasCurrent = s, true
		}
	}
	if !hasCurrent && len(c.meta.Schemas) > 0 {
		c.contradictory("it lacks its current schema, %d", c.meta.CurrentSchemaID)
	}
	return current
}

func checkType(t object) {
	checkNested := func(parent object, name string) {
		if nested := parent.child(name, parent.members[name]); nested.members != nil {
			checkType(nested)
		}
	}
	t.expect(fields{"type": text})
	switch t.text("type") {
	case "list":
		t.expect(fields{"element-id": integer, "element": anything, "element-required": boolean})
		checkNested(t, "element")
	case "map":
		t.expect(fields{"key-id": integer, "key": anything, "value-id": integer, "value": anything, "value-required": boolean})
		checkNested(t, "key")
		checkNested(t, "value")
	case "struct":
		t.expect(fields{"fields": list})
		for _, f := range t.objects("fields") {
			f.expect(fields{"id": integer, "name": text, "type": anything, "required": boolean, "doc": text | orNull})
			checkNested(f, "type")
		}
	}
}

// index returns nil for a schema whose names are too long to be listed.
func (c *checker) index(parsed *model.Schema) *schema {
	columns, err := parsed.Columns()
	if err != nil {
		return nil
	}
	s := &schema{map[int64]field{}, map[string]int64{}}
	parents := map[*column.Type]field{}
	for _, col := range columns {
		parent := parents[col.Parent]
		f := field{col.Type, parent.repeated || col.Parent.Kind != column.Struct, parent.optional || !col.Type.Required}
		id := int64(f.ID)
		if _, taken := s.byID[id]; taken {
			c.contradictory("two fields of schema %d have the id %d", parsed.ID, id)
		} else if _, taken := s.byName[col.Name]; taken {
			c.contradictory("two fields of schema %d have the name %.100q", parsed.ID, col.Name)
		}
		parents[col.Type], s.byID[id] = f, f
		s.byName[col.Name] = id
	}
	return s
}

func (c *checker) checkIdentifiers(s *schema, declared object) {
	declared.expect(fields{"identifier-field-ids": list | orNull})
	items, _ := declared.members["identifier-field-ids"].([]any)
	for _, item := range items {
		digits, _ := item.(json.Number)
		id, _ := digits.Int64()
		if f, found := s.byID[id]; !found || f.repeated || f.optional || f.Kind >= column.Variant || f.Kind.InFloats() {
			c.contradictory("%s has the identifier field %d, which is not a required primitive, or is a float, or lies in a list or map", declared.path, id)
		}
	}
}

// sourceKinds gives the kinds that a transform takes. Java takes an unknown transform for any.
var sourceKinds = map[string][]column.Kind{
	"bucket":   {column.Int, column.Long, column.Date, column.Time, column.Timestamp, column.Decimal, column.String, column.UUID, column.Binary},
	"truncate": {column.Int, column.Long, column.Decimal, column.String, column.Binary},
	"year":     {column.Date, column.Timestamp}, "month": {column.Date, column.Timestamp}, "day": {column.Date, column.Timestamp},
	"hour": {column.Timestamp},
}

// checkSource checks a field of the default spec or sort order against the current schema.
func (c *checker) checkSource(f object, current *schema) {
	id, hasID := f.number("source-id")
	transform, _, _ := strings.Cut(strings.ToLower(f.text("transform")), "[")
	if current == nil || !hasID || transform == "void" {
		return
	}
	source, found := current.byID[id]
	switch kinds := sourceKinds[transform]; {
	case !found:
		c.contradictory("%s is made from column %d, which the current schema lacks", f.path, id)
	case source.Kind >= column.Variant, kinds != nil && source.Kind != column.Null && !slices.Contains(kinds, source.Kind):
		c.contradictory("%s applies %.40q to column %d, whose type does not allow it", f.path, transform, id)
	}
}

// checkChoice checks the ids of specs or sort orders, and returns the position of the default one, or -1.
func (c *checker) checkChoice(root object, all, idName, chosenName string) (position int) {
	chosen, hasChosen := root.number(chosenName)
	addID := unique[int64](c, all+" have the id")
	position = -1
	for i, item := range root.objects(all) {
		item.expect(fields{idName: integer, "fields": list})
		if id, found := item.number(idName); found {
			addID(id)
			if id == chosen {
				position = i
			}
		}
	}
	if root.has(all) && hasChosen && position < 0 {
		c.malformed("%s is %d, which %s does not have", chosenName, chosen, all)
	}
	return position
}

func (c *checker) checkSpecs(root object, current *schema) {
	chosen := c.checkChoice(root, "partition-specs", "spec-id", "default-spec-id")
	for i, spec := range root.objects("partition-specs") {
		c.checkSpec(spec.objects("fields"), current, i == chosen)
	}
	if !root.has("partition-specs") {
		c.checkSpec(root.objects("partition-spec"), current, true)
	}
}

func (c *checker) checkSpec(partitionFields []object, current *schema, isDefault bool) {
	addName := unique[string](c, "fields of a partition spec have the name")
	for _, f := range partitionFields {
		f.expect(fields{"name": text, "transform": text, "source-id": integer, "field-id": integer | orAbsent})
		addName(f.text("name"))
		if f.has("field-id") != partitionFields[0].has("field-id") {
			c.malformed("only one of %s and %s has a field-id", partitionFields[0].path, f.path)
		}
		if isDefault {
			c.checkSource(f, current)
		}
		if current == nil {
			continue
		}
		id, _ := f.number("source-id")
		source, hasSource := current.byID[id]
		if namesake, found := current.byName[f.text("name")]; found && hasSource && namesake != id {
			c.contradictory("%s is made from column %d, but has the name of column %d", f.path, id, namesake)
		} else if isDefault && source.repeated && f.text("transform") != "void" {
			c.contradictory("%s is made from column %d, which lies in a list or map", f.path, id)
		}
	}
}

func (c *checker) checkSortOrders(root object, current *schema) {
	chosen := c.checkChoice(root, "sort-orders", "order-id", "default-sort-order-id")
	for i, order := range root.objects("sort-orders") {
		sortFields := order.objects("fields")
		if id, found := order.number("order-id"); found && (id == 0) != (len(sortFields) == 0) {
			c.malformed("%s has the id %d, and 0 is the id of the order without fields, and of no other", order.path, id)
		}
		for _, f := range sortFields {
			f.expect(fields{"transform": text, "source-id": integer, "direction": text, "null-order": text})
			f.expectWord("direction", "asc", "desc")
			f.expectWord("null-order", "nulls-first", "nulls-last")
			if i == chosen {
				c.checkSource(f, current)
			}
		}
	}
}
