package parquetcrypt

import (
	"math/bits"

	"icefs/internal/format/thrift"
)

// The sizes that a BloomFilterHeader and the smallest bitset have in the clear.
const minBloomHeader, maxBloomHeader, minBitset = 15, 19, 32

// leaveOutPlainBloom takes the chunk's bloom filter out of the footer if it is not encrypted, as
// parquet-rs writes it. Whoever cleared a bit of it would make readers skip rows.
func (b *layoutBuilder) leaveOutPlainBloom(g *region) error {
	start, length := number(b.column, columnBloomOffset), number(b.column, columnBloomLength)
	if start < magicSize || start >= b.dataEnd {
		return nil
	}
	if !g.plain {
		if plain, err := b.isPlainBloom(start, length); !plain {
			return err
		}
	}
	b.column.Delete(columnBloomOffset, columnBloomLength)
	b.chunk.Set(chunkMetadata, b.column.Value())
	b.quirks.PlainBloomFilters++
	return nil
}

// isPlainBloom goes first by the length, which is authenticated: so an encrypted filter that was
// overwritten stays damage. A writer treats all its filters alike, so it reads at most one header.
func (b *layoutBuilder) isPlainBloom(start, length int64) (bool, error) {
	if length < minBitset || length > b.dataEnd-start {
		return false, nil
	}
	bitset := int64(1) << (bits.Len64(uint64(length)) - 1)
	if length-bitset < minBloomHeader || length-bitset > maxBloomHeader {
		return false, nil
	}
	if !b.bloomProbed {
		stored := make([]byte, length-bitset)
		if _, err := readFull(b.src, stored, start); err != nil {
			return false, err
		}
		header, n, err := thrift.Parse(stored)
		b.bloomProbed, b.bloomsPlain = true, err == nil && n == len(stored) && number(header, bloomBitsetSize) == bitset
	}
	return b.bloomsPlain, nil
}
