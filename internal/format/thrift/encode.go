package thrift

import (
	"encoding/binary"
	"slices"
)

// maxDelta is the largest step between field ids that the short form can hold.
const maxDelta = 15

// Append appends the encoding of s to dst.
func (s Struct) Append(dst []byte) []byte {
	size := 1
	for i := range s {
		size += 4 + len(s[i].Value.raw)
	}
	dst = slices.Grow(dst, size)
	last := 0
	for _, f := range s {
		if delta := int(f.ID) - last; delta > 0 && delta <= maxDelta {
			dst = append(dst, byte(delta)<<4|byte(f.Value.typ))
		} else {
			dst = binary.AppendVarint(append(dst, byte(f.Value.typ)), int64(f.ID))
		}
		dst = f.Value.append(dst)
		last = int(f.ID)
	}
	return append(dst, byte(typeStop))
}

// AppendPadded appends an encoding of s that is exactly size bytes long, and
// reports whether there is one. The filler is a last, binary field of zeros
// that readers skip as unknown. It takes at least two bytes, and is in short
// form because some readers cannot parse the long one.
func (s Struct) AppendPadded(dst []byte, size int) ([]byte, bool) {
	start := len(dst)
	dst = s.Append(dst)
	room := size - (len(dst) - start)
	if room == 0 {
		return dst, true
	}
	if room < 2 {
		return dst[:start], false
	}
	dst[len(dst)-1] = maxDelta<<4 | byte(TypeBinary)
	width := 1
	for (room-1-width)>>(7*width) != 0 {
		width++
	}
	// The varint fills its width even where a shorter one could hold zeros.
	zeros := room - 1 - width
	for i := range width - 1 {
		dst = append(dst, byte(zeros>>(7*i))|0x80)
	}
	dst = append(dst, byte(zeros>>(7*(width-1))))
	return append(dst, make([]byte, zeros+1)...), true // the last zero is STOP
}

func (v Value) append(dst []byte) []byte {
	if v.typ.isInt() {
		return binary.AppendVarint(dst, v.num)
	}
	return append(dst, v.raw...)
}
