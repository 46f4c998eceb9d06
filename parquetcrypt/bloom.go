package parquetcrypt

import (
	"math/bits"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// The sizes that a BloomFilterHeader and the smallest bitset have in the clear.
const minBloomHeader, maxBloomHeader, minBitset = 15, 19, 32

// leaveOutPlainBloom takes the chunk's bloom filter out of the footer if it is not encrypted, as
// parquet-rs writes it. Whoever cleared a bit of it would make readers skip rows.
func (b *layoutBuilder) leaveOutPlainBloom(g *region) error {
	start, length := b.column.Int(parquet.ColumnBloomOffset), b.column.Int(parquet.ColumnBloomLength)
	if start < parquet.MagicSize || start >= b.dataEnd {
		return nil
	}
	if !g.plain {
		if plain, err := b.isPlainBloom(start, length); !plain {
			return err
		}
	}
	b.column.Delete(parquet.ColumnBloomOffset, parquet.ColumnBloomLength)
	b.chunk.Set(parquet.ChunkMetadata, b.column.Value())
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
		b.bloomProbed, b.bloomsPlain = true, err == nil && n == len(stored) && header.Int(parquet.BloomBitsetSize) == bitset
	}
	return b.bloomsPlain, nil
}
