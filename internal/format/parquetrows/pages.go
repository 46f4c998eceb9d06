package parquetrows

import (
	"errors"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// pageDetails gives, for each page type, the field that holds its own header,
// and how many numbers begin that header.
var pageDetails = map[int64]struct{ field, numbers int16 }{
	parquet.DataPageV1: {parquet.PageV1, 4}, parquet.DictionaryPage: {parquet.PageDictionary, 2}, parquet.DataPageV2: {parquet.PageV2, 6},
}

// A dataPage is what a page's header says of its content.
type dataPage struct {
	entries  int
	encoding int64
	isV2     bool
	// The levels' lengths in a version 2 page, and otherwise their encodings.
	repetitions, definitions int64
}

func dataPageOf(kind int64, details thrift.Struct) dataPage {
	entries := int(details.Int(parquet.PageValues))
	if kind == parquet.DataPageV2 {
		return dataPage{entries, details.Int(parquet.V2Encoding), true, details.Int(parquet.V2RepetitionLength), details.Int(parquet.V2DefinitionLength)}
	}
	return dataPage{entries, details.Int(parquet.V1Encoding), false, details.Int(parquet.V1RepetitionEncoding), details.Int(parquet.V1DefinitionEncoding)}
}

// split returns the levels as runs.
func (p dataPage) split(leaf *field, plain []byte) (repetitions, definitions, values []byte, err error) {
	if p.isV2 {
		return plain[:p.repetitions], plain[p.repetitions:][:p.definitions], plain[p.repetitions+p.definitions:], nil
	}
	isKnown := func(encoding int64, highest int16) bool {
		return highest == 0 || encoding == parquet.RLE || encoding == parquet.BitPacked
	}
	if !isKnown(p.repetitions, leaf.repetition) || !isKnown(p.definitions, leaf.present) {
		return nil, nil, nil, errors.New("its levels have an encoding that is for values")
	}
	repetitions, values, err = parquet.CutLevels(plain, p.repetitions, uint16(leaf.repetition), p.entries)
	if err == nil {
		definitions, values, err = parquet.CutLevels(values, p.definitions, uint16(leaf.present), p.entries)
	}
	return repetitions, definitions, values, err
}

// columnPages reads one column chunk, and each of its bytes only once.
type columnPages struct {
	parquet.Chunk // what is left to read from src
	src           io.ReaderAt
	dataEnd       int64
	leaf          *field
	memory        *budget
	readAhead     int64
	whole         parquet.Chunk
	kept          *KeptPages

	// index may be nil. With one, reads start at a page and grow by ahead, since the next row may lie anywhere.
	index pageIndex
	ahead int64
	// hasJumped makes Values only an upper bound for a repeated leaf.
	hasJumped bool

	page             dataPage
	dictionaryValues int
	// plainOffset is where the page in plain is stored, or 0 if it has been rewritten.
	plainOffset int64

	window, unparsed []byte // stored bytes, and those at their end that are still to come
	// Decoded values point into these: the dictionary, the present data page, and earlier ones of the same batch.
	dictionary, plain []byte
	earlier           [][]byte
	// What arrow-go allocates to decode deltas: for lengths, and for the values of the batch's pages.
	lengthsCharged, valuesCharged, lastValuesCharged int
	// slack is how far the chunk may run over: early parquet-mr left the dictionary's header out of its size.
	slack int64
}

func (f *File) newPages(group parquet.RowGroup, leaf *field, memory *budget, readAhead int64) *columnPages {
	chunk := group.Chunks[leaf.node.Leaf]
	return &columnPages{Chunk: chunk, whole: chunk, src: f.src, dataEnd: f.Footer.Start, leaf: leaf, memory: memory, readAhead: readAhead}
}

// offset returns where the next page is stored.
func (c *columnPages) offset() int64 { return c.Start - int64(len(c.unparsed)) }

// jumpTo makes a page that lies ahead the next.
func (c *columnPages) jumpTo(page pagePlace) {
	c.unparsed = c.unparsed[min(page.offset-c.offset(), int64(len(c.unparsed))):]
	c.Start = max(c.Start, page.offset)
	c.Size, c.hasJumped = c.whole.Start+c.whole.Size-c.Start, true
	if c.leaf.repetition == 0 {
		c.Values = c.whole.Values - page.firstRow
	}
}

// rewind starts the chunk again, without its index.
func (c *columnPages) rewind() {
	c.earlier = append(c.earlier, c.dictionary)
	c.Chunk, c.unparsed, c.dictionary, c.index, c.hasJumped = c.whole, nil, nil, nil, false
}

// releaseOldPages is called between batches.
func (c *columnPages) releaseOldPages() {
	for _, page := range c.earlier {
		c.memory.give(page)
	}
	c.memory.refund(c.valuesCharged - c.lastValuesCharged)
	c.earlier, c.valuesCharged = c.earlier[:0], c.lastValuesCharged
}

func (c *columnPages) release() {
	if c.kept.keep(c.plainOffset, c.plain) {
		c.plain = nil
	}
	c.earlier = append(c.earlier, c.window, c.dictionary, c.plain)
	c.window, c.dictionary, c.plain = nil, nil, nil
	c.releaseOldPages()
}

func (c *columnPages) checkAll() error {
	for c.Values > 0 {
		if _, err := c.nextDataPage(); err != nil {
			return err
		}
		c.releaseOldPages()
	}
	return nil
}

// fill reads until size bytes are unparsed, or the chunk ends.
func (c *columnPages) fill(size int64) error {
	have := int64(len(c.unparsed))
	if have >= size || c.Size == 0 {
		return nil
	}
	more := size - have + c.readAhead
	if c.index != nil { // a part of a page takes as long to decrypt as all of it
		more = max(c.index.boundFrom(c.Start+size-have+c.ahead)-c.Start, size-have)
		c.ahead = min(c.ahead+more, c.readAhead)
	}
	more = min(more, c.Size)
	if old := c.window; have+more > int64(cap(old)) {
		c.window = c.memory.take(have + more)
		defer c.memory.give(old)
	}
	c.window = c.window[:have+more]
	copy(c.window, c.unparsed)
	c.unparsed, c.Start, c.Size = c.window, c.Start+more, c.Size-more
	return parquet.ReadAt(c.src, c.window[have:], c.Start-more)
}

// overrun adds the slack to the chunk, and reports whether there was any.
func (c *columnPages) overrun() bool {
	slack := c.slack
	c.Size, c.slack = c.Size+slack, 0
	return slack > 0
}

// readPage returns the next page as it is stored.
func (c *columnPages) readPage() (header thrift.Struct, stored []byte, err error) {
	var length int
	for want := int64(1); header == nil; want = 2*int64(len(c.unparsed)) + 1 {
		if err := c.fill(want); err != nil {
			return nil, nil, err
		}
		header, length, err = thrift.Parse(c.unparsed)
		if err != nil && (c.Size == 0 && !c.overrun() || len(c.unparsed) >= maxPageHeader) {
			return nil, nil, parquet.Corrupt("a column has %d values to go, and no valid page header: %v", c.Values, err)
		}
	}
	if size := header.Int(parquet.PagePlainSize); size > maxPage && size <= c.PlainSize {
		// The footer agrees, so it is no damage: Java puts 100 rows in a page, however large they are.
		return nil, nil, unsupported("pages of over %d bytes, and one has %d", maxPage, size)
	}
	if header.IntOr(parquet.PageType, -1) == parquet.DictionaryPage {
		c.slack = min(int64(length), c.dataEnd-c.Start-c.Size)
	}
	size := header.IntOr(parquet.PageStoredSize, -1)
	if size > int64(len(c.unparsed)-length)+c.Size {
		c.overrun()
	}
	if limit := min(int64(len(c.unparsed)-length)+c.Size, maxPage); size < 0 || size > limit {
		return nil, nil, parquet.Corrupt("a page claims %d stored bytes, and the limit is %d", size, limit)
	}
	end := int64(length) + size
	if int64(len(c.unparsed)) < end {
		if err := c.fill(end); err != nil {
			return nil, nil, err
		}
		header, _, _ = thrift.Parse(c.unparsed) // its bytes have moved
	}
	stored, c.unparsed = c.unparsed[length:end], c.unparsed[end:]
	if sum, present := header.Get(parquet.PageCRC).Int(); present && uint32(sum) != crc32.ChecksumIEEE(stored) {
		return nil, nil, parquet.Corrupt("a page's checksum is wrong")
	}
	return header, stored, nil
}

// nextDataPage unpacks the next page that has entries, after any dictionary, and returns how many it has.
func (c *columnPages) nextDataPage() (entries int, err error) {
	for entries == 0 && err == nil {
		entries, err = c.nextPage(0)
	}
	return entries, err
}

// detailsOf returns a page's own header with its numbers checked, or nil for a type of page that readers skip.
func detailsOf(header thrift.Struct) (thrift.Struct, error) {
	kind := header.IntOr(parquet.PageType, -1)
	layout, known := pageDetails[kind]
	if !known {
		return nil, nil
	}
	details := header.Get(layout.field).Struct()
	for id := int16(1); id <= layout.numbers; id++ {
		isUnused := kind == parquet.DataPageV2 && id == parquet.V2Nulls // Java writes -1 for a column without statistics
		if n := details.IntOr(id, -1); !isUnused && (n < 0 || n > math.MaxInt32) {
			return nil, parquet.Corrupt("a page header has a number that is missing or out of range")
		}
	}
	return details, nil
}

// nextPage unpacks a page, unless it is a data page with no more entries than are unwanted.
func (c *columnPages) nextPage(unwanted int64) (entries int, err error) {
	offset := c.offset()
	header, stored, err := c.readPage()
	if err != nil {
		return 0, err
	}
	details, err := detailsOf(header)
	if details == nil {
		return 0, err
	}
	kind, size, values := header.Int(parquet.PageType), header.IntOr(parquet.PagePlainSize, -1), details.Int(parquet.PageValues)
	codec, levels := c.Codec, int64(0)
	if kind == parquet.DataPageV2 {
		levels = details.Int(parquet.V2DefinitionLength) + details.Int(parquet.V2RepetitionLength)
		if packed := details.Get(parquet.V2IsCompressed); packed.Present() && !packed.True() {
			codec = parquet.Uncompressed
		}
	}
	switch {
	case size < 0 || size > maxPage:
		return 0, parquet.Corrupt("a page claims %d bytes, and the limit is %d", size, maxPage)
	case levels > min(size, int64(len(stored))):
		return 0, parquet.Corrupt("a page's levels are larger than the page")
	case kind == parquet.DictionaryPage && (values > size || c.dictionary != nil):
		return 0, parquet.Corrupt("a dictionary of %d bytes claims %d values, or follows another", size, values)
	case kind == parquet.DictionaryPage && !slices.Contains([]int64{parquet.Plain, parquet.PlainDictionary}, details.Int(parquet.DictionaryEncoding)):
		return 0, parquet.Corrupt("a dictionary is not in the plain encoding")
	case kind != parquet.DictionaryPage && values > c.Values:
		return 0, parquet.Corrupt("a column's pages claim more values than the footer does")
	case kind != parquet.DictionaryPage && values > 0 && values <= unwanted:
		c.Values -= values
		return int(values), nil
	}
	if c.leaf.physical == parquet.Bytes || c.leaf.width() > 0 {
		c.earlier = append(c.earlier, c.plain)
	} else { // numbers are copied as they are decoded
		c.memory.give(c.plain)
	}
	c.plain, c.plainOffset = c.kept.take(offset, size), 0
	if c.plain != nil {
		c.memory.charge(cap(c.plain))
	} else {
		c.plain = c.memory.take(size)
		copy(c.plain, stored[:levels])
		if err := decompress(codec, c.plain[levels:size:size], stored[levels:]); err != nil {
			return 0, err
		}
	}
	if kind == parquet.DictionaryPage {
		c.memory.charge(24 * int(values)) // for the vector of them
		c.dictionary, c.plain, c.dictionaryValues = c.plain, nil, int(values)
		return 0, nil
	}
	c.page, c.plainOffset = dataPageOf(kind, details), offset
	if err := c.checkDeltas(); err != nil {
		return 0, err
	}
	c.Values -= values
	if c.hasJumped && c.leaf.repetition > 0 && c.Size == 0 && len(c.unparsed) == 0 {
		c.Values = 0
	}
	return int(values), nil
}
