package datafile

import (
	"bytes"
	"math"
	"unicode/utf8"

	"icefs/internal/format/column"
)

// A tally sums up the values of a column.
type tally struct {
	of *column.Type
	// present counts the values that are not null, NaN among them.
	present, nans int64
	lower, upper  column.Value
	signs         column.UUIDSigns
}

// add takes in the values from start to end.
func (t *tally) add(v *column.Vector, start, end int) {
	if t.of.Kind == column.Null {
		return
	}
	batch := tally{of: t.of}
	switch kind := t.of.Kind; {
	case kind.InInts():
		batch.findInts(v, start, end)
	case kind.InFloats():
		batch.findFloats(v, start, end)
	default:
		batch.findBytes(v, start, end)
	}
	t.merge(&batch)
}

func (t *tally) findInts(v *column.Vector, start, end int) {
	var lower, upper int64 = math.MaxInt64, math.MinInt64
	for i := start; i < end; i++ {
		if !v.IsNull(i) {
			t.present++
			lower, upper = min(lower, v.Ints[i]), max(upper, v.Ints[i])
		}
	}
	t.lower.Int, t.upper.Int = lower, upper
}

// findFloats relies on min and max, which put -0 below 0 as Iceberg does.
func (t *tally) findFloats(v *column.Vector, start, end int) {
	lower, upper := math.Inf(1), math.Inf(-1)
	for i := start; i < end; i++ {
		if v.IsNull(i) {
			continue
		}
		t.present++
		if f := v.Floats[i]; math.IsNaN(f) {
			t.nans++
		} else {
			lower, upper = min(lower, f), max(upper, f)
		}
	}
	t.lower.Float, t.upper.Float = lower, upper
}

func (t *tally) findBytes(v *column.Vector, start, end int) {
	compare, hasOrder := t.byteOrder(), t.hasOrder()
	for i := start; i < end; i++ {
		if v.IsNull(i) {
			continue
		}
		t.present++
		if !hasOrder {
			continue
		}
		data := v.Bytes[i]
		if t.present == 1 {
			t.lower.Bytes, t.upper.Bytes = data, data
		} else if compare(data, t.upper.Bytes) > 0 {
			t.upper.Bytes = data
		} else if compare(data, t.lower.Bytes) < 0 {
			t.lower.Bytes = data
		}
		if t.of.Kind == column.UUID {
			t.signs.Add(data)
		}
	}
}

func (t *tally) byteOrder() func(a, b []byte) int {
	if t.of.Kind == column.Decimal {
		return column.CompareDecimals
	}
	return bytes.Compare
}

func (t *tally) hasOrder() bool {
	if t.of.Kind == column.Binary {
		_, isShape := t.of.Shape()
		return !isShape
	}
	return t.of.Kind != column.Variant
}

// merge copies what it keeps of other.
func (t *tally) merge(other *tally) {
	if other.present > other.nans {
		isFirst := t.present == t.nans
		if isFirst || t.isBelow(other.lower, t.lower) {
			keep(&t.lower, other.lower)
		}
		if isFirst || t.isBelow(t.upper, other.upper) {
			keep(&t.upper, other.upper)
		}
	}
	t.present += other.present
	t.nans += other.nans
	t.signs |= other.signs
}

func (t *tally) isBelow(a, b column.Value) bool {
	order := column.Compare(t.of.Kind, a, b)
	return order < 0 || order == 0 && math.Signbit(a.Float) && !math.Signbit(b.Float)
}

func keep(bound *column.Value, v column.Value) {
	*bound = column.Value{Present: true, Int: v.Int, Float: v.Float, Bytes: append(bound.Bytes[:0], v.Bytes...)}
}

// bounds returns nil for a bound that does not exist.
func (t *tally) bounds(length mode) (lower, upper []byte) {
	if length <= modeCounts || !t.hasOrder() || t.signs.AreMixed() {
		return nil, nil
	}
	lower, upper = column.Encode(t.of, t.lower), column.Encode(t.of, t.upper)
	switch {
	case t.of.Kind == column.String:
		return bytes.Clone(cutText(lower, int(length))), textAbove(upper, int(length))
	case t.of.Kind == column.Binary && t.of.Size == 0:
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
		cut = cut[:len(cut)-size]
		last++
		if last == 0xD800 { // surrogates are not characters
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
