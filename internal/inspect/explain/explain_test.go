package explain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

func explain(t *testing.T, tb *testlake.Table, path string) *Report {
	t.Helper()
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	var dialer store.Dialer
	opened, err := table.Open(t.Context(), table.Options{Name: tb.Folder, KMS: keys, Dialer: &dialer})
	require.NoError(t, err)
	defer func() { opened.Close(); _ = dialer.Close() }()
	require.NoError(t, opened.Files().Index().Wait(t.Context()))
	report, err := File(t.Context(), opened, path, task.NoProgress{})
	require.NoError(t, err)
	return report
}

func TestAPlainFileIsCheckedAsVerifyChecksIt(t *testing.T) {
	tb := testlake.Copy(t, "plain")
	victim := tb.Live("data")[0].Location
	assert.Nil(t, explain(t, tb, tb.Path(victim)).Failure)
	require.NoError(t, os.Truncate(tb.Stored(victim), 100))
	failure := explain(t, tb, tb.Path(victim)).Failure
	require.NotNil(t, failure)
	assert.Equal(t, []string{"truncated", "data file"}, []string{failure.Status, failure.Role})
}

func TestAFindingThatBreaksNoLinkIsANote(t *testing.T) {
	tb := testlake.Copy(t, "parquet_basic")
	victim := tb.Live("data")[0].Location
	require.NoError(t, os.WriteFile(tb.Stored(victim), append(testlake.ReadFile(t, tb.Stored(victim)), 0), 0o600))
	report := explain(t, tb, tb.Path(victim))
	assert.Nil(t, report.Failure)
	assert.Contains(t, strings.Join(report.Notes, "\n"), "trailing-bytes")
}

func TestAStrayFileIsNotParsed(t *testing.T) {
	tb := testlake.Copy(t, "plain")
	require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, "notes.avro"), []byte("hello"), 0o600))
	assert.Nil(t, explain(t, tb, "notes.avro").Failure)
}

func TestTheEnvelopeIsTheOneThatWasRead(t *testing.T) {
	tb := testlake.Load(t, "parquet_in_ags1")
	require.Len(t, tb.Live("data"), 2)
	for _, file := range tb.Live("data") {
		chain := explain(t, tb, tb.Path(file.Location)).Chain
		assert.Regexp(t, "^"+file.Envelope+", ", chain[len(chain)-1].Detail)
	}
}
