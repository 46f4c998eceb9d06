package datafile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
)

// A value is any primitive, in a form that sorts as Iceberg sorts its type.
// Unlike an iceberg.Literal, it costs no allocation.
type value struct {
	number int64
	low    uint64 // a decimal's lower half
	bytes  []byte // may be borrowed from a batch
	isNaN  bool
}

func (v value) compare(other value) int {
	if v.number != other.number {
		return cmp.Compare(v.number, other.number)
	} else if v.low != other.low {
		return cmp.Compare(v.low, other.low)
	}
	return bytes.Compare(v.bytes, other.bytes)
}

// keep makes v a copy of other, in v's own memory.
func (v *value) keep(other value) {
	other.bytes = append(v.bytes[:0], other.bytes...)
	*v = other
}

func (v value) appendKey(key []byte) []byte {
	key = binary.AppendUvarint(binary.AppendVarint(key, v.number), v.low)
	return append(binary.AppendUvarint(key, uint64(len(v.bytes))), v.bytes...)
}

// flip turns a float's bits into an integer of the same order, with -0 before 0, and back.
func flip(bits int64) int64 { return bits ^ bits>>63&math.MaxInt64 }

func floatValue(f float64) value {
	if math.IsNaN(f) {
		return value{number: int64(math.Float64bits(math.NaN())), isNaN: true}
	}
	return value{number: flip(int64(math.Float64bits(f)))}
}

func boolValue(b bool) value {
	if b {
		return value{number: 1}
	}
	return value{}
}

func decimalValue(d decimal128.Num) value { return value{number: d.HighBits(), low: d.LowBits()} }

// valueAt returns a primitive that is not null.
func valueAt(kind column.Kind, v *column.Vector, row int) value {
	switch {
	case kind.InInts():
		return value{number: v.Ints[row]}
	case kind.InFloats():
		return floatValue(v.Floats[row])
	case kind == column.Decimal:
		var n value
		for i, b := range v.Bytes[row] {
			if i == 0 {
				n.number = int64(int8(b) >> 7)
				n.low = uint64(n.number)
			}
			n.number, n.low = n.number<<8|int64(n.low>>56), n.low<<8|uint64(b)
		}
		return n
	}
	return value{bytes: v.Bytes[row]}
}

// literal returns v as a value of the table's type, or nil if that has no order.
func (v value) literal(t iceberg.Type) iceberg.Literal {
	float := math.Float64frombits(uint64(flip(v.number)))
	switch t := t.(type) {
	case iceberg.BooleanType:
		return iceberg.BoolLiteral(v.number != 0)
	case iceberg.Int32Type:
		return iceberg.Int32Literal(v.number)
	case iceberg.Int64Type:
		return iceberg.Int64Literal(v.number)
	case iceberg.DateType:
		return iceberg.DateLiteral(v.number)
	case iceberg.TimeType:
		return iceberg.TimeLiteral(v.number)
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.TimestampLiteral(v.number)
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return iceberg.TimestampNsLiteral(v.number)
	case iceberg.Float32Type:
		return iceberg.Float32Literal(float)
	case iceberg.Float64Type:
		return iceberg.Float64Literal(float)
	case iceberg.DecimalType:
		return iceberg.DecimalLiteral{Val: decimal128.New(v.number, v.low), Scale: t.Scale()}
	case iceberg.StringType:
		return iceberg.StringLiteral(v.bytes)
	case iceberg.BinaryType:
		return iceberg.BinaryLiteral(append([]byte{}, v.bytes...))
	case iceberg.FixedType:
		return iceberg.FixedLiteral(append([]byte{}, v.bytes...))
	case iceberg.UUIDType:
		return iceberg.UUIDLiteral(v.bytes)
	}
	return nil
}

// valueOf undoes literal.
func valueOf(literal iceberg.Literal) value {
	switch l := literal.(type) {
	case iceberg.BoolLiteral:
		return boolValue(bool(l))
	case iceberg.Int32Literal:
		return value{number: int64(l)}
	case iceberg.Int64Literal:
		return value{number: int64(l)}
	case iceberg.DateLiteral:
		return value{number: int64(l)}
	case iceberg.TimeLiteral:
		return value{number: int64(l)}
	case iceberg.TimestampLiteral:
		return value{number: int64(l)}
	case iceberg.TimestampNsLiteral:
		return value{number: int64(l)}
	case iceberg.Float32Literal:
		return floatValue(float64(l))
	case iceberg.Float64Literal:
		return floatValue(float64(l))
	case iceberg.DecimalLiteral:
		return decimalValue(l.Val)
	}
	return value{bytes: Encode(literal)}
}

// Encode returns a value in Iceberg's binary form, which is nil only for null.
func Encode(literal iceberg.Literal) []byte {
	if literal == nil {
		return nil
	}
	data, _ := literal.MarshalBinary() // no primitive fails
	return append([]byte{}, data...)
}
