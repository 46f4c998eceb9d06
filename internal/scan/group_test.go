package scan

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/bits-and-blooms/bitset"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/table"
)

// largeGroup returns a file of one indexed group. id counts the rows, and kind is id%1000, in a dictionary, or null for 0.
func largeGroup(t *testing.T, rows int) []byte {
	root := schema.MustGroup(schema.NewGroupNode("table", parquet.Repetitions.Required, schema.FieldList{
		schema.NewInt64Node("id", parquet.Repetitions.Required, 1), schema.NewInt64Node("kind", parquet.Repetitions.Optional, 2),
	}, -1))
	var values [2][]int64
	levels := make([]int16, rows)
	for i := range int64(rows) {
		values[0] = append(values[0], i)
		if i%1000 != 0 {
			values[1], levels[i] = append(values[1], i%1000), 1
		}
	}
	var data bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithDictionaryFor("id", false), parquet.WithPageIndexEnabled(true), parquet.WithDataPageSize(32<<10))
	w := file.NewParquetWriter(&data, root, file.WithWriterProps(properties))
	group, err := w.AppendBufferedRowGroupChecked()
	require.NoError(t, err)
	for i, levels := range [][]int16{nil, levels} {
		chunk, err := group.Column(i)
		require.NoError(t, err)
		_, err = chunk.(*file.Int64ColumnChunkWriter).WriteBatch(values[i], levels, nil)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return data.Bytes()
}

func TestSlicesAndPageBoundsLoseNoRow(t *testing.T) {
	const rows, deleted = 2*sliceRows + 1001, sliceRows + 502
	data := largeGroup(t, rows)
	s := newSynthetic(t, []string{`{"id":1,"name":"id","type":"long","required":true},{"id":2,"name":"kind","type":"long","required":false}`})
	location := s.store("data/%d.parquet", data)
	s.add(0, nil, entry{location: location, size: int64(len(data)), rows: rows})
	s.add(0, nil, s.positionDeletes(fmt.Sprintf(`[{"file_path":%q,"pos":%d}]`, location, deleted)))
	s.commit()
	tb := s.open()
	for where, matches := range map[string]func(id int64) bool{
		"id >= 0":                      func(int64) bool { return true },
		"id between 262000 and 263000": func(id int64) bool { return id >= 262000 && id <= 263000 },
		"id = 525288 or kind = 7":      func(id int64) bool { return id == 525288 || id%1000 == 7 },
		"kind is null and id > 4096":   func(id int64) bool { return id%1000 == 0 && id > 4096 },
		"not kind < 999":               func(id int64) bool { return id%1000 == 999 },
		"kind = id":                    func(id int64) bool { return id > 0 && id < 1000 },
	} {
		scan, err := Open(t.Context(), tb, &table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Where: []string{where}})
		require.NoError(t, err)
		defer scan.Close()
		var sliced atomic.Int32
		var got []int64
		write := func(g group, want *column.Type, chosen *bitset.BitSet, out *output) error {
			if g.isSlice {
				sliced.Add(1)
			}
			return g.readBatches(want, chosen, chosen, func(b Batch) error {
				var ids []int64
				for _, i := range b.Rows {
					id, kinds := b.Root.Children[0].Ints[i], b.Root.Children[1]
					if id != b.Position(i) || kinds.IsNull(i) != (id%1000 == 0) || !kinds.IsNull(i) && kinds.Ints[i] != id%1000 {
						return fmt.Errorf("row %d is wrong", b.Position(i))
					}
					ids = append(ids, id)
				}
				return out.send(func() error { got = append(got, ids...); return nil })
			})
		}
		require.NoError(t, scan.scanner.run(t.Context(), func(ctx context.Context) iter.Seq[fileTask] { return asAuthentic(ctx, t, scan, write) }))
		var want []int64
		for id := range int64(rows) {
			if id != deleted && matches(id) {
				want = append(want, id)
			}
		}
		require.True(t, slices.Equal(want, got), "%s: %d rows, not %d", where, len(got), len(want))
		require.EqualValues(t, 2, sliced.Load())
	}
}

// asAuthentic reads a scan's plain files as if they were encrypted.
func asAuthentic(ctx context.Context, t *testing.T, scan *Scan, write groupWriter) iter.Seq[fileTask] {
	var tasks []fileTask
	for live, err := range scan.Files(ctx) {
		require.NoError(t, err)
		tasks = append(tasks, func(ctx context.Context) (*fileScan, error) {
			f, err := scan.scanner.liveRows(scan.view, live.File, scan.state.deletes, nil, write)(ctx)
			if err != nil {
				return nil, err
			}
			f.stored, err = parquetrows.Open(f.plain, f.plain.Size(), parquetrows.Options{Authentic: true})
			if err == nil {
				f.root = f.stored.Type()
			}
			return f, err
		})
	}
	return slices.Values(tasks)
}
