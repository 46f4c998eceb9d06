package parquetrows

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/s2"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// The first three are the defaults of Iceberg's writer in Java.
const (
	pageBytes, pageEntries = 1 << 20, 20_000
	maxDictionaryBytes     = 2 << 20
	// firstSample is enough values to see that hardly any repeat.
	firstSample = 4096
	// fastestZstd is used since the default level would take half of all the time.
	fastestZstd = 1
)

// A chunkEncoder writes a leaf's entries as version 1 pages, in the encodings that every engine
// reads. A chunk has a dictionary for all its pages or for none. Its slices are only kept for their memory.
type chunkEncoder struct {
	numbers            map[string]uint32
	indexes            []uint32
	dictionary, levels []byte
	page, compressed   []byte
	joined             [2][]byte

	w *Writer
	// plainSize counts the chunk's pages before compression.
	plainSize int64
}

var chunkEncoders = sync.Pool{New: func() any { return &chunkEncoder{numbers: map[string]uint32{}} }}

// writeChunk takes a buffer's two parts for a leaf, and returns the chunk's ColumnMetaData.
func (e *chunkEncoder) writeChunk(w *Writer, number int, levels, values []byte) (thrift.Struct, error) {
	e.w, e.plainSize = w, 0
	defer func() { e.w = nil }()
	leaf, stored := w.schema.leaves[number], w.schema.stored.Column(number)
	start := w.size
	encoding, distinct := int64(parquet.Plain), values
	if e.buildDictionary(leaf, values) {
		encoding, distinct = parquet.PlainDictionary, e.dictionary
		header := thrift.Struct{{ID: parquet.PageValues, Value: thrift.I32(int64(len(e.numbers)))}, {ID: parquet.DictionaryEncoding, Value: thrift.I32(encoding)}}
		if err := e.writePage(parquet.DictionaryPage, thrift.Field{ID: parquet.PageDictionary, Value: header.Value()}, e.dictionary); err != nil {
			return nil, err
		}
	}
	dataStart := w.size
	entries, present, err := e.writeDataPages(leaf, encoding, levels, values)
	if err != nil {
		return nil, err
	}
	var path []thrift.Value
	for _, name := range stored.ColumnPath() {
		path = append(path, thrift.Binary([]byte(name)))
	}
	metadata := thrift.Struct{
		{ID: parquet.ColumnType, Value: thrift.I32(int64(stored.PhysicalType()))},
		{ID: parquet.ColumnEncodings, Value: thrift.List(thrift.TypeI32, []thrift.Value{thrift.I32(encoding), thrift.I32(parquet.RLE)})},
		{ID: parquet.ColumnPath, Value: thrift.List(thrift.TypeBinary, path)},
		{ID: parquet.ColumnCodec, Value: thrift.I32(int64(w.codec))},
		{ID: parquet.ColumnValues, Value: thrift.I64(int64(entries))},
		{ID: parquet.ColumnPlainSize, Value: thrift.I64(e.plainSize)},
		{ID: parquet.ColumnStoredSize, Value: thrift.I64(w.size - start)},
		{ID: parquet.ColumnDataOffset, Value: thrift.I64(dataStart)},
	}
	if dataStart > start {
		metadata.Set(parquet.ColumnDictionaryOffset, thrift.I64(start))
	}
	if leaf.size > 0 || leaf.kind == column.String { // plain bytes may be shapes or variants, which have no order
		metadata.Set(parquet.ColumnStatistics, leaf.statistics(distinct, entries-present).Value())
	}
	return metadata, nil
}

// buildDictionary reports whether one pays. As in Java, it must do so for the first page already.
func (e *chunkEncoder) buildDictionary(leaf *leafPlan, values []byte) bool {
	if leaf.kind == column.Boolean || leaf.isFixedBytes {
		return false
	}
	clear(e.numbers)
	e.dictionary, e.indexes = e.dictionary[:0], e.indexes[:0]
	pays := func(plainBytes int) bool { return len(e.dictionary)+len(e.indexes)*e.indexWidth()/8 < plainBytes }
	var last []byte
	var index uint32
	for rest := values; len(rest) > 0; {
		size := leaf.firstSize(rest)
		value := rest[:size]
		rest = rest[size:]
		if !bytes.Equal(value, last) {
			last = value
			var isKnown bool
			index, isKnown = e.numbers[string(value)]
			if !isKnown {
				if len(e.dictionary)+size > maxDictionaryBytes {
					return false
				}
				index = uint32(len(e.numbers))
				e.numbers[string(value)] = index
				e.dictionary = append(e.dictionary, value...)
			}
		}
		e.indexes = append(e.indexes, index)
		isHopeless := len(e.indexes) == firstSample && len(e.numbers) > firstSample*97/100
		if isHopeless || len(e.indexes) == pageEntries && !pays(len(values)-len(rest)) {
			return false
		}
	}
	return pays(len(values))
}

func (e *chunkEncoder) indexWidth() int { return bits.Len(uint(max(len(e.numbers)-1, 1))) }

// writeDataPages writes at least one. It returns how many entries they have, and how many of those have values.
func (e *chunkEncoder) writeDataPages(leaf *leafPlan, encoding int64, levels, values []byte) (entries, present int, err error) {
	for {
		page := leaf.firstPage(levels, values)
		e.page = e.page[:0]
		e.addLevels(page.levels, 1, leaf.levelBytes(), leaf.repetition)
		e.addLevels(page.levels, 0, leaf.levelBytes(), leaf.definition)
		switch {
		case encoding != parquet.Plain:
			e.page = appendRuns(append(e.page, byte(e.indexWidth())), e.indexes[present:][:page.present], e.indexWidth())
		case leaf.kind == column.Boolean:
			e.page = appendPacked(e.page, page.values, 1)
		default:
			e.page = append(e.page, page.values...)
		}
		header := thrift.Struct{
			{ID: parquet.PageValues, Value: thrift.I32(int64(page.entries))}, {ID: parquet.V1Encoding, Value: thrift.I32(encoding)},
			{ID: parquet.V1DefinitionEncoding, Value: thrift.I32(parquet.RLE)}, {ID: parquet.V1RepetitionEncoding, Value: thrift.I32(parquet.RLE)},
		}
		err := e.writePage(parquet.DataPageV1, thrift.Field{ID: parquet.PageV1, Value: header.Value()}, e.page)
		entries += page.entries
		present += page.present
		levels, values = levels[len(page.levels):], values[len(page.values):]
		if err != nil || len(levels) == 0 && len(values) == 0 {
			return entries, present, err
		}
	}
}

// A stretch is the start of a leaf's levels and values.
type stretch struct {
	levels, values   []byte
	entries, present int
}

// firstPage ends where a row does.
func (p *leafPlan) firstPage(levels, values []byte) stretch {
	return p.leadingRows(levels, values, min(pageEntries, pageBytes/max(p.size, 1)+1), pageBytes)
}

// leadingRows returns so many rows, or fewer once values that vary in size or number reach a limit.
func (p *leafPlan) leadingRows(levels, values []byte, rows, limit int) (s stretch) {
	step := p.levelBytes()
	if p.size > 0 && p.repetition == 0 {
		s.entries = min(rows, len(values)/p.size)
		s.present = s.entries
		if step > 0 {
			s.entries = min(rows, len(levels))
			s.present = bytes.Count(levels[:s.entries], []byte{p.definition})
		}
		s.levels, s.values = levels[:s.entries*step], values[:s.present*p.size]
		return s
	}
	at, size := 0, 0
	for ; at < len(levels) || size < len(values); at += step {
		if p.repetition == 0 || levels[at+1] == 0 {
			if rows == 0 || size >= limit || at >= limit {
				break
			}
			rows--
		}
		s.entries++
		if step == 0 || levels[at] == p.definition {
			s.present++
			size += p.firstSize(values[size:])
		}
	}
	s.levels, s.values = levels[:at], values[:size]
	return s
}

// addLevels adds one kind of level to the page, if the leaf has it.
func (e *chunkEncoder) addLevels(levels []byte, first, step int, highest byte) {
	if highest == 0 {
		return
	}
	if step > 1 {
		e.levels = e.levels[:0]
		for i := first; i < len(levels); i += step {
			e.levels = append(e.levels, levels[i])
		}
		levels = e.levels
	}
	start := len(e.page)
	e.page = appendRuns(append(e.page, 0, 0, 0, 0), levels, bits.Len8(highest))
	binary.LittleEndian.PutUint32(e.page[start:], uint32(len(e.page)-start-lengthBytes))
}

func (e *chunkEncoder) writePage(kind int64, details thrift.Field, plain []byte) error {
	stored := plain
	switch e.w.codec {
	case parquet.Uncompressed:
	case parquet.Snappy: // arrow-go's tries harder, in twice the time
		e.compressed = slices.Grow(e.compressed[:0], s2.MaxEncodedLen(len(plain)))
		stored = s2.EncodeSnappy(e.compressed, plain)
	default:
		codec, err := compress.GetCodec(compress.Compression(e.w.codec))
		if err != nil {
			return err
		}
		level := compress.DefaultCompressionLevel
		if e.w.codec == parquet.Zstd {
			level = fastestZstd
		}
		e.compressed = codec.EncodeLevel(e.compressed[:0], plain, level)
		stored = e.compressed
	}
	header := thrift.Struct{
		{ID: parquet.PageType, Value: thrift.I32(kind)}, {ID: parquet.PagePlainSize, Value: thrift.I32(int64(len(plain)))},
		{ID: parquet.PageStoredSize, Value: thrift.I32(int64(len(stored)))}, details,
	}.Append(nil)
	e.plainSize += int64(len(header) + len(plain))
	if err := e.w.write(header); err != nil {
		return err
	}
	return e.w.write(stored)
}

// appendRuns appends numbers of so many bits in Parquet's hybrid of repeated and packed runs.
func appendRuns[N byte | uint32](dst []byte, numbers []N, width int) []byte {
	const group, maxPacked = 8, 63 * 8 // so that a packed run's header is one byte
	repeats := func(some []N) (count int) {
		for count < len(some) && some[count] == some[0] {
			count++
		}
		return count
	}
	for len(numbers) > 0 {
		count := repeats(numbers)
		if count >= group {
			dst = binary.AppendUvarint(dst, uint64(count)<<1)
			dst = binary.LittleEndian.AppendUint32(dst, uint32(numbers[0]))[:len(dst)+(width+7)/8]
		} else {
			count = group
			for count < min(len(numbers), maxPacked) && repeats(numbers[count:min(count+group, len(numbers))]) < group {
				count += group
			}
			dst = append(dst, byte(count/group<<1|1))
			count = min(count, len(numbers))
			dst = appendPacked(dst, numbers[:count], width)
		}
		numbers = numbers[count:]
	}
	return dst
}

// appendPacked fills the last group of eight with zeros.
func appendPacked[N byte | uint32](dst []byte, numbers []N, width int) []byte {
	end := len(dst) + (len(numbers)+7)/8*width
	var pending uint64
	held := 0
	for _, n := range numbers {
		pending |= uint64(n) << held
		held += width
		if held >= 32 {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(pending))
			pending >>= 32
			held -= 32
		}
	}
	for ; len(dst) < end; pending >>= 8 {
		dst = append(dst, byte(pending))
	}
	return dst
}
