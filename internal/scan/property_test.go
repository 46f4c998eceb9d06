package scan

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/scan/filter"
)

// The random table's files have n, f and d as they were before a promotion, and some lack the column that was added last.
const (
	oldColumns = `{"id":1,"name":"id","type":"long"},{"id":2,"name":"n","type":"int"},{"id":3,"name":"f","type":"float"},{"id":4,"name":"text","type":"string"},
		{"id":5,"name":"d","type":"date"},{"id":8,"name":"in","type":{"type":"struct","fields":[{"id":6,"name":"x","type":"int"}]}}`
	newColumns = `{"id":1,"name":"id","type":"long"},{"id":2,"name":"n","type":"long"},{"id":3,"name":"f","type":"double"},{"id":4,"name":"s","type":"string"},
		{"id":5,"name":"d","type":"timestamp"},{"id":8,"name":"in","type":{"type":"struct","fields":[{"id":6,"name":"x","type":"int"}]}},
		{"id":7,"name":"late","type":"int","initial-default":3}`
	idColumn, dateColumn, nestedColumn, lateColumn = 1, 5, 6, 7
)

// A randomRow has a value for each field id: nil, an int32, a float32 or a string.
type randomRow [8]any

var (
	columnNames = [...]string{"", "id", "n", "f", "s", "d", "in.x", "late"}
	pools       = [...][]any{
		2: {nil, int32(math.MinInt32), int32(-11), int32(-1), int32(0), int32(9), int32(10), int32(math.MaxInt32)},
		3: {nil, float32(math.NaN()), float32(math.Inf(-1)), float32(math.Copysign(0, -1)), float32(0), float32(1.5), float32(math.Inf(1))},
		4: {nil, "", "a", "ab", "abc", "abd", "b", "é", "\uffee", "😀x"},
		5: {nil, int32(-400), int32(-1), int32(0), int32(30), int32(31), int32(20000)},
		6: {nil, int32(1), int32(2), int32(3)},
		7: {nil, int32(2), int32(3), int32(4)},
	}
)

type transformed struct {
	source    int
	transform string
}

var randomSpecs = [][]transformed{
	nil, {{4, "identity"}}, {{2, "bucket[3]"}, {5, "month"}}, {{4, "truncate[1]"}, {2, "truncate[10]"}},
	{{3, "identity"}, {4, "void"}}, {{5, "day"}, {6, "identity"}}, {{2, "identity"}, {4, "bucket[2]"}}, {{5, "year"}, {4, "newfangled"}},
}

func (f transformed) apply(row randomRow) any {
	var literal iceberg.Literal
	switch v := row[f.source].(type) {
	case int32:
		if literal = iceberg.Int32Literal(v); f.source == dateColumn {
			literal = iceberg.DateLiteral(v)
		}
	case string:
		literal = iceberg.StringLiteral(v)
	}
	if f.transform == "identity" {
		return row[f.source]
	}
	transform, _ := iceberg.ParseTransform(f.transform)
	result := transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: literal != nil})
	if !result.Valid {
		return nil
	} else if day, isDate := result.Val.(iceberg.DateLiteral); isDate {
		return int32(day)
	}
	return result.Val.Any()
}

func singleValue(v any) []byte {
	if text, isText := v.(string); isText {
		return append([]byte{}, text...)
	}
	data, _ := binary.Append(nil, binary.LittleEndian, v)
	return data
}

func isNaN(v any) bool { f, _ := v.(float32); return f != f }

func order(a, b any) int {
	switch a := a.(type) {
	case int32:
		return cmp.Compare(a, b.(int32))
	case string:
		return cmp.Compare(a, b.(string))
	}
	if isNaN(a) || isNaN(b) {
		return cmp.Compare(fmt.Sprint(isNaN(a)), fmt.Sprint(isNaN(b)))
	}
	return cmp.Compare(a.(float32), b.(float32))
}

// summarize returns the bounds, which are nil if there are none, and counts nulls and NaNs.
func summarize(values []any) (lower, upper []byte, nulls, nans int64) {
	ordered := slices.DeleteFunc(slices.Clone(values), func(v any) bool {
		if v == nil {
			nulls++
		} else if isNaN(v) {
			nans++
		}
		return v == nil || isNaN(v)
	})
	if len(ordered) > 0 {
		lower, upper = singleValue(slices.MinFunc(ordered, order)), singleValue(slices.MaxFunc(ordered, order))
	}
	return lower, upper, nulls, nans
}

// A randomTable keeps, beside its files, what they mean.
type randomTable struct {
	*synthetic
	*rand.Rand
	rows []*placedRow
}

type placedRow struct {
	randomRow
	file      entry
	pos, spec int
	// It is live in the snapshots from added up to, and without, deleted.
	added, deleted int
}

func pick[T any](r *rand.Rand, items []T) T { return items[r.IntN(len(items))] }

func (r *randomTable) write(rows []randomRow, ids ...int) entry {
	types := map[int]arrow.DataType{1: arrow.PrimitiveTypes.Int64, 3: arrow.PrimitiveTypes.Float32, 4: arrow.BinaryTypes.String, 5: arrow.FixedWidthTypes.Date32}
	var columns []arrow.Field
	objects := make([]object, len(rows))
	stats := entry{counts: [3]map[int]int64{{}, {}, {}}, bounds: [2]map[int][]byte{{}, {}}}
	for _, id := range ids {
		name := fmt.Sprint("c", id)
		column := stored(id, name, cmp.Or(types[id], arrow.PrimitiveTypes.Int32))
		if id == nestedColumn {
			column = stored(8, name, arrow.StructOf(column))
		}
		columns = append(columns, column)
		var values []any
		for i, row := range rows {
			v := row[id]
			if values = append(values, v); objects[i] == nil {
				objects[i] = object{}
			}
			if f, isFloat := v.(float32); isFloat {
				v = fmt.Sprint(f)
			} else if id == nestedColumn && (v != nil || r.IntN(2) == 0) {
				v = object{name: v}
			}
			objects[i][name] = v
		}
		lower, upper, nulls, nans := summarize(values)
		if id == 4 && len(upper) > 2 && upper[0] == 'a' { // cut, as Java cuts long strings
			lower, upper = lower[:min(len(lower), 2)], []byte{'a', upper[1] + 1}
		}
		if lower != nil && r.IntN(8) > 0 {
			stats.bounds[0][id], stats.bounds[1][id] = lower, upper
		}
		for kind, count := range []int64{int64(len(rows)), nulls, nans} {
			if r.IntN(8) > 0 {
				stats.counts[kind][id] = count
			}
		}
	}
	text, err := json.Marshal(objects)
	require.NoError(r.t, err)
	e := r.parquet(string(text), columns...)
	e.counts, e.bounds = stats.counts, stats.bounds
	return e
}

func (r *randomTable) newRow() (row randomRow) {
	for id := 2; id < len(row); id++ {
		row[id] = pick(r.Rand, pools[id])
	}
	return row
}

func (r *randomTable) appendRows(specID int) {
	spec, ids := randomSpecs[specID], []int{1, 2, 3, 4, 5, 6, 7}[:6+r.IntN(2)]
	var entries []entry
	for range 3 {
		first := r.newRow()
		rows := make([]randomRow, 1+r.IntN(7))
		for i := range rows {
			rows[i] = r.newRow()
			for _, f := range spec {
				if !bytes.Equal(fmt.Append(nil, f.apply(rows[i])), fmt.Append(nil, f.apply(first))) {
					rows[i][f.source] = first[f.source]
				}
			}
			if rows[i][idColumn] = int32(len(r.rows) + i); len(ids) < lateColumn {
				rows[i][lateColumn] = int32(3)
			}
		}
		inFile := slices.DeleteFunc(slices.Clone(ids), func(id int) bool {
			return id != nestedColumn && slices.Contains(spec, transformed{id, "identity"}) && r.IntN(2) == 0 // as in Hive's files
		})
		e := r.write(rows, inFile...)
		if slices.Contains(inFile, idColumn) && e.bounds[0][idColumn] != nil {
			e.bounds[0][idColumn], e.bounds[1][idColumn] = singleValue(int64(len(r.rows))), singleValue(int64(len(r.rows)+len(rows)-1))
		}
		for _, f := range spec {
			e.partition = append(e.partition, f.apply(first))
		}
		for pos, row := range rows {
			r.rows = append(r.rows, &placedRow{row, e, pos, specID, len(r.snapshots) + 1, math.MaxInt})
		}
		entries = append(entries, e)
	}
	var summaries []manifest.Summary
	for i := range spec {
		lower, upper, nulls, nans := summarize([]any{entries[0].partition[i], entries[1].partition[i], entries[2].partition[i]})
		summaries = append(summaries, manifest.Summary{ContainsNull: nulls > 0, ContainsNaN: pick(r.Rand, []*bool{nil, new(nans > 0)}), Lower: lower, Upper: upper})
	}
	r.add(specID, summaries, entries...)
}

// deleteRows runs after the commit's own rows were added. Position deletes reach those, and equality deletes do not.
func (r *randomTable) deleteRows() {
	now, victim := len(r.snapshots)+1, pick(r.Rand, r.rows)
	e := r.positionDeletes(fmt.Sprintf(`[{"file_path":%q,"pos":%d},{"file_path":"file://%s","pos":0}]`, victim.file.location, victim.pos, victim.file.location))
	e.partition, victim.deleted = victim.file.partition, min(victim.deleted, now)
	r.add(victim.spec, nil, e)

	victim = pick(r.Rand, r.rows)
	ids, specID := pick(r.Rand, [][]int{{2}, {3}, {4, 5}, {6, 7}}), pick(r.Rand, []int{0, victim.spec})
	e = r.write([]randomRow{victim.randomRow}, ids...)
	if e.content, e.equalityIDs = manifest.EqualityDeletes, ids; specID > 0 {
		e.partition = victim.file.partition
	}
	r.add(specID, nil, e)
	for _, row := range r.rows {
		differs := func(id int) bool { return fmt.Sprint(row.randomRow[id]) != fmt.Sprint(victim.randomRow[id]) }
		inScope := specID == 0 || row.spec == specID && fmt.Sprintf("%#v", row.file.partition) == fmt.Sprintf("%#v", e.partition)
		if inScope && row.added < now && !slices.ContainsFunc(ids, differs) {
			row.deleted = min(row.deleted, now)
		}
	}
}

// condition returns one as text, and as a test of a row.
func (r *randomTable) condition() (string, func(randomRow) bool) {
	id, op := 2+r.IntN(len(pools)-2), pick(r.Rand, []string{"=", "=", "!=", "<", "<=", ">", ">="})
	v := pick(r.Rand, pools[id])
	if v == nil {
		wantNull := r.IntN(2) == 0
		return columnNames[id] + map[bool]string{true: " is null", false: " is not null"}[wantNull], func(row randomRow) bool { return (row[id] == nil) == wantNull }
	}
	text := fmt.Sprint(v)
	if id == dateColumn {
		text = time.Unix(int64(v.(int32))*spell.SecondsPerDay, 0).UTC().Format(time.DateOnly)
	}
	return columnNames[id] + op + text, func(row randomRow) bool {
		if row[id] == nil {
			return false
		}
		sign := []string{"<", "=", ">"}[order(row[id], v)+1]
		return op == "!=" && sign != "=" || op != "!=" && strings.Contains(op, sign)
	}
}

func TestPruningNeverChangesAResult(t *testing.T) {
	var specs []string
	for _, spec := range randomSpecs[1:] {
		var fields []string
		for i, f := range spec {
			fields = append(fields, fmt.Sprintf(`{"name":"p%d","source-id":%d,"transform":%q}`, i, f.source, f.transform))
		}
		specs = append(specs, strings.Join(fields, ","))
	}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &randomTable{synthetic: newSynthetic(t, []string{oldColumns, newColumns}, specs...), Rand: rand.New(rand.NewPCG(seed, 0))}
			for _, specID := range r.Perm(len(randomSpecs)) {
				r.appendRows(specID)
				r.deleteRows()
				r.commit()
			}
			r.check(t)
		})
	}
}

func (r *randomTable) check(t *testing.T) {
	tb := r.open()
	for round := range 50 {
		var where []string
		matching := slices.Clone(r.rows)
		for range 1 + r.IntN(2) {
			text, holds := r.condition()
			where, matching = append(where, text), slices.DeleteFunc(matching, func(row *placedRow) bool { return !holds(row.randomRow) })
		}
		liveIn := func(snapshot int64) (ids []int64) {
			for _, row := range matching {
				if row.added <= int(snapshot) && int(snapshot) < row.deleted {
					ids = append(ids, int64(row.randomRow[idColumn].(int32)))
				}
			}
			return ids
		}
		snapshot := tb.History().Snapshots()[round%3]
		pruned := rowsAt(t, tb, snapshot, Query{Where: where})
		require.Equal(t, liveIn(snapshot.ID), idsOf(t, pruned), "%q", where)
		if round%5 > 0 {
			continue
		}
		require.Equal(t, rowsAt(t, tb, snapshot, Query{Where: where, readAll: true}), pruned, "%q", where)
		hits := find(t, tb, where...)
		quick, _ := tryFind(t, tb, Search{Request: filter.Request{Where: where}, Quick: true})
		require.Equal(t, hits, quick, "%q", where)
		require.Len(t, ofKind(hits, "row"), len(matching), "%q", where)
		for _, snapshot := range tb.History().Snapshots() {
			require.Equal(t, liveIn(snapshot.ID), liveIDs(t, hits, snapshot.ID), "%q", where)
		}
		for _, h := range ofKind(hits, "row") {
			row := r.rows[idsOf(t, []string{`{"id":` + string(h.Row["id"]) + `}`})[0]]
			require.Equal(t, fmt.Sprint(row.added), *h.AddedBy)
			require.Equal(t, fmt.Sprint(row.deleted), *cmp.Or(h.DeletedBy, new(fmt.Sprint(math.MaxInt))))
		}
		checkDiff(t, tb, pick(r.Rand, tb.History().Snapshots()), pick(r.Rand, tb.History().Snapshots()))
	}
}
