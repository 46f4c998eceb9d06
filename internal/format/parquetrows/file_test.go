package parquetrows

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/testkit/testlake"
)

// A watchedSource counts reads, and fails the one numbered failAt.
type watchedSource struct {
	data          []byte
	reads, served int
	failAt        int
	err           error
}

func (s *watchedSource) ReadAt(p []byte, offset int64) (int, error) {
	if s.reads++; s.reads == s.failAt {
		return 0, s.err
	}
	s.served += len(p)
	return bytes.NewReader(s.data).ReadAt(p, offset)
}

func TestReadReadsOnlyTheChosenColumns(t *testing.T) {
	table := testlake.Load(t, "plain")
	want := table.Live("data")[0]
	src := &watchedSource{data: testlake.ReadFile(t, table.Stored(want.Location))}
	f := must(Open(src, int64(len(src.data)), Options{}))
	require.Equal(t, want.RecordCount, f.Footer.Rows)
	require.Equal(t, "iceberg.schema", f.Footer.Properties[0].Key)

	src.reads = 0
	var ids []int64
	columns := f.Type().Children
	require.NoError(t, f.Read(&column.Type{Children: []*column.Type{columns[1], columns[0]}}, func(_ int, root *column.Vector) error {
		require.Len(t, root.Children, 2)
		ids = append(ids, root.Children[1].Ints...)
		return nil
	}))
	require.Equal(t, want.IDSHA256, testlake.IDDigest(ids))
	require.Equal(t, 2, src.reads)

	stop := errors.New("stop")
	require.Same(t, stop, f.Read(f.Type(), func(int, *column.Vector) error { return stop }))
}

func TestSourceErrorsComeBackUnchanged(t *testing.T) {
	file := nestedFile(t, parquet.WithMaxRowGroupLength(1))
	whole := &watchedSource{data: file}
	must(convert(whole, len(file)))
	for failAt := 1; failAt <= whole.reads; failAt++ {
		for _, failure := range []error{errors.New("the disk failed"), io.ErrUnexpectedEOF, fault.New(fault.NoKey, "no key")} {
			_, err := convert(&watchedSource{data: file, failAt: failAt, err: failure}, len(file))
			require.Same(t, failure, err, "read %d", failAt)
		}
		_, err := convert(&watchedSource{data: file, failAt: failAt, err: io.EOF}, len(file))
		require.Equal(t, fault.Truncated, fault.Of(err), "read %d", failAt)
	}
}

// repeat returns a file of one row group that holds a batch many times.
func repeat(t testing.TB, batch arrow.RecordBatch, times int, options ...parquet.WriterProperty) []byte {
	var columns []arrow.Array
	for _, column := range batch.Columns() {
		parts := make([]arrow.Array, times)
		for i := range parts {
			parts[i] = column
		}
		columns = append(columns, must(array.Concatenate(parts, memory.DefaultAllocator)))
	}
	return write(t, array.NewRecordBatch(batch.Schema(), columns, -1), options...)
}

func TestMemoryDoesNotGrowWithARowGroup(t *testing.T) {
	batch := batchOf(t, `[{"n":1,"words":["one",null,"two"]},{"words":[]}]`,
		arrowField("n", "1", arrow.PrimitiveTypes.Int64, true), arrowField("words", "2", arrow.ListOf(arrow.BinaryTypes.String), false))
	for _, encoding := range []parquet.Encoding{parquet.Encodings.Plain, parquet.Encodings.DeltaByteArray} {
		src := &watchedSource{data: repeat(t, batch, 6*maxBatchRows, parquet.WithDataPageSize(8<<10), parquet.WithDictionaryDefault(false), parquet.WithEncodingFor("words.list.element", encoding))}
		f := must(Open(src, int64(len(src.data)), Options{}))
		var held []int
		for c := f.newCursor(f.Footer.Groups[0], f.Type()); c.rowsLeft > 0; {
			if must(c.next()) == maxBatchRows {
				held = append(held, c.memory.held)
			}
		}
		require.Greater(t, len(held), 8)
		require.Less(t, held[len(held)-1], held[2]+32<<10, "%v", held)
		require.LessOrEqual(t, src.served, len(src.data), "bytes were read twice")
		require.Less(t, src.reads, 10)
	}
}

func TestLargeRowsComeInSmallBatches(t *testing.T) {
	file := repeat(t, batchOf(t, `[{"v":"`+strings.Repeat("x", 256<<10)+`"}]`, arrowField("v", "1", arrow.BinaryTypes.String, false)), 200)
	rows, f := 0, open(file)
	require.NoError(t, f.Read(f.Type(), func(count int, _ *column.Vector) error {
		require.LessOrEqual(t, count, 32)
		rows += count
		return nil
	}))
	require.EqualValues(t, 200, rows)
}

func TestCheckPages(t *testing.T) {
	check := func(data []byte) error { return open(data).CheckPages() }
	for _, name := range must(filepath.Glob("../../../parquetcrypt/testdata/*.parquet")) {
		require.NoError(t, check(testlake.ReadFile(t, name)), name)
	}
	checked := 0
	for _, file := range badFiles() {
		if slices.Contains([]string{"checksum", "zstd bomb", "too few pages", "delta lengths"}, file.name) {
			checked++
			require.ErrorContains(t, check(file.data), file.cause)
			require.Equal(t, file.status(), fault.Of(check(file.data)))
		}
	}
	require.Equal(t, 4, checked)
	lzo := twoInts()
	lzo.codec = 3
	require.NoError(t, check(lzo.bytes()), "another reader may have the codec")
}
