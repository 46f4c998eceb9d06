package parquetrows

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
	"icefs/internal/testkit/testlake"
)

func uvarints(values ...uint64) (encoded []byte) {
	for _, value := range values {
		encoded = binary.AppendUvarint(encoded, value)
	}
	return encoded
}

type badFile struct {
	name, cause string
	data        []byte
}

func badFiles() []badFile {
	edit := func(change func(*handmade)) []byte {
		file := twoInts()
		change(&file)
		return file.bytes()
	}
	withPage := func(codec int, header thrift.Struct, stored []byte) []byte {
		return edit(func(h *handmade) { h.codec, h.pages = codec, append(header.Append(nil), stored...) })
	}
	withSchema := func(nodes ...thrift.Struct) []byte { return edit(func(h *handmade) { h.schema = nodes }) }
	withStrings := func(count, encoding int, body []byte) []byte {
		return edit(func(h *handmade) {
			h.schema[1], h.rows, h.values, h.pages = leaf("n", required, parquet.Bytes), int64(count), int64(count), page(count, encoding, body)
		})
	}
	good, root, number := twoInts(), group("table", required, 1), leaf("n", required, parquet.Int32)
	bomb := must(zstd.NewWriter(nil)).EncodeAll(make([]byte, 64<<20), nil)
	wrongSum, wrongTotal := pageHeader(2, parquet.Plain, 8, 8), good.footer()
	wrongSum.Set(parquet.PageCRC, thrift.I32(1))
	wrongTotal.Set(parquet.FileRows, thrift.I64(3))
	return []badFile{
		{"empty", "only 0 bytes", nil},
		{"cut", "does not end with PAR1", good.bytes()[:30]},
		{"footer size", "the footer claims", []byte("PAR1....\xff\xff\xff\x7fPAR1")},
		{"list length", "exceeds the data", frame(nil, append([]byte{0x29, 0xfc}, uvarints(math.MaxInt32)...))},
		{"children", "cut short", withSchema(group("table", required, math.MaxInt32), number)},
		{"two roots", "not a tree", withSchema(root, number, root, number)},
		{"no columns", "without columns", withSchema(group("table", required, 0))},
		{"deep schema", "over a limit", withSchema(append(slices.Repeat([]thrift.Struct{root}, 1000), number)...)},
		{"long paths", "over a limit", withSchema(append([]thrift.Struct{root, group(strings.Repeat("x", 1<<16), required, 1000)}, slices.Repeat([]thrift.Struct{number}, 1000)...)...)},
		{"fixed size", "claims values of", withSchema(root, fields(parquet.NodeType, 7, parquet.NodeLength, math.MaxInt32, parquet.NodeName, "n"))},
		{"unknown type", "malformed Parquet", withSchema(root, leaf("n", required, 99))},
		{"missing column", "has 1 columns", withSchema(group("table", required, 2), number, number)},
		{"pages outside", "outside the file", frame(nil, good.footer().Append(nil))},
		{"total rows", "claims 3 rows", frame(good.pages, wrongTotal.Append(nil))},
		{"negative rows", "claims -1 rows", edit(func(h *handmade) { h.rows = -1 })},
		{"too few pages", "values to go", edit(func(h *handmade) { h.rows, h.values = 1<<60, 1<<60 })},
		{"too many rows", "number of rows", edit(func(h *handmade) { h.rows = 1 })},
		{"too few rows", "number of rows", edit(func(h *handmade) {
			h.schema[1], h.pages = leaf("n", repeated, parquet.Int32), page(2, parquet.Plain, append([]byte{4, 0, 0, 0, 2, 0, 2, 1, 2, 0, 0, 0, 4, 1}, sevenAndEight...))
		})},
		{"too few bytes", "malformed Parquet", edit(func(h *handmade) { h.pages = page(2, parquet.Plain, sevenAndEight[:4]) })},
		{"page values", "more values", withPage(0, pageHeader(math.MaxInt32, parquet.Plain, 8, 8), sevenAndEight)},
		{"plain size", "a page claims", withPage(0, pageHeader(2, parquet.Plain, math.MaxInt32, 8), sevenAndEight)},
		{"stored size", "stored bytes", withPage(0, pageHeader(2, parquet.Plain, 8, 100<<20), sevenAndEight)},
		{"negative size", "stored bytes", withPage(0, pageHeader(2, parquet.Plain, 8, -1), sevenAndEight)},
		{"checksum", "checksum", withPage(0, wrongSum, sevenAndEight)},
		{"snappy size", "does not decompress", withPage(parquet.Snappy, pageHeader(2, parquet.Plain, 8, 5), uvarints(math.MaxInt32))},
		{"zstd bomb", "does not decompress", withPage(parquet.Zstd, pageHeader(2, parquet.Plain, 8, len(bomb)), bomb)},
		{"dictionary", "a dictionary of", withPage(0, fields(parquet.PageType, parquet.DictionaryPage, parquet.PagePlainSize, 8, parquet.PageStoredSize, 8, 7, fields(1, math.MaxInt32, 2, 0)), sevenAndEight)},
		{"no dictionary", "malformed Parquet", edit(func(h *handmade) { h.pages = page(2, 8, []byte{1, 4, 0}) })},
		{"delta block", "delta", edit(func(h *handmade) { h.pages = page(2, parquet.DeltaNumbers, uvarints(1<<31, 1, 2, 0, 0, 0)) })},
		{"delta ends early", "delta", edit(func(h *handmade) { h.pages = page(2, parquet.DeltaNumbers, uvarints(128, 4, 2, 0)) })},
		{"delta count", "delta", withStrings(2, parquet.DeltaLengths, uvarints(128, 4, 1<<30, 0))},
		{"delta lengths", "memory", withStrings(1<<30, parquet.DeltaLengths, uvarints(128, 4, 1<<30, 0))},
		{"delta prefixes", "delta", withStrings(100, parquet.DeltaPrefixes, uvarints(128, 1, 100, 0, 2<<20, 0, 128, 1, 100, 0, 0, 0))},
		{"delta suffix block", "delta", withStrings(2, parquet.DeltaPrefixes, uvarints(128, 1, 2, 0, 0, 0, 1<<31, 1, 2, 0, 0, 0))},
	}
}

// status tells the files that are only past a limit from those that are malformed.
func (f badFile) status() fault.Status {
	if slices.Contains([]string{"deep schema", "long paths", "fixed size", "delta lengths"}, f.name) {
		return fault.Unsupported
	}
	return fault.Corrupt
}

func TestBadFilesAreRefusedAndCheap(t *testing.T) {
	for _, file := range badFiles() {
		t.Run(file.name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := convert(bytes.NewReader(file.data), len(file.data))
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, file.cause)
			require.Equal(t, file.status(), fault.Of(err))
			require.NotErrorIs(t, err, io.EOF)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20))
		})
	}
}

func TestARowOfEndlessNullsIsRefused(t *testing.T) {
	const nulls = 1 << 30
	run := func(data ...uint64) []byte {
		return append(binary.LittleEndian.AppendUint32(nil, uint32(len(uvarints(data...)))), uvarints(data...)...)
	}
	file := handmade{schema: []thrift.Struct{group("table", required, 1), group("items", repeated, 1), leaf("n", optional, parquet.Int32)}, rows: 1, values: nulls + 1}
	file.pages = page(nulls+1, parquet.Plain, append(run(2, 0, 2*nulls, 1), run(2*nulls+2, 1)...))
	f := open(file.bytes())
	c := f.newCursor(f.Footer.Groups[0], f.Type())
	c.memory.held = maxMemory - 1<<20
	_, err := c.next()
	require.ErrorContains(t, err, "memory")
	require.Equal(t, fault.Unsupported, fault.Of(err))
}

func TestUnknownNullCountIsNotCalledCorrupt(t *testing.T) {
	const v2Rows = 3
	details := fields(parquet.PageValues, 2, parquet.V2Nulls, -1, v2Rows, 2, parquet.V2Encoding, parquet.Plain, parquet.V2DefinitionLength, 2, parquet.V2RepetitionLength, 0)
	header := fields(parquet.PageType, parquet.DataPageV2, parquet.PagePlainSize, 6, parquet.PageStoredSize, 6, 8, details)
	file := twoInts()
	file.schema[1], file.pages = leaf("n", optional, parquet.Int32), append(header.Append(nil), 3, 0b10, 7, 0, 0, 0)
	_, rows := decode(t, toAvro(t, file.bytes()))
	require.JSONEq(t, `[{"n":null},{"n":7}]`, asJSON(t, rows))
}

func TestEncryptedFileIsNotCalledCorrupt(t *testing.T) {
	file := twin(t, "java-v2.encrypted")
	_, err := convert(bytes.NewReader(file), len(file))
	require.Equal(t, fault.NoKey, fault.Of(err))
}

func TestUnknownCodecsAndEncodingsAreNotCalledCorrupt(t *testing.T) {
	lzo, future := twoInts(), twoInts()
	lzo.codec, future.pages = 3, page(2, parquet.ByteStreamSplit+1, sevenAndEight)
	for cause, file := range map[string][]byte{"codec 3": lzo.bytes(), "encoding 10": future.bytes()} {
		_, err := convert(bytes.NewReader(file), len(file))
		require.ErrorContains(t, err, cause)
		require.Equal(t, fault.Unsupported, fault.Of(err))
	}
}

func TestHugePageThatTheFooterVouchesForIsNotCalledCorrupt(t *testing.T) {
	for chunkSize, want := range map[int64]fault.Status{maxPage: fault.Corrupt, 2 * maxPage: fault.Unsupported} {
		file := twoInts()
		file.plainSize, file.pages = chunkSize, append(pageHeader(2, parquet.Plain, maxPage+1, 8).Append(nil), sevenAndEight...)
		data := file.bytes()
		_, err := convert(bytes.NewReader(data), len(data))
		require.Equal(t, want, fault.Of(err))
		err = open(data).CheckPages()
		require.Equal(t, want == fault.Corrupt, err != nil, err)
	}
}

// checkOutcome wants a refusal, or else valid Avro with the footer's number of rows.
func checkOutcome(t *testing.T, file []byte) {
	const enough = 8 << 20 // a small file can rightly hold billions of rows
	stream, err := openAsAvro(bytes.NewReader(file), len(file), Options{})
	var container []byte
	if err == nil {
		container, err = io.ReadAll(io.LimitReader(stream, enough))
	}
	if err != nil {
		require.Contains(t, []fault.Status{fault.Corrupt, fault.NoKey, fault.Unsupported}, fault.Of(err), err)
		return
	} else if len(container) == enough {
		return
	}
	reader, err := avrofile.NewReader(bytes.NewReader(container))
	require.NoError(t, err)
	var rows int64
	require.NoError(t, reader.Each(func(d *avrofile.Decoder) error {
		d.Skip(reader.Schema)
		rows++
		return nil
	}))
	require.Equal(t, open(file).Footer.Rows, rows)
}

func TestEveryByteDamaged(t *testing.T) {
	file := nestedFile(t, arrowpq.WithStats(false))
	for i := range file {
		damaged := slices.Clone(file)
		damaged[i] ^= 1 << (i % 8)
		checkOutcome(t, damaged)
	}
}

func FuzzAsAvro(f *testing.F) {
	table := testlake.Load(f, "v4_plain")
	f.Add(testlake.ReadFile(f, table.Stored(table.Live("manifest")[0].Location)))
	f.Add(twoInts().bytes())
	f.Add(testlake.ReadFile(f, "testdata/fixed-prefixes.parquet"))
	f.Add(testlake.ReadFile(f, "testdata/duckdb.parquet"))
	f.Add(nestedFile(f))
	f.Add(nestedFile(f, arrowpq.WithDataPageVersion(arrowpq.DataPageV2), arrowpq.WithCompression(compress.Codecs.Snappy)))
	f.Add(variantFile(f, shreddedType, `{"text":"a","flags":[true],"inner":{"small":1,"more":2},"extra":3}`))
	for _, file := range badFiles() {
		if len(file.data) < 1<<10 {
			f.Add(file.data)
		}
	}
	f.Fuzz(checkOutcome)
}
