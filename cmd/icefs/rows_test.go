package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestRowsOnATerminalInAPipeAndInAMount(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "deletes")
	piped := runIcefs(t, 0, tableArgs("rows", tb)...).stdout
	require.EqualValues(t, tb.Current.RowCount, strings.Count(piped, "\n"))
	m := mountTable(t, tb)
	assert.Equal(t, piped, string(m.read(".icefs/rows/current.jsonl")))
	assert.EqualValues(t, tb.Snapshots[0].RowCount, strings.Count(string(m.read(fmt.Sprintf(".icefs/rows/%d.jsonl", tb.Snapshots[0].ID))), "\n"))

	first := parseJSONLines[struct{ ID int64 }](t, piped)[0].ID
	shown := icefsOnTerminal(t, 0, tableArgs("rows", tb, "--limit", "1", "--columns", "id")...)
	assert.Regexp(t, fmt.Sprintf(`(?m)^%d\r?$`, first), shown.stdout)
	assert.Contains(t, runIcefs(t, exitUsage, tableArgs("rows", tb, "--where", "zon=north")...).stderr, `"zone"`)
}

func TestAnIncompleteAnswerNeverExitsWithZero(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	victim := addedByCurrent(t, tb, "data")
	require.NoError(t, os.Remove(tb.Stored(victim.Location)))
	for _, command := range [][]string{{"rows"}, {"rows", "--salvage"}, {"find", "id>0"}, {"diff", fmt.Sprint(tb.Snapshots[0].ID)}} {
		assert.Contains(t, runIcefs(t, exitFailed, tableArgs(command[0], tb, command[1:]...)...).stderr, tb.Path(victim.Location), command)
	}
	saved := runIcefs(t, exitFailed, tableArgs("rows", tb, "--salvage")...).stdout
	assert.EqualValues(t, tb.Current.RowCount-victim.RecordCount, strings.Count(saved, "\n"))
	assert.Error(t, mountTable(t, tb).readError(".icefs/rows/current.jsonl"))
}

func TestInfoWithAndWithoutAKey(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_rich")
	type description struct {
		Encrypted  bool
		Key        string `json:"master_key_id"`
		Current    int64  `json:"current_snapshot_id,string"`
		Partitions []struct{ Records int64 }
	}
	assert.Equal(t, []description{{true, testlake.MasterKeyID, tb.Current.ID, nil}}, parseJSONLines[description](t, runIcefs(t, 0, "info", tb.Folder, "--json").stdout))
	partitions := parseJSONLines[description](t, runIcefs(t, 0, tableArgs("info", tb, "--json")...).stdout)[0].Partitions
	assert.Greater(t, len(partitions), 1)
	var rows, want int64
	for _, partition := range partitions {
		rows += partition.Records
	}
	for _, file := range tb.Live("data") {
		want += file.RecordCount
	}
	assert.Equal(t, want, rows)
}
