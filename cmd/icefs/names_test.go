package main

import (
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

// gridColumn returns a column of a grid without spaces in the cells before it.
func gridColumn(grid string, column int) (cells []string) {
	for _, line := range strings.Split(strings.TrimSpace(grid), "\n")[1:] {
		cells = append(cells, strings.Fields(line)[column])
	}
	return cells
}

func TestATimeFromLogSelectsItsSnapshot(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	log := runIcefs(t, 0, tableArgs("log", tb)...).stdout
	ids := gridColumn(log, 0)
	require.Greater(t, len(ids), 2)
	for i, at := range gridColumn(log, 1) {
		p := newIcefs(t, tableArgs("info", tb, "--json", "--as-of", at)...)
		p.Env = append(p.Env, "TZ=Asia/Kolkata")
		assert.Contains(t, p.finish(0).stdout, `"snapshot_id":"`+ids[i]+`","columns"`)
	}
}

func TestLogReadsOnlyTheNewestSnapshots(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "history")
	all := loggedSnapshots(t, tb)
	assert.Equal(t, all[:2], loggedSnapshots(t, tb, "-n", "2"))
	assert.Equal(t, all, loggedSnapshots(t, tb, "-n", "999"))
	runIcefs(t, exitUsage, tableArgs("log", tb, "-n", "0")...)

	require.NoError(t, os.Remove(tb.Stored(fileAddedBy(t, tb, 0, "manifest-list").Location)))
	assert.Contains(t, runIcefs(t, 0, tableArgs("log", tb, "-n", "1", "--deep")...).stderr, "1 snapshot; 0 cannot be read")
	require.NoError(t, os.Remove(tb.Stored(tb.Live("data")[0].Location)))
	said := runIcefs(t, 0, tableArgs("log", tb, "-n", "1", "-q")...).stderr
	assert.Contains(t, said, "leave out -n")
	assert.NotContains(t, said, "No snapshot is whole")
}

func TestAHealthyTableGetsNoAdvice(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	for _, command := range []string{"log", "ls", "verify"} {
		loud, silent := runIcefs(t, 0, tableArgs(command, tb)...), runIcefs(t, 0, tableArgs(command, tb, "-q")...)
		assert.NotContains(t, loud.stderr, "Next:")
		assert.Equal(t, loud.stdout, silent.stdout)
		assert.Empty(t, silent.stderr)
	}
	assert.Contains(t, runIcefs(t, exitKey, "-q", "verify", tb.Folder).stderr, "--key-file")
}

func TestKeyFilesAddUp(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	other, clash := filepath.Join(t.TempDir(), "other.json"), filepath.Join(t.TempDir(), "clash.json")
	runIcefs(t, 0, "keygen", "--key-id", "other", other)
	runIcefs(t, 0, "keygen", "--key-id", testlake.MasterKeyID, clash)
	same := writeTestFile(t, filepath.Join(t.TempDir(), "same.json"), testlake.ReadFile(t, tb.KeyFile))
	runIcefs(t, 0, tableArgs("verify", tb, "--key-file", same, "--key-file", other)...)
	assert.Contains(t, runIcefs(t, exitKey, tableArgs("verify", tb, "--key-file", clash)...).stderr, clash+" and "+tb.KeyFile+" have different keys")
	mountDaemon(t, tb.Folder, slices.Concat([]string{"--key-file", other}, tb.Flags(), []string{"--key-file", other})...).assertFiles(tb, tb.Files...)
}

func TestTheNamesOfAWarehouseAreTables(t *testing.T) {
	t.Parallel()
	folder, tb := mixedWarehouse(t)
	names := gridColumn(runIcefs(t, 0, "info", "-r", folder).stdout, 0)
	assert.Equal(t, []string{folder + "/db/a", folder + "/db/b", folder + "/db/locked", folder + "/plain"}, names)
	for kind, start := range fakeCatalogs {
		fake := start(t, tb.Expected.CurrentMetadata)
		flags := catalogFlags(kind, fake.Properties, tb.Flags()...)
		names := gridColumn(runIcefs(t, 0, append([]string{"info", "-r", "*"}, flags...)...).stdout, 0)
		require.NotEmpty(t, names)
		assert.Contains(t, runIcefs(t, 0, append([]string{"log", names[0]}, flags...)...).stdout, fmt.Sprint(tb.Current.ID))
	}
}

func TestEachCommandGoesOnPastAFailingTable(t *testing.T) {
	t.Parallel()
	folder, tb := mixedWarehouse(t)
	run := func(command string, more ...string) icefsResult {
		result := runIcefs(t, exitFailed, append([]string{command, "-r", folder, "--key-file", tb.KeyFile}, more...)...)
		assert.Contains(t, result.stderr, "1 of 4 tables failed (db/locked)")
		return result
	}
	type line struct{ Table string }
	for _, command := range []string{"ls", "log"} {
		assert.Equal(t, []line{{"db/a"}, {"db/b"}, {"plain"}}, slices.Compact(parseJSONLines[line](t, run(command, "--json").stdout)))
		assert.Contains(t, run(command).stdout, "\n"+folder+"/db/b:\n")
	}
	assert.Contains(t, run("repair").stdout, "\n"+folder+"/db/b:\n")

	for _, path := range []string{"db/a", "db/b"} { // only a folder of vN files takes commits
		require.NoError(t, os.RemoveAll(filepath.Join(folder, path)))
		runIcefs(t, 0, tableArgs("encrypt", tb, filepath.Join(folder, path), "--key-id", testlake.MasterKeyID)...)
	}
	next := filepath.Join(t.TempDir(), "next.json")
	runIcefs(t, 0, "keygen", "--key-id", "next", next)
	rekeyed := run("rekey", "--to-key-id", "next", "--key-file", next, "--apply")
	assert.Contains(t, rekeyed.stderr, "/plain is passed over")
	assert.Len(t, strings.Fields(rekeyed.stdout), 2)
	for _, path := range []string{"db/a", "db/b"} {
		runIcefs(t, 0, "verify", filepath.Join(folder, path), "--key-file", next)
	}
}

func TestInfoShowsPropertiesAndFormerNames(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "plain")
	document := tb.ReadMetadata(t)
	document["properties"] = map[string]any{"comment": "red\x1b[31m", "s3.secret-access-key": "hunter2"}
	before := map[string]any{"type": "struct", "schema-id": 0, "fields": []any{map[string]any{"id": 1, "name": "number", "type": "long", "required": true}}}
	now := document["schemas"].([]any)[0].(map[string]any)
	now["schema-id"] = 1
	document["schemas"], document["current-schema-id"] = []any{before, now}, 1
	tb.WriteMetadata(t, document)
	shown, asJSON := runIcefs(t, 0, tableArgs("info", tb)...).stdout, runIcefs(t, 0, tableArgs("info", tb, "--json")...).stdout
	assert.Regexp(t, `(?s)FORMERLY\n +1 +id +long +\w+ +number\n.*\ncomment +red`, shown)
	assert.Contains(t, asJSON, `"former_names":["number"]`)
	assert.Contains(t, asJSON, `"s3.secret-access-key":"(hidden)"`)
	assert.NotContains(t, shown+asJSON, "hunter2")
	assert.NotContains(t, shown+asJSON, "\x1b")
}
