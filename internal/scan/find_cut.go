package scan

import (
	"slices"
	"strings"
	"unicode/utf8"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// This file tells which stored values may be only the start of a longer one. It goes by their
// length, so that the whole value "ann" is not taken for a trace of "anna".

func canBeCut(t *column.Type) bool { return t.Kind == column.String || t.Kind == column.Binary }

// lengthOf counts as the transform truncate does.
func lengthOf(t *column.Type, data []byte) int {
	if t.Kind == column.String {
		return utf8.RuneCount(data)
	}
	return len(data)
}

// cutLengthsOf returns the usual length of bounds, and those that a table's properties ask for.
func cutLengthsOf(properties map[string]string) []int {
	lengths := []int{entries.CutLength}
	for name, mode := range properties {
		if strings.HasPrefix(name, "write.metadata.metrics.") {
			asTransform := strings.NewReplacer("(", "[", ")", "]", " ", "").Replace(strings.ToLower(mode))
			if t := column.ParseTransform(asTransform); t.Kind == column.Truncate {
				lengths = append(lengths, t.Size)
			}
		}
	}
	return lengths
}

func (f *finder) mayBeCut(t *column.Type, bound []byte) bool {
	if !canBeCut(t) {
		return false
	}
	length := lengthOf(t, bound)
	// DuckDB counts bytes, and keeps characters whole.
	cutInBytes := length < len(bound) && len(bound) <= entries.CutLength && len(bound) > entries.CutLength-utf8.UTFMax
	return cutInBytes || slices.Contains(f.cutLengths, length)
}

// asBounds returns the values of a lower and an upper bound, either of which may be nil.
func (f *finder) asBounds(t *column.Type, lower, upper []byte) (values []filter.Stored) {
	for _, data := range [...][]byte{lower, upper} {
		switch {
		case data == nil:
		case t.Kind == column.Variant:
			values = append(values, filter.Stored{Value: column.BytesValue(data)})
		case f.mayBeCut(t, data): // not every writer raises an upper bound
			values = append(values, filter.Stored{Value: column.BytesValue(data), Start: data})
		default:
			values = append(values, filter.Stored{Value: column.Decode(t, data)})
		}
	}
	if f.mayBeCut(t, upper) {
		values = append(values, filter.Stored{Value: column.BytesValue(upper), Start: lowered(t, upper)})
	}
	return values
}

// lowered undoes the raising of an upper bound's last character or byte. It returns nil if that cannot have been raised.
func lowered(t *column.Type, upper []byte) []byte {
	const beforeSurrogates, afterSurrogates = 0xD7FF, 0xE000
	if len(upper) == 0 || upper[len(upper)-1] == 0 {
		return nil
	}
	last, size := utf8.DecodeLastRune(upper)
	start := slices.Clip(upper[:len(upper)-size])
	switch {
	case t.Kind == column.Binary || last == utf8.RuneError && size == 1:
		return append(slices.Clip(upper[:len(upper)-1]), upper[len(upper)-1]-1)
	case last == afterSurrogates:
		return utf8.AppendRune(start, beforeSurrogates)
	}
	return utf8.AppendRune(start, last-1)
}

// asPartition takes the value of a partition field that keeps those of a column.
func asPartition(field *model.PartitionField, t *column.Type, v column.Value) filter.Stored {
	if field.Transform.Kind == column.Truncate && lengthOf(t, v.Bytes) == field.Transform.Size {
		return filter.Stored{Value: v, Start: v.Bytes}
	}
	return filter.Stored{Value: v}
}
