package verify

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestDoubtsAboutTheMetadataFileAreFindings(t *testing.T) {
	opened := openTable(t, testlake.Load(t, "parquet_basic"), nil)
	opened.Mismatch, opened.Source.PassedOver = errors.New("its hash differs"), []string{"metadata/v9.metadata.json"}
	var got [][]any
	summary, err := Run(t.Context(), opened, Options{Quick: true}, func(f Finding) error {
		if *f.Path != "expected.json" {
			got = append(got, []any{f.Code, f.Severity, *f.Path})
		}
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, [][]any{{MetadataMismatch, Error, opened.Source.Name}, {NewerMetadata, Error, "metadata/v9.metadata.json"}}, got)
	assert.Equal(t, 2, summary.Errors)
}
