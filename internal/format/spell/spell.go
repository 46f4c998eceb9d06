// Package spell appends single values as JSON, in the one spelling that .icefs/json and the commands share.
package spell

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"slices"
	"unicode/utf8"
)

// MaxLine bounds a record's JSON, since a few stored bytes can stand for any number of repeated values.
const MaxLine = 256 << 20

const (
	hexDigits   = "0123456789abcdef"
	del, lastC1 = 0x7f, 0x9f
)

// isPlain marks the ASCII characters that need no escape.
var isPlain = func() (table [256]bool) {
	for c := ' '; c < del; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// String escapes only what JSON or a terminal needs, so that grep finds
// the rest. A byte that is not UTF-8 becomes U+FFFD.
func String(dst, text []byte) []byte {
	// Words are judged as they are copied. The last may overlap the one before.
	size := len(text)
	dst = slices.Grow(dst, size+2)
	quoted := dst[len(dst):][:size+2]
	var marks uint64
	switch copied := quoted[1:]; {
	case size >= 8:
		for at := 0; at < size-8 && marks == 0; at += 8 {
			word := binary.LittleEndian.Uint64(text[at:])
			binary.LittleEndian.PutUint64(copied[at:], word)
			marks = unplainBytes(word)
		}
		word := binary.LittleEndian.Uint64(text[size-8:])
		binary.LittleEndian.PutUint64(copied[size-8:], word)
		marks |= unplainBytes(word)
	case size >= 4:
		first, last := binary.LittleEndian.Uint32(text), binary.LittleEndian.Uint32(text[size-4:])
		binary.LittleEndian.PutUint32(copied, first)
		binary.LittleEndian.PutUint32(copied[size-4:], last)
		marks = unplainBytes(uint64(first)<<32 | uint64(last))
	case size > 0:
		first, middle, last := text[0], text[size/2], text[size-1]
		copied[0], copied[size/2], copied[size-1] = first, middle, last
		marks = unplainBytes(uint64(first) | uint64(middle)<<8 | uint64(last)*0x010101010101<<16)
	}
	if marks != 0 {
		return appendEscaped(dst, text)
	}
	quoted[0], quoted[size+1] = '"', '"'
	return dst[:len(dst)+size+2]
}

// unplainBytes is 0 if all eight bytes are plain.
func unplainBytes(word uint64) uint64 {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	return (word | (word + ones) | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) & highBits
}

func appendEscaped(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(text); {
		if isPlain[text[i]] {
			i++
			for i+8 <= len(text) && unplainBytes(binary.LittleEndian.Uint64(text[i:])) == 0 {
				i += 8
			}
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r > lastC1 && size > 1 {
			i += size
			continue
		}
		dst = append(dst, text[start:i]...)
		switch r {
		case '"', '\\':
			dst = append(dst, '\\', byte(r))
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', hexDigits[r>>12], hexDigits[r>>8&15], hexDigits[r>>4&15], hexDigits[r&15])
		}
		i += size
		start = i
	}
	return append(append(dst, text[start:]...), '"')
}

// Key returns the text that begins an object's member.
func Key(name string) string { return string(append(String(nil, []byte(name)), ':')) }

// AsKey quotes the JSON from start on, unless it is a string already, so that it can be a map's key.
func AsKey(dst []byte, start int) []byte {
	if dst[start] == '"' {
		return dst
	}
	return String(dst[:start], bytes.Clone(dst[start:]))
}

// End closes an object or an array, each of whose members was followed by a comma.
func End(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}

// Hex appends bytes as a string of hex digits.
func Hex(dst, data []byte) []byte {
	return append(hex.AppendEncode(append(dst, '"'), data), '"')
}

// UUID falls back to hex for anything but 16 bytes.
func UUID(dst, id []byte) []byte {
	if len(id) != 16 {
		return Hex(dst, id)
	}
	dst = hex.AppendEncode(append(dst, '"'), id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), group)
	}
	return append(dst, '"')
}

// A Number appends an int or a long as what it stands for.
type Number func(dst []byte, n int64) []byte

// StoredFloat takes a little-endian float or double, by its length.
func StoredFloat(dst, data []byte) []byte {
	switch len(data) {
	case 4:
		return Float(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32)
	case 8:
		return Float(dst, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64)
	}
	return Hex(dst, data)
}

// Unscaled reads a big-endian two's complement number of at most eight bytes.
func Unscaled(number []byte) (n int64) {
	if len(number) == 8 {
		return int64(binary.BigEndian.Uint64(number))
	}
	for _, b := range number {
		n = n<<8 | int64(b)
	}
	unused := 64 - 8*len(number)
	return n << unused >> unused
}

// Decimal takes a big-endian two's complement number.
func Decimal(dst, unscaled []byte, scale int) []byte {
	const maxBytes, maxScale = 64, 128 // far beyond Iceberg's 38 digits
	if len(unscaled) == 0 || len(unscaled) > maxBytes || scale > maxScale {
		return Hex(dst, unscaled)
	}
	for len(unscaled) > 8 && unscaled[0] == byte(int8(unscaled[1])>>7) {
		unscaled = unscaled[1:]
	}
	if len(unscaled) <= 8 && scale >= 0 && scale < len(powersOfTen) {
		dst, size := appendSign(append(dst, '"'), Unscaled(unscaled))
		whole := size / powersOfTen[scale]
		dst = appendDigits(dst, whole, digitCount(whole))
		if scale > 0 {
			dst = appendDigits(append(dst, '.'), size-whole*powersOfTen[scale], scale)
		}
		return append(dst, '"')
	}
	return appendLongDecimal(dst, unscaled, scale)
}

func appendLongDecimal(dst, unscaled []byte, scale int) []byte {
	n := new(big.Int).SetBytes(unscaled)
	if int8(unscaled[0]) < 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	var scratch [48]byte
	digits := n.Append(scratch[:0], 10)
	dst = append(dst, '"')
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	whole := len(digits) - scale
	if whole > 0 {
		dst, digits = append(dst, digits[:whole]...), digits[whole:]
	} else {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for ; whole < 0; whole++ {
		dst = append(dst, '0')
	}
	return append(append(dst, digits...), '"')
}
