package jsonview

import (
	"math"
	"strconv"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/table/model"
)

// A namedColumn is what it takes to show the counts and bounds of a column or a partition field.
type namedColumn struct {
	quotedName string
	bound      boundFormat
}

func newColumn(name string, bound boundFormat) namedColumn {
	return namedColumn{string(spell.String(nil, []byte(name))), bound}
}

var reservedColumns = []*column.Type{
	{ID: math.MaxInt32 - 101, Name: "file_path", Kind: column.String},
	{ID: math.MaxInt32 - 102, Name: "pos", Kind: column.Long},
	{ID: math.MaxInt32 - 103, Name: "row", Kind: column.Struct},
	{ID: math.MaxInt32 - 107, Name: "_row_id", Kind: column.Long},
	{ID: math.MaxInt32 - 108, Name: "_last_updated_sequence_number", Kind: column.Long},
}

// columns finds columns in a manifest's own schema, then in the table's.
type columns struct {
	// model is called only when it is needed, which it seldom is for a manifest.
	model       func() *model.Model
	schemasRead int
	known       map[int]namedColumn
	taken       map[string]bool
	specs       map[int][]namedColumn
}

func newColumns(ownSchema []byte, tableModel func() *model.Model) *columns {
	c := &columns{model: tableModel, known: map[int]namedColumn{}, taken: map[string]bool{}, specs: map[int][]namedColumn{}}
	for _, t := range reservedColumns {
		c.known[t.ID] = newColumn(t.Name, boundFormatOf(t))
	}
	if schema, err := model.ParseSchema(ownSchema); err == nil {
		c.add(schema)
	}
	return c
}

// byID names an unknown column by its id.
func (c *columns) byID(id int) namedColumn {
	for {
		if known, found := c.known[id]; found {
			return known
		}
		unread := c.model().Schemas()[c.schemasRead:]
		if len(unread) == 0 {
			return newColumn(strconv.Itoa(id), spell.Hex)
		}
		c.add(unread[0])
		c.schemasRead++
	}
}

func (c *columns) add(schema *model.Schema) {
	all, _ := schema.Columns() // those past the limit on names go by their ids
	for _, each := range all {
		id := each.Type.ID
		if _, isKnown := c.known[id]; isKnown {
			continue
		}
		name := each.Name
		if c.taken[name] { // a dropped column, whose name another has now
			name += "#" + strconv.Itoa(id)
		}
		c.known[id] = newColumn(name, boundFormatOf(each.Type))
		c.taken[each.Name] = true
	}
}

// partitionFields returns the fields of a partition spec, or nil if the table has lost it.
func (c *columns) partitionFields(specID int) []namedColumn {
	if spec := c.model().Spec(specID); spec != nil && c.specs[specID] == nil {
		for _, field := range spec.Fields {
			c.specs[specID] = append(c.specs[specID], newColumn(field.Name, c.resultFormat(field)))
		}
	}
	return c.specs[specID]
}

func (c *columns) resultFormat(field *model.PartitionField) boundFormat {
	switch field.Transform.Kind {
	case column.Day:
		return boundFormatOf(&column.Type{Kind: column.Date})
	case column.Identity, column.Truncate, column.Void:
		return c.byID(field.SourceID).bound
	}
	return boundFormatOf(field.Result)
}
