package table

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
)

func TestSnapshotThatNamesNoManifestsIsNotEmpty(t *testing.T) {
	path := filepath.Join(t.TempDir(), "v1.metadata.json")
	const text = `{"format-version":1,"location":"/t","snapshots":[{"snapshot-id":1},{"snapshot-id":2,"manifests":[]}]}`
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	dialer := &store.Dialer{}
	defer func() { _ = dialer.Close() }()
	table, err := Open(t.Context(), Options{Name: path, Dialer: dialer})
	require.NoError(t, err)
	defer table.Close()
	tallies, err := table.Tally(t.Context(), func(string) bool { return false })
	require.NoError(t, err)
	assert.Equal(t, map[int64]Tally{1: {Whole: false}, 2: {Whole: true}}, tallies)
}
