package parquetcrypt

import (
	"hash/crc32"

	"icefs/internal/format/thrift"
)

// movedPage is where a data page was, and where it is now, header included.
type movedPage struct{ from, to, size int64 }

// copyPages encrypts a column chunk, and brings its metadata up to date.
func (e *encrypter) copyPages(c *plainChunk) error {
	pos, length := chunkStart(c.column), number(c.column, columnStoredSize)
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
	for pos < end || pos < limit && values < number(c.column, columnValues) {
		body, err := e.readStruct(c, "the page header", pos, min(limit, pos+maxHeaderSize-gcmOverhead))
		if err != nil {
			return err
		}
		size := number(e.fields, pageStoredSize)
		if size < 0 || size > limit-body {
			return c.fail(corruptf, "the size of the page at offset %d does not fit its place", pos)
		}
		p, to := page{start: pos, body: body, end: body + size, ordinal: ordinal}, e.pos
		switch kind, ok := e.fields.Get(pageType).Int(); {
		case !ok, kind == typeDictionary && e.pos != start:
			return c.fail(corruptf, "the page at offset %d has no type, or is a dictionary after another page", pos)
		case kind == typeDictionary:
			p.ordinal, limit = dictionaryOrdinal, min(end+body-pos, e.dataEnd)
		case ordinal > maxOrdinal:
			return c.fail(unsupportedf, "an encrypted column chunk holds at most %d data pages: "+
				"rewrite the file with larger pages or smaller row groups", maxOrdinal+1)
		case kind == typeDataV1:
			values += number(e.fields.Get(pageV1).Struct(), dataValues)
		case kind == typeDataV2:
			values += number(e.fields.Get(pageV2).Struct(), dataValues)
		default:
			return c.fail(unsupportedf, "the page at offset %d has the type %d, which cannot be encrypted", pos, kind)
		}
		if err := e.copyPage(c, p); err != nil {
			return err
		}
		plainSize += int64(len(e.module)) + number(e.fields, pagePlainSize)
		if pos = p.end; p.ordinal == dictionaryOrdinal {
			dataStart = e.pos
			continue
		}
		ordinal++
		if c.fields.Get(chunkOffsetIndexOffset).Present() {
			c.pages = append(c.pages, movedPage{from: p.start, to: to, size: e.pos - to})
		}
	}
	if want := number(c.column, columnValues); values != want {
		return c.fail(corruptf, "its pages hold %d values, and the footer says %d", values, want)
	}
	c.column.Set(columnPlainSize, int64Value(plainSize))
	c.column.Set(columnStoredSize, int64Value(e.pos-start))
	c.column.Set(columnDataOffset, int64Value(dataStart))
	c.column.Delete(columnIndexPageOffset, columnDictionaryOffset)
	if dataStart > start {
		c.column.Set(columnDictionaryOffset, int64Value(start))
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
	crc, hasCRC := e.fields.Get(pageCRC).Int()
	if hasCRC && uint32(crc) != crc32.ChecksumIEEE(plain) {
		return c.fail(corruptf, "the page at offset %d fails its CRC", p.start)
	}
	var levels int64
	if number(e.fields, pageType) == typeDataV2 {
		v2 := e.fields.Get(pageV2).Struct()
		for _, id := range [...]int16{v2RepetitionLength, v2DefinitionLength} {
			n := number(v2, id)
			if n < 0 || n > int64(len(plain))-levels {
				return c.fail(corruptf, "the levels of the page at offset %d do not fit in it", p.start)
			}
			levels += n
		}
	}
	headerID, bodyID := c.place.pageModules(p.ordinal)
	e.body = e.seal(append(e.body[:0], plain[:levels]...), bodyID, plain[levels:])
	e.fields.Set(pageStoredSize, int32Value(int64(len(e.body))))
	if hasCRC || levels > 0 { // nothing else protects the levels
		e.fields.Set(pageCRC, int32Value(int64(int32(crc32.ChecksumIEEE(e.body)))))
	}
	if err := e.writeStruct(headerID); err != nil {
		return err
	}
	return e.write(e.body)
}

// declareDictionary makes a ColumnMetaData say whether there is a dictionary
// page in the way that parquet-java asks before it decrypts the first header:
// by the encodings, not by the offset. They differ if no page uses the dictionary.
func declareDictionary(column *thrift.Struct, exists bool) {
	var others []thrift.Value
	var declared bool
	for _, encoding := range column.Get(columnEncodings).Items() {
		if isDictionaryEncoding(encoding) {
			declared = true
		} else {
			others = append(others, encoding)
		}
	}
	if stats := column.Get(columnEncodingStats); stats.Present() {
		var counted, used bool
		for _, item := range stats.Items() {
			if s := item.Struct(); number(s, statsPageType) == typeDictionary {
				counted = true
			} else if isDictionaryEncoding(s.Get(statsEncoding)) {
				used = true
			}
		}
		declared = counted && used
	}
	if declared == exists {
		return
	}
	if exists {
		others = append(others, int32Value(encodingRLEDictionary))
	}
	column.Delete(columnEncodingStats)
	column.Set(columnEncodings, thrift.List(thrift.TypeI32, others))
}

func isDictionaryEncoding(v thrift.Value) bool {
	n, _ := v.Int()
	return n == encodingPlainDictionary || n == encodingRLEDictionary
}
