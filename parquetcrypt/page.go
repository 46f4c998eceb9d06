package parquetcrypt

import (
	"errors"
	"hash/crc32"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// dictionaryOrdinal stands for the dictionary page, which precedes data page 0.
const dictionaryOrdinal = -1

// page is where a page is stored: its header at start, its body from body to end.
type page struct {
	start, body, end int64
	ordinal          int
}

func (g *region) pageModules(ordinal int) (header, body moduleID) {
	if ordinal == dictionaryOrdinal {
		return g.module(moduleDictionaryHeader), g.module(moduleDictionaryPage)
	}
	header, body = g.module(moduleDataHeader), g.module(moduleDataPage)
	header.page, body.page = uint16(ordinal), uint16(ordinal)
	return header, body
}

// readHeader decrypts into d.fields the header of a page that must end by limit.
func (d *decoder) readHeader(g *region, ordinal int, start, limit int64) (page, error) {
	id, _ := g.pageModules(ordinal)
	if ordinal > maxOrdinal {
		return page{}, corruptf("%s has more than %d pages", d.describe(g), maxOrdinal+1)
	}
	body, err := d.readStruct(g, id, start, min(limit, start+maxHeaderSize))
	if err != nil {
		return page{}, err
	}
	size := d.fields.Int(parquet.PageStoredSize)
	if size < int64(d.cipher.pageOverhead()) || size > min(limit-body, maxModuleSize) {
		return page{}, d.damaged(g, id, start, "the page's size does not fit its place")
	}
	return page{start: start, body: body, end: body + size, ordinal: ordinal}, nil
}

// nextHeader reads the header after prev, or the chunk's first after the zero page.
func (d *decoder) nextHeader(g *region, prev page) (page, error) {
	if prev.end != 0 {
		return d.readHeader(g, prev.ordinal+1, prev.end, g.end)
	}
	// Writers do not reliably record whether there is a dictionary: ask the tag.
	p, err := d.readHeader(g, dictionaryOrdinal, g.start, g.end)
	if errors.Is(err, ErrCorrupt) {
		if p, err = d.readHeader(g, 0, g.start, g.end); errors.Is(err, ErrCorrupt) {
			err = corruptf("%s, header of the first page at offset %d: %v or is malformed", d.describe(g), g.start, errTag)
		}
	}
	return p, err
}

// decodePage shows the page whose header is in d.fields, and returns how many
// of its bytes no tag covers.
func (d *decoder) decodePage(g *region, p page, out output) (int64, error) {
	stored, err := d.window.bytes(p.body, p.end)
	if err != nil {
		return 0, err
	}
	headerID, id := g.pageModules(p.ordinal)
	size := int64(len(stored) - d.cipher.pageOverhead())
	start := p.end - size
	dst, direct := d.destination(out, start, p.end)
	untagged, err := d.openBody(dst, stored, id)
	if err != nil {
		return 0, d.damaged(g, id, p.body, err)
	}
	d.fields.Set(parquet.PageStoredSize, thrift.I32(size))
	d.fields.Delete(parquet.PageCRC)
	if err := d.padStruct(g, headerID, p.start, start); err != nil {
		return 0, err
	}
	out.put(p.start, d.head)
	if !direct {
		out.put(start, dst)
	}
	return untagged, nil
}

// openBody fills dst from a stored page body. That is one module, except in
// parquet-java's v2 pages, where the levels stand before it in the clear.
func (d *decoder) openBody(dst, stored []byte, id moduleID) (untagged int64, err error) {
	overhead, aad := d.cipher.pageOverhead(), d.aadFor(id)
	err = errLength
	if isModule(stored, overhead) {
		err = d.cipher.openPage(dst, stored, aad)
	}
	if err != nil {
		if levels := d.levelsSize(); levels > 0 && levels <= int64(len(dst)) && isModule(stored[levels:], overhead) {
			err = d.cipher.openPage(dst[levels:], stored[levels:], aad)
			untagged = int64(copy(dst, stored[:levels]))
		}
	}
	if err != nil {
		return 0, err
	}
	if d.cipher.ctr {
		untagged = int64(len(dst))
	}
	if crc, ok := d.fields.Get(parquet.PageCRC).Int(); ok && untagged > 0 && uint32(crc) != crc32.ChecksumIEEE(stored) {
		return 0, errors.New("fails its CRC")
	}
	return untagged, nil
}

// levelsSize returns the length of the levels if d.fields is a v2 page header.
func (d *decoder) levelsSize() int64 {
	d.nested = d.fields.Get(parquet.PageV2).StructInto(d.nested)
	return d.nested.Int(parquet.V2DefinitionLength) + d.nested.Int(parquet.V2RepetitionLength)
}
