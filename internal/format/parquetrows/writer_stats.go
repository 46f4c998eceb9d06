package parquetrows

import (
	"bytes"
	"encoding/binary"
	"math"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// maxBoundBytes keeps long values out of the footer.
const maxBoundBytes = 4096

// statistics returns a chunk's Statistics. values has each of its values at least once.
func (p *leafPlan) statistics(values []byte, nulls int) thrift.Struct {
	stats := thrift.Struct{{ID: parquet.StatisticsNulls, Value: thrift.I64(int64(nulls))}}
	if len(values) == 0 {
		return stats
	}
	var lower, upper []byte
	switch {
	case p.kind.InFloats():
		lower, upper = floatBounds(values, p.size)
	case p.size > 0 && !p.isFixedBytes:
		lower, upper = intBounds(values, p.size)
	default:
		lower, upper = p.byteBounds(values)
	}
	if lower != nil && max(len(lower), len(upper)) <= maxBoundBytes {
		stats.Set(parquet.StatisticsUpper, thrift.Binary(upper))
		stats.Set(parquet.StatisticsLower, thrift.Binary(lower))
	}
	return stats
}

func intBounds(values []byte, size int) (lower, upper []byte) {
	var least, most int64 = math.MaxInt64, math.MinInt64
	for ; len(values) > 0; values = values[size:] {
		n := storedInt(values[:size])
		least, most = min(least, n), max(most, n)
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(least))[:size], binary.LittleEndian.AppendUint64(nil, uint64(most))[:size]
}

// floatBounds returns none if there is a NaN, since engines differ on where it sorts and would skip its rows.
func floatBounds(values []byte, size int) (lower, upper []byte) {
	least, most := math.Inf(1), math.Inf(-1)
	for ; len(values) > 0; values = values[size:] {
		f := storedFloat(values[:size])
		least, most = min(least, f), max(most, f)
	}
	if math.IsNaN(least) {
		return nil, nil
	}
	encode := func(f, sign float64) []byte {
		if f == 0 { // as Parquet's specification asks
			f = math.Copysign(0, sign)
		}
		if size == 4 {
			return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(f)))
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(f))
	}
	return encode(least, -1), encode(most, 1)
}

func (p *leafPlan) byteBounds(values []byte) (lower, upper []byte) {
	compare, skipped := bytes.Compare, 0
	if p.kind == column.Decimal {
		compare = column.CompareDecimals
	} else if p.size == 0 {
		skipped = lengthBytes
	}
	lower = values[skipped:p.firstSize(values)]
	upper = lower
	for len(values) > 0 {
		size := p.firstSize(values)
		if value := values[skipped:size]; compare(value, upper) > 0 {
			upper = value
		} else if compare(value, lower) < 0 {
			lower = value
		}
		values = values[size:]
	}
	return lower, upper
}
