package parquetrows

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/avrofile"
)

func (t *translator) primitive(arrowType arrow.DataType, leaf *schema.Column) (any, encoder) {
	switch arrowType.ID() {
	case arrow.NULL:
		return "null", func(dst []byte, _ arrow.Array, _ int) []byte { return dst }
	case arrow.BOOL:
		return "boolean", encodeBoolean
	case arrow.INT8:
		return "int", encodeInteger[int8, *array.Int8]
	case arrow.UINT8:
		return "int", encodeInteger[uint8, *array.Uint8]
	case arrow.INT16:
		return "int", encodeInteger[int16, *array.Int16]
	case arrow.UINT16:
		return "int", encodeInteger[uint16, *array.Uint16]
	case arrow.INT32:
		return "int", encodeInteger[int32, *array.Int32]
	case arrow.UINT32:
		return "long", encodeInteger[uint32, *array.Uint32]
	case arrow.INT64:
		return "long", encodeInteger[int64, *array.Int64]
	case arrow.UINT64:
		return t.decimal(20, 0)
	case arrow.DECIMAL128, arrow.DECIMAL256:
		decimal := arrowType.(arrow.DecimalType)
		return t.decimal(decimal.GetPrecision(), decimal.GetScale())
	case arrow.FLOAT16:
		return "float", func(dst []byte, column arrow.Array, row int) []byte {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(column.(*array.Float16).Value(row).Float32()))
		}
	case arrow.FLOAT32:
		return "float", func(dst []byte, column arrow.Array, row int) []byte {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(column.(*array.Float32).Value(row)))
		}
	case arrow.FLOAT64:
		return "double", func(dst []byte, column arrow.Array, row int) []byte {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(column.(*array.Float64).Value(row)))
		}
	case arrow.STRING:
		return "string", func(dst []byte, column arrow.Array, row int) []byte {
			return avrofile.AppendBytes(dst, column.(*array.String).Value(row))
		}
	case arrow.BINARY:
		return "bytes", func(dst []byte, column arrow.Array, row int) []byte {
			return avrofile.AppendBytes(dst, column.(*array.Binary).Value(row))
		}
	case arrow.FIXED_SIZE_BINARY:
		return t.fixed(fmt.Sprint("fixed_", leaf.TypeLength()), object{"size": leaf.TypeLength()}), encodeFixed
	case arrow.EXTENSION:
		if leaf.LogicalType().Equals(schema.UUIDLogicalType{}) {
			return t.fixed("uuid_fixed", object{"size": 16, "logicalType": "uuid"}), func(dst []byte, column arrow.Array, row int) []byte {
				return encodeFixed(dst, column.(array.ExtensionArray).Storage(), row)
			}
		}
	case arrow.DATE32:
		return object{"type": "int", "logicalType": "date"}, encodeInteger[arrow.Date32, *array.Date32]
	case arrow.TIME32:
		return object{"type": "long", "logicalType": "time-micros"}, func(dst []byte, column arrow.Array, row int) []byte {
			return avrofile.AppendLong(dst, 1000*int64(column.(*array.Time32).Value(row)))
		}
	case arrow.TIME64:
		logical := "time-micros"
		if arrowType.(*arrow.Time64Type).Unit == arrow.Nanosecond {
			logical = "time-nanos" // not in Avro, whose readers then give the number; rounding would lose digits
		}
		return object{"type": "long", "logicalType": logical}, encodeInteger[arrow.Time64, *array.Time64]
	case arrow.TIMESTAMP:
		return timestamp(leaf.LogicalType().(schema.TimestampLogicalType)), encodeInteger[arrow.Timestamp, *array.Timestamp]
	}
	panic(fmt.Errorf("the type %s has no Avro form", arrowType))
}

// fixed defines a fixed type at its first use, and names it after that.
func (t *translator) fixed(name string, definition object) any {
	if defined, found := t.fixeds[name]; found {
		return defined
	}
	t.fixeds[name] = t.types.claim(name)
	definition["type"], definition["name"] = "fixed", t.fixeds[name]
	return definition
}

// timestamp keeps the unit, since far milliseconds do not fit in microseconds.
func timestamp(logical schema.TimestampLogicalType) object {
	unit := map[schema.TimeUnitType]string{schema.TimeUnitMillis: "millis", schema.TimeUnitMicros: "micros", schema.TimeUnitNanos: "nanos"}[logical.TimeUnit()]
	return object{"type": "long", "logicalType": "timestamp-" + unit, "adjust-to-utc": logical.IsAdjustedToUTC()}
}

// encodeINT96 takes the nanoseconds of a day and its Julian number. For the
// farthest years Spark lets these overflow, and the sum here overflows back.
func encodeINT96(dst []byte, column arrow.Array, row int) []byte {
	const julianEpoch, microsPerDay = 2440588, 24 * 60 * 60 * 1000 * 1000
	value := column.(*array.FixedSizeBinary).Value(row)
	nanos, day := int64(binary.LittleEndian.Uint64(value)), int64(int32(binary.LittleEndian.Uint32(value[8:])))
	return avrofile.AppendLong(dst, (day-julianEpoch)*microsPerDay+nanos/1000)
}

func (t *translator) decimal(precision, scale int32) (any, encoder) {
	if precision > decimal256.MaxPrecision {
		panic(fmt.Errorf("a decimal has %d digits, and the limit is %d", precision, decimal256.MaxPrecision))
	}
	size := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(precision)), nil).BitLen()/8 + 1 // with a sign bit
	definition := object{"size": size, "logicalType": "decimal", "precision": precision, "scale": scale}
	return t.fixed(fmt.Sprintf("decimal_%d_%d", precision, scale), definition), func(dst []byte, column arrow.Array, row int) []byte {
		var value decimal256.Num
		switch column := column.(type) {
		case *array.Decimal128:
			value = decimal256.FromDecimal128(column.Value(row))
		case *array.Uint64:
			value = decimal256.FromU64(column.Value(row))
		default:
			value = column.(*array.Decimal256).Value(row)
		}
		var wide [32]byte
		for i, word := range value.Array() {
			binary.BigEndian.PutUint64(wide[24-8*i:], word)
		}
		kept := wide[len(wide)-size:]
		for _, dropped := range wide[:len(wide)-size] {
			if dropped != byte(int8(kept[0])>>7) {
				panic(fmt.Errorf("a decimal has more than its column's %d digits", precision))
			}
		}
		return append(dst, kept...)
	}
}

type integer interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64
}

func encodeInteger[T integer, A interface{ Value(int) T }](dst []byte, column arrow.Array, row int) []byte {
	return avrofile.AppendLong(dst, int64(column.(A).Value(row)))
}

func encodeBoolean(dst []byte, column arrow.Array, row int) []byte {
	if column.(*array.Boolean).Value(row) {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func encodeFixed(dst []byte, column arrow.Array, row int) []byte {
	return append(dst, column.(*array.FixedSizeBinary).Value(row)...)
}
