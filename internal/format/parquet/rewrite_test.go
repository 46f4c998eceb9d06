package parquet

import (
	"bytes"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/thrift"
)

// numbered returns a struct with these numbers, from the field 1 on.
func numbered(numbers ...int) (s thrift.Struct) {
	for i, n := range numbers {
		s.Set(int16(i+1), thrift.I32(int64(n)))
	}
	return s
}

func v2Header(size, entries, encoding, definitions, repetitions int) thrift.Struct {
	return append(numbered(DataPageV2, size), thrift.Field{ID: PageV2, Value: numbered(entries, 0, entries, encoding, definitions, repetitions).Value()})
}

func rewritten(t *testing.T, header thrift.Struct, body []byte, codec int64, depth Depth) []byte {
	t.Helper()
	require.True(t, NeedsRewriting(header, depth))
	stored, err := new(PageRewriter).Rewrite(&header, body, codec, depth)
	require.NoError(t, err)
	require.False(t, NeedsRewriting(header, depth))
	plain := make([]byte, header.Int(PagePlainSize))
	require.NoError(t, Decompress(codec, plain, stored))
	return plain
}

// The bytes are the examples in Parquet's Encodings.md: the numbers 0 to 7, packed both ways.
func TestBitPackedLevelsBecomeRuns(t *testing.T) {
	header := append(numbered(DataPageV1, 4), thrift.Field{ID: PageV1, Value: numbered(8, Plain, BitPacked, BitPacked).Value()})
	got := rewritten(t, header, []byte{0b00000101, 0b00111001, 0b01110111, 42}, Uncompressed, Depth{Definition: 7})
	assert.Equal(t, []byte{4, 0, 0, 0, 3, 0b10001000, 0b11000110, 0b11111010, 42}, got)
}

func TestLevelsThatTheSchemaLacksAreDropped(t *testing.T) {
	got := rewritten(t, v2Header(5, 1, Plain, 2, 2), []byte{2, 0, 2, 1, 42}, Uncompressed, Depth{Definition: 1})
	assert.Equal(t, []byte{2, 0, 0, 0, 2, 1, 42}, got)
}

func TestLevelsJoinCompressedValues(t *testing.T) {
	levels, values := bytes.Repeat([]byte{2, 1}, 1500), bytes.Repeat([]byte("values"), 50_000)
	packed := func(codec int64) []byte {
		stored, err := compressInto(nil, codec, values)
		require.NoError(t, err)
		return stored
	}
	var streamed bytes.Buffer // as Java writes it: with no size and no checksum
	stream, err := zstd.NewWriter(&streamed, zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	_, err = stream.Write(values)
	require.NoError(t, err)
	require.NoError(t, stream.Close())
	for _, c := range []struct {
		codec  int64
		stored []byte
		isKept bool
	}{
		{Snappy, packed(Snappy), true},
		{Zstd, streamed.Bytes(), true},
		{Zstd, stream.EncodeAll(values, nil), true},
		{Zstd, packed(Zstd), false},
		{HadoopLZ4, packed(HadoopLZ4), false},
	} {
		header := v2Header(len(levels)+len(values), 1500, Plain, len(levels), 0)
		got := rewritten(t, header, slices.Concat(levels, c.stored), c.codec, Depth{Definition: 1})
		assert.True(t, bytes.Equal(slices.Concat([]byte{0xb8, 0x0b, 0, 0}, levels, values), got), "codec %d", c.codec)
		assert.Equal(t, c.isKept, prepend(nil, c.codec, levels, c.stored, int64(len(values))) != nil, "codec %d", c.codec)
	}
}

func TestPagesThatCannotBeRewritten(t *testing.T) {
	const lzo = 3
	nineOfTen := []byte{20, 1, 2, 0, 0, 0, 18, 1}
	for says, c := range map[string]struct {
		header thrift.Struct
		codec  int64
	}{
		"cut short":       {v2Header(8, 10, RLE, 2, 0), Uncompressed},
		"do not fit":      {v2Header(8, 10, RLE, 9, 0), Uncompressed},
		"the limit":       {v2Header(MaxPageSize+1, 10, RLE, 2, 0), Snappy},
		"only the codecs": {v2Header(8, 10, Plain, 2, 0), lzo},
		"not decompress":  {v2Header(8, 10, Plain, 2, 0), Snappy},
	} {
		_, err := new(PageRewriter).Rewrite(&c.header, nineOfTen, c.codec, Depth{Definition: 1})
		assert.ErrorContains(t, err, says)
	}
}
