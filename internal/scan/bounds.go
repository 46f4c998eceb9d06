package scan

import (
	"bytes"
	"math"
	"unicode/utf8"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// This file widens recorded bounds wherever a writer is known to get them wrong. A file
// that is opened in vain costs little, since its row groups have statistics of their own.

// rangeOfBounds takes the bounds of a file, a manifest or a row group.
func rangeOfBounds(t *column.Type, lower, upper column.Value) valueRange {
	if t.Kind != column.String && t.Kind != column.Binary {
		return valueRange{lower: lower, upper: upper}
	}
	lower.Bytes = bytes.TrimRight(lower.Bytes, "\x00")    // Beam has padded them
	if len(upper.Bytes) > entries.CutLength-utf8.UTFMax { // DuckDB has cut them, and not rounded up
		upper = aboveAllWithPrefix(upper.Bytes)
	}
	return valueRange{lower: lower, upper: upper}
}

// aboveAllWithPrefix returns null if no value is.
func aboveAllWithPrefix(prefix []byte) column.Value {
	for last := len(prefix) - 1; last >= 0; last-- {
		if prefix[last] < math.MaxUint8 {
			return column.BytesValue(append(prefix[:last:last], prefix[last]+1))
		}
	}
	return column.Value{}
}

// hasSureUnit reports whether bounds can only be in the unit of their column. Milliseconds that are taken
// for microseconds lie within eight years of 1970, and nanoseconds beyond the year 9999.
func hasSureUnit(t *column.Type, s valueRange) bool {
	if t.Kind != column.Timestamp {
		return t.Kind != column.Time
	}
	const year10000 = 253402300800 // in seconds
	farthest := max(math.Abs(float64(s.lower.Int)), math.Abs(float64(s.upper.Int))) / float64(t.Unit)
	return farthest > year10000/1000 && (t.Unit == spell.Nanos || farthest <= year10000)
}

// rangeOfFile returns what an entry's bounds say of a column. For a file that it imports,
// Java copies the numbers from the footer, and ignores their unit and that they are unsigned.
// Importing gives a table its name mapping.
func rangeOfFile(m *model.Model, t *column.Type, e *manifest.Entry) valueRange {
	lower, upper := e.Bounds(t.ID)
	s := rangeOfBounds(t, column.Decode(t, lower), column.Decode(t, upper))
	mayBeUnsigned := (m.HasMapping() || s.lower.Int < 0) && s.lower.Int >= math.MinInt32 && s.upper.Int <= math.MaxInt32
	switch {
	case t.Kind == column.UUID: // Java merges those of row groups as signed numbers, so even equal ones can be wrong
		return valueRange{}
	case !hasSureUnit(t, s), t.Kind == column.Timestamp && m.HasMapping():
		return valueRange{}
	case (t.Kind == column.Int || t.Kind == column.Long) && mayBeUnsigned:
		s.upper.Int = math.MaxUint32
	}
	return s
}
