package rewrite

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/metaindex"
)

// reversing is a Target that turns the order of locations around.
type reversing struct{ Target }

func (reversing) Location(file metaindex.File) string {
	inverted := []byte(file.Path)
	for i := range inverted {
		inverted[i] ^= 0xff
	}
	return fmt.Sprintf("/new/%x", inverted)
}

// A deleteRow is a position delete: its file_path, and its other columns as text.
type deleteRow struct{ path, rest string }

// readDeletes also returns what describes the file: its schema with field ids, and its properties.
func readDeletes(t *testing.T, format string, data []byte) (rows []deleteRow, about map[string]string) {
	about = map[string]string{}
	if format == "avro" {
		decoder, err := ocf.NewDecoder(bytes.NewReader(data))
		require.NoError(t, err)
		for decoder.HasNext() {
			var row map[string]any
			require.NoError(t, decoder.Decode(&row))
			path := row["file_path"].(string)
			delete(row, "file_path")
			rows = append(rows, deleteRow{path, fmt.Sprint(row)})
		}
		require.NoError(t, decoder.Error())
		for key, value := range decoder.Metadata() {
			about[key] = string(value)
		}
		delete(about, "avro.codec")
		return rows, about
	}
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	for _, pair := range reader.MetaData().KeyValueMetadata() {
		about[pair.Key] = pair.GetValue()
	}
	for _, column := range reader.MetaData().Schema.Columns() {
		about["column "+column.Path()] = fmt.Sprint(column.SchemaNode().FieldID(), column.PhysicalType(), column.MaxDefinitionLevel())
	}
	whole, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	require.NoError(t, err)
	for batches := array.NewTableReader(whole, 0); batches.Next(); {
		columns := batches.RecordBatch().Columns()
		for i := range columns[0].Len() {
			row := deleteRow{path: columns[0].ValueStr(i)}
			for _, column := range columns[1:] {
				row.rest += " " + column.ValueStr(i)
			}
			rows = append(rows, row)
		}
	}
	return rows, about
}

func TestPositionDeletesStaySortedWhenTheirFilesChangeOrder(t *testing.T) {
	tb := testlake.Load(t, "position_deletes")
	source, err := table.Open(context.Background(), table.Options{Name: tb.Folder})
	require.NoError(t, err)
	defer source.Close()
	reordered, withRows := map[string]bool{}, false
	for _, deletes := range tb.Live("position-deletes") {
		want, wantAbout := readDeletes(t, deletes.Format, testlake.ReadFile(t, tb.Stored(deletes.Location)))
		require.Len(t, want, int(deletes.RecordCount))
		for i := range want {
			want[i].path = reversing{}.Location(metaindex.File{Path: tb.Path(want[i].path)})
		}
		byPath := func(a, b deleteRow) int { return strings.Compare(a.path, b.path) }
		if !slices.IsSortedFunc(want, byPath) {
			reordered[deletes.Format] = true
		}
		slices.SortStableFunc(want, byPath)
		withRows = withRows || wantAbout["column row.id"] != ""

		original, err := source.Files().Lookup(t.Context(), tb.Path(deletes.Location))
		require.NoError(t, err)
		var copied bytes.Buffer
		stored, err := File(t.Context(), &copied, source, original, reversing{})
		require.NoError(t, err)
		got, about := readDeletes(t, deletes.Format, copied.Bytes())
		assert.Equal(t, want, got, deletes.Location)
		assert.Equal(t, wantAbout, about, deletes.Location)
		assert.Equal(t, Stored{Moved: true, FirstPath: want[0].path, LastPath: want[len(want)-1].path}, stored)
	}
	assert.ElementsMatch(t, []string{"avro", "parquet"}, slices.Collect(maps.Keys(reordered)), "formats that needed several passes")
	assert.True(t, withRows, "a file had the row column")
}

func TestPlanWritesEveryRowOnce(t *testing.T) {
	shuffle := func(location string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(location))) }
	for _, rows := range []string{"", "a", "aabbbcdeefgh", "abab", "hgfa"} {
		plan := &rowPlan{relocate: func(location string) (string, error) { return shuffle(location), nil }, runs: map[string]*pathRun{}}
		var want, got []string
		for _, row := range []byte(rows) {
			require.NoError(t, plan.add([]byte{row}))
			want = append(want, shuffle(string(row)))
		}
		for pass := range plan.passes() {
			for _, row := range []byte(rows) {
				run, err := plan.find([]byte{row})
				if require.NoError(t, err); run.pass == pass {
					got = append(got, run.relocated)
				}
			}
		}
		if slices.Sort(want); !slices.IsSorted([]byte(rows)) {
			slices.Sort(got)
		}
		assert.Equal(t, want, got, rows)
		if rows != "" {
			assert.Equal(t, []string{want[0], want[len(want)-1]}, []string{plan.first, plan.last}, rows)
		}
	}
}
