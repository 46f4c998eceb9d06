package parquetrows

import (
	"bytes"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/bits-and-blooms/bitset"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

type countedSource struct {
	io.ReaderAt
	read atomic.Int64
}

func (s *countedSource) ReadAt(p []byte, offset int64) (int, error) {
	s.read.Add(int64(len(p)))
	return s.ReaderAt.ReadAt(p, offset)
}

func indexedFile(t testing.TB) (file []byte, rows []string) {
	batch, rows := mixedRows(t, 20_000)
	return write(t, batch, arrowpq.WithPageIndexEnabled(true), arrowpq.WithDictionaryPageSizeLimit(1<<10), arrowpq.WithDataPageSize(64), arrowpq.WithBatchSize(500)), rows
}

func TestAnIndexSparesTheOtherPages(t *testing.T) {
	data, all := indexedFile(t)
	for _, authentic := range []bool{true, false} {
		source := &countedSource{ReaderAt: bytes.NewReader(data)}
		f := must(Open(source, int64(len(data)), Options{Authentic: authentic}))
		rows, err := someRows(f, bitset.New(0).Set(12_345))
		require.NoError(t, err)
		require.Equal(t, all[12_345:12_346], rows)
		require.Equal(t, authentic, source.read.Load() < int64(len(data)/4), "read %d bytes of %d", source.read.Load(), len(data))
		require.Equal(t, authentic, f.CanSeek(column.Group{}))
		require.Equal(t, authentic, len(f.PageStats(column.Group{}, f.Type().Children[0])) > 10)
	}
}

func TestAWrongIndexShiftsNoRow(t *testing.T) {
	sound, all := indexedFile(t)
	for _, field := range []int16{parquet.LocationFirstRow, parquet.LocationOffset} {
		data, wanted := slices.Clone(sound), bitset.New(0)
		for _, chunk := range open(sound).Footer.Groups[0].Chunks {
			stored := data[chunk.OffsetIndex.Start:][:chunk.OffsetIndex.Size]
			index, _, err := thrift.Parse(slices.Clone(stored))
			require.NoError(t, err)
			var locations []thrift.Value
			for location := range index.Get(parquet.IndexLocations).Structs() {
				if len(locations) == 20 {
					location.Set(field, thrift.I64(location.Int(field)+1))
					wanted.Set(uint(location.Int(parquet.LocationFirstRow) + 7))
				}
				locations = append(locations, location.Value())
			}
			index.Set(parquet.IndexLocations, thrift.List(thrift.TypeStruct, locations))
			require.Equal(t, len(stored), copy(stored, index.Append(nil)))
		}
		require.True(t, wanted.Any())
		for row := range wanted.EachSet() {
			rows, err := someRows(openAuthentic(data), bitset.New(0).Set(row).Set(19_999))
			require.NoError(t, err)
			require.Equal(t, []string{all[row], all[19_999]}, rows)
		}
	}
}
