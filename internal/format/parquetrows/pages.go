package parquetrows

import (
	"hash/crc32"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// pageDetails gives, for each page type, the field that holds its own header,
// and how many numbers begin that header.
var pageDetails = map[int64]struct{ field, numbers int16 }{
	parquet.DataPageV1: {parquet.PageV1, 4}, parquet.DictionaryPage: {parquet.PageDictionary, 2}, parquet.DataPageV2: {parquet.PageV2, 6},
}

// A pageQueue hands checked pages to arrow-go, which calls only these methods while it reads in order.
type pageQueue struct {
	file.PageReader
	waiting []file.Page
	current file.Page
}

func (q *pageQueue) Next() bool {
	if len(q.waiting) == 0 {
		return false
	}
	q.current, q.waiting = q.waiting[0], q.waiting[1:]
	return true
}

func (q *pageQueue) Page() file.Page                                  { return q.current }
func (q *pageQueue) Err() error                                       { return nil }
func (q *pageQueue) GetDictionaryPage() (*file.DictionaryPage, error) { return nil, nil }

// columnPages reads one column chunk, and each of its bytes only once.
type columnPages struct {
	parquet.Chunk // what is left to read from src
	src           io.ReaderAt
	dataEnd       int64
	leaf          *field
	memory        *budget
	readAhead     int64
	queue         pageQueue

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
	return &columnPages{Chunk: group.Chunks[leaf.node.Leaf], src: f.src, dataEnd: f.Footer.Start, leaf: leaf, memory: memory, readAhead: readAhead}
}

// releaseOldPages is called between batches.
func (c *columnPages) releaseOldPages() {
	for _, page := range c.earlier {
		c.memory.give(page)
	}
	c.memory.held -= c.valuesCharged - c.lastValuesCharged
	c.earlier, c.valuesCharged = c.earlier[:0], c.lastValuesCharged
}

func (c *columnPages) release() {
	c.earlier = append(c.earlier, c.window, c.dictionary, c.plain)
	c.window, c.dictionary, c.plain = nil, nil, nil
	c.releaseOldPages()
}

func (c *columnPages) checkAll() error {
	for c.Values > 0 {
		if _, err := c.nextDataPage(); err != nil {
			return err
		}
		c.queue.waiting = nil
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
	more := min(size-have+c.readAhead, c.Size)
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

// nextDataPage queues the next page that has entries, after any dictionary, and returns how many it has.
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

// nextPage queues a page, unless it is a data page with no more entries than are unwanted.
func (c *columnPages) nextPage(unwanted int64) (entries int, err error) {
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
	c.plain = nil // in case the budget panics
	c.plain = c.memory.take(size)
	copy(c.plain, stored[:levels])
	if err := decompress(codec, c.plain[levels:size:size], stored[levels:]); err != nil {
		return 0, err
	}
	if kind == parquet.DictionaryPage {
		c.memory.charge(24 * int(values)) // for arrow-go's table of them
		c.enqueue(kind, details)
		c.dictionary, c.plain = c.plain, nil
		return 0, nil
	}
	if err := c.checkDeltas(kind, &details, c.plain[levels:]); err != nil || values == 0 {
		return 0, err
	}
	c.Values -= values
	c.enqueue(kind, details)
	return int(values), nil
}

// enqueue passes on the page in c.plain.
func (c *columnPages) enqueue(kind int64, details thrift.Struct) {
	number := func(id int16) int32 { return int32(details.Int(id)) }
	encoding := func(id int16) arrowpq.Encoding { return arrowpq.Encoding(number(id)) }
	size := len(c.plain)
	data, values := memory.NewBufferBytes(c.plain[:size:size]), number(parquet.PageValues)
	var page file.Page
	switch kind {
	case parquet.DictionaryPage:
		page = file.NewDictionaryPage(data, values, encoding(parquet.DictionaryEncoding))
	case parquet.DataPageV1:
		page = file.NewDataPageV1(data, values, encoding(parquet.V1Encoding), encoding(parquet.V1DefinitionEncoding), encoding(parquet.V1RepetitionEncoding), int32(size))
	default:
		page = file.NewDataPageV2(data, values, 0, 0, encoding(parquet.V2Encoding), number(parquet.V2DefinitionLength), number(parquet.V2RepetitionLength), int32(size), false)
	}
	c.queue.waiting = append(c.queue.waiting, page)
}
