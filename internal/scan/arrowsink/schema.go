package arrowsink

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
)

// Schema returns the schema of a row's records.
func Schema(row *column.Type) *arrow.Schema { return arrow.NewSchema(fieldsOf(row), nil) }

func fieldsOf(parent *column.Type) (fields []arrow.Field) {
	for _, t := range parent.Children {
		fields = append(fields, arrow.Field{
			Name: t.Name, Type: typeOf(t), Nullable: !t.Required,
			Metadata: arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(t.ID)}),
		})
	}
	return fields
}

var plainTypes = map[column.Kind]arrow.DataType{
	column.Null: arrow.Null, column.Boolean: arrow.FixedWidthTypes.Boolean,
	column.Int: arrow.PrimitiveTypes.Int32, column.Long: arrow.PrimitiveTypes.Int64,
	column.Float: arrow.PrimitiveTypes.Float32, column.Double: arrow.PrimitiveTypes.Float64,
	column.Date: arrow.FixedWidthTypes.Date32, column.Time: arrow.FixedWidthTypes.Time64us,
	column.String: arrow.BinaryTypes.String, column.Binary: arrow.BinaryTypes.Binary,
}

func typeOf(t *column.Type) arrow.DataType {
	switch t.Kind {
	case column.Timestamp:
		timestamp := &arrow.TimestampType{Unit: arrow.Microsecond}
		if t.Unit == spell.Nanos {
			timestamp.Unit = arrow.Nanosecond
		}
		if t.Zoned {
			timestamp.TimeZone = "UTC"
		}
		return timestamp
	case column.Decimal:
		return &arrow.Decimal128Type{Precision: int32(t.Precision), Scale: int32(t.Scale)}
	case column.Binary:
		if t.Size > 0 {
			return &arrow.FixedSizeBinaryType{ByteWidth: t.Size}
		}
	case column.UUID:
		return extensions.NewUUIDType()
	case column.Variant:
		return extensions.NewDefaultVariantType()
	case column.Struct:
		return arrow.StructOf(fieldsOf(t)...)
	case column.List:
		return arrow.ListOfField(fieldsOf(t)[0])
	case column.Map:
		fields := fieldsOf(t)
		return arrow.MapOfFields(fields[0], fields[1])
	}
	return plainTypes[t.Kind]
}
