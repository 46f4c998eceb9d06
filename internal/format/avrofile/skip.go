package avrofile

import (
	"encoding/binary"
	"math/bits"
)

// Raw passes over a value and returns its encoding.
func (d *Decoder) Raw(t *Type) []byte {
	start := d.pos
	d.Skip(t)
	return d.data[start:d.pos]
}

// Skip passes over a value.
func (d *Decoder) Skip(t *Type) {
	switch t.Kind {
	case Int, Long, Enum:
		d.Long()
	case Bytes, String:
		d.Bytes()
	case Union:
		d.Skip(d.Branch(t))
	case Record:
		for _, field := range t.encoded {
			d.Skip(field)
		}
	case Array, Map:
		d.skipItems(t)
	default:
		d.Fixed(int64(t.width))
	}
}

func (d *Decoder) skipItems(t *Type) {
	for count, size := d.blockCount(t); count > 0; count, size = d.blockCount(t) {
		switch {
		case size >= 0:
			d.Fixed(size)
		case t.Kind == Array && t.Items.width == 0:
		case t.Kind == Array && isPair(t.Items, Long):
			d.skipNumbers(2 * count)
		case t.Kind == Array && isPair(t.Items, Bytes):
			d.skipBounds(count)
		default:
			for ; count > 0 && d.err == nil; count-- {
				if t.Kind == Map {
					d.Bytes()
				}
				d.Skip(t.Items)
			}
		}
	}
}

// isPair recognises a manifest's counts and bounds by column id, which are most of its bytes.
func isPair(t *Type, value Kind) bool {
	return len(t.encoded) == 2 && t.encoded[0].Kind == Int && t.encoded[1].Kind == value
}

// skipNumbers counts the bytes that end a number, which are those without the high bit.
func (d *Decoder) skipNumbers(count int64) {
	const word, highBits = 8, 0x8080808080808080
	rest := d.data[d.pos:]
	for ; count > word && len(rest) >= word; rest = rest[word:] {
		count -= int64(bits.OnesCount64(^binary.LittleEndian.Uint64(rest) & highBits))
	}
	for i, b := range rest {
		if count -= int64(^b >> 7); count == 0 {
			d.pos = len(d.data) - len(rest) + i + 1
			return
		}
	}
	d.Fail("a list is cut short")
}

func (d *Decoder) skipBounds(count int64) {
	data, pos := d.data, d.pos
	for ; count > 0; count-- {
		// Nearly always the id and the length take a byte each. An odd length stands for a negative one.
		if pos+1 < len(data) && data[pos] < 0x80 && data[pos+1]&0x81 == 0 {
			if next := pos + 2 + int(data[pos+1]>>1); next <= len(data) {
				pos = next
				continue
			}
		}
		d.pos = pos
		d.Long()
		if d.Bytes(); d.err != nil {
			return
		}
		pos = d.pos
	}
	d.pos = pos
}
