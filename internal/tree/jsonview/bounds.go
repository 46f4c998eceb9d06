package jsonview

import (
	"encoding/binary"
	"math"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
)

// A boundFormat appends a value in Iceberg's single-value binary form. What
// does not fit the type comes out as hex.
type boundFormat func(dst, data []byte) []byte

// boundFormatOf returns a format that is not safe for concurrent use.
func boundFormatOf(t *column.Type) boundFormat {
	switch _, isShape := t.Shape(); {
	case isShape:
		return pointBound
	case t.Kind == column.Variant:
		return variantBound
	case t.Kind.InFloats(): // widened, a promoted float would gain digits
		return spell.StoredFloat
	case t.Kind == column.Int, t.Kind == column.Long: // the commonest, which need no vector
		return integerBound
	case t.Kind == column.String:
		return spell.String
	case t.Kind == column.UUID:
		return spell.UUID
	case t.Kind.IsNested():
		return spell.Hex
	}
	slot := new(column.Vector)
	appendJSON := column.JSON(t)
	return func(dst, data []byte) []byte {
		if len(data) == 4 && t.Kind == column.Timestamp && !t.Zoned { // written while the column was a date
			return spell.Date(dst, spell.LittleEndian(data))
		}
		value := column.Decode(t, data)
		isMisfit := len(data) == 8 && t.Kind == column.Date || len(data) == 4 && t.Unit != 0
		if !value.Present || isMisfit {
			return spell.Hex(dst, data)
		}
		slot.Reset()
		value.AppendTo(slot, t)
		dst, _ = appendJSON(dst, slot, 0) // no primitive fails
		return dst
	}
}

func integerBound(dst, data []byte) []byte {
	if len(data) != 4 && len(data) != 8 {
		return spell.Hex(dst, data)
	}
	return spell.Integer(dst, spell.LittleEndian(data))
}

// pointBound shows a corner of a bounding box. NaN holds the place of a z that is not set.
func pointBound(dst, data []byte) []byte {
	if len(data) != 16 && len(data) != 24 && len(data) != 32 {
		return spell.Hex(dst, data)
	}
	dst = append(dst, '{')
	for i, key := range []string{`"x":`, `"y":`, `"z":`, `"m":`}[:len(data)/8] {
		if coordinate := data[8*i:][:8]; !math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(coordinate))) {
			dst = append(dst, key...)
			dst = append(spell.StoredFloat(dst, coordinate), ',')
		}
	}
	return spell.End(dst, '}')
}

// variantBound takes a variant's metadata and value, joined: an object of bounds by JSON path.
func variantBound(dst, data []byte) []byte {
	text, err := column.AppendVariant(dst, data)
	if err != nil {
		return spell.Hex(dst, data)
	}
	return text
}
