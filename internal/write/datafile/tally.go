package datafile

import (
	"bytes"
	"math/bits"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
)

// A tally sums up the values of a column or of a partition field.
type tally struct {
	nulls, nans, ordered int64
	lower, upper         value
	// signs has a bit for each combination of signs that the halves of 16-byte values had.
	signs uint8
}

func (t *tally) add(v value) {
	if v.isNaN {
		t.nans++
		return
	}
	if t.ordered == 0 || v.compare(t.lower) < 0 {
		t.lower.keep(v)
	}
	if t.ordered == 0 || v.compare(t.upper) > 0 {
		t.upper.keep(v)
	}
	if t.ordered++; len(v.bytes) == 16 {
		t.signs |= 1 << (v.bytes[0]>>7<<1 | v.bytes[8]>>7)
	}
}

// ambiguous reports whether engines would disagree on the bounds: Java orders
// a UUID as two signed numbers, and the specification as bytes.
func (t *tally) ambiguous(kind iceberg.Type) bool {
	_, isUUID := kind.(iceberg.UUIDType)
	return isUUID && bits.OnesCount8(t.signs) > 1
}

// bounds returns nil for a bound that does not exist.
func (t *tally) bounds(kind iceberg.Type, length mode) (lower, upper []byte) {
	if t.ordered == 0 || length <= modeCounts || t.ambiguous(kind) {
		return nil, nil
	}
	lower, upper = Encode(t.lower.literal(kind)), Encode(t.upper.literal(kind))
	switch kind.(type) {
	case iceberg.StringType:
		return bytes.Clone(cutText(lower, int(length))), textAbove(upper, int(length))
	case iceberg.BinaryType:
		return bytes.Clone(lower[:min(len(lower), int(length))]), bytesAbove(upper, int(length))
	}
	return lower, upper
}

func cutText(text []byte, characters int) []byte {
	end := 0
	for ; characters > 0 && end < len(text); characters-- {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

// textAbove returns the least text of at most so many characters that is not below text.
func textAbove(text []byte, characters int) []byte {
	cut := cutText(text, characters)
	if len(cut) == len(text) {
		return text
	}
	for len(cut) > 0 {
		last, size := utf8.DecodeLastRune(cut)
		if cut, last = cut[:len(cut)-size], last+1; last == 0xD800 { // surrogates are not characters
			last = 0xE000
		}
		if last <= utf8.MaxRune {
			return utf8.AppendRune(bytes.Clone(cut), last)
		}
	}
	return nil
}

func bytesAbove(data []byte, length int) []byte {
	if len(data) <= length {
		return data
	}
	for ; length > 0; length-- {
		if last := data[length-1]; last < 0xFF {
			return append(bytes.Clone(data[:length-1]), last+1)
		}
	}
	return nil
}
