package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestAsOfStandsForASnapshot(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	ms, err := tb.ReadMetadata(t)["snapshot-log"].([]any)[1].(map[string]any)["timestamp-ms"].(json.Number).Int64()
	require.NoError(t, err)
	tokyo, id := time.UnixMilli(ms).In(time.FixedZone("", 9*3600)).Format(time.RFC3339Nano), fmt.Sprint(tb.Snapshots[1].ID)

	listed := runIcefs(t, 0, tableArgs("ls", tb, "--as-of", tokyo)...)
	assert.Equal(t, runIcefs(t, 0, tableArgs("ls", tb, "--snapshot", id)...).stdout, listed.stdout)
	assert.Contains(t, listed.stderr, "using snapshot "+id)

	copied := filepath.Join(t.TempDir(), "copy")
	runIcefs(t, 0, tableArgs("export", tb, copied, "--as-of", tokyo)...)
	assert.Equal(t, []loggedSnapshot{{tb.Snapshots[1].ID, "append", "ok", []string{"main"}, true, false}},
		parseJSONLines[loggedSnapshot](t, runIcefs(t, 0, "log", copied, "--json").stdout))

	assert.Contains(t, runIcefs(t, exitFailed, tableArgs("verify", tb, "--as-of", "2001-01-01")...).stderr, "log begins at")
	assert.Contains(t, runIcefs(t, exitUsage, tableArgs("verify", tb, "--as-of", "noon")...).stderr, "write a time such as")
	runIcefs(t, exitUsage, tableArgs("verify", tb, "--as-of", tokyo, "--snapshot", id)...)
}

func TestLogMarksRolledBackAndStagedCommits(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	log := document["snapshot-log"].([]any)
	document["snapshot-log"], document["current-snapshot-id"] = []any{log[0], log[1], log[0]}, tb.Snapshots[0].ID
	delete(document, "refs")
	tb.WriteMetadata(t, document)
	type marks struct {
		Staged     bool
		RolledBack bool `json:"rolled_back"`
	}
	assert.Equal(t, []marks{{Staged: true}, {RolledBack: true}, {}}, parseJSONLines[marks](t, runIcefs(t, 0, tableArgs("log", tb, "--json")...).stdout))
	assert.Regexp(t, `(?s)\(staged\).*\(rolled back\).* main `, runIcefs(t, 0, tableArgs("log", tb)...).stdout)

	for _, name := range []string{"orders", "expired", "rtas"} { // a branch, a published audit, gaps and REPLACE TABLE
		assert.NotRegexp(t, "staged|rolled back", runIcefs(t, 0, onSparkTable("log", "sales.db/"+name)...).stdout, name)
	}
}
