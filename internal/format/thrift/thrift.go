// Package thrift reads, edits and writes structs in Thrift's compact protocol
// without a schema, so fields that it has never heard of survive.
//
// Parsing checks a whole struct but unpacks only its top level: nested values
// stay as slices of the input until they are asked for. So the input must not
// change while they are in use, and no claimed length decides an allocation.
package thrift

import (
	"encoding/binary"
	"iter"
	"slices"
)

// Type is a value's type, numbered as in the compact protocol.
type Type byte

// The types. A boolean's type is its value.
const (
	typeStop Type = iota
	typeTrue
	typeFalse
	typeByte
	TypeI16
	TypeI32
	TypeI64
	typeDouble
	TypeBinary
	TypeList
	typeSet
	typeMap
	TypeStruct
	typeUUID
)

func (t Type) isInt() bool { return t >= TypeI16 && t <= TypeI64 }

// Value is any Thrift value. The zero Value stands for an absent field, and
// every accessor treats a value of another type as absent too.
type Value struct {
	typ Type
	num int64  // of an integer
	raw []byte // the encoding of anything else
}

// Field is one member of a struct.
type Field struct {
	ID    int16
	Value Value
}

// Struct holds fields in the order in which they are encoded.
type Struct []Field

// Int returns an integer of type t, which is TypeI16, TypeI32 or TypeI64.
func Int(t Type, n int64) Value { return Value{typ: t, num: n} }

// I32 returns an i32 value.
func I32(n int64) Value { return Int(TypeI32, n) }

// I64 returns an i64 value.
func I64(n int64) Value { return Int(TypeI64, n) }

// Binary returns a binary or string value.
func Binary(b []byte) Value {
	return Value{typ: TypeBinary, raw: append(binary.AppendUvarint(nil, uint64(len(b))), b...)}
}

// Bool returns a boolean value for use as a field.
func Bool(b bool) Value {
	if b {
		return Value{typ: typeTrue}
	}
	return Value{typ: typeFalse}
}

// List returns a list of items, which must all have type t.
func List(t Type, items []Value) Value {
	size := 1 + binary.MaxVarintLen32
	for _, item := range items {
		size += max(len(item.raw), 1)
	}
	raw := append(make([]byte, 0, size), byte(min(len(items), 15))<<4|byte(t))
	if len(items) >= 15 {
		raw = binary.AppendUvarint(raw, uint64(len(items)))
	}
	for _, item := range items {
		raw = item.append(raw)
	}
	return Value{typ: TypeList, raw: raw}
}

// Present reports whether v came from a field that exists.
func (v Value) Present() bool { return v.typ != typeStop }

// True reports whether v is the boolean true.
func (v Value) True() bool { return v.typ == typeTrue }

// Int returns an integer of any width.
func (v Value) Int() (int64, bool) {
	if v.typ == typeByte && len(v.raw) == 1 {
		return int64(int8(v.raw[0])), true
	}
	return v.num, v.typ.isInt()
}

// Bytes returns the content of a binary or string value, or nil.
func (v Value) Bytes() []byte {
	if v.typ != TypeBinary {
		return nil
	}
	_, n := binary.Uvarint(v.raw)
	return v.raw[n:]
}

// Struct unpacks a nested struct. It returns nil for anything else, and for a
// struct that Parse would refuse.
func (v Value) Struct() Struct { return v.StructInto(make(Struct, 0, 8)) }

// StructInto is like Struct, but reuses the memory of scratch.
func (v Value) StructInto(scratch Struct) Struct {
	if v.typ != TypeStruct {
		return nil
	}
	s, _, _ := ParseInto(scratch, v.raw)
	return s
}

// Items yields the items of a list with their positions.
func (v Value) Items() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		if v.typ != TypeList {
			return
		}
		p := parser{data: v.raw}
		t, count := p.listHeader()
		for i := range count {
			item := p.item(t, 0)
			if p.err != nil || !yield(i, item) {
				return
			}
		}
	}
}

// Structs yields the items of a list as StructInto would, each valid until the next. It reads them once, and not twice.
func (v Value) Structs() iter.Seq[Struct] {
	return func(yield func(Struct) bool) {
		if v.typ != TypeList {
			return
		}
		p := parser{data: v.raw}
		t, count := p.listHeader()
		scratch := make(Struct, 0, 16)
		for range count {
			var item Struct
			size := 0
			if t == TypeStruct {
				item, size, _ = ParseInto(scratch, p.data[p.pos:])
			}
			p.pos += size
			if item == nil {
				p.item(t, 0)
			}
			if p.err != nil || !yield(item) {
				return
			}
		}
	}
}

// Get returns the field id, or the zero Value.
func (s Struct) Get(id int16) Value {
	for i := range s {
		if s[i].ID == id {
			return s[i].Value
		}
	}
	return Value{}
}

// Int returns the integer field id, or 0 if there is none.
func (s Struct) Int(id int16) int64 { return s.IntOr(id, 0) }

// IntOr returns the integer field id, or fallback if there is none.
func (s Struct) IntOr(id int16, fallback int64) int64 {
	if n, ok := s.Get(id).Int(); ok {
		return n
	}
	return fallback
}

// Set replaces the field id, or inserts it before the first with a higher id.
func (s *Struct) Set(id int16, v Value) {
	at := len(*s)
	for i, f := range *s {
		if f.ID == id {
			(*s)[i].Value = v
			return
		}
		if f.ID > id {
			at = min(at, i)
		}
	}
	*s = slices.Insert(*s, at, Field{id, v})
}

// Delete removes those of the given fields that exist.
func (s *Struct) Delete(ids ...int16) {
	*s = slices.DeleteFunc(*s, func(f Field) bool { return slices.Contains(ids, f.ID) })
}

// Value encodes s for use as a field or a list item.
func (s Struct) Value() Value { return Value{typ: TypeStruct, raw: s.Append(nil)} }
