package tree

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"icefs/cache"
	"icefs/internal/base/metrics"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
	"icefs/metaindex"
)

func treeOf(t *testing.T, tb *testlake.Table) *Tree {
	t.Helper()
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	dialer := &store.Dialer{}
	opened, err := table.Open(t.Context(), table.Options{Name: tb.Folder, KMS: keys, Dialer: dialer})
	require.NoError(t, err)
	tree := New(opened, Options{Cache: cache.New(1 << 20), Metrics: metrics.New(), Location: "/mnt"})
	t.Cleanup(func() {
		tree.Table().Close()
		_ = dialer.Close()
	})
	return tree
}

func readWhole(t *testing.T, tree *Tree, path string) ([]byte, error) {
	handle, err := tree.Open(t.Context(), path)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	var data bytes.Buffer
	err = vfs.Copy(t.Context(), &data, handle)
	return data.Bytes(), err
}

func TestManyRefreshesLeaveNothingBehind(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	const first, last = 4, 40
	tb := testlake.Copy(t, "parquet_basic")
	tree, metadata := treeOf(t, tb), testlake.ReadFile(t, tb.Metadata)
	plainName := func(version int) string { return fmt.Sprintf(".icefs/table/metadata/v%d.metadata.json", version) }
	var indexes []weak.Pointer[metaindex.Index]
	var descriptors []int
	for version := first; version <= last; version++ {
		indexes = append(indexes, weak.Make(tree.Table().Files().Index()))
		for _, step := range []struct {
			content []byte
			changes bool
		}{{metadata[:100], false}, {metadata, true}} {
			require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, fmt.Sprintf("metadata/v%d.metadata.json", version)), step.content, 0o600))
			changed, err := tree.Refresh(t.Context())
			require.Equal(t, step.changes, changed, err)
			require.Equal(t, len(step.content) < len(metadata), err != nil, err)
		}
		changed, err := tree.Refresh(t.Context())
		require.False(t, changed, err)
		for _, path := range []string{plainName(version), tb.Path(tb.Live("data")[0].Location)} {
			_, err := readWhole(t, tree, path)
			require.NoError(t, err)
		}
		open, _ := os.ReadDir("/dev/fd")
		descriptors = append(descriptors, len(open))
	}
	assert.LessOrEqual(t, descriptors[len(descriptors)-1], descriptors[0])
	runtime.GC()
	for i, index := range indexes {
		assert.True(t, index.Value() == nil, "index %d is still in memory", i)
	}
	_, err := readWhole(t, tree, plainName(last-keptMetadata))
	assert.NoError(t, err)
	_, err = tree.Stat(t.Context(), plainName(last-keptMetadata-1))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
