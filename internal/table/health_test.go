package table

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSnapshotThatNamesNoManifestsIsNotEmpty(t *testing.T) {
	table, err := openMetadata(t, Options{}, `"snapshots":[{"snapshot-id":1},{"snapshot-id":2,"manifests":[]}]`)
	require.NoError(t, err)
	tallies, err := table.Tally(t.Context(), func(string) bool { return false })
	require.NoError(t, err)
	assert.Equal(t, map[int64]Tally{1: {Whole: false}, 2: {Whole: true}}, tallies)
}
