package parquetrows

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/variant"
)

func (t *translator) shreddedPrimitive(field pqarrow.SchemaField) assembler {
	physical := t.leaves.Column(field.ColIndex).PhysicalType()
	return func(dst []byte, _ *variant.Metadata, column arrow.Array, row int) []byte {
		start := func(kind variant.PrimitiveType) []byte { return append(dst, byte(kind)<<2) }
		switch column := column.(type) {
		case *array.Boolean:
			if column.Value(row) {
				return start(variant.PrimitiveBoolTrue)
			}
			return start(variant.PrimitiveBoolFalse)
		case *array.Int8:
			return append(start(variant.PrimitiveInt8), byte(column.Value(row)))
		case *array.Int16:
			return appendLittleEndian(start(variant.PrimitiveInt16), uint64(column.Value(row)), 2)
		case *array.Int32:
			return appendLittleEndian(start(variant.PrimitiveInt32), uint64(column.Value(row)), 4)
		case *array.Int64:
			return appendLittleEndian(start(variant.PrimitiveInt64), uint64(column.Value(row)), 8)
		case *array.Float32:
			return appendLittleEndian(start(variant.PrimitiveFloat), uint64(math.Float32bits(column.Value(row))), 4)
		case *array.Float64:
			return appendLittleEndian(start(variant.PrimitiveDouble), math.Float64bits(column.Value(row)), 8)
		case *array.Decimal128:
			value, scale := column.Value(row), byte(column.DataType().(arrow.DecimalType).GetScale())
			switch physical {
			case parquet.Types.Int32:
				return appendLittleEndian(append(start(variant.PrimitiveDecimal4), scale), value.LowBits(), 4)
			case parquet.Types.Int64:
				return appendLittleEndian(append(start(variant.PrimitiveDecimal8), scale), value.LowBits(), 8)
			}
			low := appendLittleEndian(append(start(variant.PrimitiveDecimal16), scale), value.LowBits(), 8)
			return appendLittleEndian(low, uint64(value.HighBits()), 8)
		case *array.Date32:
			return appendLittleEndian(start(variant.PrimitiveDate), uint64(column.Value(row)), 4)
		case *array.Time64:
			if column.DataType().(*arrow.Time64Type).Unit == arrow.Microsecond {
				return appendLittleEndian(start(variant.PrimitiveTimeMicrosNTZ), uint64(column.Value(row)), 8)
			}
		case *array.Timestamp:
			arrowType := column.DataType().(*arrow.TimestampType)
			if kind, found := variantTimestamps[timestampKind{arrowType.Unit, arrowType.TimeZone != ""}]; found {
				return appendLittleEndian(start(kind), uint64(column.Value(row)), 8)
			}
		case *array.Binary:
			return append(appendLittleEndian(start(variant.PrimitiveBinary), uint64(column.ValueLen(row)), 4), column.Value(row)...)
		case *array.String:
			text := column.Value(row)
			if len(text) < 1<<6 {
				return append(append(dst, byte(len(text))<<2|variantShortString), text...)
			}
			return append(appendLittleEndian(start(variant.PrimitiveString), uint64(len(text)), 4), text...)
		case *extensions.UUIDArray:
			return encodeFixed(start(variant.PrimitiveUUID), column.Storage(), row)
		}
		panic(fmt.Errorf("a variant cannot be shredded as %s", column.DataType()))
	}
}

type timestampKind struct {
	unit  arrow.TimeUnit
	isUTC bool
}

var variantTimestamps = map[timestampKind]variant.PrimitiveType{
	{arrow.Microsecond, true}: variant.PrimitiveTimestampMicros, {arrow.Microsecond, false}: variant.PrimitiveTimestampMicrosNTZ,
	{arrow.Nanosecond, true}: variant.PrimitiveTimestampNanos, {arrow.Nanosecond, false}: variant.PrimitiveTimestampNanosNTZ,
}
