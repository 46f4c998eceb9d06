package scan

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
)

// A value is one slot of a column.Vector. The zero value is null.
type value struct {
	present bool
	number  int64
	float   float64
	bytes   []byte
	// items are a struct's fields, a list's items, or a map's keys and values in turn.
	items []value
}

func numberValue(n int64) value    { return value{present: true, number: n} }
func floatValue(f float64) value   { return value{present: true, float: f} }
func bytesValue(data []byte) value { return value{present: true, bytes: data} }
func (v value) isNaN() bool        { return math.IsNaN(v.float) }

// valueAt returns a primitive from a vector, whose memory it shares.
func valueAt(kind column.Kind, v *column.Vector, i int) value {
	switch {
	case kind == column.Null || v.IsNull(i):
		return value{}
	case kind.InInts():
		return numberValue(v.Ints[i])
	case kind.InFloats():
		return floatValue(v.Floats[i])
	}
	return bytesValue(v.Bytes[i])
}

// appendTo adds a value to a vector that column.NewVector made.
func (v value) appendTo(vector *column.Vector, t *column.Type) {
	vector.Nulls = append(vector.Nulls, !v.present)
	switch {
	case t.Kind.InInts():
		vector.Ints = append(vector.Ints, v.number)
	case t.Kind.InFloats():
		vector.Floats = append(vector.Floats, v.float)
	case t.Kind.InBytes():
		vector.Bytes = append(vector.Bytes, v.bytes)
	case t.Kind == column.Struct:
		for i, child := range t.Children {
			var member value
			if v.present {
				member = v.items[i]
			}
			member.appendTo(vector.Children[i], child)
		}
	case t.Kind.IsNested():
		if len(vector.Offsets) == 0 {
			vector.Offsets = []int32{0}
		}
		for i, item := range v.items {
			item.appendTo(vector.Children[i%len(t.Children)], t.Children[i%len(t.Children)])
		}
		vector.Offsets = append(vector.Offsets, int32(len(vector.Children[0].Nulls)))
	}
}

// appendJSON spells a value as a row would have it.
func (v value) appendJSON(dst []byte, t *column.Type) ([]byte, error) {
	vector := column.NewVector(t)
	v.appendTo(vector, t)
	return column.JSON(t)(dst, vector, 0)
}

// compare orders two primitives that are not null, as SQL engines do: -0 equals 0, and NaN equals itself and is above all else.
func compare(kind column.Kind, a, b value) int {
	switch {
	case kind.InInts():
		return cmp.Compare(a.number, b.number)
	case kind.InFloats():
		return cmp.Compare(-b.float, -a.float) // cmp puts NaN lowest
	case kind == column.Decimal:
		return compareDecimals(shortest(a.bytes), shortest(b.bytes))
	}
	return bytes.Compare(a.bytes, b.bytes)
}

// shortest removes the bytes of a two's complement number that only repeat its sign.
func shortest(number []byte) []byte {
	if len(number) == 0 {
		return []byte{0}
	}
	for len(number) > 1 && number[0] == byte(int8(number[1])>>7) {
		number = number[1:]
	}
	return number
}

func compareDecimals(a, b []byte) int {
	signedLength := func(number []byte) int { return len(number) * int(int8(number[0])>>7|1) }
	return cmp.Or(cmp.Compare(signedLength(a), signedLength(b)), bytes.Compare(a, b))
}

// appendKey appends bytes that are equal only for equal primitives. As in Java, -0 is not 0.
func (v value) appendKey(dst []byte, kind column.Kind) []byte {
	switch {
	case !v.present:
		return append(dst, 0)
	case kind.InInts():
		return binary.AppendVarint(append(dst, 1), v.number)
	case v.isNaN():
		return append(dst, 2)
	case kind.InFloats():
		return binary.LittleEndian.AppendUint64(append(dst, 1), math.Float64bits(v.float))
	case kind == column.Decimal:
		v.bytes = shortest(v.bytes)
	}
	return append(binary.AppendUvarint(append(dst, 1), uint64(len(v.bytes))), v.bytes...)
}

const secondsPerDay = 24 * 60 * 60

// decode reads Iceberg's binary form of a primitive. What was written before a promotion keeps its shorter form.
// It returns null for nil, and for bytes that do not fit the type.
func decode(t *column.Type, data []byte) value {
	switch kind, size := t.Kind, len(data); {
	case data == nil:
	case kind == column.Boolean && size == 1:
		return numberValue(int64(min(data[0], 1)))
	case kind == column.Timestamp && size == 4:
		if ticks, fits := multiply(spell.LittleEndian(data), secondsPerDay*int64(t.Unit)); fits {
			return numberValue(ticks)
		}
	case kind.InInts() && (size == 4 || size == 8):
		return numberValue(spell.LittleEndian(data))
	case kind.InFloats() && size == 4:
		return floatValue(float64(math.Float32frombits(binary.LittleEndian.Uint32(data))))
	case kind.InFloats() && size == 8:
		return floatValue(math.Float64frombits(binary.LittleEndian.Uint64(data)))
	case kind == column.UUID && size != 16: // some writers give a partition's as text
		parsed, _ := parseValue(t, string(data), nil)
		return parsed
	case kind.InBytes() && kind != column.Variant && (size > 0 || kind != column.Decimal):
		return bytesValue(data)
	}
	return value{}
}

func multiply(n, factor int64) (product int64, fits bool) {
	return n * factor, n <= math.MaxInt64/factor && n >= math.MinInt64/factor
}
