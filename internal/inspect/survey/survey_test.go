package survey

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
	"icefs/metaindex"
)

func open(t *testing.T, options table.Options) *table.Table {
	t.Helper()
	options.Dialer = &store.Dialer{}
	t.Cleanup(func() { _ = options.Dialer.Close() })
	opened, err := table.Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(opened.Close)
	return opened
}

func TestSnapshotThatNamesNoManifestsIsNotEmpty(t *testing.T) {
	name := filepath.Join(t.TempDir(), "metadata", "v1.metadata.json")
	require.NoError(t, os.Mkdir(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(`{"format-version":1,"location":"/t","snapshots":[{"snapshot-id":1},{"snapshot-id":2,"manifests":[]}]}`), 0o600))
	opened := open(t, table.Options{Name: name})
	health, err := Take(t.Context(), opened)
	require.NoError(t, err)
	assert.Equal(t, map[int64]Tally{1: {Whole: false}, 2: {Whole: true}}, health.Tallies)
	unsure, err := Needs(t.Context(), opened, opened.History().Snapshots(), func(metaindex.File) {})
	require.NoError(t, err)
	assert.Error(t, unsure)
}

func TestNeedsIsUnsureOnlyIfAListOrManifestIsLost(t *testing.T) {
	for kind, hidesFiles := range map[metaindex.Kind]bool{metaindex.Data: false, metaindex.Manifest: true, metaindex.ManifestList: true} {
		tb := testlake.Copy(t, "parquet_basic")
		keys, err := kms.OpenKeyFile(tb.KeyFile)
		require.NoError(t, err)
		needs := func() (paths []string, lastOfKind string, unsure error) {
			opened := open(t, table.Options{Name: tb.Folder, KMS: keys})
			unsure, err := Needs(t.Context(), opened, opened.History().Snapshots(), func(file metaindex.File) {
				assert.NotContains(t, paths, file.Path)
				paths = append(paths, file.Path)
				if file.Kind == kind {
					lastOfKind = file.Path
				}
			})
			require.NoError(t, err)
			return paths, lastOfKind, unsure
		}
		paths, victim, unsure := needs()
		require.NoError(t, unsure)
		for _, file := range tb.Live("data") {
			assert.Contains(t, paths, tb.Path(file.Location))
		}
		require.NoError(t, os.Remove(filepath.Join(tb.Folder, victim)))
		paths, _, unsure = needs()
		assert.Contains(t, paths, victim)
		assert.Equal(t, hidesFiles, unsure != nil, "%s: %v", kind, unsure)
	}
}
