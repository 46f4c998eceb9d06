package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// onSparkTable returns a command on a table that Spark wrote, given as its folder or a file in it.
func onSparkTable(command, table string, more ...string) []string {
	spark := filepath.Join(testlake.Dir(), "../spark")
	return append([]string{command, filepath.Join(spark, "warehouse", table), "--key-file", filepath.Join(spark, "keys.json")}, more...)
}

func TestATableThatIsNotEncryptedIsCalledSo(t *testing.T) {
	t.Parallel()
	result := runIcefs(t, 0, onSparkTable("verify", "hr.db/typo")...)
	assert.Regexp(t, `note +not-encrypted .* it has the property`, result.stdout)
	assert.Contains(t, result.stderr, notEncrypted)
	assert.Contains(t, runIcefs(t, 0, onSparkTable("log", "hr.db/typo")...).stderr, notEncrypted)
	for _, name := range []string{"parquet_basic", "empty", "upgraded"} {
		assert.Empty(t, verifyWithNotes(t, anyExit, testlake.Load(t, name)).only("not-encrypted"), name)
	}
}

func TestUnusedKeysOpenWhatExpiryLeft(t *testing.T) {
	t.Parallel()
	const table = "sales.db/forgotten"
	type finding struct {
		Code  string
		Files []string
	}
	found := parseJSONLines[finding](t, runIcefs(t, 0, onSparkTable("verify", table, "--json")...).stdout)
	unused := found[slices.IndexFunc(found, func(f finding) bool { return f.Code == "unused-key" })]
	without := runIcefs(t, 0, onSparkTable("ls", table, "--json")...).stdout
	var keyless []string
	for _, file := range parseJSONLines[struct{ Path, Status string }](t, without) {
		if file.Status == "no-key" {
			keyless = append(keyless, file.Path)
		}
	}
	require.NotEmpty(t, keyless)
	assert.Subset(t, unused.Files, keyless)
	assert.NotContains(t, runIcefs(t, 0, onSparkTable("ls", table, "--json", "--history")...).stdout, "no-key")
	var explained string
	for _, path := range keyless {
		explained += runIcefs(t, 0, onSparkTable("explain", table, path, "--history")...).stdout
	}
	assert.Contains(t, explained, "but the unused key")
}

func TestManyUnusedKeysAreOneFinding(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	keys := document["encryption-keys"].([]any)
	for i := range 20_000 {
		like := keys[i%3].(map[string]any)
		keys = append(keys, map[string]any{"key-id": fmt.Sprint(i), "encrypted-by-id": like["encrypted-by-id"], "encrypted-key-metadata": like["encrypted-key-metadata"]})
	}
	document["encryption-keys"] = keys
	tb.WriteMetadata(t, document)
	writeTestFile(t, filepath.Join(tb.Folder, "metadata/snap-1.avro"), testlake.ReadFile(t, tb.Stored(tb.Live("manifest")[0].Location)))
	found := verifyWithNotes(t, 0, tb).only("unused-key")
	require.Len(t, found, 1)
	assert.Regexp(t, `20,?000 keys .* no file`, found[0].Message)
}

func TestABorrowedKeyIsAWarning(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	assert.Empty(t, verifyTable(t, 0, tb, "--history").only("borrowed-key"))
	editChainOf(t, tb, 0, func(_, listKey map[string]any) { clear(listKey) })
	list := fileAddedBy(t, tb, 0, "manifest-list")
	found := verifyTable(t, 1, tb, "--history", "--strict").only("borrowed-key")
	require.Equal(t, []string{"borrowed-key " + list.Location}, found.brief())
	assert.Contains(t, found[0].Message, tb.Path(tb.Expected.MetadataFiles[len(tb.Expected.MetadataFiles)-2]))
	assert.Contains(t, runIcefs(t, 0, tableArgs("explain", tb, list.Location, "--history")...).stdout, "borrowed-key")
	assert.Contains(t, runIcefs(t, 0, tableArgs("log", tb, "--history")...).stderr, "engines cannot read")
}

func TestAnUnusedKeyStandsInForALostKeyID(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	document["snapshots"].([]any)[0].(map[string]any)["key-id"] = "lost"
	tb.WriteMetadata(t, document)
	require.NotEmpty(t, verifyTable(t, 1, tb).only("no-key"))
	found := verifyTable(t, 0, tb, "--history").only("borrowed-key")
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Message, "the unused key")
}

func TestHistoryReadsFailedCommits(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	before := tb.Stored(tb.Expected.MetadataFiles[len(tb.Expected.MetadataFiles)-2])
	on := func(command string, more ...string) []string {
		return slices.Concat([]string{command, before}, more, tb.Flags())
	}
	data := fileAddedBy(t, tb, len(tb.Snapshots)-1, "data")
	runIcefs(t, 1, on("explain", data.Location)...)
	assert.Contains(t, runIcefs(t, 0, on("explain", data.Location, "--history")...).stdout, "a commit that failed or came later")
	assert.Equal(t, 1, strings.Count(runIcefs(t, 0, on("log", "--history")...).stdout, "(uncommitted)"))
	assert.NotContains(t, runIcefs(t, 0, on("verify", "--history")...).stdout, "only expired snapshots")
}

func TestANormalExpiryIsNoDamage(t *testing.T) {
	t.Parallel()
	result := runIcefs(t, 0, onSparkTable("log", "sales.db/expired", "--history")...)
	assert.Contains(t, result.stdout, "cleaned up")
	assert.Contains(t, result.stderr, " 0 cannot be read")
	assert.NotContains(t, result.stderr, "damage begins")
}

func TestAMountpointStandsForItsTable(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	m := mountTable(t, tb)
	for _, name := range []string{m.dir, m.path(tb.Path(tb.Expected.CurrentMetadata))} {
		for _, command := range []string{"log", "verify", "ls"} {
			result := runIcefs(t, 0, command, name, "--key-file", tb.KeyFile)
			assert.NotContains(t, result.stdout, "corrupt")
			assert.Contains(t, result.stderr, "using what is stored, "+tb.Metadata)
		}
	}
}

func TestACopyThatReadsOriginalsSaysSo(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	// The list stands for any keyed file outside the folder: only its location can be edited without a key.
	list, outside := fileAddedBy(t, tb, 0, "manifest-list"), t.TempDir()
	require.NoError(t, os.Rename(tb.Stored(list.Location), filepath.Join(outside, "list.avro")))
	moved, err := json.Marshal(filepath.Join(outside, "list.avro"))
	require.NoError(t, err)
	writeTestFile(t, tb.Metadata, strings.Replace(string(testlake.ReadFile(t, tb.Metadata)), `"`+list.Location+`"`, string(moved), 1))
	assert.Contains(t, runIcefs(t, 0, tableArgs("verify", tb, "--json")...).stderr, "reads the originals under "+outside)
	assert.NotContains(t, runIcefs(t, 0, tableArgs("verify", tb, "--map", outside+"="+outside)...).stderr, "originals")
}
