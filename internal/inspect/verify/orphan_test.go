package verify

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestOnlyWrittenFilesAtTheirOwnPathsRiskCleanup(t *testing.T) {
	for fixture, want := range map[string][]string{
		"exposed-v1": {"data/mine.avro", "empty", "hello.txt", "notes/deep/née +%2F.txt"},
		"files-v1":   nil,
	} {
		dir := filepath.Join(testlake.Dir(), "..", fixture)
		opened := openTable(t, &testlake.Table{Folder: filepath.Join(dir, "table"), KeyFile: filepath.Join(dir, "keys.json")}, nil)
		var atRisk []string
		summary, err := Run(t.Context(), opened, Options{}, func(finding Finding) error {
			if finding.Code == CleanupRisk {
				atRisk = append(atRisk, *finding.Path)
			}
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, want, atRisk, fixture)
		assert.Zero(t, summary.Errors, fixture)
	}
}
