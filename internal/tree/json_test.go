package tree

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// search reads every file beneath a folder, as grep -r does, and returns how each went.
func search(t *testing.T, tree *Tree, folder string) map[string]error {
	t.Helper()
	nodes, err := tree.List(t.Context(), folder)
	require.NoError(t, err)
	outcomes := map[string]error{}
	for _, listed := range nodes {
		path := join(folder, listed.Name)
		node, err := tree.Stat(t.Context(), path)
		require.NoError(t, err, path)
		require.Equal(t, listed.Type, node.Type, path)
		require.NotContains(t, outcomes, path)
		if node.Type != Dir {
			_, outcomes[path] = readWhole(t, tree, path)
			continue
		}
		for path, err := range search(t, tree, path) {
			require.NotContains(t, outcomes, path)
			outcomes[path] = err
		}
	}
	return outcomes
}

func jsonPath(tb *testlake.Table, file testlake.File) string {
	return ".icefs/json/" + tb.Path(file.Location) + jsonSuffix
}

func TestJSONShowsMissingFilesAndFailsThem(t *testing.T) {
	for _, kind := range []string{"data", "manifest", "manifest-list"} {
		tb := testlake.Copy(t, "parquet_basic")
		lost := tb.Live(kind)[0]
		require.NoError(t, os.Remove(tb.Stored(lost.Location)))
		for path, err := range search(t, treeOf(t, tb), ".icefs/json") {
			if path == jsonPath(tb, lost) {
				assert.ErrorContains(t, err, "is missing")
				assert.NotErrorIs(t, err, fs.ErrNotExist)
				lost.Location = ""
			} else {
				assert.NoError(t, err, path)
			}
		}
		assert.Empty(t, lost.Location, "it is not listed")
	}
}

func TestJSONShowsMissingFolders(t *testing.T) {
	tb := testlake.Copy(t, "parquet_basic")
	require.NoError(t, os.RemoveAll(filepath.Join(tb.Folder, "data")))
	tree := treeOf(t, tb)
	outcomes := search(t, tree, ".icefs/json")
	assert.Len(t, outcomes, len(tb.Files))
	for _, file := range tb.Live("data") {
		assert.ErrorContains(t, outcomes[jsonPath(tb, file)], "is missing")
	}
	for _, path := range []string{"dat", "data/other.parquet.jsonl", tb.Path(tb.Live("data")[0].Location)} {
		_, err := tree.Stat(t.Context(), ".icefs/json/"+path)
		assert.ErrorIs(t, err, fs.ErrNotExist, path)
	}
}

func TestJSONShowsTheFilesOfAManifestThatCameBack(t *testing.T) {
	tb := testlake.Copy(t, "parquet_basic")
	manifest := tb.Stored(tb.Live("manifest")[0].Location)
	require.NoError(t, os.Rename(manifest, manifest+".away"))
	tree := treeOf(t, tb)
	require.NoError(t, tree.Table().Files().Index().Wait(t.Context()))
	require.NoError(t, os.Rename(manifest+".away", manifest))
	assert.Eventually(t, func() bool {
		nodes, _ := tree.List(t.Context(), ".icefs/json/data")
		return len(nodes) == len(tb.Live("data"))
	}, 20*time.Second, time.Millisecond)
}

func TestJSONListsOutsideFilesOnceUnderANameThatIsNotHidden(t *testing.T) {
	tb := testlake.Copy(t, "history")
	tree := treeOf(t, tb)
	var outside []string
	for path := range search(t, tree, ".icefs/json") {
		assert.NotContains(t, path, "/.")
		if rest, found := strings.CutPrefix(path, ".icefs/json/_icefs/"); found {
			outside = append(outside, rest)
		}
	}
	require.Len(t, outside, 3)
	for _, rest := range outside {
		node, err := tree.Stat(t.Context(), ".icefs/json/.icefs/"+rest)
		require.NoError(t, err)
		assert.Equal(t, Stream, node.Type)
	}
}
