package parquetrows

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// This file decodes the values of a page. The two usual encodings, plain and dictionary, go straight into
// vectors and can be passed over. arrow-go decodes the others.

var errFewValues = errors.New("it has fewer values than it claims")

// A valueBuffer holds the decoded values that no batch has taken, as they are stored.
type valueBuffer struct {
	column.Vector
	// codes are places in the dictionary. They come after the Vector's values.
	codes      []uint32
	dictionary *column.Vector
}

func (b *valueBuffer) count() int { return b.Len() + len(b.codes) }

// lookUp turns the codes into values.
func (b *valueBuffer) lookUp() {
	if len(b.codes) > 0 {
		b.AppendCoded(b.dictionary, b.codes)
		b.codes = b.codes[:0]
	}
}

// drop forgets the first values.
func (b *valueBuffer) drop(count int) {
	b.codes = without(b.codes, max(count-b.Len(), 0))
	b.Ints, b.Floats, b.Bytes = without(b.Ints, count), without(b.Floats, count), without(b.Bytes, count)
}

func without[T any](values []T, first int) []T {
	return values[:copy(values, values[min(first, len(values)):])]
}

// take moves the first values to v. With coded, it leaves them as codes if they all are, and says so.
func (b *valueBuffer) take(count int, v *column.Vector, coded bool) (isCoded bool) {
	v.Ints, v.Floats, v.Bytes, v.Dictionary = v.Ints[:0], v.Floats[:0], v.Bytes[:0], nil
	if coded && count > 0 && b.Len() == 0 {
		v.Codes, b.codes = split(b.codes, count, v.Codes)
		return true
	}
	b.lookUp()
	v.Ints, b.Ints = split(b.Ints, count, v.Ints)
	v.Floats, b.Floats = split(b.Floats, count, v.Floats)
	v.Bytes, b.Bytes = split(b.Bytes, count, v.Bytes)
	return false
}

// split leaves the first values where they are, and moves the rest to spare memory.
func split[T any](values []T, count int, spare []T) (first, rest []T) {
	count = min(count, len(values))
	return values[:count], append(spare[:0], values[count:]...)
}

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// extend lengthens a slice, and returns the new part.
func extend[T any](s *[]T, by int) []T {
	*s = slices.Grow(*s, by)[:len(*s)+by]
	return (*s)[len(*s)-by:]
}

// A valueDecoder adds a page's next values to a buffer, or with discard only checks them.
type valueDecoder func(b *valueBuffer, count int, discard bool) error

func (f *field) newValueDecoder(p dataPage, data []byte) valueDecoder {
	switch {
	case p.encoding == parquet.PlainDictionary || p.encoding == parquet.RLEDictionary:
		return decodeCodes(data)
	case p.encoding != parquet.Plain || f.physical == parquet.Boolean:
		return f.decodeWithArrow(p, data)
	}
	return func(b *valueBuffer, count int, discard bool) (err error) {
		if discard {
			data, err = f.skipPlain(data, count)
		} else {
			b.lookUp()
			data, err = f.appendPlain(&b.Vector, data, count)
		}
		return err
	}
}

func decodeCodes(data []byte) valueDecoder {
	var runs parquet.Runs
	if len(data) > 0 && data[0] <= 32 {
		runs = parquet.NewRuns(data[1:], int(data[0]))
	}
	return func(b *valueBuffer, count int, _ bool) error {
		greatest, ok := parquet.ReadRuns(&runs, extend(&b.codes, count))
		if !ok {
			return errFewValues
		}
		if int64(greatest) >= int64(b.dictionary.Len()) {
			return errors.New("it has a value that its dictionary lacks")
		}
		return nil
	}
}

// skipPlain returns what follows some values in the plain encoding.
func (f *field) skipPlain(data []byte, count int) (rest []byte, err error) {
	end := 0
	switch f.physical {
	case parquet.Boolean:
		return nil, errors.New("booleans have no dictionary")
	case parquet.Bytes:
		for ; count > 0 && end+lengthBytes <= len(data); count-- {
			end += lengthBytes + int(binary.LittleEndian.Uint32(data[end:end+lengthBytes]))
		}
		end += count * lengthBytes
	case parquet.Fixed, parquet.Int96:
		end = count * f.width()
	default:
		end = count * numberSizes[f.physical]
	}
	if end > len(data) {
		return nil, errFewValues
	}
	return data[end:], nil
}

// appendPlain decodes values in the plain encoding, and returns what follows them. Bytes point into data.
func (f *field) appendPlain(v *column.Vector, data []byte, count int) (rest []byte, err error) {
	if f.physical == parquet.Bytes {
		return cutBytes(extend(&v.Bytes, count), data)
	}
	rest, err = f.skipPlain(data, count)
	if err != nil {
		return nil, err
	}
	switch little := binary.LittleEndian; f.physical {
	case parquet.Int32:
		for i, ints := 0, extend(&v.Ints, count); i < len(ints); i++ {
			ints[i] = int64(int32(little.Uint32(data[4*i : 4*i+4])))
		}
	case parquet.Int64:
		for i, ints := 0, extend(&v.Ints, count); i < len(ints); i++ {
			ints[i] = int64(little.Uint64(data[8*i : 8*i+8]))
		}
	case parquet.Float:
		for i, floats := 0, extend(&v.Floats, count); i < len(floats); i++ {
			floats[i] = float64(math.Float32frombits(little.Uint32(data[4*i : 4*i+4])))
		}
	case parquet.Double:
		for i, floats := 0, extend(&v.Floats, count); i < len(floats); i++ {
			floats[i] = math.Float64frombits(little.Uint64(data[8*i : 8*i+8]))
		}
	default:
		width := f.width()
		for i, values := 0, extend(&v.Bytes, count); i < len(values); i++ {
			values[i] = data[width*i : width*(i+1) : width*(i+1)]
		}
	}
	return rest, nil
}

// cutBytes fills values with those that each follow their length.
func cutBytes(values [][]byte, data []byte) (rest []byte, err error) {
	data, end := slices.Clip(data), 0
	for i := range values {
		start := end + lengthBytes
		if start > len(data) {
			return nil, errFewValues
		}
		end = start + int(binary.LittleEndian.Uint32(data[end:start]))
		if end > len(data) {
			return nil, errFewValues
		}
		values[i] = data[start:end:end]
	}
	return data[end:], nil
}

// A onePage hands a checked page to arrow-go, which calls only these methods while it reads in order.
type onePage struct {
	file.PageReader
	page  file.Page
	calls int
}

func (p *onePage) Next() bool {
	p.calls++
	return p.calls == 1
}

func (p *onePage) Page() file.Page                                  { return p.page }
func (p *onePage) Err() error                                       { return nil }
func (p *onePage) GetDictionaryPage() (*file.DictionaryPage, error) { return nil, nil }

// decodeWithArrow presents a page's values as those of a required column.
func (f *field) decodeWithArrow(p dataPage, data []byte) valueDecoder {
	physical := arrowpq.Type(f.physical)
	if f.physical == parquet.Int96 { // arrow-go has no use for it but as bytes
		physical = arrowpq.Types.FixedLenByteArray
	}
	node := schema.MustPrimitive(schema.NewPrimitiveNode("", arrowpq.Repetitions.Required, physical, -1, int32(f.width())))
	values := p.entries // with the nulls, which only one decoder minds
	if p.encoding == parquet.ByteStreamSplit && physical == arrowpq.Types.FixedLenByteArray && f.width() > 0 {
		values = min(values, len(data)/f.width())
	}
	page := file.NewDataPageV1(memory.NewBufferBytes(data), int32(values), arrowpq.Encoding(p.encoding), arrowpq.Encodings.RLE, arrowpq.Encodings.RLE, int32(len(data)))
	switch r := file.NewColumnReader(schema.NewColumn(node, 0, 0), &onePage{page: page}, memory.DefaultAllocator, nil).(type) { //nolint:staticcheck // no other reader takes pages that have been checked
	case *file.BooleanColumnChunkReader:
		return widening(r.ReadBatchInPage, widenBooleans)
	case *file.Int32ColumnChunkReader:
		return widening(r.ReadBatchInPage, widenInts)
	case *file.Int64ColumnChunkReader:
		return widening(r.ReadBatchInPage, widenInts)
	case *file.Float32ColumnChunkReader:
		return widening(r.ReadBatchInPage, widenFloats)
	case *file.Float64ColumnChunkReader:
		return widening(r.ReadBatchInPage, widenFloats)
	case *file.ByteArrayColumnChunkReader:
		return widening(r.ReadBatchInPage, widenBytes)
	default:
		return widening(r.(*file.FixedLenByteArrayColumnChunkReader).ReadBatchInPage, widenBytes)
	}
}

func widening[T any](read func(int64, []T, []int16, []int16) (int64, int, error), widen func([]T, *column.Vector)) valueDecoder {
	var values []T
	return func(b *valueBuffer, count int, _ bool) error {
		values = resized(values, count)
		clear(values) // one of arrow-go's decoders writes into any slices that it finds here
		_, got, err := read(int64(count), values, nil, nil)
		if err != nil {
			return err
		}
		if got != count {
			return errFewValues
		}
		b.lookUp()
		widen(values, &b.Vector)
		return nil
	}
}

func widenInts[T int32 | int64](values []T, v *column.Vector) {
	ints := extend(&v.Ints, len(values))
	for i, n := range values {
		ints[i] = int64(n)
	}
}

func widenFloats[T float32 | float64](values []T, v *column.Vector) {
	floats := extend(&v.Floats, len(values))
	for i, n := range values {
		floats[i] = float64(n)
	}
}

func widenBooleans(values []bool, v *column.Vector) {
	ints := extend(&v.Ints, len(values))
	for i, isTrue := range values {
		ints[i] = 0
		if isTrue {
			ints[i] = 1
		}
	}
}

func widenBytes[T ~[]byte](values []T, v *column.Vector) {
	all := extend(&v.Bytes, len(values))
	for i, value := range values {
		all[i] = slices.Clip(value)
	}
}
