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

func TestEachReadsOnlyTheChosenColumns(t *testing.T) {
	table := testlake.Load(t, "plain")
	want := table.Live("data")[0]
	src := &watchedSource{data: testlake.ReadFile(t, table.Stored(want.Location))}
	f := must(Open(src, int64(len(src.data))))
	require.Equal(t, want.RecordCount, f.NumRows())
	require.Equal(t, "iceberg.schema", f.Footer().Properties[0].Key)

	src.reads = 0
	var ids []int64
	require.NoError(t, f.Each([]int{1, f.Schema().FieldIndices("id")[0]}, func(batch arrow.RecordBatch) error {
		require.EqualValues(t, 2, batch.NumCols())
		ids = append(ids, batch.Column(1).(*array.Int64).Int64Values()...)
		return nil
	}))
	require.Equal(t, want.IDSHA256, testlake.IDDigest(ids))
	require.Equal(t, 2, src.reads)

	stop := errors.New("stop")
	require.Same(t, stop, f.Each(nil, func(arrow.RecordBatch) error { return stop }))
	for _, columns := range [][]int{{-1}, {0, 0}, {99}} {
		require.ErrorContains(t, f.Each(columns, nil), "column")
	}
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
	for _, name := range []string{"java-v2.parquet", "arrow-cpp-v2idx.parquet", ""} {
		sample := nestedFile(t)
		if name != "" {
			sample = twin(t, name)
		}
		batch, _, err := must(Open(bytes.NewReader(sample), int64(len(sample)))).newCursor(nil).next()
		require.NoError(t, err)
		src := &watchedSource{data: repeat(t, batch, 12*maxBatchRows/int(batch.NumRows()), parquet.WithDataPageSize(8<<10), parquet.WithDictionaryDefault(false))}

		var held []int64
		for batches := must(Open(src, int64(len(src.data)))).newCursor(nil); ; {
			batch, done, err := batches.next()
			require.NoError(t, err)
			if done {
				break
			} else if batch.NumRows() == maxBatchRows {
				held = append(held, batches.memory.held.Load())
			}
		}
		require.Greater(t, len(held), 8)
		require.Less(t, held[len(held)-1], held[2]+16<<10, "%s: %v", name, held)
		require.LessOrEqual(t, src.served, len(src.data), "bytes were read twice")
		require.Less(t, src.reads, 50+len(src.data)/(128<<10))
	}
}

func TestLargeRowsComeInSmallBatches(t *testing.T) {
	file := repeat(t, batchOf(t, `[{"v":"`+strings.Repeat("x", 256<<10)+`"}]`, column("v", "1", arrow.BinaryTypes.String, false)), 200)
	var rows int64
	require.NoError(t, must(Open(bytes.NewReader(file), int64(len(file)))).Each(nil, func(batch arrow.RecordBatch) error {
		require.LessOrEqual(t, batch.NumRows(), int64(32))
		rows += batch.NumRows()
		return nil
	}))
	require.EqualValues(t, 200, rows)
}

func TestCheckPages(t *testing.T) {
	check := func(data []byte) error { return must(Open(bytes.NewReader(data), int64(len(data)))).CheckPages() }
	for _, name := range must(filepath.Glob("../../../parquetcrypt/testdata/*.parquet")) {
		require.NoError(t, check(testlake.ReadFile(t, name)), name)
	}
	checked := 0
	for _, file := range badFiles() {
		if slices.Contains([]string{"checksum", "zstd bomb", "too few pages", "delta lengths"}, file.name) {
			checked++
			require.ErrorContains(t, check(file.data), file.cause)
			require.Equal(t, fault.Corrupt, fault.Of(check(file.data)))
		}
	}
	require.Equal(t, 4, checked)
	lzo := twoInts()
	lzo.codec = 3
	require.NoError(t, check(lzo.bytes()), "another reader may have the codec")
}
