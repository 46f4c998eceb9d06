package info

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
)

// A Column is a top-level column, or a field of a struct, under its dotted name.
type Column struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	// Type is spelt as in the schema, and a nested one as list<T>, map<K, V> or struct. A struct's fields follow it.
	Type     string `json:"type"`
	Required bool   `json:"required"`
}

// A PartitionField is a part of the spec by which new files are partitioned.
type PartitionField struct {
	Name      string `json:"name"`
	Transform string `json:"transform"`
	// Source is the column's name, or its id if the schema lacks it.
	Source string `json:"source"`
}

func (r *Report) addColumns(ctx context.Context, t *table.Table, chosen table.Selection) {
	meta, id := t.Meta(), t.Meta().CurrentSchemaID
	current, err := columnsOf(meta, id)
	r.Partitioning = partitioningOf(meta, current)
	if !chosen.OwnSchema || chosen.SchemaID == nil {
		r.Columns = current
		r.fail(err)
		return
	}
	if chosen.Expired { // its schema may have gone with it
		if meta, err = tablemeta.Load(ctx, t.Source().Store, chosen.MetadataName); err != nil {
			r.fail(err)
			return
		}
	}
	r.Columns, err = columnsOf(meta, *chosen.SchemaID)
	r.fail(err)
}

// maxColumnBytes bounds a schema's dotted names, each of which repeats its parent's.
const maxColumnBytes = 32 << 20

func columnsOf(meta *tablemeta.Metadata, schemaID int) ([]Column, error) {
	columns, left := []Column{}, maxColumnBytes
	var add func(prefix string, parent *column.Type)
	add = func(prefix string, parent *column.Type) {
		for _, t := range parent.Children {
			name := prefix + t.Name
			if left -= len(name); left < 0 {
				return
			}
			if parent.Kind == column.Struct {
				columns = append(columns, Column{t.ID, name, t.String(), t.Required})
			}
			add(name+".", t)
		}
	}
	for _, encoded := range meta.Schemas {
		if row, id, err := column.ParseSchema(encoded); err == nil && id == schemaID {
			add("", row)
			if left < 0 {
				return nil, fault.New(fault.Unsupported, "the names of schema %d take over %d MiB, which is the limit", schemaID, maxColumnBytes>>20)
			}
			return columns, nil
		}
	}
	return nil, fault.New(fault.Corrupt, "the metadata file lacks schema %d, or that is malformed: use an older metadata file", schemaID)
}

// partitioningOf returns nil if the specs are malformed.
func partitioningOf(meta *tablemeta.Metadata, columns []Column) []PartitionField {
	type fields []struct {
		Name, Transform string
		SourceID        int   `json:"source-id"`
		SourceIDs       []int `json:"source-ids"`
	}
	var document struct {
		Chosen    fields `json:"partition-spec"` // format version 1 may have only this
		DefaultID int    `json:"default-spec-id"`
		Specs     []struct {
			ID     int `json:"spec-id"`
			Fields fields
		} `json:"partition-specs"`
	}
	if json.Unmarshal(meta.Raw, &document) != nil {
		return nil
	}
	for _, spec := range slices.Backward(document.Specs) {
		if spec.ID == document.DefaultID {
			document.Chosen = spec.Fields
		}
	}
	names := map[int]string{}
	for _, column := range columns {
		names[column.ID] = column.Name
	}
	partitioning := []PartitionField{}
	for _, field := range document.Chosen {
		if len(field.SourceIDs) == 0 {
			field.SourceIDs = []int{field.SourceID}
		}
		var sources []string
		for _, id := range field.SourceIDs {
			sources = append(sources, cmp.Or(names[id], fmt.Sprint(id)))
		}
		partitioning = append(partitioning, PartitionField{field.Name, field.Transform, strings.Join(sources, ", ")})
	}
	return partitioning
}
