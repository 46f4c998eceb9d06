package info

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// A Column is a top-level column, or a field of a struct, under its dotted name.
type Column struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	// Type is spelt as in the schema, and a nested one as list<T>, map<K, V> or struct. A struct's fields follow it.
	Type     string `json:"type"`
	Required bool   `json:"required"`
	// FormerNames are those that it had before, the latest first.
	FormerNames []string `json:"former_names"`
}

// A PartitionField is a part of the spec by which new files are partitioned.
type PartitionField struct {
	Name      string `json:"name"`
	Transform string `json:"transform"`
	// Source is the column's name, or its id if the schema lacks it.
	Source string `json:"source"`
}

func (r *Report) addColumns(ctx context.Context, t *table.Table, chosen table.Selection) {
	m := t.Model()
	current, err := columnsOf(m, t.Meta().CurrentSchemaID)
	r.Partitioning = partitioningOf(m.DefaultSpec(), current)
	if !chosen.OwnSchema || chosen.SchemaID == nil {
		r.Columns = current
		r.fail(err)
		return
	}
	if chosen.Expired { // its schema may have gone with it
		older, err := tablemeta.Load(ctx, t.Source().Store, chosen.MetadataName)
		if err != nil {
			r.fail(err)
			return
		}
		m = model.New(older)
	}
	r.Columns, err = columnsOf(m, *chosen.SchemaID)
	r.fail(err)
}

func columnsOf(m *model.Model, schemaID int) ([]Column, error) {
	schema := m.Schema(schemaID)
	if schema == nil {
		return nil, fault.New(fault.Corrupt, "the metadata file lacks schema %d, or that is malformed: use an older metadata file", schemaID)
	}
	all, err := schema.Columns()
	if err != nil {
		return nil, err
	}
	columns := []Column{}
	for _, c := range all {
		if c.Parent.Kind == column.Struct {
			columns = append(columns, Column{c.Type.ID, c.Name, c.Type.String(), c.Type.Required, formerNames(m, c)})
		}
	}
	return columns, nil
}

func formerNames(m *model.Model, c model.Column) []string {
	former := []string{}
	parent := strings.TrimSuffix(c.Name, c.Type.Name)
	names := m.Field(c.Type.ID).Names
	for _, name := range names[slices.Index(names, c.Type.Name)+1:] {
		former = append(former, parent+name)
	}
	return former
}

// partitioningOf returns nil if the table lacks its spec, or that is malformed.
func partitioningOf(spec *model.Spec, columns []Column) []PartitionField {
	if spec == nil {
		return nil
	}
	names := map[int]string{}
	for _, column := range columns {
		names[column.ID] = column.Name
	}
	partitioning := []PartitionField{}
	for _, field := range spec.Fields {
		var sources []string
		for _, id := range field.SourceIDs {
			sources = append(sources, cmp.Or(names[id], fmt.Sprint(id)))
		}
		partitioning = append(partitioning, PartitionField{field.Name, field.Declared, strings.Join(sources, ", ")})
	}
	return partitioning
}
