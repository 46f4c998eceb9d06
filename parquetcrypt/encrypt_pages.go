package parquetcrypt

import (
	"errors"
	"hash/crc32"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// movedPage is where a data page was, and where it is now, header included.
type movedPage struct{ from, to, size int64 }

// copyPages encrypts a column chunk, and brings its metadata up to date.
func (e *encrypter) copyPages(c *plainChunk) error {
	pos, length := parquet.ChunkStart(c.column), c.column.Int(parquet.ColumnStoredSize)
	if length != 0 {
		if err := e.claim(c, regionChunk, pos, length); err != nil {
			return err
		}
	}
	e.window.limit = e.dataEnd
	end, start, dataStart := pos+length, e.pos, e.pos
	var ordinal int
	var values, plainSize int64
	limit := end // early parquet-mr left the dictionary's header out of the length, so the pages may run over by that
	for pos < end || pos < limit && values < c.column.Int(parquet.ColumnValues) {
		body, err := e.readStruct(c, "the page header", pos, min(limit, pos+maxHeaderSize-gcmOverhead))
		if err != nil {
			return err
		}
		size := e.fields.Int(parquet.PageStoredSize)
		if size < 0 || size > limit-body {
			return c.fail(corruptf, "the size of the page at offset %d does not fit its place", pos)
		}
		p, to := page{start: pos, body: body, end: body + size, ordinal: ordinal}, e.pos
		switch kind, ok := e.fields.Get(parquet.PageType).Int(); {
		case !ok, kind == parquet.DictionaryPage && e.pos != start:
			return c.fail(corruptf, "the page at offset %d has no type, or is a dictionary after another page", pos)
		case kind == parquet.DictionaryPage:
			p.ordinal, limit = dictionaryOrdinal, min(end+body-pos, e.dataEnd)
		case ordinal > maxOrdinal:
			return c.fail(unsupportedf, "an encrypted column chunk holds at most %d data pages: "+
				"rewrite the file with larger pages or smaller row groups", maxOrdinal+1)
		case kind == parquet.DataPageV1:
			values += e.fields.Get(parquet.PageV1).Struct().Int(parquet.PageValues)
		case kind == parquet.DataPageV2:
			values += e.fields.Get(parquet.PageV2).Struct().Int(parquet.PageValues)
		default:
			return c.fail(unsupportedf, "the page at offset %d has the type %d, which cannot be encrypted", pos, kind)
		}
		if err := e.copyPage(c, p); err != nil {
			return err
		}
		plainSize += int64(len(e.module)) + e.fields.Int(parquet.PagePlainSize)
		if pos = p.end; p.ordinal == dictionaryOrdinal {
			dataStart = e.pos
			continue
		}
		ordinal++
		if c.fields.Get(parquet.ChunkOffsetIndexOffset).Present() {
			c.pages = append(c.pages, movedPage{from: p.start, to: to, size: e.pos - to})
		}
	}
	if want := c.column.Int(parquet.ColumnValues); values != want {
		return c.fail(corruptf, "its pages hold %d values, and the footer says %d", values, want)
	}
	c.column.Set(parquet.ColumnPlainSize, thrift.I64(plainSize))
	c.column.Set(parquet.ColumnStoredSize, thrift.I64(e.pos-start))
	c.column.Set(parquet.ColumnDataOffset, thrift.I64(dataStart))
	c.column.Delete(parquet.ColumnIndexPageOffset, parquet.ColumnDictionaryOffset)
	if dataStart > start {
		c.column.Set(parquet.ColumnDictionaryOffset, thrift.I64(start))
	}
	if c.rewritten {
		parquet.DeclareRewritten(&c.column)
	}
	if ordinal > 0 {
		declareDictionary(&c.column, dataStart > start)
	}
	return nil
}

// copyPage encrypts the page whose header is in e.fields, and leaves the
// encrypted header in e.module.
func (e *encrypter) copyPage(c *plainChunk, p page) error {
	if p.end-p.start > maxModuleSize-blockSize {
		return c.fail(unsupportedf, "the page at offset %d is too large: the limit is %d bytes", p.start, maxModuleSize-blockSize)
	}
	plain, err := e.window.bytes(p.body, p.end)
	if err != nil {
		return err
	}
	crc, hasCRC := e.fields.Get(parquet.PageCRC).Int()
	if hasCRC && uint32(crc) != crc32.ChecksumIEEE(plain) {
		return c.fail(corruptf, "the page at offset %d fails its CRC", p.start)
	}
	plain, isRewritten, err := e.rewrite(c, plain)
	if errors.Is(err, parquet.ErrCodec) || errors.Is(err, parquet.ErrLargePage) {
		return c.fail(unsupportedf, "the page at offset %d has to be rewritten, and %v", p.start, err)
	} else if err != nil {
		return c.fail(corruptf, "the page at offset %d: %v", p.start, err)
	}
	headerID, bodyID := c.place.pageModules(p.ordinal)
	e.body = e.seal(resize(e.body, int64(len(plain)+gcmOverhead))[:0], bodyID, plain)
	e.fields.Set(parquet.PageStoredSize, thrift.I32(int64(len(e.body))))
	if hasCRC {
		e.fields.Set(parquet.PageCRC, thrift.I32(int64(int32(crc32.ChecksumIEEE(e.body)))))
	}
	if err := e.writeStruct(headerID); err != nil {
		return err
	}
	if size := int64(len(plain)); e.onPage != nil && !isRewritten {
		e.onPage(p.body, e.pos+int64(len(e.body))-size, size)
	}
	return e.write(e.body)
}

// rewrite returns the body of the page whose header is in e.fields, in the form that is safe to store.
func (e *encrypter) rewrite(c *plainChunk, body []byte) (_ []byte, isRewritten bool, err error) {
	var depth parquet.Depth
	if column := int(c.place.column); column < len(e.depths) {
		depth = e.depths[column]
	} else if e.fields.Int(parquet.PageType) == parquet.DataPageV2 {
		return nil, false, errors.New("the schema lacks its column")
	}
	if !parquet.NeedsRewriting(e.fields, depth) {
		return body, false, nil
	}
	c.rewritten = true
	body, err = e.rewriter.Rewrite(&e.fields, body, c.column.Int(parquet.ColumnCodec), depth)
	return body, true, err
}

// declareDictionary makes a ColumnMetaData say whether there is a dictionary
// page in the way that parquet-java asks before it decrypts the first header:
// by the encodings, not by the offset. They differ if no page uses the dictionary.
func declareDictionary(column *thrift.Struct, exists bool) {
	var others []thrift.Value
	var declared bool
	for _, encoding := range column.Get(parquet.ColumnEncodings).Items() {
		if isDictionaryEncoding(encoding) {
			declared = true
		} else {
			others = append(others, encoding)
		}
	}
	if stats := column.Get(parquet.ColumnEncodingStats); stats.Present() {
		var counted, used bool
		for _, item := range stats.Items() {
			if s := item.Struct(); s.Int(parquet.StatsPageType) == parquet.DictionaryPage {
				counted = true
			} else if isDictionaryEncoding(s.Get(parquet.StatsEncoding)) {
				used = true
			}
		}
		declared = counted && used
	}
	if declared == exists {
		return
	}
	if exists {
		others = append(others, thrift.I32(parquet.RLEDictionary))
	}
	column.Delete(parquet.ColumnEncodingStats)
	column.Set(parquet.ColumnEncodings, thrift.List(thrift.TypeI32, others))
}

func isDictionaryEncoding(v thrift.Value) bool {
	n, _ := v.Int()
	return n == parquet.PlainDictionary || n == parquet.RLEDictionary
}
