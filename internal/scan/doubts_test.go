package scan

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
)

// scanAll runs rows, find and diff, and returns how many lines each wrote and what it ended with.
func scanAll(t *testing.T, tb *table.Table) (counts [3]int, doubts [3][]fault.DoubtKind) {
	current, first := table.Selection{Snapshot: tb.History().Snapshots()[0]}, table.Selection{Snapshot: tb.History().Snapshots()[len(tb.History().Snapshots())-1]}
	var out [3]bytes.Buffer
	for i, err := range []error{
		Rows(t.Context(), &out[0], tb, &current, Query{}),
		findAsJSON(t.Context(), &out[1], tb, Search{Request: filter.Request{Where: []string{"id>0"}}, OnLoss: func(*Loss) {}, OnOrphan: func(string) {}}),
		diffAsJSON(t.Context(), &out[2], tb, first, current),
	} {
		counts[i], doubts[i] = len(lines(&out[i])), doubtKinds(err)
		require.Equal(t, err == nil, doubts[i] == nil, err)
	}
	return counts, doubts
}

func twoCommits(t *testing.T) *synthetic {
	s := newSynthetic(t, []string{idAndWord})
	for _, rows := range []string{`[{"id":1}]`, `[{"id":2}]`} {
		s.add(0, nil, s.words(rows))
		s.commit()
	}
	return s
}

func TestAnAnswerInDoubtIsWrittenAndThenFails(t *testing.T) {
	folder := twoCommits(t).open().Files().Folder().URI("")
	require.NoError(t, os.WriteFile(filepath.Join(folder, "metadata/stray.metadata.json"), nil, 0o600))
	tb := openWith(t, table.Options{Name: folder}, "")
	counts, doubts := scanAll(t, tb)
	newer := []fault.DoubtKind{fault.NewerMetadata}
	assert.Equal(t, [3]int{2, 2, 1}, counts)
	// The stray file cannot be read, so find cannot know all snapshots either.
	assert.Equal(t, [3][]fault.DoubtKind{newer, {fault.Incomplete, fault.NewerMetadata}, newer}, doubts)
	for _, limit := range []int64{0, 1} {
		_, err := tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Limit: &limit})
		assert.Equal(t, newer, doubtKinds(err))
	}
	assert.Equal(t, newer, doubtKinds(Rows(t.Context(), new(bytes.Buffer), tb, nil, Query{})))

	tb = openWith(t, table.Options{Name: folder, Accept: newer}, "")
	_, doubts = scanAll(t, tb)
	assert.Equal(t, [3][]fault.DoubtKind{nil, {fault.Incomplete}, nil}, doubts)
}

func TestACutListShowsNoRowThatItMayHaveDeleted(t *testing.T) {
	incomplete := []fault.DoubtKind{fault.Incomplete}
	for deleteFiles, wantRows := range map[string]int{"0": 2, "1": 0} {
		s := twoCommits(t)
		s.snapshots[1]["summary"] = object{"total-data-files": "3", "added-data-files": "2", "total-delete-files": deleteFiles}
		counts, doubts := scanAll(t, s.open())
		assert.Equal(t, [3]int{wantRows, 2, 0}, counts)
		for _, kinds := range doubts {
			assert.Equal(t, incomplete, kinds)
		}
	}
}

func TestOnlyFindNeedsTheWholeHistory(t *testing.T) {
	s := twoCommits(t)
	s.store("metadata/v%d.metadata.json", []byte(`{"format-version":2,"snapsh`))
	tb := s.open()
	counts, doubts := scanAll(t, tb)
	assert.Equal(t, [3]int{2, 2, 1}, counts)
	assert.Equal(t, [3][]fault.DoubtKind{nil, {fault.Incomplete}, nil}, doubts)
	assert.ErrorContains(t, tb.History().Doubt(), "v7.metadata.json")
}

func TestFindNamesAFolderThatItCannotList(t *testing.T) {
	s := twoCommits(t)
	data := filepath.Join(s.dir, "data")
	require.NoError(t, os.Rename(data, filepath.Join(s.dir, "_icefs")))
	require.NoError(t, os.Symlink("_icefs", data))
	hits, losses := tryFind(t, s.open(), Search{Request: filter.Request{Where: []string{"id>0"}}})
	assert.Len(t, hits, 2)
	require.Len(t, losses, 1)
	assert.Equal(t, "data/", losses[0].Path)
}

func TestTextIsSearchedAcrossWrites(t *testing.T) {
	s := newSynthetic(t, []string{idAndWord})
	s.commit()
	scanner, err := newScanner(t.Context(), s.open())
	require.NoError(t, err)
	defer scanner.close()
	f, err := filter.ForHistory(filter.Request{Where: []string{`word='São "😀"'`}}, scanner.model)
	require.NoError(t, err)
	for text, want := range map[string]bool{`a São "😀" b`: true, `"São ""😀"""`: true, `"S\u00e3o \"\ud83d\ude00\""`: true, `São "😁"`: false} {
		search, check := f.NewTextSearch(), new(textCheck)
		for _, b := range []byte(strings.Repeat("é", 40) + text) {
			_, _ = search.Write([]byte{b})
			_, _ = check.Write([]byte{b})
		}
		assert.Equal(t, want, len(search.Found()) > 0, text)
		assert.Equal(t, !want, search.RulesOut(), text)
		assert.False(t, check.failed || len(check.rest) > 0, text)
	}
}
