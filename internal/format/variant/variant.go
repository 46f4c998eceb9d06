// Package variant takes apart and puts together values in Parquet's variant encoding.
//
// It asks nothing of the order of keys: Java has sorted them by UTF-16, where
// the specification says UTF-8, and other writers do not sort them at all.
package variant

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// A Kind is the low two bits of a value's first byte.
type Kind byte

// The kinds.
const (
	Primitive Kind = iota
	ShortString
	Object
	Array
)

// KindOf takes a value's first byte.
func KindOf(first byte) Kind { return Kind(first & 3) }

// The first bytes of primitive values.
const (
	Null byte = iota << 2
	True
	False
	Int8
	Int16
	Int32
	Int64
	Double
	Decimal4
	Decimal8
	Decimal16
	Date
	Timestamp
	LocalTimestamp
	Float
	Binary
	String
	Time
	TimestampNanos
	LocalTimestampNanos
	UUID
)

// contentSizes is indexed by a primitive's type. For Binary and String it has the size of their length.
var contentSizes = [...]int{0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4, 4, 4, 8, 8, 8, 16}

var errCut = errors.New("a variant is cut short")

// Content returns the bytes that hold the primitive or short string at the start of value, which is not empty.
func Content(value []byte) ([]byte, error) {
	first, rest := value[0], value[1:]
	size := int(first >> 2)
	if KindOf(first) == Primitive {
		if size >= len(contentSizes) {
			return nil, errors.New("a variant has a value of an unknown type")
		}
		size = contentSizes[size]
	}
	if (first == Binary || first == String) && size <= len(rest) {
		size, rest = numbers{rest, size}.at(0), rest[size:]
	}
	if size > len(rest) {
		return nil, errCut
	}
	return rest[:size], nil
}

// numbers is a table of unsigned little-endian numbers of one to four bytes.
type numbers struct {
	data  []byte
	width int
}

func (n numbers) at(i int) int {
	var word [4]byte
	copy(word[:n.width], n.data[i*n.width:])
	return int(binary.LittleEndian.Uint32(word[:]))
}

// cutNumbers takes a table from the start of data.
func cutNumbers(data []byte, count, width int) (table numbers, rest []byte, ok bool) {
	if count*width > len(data) {
		return numbers{}, nil, false
	}
	return numbers{data, width}, data[count*width:], true
}

// A Dictionary holds the keys that a variant's objects use.
type Dictionary struct {
	Len     int
	offsets numbers
	text    []byte
	encoded []byte
}

// ParseDictionary reads the metadata at the start of data, and returns what follows it.
func ParseDictionary(data []byte) (d Dictionary, rest []byte, err error) {
	if len(data) == 0 || data[0]&15 != 1 {
		return d, nil, errors.New("a variant's metadata is not of version 1")
	}
	width := int(data[0]>>6) + 1
	count, rest, ok := cutNumbers(data[1:], 1, width)
	if !ok {
		return d, nil, errCut
	}
	if d.Len = count.at(0); d.Len == 0 && len(rest) == 0 {
		d.encoded = []byte{1, 0, 0}
		return d, nil, nil // some writers leave out the only offset
	}
	if d.offsets, rest, ok = cutNumbers(rest, d.Len+1, width); !ok || d.offsets.at(d.Len) > len(rest) {
		return Dictionary{}, nil, errCut
	}
	d.text = rest[:d.offsets.at(d.Len)]
	rest = rest[len(d.text):]
	d.encoded = data[:len(data)-len(rest)]
	return d, rest, nil
}

// ParseMetadata reads metadata that is stored by itself.
func ParseMetadata(data []byte) (Dictionary, error) {
	d, _, err := ParseDictionary(data)
	return d, err
}

// Append appends the metadata in a form that a value can follow.
func (d Dictionary) Append(dst []byte) []byte { return append(dst, d.encoded...) }

// Split takes apart what Append and a value made.
func Split(joined []byte) (metadata, value []byte) {
	d, value, _ := ParseDictionary(joined)
	return d.encoded, value
}

// Key returns the key that has an id.
func (d Dictionary) Key(id int) ([]byte, error) {
	if id < d.Len {
		if start, end := d.offsets.at(id), d.offsets.at(id+1); start <= end && end <= len(d.text) {
			return d.text[start:end], nil
		}
	}
	return nil, errors.New("a variant uses a key that its metadata lacks")
}

// A Container is an object or an array.
type Container struct {
	Len int
	// Data holds the members' values, an object's in any order.
	Data         []byte
	ids, offsets numbers
}

// ParseContainer reads the object or array at the start of value.
func ParseContainer(value []byte) (c Container, err error) {
	header := int(value[0] >> 2)
	offsetWidth, idWidth, isLarge := header&3+1, 0, header>>2&1
	if KindOf(value[0]) == Object {
		idWidth, isLarge = header>>2&3+1, header>>4&1
	}
	count, rest, ok := cutNumbers(value[1:], 1, 1+3*isLarge)
	if ok {
		c.Len = count.at(0)
		c.ids, rest, ok = cutNumbers(rest, c.Len, idWidth)
	}
	if ok {
		c.offsets, rest, ok = cutNumbers(rest, c.Len+1, offsetWidth)
	}
	if !ok || c.offsets.at(c.Len) > len(rest) {
		return Container{}, errCut
	}
	c.Data = rest[:c.offsets.at(c.Len)]
	for i := range c.Len {
		if c.Offset(i) >= len(c.Data) {
			return Container{}, errCut
		}
	}
	return c, nil
}

// ID returns the id of the key of an object's member.
func (c Container) ID(member int) int { return c.ids.at(member) }

// Offset returns where in Data a member's value begins.
func (c Container) Offset(member int) int { return c.offsets.at(member) }

// AppendContainer encodes an object or, without ids, an array.
func AppendContainer(dst []byte, kind Kind, ids, offsets []int, data []byte) []byte {
	widthOf := func(n int) int { return max(bits.Len(uint(n))+7, 8) / 8 }
	idWidth, offsetWidth, isLarge := 1, widthOf(len(data)), min(len(offsets)>>8, 1)
	for _, id := range ids {
		idWidth = max(idWidth, widthOf(id))
	}
	header := isLarge<<2 | (offsetWidth - 1)
	if kind == Object {
		header = isLarge<<4 | (idWidth-1)<<2 | (offsetWidth - 1)
	}
	dst = AppendNumber(append(dst, byte(header<<2)|byte(kind)), uint64(len(offsets)), 1+3*isLarge)
	for _, id := range ids {
		dst = AppendNumber(dst, uint64(id), idWidth)
	}
	for _, offset := range offsets {
		dst = AppendNumber(dst, uint64(offset), offsetWidth)
	}
	return append(AppendNumber(dst, uint64(len(data)), offsetWidth), data...)
}

// AppendNumber appends the low bytes of a number, little-endian.
func AppendNumber(dst []byte, value uint64, width int) []byte {
	return binary.LittleEndian.AppendUint64(dst, value)[:len(dst)+width]
}
