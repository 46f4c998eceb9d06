package icefs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// assertFollows checks that a warehouse shows, at a path, the table that replace has put in another's place.
func assertFollows(t *testing.T, warehouse *icefs.Warehouse, path string, old, next *testlake.Table, replace func()) {
	t.Helper()
	files := warehouse.FS()
	assertReads(t, files, path, old)
	replace()
	require.NoError(t, warehouse.Refresh(t.Context()))
	assertReads(t, files, path, next)
	_, err := fs.Stat(files, path+"/"+old.Path(old.Live("manifest")[0].Location))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.Empty(t, statusOf(t, files, "").Failed)
}

func TestRefreshFollowsATableThatIsReplacedOnADisk(t *testing.T) {
	old, next := testlake.Load(t, "parquet_basic"), testlake.Load(t, "deletes")
	for name, vacate := range map[string]func(folder string) error{
		"moved away": func(folder string) error { return os.Rename(folder, filepath.Join(t.TempDir(), "old")) },
		"deleted":    os.RemoveAll,
		"emptied": func(folder string) error {
			entries, err := os.ReadDir(folder)
			for _, entry := range entries {
				err = errors.Join(err, os.RemoveAll(filepath.Join(folder, entry.Name())))
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			lake := copiesOf(t, old, "t")
			folder := filepath.Join(lake, "t")
			alone, err := icefs.Open(t.Context(), folder, optionsFor(old))
			require.NoError(t, err)
			defer func() { _ = alone.Close() }()
			assertFollows(t, openWarehouse(t, lake, optionsFor(old)), "t", old, next, func() {
				require.NoError(t, vacate(folder))
				require.NoError(t, os.CopyFS(folder, os.DirFS(next.Folder)))
			})
			_, err = alone.Refresh(t.Context())
			assert.Error(t, err)
		})
	}
}

func TestRefreshFollowsATableThatIsReplacedInS3(t *testing.T) {
	old, next, server := testlake.Load(t, "parquet_basic"), testlake.Load(t, "deletes"), testserver.FakeS3(t, "lake")
	server.Upload(t, old.Folder, "s3://lake/w/t")
	warehouse := openWarehouse(t, "s3://lake/w", icefs.Options{KeyFile: old.KeyFile, Properties: testserver.S3Properties(server.URL)})
	assertFollows(t, warehouse, "t", old, next, func() {
		require.NoError(t, fs.WalkDir(os.DirFS(old.Folder), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				server.Delete(t, "s3://lake/w/t/"+path)
			}
			return err
		}))
		server.Upload(t, next.Folder, "s3://lake/w/t")
	})
}

func TestRefreshFollowsATableThatIsReplacedInACatalog(t *testing.T) {
	old, next := testlake.Load(t, "parquet_basic"), testlake.Load(t, "deletes")
	fake := catalogtest.Glue(t, old.Expected.CurrentMetadata)
	options := optionsFor(old)
	options.Catalog, options.Properties = fake.Kind, fake.Properties
	assertFollows(t, openWarehouse(t, "db", options), "db/t", old, next, func() {
		fake.With(func(s *catalogtest.State) { s.Parameters["metadata_location"] = next.Expected.CurrentMetadata })
	})
}

func TestAViewIsNoTableOfAWarehouse(t *testing.T) {
	tb := testlake.Load(t, "empty")
	lake := copiesOf(t, tb, "table")
	require.NoError(t, os.MkdirAll(filepath.Join(lake, "view/metadata"), 0o700))
	for version := range 2 {
		name := filepath.Join(lake, fmt.Sprintf("view/metadata/0000%d-6f1b6c1e-0000-4000-8000-000000000002.metadata.json", version))
		require.NoError(t, os.WriteFile(name, []byte(`{"view-uuid": "6f1b6c1e-0000-4000-8000-000000000002", "format-version": 1}`), 0o600))
	}
	warehouse := openWarehouse(t, lake, optionsFor(tb))
	assert.Equal(t, []string{"table"}, namesIn(t, warehouse.FS(), "."))
	assert.Equal(t, map[string]string{"table": ""}, outcomes(t, warehouse))
}
