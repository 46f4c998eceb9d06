package parquetcrypt

import (
	"bytes"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// plainFilter is a bloom filter as parquet-rs stores it, with 32 bytes of bitset.
var plainFilter = slices.Concat([]byte{0x15, 0x40}, bytes.Repeat([]byte{0x1c, 0x1c, 0, 0}, 3), []byte{0}, bytes.Repeat([]byte{0x55}, 32))

func TestPlainBloomFiltersAreLeftOut(t *testing.T) {
	original := write(100, encryption(testKey))
	f := takeApart(original)
	start := int64(len(f.data))
	f.data = slices.Concat(f.data, plainFilter, plainFilter, plainFilter)
	stored := f.withColumns(func(i int, column *thrift.Struct) {
		column.Set(parquet.ColumnBloomOffset, thrift.I64(start+int64(i*len(plainFilter))))
		column.Set(parquet.ColumnBloomLength, thrift.I32(int64(len(plainFilter))))
	})
	r, view := must(open(stored, testOptions)), viewOf(stored, testOptions)
	must(r.Verify())
	if r.Quirks() != (Quirks{PlainBloomFilters: 3}) || len(bytes.Trim(view[start:len(f.data)], "\x00")) > 0 {
		t.Errorf("%+v, and the view shows %x", r.Quirks(), view[start:len(f.data)])
	}
	group := must(file.NewParquetReader(bytes.NewReader(view))).MetaData().RowGroup(0)
	for i := range group.NumColumns() {
		if offset := must(group.ColumnChunk(i)).BloomFilterOffset(); offset != 0 {
			t.Errorf("column %d has a filter at %d", i, offset)
		}
	}
	if !slices.Equal(columnsOf(t, bytes.NewReader(view)), columnsOf(t, bytes.NewReader(viewOf(original, testOptions)))) {
		t.Error("the rows differ")
	}
	for at := start; at < int64(len(f.data)); at++ {
		got := dirty(r.Size())
		if _, err := must(open(flipped(stored, at), testOptions)).ReadAt(got, 0); err == nil && !bytes.Equal(got, view) {
			t.Fatalf("a flip at %d changes the view", at)
		}
	}
}

func TestAnEncryptedBloomFilterCannotBeSwappedForAPlainOne(t *testing.T) {
	stored := fixture("java-v2.encrypted")
	copy(stored[must(open(stored, testOptions)).firstRegion(regionBloom).start:], plainFilter)
	_, err := must(open(stored, testOptions)).Verify()
	wantError(t, err, ErrCorrupt, "bloom filter")
}
