// Package datafile turns a plain Parquet file into one of a table's data files.
// It checks that the file fits, takes its partition and statistics from its
// rows, and stamps the table's field ids into its footer.
package datafile

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
	"icefs/internal/table/tablemeta"
)

// A Layout is what a table asks of new data files. It is safe for concurrent use.
type Layout struct {
	SchemaID, SpecID int
	// SchemaJSON and SpecJSON, the spec's fields, are as metadata.json has them.
	SchemaJSON, SpecJSON json.RawMessage
	Partition            []PartitionField
	// Row is the struct that each of the table's rows is.
	Row *column.Type

	schema     *iceberg.Schema
	modes      map[int]mode
	limits     map[int]Limit
	usesBrotli bool
}

type transformed struct {
	Name      string `json:"name"`
	Transform string `json:"transform"`
	SourceID  int    `json:"source-id"`
	SourceIDs []int  `json:"source-ids"`
	FieldID   int    `json:"field-id"`
}

type layoutJSON struct {
	SpecID int `json:"default-spec-id"`
	Specs  []struct {
		ID     int             `json:"spec-id"`
		Fields json.RawMessage `json:"fields"`
	} `json:"partition-specs"`
	OrderID int `json:"default-sort-order-id"`
	Orders  []struct {
		ID     int           `json:"order-id"`
		Fields []transformed `json:"fields"`
	} `json:"sort-orders"`
}

// NewLayout reads a table's current schema, partition spec and metrics modes.
func NewLayout(meta *tablemeta.Metadata) (*Layout, error) {
	var document layoutJSON
	if err := json.Unmarshal(meta.Raw, &document); err != nil {
		return nil, err
	}
	l := &Layout{
		SchemaID: meta.CurrentSchemaID, SpecID: document.SpecID, schema: new(iceberg.Schema),
		usesBrotli: meta.Properties["write.parquet.compression-codec"] == "brotli",
	}
	for _, schema := range meta.Schemas {
		var head struct {
			ID int `json:"schema-id"`
		}
		if json.Unmarshal(schema, &head) == nil && head.ID == l.SchemaID {
			l.SchemaJSON = schema
		}
	}
	for _, spec := range document.Specs {
		if spec.ID == l.SpecID {
			l.SpecJSON = spec.Fields
		}
	}
	if l.SchemaJSON == nil || l.SpecJSON == nil {
		return nil, errors.New("it lacks its current schema or its default partition spec")
	}
	var err error
	if l.Row, _, err = column.ParseSchema(l.SchemaJSON); err == nil {
		err = json.Unmarshal(l.SchemaJSON, l.schema)
	}
	if err != nil {
		return nil, fmt.Errorf("its schema: %w", err)
	}
	if err := l.readSpec(); err != nil {
		return nil, fmt.Errorf("its partition spec: %w", err)
	}
	l.limits = map[int]Limit{}
	l.addLimits(l.Row)
	var sortedBy []transformed
	for _, order := range document.Orders {
		if order.ID == document.OrderID {
			sortedBy = order.Fields
		}
	}
	l.modes = metricsModes(l.schema, sortedBy, meta.Properties)
	return l, nil
}
