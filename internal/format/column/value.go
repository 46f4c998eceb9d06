package column

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"sync/atomic"

	"icefs/internal/format/spell"
)

// A Value is one slot of a Vector. The zero value is null.
type Value struct {
	Present bool
	Int     int64
	Float   float64
	Bytes   []byte
	// Items are a struct's fields, a list's items, or a map's keys and values in turn.
	Items []Value
}

// IntValue returns a value of a kind that is held in Ints.
func IntValue(n int64) Value { return Value{Present: true, Int: n} }

func floatValue(f float64) Value { return Value{Present: true, Float: f} }

// BytesValue returns a value of a kind that is held in Bytes.
func BytesValue(data []byte) Value { return Value{Present: true, Bytes: data} }

// IsNaN reports whether v is a float that is not a number.
func (v Value) IsNaN() bool { return math.IsNaN(v.Float) }

// ValueAt returns a primitive from a vector, whose memory it shares.
func ValueAt(kind Kind, v *Vector, i int) Value {
	switch {
	case kind == Null || v.IsNull(i):
		return Value{}
	case kind.InInts():
		return IntValue(v.Ints[i])
	case kind.InFloats():
		return floatValue(v.Floats[i])
	}
	return BytesValue(v.Bytes[i])
}

// AppendTo adds a value to a vector that NewVector made.
func (v Value) AppendTo(vector *Vector, t *Type) {
	vector.Nulls = append(vector.Nulls, !v.Present)
	switch {
	case t.Kind.InInts():
		vector.Ints = append(vector.Ints, v.Int)
	case t.Kind.InFloats():
		vector.Floats = append(vector.Floats, v.Float)
	case t.Kind.InBytes():
		vector.Bytes = append(vector.Bytes, v.Bytes)
	case t.Kind == Struct:
		for i, child := range t.Children {
			var member Value
			if v.Present {
				member = v.Items[i]
			}
			member.AppendTo(vector.Children[i], child)
		}
	case t.Kind.IsNested():
		if len(vector.Offsets) == 0 {
			vector.Offsets = []int32{0}
		}
		for i, item := range v.Items {
			item.AppendTo(vector.Children[i%len(t.Children)], t.Children[i%len(t.Children)])
		}
		vector.Offsets = append(vector.Offsets, int32(len(vector.Children[0].Nulls)))
	}
}

// AppendJSON spells a value as a row would have it.
func (v Value) AppendJSON(dst []byte, t *Type) ([]byte, error) {
	vector := NewVector(t)
	v.AppendTo(vector, t)
	return JSON(t)(dst, vector, 0)
}

// Compare orders two primitives that are not null, as SQL engines do: -0 equals 0, and NaN equals itself and is above all else.
func Compare(kind Kind, a, b Value) int {
	switch {
	case kind.InInts():
		return cmp.Compare(a.Int, b.Int)
	case kind.InFloats():
		return cmp.Compare(-b.Float, -a.Float) // cmp puts NaN lowest
	case kind == Decimal:
		return CompareDecimals(a.Bytes, b.Bytes)
	}
	return bytes.Compare(a.Bytes, b.Bytes)
}

// Shortest removes the bytes of a two's complement number that only repeat its sign.
func Shortest(number []byte) []byte {
	if len(number) == 0 {
		return []byte{0}
	}
	for len(number) > 1 && number[0] == byte(int8(number[1])>>7) {
		number = number[1:]
	}
	return number
}

// CompareDecimals orders two numbers of one scale.
func CompareDecimals(a, b []byte) int {
	a, b = Shortest(a), Shortest(b)
	signedLength := func(number []byte) int { return len(number) * int(int8(number[0])>>7|1) }
	return cmp.Or(cmp.Compare(signedLength(a), signedLength(b)), bytes.Compare(a, b))
}

// AppendKey appends bytes that are equal only for equal primitives. As in Java, -0 is not 0.
func (v Value) AppendKey(dst []byte, kind Kind) []byte {
	switch {
	case !v.Present:
		return append(dst, 0)
	case kind.InInts():
		return binary.AppendVarint(append(dst, 1), v.Int)
	case v.IsNaN():
		return append(dst, 2)
	case kind.InFloats():
		return binary.LittleEndian.AppendUint64(append(dst, 1), math.Float64bits(v.Float))
	case kind == Decimal:
		v.Bytes = Shortest(v.Bytes)
	}
	return append(binary.AppendUvarint(append(dst, 1), uint64(len(v.Bytes))), v.Bytes...)
}

// Decode reads Iceberg's binary form of a primitive. What was written before a promotion keeps its shorter form.
// It returns null for nil, and for bytes that do not fit the type.
func Decode(t *Type, data []byte) Value {
	switch kind, size := t.Kind, len(data); {
	case data == nil:
	case kind == Boolean && size == 1:
		return IntValue(int64(min(data[0], 1)))
	case kind == Timestamp && size == 4:
		if ticks, fits := Multiply(spell.LittleEndian(data), spell.SecondsPerDay*int64(t.Unit)); fits {
			return IntValue(ticks)
		}
	case kind.InInts() && (size == 4 || size == 8):
		return IntValue(spell.LittleEndian(data))
	case kind.InFloats() && size == 4:
		return floatValue(float64(math.Float32frombits(binary.LittleEndian.Uint32(data))))
	case kind.InFloats() && size == 8:
		return floatValue(math.Float64frombits(binary.LittleEndian.Uint64(data)))
	case kind == UUID && size != 16: // some writers give a partition's as text
		parsed, _ := ParseValue(t, string(data), nil)
		return parsed
	case kind.InBytes() && kind != Variant && (size > 0 || kind != Decimal):
		return BytesValue(data)
	}
	return Value{}
}

// Encode undoes Decode. The result is nil only for null, and shares no memory with v.
func Encode(t *Type, v Value) []byte {
	if v.IsNaN() {
		v.Float = math.Float64frombits(0x7FF8 << 48) // the only one that Java writes
	}
	switch kind := t.Kind; {
	case !v.Present:
		return nil
	case kind == Boolean:
		return []byte{byte(v.Int)}
	case kind == Int || kind == Date:
		return binary.LittleEndian.AppendUint32(nil, uint32(v.Int))
	case kind.InInts():
		return binary.LittleEndian.AppendUint64(nil, uint64(v.Int))
	case kind == Float:
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(v.Float)))
	case kind == Double:
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(v.Float))
	case kind == Decimal:
		return bytes.Clone(Shortest(v.Bytes))
	}
	return append([]byte{}, v.Bytes...)
}

// Multiply takes a positive factor.
func Multiply(n, factor int64) (product int64, fits bool) {
	return n * factor, n <= math.MaxInt64/factor && n >= math.MinInt64/factor
}

// Constant returns a function that gives a vector of at least so many copies of v. It is safe for concurrent use.
func Constant(t *Type, v Value) func(count int) *Vector {
	var longest atomic.Pointer[Vector]
	return func(count int) *Vector {
		vector := longest.Load()
		if vector == nil || len(vector.Nulls) < count {
			vector = NewVector(t)
			for range count {
				v.AppendTo(vector, t)
			}
			longest.Store(vector)
		}
		return vector
	}
}

// DecimalSize returns how many bytes hold any number of a Decimal's precision, with its sign.
func (t *Type) DecimalSize() int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Precision)), nil).BitLen()/8 + 1
}

// Unscaled returns a decimal's digits as a whole number.
func Unscaled(decimal []byte) *big.Int {
	n := new(big.Int).SetBytes(decimal)
	if len(decimal) > 0 && int8(decimal[0]) < 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(decimal))))
	}
	return n
}

// DecimalValue undoes Unscaled.
func DecimalValue(unscaled *big.Int) Value {
	size := unscaled.BitLen()/8 + 1
	complement := new(big.Int).Mod(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	return BytesValue(Shortest(complement.FillBytes(make([]byte, size))))
}
