// Package datafile writes a table's new data files from batches of rows, and describes them for a manifest.
//
// Files have the table's codec if that is snappy, gzip or none, and otherwise zstd. A file ends when its rows,
// before compression, reach write.target-file-size-bytes, and a row group at write.parquet.row-group-size-bytes
// (64 MiB if unset). Variant and geometry columns get no bounds, nor do UUIDs that Java and the specification
// would order differently. A partition's folder name is cut to 255 bytes, and the manifest has the whole value.
package datafile

import (
	"errors"
	"fmt"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquetrows"
	"icefs/internal/table/model"
)

// A Layout is what a table asks of new data files. It is safe for concurrent use.
type Layout struct {
	Schema *model.Schema
	Spec   *model.Spec
	// Row is the type of the batches that are written: the schema's, and then any lineage columns.
	Row *column.Type
	// Partition has the spec's fields, with the types that they have in this schema.
	Partition []manifest.PartitionField

	sources    []source
	stored     *parquetrows.Schema
	properties map[string]string
	modes      map[int]mode
	limits     map[int]Limit
}

// LineageColumns keep the identity of rows that are written again.
var LineageColumns = []*column.Type{
	{Kind: column.Long, ID: manifest.RowIDColumn, Name: "_row_id"},
	{Kind: column.Long, ID: manifest.LastUpdatedColumn, Name: "_last_updated_sequence_number"},
}

// CurrentLayout returns the layout of a table's current schema and default partition spec.
func CurrentLayout(m *model.Model, properties map[string]string) (*Layout, error) {
	schema, err := m.Current()
	if err != nil {
		return nil, err
	}
	if m.DefaultSpec() == nil {
		return nil, errors.New("it lacks its default partition spec")
	}
	return NewLayout(schema, m.DefaultSpec(), m.SortOrder(), properties)
}

// NewLayout takes any of a table's schemas and specs. Rows are not sorted: sortedBy only gives columns bounds.
// Each row has the extra columns after the schema's.
func NewLayout(schema *model.Schema, spec *model.Spec, sortedBy []model.SortField, properties map[string]string, extra ...*column.Type) (*Layout, error) {
	l := &Layout{Schema: schema, Spec: spec, properties: properties, limits: map[int]Limit{}}
	l.Row = model.RowOf(slices.Concat(schema.Row.Children, extra)...)
	if err := l.checkSchema(); err != nil {
		return nil, fmt.Errorf("its schema: %w", err)
	}
	for _, field := range spec.Fields {
		if err := l.addPartitionField(field); err != nil {
			return nil, fmt.Errorf("its partition spec: %w", err)
		}
	}
	l.addLimits(l.Row)
	l.modes = metricsModes(schema, l.Row, sortedBy, properties)
	return l, nil
}

func (l *Layout) checkSchema() error {
	columns, err := l.Schema.Columns()
	if err != nil {
		return err
	}
	for _, c := range columns {
		if c.Type.IsTooNew() {
			return fmt.Errorf("icefs cannot write the column %.200q, which is %.200q: write with an engine", c.Name, c.Type.Declared)
		}
	}
	l.stored, err = parquetrows.NewSchema(l.Row)
	return err
}
