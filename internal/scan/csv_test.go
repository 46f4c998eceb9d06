package scan

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table"
)

func TestCSVKeepsTextAsText(t *testing.T) {
	t.Parallel()
	s := newSynthetic(t, []string{`{"id":1,"name":"=n","type":"long"},{"id":2,"name":"note","type":"string"},{"id":3,"name":"day","type":"date"},
		{"id":4,"name":"tags","type":{"type":"list","element-id":5,"element":"string"}}`})
	s.add(0, nil, s.parquet(`[{"=n":-1,"note":"","day":1,"tags":["a"]},{},{"note":"a \"b\",\nc"},{"note":"-1.5"},{"note":" =1"},{"note":"-1+2"},{"note":"@a"}]`,
		stored(1, "=n", arrow.PrimitiveTypes.Int64), stored(2, "note", arrow.BinaryTypes.String), stored(3, "day", arrow.FixedWidthTypes.Date32),
		stored(4, "tags", arrow.ListOfField(stored(5, "element", arrow.BinaryTypes.String)))))
	s.commit()
	tb := s.open()
	scan, err := Open(t.Context(), tb, &table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Limit: new(int64(5))})
	require.NoError(t, err)
	defer scan.Close()
	var out strings.Builder
	counts, err := CSV(t.Context(), &out, scan)
	require.NoError(t, err)
	want := []string{`"'=n",note,day,tags`, `-1,"",1970-01-02,"[""a""]"`, `,,,`, ",\"a \"\"b\"\",\nc\",,", `,-1.5,,`, `,"' =1",,`, ``}
	assert.Equal(t, want, strings.Split(out.String(), "\r\n"))
	assert.Equal(t, CSVCounts{Rows: 5, Formulas: 2}, counts)
	for _, text := range []string{"-1+2", "@a", "+1", "\tx", "＝1"} {
		assert.True(t, isFormula([]byte(text)), text)
	}
}

func TestDiffWhereShowsTheHalvesThatMatch(t *testing.T) {
	t.Parallel()
	s := newSynthetic(t, []string{`{"id":1,"name":"id","type":"long"},{"id":2,"name":"n","type":"long"}`})
	id, n := stored(1, "id", arrow.PrimitiveTypes.Int64), stored(2, "n", arrow.PrimitiveTypes.Int64)
	s.add(0, nil, s.parquet(`[{"id":1,"n":1},{"id":2,"n":1}]`, id, n))
	s.commit()
	s.add(0, nil, s.parquet(`[{"id":1,"n":2},{"id":3,"n":1}]`, id, n))
	s.add(0, nil, s.equalityDeletes(`[{"id":1}]`, []int{1}, id))
	s.commit()
	tb := s.open()
	snapshots := tb.History().Snapshots()
	for where, want := range map[string][]string{
		"id=1": {`delete {"id":1,"n":1}`, `insert {"id":1,"n":2}`}, "n=1": {`delete {"id":1,"n":1}`, `insert {"id":3,"n":1}`}, "id=2": nil,
	} {
		var got []string
		require.NoError(t, Diff(t.Context(), tb, Comparison{
			From: table.Selection{Snapshot: snapshots[1]}, To: table.Selection{Snapshot: snapshots[0]}, Where: []string{where},
			OnChange: func(c Change) error { got = append(got, c.Verb()+" "+string(c.JSON)); return nil },
		}))
		assert.Equal(t, want, got, where)
	}
}
