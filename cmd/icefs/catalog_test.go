package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

var fakeCatalogs = map[string]func(testing.TB, string) *catalogtest.Catalog{
	"rest": catalogtest.REST, "glue": catalogtest.Glue, "hive": catalogtest.Hive,
}

func catalogFlags(kind string, properties map[string]string, more ...string) []string {
	return slices.Concat([]string{"--catalog", kind}, testserver.ConfFlags(properties), more)
}

// shownSnapshot returns the id of the snapshot that a mount calls current.
func shownSnapshot(m *testMount) string {
	target, _ := os.Readlink(m.path(".icefs/current"))
	return path.Base(target)
}

// assertFollowsCatalog starts at a table's first snapshot, and ends at its last.
func assertFollowsCatalog(t *testing.T, tb *testlake.Table, point func(location string), flags []string) *testMount {
	t.Helper()
	point(tb.Expected.MetadataFiles[1])
	m := mountForeground(t, catalogtest.Name, append(flags, "--refresh", "20ms")...)
	assert.Equal(t, fmt.Sprint(tb.Snapshots[0].ID), shownSnapshot(m))
	require.NotEqual(t, tb.Snapshots[0].ID, tb.Current.ID)
	point(tb.Expected.CurrentMetadata)
	m.await("the commit shows", func() bool { return shownSnapshot(m) == fmt.Sprint(tb.Current.ID) })
	m.assertFiles(tb, tb.Files...)
	return m
}

func TestCatalogNamesTheMetadataOfAMount(t *testing.T) {
	t.Parallel()
	for kind, start := range fakeCatalogs {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			tb, fake := testlake.Load(t, "parquet_basic"), start(t, "")
			m := assertFollowsCatalog(t, tb, fake.Point, catalogFlags(kind, fake.Properties, tb.Flags()...))

			fake.Point("") // a catalog in trouble does not take the mount with it
			m.awaitStderr("no metadata location")
			m.assertFiles(tb, tb.Files...)
			fake.Point(tb.Expected.MetadataFiles[1])
			m.await("the rollback shows", func() bool { return shownSnapshot(m) == fmt.Sprint(tb.Snapshots[0].ID) })
		})
	}
}

func TestCatalogCredentialsAreUsedAndRenewed(t *testing.T) {
	t.Parallel()
	tb, s3 := testlake.Load(t, "parquet_basic"), testserver.FakeS3(t, "lake")
	s3.Upload(t, tb.Folder, tb.Expected.Location)
	proxy, fake := testserver.NewProxy(t, s3.URL), catalogtest.REST(t, tb.Expected.CurrentMetadata)
	var generation atomic.Int32
	key := func() string { return fmt.Sprint("vended-", generation.Load()) }
	fake.With(func(s *catalogtest.State) {
		s.Token = "the-token"
		s.Extra = func(int) map[string]any {
			return map[string]any{
				"config": map[string]string{"s3.endpoint": proxy.URL, "s3.path-style-access": "true"},
				"storage-credentials": []any{map[string]any{"prefix": tb.Expected.Location, "config": map[string]string{
					"s3.access-key-id": key(), "s3.secret-access-key": "dummy", "s3.session-token": "dummy",
					"s3.session-token-expires-at-ms": fmt.Sprint(time.Now().Add(time.Hour).UnixMilli()),
				}}},
			}
		}
	})
	lacksKey := func(r testserver.Request) bool { return !strings.Contains(r.Header.Get("Authorization"), key()+"/") }
	proxy.Inject(lacksKey, testserver.Always, testserver.ExpiredToken)
	fake.Properties["credential"] = catalogtest.Credential
	m := mountDaemon(t, catalogtest.Name, catalogFlags("rest", fake.Properties, "--key-file", tb.KeyFile)...)
	data := tb.Live("data")
	m.assertFiles(tb, data[0])
	assert.Empty(t, proxy.Requests(lacksKey))

	generation.Add(1)
	fake.With(func(s *catalogtest.State) { s.Token = "the-next-token" })
	m.assertFiles(tb, data[1:]...)
	assert.NotEmpty(t, proxy.Requests(func(r testserver.Request) bool { return !lacksKey(r) }))
}

func TestCatalogFailuresSayWhatToCheck(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	for kind, start := range fakeCatalogs {
		fake := start(t, tb.Expected.Location+"/metadata/gone.metadata.json")
		flags := catalogFlags(kind, fake.Properties, tb.Flags()...)
		assert.Regexp(t, `table db.other in the .* at .*127.0.0.1.*no such table.*check the names`, runIcefs(t, 3, append(flags, "log", "db.other")...).stderr)
		assert.Contains(t, runIcefs(t, 3, append(flags, "log", catalogtest.Name)...).stderr, "gone.metadata.json")
		assert.Contains(t, runIcefs(t, 2, append(flags, "log", "t")...).stderr, "namespace.table")
	}

	guarded := catalogtest.REST(t, tb.Expected.CurrentMetadata)
	guarded.Properties["credential"] = "reader:hunter2"
	said := runIcefs(t, 3, catalogFlags("rest", guarded.Properties, "log", "-v", catalogtest.Name)...).stderr
	assert.Contains(t, said, "check credential")
	assert.NotContains(t, said, "hunter2")

	hangsUp := map[string]string{"uri": "thrift://" + catalogtest.Listen(t, func(net.Conn) {})}
	assert.Contains(t, runIcefs(t, 3, catalogFlags("hive", hangsUp, "log", catalogtest.Name)...).stderr, "without TLS")
	assert.Contains(t, runIcefs(t, 2, "log", catalogtest.Name, "--catalog", "hive").stderr, "--conf uri=thrift://")
}

// sendToServer sends JSON, signed for an AWS service, and wants a 200. header is names and values, in turn.
func sendToServer(t *testing.T, service, method, url, body string, header ...string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	keys, digest := aws.Credentials{AccessKeyID: testserver.AccessKey, SecretAccessKey: testserver.SecretKey}, testlake.SHA256([]byte(body))
	request.Header.Set("X-Amz-Content-Sha256", digest)
	require.NoError(t, v4.NewSigner().SignHTTP(t.Context(), keys, request, digest, service, testserver.Region, time.Now()))
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode, "%s %s", url, body)
}

func TestCatalogOfMoto(t *testing.T) {
	t.Parallel()
	tb, moto := testlake.Load(t, "parquet_basic"), testserver.Moto(t, "lake")
	moto.Upload(t, tb.Folder, tb.Expected.Location)
	glue := func(action, body string) {
		sendToServer(t, "glue", http.MethodPost, moto.URL, body, "X-Amz-Target", "AWSGlue."+action, "Content-Type", "application/x-amz-json-1.1")
	}
	glue("CreateDatabase", `{"DatabaseInput": {"Name": "db"}}`)
	glue("CreateTable", `{"DatabaseName": "db", "TableInput": {"Name": "t"}}`)
	properties := testserver.S3Properties(moto.URL)
	properties["glue.endpoint"] = moto.URL
	flags := catalogFlags("glue", properties, "--key-file", tb.KeyFile)
	assertFollowsCatalog(t, tb, func(location string) {
		glue("UpdateTable", fmt.Sprintf(`{"DatabaseName": "db", "TableInput": {"Name": "t", "TableType": "EXTERNAL_TABLE",
			"Parameters": {"table_type": "ICEBERG", "metadata_location": %q}}}`, location))
	}, flags)
	assert.Contains(t, runIcefs(t, 3, append(flags, "log", "db.other")...).stderr, "no such table")
}

func TestCatalogOfSeaweed(t *testing.T) {
	t.Parallel()
	weed := testserver.Weed(t)
	sendToServer(t, "s3tables", http.MethodPut, weed.URL+"/buckets", `{"name": "tables"}`)
	sendToServer(t, "s3", http.MethodPost, weed.CatalogURL+"/v1/tables/namespaces", `{"namespace": ["db"]}`)
	sendToServer(t, "s3", http.MethodPost, weed.CatalogURL+"/v1/tables/namespaces/db/tables",
		`{"name": "t", "schema": {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": true}]}}`)
	properties := testserver.S3Properties(weed.URL)
	properties["uri"], properties["prefix"] = weed.CatalogURL, "tables"
	properties["rest.sigv4-enabled"], properties["rest.signing-name"] = "true", "s3"
	flags := catalogFlags("rest", properties)
	m := mountForeground(t, catalogtest.Name, append(flags, "--refresh", "20ms")...)

	rest, err := catalog.New("rest", properties)
	require.NoError(t, err)
	table, err := rest.Table(catalogtest.Name)
	require.NoError(t, err)
	commit := func(schemaID int) (string, error) {
		return table.Commit(t.Context(), catalog.Change{
			Requirements: []any{map[string]any{"type": "assert-current-schema-id", "current-schema-id": schemaID}},
			Updates:      []any{json.RawMessage(`{"action": "set-properties", "updates": {"colour": "turquoise"}}`)},
		})
	}
	_, err = commit(7)
	require.ErrorIs(t, err, catalog.ErrConflict)
	location, err := commit(0)
	require.NoError(t, err)
	name := "metadata/" + path.Base(location)
	m.await("the commit shows", func() bool { return m.readError(name) == nil })
	assert.Contains(t, string(m.read(name)), "turquoise")
	assert.Contains(t, runIcefs(t, 3, append(flags, "log", "db.other")...).stderr, "no such table")
}

func TestCatalogOfHive(t *testing.T) {
	t.Parallel()
	hive := catalogtest.RealHive(t)
	standby := "thrift://" + catalogtest.Listen(t, func(net.Conn) {})
	flags := catalogFlags("hive", map[string]string{"uri": standby + "," + hive.URI}, "--key-file", hive.KeyFile)
	m := mountForeground(t, "db.events", append(flags, "--refresh", "50ms")...)
	assertIDs := func(count int64) {
		t.Helper()
		files, err := filepath.Glob(m.path("data/*.avro"))
		require.NoError(t, err)
		var got, want []int64
		for _, file := range files {
			name := "data/" + filepath.Base(file)
			stored := filepath.Join(strings.TrimPrefix(hive.Location, "file:"), "../..", name)
			assert.Equal(t, "AGS1", string(testlake.ReadFile(t, stored)[:4]))
			for _, row := range parseJSONLines[struct{ ID int64 }](t, m.read(".icefs/json/"+name+".jsonl")) {
				got = append(got, row.ID)
			}
		}
		for id := range count {
			want = append(want, id)
		}
		assert.ElementsMatch(t, want, got)
	}
	assertIDs(10)
	before := shownSnapshot(m)
	hive.Append(t)
	m.await("the commit shows", func() bool { return shownSnapshot(m) != before })
	assertIDs(20)
	runIcefs(t, 0, append(flags, "verify", "DB.Events")...)
	assert.Contains(t, runIcefs(t, 3, append(flags, "log", "db.other")...).stderr, "no such table")
	assert.Contains(t, runIcefs(t, 3, append(flags, "log", "other.events")...).stderr, "no such table")
	m.unmount()
	assertHiveCatchesEdits(t, hive, flags)
	assertJavaBuildsOnEachCommand(t, hive, flags)
}
