package parquetcrypt

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

func encrypt(plain []byte) ([]byte, []int64, error) {
	var buf bytes.Buffer
	splits, err := Encrypt(&buf, bytes.NewReader(plain), int64(len(plain)), testOptions)
	return buf.Bytes(), splits, err
}

func encrypted(plain []byte) []byte {
	stored, _, err := encrypt(plain)
	check(err)
	return stored
}

func smallPlainFile() []byte {
	return write(40, arrowpq.WithPageIndexEnabled(true), arrowpq.WithBatchSize(10), arrowpq.WithDataPageSize(64),
		arrowpq.WithBloomFilterEnabledFor("a", true), arrowpq.WithMaxBloomFilterBytes(64))
}

func TestEncryptKeepsRows(t *testing.T) {
	plains := map[string][]byte{"arrow-go": smallPlainFile(), "arrow-go v2": write(9000, arrowpq.WithDataPageVersion(arrowpq.DataPageV2))}
	for _, name := range twins {
		plains[name] = fixture(name + ".parquet")
		plains["view of "+name] = viewOf(fixture(name+".encrypted"), ctrOptions)
	}
	for name, plain := range plains {
		t.Run(name, func(t *testing.T) {
			stored, splits, err := encrypt(plain)
			if err != nil {
				t.Fatal(err)
			}
			r := must(open(stored, testOptions))
			if report, err := r.Verify(); err != nil || report.Stray != 0 {
				t.Fatalf("Verify: %+v, %v", report, err)
			}
			view := viewOf(stored, testOptions)
			if !slices.Equal(columnsOf(t, bytes.NewReader(view)), columnsOf(t, bytes.NewReader(plain))) {
				t.Error("the rows differ")
			}
			var starts []int64
			for i, g := range r.regions {
				if g.kind == regionChunk && g.column == 0 {
					starts = append(starts, g.start)
				}
				if g.kind == regionOffsetIndex && r.peerOf(&g) != nil {
					d := newDecoder(r, r.src)
					must(d.readStruct(&g, g.module(moduleOffsetIndex), g.start, g.end))
					if d.mapFromIndex(r.peerOf(&g)) == nil {
						t.Errorf("the offset index in region %d does not tile its chunk", i)
					}
				}
			}
			if !slices.Equal(splits, starts) {
				t.Errorf("split offsets %v, row groups at %v", splits, starts)
			}
			// Only CRCs, whose varints differ in length, may change the size.
			if again := encrypted(view); len(again) > len(stored)+len(stored)/500 {
				t.Errorf("padding was kept: %d bytes became %d", len(stored), len(again))
			}
			if bytes.Contains(stored, []byte(testPrefix)) {
				t.Error("the AAD prefix is stored")
			}
			if _, err := open(stored, Options{Key: []byte(testKey)}); !errors.Is(err, ErrCorrupt) {
				t.Errorf("without the AAD prefix: %v", err)
			}
		})
	}
}

func TestArrowDecryptsWhatEncryptWrote(t *testing.T) {
	const rows = 20_000
	props := arrowpq.NewReaderProperties(nil)
	props.FileDecryptProps = arrowpq.NewFileDecryptionProperties(arrowpq.WithFooterKey(testKey), arrowpq.WithDecryptAadPrefix(testPrefix))
	stored := encrypted(write(rows, arrowpq.WithPageIndexEnabled(true)))
	group := must(file.NewParquetReader(bytes.NewReader(stored), file.WithReadProps(props))).RowGroup(0)
	for c := range 3 {
		values := make([]int64, rows)
		_, n, err := must(group.Column(c)).(*file.Int64ColumnChunkReader).ReadBatch(rows, values, nil, nil)
		if err != nil || n != rows {
			t.Fatalf("column %d: %d rows, %v", c, n, err)
		}
		for i, v := range values {
			if v != int64(i*3+c) {
				t.Fatalf("column %d, row %d is %d", c, i, v)
			}
		}
	}
}

func TestEncryptKeepsIndexesAndBloomFilters(t *testing.T) {
	plain := smallPlainFile()
	var got [2][]any
	for i, content := range [][]byte{plain, viewOf(encrypted(plain), testOptions)} {
		r := must(file.NewParquetReader(bytes.NewReader(content)))
		index := must(must(r.GetPageIndexReader().RowGroup(0)).GetColumnIndex(0))
		got[i] = append(got[i], string(bytes.Join(index.GetMaxValues(), nil)))
		filter := must(must(r.GetBloomFilterReader().RowGroup(0)).GetColumnBloomFilter(0))
		for hash := range uint64(2000) {
			got[i] = append(got[i], filter.CheckHash(hash*0x9e3779b97f4a7c15))
		}
	}
	if !slices.Equal(got[0], got[1]) {
		t.Error("the column index or the bloom filter changed")
	}
}

// craft returns a file whose row groups each hold one column with the given pages.
func craft(groups int, pages []byte, values int64) []byte {
	data := []byte(parquet.Magic)
	var list []thrift.Value
	for range groups {
		column := thrift.Struct{
			{ID: parquet.ColumnValues, Value: thrift.I64(values)},
			{ID: parquet.ColumnStoredSize, Value: thrift.I64(int64(len(pages)))},
			{ID: parquet.ColumnDataOffset, Value: thrift.I64(int64(len(data)))},
		}
		chunk := thrift.Struct{{ID: parquet.ChunkMetadata, Value: column.Value()}}
		list = append(list, thrift.Struct{{ID: parquet.GroupColumns, Value: thrift.List(thrift.TypeStruct, []thrift.Value{chunk.Value()})}}.Value())
		data = append(data, pages...)
	}
	footer := thrift.Struct{{ID: parquet.FileRowGroups, Value: thrift.List(thrift.TypeStruct, list)}}.Append(nil)
	n := len(footer)
	return slices.Concat(data, footer, []byte{byte(n), byte(n >> 8), byte(n >> 16), 0}, []byte(parquet.Magic))
}

func craftPage(kind int64, extra ...thrift.Field) []byte {
	header := thrift.Struct{{ID: parquet.PageType, Value: thrift.I32(kind)}, {ID: parquet.PageStoredSize, Value: thrift.I32(1)}}
	return append(append(header, extra...).Append(nil), 7)
}

func TestEncryptRefuses(t *testing.T) {
	page := craftPage(parquet.DataPageV1)
	for _, c := range []struct {
		plain []byte
		kind  error
		text  string
	}{
		{craft(maxOrdinal+1, page, 0), nil, ""},
		{craft(maxOrdinal+2, page, 0), ErrUnsupported, "at most 32768 row groups"},
		{craft(1, slices.Concat(craftPage(parquet.DictionaryPage), bytes.Repeat(page, maxOrdinal+1)), 0), nil, ""},
		{craft(1, bytes.Repeat(page, maxOrdinal+2), 0), ErrUnsupported, "at most 32768 data pages"},
		{craft(1, craftPage(1), 0), ErrUnsupported, "the type 1"},
		{craft(1, slices.Concat(page, craftPage(parquet.DictionaryPage)), 0), ErrCorrupt, "dictionary after"},
		{craft(1, craftPage(parquet.DataPageV1, thrift.Field{ID: parquet.PageCRC, Value: thrift.I32(1)}), 0), ErrCorrupt, "fails its CRC"},
		{craft(1, page, 5), ErrCorrupt, "hold 0 values"},
		{craft(1, page[:len(page)-1], 0), ErrCorrupt, "does not fit"},
		{smallFile(), ErrUnsupported, "already encrypted"},
		{smallFile(arrowpq.WithPlaintextFooter()), ErrUnsupported, "already encrypted"},
		{[]byte("some other kind of file"), ErrCorrupt, "starts with neither"},
	} {
		stored, _, err := encrypt(c.plain)
		if !errors.Is(err, c.kind) || err != nil && !strings.Contains(err.Error(), c.text) {
			t.Errorf("want %v: %s; got %v", c.kind, c.text, err)
		} else if err == nil {
			must(must(open(stored, testOptions)).Verify())
		}
	}
}

func TestEncryptDeclaresAnUnusedDictionary(t *testing.T) {
	meta, _, err := thrift.Parse(takeApart(encrypted(craft(1, slices.Concat(craftPage(parquet.DictionaryPage), craftPage(parquet.DataPageV1)), 0))).footer)
	check(err)
	first := func(list thrift.Value) (item thrift.Value) {
		for _, item = range list.Items() {
			break
		}
		return item
	}
	column := first(first(meta.Get(parquet.FileRowGroups)).Struct().Get(parquet.GroupColumns)).Struct().Get(parquet.ChunkMetadata).Struct()
	if column.Int(parquet.ColumnDictionaryOffset) != parquet.MagicSize || !isDictionaryEncoding(first(column.Get(parquet.ColumnEncodings))) {
		t.Errorf("the dictionary is not declared: %v", column)
	}
}

func TestEncryptPassesOnIOErrors(t *testing.T) {
	plain, broken := smallPlainFile(), errors.New("broken")
	_, err := Encrypt(io.Discard, &spy{err: broken}, int64(len(plain)), testOptions)
	if !errors.Is(err, broken) || errors.Is(err, ErrCorrupt) {
		t.Errorf("reading: %v", err)
	}
	r, w := io.Pipe()
	check(r.CloseWithError(broken))
	if _, err = Encrypt(w, bytes.NewReader(plain), int64(len(plain)), testOptions); !errors.Is(err, broken) {
		t.Errorf("writing: %v", err)
	}
}

// FuzzEncrypt checks that whatever Encrypt accepts becomes a sound file.
func FuzzEncrypt(f *testing.F) {
	f.Add(smallPlainFile())
	f.Add(viewOf(smallFile(), testOptions))
	f.Add(fixture("java-zero.parquet"))
	f.Add(fixture("arrow-cpp-zero.parquet"))
	f.Fuzz(func(t *testing.T, plain []byte) {
		stored, _, err := encrypt(plain)
		if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrUnsupported) {
			return
		}
		check(err)
		must(must(open(stored, testOptions)).Verify())
	})
}
