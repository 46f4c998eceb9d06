package parquetrows

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"icefs/internal/format/variant"
)

func (u *unshredder) primitive(field pqarrow.SchemaField) assembler {
	physical := u.leaves.Column(field.ColIndex).PhysicalType()
	return func(dst []byte, column arrow.Array, row int) []byte {
		number := func(first byte, value uint64, width int) []byte {
			return variant.AppendNumber(append(dst, first), value, width)
		}
		switch column := column.(type) {
		case *array.Boolean:
			if column.Value(row) {
				return append(dst, variant.True)
			}
			return append(dst, variant.False)
		case *array.Int8:
			return number(variant.Int8, uint64(column.Value(row)), 1)
		case *array.Int16:
			return number(variant.Int16, uint64(column.Value(row)), 2)
		case *array.Int32:
			return number(variant.Int32, uint64(column.Value(row)), 4)
		case *array.Int64:
			return number(variant.Int64, uint64(column.Value(row)), 8)
		case *array.Float32:
			return number(variant.Float, uint64(math.Float32bits(column.Value(row))), 4)
		case *array.Float64:
			return number(variant.Double, math.Float64bits(column.Value(row)), 8)
		case *array.Decimal128:
			value, scale := column.Value(row), uint64(column.DataType().(arrow.DecimalType).GetScale())
			switch physical {
			case parquet.Types.Int32:
				return variant.AppendNumber(number(variant.Decimal4, scale, 1), value.LowBits(), 4)
			case parquet.Types.Int64:
				return variant.AppendNumber(number(variant.Decimal8, scale, 1), value.LowBits(), 8)
			}
			low := variant.AppendNumber(number(variant.Decimal16, scale, 1), value.LowBits(), 8)
			return variant.AppendNumber(low, uint64(value.HighBits()), 8)
		case *array.Date32:
			return number(variant.Date, uint64(column.Value(row)), 4)
		case *array.Time64:
			if column.DataType().(*arrow.Time64Type).Unit == arrow.Microsecond {
				return number(variant.Time, uint64(column.Value(row)), 8)
			}
		case *array.Timestamp:
			arrowType := column.DataType().(*arrow.TimestampType)
			if first, found := variantTimestamps[timestampKind{arrowType.Unit, arrowType.TimeZone != ""}]; found {
				return number(first, uint64(column.Value(row)), 8)
			}
		case *array.Binary:
			return append(number(variant.Binary, uint64(column.ValueLen(row)), 4), column.Value(row)...)
		case *array.String:
			text := column.Value(row)
			if len(text) < 1<<6 {
				return append(append(dst, byte(len(text))<<2|byte(variant.ShortString)), text...)
			}
			return append(number(variant.String, uint64(len(text)), 4), text...)
		case *extensions.UUIDArray:
			return encodeFixed(append(dst, variant.UUID), column.Storage(), row)
		}
		panic(fmt.Errorf("a variant cannot be shredded as %s", column.DataType()))
	}
}

type timestampKind struct {
	unit  arrow.TimeUnit
	isUTC bool
}

var variantTimestamps = map[timestampKind]byte{
	{arrow.Microsecond, true}: variant.Timestamp, {arrow.Microsecond, false}: variant.LocalTimestamp,
	{arrow.Nanosecond, true}: variant.TimestampNanos, {arrow.Nanosecond, false}: variant.LocalTimestampNanos,
}
