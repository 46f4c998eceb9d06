package catalog

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testserver"
)

// No such file exists, so a test fails if anything tries to read it.
const first, second = "s3://lake/t/metadata/1.json", "hdfs://name-node/t/metadata/2.json"

var fakes = map[string]func(testing.TB, string) *catalogtest.Catalog{
	"rest": catalogtest.REST, "glue": catalogtest.Glue, "hive": catalogtest.Hive, "old hive": catalogtest.OldHive,
}

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

func open(t *testing.T, kind, name string, properties map[string]string) *Table {
	t.Helper()
	c, err := New(kind, properties)
	require.NoError(t, err)
	table, err := c.Table(name)
	require.NoError(t, err)
	table.catalog.retries.MinWait = time.Millisecond
	return table
}

func openFake(t *testing.T, fake *catalogtest.Catalog) *Table {
	t.Helper()
	return open(t, fake.Kind, catalogtest.Name, fake.Properties)
}

func assertLocation(t *testing.T, want string, table *Table) {
	t.Helper()
	got, err := table.Locate(t.Context())
	assert.NoError(t, err)
	assert.Equal(t, want, got.Location())
}

func assertFails(t *testing.T, table *Table, phrases ...string) error {
	t.Helper()
	_, err := table.Locate(t.Context())
	require.Error(t, err)
	for _, phrase := range phrases {
		assert.ErrorContains(t, err, phrase)
	}
	return err
}

func intercept(fake *catalogtest.Catalog, f func(http.ResponseWriter, *http.Request) bool) {
	fake.With(func(s *catalogtest.State) { s.Intercept = f })
}

// at returns properties that put a catalog at an address.
func at(kind, address string) map[string]string {
	if kind == "hive" {
		return map[string]string{"uri": "thrift://" + address}
	}
	return map[string]string{"uri": "http://" + address, "glue.endpoint": "http://" + address, "client.region": "us-east-1"}
}

func silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func TestWrongUsage(t *testing.T) {
	for _, c := range []struct{ kind, name, property, value, want string }{
		{"nessie", "db.t", "", "", "rest, glue or hive"},
		{"rest", "db.t", "", "", "--conf uri="},
		{"hive", "db.t", "", "", "--conf uri=thrift://"},
		{"glue", "t", "", "", "namespace.table"},
		{"glue", "db..t", "", "", "namespace.table"},
		{"glue", "s3://lake/t/v1.metadata.json", "", "", "leave out --catalog"},
		{"hive", "prod.db.t", "", "", "database.table"},
		{"rest", "db.t", "uri", "thrift://127.0.0.1", "not a web address"},
		{"rest", "db.t", "uri", "http://me:hunter2@127.0.0.1", "no user or password"},
		{"glue", "db.t", "glue.endpoint", "127.0.0.1:1", "glue.endpoint"},
		{"hive", "db.t", "uri", "thrift://127.0.0.1,127.0.0.1:9083", "thrift://HOST:PORT"},
		{"hive", "db.t", "uri", "thrift://127.0.0.1:70000", "70000"},
	} {
		err := CheckName(c.kind, c.name)
		if err == nil {
			_, err = New(c.kind, map[string]string{c.property: c.value})
		}
		require.ErrorContains(t, err, c.want, c)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEachCallAsksTheCatalog(t *testing.T) {
	for name, start := range fakes {
		t.Run(name, func(t *testing.T) {
			fake := start(t, first)
			table := openFake(t, fake)
			assert.Zero(t, fake.State().Loads)
			assertLocation(t, first, table)
			fake.Point(second)
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() { assertLocation(t, second, table) })
			}
			callers.Wait()
			assert.Equal(t, 9, fake.State().Loads)

			fake.Point("")
			_ = assertFails(t, table, "table db.t in the", "no metadata location")
			_ = assertFails(t, open(t, fake.Kind, "db.other", fake.Properties), "table db.other in the", "127.0.0.1", "no such table", "check the names")
		})
	}
}

func TestGlueAndHiveOnlyLocateIcebergTables(t *testing.T) {
	for _, fake := range []*catalogtest.Catalog{catalogtest.Glue(t, first), catalogtest.Hive(t, first)} {
		table := openFake(t, fake)
		props, expires, err := table.Vended(t.Context())
		require.NoError(t, err)
		assert.Nil(t, props)
		assert.Zero(t, expires)
		if fake.Kind == "glue" {
			_, err = table.Commit(t.Context(), Change{})
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}

		fake.With(func(s *catalogtest.State) { s.Parameters["table_type"] = "ICEBERG_VIEW" })
		assert.Contains(t, strings.ToLower(assertFails(t, table).Error()), "not an iceberg table")
		assert.LessOrEqual(t, fake.State().Loads, 2, "it is not tried again")
	}
}

func TestBrokenServers(t *testing.T) {
	for _, kind := range []string{"rest", "glue", "hive"} {
		t.Run(kind+" is silent", func(t *testing.T) {
			table := open(t, kind, "db.t", at(kind, catalogtest.Listen(t, silent)))
			table.catalog.attemptTimeout = 50 * time.Millisecond
			_ = assertFails(t, table, "table db.t", "check")
		})
		t.Run(kind+" is interrupted", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			properties := at(kind, catalogtest.Listen(t, func(conn net.Conn) {
				_, _ = conn.Read(make([]byte, 1))
				cancel()
				silent(conn)
			}))
			properties["credential"] = catalogtest.Credential // so that REST waits for its token
			table := open(t, kind, "db.t", properties)
			table.catalog.attemptTimeout = time.Hour
			_, err := table.Locate(ctx)
			assert.ErrorIs(t, err, context.Canceled)
		})
		t.Run(kind+" speaks something else", func(t *testing.T) {
			address := catalogtest.Listen(t, func(conn net.Conn) {
				_, _ = conn.Read(make([]byte, 4096))
				_, _ = io.WriteString(conn, "SSH-2.0-\x1b[2J\r\n")
			})
			err := assertFails(t, open(t, kind, "db.t", at(kind, address)), address, "check")
			assert.NotContains(t, err.Error(), "\x1b")
		})
	}
}

func TestHTTPFailuresAreRetriedWithinBounds(t *testing.T) {
	status := func(code int) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { w.WriteHeader(code) }
	}
	for name, fail := range map[string]func(http.ResponseWriter){
		"500": status(500), "503": status(503),
		"throttled": func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, `{"__type":"ThrottlingException"}`)
		},
		"cut short": func(w http.ResponseWriter) {
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, `{"Table":`)
		},
	} {
		for _, kind := range []string{"rest", "glue"} {
			t.Run(kind+" "+name, func(t *testing.T) {
				fake := fakes[kind](t, first)
				var failuresLeft atomic.Int32
				intercept(fake, func(w http.ResponseWriter, _ *http.Request) bool {
					fails := failuresLeft.Add(-1) >= 0
					if fails {
						fail(w)
					}
					return fails
				})
				table := openFake(t, fake)
				failuresLeft.Store(7)
				_ = assertFails(t, table, "check")
				assert.EqualValues(t, 3, failuresLeft.Load())
				assertLocation(t, first, table)
			})
		}
	}
}

func TestGlueSettings(t *testing.T) {
	fake := catalogtest.Glue(t, first)
	t.Setenv("AWS_ENDPOINT_URL_GLUE", catalogtest.Glue(t, second).Properties["glue.endpoint"])
	assertLocation(t, first, openFake(t, fake))
	fake.Properties["glue.id"] = "123456789012"
	_ = assertFails(t, openFake(t, fake), "not the account 123456789012", "glue:GetTable")
	delete(fake.Properties, "client.region")
	t.Setenv("AWS_REGION", "")
	_ = assertFails(t, openFake(t, fake), "client.region=")
}

func TestHiveFailsOverAndStaysThere(t *testing.T) {
	var knocks atomic.Int32
	hangsUp := catalogtest.Listen(t, func(net.Conn) { knocks.Add(1) })
	uri := "thrift://" + hangsUp + ", thrift://" + catalogtest.Listen(t, silent) + "," + catalogtest.Hive(t, first).Properties["uri"]
	table := open(t, "hive", "db.t", map[string]string{"uri": uri})
	table.catalog.attemptTimeout = 2 * time.Second
	assertLocation(t, first, table)
	before := knocks.Load()
	assertLocation(t, first, table)
	assert.Positive(t, before)
	assert.Equal(t, before, knocks.Load())
}

func TestPollingKeepsFewConnections(t *testing.T) {
	openFiles := func() int {
		entries, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		return len(entries)
	}
	for name, start := range fakes {
		fake := start(t, first)
		found, missing := openFake(t, fake), open(t, fake.Kind, "db.other", fake.Properties)
		before := openFiles()
		for range 50 {
			assertLocation(t, first, found)
			_ = assertFails(t, missing)
		}
		assert.Less(t, openFiles()-before, 20, name)
	}
}

func TestGlueFailuresThatPassDespiteStatus400(t *testing.T) {
	fake := catalogtest.Glue(t, first)
	codes := make(chan string, 3)
	codes <- "OperationTimeoutException"
	codes <- "FederationSourceRetryableException"
	codes <- "ResourceNotReadyException"
	close(codes)
	intercept(fake, func(w http.ResponseWriter, _ *http.Request) bool {
		code, fails := <-codes
		if fails {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"__type":"`+code+`"}`)
		}
		return fails
	})
	assertLocation(t, first, openFake(t, fake))
	assert.Empty(t, codes)
}
