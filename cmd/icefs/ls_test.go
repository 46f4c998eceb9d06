package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

type lsLine struct {
	Path, Location, Kind, Envelope, Status, Reason, SHA256 string

	Size         int64
	StoredSize   int64  `json:"stored_size"`
	StoredSHA256 string `json:"stored_sha256"`
}

// listedByPath runs `ls --json`, and checks that each path comes once and in order.
func listedByPath(t *testing.T, tb *testlake.Table, flags ...string) map[string]lsLine {
	t.Helper()
	files, previous := map[string]lsLine{}, ""
	for _, line := range parseJSONLines[lsLine](t, runIcefs(t, 0, tableArgs("ls", tb, append(flags, "--json")...)...).stdout) {
		require.Less(t, previous, line.Path)
		files[line.Path], previous = line, line.Path
	}
	return files
}

func TestLsHashesWhatJavaRead(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		tb := testlake.Load(t, name)
		listed := listedByPath(t, tb, "--hash")
		for _, file := range tb.Files {
			path, hash := tb.Path(file.Location), file.PlaintextSHA256
			if file.Envelope == "parquet" { // Java has no one plaintext for it
				if hash = listed[path].SHA256; name == "parquet_basic" {
					hash = testlake.SHA256([]byte(runIcefs(t, 0, tableArgs("cat", tb, path)...).stdout))
				}
			}
			stored := testlake.SHA256(testlake.ReadFile(t, tb.Stored(file.Location)))
			assert.Equal(t, lsLine{path, file.Location, file.Kind, file.Envelope, "ok", "", hash, file.Size(), file.StoredSize, stored}, listed[path])
		}
	}
}

func TestLsTellsACutPlainFileFromAShorterWholeOne(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "plain")
	location := tb.Live("data")[0].Location
	content := testlake.ReadFile(t, tb.Stored(location))
	for want, left := range map[string][]byte{"truncated": content[:100], "ok": content[100:]} {
		writeTestFile(t, tb.Stored(location), string(left))
		assert.Equal(t, want, listedByPath(t, tb)[tb.Path(location)].Status)
	}
}

func TestLsDoesNotCallWhatItCannotOpenTruncated(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	location := tb.Live("data")[0].Location
	require.NoError(t, os.Remove(tb.Stored(location)))
	require.NoError(t, syscall.Mkfifo(tb.Stored(location), 0o600))
	assert.Equal(t, "unreadable", listedByPath(t, tb)[tb.Path(location)].Status)
}

func TestDamagedNewestMetadataPointsToAnEarlierFile(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	require.NoError(t, os.Truncate(tb.Metadata, 100))
	assert.Contains(t, runIcefs(t, 3, tableArgs("ls", tb)...).stderr, "the metadata file before it is sound")
}

func TestLsHashesADamagedFileAsStored(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	location := tb.Live("data")[0].Location
	testlake.Flip(t, tb.Stored(location), 100)
	line := listedByPath(t, tb, "--hash")[tb.Path(location)]
	assert.Equal(t, "corrupt", line.Status)
	assert.Empty(t, line.SHA256)
	assert.Equal(t, testlake.SHA256(testlake.ReadFile(t, tb.Stored(location))), line.StoredSHA256)
}

func TestLsOfOneSnapshot(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"deletes", "parquet_rich"} {
		tb := testlake.Load(t, name)
		for _, s := range tb.Snapshots {
			var locations []string
			for _, line := range listedByPath(t, tb, "--snapshot", slices.Concat(s.Refs, []string{fmt.Sprint(s.ID)})[0]) {
				locations = append(locations, line.Location)
			}
			assert.ElementsMatch(t, s.Files, locations)
		}
	}
}

func TestLsEscapesNamesAndEqualsFilesJSONL(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "history")
	const name = "data/a\x1b[2J\nok"
	writeTestFile(t, filepath.Join(tb.Folder, name), "stray")
	shown := runIcefs(t, 0, tableArgs("ls", tb)...).stdout
	assert.Contains(t, shown, `data/a\x1b[2J\nok`)
	assert.NotContains(t, shown+runIcefs(t, 0, tableArgs("explain", tb, name)...).stdout, "\x1b")
	assert.Contains(t, listedByPath(t, tb), name)
	assert.Equal(t, runIcefs(t, 0, tableArgs("ls", tb, "--json")...).stdout, runIcefs(t, 0, tableArgs("cat", tb, ".icefs/files.jsonl")...).stdout)
}
