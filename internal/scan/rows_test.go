package scan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
)

var (
	longs, ints = arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Int32
	strs        = arrow.BinaryTypes.String
)

const idAndWord = `{"id":1,"name":"id","type":"long"},{"id":2,"name":"word","type":"string"}`

func (s *synthetic) words(rows string) entry {
	return s.parquet(rows, stored(1, "id", longs), stored(2, "word", strs))
}

func TestEverySnapshotHasJavasRows(t *testing.T) {
	for _, name := range testlake.Names() {
		lake := testlake.Load(t, name)
		tb := openLake(t, lake)
		for _, want := range lake.Expected.Snapshots {
			chosen, err := tb.History().Resolve(fmt.Sprint(want.ID))
			require.NoError(t, err)
			rows, err := tryRows(t, tb, chosen, Query{Columns: []string{"id"}})
			require.NoError(t, err, name)
			assert.Equal(t, want.IDSHA256, testlake.IDDigest(idsOf(t, rows)), "%s, snapshot %d", name, want.SequenceNumber)
		}
	}
}

func TestPruningKeepsTheRowsOfRealTables(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, tb := range []*table.Table{
		openLake(t, testlake.Load(t, "parquet_rich")), openLake(t, testlake.Load(t, "types_v3")),
		openSpark(t, "sales.orders"), openSpark(t, "sales.customers"),
	} {
		names, err := ColumnNames(tb)
		require.NoError(t, err)
		for _, name := range names {
			values := currentRows(t, tb, Query{Columns: []string{name}, Where: []string{name + " is not null"}, Limit: new(int64(50))})
			if len(values) == 0 || strings.Contains(values[0], "[") || strings.Count(values[0], "{") != strings.Count(name, ".")+1 {
				continue
			}
			var v any
			decoder := json.NewDecoder(strings.NewReader(pick(random, values)))
			decoder.UseNumber()
			require.NoError(t, decoder.Decode(&v))
			for part := range strings.SplitSeq(name, ".") {
				members, _ := v.(map[string]any)
				v = members[part]
			}
			if v == nil {
				continue
			}
			for _, op := range []string{"=", pick(random, []string{"<=", ">="})} {
				q := Query{Columns: []string{"id"}, Where: []string{fmt.Sprint(name, op, v)}}
				pruned := currentRows(t, tb, q)
				q.readAll = true
				assert.Equal(t, currentRows(t, tb, q), pruned, q.Where)
				assert.NotEmpty(t, pruned, q.Where)
			}
		}
	}
}

func TestWhatCannotMatchIsNotRead(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord}, `{"name":"w","source-id":2,"transform":"identity"}`)
	wanted, byBounds, byPartition := s.words(`[{"id":1,"word":"a"}]`), s.words(`[{"id":9,"word":"a"}]`), s.words(`[{"id":1,"word":"b"}]`)
	wanted.partition, byBounds.partition, byPartition.partition = []any{"a"}, []any{"a"}, []any{"b"}
	byBounds.bounds = [2]map[int][]byte{{1: singleValue(int64(9))}, {1: singleValue(int64(9))}}
	byRowGroup := s.words(`[{"id":7},{"id":7},{"id":8}]`)
	byRowGroup.partition = wanted.partition
	s.add(1, nil, wanted, byBounds, byPartition, byRowGroup)
	bySummary := s.add(1, []manifest.Summary{{Lower: []byte("b"), Upper: []byte("c")}}, byPartition)
	s.commit()
	for _, path := range []string{byBounds.location, byPartition.location, bySummary} {
		require.NoError(t, os.Remove(path))
	}
	for offset := range int64(12) { // the header of its first page
		testlake.Flip(t, byRowGroup.location, 4+offset)
	}
	tb := s.open()
	assert.Equal(t, []string{`{"id":1,"word":"a"}`}, currentRows(t, tb, Query{Where: []string{"word=a", "id<5"}}))
	assert.Len(t, currentRows(t, tb, Query{Limit: new(int64(1))}), 1, "what comes after the limit does not count")
	_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Where: []string{"word=a", "id=7"}})
	assert.Error(t, err)
}

func TestEqualityDeletesOnADroppedColumn(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord, `{"id":1,"name":"id","type":"long"},{"id":3,"name":"word","type":"string"}`})
	s.add(0, nil, s.words(`[{"id":1,"word":"a"},{"id":2,"word":"b"},{"id":3}]`))
	s.commit()
	s.add(0, nil, s.equalityDeletes(`[{"word":"a"},{}]`, []int{2}, stored(2, "word", strs)))
	s.commit()
	tb := s.open()
	assert.Equal(t, []string{`{"id":2,"word":null}`}, currentRows(t, tb, Query{}))
	hits := find(t, tb, "word=a")
	require.Len(t, hits, 2)
	assert.Equal(t, []string{"row", `"a"`, "2", "equality-delete"}, []string{hits[0].Kind, string(hits[0].Row["word#2"]), *hits[0].DeletedBy, hits[1].Kind})

	s.add(0, nil, s.equalityDeletes(`[{"id":5}]`, []int{2}, stored(1, "id", longs)))
	s.commit()
	tb = s.open()
	_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{})
	assert.ErrorContains(t, err, `lacks the required column "word"`)
}

func TestFilesWithoutFieldIDs(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord})
	s.add(0, nil, s.parquet(`[{"word":"named","id":1}]`, stored(-1, "word", strs), stored(-1, "id", ints)),
		s.parquet(`[{"_col0":2,"_col1":"placed"}]`, stored(-1, "_col0", longs), stored(-1, "_col1", strs)))
	s.commit()
	assert.Equal(t, []string{`{"id":1,"word":"named"}`, `{"id":2,"word":"placed"}`}, currentRows(t, s.open(), Query{}))
	s.metadata["properties"] = object{"schema.name-mapping.default": `[{"field-id":1,"names":["id","_col0"]},{"field-id":2,"names":["word"]}]`}
	assert.Equal(t, []string{`{"id":1,"word":"named"}`, `{"id":2,"word":null}`}, currentRows(t, s.open(), Query{}))
}

func TestDefaultsAndUnits(t *testing.T) {
	s := newSynthetic(t, []string{`{"id":1,"name":"at","type":"timestamptz"},{"id":2,"name":"price","type":"decimal(9, 2)","initial-default":"-1.50"},
		{"id":3,"name":"in","initial-default":{},"type":{"type":"struct","fields":[{"id":4,"name":"day","type":"date","initial-default":"2026-03-01"}]}},
		{"id":5,"name":"tags","initial-default":["a","b"],"type":{"type":"list","element-id":6,"element":"string"}},
		{"id":7,"name":"m","initial-default":{"keys":[1],"values":["00ff"]},"type":{"type":"map","key-id":8,"key":"int","value-id":9,"value":"binary"}},
		{"id":10,"name":"future","type":"tensor(3)"}`})
	s.add(0, nil, s.parquet(`[{"at":1500}]`, stored(1, "at", arrow.FixedWidthTypes.Timestamp_ms)), s.parquet(`[{"at":-1}]`, stored(1, "at", arrow.FixedWidthTypes.Timestamp_ns)))
	s.commit()
	tb := s.open()
	const rest = `+00:00","price":"-1.50","in":{"day":"2026-03-01"},"tags":["a","b"],"m":{"1":"00ff"}}`
	assert.Equal(t, []string{`{"at":"1970-01-01T00:00:01.500000` + rest, `{"at":"1969-12-31T23:59:59.999999` + rest},
		currentRows(t, tb, Query{Columns: []string{"at", "price", "in", "tags", "m"}, Where: []string{"price<-1.4", "price>-300", "tags=b", "m.1=00FF"}}))
	assert.Len(t, currentRows(t, tb, Query{Columns: []string{"at"}, Where: []string{"at=1970-01-01T01:00:01.5+01:00"}}), 1)
	_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{})
	assert.ErrorContains(t, err, `"tensor(3)"`)
}

func TestConditions(t *testing.T) {
	tb := openSpark(t, "sales.customers")
	for where, want := range map[string][]int64{
		"id >= 7": {7}, "address.city = Newtown": {4}, "address.postcode is null": {2}, "tags IS NULL": {1}, "score=NaN": {5},
		"prefs.k=4": {4}, "prefs.value=4": {4}, "extra.phone=555-0166": {6}, "extra.n=66.0": {6}, "extra~0166": {6}, "extra=555-0166": {6},
		"address~ewtow": {4}, "born~01-05": {4}, "name=this is null": nil, "extra.nothing is not null": nil,
	} {
		assert.Equal(t, want, idsOf(t, currentRows(t, tb, Query{Where: []string{where, "id!=20"}})), where)
	}
	for where, want := range map[string]string{
		"emial=x": `the nearest is "email"`, "id=x": `"x" is not a whole number`, "id": "COLUMN=VALUE", "address=x": "name one of its parts", "born=1990-02-30": "a date",
	} {
		_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Where: []string{where}})
		assert.ErrorContains(t, err, want)
		assert.ErrorAs(t, err, new(fault.UsageError))
	}
}

func TestOtherWritersTables(t *testing.T) {
	for name, want := range map[string]int{
		"relative_location": 7, "duckdb_copy": 5, "delete_other_scheme": 5, "empty_delete": 5, "delta_dv": 3, "no_field_ids": 7, "all_nullable": 7,
		"file_size_large": 8, "manifest_length_large": 7, "double_slash": 7, "hive_map": 1, "trino_variant": 1, "control": 7,
	} {
		rows := currentRows(t, openWith(t, table.Options{Name: testdata("odd", name)}, ""), Query{})
		assert.Len(t, rows, want, name)
	}
	tb := openWith(t, table.Options{Name: testdata("odd/orc_without_suffix")}, "")
	_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{})
	assert.ErrorIs(t, err, errORC)
}

func salvage(t *testing.T, tb *table.Table) (rows []string, losses []*Loss) {
	_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{})
	require.ErrorAs(t, err, new(*Loss))
	return currentRows(t, tb, Query{Columns: []string{"id"}, Salvage: func(l *Loss) { losses = append(losses, l) }}), losses
}

func TestSalvageLosesOnlyTheDamagedPart(t *testing.T) {
	for _, name := range []string{"parquet_rich", "avro_data"} {
		lake := testlake.Copy(t, name)
		file := lake.Live("data")[0]
		testlake.Flip(t, lake.Stored(file.Location), file.StoredSize/2)
		var losses []*Loss
		rows := currentRows(t, openLake(t, lake), Query{Salvage: func(l *Loss) { losses = append(losses, l) }})
		require.Len(t, losses, 1, name)
		assert.Equal(t, lake.Path(file.Location), losses[0].Path)
		assert.Less(t, losses[0].Rows, file.RecordCount)
		assert.Len(t, rows, int(lake.Current.RowCount-losses[0].Rows), name)
	}
}

func TestSalvageBringsNoDeletedRowBack(t *testing.T) {
	for _, name := range []string{"deletes", "position_deletes"} {
		lake := testlake.Copy(t, name)
		live := map[string]bool{}
		for _, row := range currentRows(t, openLake(t, lake), Query{Columns: []string{"id"}}) {
			live[row] = true
		}
		for _, location := range lake.Current.Files {
			path := lake.Stored(location)
			require.NoError(t, os.Rename(path, path+".away"))
			rows, losses := salvage(t, openLake(t, lake))
			assert.NotEmpty(t, losses)
			for _, row := range rows {
				require.True(t, live[row], "%s came back without %s", row, location)
			}
			require.NoError(t, os.Rename(path+".away", path))
		}
	}
}

func TestAPlainListThatLostItsBlocksIsNotAnEmptyTable(t *testing.T) {
	lake := testlake.Copy(t, "plain")
	path := lake.Stored(lake.Live("manifest-list")[0].Location)
	list := testlake.ReadFile(t, path)
	sync := list[len(list)-16:]
	require.NoError(t, os.WriteFile(path, list[:bytes.Index(list, sync)+len(sync)], 0o644))
	tb := openLake(t, lake)
	_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{})
	assert.Equal(t, []fault.DoubtKind{fault.Incomplete}, doubtKinds(err))
	assert.Equal(t, fault.Truncated, fault.Of(err))
}

func TestScansAtOnceGiveTheSameOrder(t *testing.T) {
	tb := openLake(t, testlake.Load(t, "deletes"))
	want := currentRows(t, tb, Query{Lineage: true})
	held := memory.Process().Used()
	var scans sync.WaitGroup
	for limit := range int64(4) {
		scans.Go(func() {
			got, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Lineage: true, Limit: new(limit * int64(len(want)) / 3)})
			assert.NoError(t, err)
			assert.Equal(t, want[:int(limit)*len(want)/3], got)
		})
	}
	scans.Wait()
	assert.Equal(t, held, memory.Process().Used())
}

func TestAFullBudgetEndsEvenASalvage(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord})
	s.add(0, nil, s.words(`[{"id":1}]`))
	s.commit()
	s.add(0, nil, s.equalityDeletes(`[{"word":"`+strings.Repeat("x", 20000)+`"}]`, []int{2}, stored(2, "word", strs)))
	s.commit()
	tb := s.open()
	budget := memory.Process()
	other := budget.Open("another table", "")
	defer other.Close()
	require.NoError(t, other.Charge(budget.Limit()-budget.Used()-10000))
	rows, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Salvage: func(l *Loss) { t.Error(l) }})
	assert.ErrorIs(t, err, memory.ErrFull)
	assert.Empty(t, rows)
}

// A condition is refused as wrong usage, or gives the same rows with and without pruning.
func FuzzCondition(f *testing.F) {
	for _, seed := range []string{"id<=555200", "price=285521.86", "ts>2026-03-04 16:00", "region~São", "place.lat is not null", "uid!=4eedd054-e174-b5b4-1e1b-593c16525781", "balance<1e30", "tags=a"} {
		f.Add(seed)
	}
	tb := openLake(f, testlake.Load(f, "parquet_rich"))
	f.Fuzz(func(t *testing.T, condition string) {
		q, current := Query{Columns: []string{"id"}, Where: []string{condition}}, table.Selection{Snapshot: tb.History().Snapshots()[0]}
		pruned, err := tryRows(t, tb, current, q)
		if err != nil {
			require.ErrorAs(t, err, new(fault.UsageError))
			return
		}
		q.readAll = true
		all, err := tryRows(t, tb, current, q)
		require.NoError(t, err)
		require.Equal(t, all, pruned)
	})
}
