package parquet

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/format/thrift"
)

// A page that is rewritten needs no more of that, and decompresses to what the same page gives without compression.
func FuzzRewritePage(f *testing.F) {
	bitPacked := append(numbered(DataPageV1, 4), thrift.Field{ID: PageV1, Value: numbered(8, Plain, BitPacked, BitPacked).Value()})
	f.Add(bitPacked.Append(nil), []byte(nil), []byte{5, 57, 119, 42}, uint8(Gzip), uint8(0), uint8(7))
	f.Add(v2Header(8, 10, RLE, 2, 0).Append(nil), []byte{20, 1}, []byte{2, 0, 0, 0, 20, 1}, uint8(Zstd), uint8(0), uint8(1))
	f.Add(v2Header(5, 1, Plain, 2, 2).Append(nil), []byte{2, 0, 2, 1}, []byte{42}, uint8(Snappy), uint8(1), uint8(1))
	f.Fuzz(func(t *testing.T, encoded, levels, values []byte, codec, repetition, definition uint8) {
		depth := Depth{uint16(repetition), uint16(definition)}
		rewrite := func(codec int64, stored []byte) ([]byte, error) {
			header, _, err := thrift.Parse(encoded)
			if err != nil || !NeedsRewriting(header, depth) || header.Int(PagePlainSize) > 1<<16 {
				t.Skip()
			}
			body, err := new(PageRewriter).Rewrite(&header, slices.Concat(levels, stored), codec, depth)
			if err != nil {
				return nil, err
			}
			require.False(t, NeedsRewriting(header, depth))
			plain := make([]byte, header.Int(PagePlainSize))
			return plain, Decompress(codec, plain, body)
		}
		_, _ = rewrite(int64(codec), values) // as if they were compressed already
		want, wantErr := rewrite(Uncompressed, values)
		header, _, _ := thrift.Parse(encoded)
		v2 := header.Get(PageV2).Struct()
		if wantErr != nil || v2.Get(V2IsCompressed).Present() || v2.Int(V2RepetitionLength)+v2.Int(V2DefinitionLength) != int64(len(levels)) {
			return
		}
		if header.Int(PageType) == DataPageV1 && len(levels) > 0 {
			return
		}
		packed, err := compressInto(nil, int64(codec), values)
		if err != nil {
			return
		}
		got, err := rewrite(int64(codec), packed)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
