package thrift

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
)

const (
	maxDepth  = 64   // of nested structs and containers
	maxFields = 1024 // in one struct, which bounds what parsing allocates
)

// Parse reads the struct at the start of data, and returns it with its encoded
// length. Bytes after its STOP are ignored.
func Parse(data []byte) (Struct, int, error) { return ParseInto(make(Struct, 0, 8), data) }

// ParseInto is like Parse, but reuses the memory of scratch.
func ParseInto(scratch Struct, data []byte) (Struct, int, error) {
	p := parser{data: data}
	s := scratch[:0]
	var id, highest int16
	for {
		var t Type
		if id, t = p.fieldHeader(id); t == typeStop {
			break
		}
		if len(s) == maxFields {
			p.fail("too many fields")
		} else if id <= highest && s.Get(id).Present() {
			p.fail("repeated field")
		}
		highest = max(highest, id)
		s = append(s, Field{id, p.value(t, 1)})
	}
	if p.err != nil {
		return nil, 0, p.err
	}
	return s, p.pos, nil
}

// parser keeps its first error, and after it behaves as if the data had ended.
type parser struct {
	data []byte
	pos  int
	err  error
}

func (p *parser) fail(why string) {
	if p.err == nil {
		p.err = fmt.Errorf("malformed Thrift at byte %d: %s", p.pos, why)
	}
	p.pos = len(p.data)
}

func (p *parser) byte() byte {
	if p.pos == len(p.data) {
		p.fail("unexpected end")
		return 0
	}
	p.pos++
	return p.data[p.pos-1]
}

func (p *parser) uvarint() uint64 {
	if p.pos < len(p.data) && p.data[p.pos] < 0x80 {
		p.pos++
		return uint64(p.data[p.pos-1])
	}
	v, n := binary.Uvarint(p.data[p.pos:])
	if n <= 0 {
		p.fail("bad varint")
		return 0
	}
	p.pos += n
	return v
}

func (p *parser) varint() int64 {
	v := p.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// fit checks a count of things that each take at least one byte.
func (p *parser) fit(count uint64) int {
	if count > uint64(len(p.data)-p.pos) {
		p.fail("a length exceeds the data")
		return 0
	}
	return int(count)
}

func (p *parser) skipBytes(count uint64) {
	n := p.fit(count)
	p.pos += n
}

func (p *parser) fieldHeader(last int16) (int16, Type) {
	b := p.byte()
	if b == 0 {
		return 0, typeStop
	}
	id := int64(last) + int64(b>>4)
	if b>>4 == 0 {
		id = p.varint()
	}
	if id < math.MinInt16 || id > math.MaxInt16 || Type(b&15) == typeStop {
		p.fail("bad field header")
		return 0, typeStop
	}
	return int16(id), Type(b & 15)
}

func (p *parser) listHeader() (Type, int) {
	b := p.byte()
	count := uint64(b >> 4)
	if count == 15 {
		count = p.uvarint()
	}
	return Type(b & 15), p.fit(count)
}

func (p *parser) value(t Type, depth int) Value {
	if t.isInt() {
		return Int(t, p.varint())
	}
	start := p.pos
	p.skip(t, depth)
	return Value{typ: t, raw: p.data[start:p.pos:p.pos]}
}

// item reads a member of a container, where a boolean takes a byte of its own.
func (p *parser) item(t Type, depth int) Value {
	if t == typeTrue || t == typeFalse {
		return Bool(Type(p.byte()) == typeTrue)
	}
	return p.value(t, depth)
}

func (p *parser) skip(t Type, depth int) {
	if depth > maxDepth {
		p.fail("nested too deeply")
		return
	}
	switch t {
	case typeTrue, typeFalse:
	case typeByte:
		p.skipBytes(1)
	case TypeI16, TypeI32, TypeI64:
		p.uvarint()
	case typeDouble:
		p.skipBytes(8)
	case typeUUID:
		p.skipBytes(16)
	case TypeBinary:
		p.skipBytes(p.uvarint())
	case TypeList, typeSet:
		t, count := p.listHeader()
		if t == typeTrue || t == typeFalse {
			t = typeByte
		}
		for ; count > 0 && p.err == nil; count-- {
			p.skip(t, depth+1)
		}
	case typeMap:
		count := p.fit(p.uvarint())
		if count == 0 {
			return
		}
		for types := p.byte(); count > 0 && p.err == nil; count-- {
			p.item(Type(types>>4), depth+1)
			p.item(Type(types&15), depth+1)
		}
	case TypeStruct:
		p.skipFields(depth + 1)
	default:
		p.fail("unknown type")
	}
}

// skipFields is where the time of a large footer goes, so it passes over the usual fields without a call.
func (p *parser) skipFields(depth int) {
	data, pos := p.data, p.pos
	for id := int16(0); ; {
		var t Type
		if pos < len(data) && data[pos] > 15 && data[pos]&15 != 0 && id < math.MaxInt16-15 {
			id, t, pos = id+int16(data[pos]>>4), Type(data[pos]&15), pos+1
		} else {
			p.pos = pos
			id, t = p.fieldHeader(id)
			pos = p.pos
		}
		if t == typeStop {
			return
		}
		if depth <= maxDepth && pos+8 <= len(data) {
			word := binary.LittleEndian.Uint64(data[pos:])
			if ends := ^word & 0x8080808080808080; t.isInt() && ends != 0 {
				pos += bits.TrailingZeros64(ends)/8 + 1
				continue
			}
			if size := int(word & 0xff); t == TypeBinary && size < 0x80 && pos+size < len(data) {
				pos += 1 + size
				continue
			}
		}
		p.pos = pos
		p.skip(t, depth)
		pos = p.pos
	}
}
