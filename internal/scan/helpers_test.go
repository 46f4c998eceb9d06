package scan

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"icefs/internal/base/fault"
	"icefs/internal/scan/filter"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openWith(t testing.TB, options table.Options, keyFile string) *table.Table {
	t.Helper()
	if keyFile != "" {
		keys, err := kms.OpenKeyFile(keyFile)
		require.NoError(t, err)
		options.KMS = keys
	}
	options.History, options.Accept = true, append(options.Accept, fault.PlaintextSnapshot) // `upgraded` has such snapshots
	opened, err := table.Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(opened.Close)
	return opened
}

func openLake(t testing.TB, tb *testlake.Table) *table.Table {
	return openWith(t, table.Options{Name: tb.Metadata, Mappings: []store.Mapping{{Recorded: testlake.Bucket, Actual: tb.Lake + "/"}}}, tb.KeyFile)
}

func testdata(path ...string) string {
	return filepath.Join(testlake.Dir(), "..", filepath.Join(path...))
}

func openSpark(t *testing.T, name string) *table.Table {
	var answers struct{ Metadata string }
	require.NoError(t, json.Unmarshal(testlake.ReadFile(t, testdata("spark/answers", name+".json")), &answers))
	metadata := testdata("spark/warehouse", strings.Replace(name, ".", ".db/", 1), "metadata", answers.Metadata)
	return openWith(t, table.Options{Name: metadata, Mappings: []store.Mapping{{Recorded: "/srv/lake", Actual: testdata("spark")}}}, testdata("spark/keys.json"))
}

func lines(out *bytes.Buffer) []string {
	return strings.FieldsFunc(out.String(), func(r rune) bool { return r == '\n' })
}

func tryRows(t *testing.T, tb *table.Table, chosen table.Selection, q Query) ([]string, error) {
	var out bytes.Buffer
	err := Rows(t.Context(), &out, tb, &chosen, q)
	return lines(&out), err
}

// rowsAt shows a snapshot with the table's current columns.
func rowsAt(t *testing.T, tb *table.Table, s table.Snapshot, q Query) []string {
	t.Helper()
	rows, err := tryRows(t, tb, table.Selection{Snapshot: s}, q)
	require.NoError(t, err, q.Where)
	return rows
}

func currentRows(t *testing.T, tb *table.Table, q Query) []string {
	t.Helper()
	return rowsAt(t, tb, tb.History().Snapshots()[0], q)
}

type hit struct {
	Kind, Path, Column string
	Pos                int64
	Row                map[string]json.RawMessage
	Value              json.RawMessage
	AddedBy            *string  `json:"added_by"`
	DeletedBy          *string  `json:"deleted_by"`
	LiveIn             []string `json:"live_in"`
	Refs               []string
}

func tryFind(t *testing.T, tb *table.Table, search Search) (hits []hit, losses []*Loss) {
	t.Helper()
	var out bytes.Buffer
	search.OnLoss, search.OnOrphan = func(l *Loss) { losses = append(losses, l) }, func(string) {}
	if err := findAsJSON(t.Context(), &out, tb, search); len(losses) == 0 {
		require.NoError(t, err, search.Where)
	} else {
		require.Equal(t, []fault.DoubtKind{fault.Incomplete}, doubtKinds(err), search.Where)
	}
	return decodeAll[hit](t, lines(&out)), losses
}

func doubtKinds(err error) (kinds []fault.DoubtKind) {
	for _, doubt := range fault.DoubtsIn(err) {
		kinds = append(kinds, doubt.Kind)
	}
	return kinds
}

func find(t *testing.T, tb *table.Table, where ...string) []hit {
	t.Helper()
	hits, losses := tryFind(t, tb, Search{Request: filter.Request{Where: where}})
	require.Empty(t, losses)
	return hits
}

func ofKind(hits []hit, kind string) []hit {
	return slices.DeleteFunc(slices.Clone(hits), func(h hit) bool { return h.Kind != kind })
}

func decodeAll[T any](t *testing.T, lines []string) []T {
	t.Helper()
	values := make([]T, len(lines))
	for i, line := range lines {
		require.NoError(t, json.Unmarshal([]byte(line), &values[i]), line)
	}
	return values
}

func idsOf(t *testing.T, rows []string) (ids []int64) {
	for _, row := range decodeAll[struct{ ID int64 }](t, rows) {
		ids = append(ids, row.ID)
	}
	slices.Sort(ids)
	return ids
}

// liveIDs returns the ids of the rows that hits place in a snapshot.
func liveIDs(t *testing.T, hits []hit, snapshot int64) []int64 {
	var rows []string
	for _, h := range hits {
		if slices.Contains(h.LiveIn, fmt.Sprint(snapshot)) {
			rows = append(rows, `{"id":`+string(h.Row["id"])+`}`)
		}
	}
	return idsOf(t, rows)
}

// checkDiff compares Diff with the difference between all the rows of two snapshots.
func checkDiff(t *testing.T, tb *table.Table, from, to table.Snapshot) {
	t.Helper()
	want := map[string]int{}
	for sign, snapshot := range map[int]table.Snapshot{-1: from, 1: to} {
		for _, row := range rowsAt(t, tb, snapshot, Query{}) {
			if want[row] += sign; want[row] == 0 {
				delete(want, row)
			}
		}
	}
	var out bytes.Buffer
	require.NoError(t, diffAsJSON(t.Context(), &out, tb, table.Selection{Snapshot: from}, table.Selection{Snapshot: to}))
	got := map[string]int{}
	for _, line := range lines(&out) {
		change, row, _ := strings.Cut(strings.TrimSuffix(line, "}"), `","row":`)
		got[row] += map[string]int{`{"change":"insert`: 1, `{"change":"delete`: -1}[change]
	}
	require.Equal(t, want, got, "from %d to %d", from.ID, to.ID)
}

func findAsJSON(ctx context.Context, dst io.Writer, tb *table.Table, search Search) error {
	search.OnHit = func(h Hit) error {
		_, err := dst.Write(h.AppendJSON(nil))
		return err
	}
	return Find(ctx, tb, search)
}

func diffAsJSON(ctx context.Context, dst io.Writer, tb *table.Table, from, to table.Selection) error {
	return Diff(ctx, tb, Comparison{From: from, To: to, OnChange: func(c Change) error {
		_, err := dst.Write(c.AppendJSON(nil))
		return err
	}})
}
