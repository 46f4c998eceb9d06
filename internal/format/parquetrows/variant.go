package parquetrows

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
)

// An unshredder puts the values of one variant column together. arrow-go's own refuses what DuckDB writes,
// and lays out an object differently on every run. It panics at a value that makes no sense, and so runs under guard.
type unshredder struct {
	// metadata is the last row's, which most rows repeat. ids gives each of its keys' position, once that is asked for.
	metadata []byte
	keys     variant.Dictionary
	ids      map[string]int

	joined  []byte // the batch's values
	ends    []int
	memory  *budget
	charged int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fill sets the Bytes of v from the struct that holds its parts, and returns their size.
func (u *unshredder) fill(v *column.Vector, f *field, parts *column.Vector, length int) int {
	metadata := parts.Children[f.child("metadata").Position]
	u.joined, u.ends = u.joined[:0], u.ends[:0]
	for row := range length {
		if !parts.IsNull(row) {
			if u.metadata == nil || !bytes.Equal(u.metadata, metadata.Bytes[row]) {
				u.metadata, u.ids = bytes.Clone(metadata.Bytes[row]), nil
				u.keys = must(variant.ParseMetadata(u.metadata))
			}
			u.joined = u.groupOrNull(u.keys.Append(u.joined), f, parts, row)
			u.memory.raise(&u.charged, cap(u.joined))
		}
		u.ends = append(u.ends, len(u.joined))
	}
	v.Bytes = resized(v.Bytes, length)
	start := 0
	for row, end := range u.ends {
		v.Bytes[row], start = u.joined[start:end:end], end
	}
	return len(u.joined)
}

func (u *unshredder) idOf(key string) int {
	if u.ids == nil {
		u.ids = map[string]int{}
		for id := range min(u.keys.Len, maxVariantFields) {
			u.ids[string(must(u.keys.Key(id)))] = id
		}
	}
	id, found := u.ids[key]
	if !found {
		panic(fmt.Errorf("a variant's metadata lacks the key %.40q", key))
	}
	return id
}

func (u *unshredder) groupOrNull(dst []byte, f *field, v *column.Vector, row int) []byte {
	start := len(dst)
	if dst = u.group(dst, f, v, row); len(dst) == start {
		return append(dst, variant.Null)
	}
	return dst
}

// group appends the value that a struct holds encoded, or typed, or, for an object, some of each.
// It appends nothing if the value is missing.
func (u *unshredder) group(dst []byte, f *field, v *column.Vector, row int) []byte {
	value, typed := f.child("value"), f.child("typed_value")
	if f.Kind != column.Struct || value == nil && typed == nil {
		panic(errors.New("a part of a variant has neither value nor typed_value"))
	}
	var encoded []byte
	if value != nil {
		encoded = v.Children[value.Position].Bytes[row] // empty where it or the struct is null
	}
	switch {
	case typed == nil || v.Children[typed.Position].IsNull(row):
		return append(dst, encoded...)
	case typed.Kind == column.Struct:
		return u.object(dst, typed, v.Children[typed.Position], row, encoded)
	case len(encoded) > 0:
		panic(errors.New("a variant has two values"))
	case typed.Kind == column.List:
		return u.array(dst, typed, v.Children[typed.Position], row)
	}
	return appendVariantPrimitive(dst, typed, v.Children[typed.Position], row)
}

// checkSize bounds what repeated dictionary values grow to.
func checkSize(data []byte) {
	if len(data) > maxPage {
		panic(fault.New(fault.Unsupported, "a variant has over %d bytes, which is the limit", maxPage))
	}
}

func (u *unshredder) array(dst []byte, f *field, v *column.Vector, row int) []byte {
	var data []byte
	var offsets []int
	for i, end := v.Items(row); i < end; i++ {
		offsets = append(offsets, len(data))
		data = u.groupOrNull(data, f.children[0], v.Children[0], i)
		checkSize(data)
	}
	return variant.AppendContainer(dst, variant.Array, nil, offsets, data)
}

// A member is a field of a variant object.
type member struct {
	key        []byte
	id, offset int
}

// object joins the shredded fields with the others, which are an encoded object or empty.
func (u *unshredder) object(dst []byte, f *field, v *column.Vector, row int, others []byte) []byte {
	var data []byte
	var members []member
	for i, child := range f.children {
		start := len(data)
		if data = u.group(data, child, v.Children[i], row); len(data) > start {
			id := u.idOf(child.Name)
			members = append(members, member{must(u.keys.Key(id)), id, start})
		}
		checkSize(data)
	}
	if len(others) > 0 {
		if variant.KindOf(others[0]) != variant.Object {
			panic(errors.New("a variant is both an object and something else"))
		}
		c := must(variant.ParseContainer(others))
		if c.Len > maxVariantFields {
			panic(fault.New(fault.Unsupported, "a shredded variant has an object of %d fields, and the limit is %d", c.Len, maxVariantFields))
		}
		for i := range c.Len {
			members = append(members, member{must(u.keys.Key(c.ID(i))), c.ID(i), len(data) + c.Offset(i)})
		}
		data = append(data, c.Data...) // an object's values may lie in any order
	}
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.key, b.key) })
	ids, offsets := make([]int, len(members)), make([]int, len(members))
	for i, m := range members {
		if i > 0 && bytes.Equal(m.key, members[i-1].key) {
			panic(fmt.Errorf("a variant object has the key %.40q twice", m.key))
		}
		ids[i], offsets[i] = m.id, m.offset
	}
	return variant.AppendContainer(dst, variant.Object, ids, offsets, data)
}

type timestampKind struct {
	unit  spell.Unit
	zoned bool
}

var variantTimestamps = map[timestampKind]byte{
	{spell.Micros, true}: variant.Timestamp, {spell.Micros, false}: variant.LocalTimestamp,
	{spell.Nanos, true}: variant.TimestampNanos, {spell.Nanos, false}: variant.LocalTimestampNanos,
}

func appendVariantPrimitive(dst []byte, f *field, v *column.Vector, row int) []byte {
	number := func(first byte, value int64, width int) []byte {
		return variant.AppendNumber(append(dst, first), uint64(value), width)
	}
	switch kind := f.Kind; {
	case kind == column.Boolean && v.Ints[row] != 0:
		return append(dst, variant.True)
	case kind == column.Boolean:
		return append(dst, variant.False)
	case kind == column.Int && f.bits == 8 && v.Ints[row] <= math.MaxInt8:
		return number(variant.Int8, v.Ints[row], 1)
	case kind == column.Int && f.bits == 16 && v.Ints[row] <= math.MaxInt16:
		return number(variant.Int16, v.Ints[row], 2)
	case kind == column.Int:
		return number(variant.Int32, v.Ints[row], 4)
	case kind == column.Long:
		return number(variant.Int64, v.Ints[row], 8)
	case kind == column.Float:
		return number(variant.Float, int64(math.Float32bits(float32(v.Floats[row]))), 4)
	case kind == column.Double:
		return number(variant.Double, int64(math.Float64bits(v.Floats[row])), 8)
	case kind == column.Decimal:
		first, size := variant.Decimal16, 16
		if f.storage == asInteger && f.physical == parquet.Int32 {
			first, size = variant.Decimal4, 4
		} else if f.storage == asInteger {
			first, size = variant.Decimal8, 8
		}
		dst = must(appendDecimal(number(first, int64(f.Scale), 1), v.Bytes[row], size))
		slices.Reverse(dst[len(dst)-size:])
		return dst
	case kind == column.Date:
		return number(variant.Date, v.Ints[row], 4)
	case kind == column.Time && f.Unit == spell.Micros:
		return number(variant.Time, v.Ints[row], 8)
	case kind == column.Timestamp && f.Unit != spell.Millis:
		return number(variantTimestamps[timestampKind{f.Unit, f.Zoned}], v.Ints[row], 8)
	case kind == column.Binary:
		return append(number(variant.Binary, int64(len(v.Bytes[row])), 4), v.Bytes[row]...)
	case kind == column.String && len(v.Bytes[row]) < 1<<6:
		return append(append(dst, byte(len(v.Bytes[row]))<<2|byte(variant.ShortString)), v.Bytes[row]...)
	case kind == column.String:
		return append(number(variant.String, int64(len(v.Bytes[row])), 4), v.Bytes[row]...)
	case kind == column.UUID:
		return append(append(dst, variant.UUID), v.Bytes[row]...)
	}
	panic(fmt.Errorf("a variant cannot be shredded as the type of %.80q", f.Name))
}
