package parquetcrypt

import (
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

func (e *encrypter) copyColumnIndex(c *plainChunk) error {
	found, err := e.readIndex(c, regionColumnIndex, parquet.ChunkColumnIndexOffset, parquet.ChunkColumnIndexLength)
	if !found {
		return err
	}
	return e.writeIndex(c, moduleColumnIndex, parquet.ChunkColumnIndexOffset, parquet.ChunkColumnIndexLength)
}

func (e *encrypter) copyOffsetIndex(c *plainChunk) error {
	found, err := e.readIndex(c, regionOffsetIndex, parquet.ChunkOffsetIndexOffset, parquet.ChunkOffsetIndexLength)
	if !found {
		return err
	}
	locations := make([]thrift.Value, 0, len(c.pages))
	for i, item := range e.fields.Get(parquet.IndexLocations).Items() {
		location := item.Struct()
		if i >= len(c.pages) || location.Int(parquet.LocationOffset) != c.pages[i].from {
			return c.fail(corruptf, "the offset index lists page %d where it does not start", i)
		}
		location.Set(parquet.LocationOffset, thrift.I64(c.pages[i].to))
		location.Set(parquet.LocationSize, thrift.I32(c.pages[i].size))
		locations = append(locations, location.Value())
	}
	if len(locations) != len(c.pages) {
		return c.fail(corruptf, "the offset index lists %d of its %d pages", len(locations), len(c.pages))
	}
	c.pages = nil
	e.fields.Set(parquet.IndexLocations, thrift.List(thrift.TypeStruct, locations))
	return e.writeIndex(c, moduleOffsetIndex, parquet.ChunkOffsetIndexOffset, parquet.ChunkOffsetIndexLength)
}

// readIndex parses into e.fields the index that two fields of the chunk locate.
func (e *encrypter) readIndex(c *plainChunk, kind regionKind, offsetID, lengthID int16) (found bool, err error) {
	start, length := c.fields.Int(offsetID), c.fields.Int(lengthID)
	c.fields.Delete(offsetID, lengthID)
	if length == 0 {
		return false, nil
	}
	if err := e.claim(c, kind, start, length); err != nil {
		return false, err
	}
	e.window.limit = min(e.dataEnd, start+length+indexReadSize)
	_, err = e.readStruct(c, "the "+regionNames[kind], start, start+min(length, maxModuleSize-blockSize))
	return err == nil, err
}

func (e *encrypter) writeIndex(c *plainChunk, t moduleType, offsetID, lengthID int16) error {
	start := e.pos
	err := e.writeStruct(c.place.module(t))
	c.fields.Set(offsetID, thrift.I64(start))
	c.fields.Set(lengthID, thrift.I32(e.pos-start))
	return err
}

// copyBloom goes by the filter's header, since older writers record no length.
func (e *encrypter) copyBloom(c *plainChunk) error {
	from := c.column.Int(parquet.ColumnBloomOffset)
	c.column.Delete(parquet.ColumnBloomOffset, parquet.ColumnBloomLength)
	if from <= 0 {
		return nil
	}
	if err := e.claim(c, regionBloom, from, 0); err != nil {
		return err
	}
	e.window.limit = min(e.dataEnd, from+indexReadSize)
	body, err := e.readStruct(c, "the bloom filter header", from, min(e.dataEnd, from+blockSize/2))
	if err != nil {
		return err
	}
	size := e.fields.Int(parquet.BloomBitsetSize)
	if size <= 0 || size > maxModuleSize-blockSize {
		return c.fail(corruptf, "the bloom filter at offset %d claims %d bytes", from, size)
	}
	if err := e.claim(c, regionBloom, from, body-from+size); err != nil {
		return err
	}
	bitset, err := e.window.bytes(body, body+size)
	if err != nil {
		return err
	}
	start := e.pos
	e.body = e.seal(e.body[:0], c.place.module(moduleBloomBitset), bitset)
	if err := e.writeStruct(c.place.module(moduleBloomHeader)); err != nil {
		return err
	}
	err = e.write(e.body)
	c.column.Set(parquet.ColumnBloomOffset, thrift.I64(start))
	c.column.Set(parquet.ColumnBloomLength, thrift.I32(e.pos-start))
	return err
}
