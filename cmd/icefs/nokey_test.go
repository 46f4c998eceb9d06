package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestACustodianHashesEveryStoredFileWithoutAKey(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "deletes")
	runIcefs(t, exitKey, "ls", tb.Folder)
	type line struct {
		custody
		Path, Envelope, Status string
		SHA256                 *string
		Stored                 string `json:"stored_sha256"`
	}
	began := time.Now().Truncate(time.Second)
	result := runIcefs(t, 0, tableArgs("ls", tb, "--no-key", "--hash", "--json")...) // the key file must not be used
	assert.Contains(t, result.stderr, "without a key the manifests cannot be read")
	lines, encrypted := parseJSONLines[line](t, result.stdout), 0
	require.Len(t, lines, len(runLines(t, tableArgs("ls", tb, "--json")...)))
	for _, l := range lines {
		assert.Equal(t, testlake.SHA256(testlake.ReadFile(t, filepath.Join(tb.Folder, l.Path))), l.Stored, l.Path)
		assert.Equal(t, custody{tb.ReadMetadata(t)["table-uuid"].(string), tb.Metadata, lines[0].ListedAt, buildVersion()}, l.custody)
		if l.Envelope != "none" {
			encrypted++
			assert.Equal(t, []any{"no-key", (*string)(nil)}, []any{l.Status, l.SHA256}, l.Path)
		}
	}
	assert.Greater(t, encrypted, 10)
	assert.False(t, lines[0].ListedAt.Before(began))
	assert.Contains(t, runIcefs(t, 0, "ls", tb.Folder, "--no-key", "--hash").stdout, "# table UUID: "+lines[0].TableUUID+"\n")
	assert.NotContains(t, runIcefs(t, 0, tableArgs("ls", tb, "--hash", "--json")...).stdout, "listed_at")
}

func runLines(t *testing.T, args ...string) []string {
	t.Helper()
	return strings.Split(strings.TrimSuffix(runIcefs(t, 0, args...).stdout, "\n"), "\n")
}

func TestLogWithoutAKeyCallsNothingBroken(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	result := runIcefs(t, 0, "log", tb.Folder, "--no-key", "--key-file", "absent.json")
	assert.Equal(t, len(tb.Snapshots), strings.Count(result.stdout, "not checked"))
	assert.NotContains(t, result.stderr, "Broken")
	runIcefs(t, exitUsage, "log", tb.Folder, "--no-key", "--deep")
}
