// Package arrowsink turns a scan's batches into Arrow records.
package arrowsink

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/variant"
	"icefs/internal/scan"
)

const (
	// maxRowBytes keeps a record's offsets within Arrow's 32 bits.
	maxRowBytes = 1 << 30
	// slotBytes is what any value counts as, besides its text.
	slotBytes = 8
	// wideBytes is the size of a UUID and of a decimal.
	wideBytes = 16
)

// New returns the sink that hands use a record for each part.
func New(row *column.Type, use func(arrow.RecordBatch) error) scan.Sink[*Part] {
	schema := Schema(row)
	return scan.Sink[*Part]{
		New: func() *Part { return &Part{row: row, builder: array.NewRecordBuilder(memory.NewGoAllocator(), schema)} },
		Use: func(p *Part, rows int) error { return use(p.builder.NewRecordBatch().NewSlice(0, int64(rows))) },
	}
}

// A Part is a record that is being built.
type Part struct {
	row     *column.Type
	builder *array.RecordBuilder
	bytes   int
}

// Full is that of scan.Part.
func (p *Part) Full() bool { return p.bytes >= scan.PartSize }

// Add checks each row first, since a builder cannot take back half of one.
func (p *Part) Add(b scan.Batch) (added int, err error) {
	for ; added < len(b.Rows) && !p.Full(); added++ {
		i := b.Rows[added]
		size, err := measure(p.row, b.Root, i)
		if err != nil {
			return added, err
		}
		if size > maxRowBytes {
			return added, fault.New(fault.Unsupported, "a row takes over %d MiB, which is the limit for Arrow", maxRowBytes>>20)
		}
		p.bytes += size
		for c, t := range p.row.Children {
			appendValue(p.builder.Field(c), t, b.Root.Children[c], i)
		}
	}
	return added, nil
}

// measure returns about how many bytes a value takes, and fails if its Arrow type cannot hold it.
func measure(t *column.Type, v *column.Vector, i int) (size int, err error) {
	switch {
	case t.Kind == column.Null || v.IsNull(i):
		return slotBytes + t.Size, nil
	case t.Kind.IsNested():
		return measureParts(t, v, i)
	case !fits(t, v, i):
		return 0, fault.New(fault.Corrupt, "a value of column %q is not of its type, %s", t.Name, t)
	case t.Kind.InBytes():
		return slotBytes + len(v.Bytes[i]), nil
	}
	return slotBytes, nil
}

func measureParts(t *column.Type, v *column.Vector, i int) (int, error) {
	start, end := i, i+1
	if t.Kind != column.Struct {
		start, end = v.Items(i)
	}
	size := slotBytes
	for item := start; item < end; item++ {
		if t.Kind == column.Map && (t.Children[0].Kind == column.Null || v.Children[0].IsNull(item)) {
			return 0, fault.New(fault.Corrupt, "the map %q has a null key", t.Name)
		}
		for c, child := range t.Children {
			more, err := measure(child, v.Children[c], item)
			if err != nil {
				return 0, err
			}
			size += more
		}
	}
	return size, nil
}

// fits takes a primitive that is not null. A file can store it in a wider type than the table's.
func fits(t *column.Type, v *column.Vector, i int) bool {
	switch t.Kind {
	case column.Int, column.Date:
		return v.Ints[i] >= math.MinInt32 && v.Ints[i] <= math.MaxInt32
	case column.Decimal:
		return len(column.Shortest(v.Bytes[i])) <= wideBytes
	case column.UUID:
		return len(v.Bytes[i]) == wideBytes
	case column.Binary:
		return t.Size == 0 || len(v.Bytes[i]) == t.Size
	case column.Variant:
		_, value, err := variant.ParseDictionary(v.Bytes[i])
		return err == nil && len(value) > 0
	}
	return true
}

// appendValue takes one that measure has passed.
func appendValue(builder array.Builder, t *column.Type, v *column.Vector, i int) {
	if t.Kind == column.UUID || t.Kind == column.Variant {
		builder = builder.(interface{ StorageBuilder() array.Builder }).StorageBuilder()
	}
	if t.Kind == column.Null || v.IsNull(i) {
		builder.AppendNull()
		return
	}
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(v.Ints[i] != 0)
	case *array.Int32Builder:
		b.Append(int32(v.Ints[i]))
	case *array.Int64Builder:
		b.Append(v.Ints[i])
	case *array.Date32Builder:
		b.Append(arrow.Date32(v.Ints[i]))
	case *array.Time64Builder:
		b.Append(arrow.Time64(v.Ints[i]))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(v.Ints[i]))
	case *array.Float32Builder:
		b.Append(float32(v.Floats[i]))
	case *array.Float64Builder:
		b.Append(v.Floats[i])
	case *array.Decimal128Builder:
		b.Append(decimalOf(column.Shortest(v.Bytes[i])))
	case *array.StringBuilder:
		b.BinaryBuilder.Append(v.Bytes[i])
	case *array.BinaryBuilder:
		b.Append(v.Bytes[i])
	case *array.FixedSizeBinaryBuilder:
		b.Append(v.Bytes[i])
	case *array.ListBuilder:
		b.Append(true)
		appendItems(b.ValueBuilder(), t, v, i, 0)
	case *array.MapBuilder:
		b.Append(true)
		appendItems(b.KeyBuilder(), t, v, i, 0)
		appendItems(b.ItemBuilder(), t, v, i, 1)
	case *array.StructBuilder:
		b.Append(true)
		if t.Kind == column.Variant {
			appendVariant(b, v.Bytes[i])
		}
		for c, child := range t.Children {
			appendValue(b.FieldBuilder(c), child, v.Children[c], i)
		}
	}
}

// appendItems appends what value i of a list or a map has in one of its children.
func appendItems(builder array.Builder, t *column.Type, v *column.Vector, i, child int) {
	for item, end := v.Items(i); item < end; item++ {
		appendValue(builder, t.Children[child], v.Children[child], item)
	}
}

func appendVariant(b *array.StructBuilder, encoded []byte) {
	_, value, _ := variant.ParseDictionary(encoded) // measure has checked it
	b.FieldBuilder(0).(*array.BinaryBuilder).Append(encoded[:len(encoded)-len(value)])
	b.FieldBuilder(1).(*array.BinaryBuilder).Append(value)
}

// decimalOf takes up to 16 bytes of big-endian two's complement.
func decimalOf(digits []byte) decimal128.Num {
	var wide [wideBytes]byte
	for i := range wideBytes - len(digits) {
		wide[i] = byte(int8(digits[0]) >> 7)
	}
	copy(wide[wideBytes-len(digits):], digits)
	return decimal128.New(int64(binary.BigEndian.Uint64(wide[:8])), binary.BigEndian.Uint64(wide[8:]))
}
