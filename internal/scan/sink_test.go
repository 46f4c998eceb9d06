package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// fewRows is a Part so small that every batch is split among several.
type fewRows struct{ rows []string }

func (p *fewRows) Full() bool { return len(p.rows) == 7 }

func (p *fewRows) Add(b Batch) (added int, _ error) {
	for ; added < len(b.Rows) && !p.Full(); added++ {
		i := b.Rows[added]
		id, rowID, sequence := b.Root.Children[0].Ints[i], b.Root.Children[1].Ints[i], b.Root.Children[2].Ints[i]
		p.rows = append(p.rows, fmt.Sprintf(`{"id":%d,"_file":%q,"_pos":%d,"_row_id":%d,"_last_updated_sequence_number":%d}`,
			id, b.File.Location, b.Position(i), rowID, sequence))
	}
	return added, nil
}

func TestChosenFilesAreReadWithTheirDeletes(t *testing.T) {
	lake := testlake.Load(t, "deletes")
	tb := openLake(t, lake)
	chosen, err := tb.History().Selected()
	require.NoError(t, err)
	all, err := tryRows(t, tb, chosen, Query{Columns: []string{"id"}, Lineage: true})
	require.NoError(t, err)

	s, err := Open(t.Context(), tb, &chosen, Query{Columns: []string{"id"}, RowIDs: true})
	require.NoError(t, err)
	defer s.Close()
	var got []string
	sink := Sink[*fewRows]{New: func() *fewRows { return &fewRows{} }, Use: func(part *fewRows, rows int) error {
		got = append(got, part.rows[:rows]...)
		return nil
	}}
	thinned := 0
	for f, err := range s.Files(t.Context()) {
		require.NoError(t, err)
		before := len(got)
		require.NoError(t, ReadFiles(t.Context(), s, []DataFile{f}, sink))
		if int64(len(got)-before) < f.Rows() {
			thinned++
			require.NotEmpty(t, f.Deletes, f.Path)
		}
		for _, d := range f.Deletes {
			assert.Contains(t, lake.Current.Files, d.Location)
		}
	}
	assert.Positive(t, thinned)
	assert.Equal(t, all, got)
	assert.Equal(t, lake.Current.IDSHA256, testlake.IDDigest(idsOf(t, got)))
}

func TestALinesCellsAreItsMembers(t *testing.T) {
	tb := openLake(t, testlake.Load(t, "parquet_rich"))
	chosen, err := tb.History().Selected()
	require.NoError(t, err)
	lines := 0
	require.NoError(t, Lines(t.Context(), tb, &chosen, Query{Limit: new(int64(500))}, func(line Line) error {
		var members []string
		for _, c := range line.Cells {
			members = append(members, fmt.Sprintf("%q:%s", c.Column, c.JSON))
		}
		assert.Equal(t, string(line.JSON), "{"+strings.Join(members, ",")+"}")
		lines++
		return nil
	}))
	assert.Equal(t, 500, lines)
}
