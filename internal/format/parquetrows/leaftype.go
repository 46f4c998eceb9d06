package parquetrows

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/float16"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/spell"
	"icefs/internal/format/thrift"
)

// A storage says how a leaf's stored values differ from those of its Kind.
type storage uint8

const (
	asIs storage = iota
	asUnsigned32
	asUnsigned64
	asInteger // a decimal
	asMillis  // a time
	asINT96
	asFloat16
	asUnordered // a type whose statistics icefs cannot use, such as a geometry
)

// INT96 is the declared type of a timestamp under Options.RawINT96.
const INT96 = "INT96"

const int96Size = 12

var (
	physicalKinds = map[int64]column.Kind{
		parquet.Boolean: column.Boolean, parquet.Int32: column.Int, parquet.Int64: column.Long, parquet.Int96: column.Timestamp,
		parquet.Float: column.Float, parquet.Double: column.Double, parquet.Bytes: column.Binary, parquet.Fixed: column.Binary,
	}
	units = map[int16]spell.Unit{parquet.UnitMillis: spell.Millis, parquet.UnitMicros: spell.Micros, parquet.UnitNanos: spell.Nanos}
)

// setLeafType reports whether the leaf's annotation fits its physical type. One that icefs does not know is left out.
func (f *field) setLeafType() (fits bool) {
	if f.Kind, fits = physicalKinds[f.physical]; !fits || f.physical == parquet.Fixed && f.width() <= 0 {
		return false
	}
	isOn := func(physical ...int64) bool { return slices.Contains(physical, f.physical) }
	logical, details := f.node.Annotation()
	switch logical {
	case parquet.LogicalString, parquet.LogicalEnum, parquet.LogicalJSON:
		f.Kind = column.String
		return isOn(parquet.Bytes)
	case parquet.LogicalNull:
		f.Kind, f.storage = column.Null, asUnordered
	case parquet.LogicalDate:
		f.Kind = column.Date
		return isOn(parquet.Int32)
	case parquet.LogicalUUID:
		f.Kind = column.UUID
		return isOn(parquet.Fixed) && f.width() == 16
	case parquet.LogicalFloat16:
		f.Kind, f.storage = column.Float, asFloat16
		return isOn(parquet.Fixed) && f.width() == 2
	case parquet.LogicalDecimal:
		f.Kind, f.Precision, f.Scale = column.Decimal, int(details.Int(parquet.DecimalPrecision)), int(details.Int(parquet.DecimalScale))
		if isOn(parquet.Int32, parquet.Int64) {
			f.storage = asInteger
		}
		return isOn(parquet.Int32, parquet.Int64, parquet.Bytes, parquet.Fixed) && f.Precision > 0 && f.Precision <= maxDigits && f.Scale >= 0 && f.Scale <= f.Precision
	case parquet.LogicalTime, parquet.LogicalTimestamp:
		return f.setTime(logical, details)
	case parquet.LogicalInteger:
		f.bits = details.Int(parquet.IntegerBits)
		if unsigned := !details.Get(parquet.IntegerIsSigned).True(); unsigned && f.bits == 32 {
			f.Kind, f.storage = column.Long, asUnsigned32
		} else if unsigned && f.bits == 64 {
			f.Kind, f.storage, f.Precision = column.Decimal, asUnsigned64, 20
		}
		return f.bits == 64 && isOn(parquet.Int64) || f.bits < 64 && isOn(parquet.Int32)
	case parquet.LogicalGeometry:
		f.storage, f.Declared = asUnordered, fmt.Sprintf("geometry(%s)", crsOf(details))
	case parquet.LogicalGeography:
		f.storage, f.Declared = asUnordered, fmt.Sprintf("geography(%s, %s)", crsOf(details), parquet.EdgeNames[details.Int(2)])
	default:
		if logical != 0 {
			f.storage = asUnordered
		}
		switch f.physical {
		case parquet.Int96: // which Iceberg reads as timestamptz
			f.storage, f.Unit, f.Zoned = asINT96, spell.Micros, true
		case parquet.Fixed:
			f.Size = f.width()
		}
	}
	return true
}

func crsOf(details thrift.Struct) string {
	return cmp.Or(string(details.Get(1).Bytes()), column.DefaultCRS)
}

func (f *field) setTime(logical int16, details thrift.Struct) (fits bool) {
	if unit := details.Get(parquet.TimeUnit).Struct(); len(unit) > 0 {
		f.Unit = units[unit[0].ID]
	}
	if logical == parquet.LogicalTimestamp {
		f.Kind, f.Zoned = column.Timestamp, details.Get(parquet.TimeIsUTC).True()
		return f.Unit != 0 && f.physical == parquet.Int64
	}
	f.Kind = column.Time
	if f.Unit == spell.Millis {
		f.Unit, f.storage = spell.Micros, asMillis
		return f.physical == parquet.Int32
	}
	return f.Unit != 0 && f.physical == parquet.Int64
}

// width is the size of a leaf's values, if they are bytes of a fixed size.
func (f *field) width() int {
	if f.physical == parquet.Int96 {
		return int96Size
	}
	return int(f.node.Int(parquet.NodeLength))
}

// refine turns stored values, none of them null, into those of the leaf's Kind. It uses and returns scratch.
func (f *field) refine(v *column.Vector, scratch []byte) []byte {
	switch f.storage {
	case asUnsigned32:
		for i, n := range v.Ints {
			v.Ints[i] = int64(uint32(n))
		}
	case asMillis:
		for i := range v.Ints {
			v.Ints[i] *= 1000
		}
	case asInteger, asUnsigned64:
		scratch, v.Bytes = slices.Grow(scratch[:0], 9*len(v.Ints)), v.Bytes[:0]
		for _, n := range v.Ints {
			start := len(scratch)
			if f.storage == asUnsigned64 {
				scratch = append(scratch, 0)
			}
			scratch = binary.BigEndian.AppendUint64(scratch, uint64(n))
			v.Bytes = append(v.Bytes, scratch[start:])
		}
		v.Ints = v.Ints[:0]
	case asINT96:
		v.Ints = v.Ints[:0]
		for _, stored := range v.Bytes {
			v.Ints = append(v.Ints, int96Micros(stored))
		}
	case asFloat16:
		v.Floats = v.Floats[:0]
		for _, stored := range v.Bytes {
			v.Floats = append(v.Floats, float64(float16.FromLEBytes(stored).Float32()))
		}
	}
	return scratch
}

// int96Micros takes the nanoseconds of a day and its Julian number. For the
// farthest years Spark lets these overflow, and the sum here overflows back.
func int96Micros(stored []byte) int64 {
	const julianEpoch, microsPerDay = 2440588, 24 * 60 * 60 * 1000 * 1000
	nanos, day := int64(binary.LittleEndian.Uint64(stored)), int64(int32(binary.LittleEndian.Uint32(stored[8:])))
	return (day-julianEpoch)*microsPerDay + nanos/1000
}

// INT96Time reads a timestamp with its nanoseconds.
func INT96Time(stored []byte) time.Time {
	nanos := int64(binary.LittleEndian.Uint64(stored)) % 1000
	return time.UnixMicro(int96Micros(stored)).Add(time.Duration(nanos)).UTC()
}
