package parquetrows

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// entryCost is the most memory that one entry takes in a leaf's buffers and vector.
const entryCost = 80

// A leafReader decodes one column chunk into entries: a definition level, a repetition level and perhaps a value.
// Where a row ends shows only at the next one's start, so a repeated leaf holds more entries than its batch.
type leafReader struct {
	*columnPages
	values     valueBuffer
	leftInPage int

	// The levels are empty where the leaf's highest is 0.
	definitions, repetitions []int16
	entries                  int // decoded
	batch                    int // how many of those are in the batch
	scratch                  []byte
	entriesCharged           int
	// skipped takes the values that no batch wants.
	skipped column.Vector
}

// A valueBuffer holds the decoded values that no batch has taken, in their physical type.
type valueBuffer interface {
	// decode reads a number of entries that the present page has, and says how many it got.
	decode(entries int, definitions, repetitions []int16) (got, values int, err error)
	// take moves the first values to v, and returns their size if they are bytes.
	take(values int, v *column.Vector) (size int)
	count() int
	drop()
}

type typedBuffer[T any] struct {
	read   func(int64, []T, []int16, []int16) (int64, int, error)
	widen  func([]T, *column.Vector) int
	values []T
}

func (b *typedBuffer[T]) decode(entries int, definitions, repetitions []int16) (int, int, error) {
	b.values = slices.Grow(b.values, entries)
	room := b.values[len(b.values):][:entries]
	clear(room) // one of arrow-go's decoders writes into any slices that it finds here
	got, values, err := b.read(int64(entries), room, definitions, repetitions)
	b.values = b.values[:len(b.values)+values]
	return int(got), values, err
}

func (b *typedBuffer[T]) take(values int, v *column.Vector) int {
	size := b.widen(b.values[:values], v)
	b.values = b.values[:copy(b.values, b.values[values:])]
	return size
}

func (b *typedBuffer[T]) count() int { return len(b.values) }

func (b *typedBuffer[T]) drop() { b.values = b.values[:0] }

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func widenInts[T int32 | int64](values []T, v *column.Vector) int {
	ints := resized(v.Ints, len(values))
	for i, n := range values {
		ints[i] = int64(n)
	}
	v.Ints = ints
	return 0
}

func widenFloats[T float32 | float64](values []T, v *column.Vector) int {
	floats := resized(v.Floats, len(values))
	for i, n := range values {
		floats[i] = float64(n)
	}
	v.Floats = floats
	return 0
}

func widenBooleans(values []bool, v *column.Vector) int {
	v.Ints = resized(v.Ints, len(values))
	for i, isTrue := range values {
		v.Ints[i] = 0
		if isTrue {
			v.Ints[i] = 1
		}
	}
	return 0
}

func widenBytes[T ~[]byte](values []T, v *column.Vector) (size int) {
	all := resized(v.Bytes, len(values))
	for i, value := range values {
		all[i], size = value[:len(value):len(value)], size+len(value)
	}
	v.Bytes = all
	return size
}

func newValueBuffer(pages *columnPages) valueBuffer {
	f := pages.leaf
	physical := arrowpq.Type(f.physical)
	if f.physical == parquet.Int96 { // arrow-go has no use for it but as bytes
		physical = arrowpq.Types.FixedLenByteArray
	}
	node := schema.MustPrimitive(schema.NewPrimitiveNode("", arrowpq.Repetitions.Optional, physical, -1, int32(f.width())))
	switch r := file.NewColumnReader(schema.NewColumn(node, f.present, f.repetition), &pages.queue, memory.DefaultAllocator, nil).(type) { //nolint:staticcheck // no other reader takes pages that have been checked
	case *file.BooleanColumnChunkReader:
		return &typedBuffer[bool]{read: r.ReadBatchInPage, widen: widenBooleans}
	case *file.Int32ColumnChunkReader:
		return &typedBuffer[int32]{read: r.ReadBatchInPage, widen: widenInts[int32]}
	case *file.Int64ColumnChunkReader:
		return &typedBuffer[int64]{read: r.ReadBatchInPage, widen: widenInts[int64]}
	case *file.Float32ColumnChunkReader:
		return &typedBuffer[float32]{read: r.ReadBatchInPage, widen: widenFloats[float32]}
	case *file.Float64ColumnChunkReader:
		return &typedBuffer[float64]{read: r.ReadBatchInPage, widen: widenFloats[float64]}
	case *file.ByteArrayColumnChunkReader:
		return &typedBuffer[arrowpq.ByteArray]{read: r.ReadBatchInPage, widen: widenBytes[arrowpq.ByteArray]}
	default:
		return &typedBuffer[arrowpq.FixedLenByteArray]{read: r.(*file.FixedLenByteArrayColumnChunkReader).ReadBatchInPage, widen: widenBytes[arrowpq.FixedLenByteArray]}
	}
}

func (r *leafReader) wrongLength() error {
	return parquet.Corrupt("the column %.80q does not have the number of rows that the footer claims", r.leaf.path)
}

func (r *leafReader) hasMore() bool { return r.leftInPage > 0 || r.Values > 0 }

// advance drops the last batch's entries, and decodes those of the next rows.
func (r *leafReader) advance(rows int, isLast bool) error {
	if r.values == nil {
		r.values = newValueBuffer(r.columnPages)
	}
	r.releaseOldPages()
	r.definitions = slices.Delete(r.definitions, 0, min(r.batch, len(r.definitions)))
	r.repetitions = slices.Delete(r.repetitions, 0, min(r.batch, len(r.repetitions)))
	r.entries, r.batch = r.entries-r.batch, 0
	for begun := 0; ; {
		if r.leaf.repetition == 0 {
			begun, r.batch = r.entries, r.entries
		}
		for ; r.batch < r.entries && (begun < rows || r.repetitions[r.batch] > 0); r.batch++ {
			if r.repetitions[r.batch] == 0 {
				begun++
			} else if begun == 0 {
				return r.wrongLength()
			}
		}
		if r.batch < r.entries || !r.hasMore() || begun == rows && r.leaf.repetition == 0 {
			if begun != rows || isLast && (r.batch < r.entries || r.hasMore()) {
				return r.wrongLength()
			}
			return nil
		}
		wanted := rows - begun
		if r.leaf.repetition > 0 {
			wanted = max(wanted, min(r.entries, maxBatchRows), firstBatchRows)
		}
		if err := r.decode(wanted); err != nil {
			return err
		}
	}
}

// decode adds at most so many entries, all from one page.
func (r *leafReader) decode(entries int) (err error) {
	if r.leftInPage == 0 {
		if r.leftInPage, err = r.nextDataPage(); err != nil {
			return err
		}
	}
	entries = min(entries, r.leftInPage)
	r.memory.raise(&r.entriesCharged, (r.entries+entries)*(entryCost+8*int(r.leaf.present)))
	extend := func(levels *[]int16, highest int16) []int16 {
		if highest == 0 {
			return nil
		}
		*levels = slices.Grow(*levels, entries)[:r.entries+entries]
		return (*levels)[r.entries:]
	}
	definitions, repetitions := extend(&r.definitions, r.leaf.present), extend(&r.repetitions, r.leaf.repetition)
	got, values, err := r.values.decode(entries, definitions, repetitions)
	if err != nil { // only its text is kept, so that none can pass for io.EOF
		return parquet.Corrupt("a page of the column %.80q: %.300q", r.leaf.path, err.Error())
	}
	if got != entries || values != entries && values != entries-countBelow(definitions, r.leaf.present) {
		return parquet.Corrupt("a page of the column %.80q has fewer values than it claims", r.leaf.path)
	}
	r.entries, r.leftInPage = r.entries+entries, r.leftInPage-entries
	return nil
}

func countBelow(levels []int16, limit int16) (count int) {
	for _, level := range levels {
		count += int(uint16(level-limit) >> 15)
	}
	return count
}

// hasNulls is false only if every entry in hand has a value, which spares a look at the levels.
func (r *leafReader) hasNulls() bool { return r.values.count() != r.entries }

// batchLevels returns the levels of the batch's entries.
func (r *leafReader) batchLevels() (definitions, repetitions []int16) {
	return r.definitions[:min(r.batch, len(r.definitions))], r.repetitions[:min(r.batch, len(r.repetitions))]
}

// takeValues moves the batch's values to v, whose Nulls are set, and returns their size.
func (r *leafReader) takeValues(v *column.Vector) int {
	values := r.batch
	if r.hasNulls() {
		definitions, _ := r.batchLevels()
		values -= countBelow(definitions, r.leaf.present)
	}
	size := r.values.take(values, v)
	r.scratch = r.leaf.refine(v, r.scratch)
	switch kind := r.leaf.Kind; {
	case len(v.Nulls) == 0:
	case kind.InInts():
		v.Ints = spread(v.Ints, v.Nulls)
	case kind.InFloats():
		v.Floats = spread(v.Floats, v.Nulls)
	case kind.InBytes():
		v.Bytes = spread(v.Bytes, v.Nulls)
	}
	return size + 16*r.batch
}

// spread moves values apart, to give each null a slot.
func spread[T any](values []T, nulls []bool) []T {
	from := len(values)
	values = slices.Grow(values, len(nulls)-from)[:len(nulls)]
	var none T
	for to := len(nulls) - 1; to >= from; to-- {
		if nulls[to] {
			values[to] = none
		} else {
			from--
			values[to] = values[from]
		}
	}
	return values
}
