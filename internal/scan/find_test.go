package scan

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/manifest"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
)

func TestFindAndDiffAgreeWithRows(t *testing.T) {
	tables := []*table.Table{openSpark(t, "sales.orders"), openSpark(t, "sales.customers"), openSpark(t, "sales.clicks")}
	for _, name := range []string{"deletes", "upgraded", "v4", "plain_v1"} {
		tables = append(tables, openLake(t, testlake.Load(t, name)))
	}
	for _, tb := range tables {
		ids := idsOf(t, currentRows(t, tb, Query{}))
		some := fmt.Sprint("id<=", ids[min(len(ids)/2, 150)])
		hits := find(t, tb, some)
		require.NotEmpty(t, hits)
		for i, snapshot := range tb.History().Snapshots() {
			assert.Equal(t, idsOf(t, rowsAt(t, tb, snapshot, Query{Where: []string{some}})), liveIDs(t, hits, snapshot.ID))
			checkDiff(t, tb, tb.History().Snapshots()[(i+1)%len(tb.History().Snapshots())], snapshot)
		}
	}
}

func TestFindKnowsDroppedAndRenamedColumns(t *testing.T) {
	tb := openSpark(t, "sales.customers")
	hits := ofKind(find(t, tb, "photo~photo-3", "address.zip=00042"), "row")
	require.NotEmpty(t, hits)
	for _, h := range hits {
		assert.JSONEq(t, `{"city":"Town 3","postcode":"00042"}`, string(h.Row["address"]))
		assert.NotNil(t, h.DeletedBy)
		assert.Empty(t, h.Refs)
	}
}

func TestFindAfterAColumnChangedItsType(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord, `{"id":1,"name":"id","type":"string"}`})
	s.add(0, nil, s.words(`[{"id":7,"word":"old"}]`), s.parquet(`[{"id":"7"},{"id":"x"}]`, stored(1, "id", strs)))
	s.commit()
	tb := s.open()
	assert.Len(t, find(t, tb, "id=7"), 2)
	assert.Len(t, find(t, tb, "id=x"), 1)
}

func TestFindShowsEachPlaceThatHoldsTheValue(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord}, `{"name":"w","source-id":2,"transform":"identity"}`)
	data := s.words(`[{"id":1,"word":"secret"}]`)
	data.partition, data.bounds = []any{"secret"}, [2]map[int][]byte{{2: []byte("secret")}, {2: []byte("secret")}}
	s.add(1, []manifest.Summary{{Lower: []byte("secret"), Upper: []byte("secret")}}, data)
	withRow := s.parquet(`[{"file_path":"x","pos":0,"row":{"word":"other"}},{"file_path":"x","pos":1,"row":{"word":"secret"}}]`,
		stored(manifest.DeletePathColumn, "file_path", strs), stored(manifest.DeletePosColumn, "pos", longs),
		stored(manifest.DeleteRowColumn, "row", arrow.StructOf(stored(2, "word", strs))))
	withRow.content = manifest.PositionDeletes
	s.add(0, nil, withRow)
	s.commit()
	s.words(`[{"id":2,"word":"secret"}]`)
	s.parquet(`[{"id":3}]`, stored(1, "id", longs))
	statistics := s.parquet(`[{"partition":{"w":"secret"}}]`, stored(1, "partition", arrow.StructOf(stored(1000, "w", strs))))
	s.metadata["partition-statistics"] = []object{{"snapshot-id": 1, "statistics-path": statistics.location, "file-size-in-bytes": statistics.size}}
	var got []string
	for _, h := range find(t, s.open(), "word=secret") {
		got = append(got, h.Kind+" "+h.Path)
	}
	assert.ElementsMatch(t, []string{
		"row data/1.parquet", "bound metadata/2-m0.avro", "partition metadata/2-m0.avro", "position-delete data/3.parquet",
		"partition metadata/snap-5.avro", "row data/6.parquet", "partition data/8.parquet",
	}, got)
}

func TestFindTellsACleanUpFromALoss(t *testing.T) {
	lake := testlake.Copy(t, "history")
	whole := ofKind(find(t, openLake(t, lake), "id is not null"), "row")
	for _, file := range lake.Expected.Files {
		if file.Expired {
			require.NoError(t, os.Remove(lake.Stored(file.Location)))
		}
	}
	assert.LessOrEqual(t, len(ofKind(find(t, openLake(t, lake), "id is not null"), "row")), len(whole))
	for _, kind := range []string{"data", "manifest"} {
		gone := lake.Live(kind)[0].Location
		require.NoError(t, os.Remove(lake.Stored(gone)))
		_, losses := tryFind(t, openLake(t, lake), Search{Request: filter.Request{Where: []string{"id is not null"}}})
		assert.True(t, slices.ContainsFunc(losses, func(l *Loss) bool { return l.Path == lake.Path(gone) }), kind)
	}
}

func TestFindIsIncompleteWithoutTheDeletesOfAHit(t *testing.T) {
	lake := testlake.Copy(t, "deletes")
	require.NoError(t, os.Remove(lake.Stored(lake.Live("deletion-vector")[0].Location)))
	hits, losses := tryFind(t, openLake(t, lake), Search{Request: filter.Request{Where: []string{"id is not null"}}})
	assert.NotEmpty(t, hits)
	require.Len(t, losses, 1)
	assert.True(t, strings.HasSuffix(losses[0].Path, ".puffin"))
}
