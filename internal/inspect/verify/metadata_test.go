package verify

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

const strayMetadata = "metadata/stray.metadata.json"

// besideStrayMetadata returns a table with a metadata file that does not say when it was written.
func besideStrayMetadata(t *testing.T, name string) *testlake.Table {
	tb := testlake.Copy(t, name)
	require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, strayMetadata), []byte("{"), 0o600))
	return tb
}

func TestAMetadataFileThatMayBeNewerIsAFinding(t *testing.T) {
	opened := openTable(t, besideStrayMetadata(t, "parquet_basic"), nil)
	var got [][]any
	summary, err := Run(t.Context(), opened, Options{Quick: true}, func(f Finding) error {
		if *f.Path != "expected.json" {
			got = append(got, []any{f.Code, f.Severity, *f.Path})
		}
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, [][]any{{NewerMetadata, Error, strayMetadata}}, got)
	assert.Equal(t, 1, summary.Errors)
}
