package parquetrows

import (
	"encoding/binary"
	"math"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/spell"
)

// stats gives only what every writer gets right, since a wrong bound would hide rows. leaf may be nil.
func (f *File) stats(group parquet.RowGroup, leaf *field) column.Stats {
	stats := column.Stats{Nulls: -1}
	if leaf == nil || leaf.repetition > 0 || leaf.Kind == column.Null {
		return stats
	}
	stored := group.Chunks[leaf.node.Leaf].Metadata.Struct().Get(parquet.ColumnStatistics).Struct()
	if leaf.present == 0 {
		stats.Nulls = 0
	} else if leaf.present == 1 && !leaf.Required { // writers differ on whether a null struct counts
		stats.Nulls = max(stored.IntOr(parquet.StatisticsNulls, -1), -1)
	}
	// The older pair of bounds is left alone: writers compared its bytes as signed, and let NaN into it.
	lower, upper := stored.Get(parquet.StatisticsLower), stored.Get(parquet.StatisticsUpper)
	if lower.Bytes() != nil && upper.Bytes() != nil && f.hasTypeOrder(leaf) {
		stats.Bounds = leaf.bounds(lower.Bytes(), upper.Bytes())
	}
	return stats
}

// hasTypeOrder reports whether the footer says that a leaf's bounds follow the order of its type.
func (f *File) hasTypeOrder(leaf *field) bool {
	for i, order := range f.Footer.Get(parquet.FileColumnOrders).Items() {
		if i == leaf.node.Leaf {
			return order.Struct().Get(parquet.TypeOrder).Present()
		}
	}
	return false
}

var numberSizes = map[int64]int{parquet.Boolean: 1, parquet.Int32: 4, parquet.Int64: 8, parquet.Float: 4, parquet.Double: 8}

// bounds returns nil if they cannot be used.
func (f *field) bounds(lower, upper []byte) *column.Vector {
	v := new(column.Vector)
	for _, stored := range [][]byte{lower, upper} {
		switch size, isNumber := numberSizes[f.physical]; {
		case f.storage == asUnordered, f.storage == asINT96, f.storage == asFloat16, isNumber && len(stored) != size:
			return nil
		case f.Kind == column.Decimal && !isNumber: // Arrow C++ before 4.0 compared these wrongly
			return nil
		case f.Kind == column.UUID && len(stored) != f.width():
			return nil
		case f.physical == parquet.Float:
			v.Floats = append(v.Floats, float64(math.Float32frombits(binary.LittleEndian.Uint32(stored))))
		case f.physical == parquet.Double:
			v.Floats = append(v.Floats, math.Float64frombits(binary.LittleEndian.Uint64(stored)))
		case isNumber:
			v.Ints = append(v.Ints, spell.LittleEndian(stored))
		default:
			v.Bytes = append(v.Bytes, stored)
		}
	}
	if f.Kind.InFloats() {
		if math.IsNaN(v.Floats[0]) || math.IsNaN(v.Floats[1]) {
			return nil
		}
		for i, sign := range []float64{-1, 1} { // either zero stands for both
			if v.Floats[i] == 0 {
				v.Floats[i] = math.Copysign(0, sign)
			}
		}
	}
	f.refine(v, nil)
	return v
}
