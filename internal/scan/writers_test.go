package scan

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/manifest"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/table/entries"
)

// oneColumn is the schema of an id and a column v.
func oneColumn(declared string) []string {
	return []string{fmt.Sprintf(`{"id":1,"name":"id","type":"long"},{"id":2,"name":"v","type":%q}`, declared)}
}

const byV = `{"name":"p0","source-id":2,"transform":"identity"}`

func TestWrongBoundsHideNoRow(t *testing.T) {
	const noon = 1714564800 // 2024-05-01T12:00:00Z
	number := func(n int64) []byte { return singleValue(n) }
	uuids := &arrow.FixedSizeBinaryType{ByteWidth: 16}
	for name, c := range map[string]struct {
		declared     string
		stored       arrow.DataType
		value        string
		lower, upper []byte
		imported     bool
		where        []string
	}{
		"milliseconds":  {"timestamptz", arrow.FixedWidthTypes.Timestamp_ms, fmt.Sprint(int64(noon * 1e3)), number(noon * 1e3), number(noon * 1e3), false, []string{"v=2024-05-01T12:00Z", "v>2024-01-01"}},
		"nanoseconds":   {"timestamptz", arrow.FixedWidthTypes.Timestamp_ns, `"2024-05-01T12:00:00Z"`, number(noon * 1e9), number(noon * 1e9), false, []string{"v=2024-05-01T12:00Z", "v<2025-01-01"}},
		"microseconds":  {"timestamptz_ns", arrow.FixedWidthTypes.Timestamp_us, `"2024-05-01T12:00:00Z"`, number(noon * 1e6), number(noon * 1e6), false, []string{"v=2024-05-01T12:00Z"}},
		"early 1970":    {"timestamptz", arrow.FixedWidthTypes.Timestamp_ns, `"1970-01-21T00:00:00Z"`, number(1728e12), number(1728e12), true, []string{"v=1970-01-21T00:00Z"}},
		"time":          {"time", arrow.FixedWidthTypes.Time32ms, `"12:00:00"`, number(43200e3), number(43200e3), false, []string{"v=12:00:00", "v>11:00:00"}},
		"uint32":        {"long", arrow.PrimitiveTypes.Uint32, "3000000000", number(3e9 - 1<<32), number(3e9 - 1<<32), false, []string{"v=3000000000", "v>0"}},
		"uint32, mixed": {"long", arrow.PrimitiveTypes.Uint32, "3000000000", number(1), number(5), true, []string{"v=3000000000"}},
		"UUID":          {"uuid", uuids, `"/////////////////////w=="`, make([]byte, 16), make([]byte, 16), false, []string{"v=ffffffff-ffff-ffff-ffff-ffffffffffff"}},
		"cut":           {"string", strs, `"customer-0000000042"`, []byte("customer-0000000"), []byte("customer-0000000"), false, []string{"v=customer-0000000042", "v>customer-0000000041"}},
		"cut earlier":   {"string", strs, `"customer-0000😀"`, []byte("customer-0000"), []byte("customer-0000"), false, []string{"v=customer-0000😀"}},
		"padded":        {"string", strs, `"ada"`, []byte("ada\x00"), []byte("ada\x00"), false, []string{"v=ada", "v<=ada"}},
	} {
		s := newSynthetic(t, oneColumn(c.declared))
		e := s.parquet(`[{"id":1,"v":`+c.value+`}]`, stored(1, "id", longs), stored(2, "v", c.stored))
		e.bounds = [2]map[int][]byte{{2: c.lower}, {2: c.upper}}
		s.add(0, nil, e)
		s.commit()
		if c.imported {
			s.metadata["properties"] = object{"schema.name-mapping.default": "[]"}
		}
		tb := s.open()
		for _, where := range c.where {
			assert.Len(t, currentRows(t, tb, Query{Where: []string{where}}), 1, "%s: %s", name, where)
		}
	}
}

func TestOrdinaryBoundsStillPrune(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord + `,{"id":3,"name":"at","type":"timestamptz"}`})
	absent := entry{location: s.dir + "/data/absent.parquet", rows: 1}
	absent.bounds[0] = map[int][]byte{1: singleValue(int64(5)), 2: []byte("customer-0000000"), 3: singleValue(int64(1714564800e6))}
	absent.bounds[1] = absent.bounds[0]
	s.add(0, nil, absent)
	s.commit()
	tb := s.open()
	for _, where := range []string{"id>5", "word=customer-0000002", "at>2025-01-01", "at<2024-01-01"} {
		assert.Empty(t, currentRows(t, tb, Query{Where: []string{where}}))
	}
}

func TestPartitionValuesInAnotherUnit(t *testing.T) {
	for _, c := range []struct {
		declared string
		value    inUnit
		want     string
	}{
		{"timestamp", inUnit{timestampMillis, 1714564800e3}, "2024-05-01T12:00:00.000000"},
		{"timestamp", inUnit{timestampNanos, -1}, "1969-12-31T23:59:59.999999"},
		{"timestamp_ns", inUnit{timestampMillis, -1}, "1969-12-31T23:59:59.999000000"},
		{"time", inUnit{timeMillis, 43200e3}, "12:00:00.000000"},
	} {
		s := newSynthetic(t, oneColumn(c.declared), byV)
		e := s.parquet(`[{"id":1}]`, stored(1, "id", longs))
		e.partition = []any{c.value}
		s.add(1, []manifest.Summary{{Lower: singleValue(c.value.ticks), Upper: singleValue(c.value.ticks)}}, e)
		s.commit()
		assert.Equal(t, []string{`{"id":1,"v":"` + c.want + `"}`}, currentRows(t, s.open(), Query{Where: []string{"v=" + c.want}}))
	}
}

func TestACutSummaryHidesNoManifest(t *testing.T) {
	s := newSynthetic(t, oneColumn("string"), byV)
	e := s.parquet(`[{"id":1}]`, stored(1, "id", longs))
	e.partition = []any{"customer-0000000042"}
	s.add(1, []manifest.Summary{{Lower: []byte("customer-0000000"), Upper: []byte("customer-0000000")}}, e)
	s.commit()
	assert.Len(t, currentRows(t, s.open(), Query{Where: []string{"v=customer-0000000042"}}), 1)
}

func TestAnHourThatOverflowedHidesNoRow(t *testing.T) {
	s := newSynthetic(t, oneColumn("timestamptz"), `{"name":"p0","source-id":2,"transform":"hour"}`)
	never, soon := s.parquet(`[{"v":9000000000000000000}]`, stored(2, "v", longs)), s.parquet(`[{"v":1714564800000000}]`, stored(2, "v", longs))
	never.partition, soon.partition = []any{int32(9e18/3600e6 - 1<<32)}, []any{int32(1714564800 / 3600)}
	s.add(1, nil, never, soon)
	s.commit()
	tb := s.open()
	assert.Len(t, currentRows(t, tb, Query{Where: []string{"v>2030-01-01"}}), 1)
	assert.Len(t, currentRows(t, tb, Query{Where: []string{"v<+294000-01-01"}}), 2)
}

func TestAManifestThatLacksAPartitionField(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord}, `{"name":"absent","source-id":1,"transform":"identity"},{"name":"p0","source-id":2,"transform":"identity"}`)
	with, without := s.parquet(`[{"id":7}]`, stored(1, "id", longs)), s.parquet(`[{"other":1}]`, stored(9, "other", longs))
	with.partition, without.partition = []any{"a"}, []any{"b"}
	s.add(1, nil, with, without)
	s.commit()
	tb := s.open()
	assert.Equal(t, []string{`{"id":7,"word":"a"}`, `{"id":null,"word":"b"}`}, currentRows(t, tb, Query{}))
	assert.Len(t, currentRows(t, tb, Query{Where: []string{"id=7"}}), 1)
}

func TestCutPathBoundsLoseNoDelete(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord})
	data := s.words(`[{"id":1},{"id":2}]`)
	deletes := s.positionDeletes(fmt.Sprintf(`[{"file_path":%q,"pos":0}]`, data.location))
	cut := map[int][]byte{manifest.DeletePathColumn: []byte(data.location[:entries.CutLength])}
	deletes.bounds = [2]map[int][]byte{cut, cut}
	s.add(0, nil, data)
	s.add(0, nil, deletes)
	s.commit()
	assert.Equal(t, []int64{2}, idsOf(t, currentRows(t, s.open(), Query{})))
}

func TestANameWithoutAnIDMeansTheColumnThatHadItThen(t *testing.T) {
	withNested := func(word, inner int) string {
		return fmt.Sprintf(`{"id":%d,"name":"word","type":"string"},{"id":9,"name":"in","type":{"type":"struct","fields":[{"id":%d,"name":"n","type":"long"}]}}`, word, inner)
	}
	s := newSynthetic(t, []string{withNested(1, 2), withNested(3, 4)})
	for schemaID, word := range []string{"dropped", "new"} {
		s.add(0, nil, s.parquet(`[{"word":"`+word+`","in":{"n":1}}]`, stored(-1, "word", strs), stored(-1, "in", arrow.StructOf(stored(-1, "n", longs)))))
		s.commit()
		s.snapshots[schemaID]["schema-id"] = schemaID
	}
	want := []string{`{"word":null,"in":{"n":null}}`, `{"word":"new","in":{"n":1}}`}
	assert.Equal(t, want, currentRows(t, s.open(), Query{}))
	delete(s.snapshots[0], "schema-id")
	assert.Equal(t, want, currentRows(t, s.open(), Query{}))
	assert.Len(t, find(t, s.open(), "word=dropped"), 1)
}

func TestUnsigned64BitNumbers(t *testing.T) {
	s := newSynthetic(t, oneColumn("long"))
	s.add(0, nil, s.parquet(`[{"v":1099511627776},{},{"v":255}]`, stored(2, "v", arrow.PrimitiveTypes.Uint64)))
	s.commit()
	assert.Equal(t, []string{`{"v":1099511627776}`, `{"v":null}`, `{"v":255}`}, currentRows(t, s.open(), Query{Columns: []string{"v"}}))
	s.add(0, nil, s.parquet(fmt.Sprintf(`[{"v":"%d"}]`, uint64(math.MaxInt64+1)), stored(2, "v", arrow.PrimitiveTypes.Uint64)))
	s.commit()
	tb := s.open()
	_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{})
	assert.ErrorContains(t, err, "out of its type's range")
}

func TestEveryYearThatRowsShowsCanBeAskedFor(t *testing.T) {
	for declared, values := range map[string][]int64{
		"date":        {math.MaxInt32, math.MinInt32, -719529, 2932897, -1000000},
		"timestamp":   {9e18, -9e18, 253402300800e6},
		"timestamptz": {9e18, -9e18, -62167219201e6},
	} {
		for _, value := range values {
			s := newSynthetic(t, oneColumn(declared))
			s.add(0, nil, s.parquet(fmt.Sprintf(`[{"v":"%d"}]`, value), stored(2, "v", longs)))
			s.commit()
			tb := s.open()
			shown := decodeAll[struct{ V string }](t, currentRows(t, tb, Query{}))[0].V
			assert.Len(t, currentRows(t, tb, Query{Where: []string{"v=" + shown}}), 1, shown)
		}
	}
}

func TestFindTakesNoWritersWord(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord}, byV)
	e := s.words(`[{"id":1,"word":"stored"}]`)
	e.partition, e.bounds = []any{"filed"}, [2]map[int][]byte{{1: singleValue(int64(9))}, {1: singleValue(int64(9))}}
	s.add(1, nil, e)
	s.commit()
	tb := s.open()
	for where, word := range map[string]string{"id=1": `"filed"`, "word=stored": `"stored"`, "word=filed": `"filed"`, "word~ed": `"filed"`} {
		hits := ofKind(find(t, tb, where), "row")
		require.Len(t, hits, 1, where)
		assert.Equal(t, word, string(hits[0].Row["word"]), where)
	}
	quick, _ := tryFind(t, tb, Search{Request: filter.Request{Where: []string{"id=1"}}, Quick: true})
	assert.Empty(t, quick)
}

func TestFindEscapesControlsInARefsName(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord})
	s.add(0, nil, s.words(`[{"id":1}]`))
	s.commit()
	s.metadata["refs"] = object{"a\u009b\x7f": object{"snapshot-id": 1, "type": "tag"}}
	var out bytes.Buffer
	require.NoError(t, findAsJSON(t.Context(), &out, s.open(), Search{Request: filter.Request{Where: []string{"id=1"}}}))
	assert.Contains(t, out.String(), `"a\u009b\u007f"`)
}
