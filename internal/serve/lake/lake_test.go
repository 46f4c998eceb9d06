package lake

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/catalog"
	"icefs/internal/connect"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/write/commit/update"
)

// mountpoint is only ever a name: the tests call the volume themselves.
const mountpoint = "/icefs-test/mnt"

func TestMain(m *testing.M) {
	testserver.IsolateClouds()
	os.Exit(m.Run())
}

func id(levels ...string) identifier {
	return identifier{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]}
}

func readOnly() connect.Options {
	return connect.Options{KeyFiles: []string{filepath.Join(testlake.Dir(), "keys.json")}}
}

func writable() connect.Options {
	options := readOnly()
	options.Writable, options.KeyID = true, testlake.MasterKeyID
	return options
}

type testMount struct {
	*many
	writer vfs.Writer
}

func mountWarehouse(t *testing.T, name string, options connect.Options) testMount {
	t.Helper()
	w, err := connect.OpenWarehouse(t.Context(), name, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.Close()) })
	traits, err := w.Attach(mountpoint)
	require.NoError(t, err)
	return testMount{newMany(w), traits.Writer}
}

func mountTable(t *testing.T, name string, options connect.Options) (restcatalog.Catalog, *connect.Tree) {
	t.Helper()
	opened, err := connect.OpenTree(t.Context(), name, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, opened.Close()) })
	_, err = opened.Attach(mountpoint)
	require.NoError(t, err)
	return OfTable(opened), opened
}

// copyTo makes copies of a table that take commits in their folders, and are at v1.
func copyTo(t *testing.T, folder, name string, paths ...string) {
	t.Helper()
	tb := testlake.Load(t, name)
	for _, path := range paths {
		require.NoError(t, os.CopyFS(filepath.Join(folder, path), os.DirFS(tb.Folder)))
		metadata := filepath.Join(folder, path, "metadata")
		for _, old := range tb.Expected.MetadataFiles {
			require.NoError(t, os.Remove(filepath.Join(metadata, filepath.Base(old))))
		}
		require.NoError(t, os.WriteFile(metadata+"/v1.metadata.json", testlake.ReadFile(t, tb.Metadata), 0o600))
		require.NoError(t, os.WriteFile(metadata+"/version-hint.text", []byte("1"), 0o600))
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func failure[T any](_ T, err error) error { return err }

func loaded(t *testing.T, c restcatalog.Catalog, levels ...string) *tablemeta.Metadata {
	t.Helper()
	return must(tablemeta.Parse(must(c.LoadTable(t.Context(), id(levels...)))(t).Metadata))(t)
}

func setProperty(name, value string) *update.Transaction {
	return &update.Transaction{Updates: []update.Update{update.SetProperties{Updates: map[string]string{name: value}}}}
}

func TestFoldersGiveTablesTheirNames(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), t.TempDir()
	copyTo(t, folder, "empty", "top", "sales.db/orders", "sales/Zürich 50%", "a.db/b/deep", "default.db/inner", "x.db.db/t")
	require.NoError(t, os.Mkdir(filepath.Join(folder, "new.db"), 0o700))
	require.NoError(t, os.Mkdir(filepath.Join(folder, ".git"), 0o700))
	require.NoError(t, os.Mkdir(filepath.Join(folder, "bare"), 0o700))
	require.NoError(t, os.CopyFS(filepath.Join(folder, "landing"), os.DirFS(testlake.Load(t, "plain").Folder+"/data")))
	require.NoError(t, os.Symlink("top", filepath.Join(folder, "alias")))
	m := mountWarehouse(t, folder, readOnly())
	assert.Equal(t, []string{"a", "bare", "default", "new", "sales", "x.db"}, must(m.Namespaces(ctx, nil))(t))
	assert.Equal(t, []string{"b"}, must(m.Namespaces(ctx, namespace{"a"}))(t))
	assert.Equal(t, []string{"alias", "inner", "top"}, must(m.Tables(ctx, namespace{"default"}))(t))
	assert.Equal(t, []string{"Zürich 50%", "orders"}, must(m.Tables(ctx, namespace{"sales"}))(t))
	assert.Empty(t, must(m.Tables(ctx, namespace{"new"}))(t))
	assert.ErrorIs(t, failure(m.Tables(ctx, namespace{"landing"})), restcatalog.ErrNoNamespace)
	for path, name := range map[string][]string{
		"top": {"default", "top"}, "default.db/inner": {"default", "inner"}, "sales.db/orders": {"sales", "orders"},
		"sales/Zürich 50%": {"sales", "Zürich 50%"}, "a.db/b/deep": {"a", "b", "deep"}, "x.db.db/t": {"x.db", "t"},
	} {
		assert.Contains(t, loaded(t, m, name...).Location, mountpoint+"/"+path+"/.icefs/")
	}
}

func TestANameThatTwoFoldersHaveIsRefused(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	copyTo(t, folder, "empty", "sales.db/orders", "sales/orders", "sales/other", "t", "default/t")
	m := mountWarehouse(t, folder, writable())
	assert.Equal(t, []string{"orders", "other"}, must(m.Tables(t.Context(), namespace{"sales"}))(t))
	assert.ErrorContains(t, failure(m.LoadTable(t.Context(), id("sales", "orders"))), "sales.db/orders or "+folder+"/sales/orders")
	assert.ErrorContains(t, failure(m.CommitTable(t.Context(), id("default", "t"), setProperty("a", "b"))), "rename one")
	loaded(t, m, "sales", "other")
}

func TestNoNameLeadsOutOfTheWarehouseOrIntoATable(t *testing.T) {
	t.Parallel()
	ctx, outer := t.Context(), t.TempDir()
	folder := filepath.Join(outer, "w")
	copyTo(t, outer, "empty", "outside", "w/db/t", "w/db/t/data/nested", "w/_icefs/t", "w/.icefs/t", "w/db/_icefs")
	for link, target := range map[string]string{"up": "..", "db/out": "../../outside", "db/into": "t/data"} {
		require.NoError(t, os.Symlink(target, filepath.Join(folder, link)))
	}
	m := mountWarehouse(t, folder, writable())
	before := testlake.Fingerprint(t, filepath.Join(outer, "outside"))
	inTable := testlake.Fingerprint(t, filepath.Join(folder, "db/t"))
	for _, name := range [][]string{
		{"..", "outside"}, {"db", "../../outside"}, {"default", "db/t"}, {"db/t/data", "nested"}, {"db", "t", "data", "nested"}, {".", "db", "t"},
		{"_icefs", "t"}, {".icefs", "t"}, {"db", "_icefs"}, {"up", "outside"}, {"db", "out"}, {"db", "into", "nested"}, {"db", "t\x00"}, {"db", ".."},
	} {
		assert.Error(t, failure(m.LoadTable(ctx, id(name...))), name)
		assert.Error(t, failure(m.CreateTable(ctx, id(name...), newTable(true))), name)
	}
	for _, n := range []namespace{{".."}, {"../x"}, {"db", "t", "x"}, {"up", "x"}, {"_icefs"}} {
		assert.Error(t, failure(m.CreateNamespace(ctx, n, nil)), n)
	}
	assert.Equal(t, []string{"db"}, must(m.Namespaces(ctx, nil))(t))
	assert.Equal(t, []string{"t"}, must(m.Tables(ctx, namespace{"db"}))(t))
	assert.Equal(t, before, testlake.Fingerprint(t, filepath.Join(outer, "outside")))
	assert.Equal(t, inTable, testlake.Fingerprint(t, filepath.Join(folder, "db/t")))
	assert.Len(t, must(os.ReadDir(outer))(t), 2)
}

func TestALoadFollowsTablesThatComeChangeAndGo(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), t.TempDir()
	m, other := mountWarehouse(t, folder, readOnly()), mountWarehouse(t, folder, writable())
	assert.Empty(t, must(m.Namespaces(ctx, nil))(t))
	copyTo(t, folder, "empty", "db.db/t")
	first := must(m.LoadTable(ctx, id("db", "t")))(t)
	must(other.CommitTable(ctx, id("db", "t"), setProperty("a", "b")))(t)
	assert.Equal(t, "b", loaded(t, m, "db", "t").Properties["a"])
	assert.NotEqual(t, first.MetadataLocation, must(m.LoadTable(ctx, id("db", "t")))(t).MetadataLocation)
	assert.ErrorIs(t, failure(m.CommitTable(ctx, id("db", "t"), setProperty("a", "c"))), restcatalog.ErrForbidden)

	require.NoError(t, os.RemoveAll(filepath.Join(folder, "db.db/t")))
	copyTo(t, folder, "parquet_basic", "db.db/t")
	assert.NotEmpty(t, loaded(t, m, "db", "t").Snapshots, "another table has the name")
	require.NoError(t, os.Rename(filepath.Join(folder, "db.db"), filepath.Join(folder, "db")))
	assert.Contains(t, loaded(t, m, "db", "t").Location, "/db/t/")
	require.NoError(t, os.RemoveAll(filepath.Join(folder, "db/t")))
	assert.ErrorIs(t, failure(m.LoadTable(ctx, id("db", "t"))), restcatalog.ErrNoTable)
}

func TestAMountShowsItsOwnCommitsAlsoAfterTheTableWasIdle(t *testing.T) {
	t.Parallel()
	folder, others := t.TempDir(), make([]string, 40)
	for i := range others {
		others[i] = fmt.Sprint("other", i)
	}
	copyTo(t, folder, "empty", others...)
	copyTo(t, folder, "empty", "t")
	m := mountWarehouse(t, folder, writable())
	for version, idle := range [][]string{nil, others} {
		must(m.CommitTable(t.Context(), id("default", "t"), setProperty("a", fmt.Sprint(version))))(t)
		for _, name := range idle {
			loaded(t, m, "default", name)
		}
		hint := must(vfs.NewFS(m.mount, 0).ReadFile("t/.icefs/table/metadata/version-hint.text"))(t)
		assert.Equal(t, fmt.Sprint(version+2), strings.TrimSpace(string(hint)))
	}
}

func TestADamagedOrDoubtedTableIsListedButNotServed(t *testing.T) {
	t.Parallel()
	ctx, folder, tb := t.Context(), t.TempDir(), testlake.Load(t, "parquet_basic")
	copyTo(t, folder, "parquet_basic", "db/sound", "db/cut", "db/gutted", "db/doubted")
	m := mountWarehouse(t, folder, writable())
	loaded(t, m, "db", "cut")
	require.NoError(t, os.WriteFile(filepath.Join(folder, "db/cut/metadata/v2.metadata.json"), []byte("{"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "db/doubted/metadata/v9.metadata.json"), testlake.ReadFile(t, tb.Metadata), 0o600))
	for _, path := range must(filepath.Glob(filepath.Join(folder, "db/gutted/metadata/v*")))(t) {
		require.NoError(t, os.Remove(path))
	}
	assert.Equal(t, []string{"cut", "doubted", "gutted", "sound"}, must(m.Tables(ctx, namespace{"db"}))(t))
	loaded(t, m, "db", "sound")
	for _, name := range []string{"cut", "doubted", "gutted"} {
		err := failure(m.LoadTable(ctx, id("db", name)))
		assert.Error(t, err, name)
		assert.NotErrorIs(t, err, restcatalog.ErrNoTable, "an engine would create %s", name)
		assert.ErrorIs(t, failure(m.CreateTable(ctx, id("db", name), newTable(true))), catalog.ErrExists)
	}
	assert.NotEmpty(t, fault.DoubtsIn(failure(m.LoadTable(ctx, id("db", "doubted")))))
}

func TestATableThatIsMountedAlone(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), t.TempDir()
	copyTo(t, folder, "parquet_basic", "t")
	c, _ := mountTable(t, folder+"/t/", writable())
	assert.Equal(t, []string{"default"}, must(c.Namespaces(ctx, nil))(t))
	assert.Empty(t, must(c.Namespaces(ctx, namespace{"default"}))(t))
	assert.Equal(t, []string{"t"}, must(c.Tables(ctx, namespace{"default"}))(t))
	assert.ErrorIs(t, failure(c.Tables(ctx, namespace{"other"})), restcatalog.ErrNoNamespace)
	assert.ErrorIs(t, failure(c.LoadTable(ctx, id("default", "u"))), restcatalog.ErrNoTable)
	assert.ErrorIs(t, failure(c.CreateTable(ctx, id("default", "t"), newTable(true))), catalog.ErrExists)
	assert.ErrorIs(t, failure(c.CreateTable(ctx, id("default", "u"), newTable(true))), restcatalog.ErrForbidden)
	assert.ErrorIs(t, failure(c.CreateNamespace(ctx, namespace{"other"}, nil)), restcatalog.ErrForbidden)

	pinned, _ := mountTable(t, folder+"/t/metadata/v1.metadata.json", writable())
	oldest := writable()
	oldest.Snapshot = "main~1"
	limited, _ := mountTable(t, folder+"/t", oldest)
	assert.ErrorContains(t, failure(pinned.CommitTable(ctx, id("default", "t"), setProperty("a", "b"))), "one metadata file")
	assert.ErrorContains(t, failure(limited.CommitTable(ctx, id("default", "t"), setProperty("a", "b"))), "--snapshot")
	assert.Equal(t, testlake.Load(t, "parquet_basic").Snapshots[1].ID, loaded(t, limited, "default", "t").CurrentSnapshotID)

	after := must(c.CommitTable(ctx, id("default", "t"), setProperty("a", "b")))(t)
	assert.Equal(t, "b", must(tablemeta.Parse(after.Metadata))(t).Properties["a"])
	assert.Empty(t, loaded(t, pinned, "default", "t").Properties["a"])
}

func TestAPlainTableIsServedButTakesNoCommit(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	copyTo(t, folder, "plain", "v2")
	copyTo(t, folder, "plain_v3", "v3")
	m := mountWarehouse(t, folder, writable())
	for _, name := range []string{"v2", "v3"} {
		assert.NotEmpty(t, loaded(t, m, "default", name).Snapshots)
		err := failure(m.CommitTable(t.Context(), id("default", name), setProperty("a", "b")))
		assert.ErrorIs(t, err, restcatalog.ErrForbidden)
		assert.ErrorContains(t, err, "icefs encrypt")
	}
}

func TestTablesKeepTheirCatalogsNames(t *testing.T) {
	t.Parallel()
	ctx, tb := t.Context(), testlake.Load(t, "parquet_basic")
	fake := catalogtest.Hive(t, tb.Expected.CurrentMetadata)
	options := readOnly()
	options.CatalogKind, options.Properties = fake.Kind, fake.Properties
	options.Mappings = []store.Mapping{store.NewMapping(testlake.Bucket, tb.Lake)}
	alone, _ := mountTable(t, catalogtest.Name, options)
	whole := mountWarehouse(t, "*", options)
	for _, c := range []restcatalog.Catalog{alone, whole, mountWarehouse(t, "db", options)} {
		assert.Equal(t, []string{"db"}, must(c.Namespaces(ctx, nil))(t))
		assert.Equal(t, []string{"t"}, must(c.Tables(ctx, namespace{"db"}))(t))
		assert.Equal(t, tb.Current.ID, loaded(t, c, "db", "t").CurrentSnapshotID)
		assert.ErrorIs(t, failure(c.LoadNamespace(ctx, namespace{"other"})), restcatalog.ErrNoNamespace)
		assert.ErrorIs(t, failure(c.LoadTable(ctx, id("db", "u"))), restcatalog.ErrNoTable)
	}
	assert.Contains(t, loaded(t, whole, "DB", "T").Location, "/db/t/")
	fake.With(func(s *catalogtest.State) { s.Parameters = nil })
	assert.ErrorIs(t, failure(whole.LoadTable(ctx, id("db", "t"))), restcatalog.ErrNoTable)
}

func TestRootFilesArePrivate(t *testing.T) {
	t.Parallel()
	_, alone := mountTable(t, testlake.Load(t, "empty").Folder, readOnly())
	for _, inner := range []Volume{alone, mountWarehouse(t, t.TempDir(), readOnly()).mount} {
		volume := WithRootFiles(inner, map[string][]byte{"catalog.json": json.RawMessage(`"the token"`)})
		handle := must(volume.Open(t.Context(), ".icefs/catalog.json"))(t)
		assert.True(t, handle.Node().Private)
		assert.Equal(t, handle.Node(), must(volume.Stat(t.Context(), ".icefs/catalog.json"))(t))
		assert.Contains(t, must(volume.List(t.Context(), ".icefs"))(t), handle.Node())
		assert.Equal(t, `"the token"`, string(must(vfs.NewFS(volume, 0).ReadFile(".icefs/catalog.json"))(t)))
		assert.Error(t, failure(volume.Stat(t.Context(), "catalog.json")))
	}
}
