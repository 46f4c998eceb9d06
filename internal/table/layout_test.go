package table_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/internal/testkit/testserver"
)

const oddTables = "../../testdata/odd/"

// requireUsualFiles opens a table that has two appends and a delete, and finds its files where a mount should show them.
func requireUsualFiles(t *testing.T, options table.Options) {
	t.Helper()
	defer func() { _ = options.Dialer.Close() }()
	opened, err := table.Open(t.Context(), options)
	require.NoError(t, err)
	defer opened.Close()
	for _, path := range []string{"metadata/m1-0.avro", "data/d1.parquet", "data/del3.parquet"} {
		file, err := opened.Files().Lookup(t.Context(), path)
		require.NoError(t, err)
		require.NotEmpty(t, file.Location, path)
		plain, err := opened.Files().OpenFile(t.Context(), file)
		require.NoError(t, err)
		require.NoError(t, plain.Close())
	}
}

func TestOddLocationsOnADisk(t *testing.T) {
	for _, name := range []string{"relative_location", "double_slash"} {
		requireUsualFiles(t, table.Options{Name: oddTables + name, Dialer: &store.Dialer{}})
	}
	for _, location := range []string{"./warehouse/db/t", `warehouse\\db\\t`, "../elsewhere", "gs://bucket/t"} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(oddTables+"relative_location")))
		path := filepath.Join(dir, "metadata/v1.metadata.json")
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Contains(t, string(text), `"warehouse/db/t"`)
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), `"warehouse/db/t"`, `"`+location+`"`, 1)), 0o600))
		requireUsualFiles(t, table.Options{Name: dir, Dialer: &store.Dialer{}})
	}
}

func TestDoubleSlashesInABucket(t *testing.T) {
	testserver.IsolateAWS()
	server := testserver.FakeS3(t, "lake")
	server.Upload(t, oddTables+"double_slash", "s3://lake/squeezed")
	for _, key := range server.Keys(t, "s3://lake/squeezed/") {
		server.Put(t, "s3://lake/t/"+strings.TrimPrefix(key, "squeezed"), server.Get(t, "s3://lake/"+key))
	}
	proxy := testserver.NewProxy(t, server.URL)
	open := func(name string) {
		requireUsualFiles(t, table.Options{Name: name, Dialer: stores.NewDialer(testserver.S3Properties(proxy.URL))})
	}
	open("s3://lake/t")
	open("s3://lake/squeezed")
	proxy.Inject(testserver.On("LIST", ""), testserver.Always, testserver.S3Error(http.StatusMethodNotAllowed, "MethodNotAllowed"))
	open("s3://lake/t//metadata/v1.metadata.json")
}
