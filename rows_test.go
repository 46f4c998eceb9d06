package icefs_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs"
	"icefs/internal/testkit/testlake"
)

// arrowValue reads a value with Arrow's own code, into the form that JSON rows have.
func arrowValue(t *testing.T, values arrow.Array, i int) any {
	if values.IsNull(i) {
		return nil
	}
	switch a := values.(type) {
	case *array.Struct:
		members := map[string]any{}
		for c, field := range a.DataType().(*arrow.StructType).Fields() {
			members[field.Name] = arrowValue(t, a.Field(c), i)
		}
		return members
	case *array.Map:
		members := map[string]any{}
		for item, end := a.ValueOffsets(i); item < end; item++ {
			members[a.Keys().ValueStr(int(item))] = arrowValue(t, a.Items(), int(item))
		}
		return members
	case *array.List:
		items := []any{}
		for item, end := a.ValueOffsets(i); item < end; item++ {
			items = append(items, arrowValue(t, a.ListValues(), int(item)))
		}
		return items
	case *extensions.VariantArray:
		value, err := a.Value(i)
		require.NoError(t, err)
		return value
	case *array.Timestamp:
		stamp := a.DataType().(*arrow.TimestampType)
		format := map[arrow.TimeUnit]string{arrow.Microsecond: "2006-01-02T15:04:05.000000", arrow.Nanosecond: "2006-01-02T15:04:05.000000000"}[stamp.Unit]
		return a.Value(i).ToTime(stamp.Unit).Format(format) + map[string]string{"UTC": "+00:00"}[stamp.TimeZone]
	case *array.Decimal128:
		return a.Value(i).ToString(a.DataType().(*arrow.Decimal128Type).Scale)
	case interface{ Value(int) []byte }:
		return hex.EncodeToString(a.Value(i))
	case *array.Time64, *array.Date32, *extensions.UUIDArray:
		return a.ValueStr(i)
	}
	return values.GetOneForMarshal(i)
}

func arrowRows(t *testing.T, table *icefs.Table, q icefs.Query) (rows []string) {
	schema, err := table.Schema(t.Context(), q)
	require.NoError(t, err)
	var records []arrow.RecordBatch // kept past the loop, as a caller may
	for record, err := range table.Rows(t.Context(), q) {
		require.NoError(t, err)
		require.True(t, schema.Equal(record.Schema()))
		records = append(records, record)
	}
	for _, record := range records {
		all := array.RecordToStructArray(record)
		for i := range all.Len() {
			row, err := json.Marshal(arrowValue(t, all, i))
			require.NoError(t, err)
			rows = append(rows, string(row))
		}
	}
	return rows
}

func TestRowsAreJavas(t *testing.T) {
	for _, name := range []string{"deletes", "position_deletes", "avro_data", "history", "v4"} {
		tb := testlake.Load(t, name)
		table := open(t, tb, optionsFor(tb))
		for _, want := range tb.Snapshots {
			var ids []int64
			for record, err := range table.Rows(t.Context(), icefs.Query{Snapshot: fmt.Sprint(want.ID), Columns: []string{"id"}}) {
				require.NoError(t, err)
				ids = append(ids, record.Column(0).(*array.Int64).Int64Values()...)
			}
			slices.Sort(ids)
			assert.Equal(t, want.IDSHA256, testlake.IDDigest(ids), "%s, snapshot %d", name, want.ID)
		}
	}
}

func TestRowsHaveSparksNestedValuesAndLineage(t *testing.T) {
	var answers struct {
		Rows []map[string]any `json:"current_rows"`
	}
	require.NoError(t, json.Unmarshal(testlake.ReadFile(t, "testdata/spark/answers/sales.customers.json"), &answers))
	lake, err := filepath.Abs("testdata/spark")
	require.NoError(t, err)
	table := open(t, &testlake.Table{Folder: lake + "/warehouse/sales.db/customers"},
		icefs.Options{KeyFile: lake + "/keys.json", Mappings: []icefs.Mapping{{Recorded: "/srv/lake", Actual: lake}}})
	columns := []string{"id", "name", "address", "tags", "prefs", "born", "_row_id", "_last_updated_sequence_number"}
	var want []string
	for _, row := range answers.Rows {
		chosen := map[string]any{}
		for _, name := range columns {
			chosen[name] = row[name]
		}
		encoded, err := json.Marshal(chosen)
		require.NoError(t, err)
		want = append(want, string(encoded))
	}
	require.NotEmpty(t, want)
	assert.ElementsMatch(t, want, arrowRows(t, table, icefs.Query{Columns: columns}))
}

func TestRowsOfEveryTypeEqualTheJSONView(t *testing.T) {
	for _, name := range []string{"parquet_basic", "parquet_rich", "types_v3", "empty"} {
		tb := testlake.Load(t, name)
		table := open(t, tb, optionsFor(tb))
		lines, err := fs.ReadFile(table.FS(), ".icefs/rows/current.jsonl")
		require.NoError(t, err)
		want := slices.Collect(bytes.Lines(lines))
		got := arrowRows(t, table, icefs.Query{})
		require.Len(t, got, len(want), name)
		for i := range want {
			require.JSONEq(t, string(want[i]), got[i], name)
		}
	}
}

func TestRowsEndWithDoubtsAndOnceClosed(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	folder := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(folder, os.DirFS(tb.Folder)))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "metadata/stray.metadata.json"), nil, 0o600))
	table, err := icefs.Open(t.Context(), folder, icefs.Options{KeyFile: tb.KeyFile})
	require.NoError(t, err)
	readAll := func(q icefs.Query) (rows int64, last error) {
		for record, err := range table.Rows(t.Context(), q) {
			require.NoError(t, last, "nothing follows an error")
			last = err
			if err == nil {
				rows += record.NumRows()
			}
		}
		return rows, last
	}
	rows, err := readAll(icefs.Query{})
	assert.Equal(t, tb.Current.RowCount, rows)
	assert.Equal(t, icefs.StatusInDoubt, icefs.StatusOf(err))

	_, err = readAll(icefs.Query{Columns: []string{"nmae"}})
	assert.ErrorContains(t, err, `the nearest is "name"`)
	for _, err := range table.Rows(t.Context(), icefs.Query{}) {
		require.NoError(t, err)
		break // which must leave no goroutine behind
	}

	require.NoError(t, table.Close())
	rows, err = readAll(icefs.Query{})
	assert.Zero(t, rows)
	assert.ErrorIs(t, err, fs.ErrClosed)
}
