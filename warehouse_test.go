package icefs_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"icefs"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

// copiesOf makes a folder with a copy of a table at each path.
func copiesOf(t *testing.T, tb *testlake.Table, paths ...string) string {
	t.Helper()
	folder := t.TempDir()
	for _, path := range paths {
		require.NoError(t, os.CopyFS(filepath.Join(folder, path), os.DirFS(tb.Folder)))
	}
	return folder
}

func openWarehouse(t *testing.T, name string, options icefs.Options) *icefs.Warehouse {
	t.Helper()
	warehouse, err := icefs.OpenWarehouse(t.Context(), name, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, warehouse.Close()) })
	return warehouse
}

func namesIn(t *testing.T, files fs.FS, dir string) (names []string) {
	t.Helper()
	entries, err := fs.ReadDir(files, dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// outcomes returns each table's path, with why it cannot be opened or "".
func outcomes(t *testing.T, warehouse *icefs.Warehouse) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, warehouse.Each(t.Context(), func(path string, _ *icefs.Table, err error) error {
		if found[path] = ""; err != nil {
			found[path] = err.Error()
		}
		return nil
	}))
	return found
}

type warehouseStatus struct {
	OpenTables int `json:"open_tables"`
	Failed     map[string]string
	Metadata   string
	Refresh    struct {
		Failures int
		Error    *string
	}
}

func statusOf(t *testing.T, files fs.FS, dir string) (status warehouseStatus) {
	t.Helper()
	data, err := fs.ReadFile(files, filepath.Join(dir, ".icefs/status.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &status))
	return status
}

func assertReads(t *testing.T, files fs.FS, table string, tb *testlake.Table) {
	file := tb.Live("manifest")[0]
	data, err := fs.ReadFile(files, table+"/"+tb.Path(file.Location))
	if assert.NoError(t, err) {
		assert.Equal(t, file.PlaintextSHA256, testlake.SHA256(data))
	}
}

func TestAWarehouseShowsTablesAtAnyDepthAndNothingElse(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	folder := copiesOf(t, tb, "top", "a/b/c/deep", "a/metadata/inside", "gutted")
	require.NoError(t, os.MkdirAll(filepath.Join(folder, "a/no tables/x"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "a/notes.txt"), nil, 0o600))
	require.NoError(t, errors.Join(os.Symlink("..", filepath.Join(folder, "a/circle")), os.Symlink("top", filepath.Join(folder, "alias"))))
	lost, _ := filepath.Glob(filepath.Join(folder, "gutted/metadata/*.json"))
	for _, path := range lost {
		require.NoError(t, os.Remove(path))
	}
	warehouse := openWarehouse(t, folder, icefs.Options{KeyFile: tb.KeyFile})
	files := warehouse.FS()
	assert.Equal(t, []string{"a", "alias", "gutted", "top"}, namesIn(t, files, "."))
	assert.Equal(t, []string{"b", "metadata"}, namesIn(t, files, "a"))
	_, err := fs.Stat(files, "a/notes.txt")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.Zero(t, statusOf(t, files, "").OpenTables, "listing opens no table")

	_, err = fs.ReadDir(files, "gutted")
	assert.ErrorContains(t, err, "holds no Iceberg table")
	assert.Contains(t, statusOf(t, files, "").Failed["gutted"], "holds no Iceberg table")
	for _, table := range []string{"top", "alias", "a/b/c/deep", "a/metadata/inside"} {
		assertReads(t, files, table, tb)
	}
	assert.Len(t, outcomes(t, warehouse), 5)

	_, err = icefs.OpenWarehouse(t.Context(), filepath.Join(folder, "top"), icefs.Options{})
	assert.ErrorContains(t, err, "is itself a table")
}

func TestIdleTablesAreClosedAndComeBackAsTheyWere(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	tb := testlake.Load(t, "parquet_basic")
	tables := make([]string, 50)
	for i := range tables {
		tables[i] = fmt.Sprintf("db/t%02d", i)
	}
	folder := copiesOf(t, tb, slices.Concat(tables, []string{"held", "pinned"})...)
	before, _ := os.ReadDir("/dev/fd")
	warehouse, err := icefs.OpenWarehouse(t.Context(), folder, icefs.Options{KeyFile: tb.KeyFile, CacheSize: -1})
	require.NoError(t, err)
	files, first := warehouse.FS(), statusOf(t, warehouse.FS(), "pinned").Metadata
	require.NoError(t, os.WriteFile(filepath.Join(folder, "pinned/metadata/v4.metadata.json"), testlake.ReadFile(t, tb.Metadata), 0o600))
	held, err := files.Open("held/.icefs/files.jsonl")
	require.NoError(t, err)

	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			for i := range tables {
				assertReads(t, files, tables[(i+reader*11)%len(tables)], tb)
			}
		})
	}
	readers.Wait()
	// The goroutine that opened a table lets go of it a moment after its readers may have.
	assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, 33, statusOf(t, files, "").OpenTables) }, time.Minute, time.Millisecond)
	lines, err := io.ReadAll(held)
	require.NoError(t, err)
	assert.NotContains(t, string(lines), "unreadable")
	assert.Contains(t, string(lines), tb.Path(tb.Live("data")[0].Location))
	require.NoError(t, held.Close())
	assert.Equal(t, first, statusOf(t, files, "pinned").Metadata)
	require.NoError(t, warehouse.Refresh(t.Context()))
	assert.Equal(t, "v4.metadata.json", filepath.Base(statusOf(t, files, "pinned").Metadata))

	require.NoError(t, warehouse.Close())
	after, _ := os.ReadDir("/dev/fd")
	assert.LessOrEqual(t, len(after), len(before))
}

func TestRefreshFindsNewAndDroppedTablesAndReportsFailures(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	folder := copiesOf(t, tb, "old/dropped", "stays")
	warehouse := openWarehouse(t, folder, icefs.Options{KeyFile: tb.KeyFile})
	files := warehouse.FS()
	assertReads(t, files, "old/dropped", tb)
	assertReads(t, files, "stays", tb)
	require.NoError(t, os.Rename(filepath.Join(folder, "old"), filepath.Join(folder, "new")))
	next := filepath.Join(folder, "stays/metadata/v4.metadata.json")
	require.NoError(t, os.WriteFile(next, []byte("{"), 0o600))

	assert.ErrorContains(t, warehouse.Refresh(t.Context()), "stays: ")
	assert.Equal(t, []string{"new", "stays"}, namesIn(t, files, "."))
	assertReads(t, files, "new/dropped", tb)
	assertReads(t, files, "stays", tb)
	status := statusOf(t, files, "")
	assert.Contains(t, status.Failed["stays"], "v4.metadata.json")
	assert.NotNil(t, status.Refresh.Error)

	require.NoError(t, os.WriteFile(next, testlake.ReadFile(t, tb.Metadata), 0o600))
	require.NoError(t, warehouse.Refresh(t.Context()))
	status = statusOf(t, files, "")
	assert.Empty(t, status.Failed)
	assert.Nil(t, status.Refresh.Error)
	assert.Equal(t, 1, status.Refresh.Failures)
}

func TestAWarehouseInS3(t *testing.T) {
	tb, server := testlake.Load(t, "parquet_basic"), testserver.FakeS3(t, "lake")
	for _, table := range []string{"db/sound", "db/hangs", "hidden/table"} {
		server.Upload(t, tb.Folder, "s3://lake/w/"+table)
	}
	proxy := testserver.NewProxy(t, server.URL)
	warehouse := openWarehouse(t, "s3://lake/w", icefs.Options{KeyFile: tb.KeyFile, Properties: testserver.S3Properties(proxy.URL)})
	files := warehouse.FS()
	assert.Equal(t, []string{"hangs", "sound"}, namesIn(t, files, "db"))
	assert.Empty(t, proxy.Requests(func(r testserver.Request) bool { return strings.Contains(r.Query.Get("prefix"), "/data") }))

	release, arrived := make(chan struct{}), make(chan struct{})
	var once sync.Once
	proxy.Inject(func(r testserver.Request) bool {
		hangs := strings.Contains(r.Path, "/hangs/")
		if hangs {
			once.Do(func() { close(arrived) })
		}
		return hangs
	}, testserver.Always, testserver.Hold(release))
	var waiting sync.WaitGroup
	waiting.Go(func() { assertReads(t, files, "db/hangs", tb) })
	<-arrived
	assertReads(t, files, "db/sound", tb)
	close(release)
	waiting.Wait()

	assertReads(t, files, "hidden/table", tb)
	proxy.Inject(func(r testserver.Request) bool { return r.Query.Get("prefix") == "w/hidden/" }, testserver.Always, testserver.S3Error(403, "AccessDenied"))
	assert.ErrorContains(t, warehouse.Refresh(t.Context()), "hidden: ")
	assertReads(t, files, "hidden/table", tb) // a failed listing drops no table
	found := outcomes(t, warehouse)
	assert.Contains(t, found["hidden"], "AccessDenied")
	assert.Equal(t, map[string]string{"db/sound": "", "db/hangs": "", "hidden": found["hidden"]}, found)
}

func TestAWarehouseInACatalog(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	for _, start := range []func(testing.TB, string) *catalogtest.Catalog{catalogtest.REST, catalogtest.Glue, catalogtest.Hive} {
		fake := start(t, tb.Expected.CurrentMetadata)
		fake.With(func(s *catalogtest.State) { s.Others = []string{"u", "a/b"} })
		options := optionsFor(tb)
		options.Catalog, options.Properties = fake.Kind, fake.Properties
		for _, name := range []string{"*", "db"} {
			files := openWarehouse(t, name, options).FS()
			assert.Equal(t, []string{"a%2Fb", "t", "u"}, namesIn(t, files, "db"), fake.Kind)
			assertReads(t, files, "db/t", tb)
		}
		_, err := icefs.OpenWarehouse(t.Context(), "absent", options)
		assert.Error(t, err, fake.Kind)
	}
}
