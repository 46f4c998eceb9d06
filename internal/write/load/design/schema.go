package design

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/datafile"
)

const (
	maxPrecision = 38
	// firstReservedID begins the field ids that Iceberg keeps for itself.
	firstReservedID = math.MaxInt32 - 200
	// maxKeptID leaves room for more columns.
	maxKeptID = firstReservedID / 2
)

// A schemaBuilder settles what the files left open.
type schemaBuilder struct {
	owners   map[int]*column.Type
	lastID   int
	names    map[string]bool
	warnings []string
	problems []error
}

// Schema follows the last Add. Every column is optional, as in an engine's CREATE TABLE AS, since later rows may have nulls.
func (c *Columns) Schema() (schema *model.Schema, warnings []string, err error) {
	for _, inFolder := range c.inFolders.Children {
		if childNamed(c.row, inFolder.Name) == nil {
			c.row.Children = append(c.row.Children, inFolder)
		}
	}
	b := &schemaBuilder{owners: map[int]*column.Type{}, names: map[string]bool{}}
	b.settle(c.row, "")
	if b.problems != nil {
		return nil, nil, errors.Join(b.problems...)
	}
	b.number(c.row)
	schema, err = model.ParseSchema(tablemeta.JSON(encode(c.row)))
	return schema, b.warnings, err
}

// settle checks the names beneath parent, gives each a type that engines have, and notes the field ids that the files brought.
func (b *schemaBuilder) settle(parent *column.Type, parentPath string) {
	for _, t := range parent.Children {
		path := pathOf(parentPath, t)
		isLineage := slices.ContainsFunc(datafile.LineageColumns, func(lineage *column.Type) bool { return lineage.Name == path })
		switch {
		case t.Name == "":
			b.problems = append(b.problems, errors.New("a column has no name: give it one, or drop it"))
		case isLineage:
			b.problems = append(b.problems, fmt.Errorf("the column %q has a name that Iceberg keeps for itself: rename or drop it", path))
		case b.names[path]:
			b.problems = append(b.problems, fmt.Errorf("two columns are called %.200q: rename or drop one", path))
		}
		b.names[path] = true
		switch {
		case t.Kind == column.Null:
			t.Kind = column.String
			b.warnings = append(b.warnings, fmt.Sprintf("the column %.200q has only nulls and no type, and becomes a string: cast it in the file if it is to be something else", path))
		case t.Kind == column.Decimal: // the values are checked against this
			t.Precision = min(t.Precision, maxPrecision)
			t.Scale = min(t.Scale, maxPrecision)
		case t.Unit == spell.Nanos:
			b.warnings = append(b.warnings, fmt.Sprintf("the column %.200q has parts of microseconds, and becomes %s, which Spark cannot read: round it in the file if Spark is to read the table", path, t))
		}
		// With its own ids, more files like it can be appended.
		if t.ID >= 0 && t.ID <= maxKeptID && b.owners[t.ID] == nil {
			b.owners[t.ID] = t
			b.lastID = max(b.lastID, t.ID)
		}
		b.settle(t, path)
	}
}

// number gives out the other ids in Java's order.
func (b *schemaBuilder) number(parent *column.Type) {
	for _, t := range parent.Children {
		if b.owners[t.ID] != t {
			b.lastID++
			t.ID = b.lastID
		}
	}
	for _, t := range parent.Children {
		b.number(t)
	}
}

func encode(t *column.Type) any {
	type object = map[string]any
	switch t.Kind {
	case column.List:
		element := t.Children[0]
		return object{"type": "list", "element-id": element.ID, "element": encode(element), "element-required": false}
	case column.Map:
		key, value := t.Children[0], t.Children[1]
		return object{"type": "map", "key-id": key.ID, "key": encode(key), "value-id": value.ID, "value": encode(value), "value-required": false}
	case column.Struct:
		fields := []object{}
		for _, field := range t.Children {
			fields = append(fields, object{"id": field.ID, "name": field.Name, "required": false, "type": encode(field)})
		}
		return object{"type": "struct", "fields": fields}
	}
	return t.String()
}
