package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// A loggedSnapshot decodes only if its id is a string.
type loggedSnapshot struct {
	ID                int64 `json:"snapshot_id,string"`
	Operation, Status string
	Refs              []string
	Current, Expired  bool
}

func loggedSnapshots(t *testing.T, tb *testlake.Table, flags ...string) []loggedSnapshot {
	t.Helper()
	return parseJSONLines[loggedSnapshot](t, runIcefs(t, 0, tableArgs("log", tb, append(flags, "--json")...)...).stdout)
}

// fileAddedBy returns a file of a kind that the i-th retained snapshot has, and the one before lacks.
func fileAddedBy(t *testing.T, tb *testlake.Table, i int, kind string) testlake.File {
	t.Helper()
	at := slices.IndexFunc(tb.Files, func(f testlake.File) bool {
		return f.Kind == kind && slices.Contains(tb.Snapshots[i].Files, f.Location) && (i == 0 || !slices.Contains(tb.Snapshots[i-1].Files, f.Location))
	})
	require.NotEqual(t, -1, at)
	return tb.Files[at]
}

func TestLogListsWhatJavaCommitted(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		tb := testlake.Load(t, name)
		var want []loggedSnapshot
		for _, s := range slices.Backward(tb.Snapshots) {
			want = append(want, loggedSnapshot{s.ID, s.Operation, "ok", append([]string{}, slices.Sorted(slices.Values(s.Refs))...), s.ID == tb.Current.ID, false})
		}
		assert.Equal(t, want, loggedSnapshots(t, tb, "--deep"), name)
	}
}

func TestLogFindsTheCommitThatBrokeIt(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	statuses := func(flags ...string) (all []string) {
		for _, s := range loggedSnapshots(t, tb, flags...) {
			all = append(all, s.Status)
		}
		return all
	}
	file := fileAddedBy(t, tb, 1, "data")
	testlake.Flip(t, tb.Stored(file.Location), 100)
	assert.Equal(t, []string{"ok", "ok", "ok"}, statuses())
	assert.Contains(t, runIcefs(t, 0, tableArgs("log", tb)...).stderr, "The data was not read")
	assert.Equal(t, []string{"corrupt", "corrupt", "ok"}, statuses("--deep"))

	require.NoError(t, os.Remove(tb.Stored(file.Location)))
	result := runIcefs(t, 0, tableArgs("log", tb)...)
	assert.Equal(t, 2, strings.Count(result.stdout, "missing: "+tb.Path(file.Location)))
	assert.Contains(t, result.stderr, fmt.Sprint("Broken since snapshot ", tb.Snapshots[1].ID))
	assert.Contains(t, result.stderr, fmt.Sprint("The last good snapshot is ", tb.Snapshots[0].ID))

	require.NoError(t, os.Remove(tb.Stored(fileAddedBy(t, tb, 0, "manifest").Location)))
	assert.Contains(t, runIcefs(t, 0, tableArgs("log", tb)...).stderr, "No snapshot is whole")
}

func TestLogWhenOnlyThePastIsDamaged(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	testlake.Flip(t, tb.Stored(fileAddedBy(t, tb, 1, "manifest-list").Location), 100)
	said := runIcefs(t, 0, tableArgs("log", tb)...).stderr
	assert.Contains(t, said, "The current snapshot can be read")
	assert.NotContains(t, said, "Broken since")
}

func TestLogChecksPlainFiles(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "plain")
	victim := tb.Stored(tb.Live("data")[0].Location)
	testlake.Flip(t, victim, 100)
	assert.Equal(t, "corrupt", loggedSnapshots(t, tb, "--deep")[0].Status)
	require.NoError(t, os.Truncate(victim, 100))
	assert.Equal(t, "truncated", loggedSnapshots(t, tb)[0].Status)
}

func TestLogDoesNotCallWhatIsOutOfReachBroken(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	said := runIcefs(t, 0, "log", tb.Folder, "--key-file", tb.KeyFile).stderr
	assert.Contains(t, said, "They may be sound")
	assert.NotContains(t, said, "last good snapshot")
}

func TestLogMarksPlaintextSnapshots(t *testing.T) {
	t.Parallel()
	assert.Equal(t, 2, strings.Count(runIcefs(t, 0, tableArgs("log", testlake.Load(t, "upgraded"))...).stdout, "not encrypted"))
	assert.NotContains(t, runIcefs(t, 0, tableArgs("log", testlake.Load(t, "plain"))...).stdout, "not encrypted")
}

func TestSuggestedCommandsRun(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_rich")
	testlake.Flip(t, tb.Stored(tb.Live("data")[0].Location), 100)
	const folder = "-it's $(a) \n table"
	require.NoError(t, os.Rename(tb.Folder, filepath.Join(tb.Lake, folder)))
	p := newIcefs(t, "log", "--deep", "--key-file", "keys.json", "--", folder)
	p.Dir = tb.Lake
	result := p.finish(0)
	for _, code := range []int{1, 0} { // explain, and log again
		_, next, found := strings.Cut(result.stderr, "\nNext: ")
		require.True(t, found, result.stderr)
		next, _, _ = strings.Cut(next, "\n")
		result = runInBash(t, code, tb.Lake, next)
		assert.Contains(t, result.stdout, tb.Path(tb.Live("data")[0].Location))
	}
}

// It replaces os.Stderr, so it cannot run in parallel.
func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	shown := func(open func() (reader, writer *os.File, err error)) string {
		reader, writer, err := open()
		if err != nil && os.Getenv("CI") != "true" {
			t.Skip(err)
		}
		require.NoError(t, err)
		defer func(stderr *os.File) { os.Stderr, _ = stderr, reader.Close() }(os.Stderr)
		os.Stderr = writer
		bar := newProgress("hashing", true)
		bar.showAt = time.Time{}
		bar.Expect(100)
		bar.Advance(50)
		bar.Close()
		require.NoError(t, writer.Close())
		data, _ := io.ReadAll(reader) // a terminal ends with EIO
		return string(data)
	}
	assert.Empty(t, shown(os.Pipe))
	assert.Contains(t, shown(pty.Open), "hashing")
}
