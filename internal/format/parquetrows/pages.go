package parquetrows

import (
	"errors"
	"hash/crc32"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// columnSpan is the distance between columns in a pageSource. Times maxSchemaNodes it fits an int64.
const columnSpan = 1 << 46

// pageDetails gives, for each page type, the field that holds its own header,
// and how many numbers begin that header.
var pageDetails = map[int64]struct{ field, numbers int16 }{parquet.DataPageV1: {parquet.PageV1, 4}, parquet.DictionaryPage: {parquet.PageDictionary, 2}, parquet.DataPageV2: {parquet.PageV2, 6}}

// A pageSource is the file that arrow-go reads: the checked and decompressed
// pages of one row group. Each column must be read in order.
type pageSource struct {
	columns []columnPages
	err     error // the first, which arrow-go may have swallowed
}

var errOutOfOrder = errors.New("the Parquet library read a column out of order")

func (s *pageSource) Seek(int64, int) (int64, error) { return 0, errOutOfOrder }

func (s *pageSource) ReadAt(p []byte, offset int64) (n int, err error) {
	c := &s.columns[offset/columnSpan]
	if s.err == nil && offset%columnSpan != c.served {
		s.err = errOutOfOrder
	}
	for s.err == nil && n < len(p) {
		switch {
		case len(c.header) > 0:
			copied := copy(p[n:], c.header)
			c.header, n = c.header[copied:], n+copied
		case len(c.body) > 0:
			copied := copy(p[n:], c.body)
			c.body, n = c.body[copied:], n+copied
		case c.Values == 0:
			c.served += int64(n)
			return n, io.EOF
		default:
			s.err = c.nextPage()
		}
	}
	c.served += int64(n)
	return n, s.err
}

// columnPages reads one column chunk, and each of its bytes only once.
type columnPages struct {
	parquet.Chunk // what is left to read from src
	dataEnd       int64
	src           io.ReaderAt
	column        *schema.Column
	memory        *budget
	readAhead     int64

	window, unparsed []byte // stored bytes, and those at their end that are still to come
	plain            []byte
	header, body     []byte // the rest of the page being served
	served           int64
	lengthsCharged   int
	// slack is how far the chunk may run over: early parquet-mr left the dictionary's header out of its size.
	slack int64
}

// resize returns buffer, or a new one if it is too small.
func (c *columnPages) resize(buffer []byte, size int64) []byte {
	if int64(cap(buffer)) >= size {
		return buffer[:size]
	}
	c.memory.Free(buffer[:cap(buffer)])
	c.memory.charge(int(size + size/8))
	return make([]byte, size, size+size/8)
}

// fill reads until size bytes are unparsed, or the chunk ends.
func (c *columnPages) fill(size int64) error {
	have := int64(len(c.unparsed))
	if have >= size || c.Size == 0 {
		return nil
	}
	more := min(size-have+c.readAhead, c.Size)
	c.window = c.resize(c.window, have+more)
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
	if size := header.IntOr(parquet.PagePlainSize, -1); size > maxPage && size <= c.PlainSize {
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

// nextPage sets header and body, unless the next page is of a type that readers skip.
func (c *columnPages) nextPage() error {
	header, stored, err := c.readPage()
	if err != nil {
		return err
	}
	kind, size := header.IntOr(parquet.PageType, -1), header.IntOr(parquet.PagePlainSize, -1)
	layout, known := pageDetails[kind]
	if !known {
		return nil
	}
	if size < 0 || size > maxPage {
		return parquet.Corrupt("a page claims %d bytes, and the limit is %d", size, maxPage)
	}
	var details thrift.Struct
	claimed := header.Get(layout.field).Struct()
	for id := int16(1); id <= layout.numbers; id++ {
		n := claimed.IntOr(id, -1)
		if kind == parquet.DataPageV2 && id == parquet.V2Nulls {
			n = 0 // the levels decide, and Java writes -1 for a column without statistics
		}
		if n < 0 || n > math.MaxInt32 {
			return parquet.Corrupt("a page header has a number that is missing or out of range")
		}
		details.Set(id, thrift.I32(n))
	}
	values, codec, levels := details.IntOr(parquet.PageValues, -1), c.Codec, int64(0)
	if kind == parquet.DataPageV2 {
		levels = details.IntOr(parquet.V2DefinitionLength, -1) + details.IntOr(parquet.V2RepetitionLength, -1)
		if packed := claimed.Get(parquet.V2IsCompressed); packed.Present() && !packed.True() {
			codec = parquet.Uncompressed
		}
		details.Set(parquet.V2IsCompressed, thrift.Bool(false))
	}
	if levels > min(size, int64(len(stored))) {
		return parquet.Corrupt("a page's levels are larger than the page")
	}
	c.plain = c.resize(c.plain, size)
	copy(c.plain, stored[:levels])
	if err := decompress(codec, c.plain[levels:], stored[levels:]); err != nil {
		return err
	}
	if kind == parquet.DictionaryPage {
		if values > size {
			return parquet.Corrupt("a dictionary of %d bytes claims %d values", size, values)
		}
	} else if c.Values -= values; c.Values < 0 {
		return parquet.Corrupt("a column's pages claim more values than the footer does")
	} else if err := c.checkDeltas(kind, &details, c.plain[levels:]); err != nil {
		return err
	}
	size = int64(len(c.plain))
	c.body, c.header = c.plain, thrift.Struct{
		{ID: parquet.PageType, Value: thrift.I32(kind)},
		{ID: parquet.PagePlainSize, Value: thrift.I32(size)},
		{ID: parquet.PageStoredSize, Value: thrift.I32(size)},
		{ID: layout.field, Value: details.Value()},
	}.Append(nil)
	return nil
}
