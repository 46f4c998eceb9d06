package main

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// An s3Table is a test table at its recorded location, behind a proxy.
type s3Table struct {
	*testlake.Table
	server *testserver.S3
	proxy  *testserver.Proxy
	flags  []string
}

func uploadToS3(t *testing.T, server *testserver.S3, name string, flags ...string) *s3Table {
	t.Helper()
	tb := &s3Table{Table: testlake.Load(t, name), server: server, proxy: testserver.NewProxy(t, server.URL)}
	server.Upload(t, tb.Folder, tb.Expected.Location)
	tb.flags = slices.Concat(testserver.ConfFlags(testserver.S3Properties(tb.proxy.URL)), flags,
		[]string{"--key-file", tb.KeyFile, "--conf", "s3.retry.num-retries=2", "--conf", "s3.retry.min-wait-ms=1"})
	return tb
}

func (tb *s3Table) run(t *testing.T, code int, args ...string) icefsResult {
	t.Helper()
	return runIcefs(t, code, append(args, tb.flags...)...)
}

// laterReads matches the requests for a file but the one that opens it, which brings its first 64 KiB.
func laterReads(file testlake.File) testserver.Match {
	return func(r testserver.Request) bool {
		return r.Op == "GET" && strings.HasSuffix(r.Path, path.Base(file.Location)) && !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-")
	}
}

func TestEveryCommandOnS3(t *testing.T) {
	t.Parallel()
	testCommandsOnS3(t, testserver.FakeS3(t, "lake"))
}

func TestEveryCommandOnSeaweedfs(t *testing.T) {
	t.Parallel()
	testCommandsOnS3(t, testserver.Weed(t, "lake").S3)
}

func testCommandsOnS3(t *testing.T, server *testserver.S3) {
	tb := uploadToS3(t, server, "deletes")
	location, file := tb.Expected.Location, tb.Live("data")[0]
	tb.run(t, 0, "verify", strings.Replace(location, "s3:", "s3a:", 1))
	testlake.AssertPlaintext(t, []byte(tb.run(t, 0, "cat", location, tb.Path(file.Location)).stdout), file)
	assert.Contains(t, tb.run(t, 0, "ls", location).stdout, tb.Path(file.Location))
	assert.Contains(t, tb.run(t, 0, "explain", location, tb.Path(file.Location)).stdout, testlake.MasterKeyID)
	assert.Equal(t, len(tb.Snapshots), strings.Count(tb.run(t, 0, "log", location, "--json").stdout, "\n"))
	for _, op := range []string{"PUT", "POST", "DELETE"} {
		assert.Empty(t, tb.proxy.Requests(testserver.On(op, "")), "reading writes nothing")
	}

	tb.run(t, 0, "export", location, "s3://lake/copy", "--all-snapshots")
	runIcefs(t, 0, append([]string{"verify", "s3://lake/copy"}, testserver.ConfFlags(testserver.S3Properties(server.URL))...)...)
	copied := slices.DeleteFunc(server.Keys(t, "s3://lake/copy/"), func(key string) bool { return path.Base(key) != path.Base(file.Location) })
	require.Len(t, copied, 1)
	testlake.AssertPlaintext(t, server.Get(t, "s3://lake/"+copied[0]), file)
	assert.Contains(t, tb.run(t, anyExit, "export", location, "s3://lake/copy").stderr, "not empty")

	mountDaemon(t, location, tb.flags...).assertFiles(tb.Table, tb.Files...)
}

func TestAFailedExportToS3LeavesNothing(t *testing.T) {
	t.Parallel()
	tb := uploadToS3(t, testserver.FakeS3(t, "lake"), "deletes")
	tb.proxy.Inject(testserver.On("PUT", "metadata.json"), testserver.Always, testserver.AccessDenied)
	result := tb.run(t, anyExit, "export", tb.Expected.Location, "s3://lake/copy")
	assert.NotZero(t, result.code)
	assert.Contains(t, result.stderr, "s3:PutObject")
	assert.Empty(t, tb.server.Keys(t, "s3://lake/copy"))
}

func TestS3FaultsFailReadsAndDoNotStick(t *testing.T) {
	t.Parallel()
	for says, fault := range map[string]testserver.Fault{
		"InternalError": testserver.InternalError, "throttling": testserver.SlowDown, "broke off": testserver.CutBody,
		"expired": testserver.ExpiredToken, "timed out": testserver.StallBody,
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			var flags []string
			if says == "timed out" {
				flags = []string{"--conf", "http-client.apache.socket-timeout-ms=300"}
			}
			tb := uploadToS3(t, testserver.FakeS3(t, "lake"), "avro_data", flags...)
			m, file := mountForeground(t, tb.Expected.Location, tb.flags...), tb.Live("data")[0]
			tb.proxy.Inject(laterReads(file), testserver.Always, fault)
			assertErrno(t, syscall.EIO, m.readError(tb.Path(file.Location)))
			m.awaitStderr(says)
			tb.proxy.Heal()
			tb.proxy.Inject(laterReads(file), 1, fault)
			m.assertFiles(tb.Table, file)
		})
	}
}

func TestAnS3ObjectThatIsReplaced(t *testing.T) {
	t.Parallel()
	tb := uploadToS3(t, testserver.FakeS3(t, "lake"), "avro_data")
	// A file with no key has no tag that would catch a mixture.
	location, newer := tb.Expected.Location+"/notes.txt", strings.Repeat("b", 200_000)
	tb.server.Put(t, location, []byte(strings.Repeat("a", len(newer))))
	m := mountDaemon(t, tb.Expected.Location, tb.flags...)
	require.NoError(t, errorOf(os.ReadDir(m.dir)))
	open, err := os.Open(m.path("notes.txt"))
	require.NoError(t, err)
	defer func() { _ = open.Close() }()
	tb.server.Put(t, location, []byte(newer))
	assertErrno(t, syscall.EIO, errorOf(open.ReadAt(make([]byte, 10), 150_000)))
	assert.True(t, newer == string(m.read("notes.txt")), "opening it again gives the new content")
}

func TestCtrlCEndsAReaderThatWaitsForS3(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"default": `exec cat "$0"`,
		"handler": `trap 'exit 7' INT; read -r line <"$0"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := uploadToS3(t, testserver.FakeS3(t, "lake"), "avro_data", "--conf", "http-client.apache.socket-timeout-ms=3600000")
			m, file := mountDaemon(t, tb.Expected.Location, tb.flags...), tb.Live("data")[0]
			release := make(chan struct{})
			tb.proxy.Inject(laterReads(file), testserver.Always, testserver.Hold(release))
			reader := exec.Command("sh", "-c", script, m.path(tb.Path(file.Location)))
			require.NoError(t, reader.Start())
			ended := make(chan error, 1)
			go func() { ended <- reader.Wait() }()
			waitUntil(t, "the reader waits for S3", func() bool { return len(tb.proxy.Requests(laterReads(file))) > 0 })
			require.NoError(t, reader.Process.Signal(os.Interrupt))
			select {
			case err := <-ended:
				assert.EqualError(t, err, map[string]string{"default": "signal: interrupt", "handler": "exit status 7"}[name])
			case <-time.After(patience):
				t.Error("the reader outlived its Ctrl-C")
			}
			close(release)
			m.assertFiles(tb.Table, file)
		})
	}
}

func TestAnS3BucketThatRefusesToList(t *testing.T) {
	t.Parallel()
	tb := uploadToS3(t, testserver.FakeS3(t, "lake"), "deletes")
	tb.proxy.RefuseList()
	tb.run(t, 0, "verify", tb.Expected.CurrentMetadata)
	m := mountDaemon(t, tb.Expected.CurrentMetadata, tb.flags...)
	m.assertFiles(tb.Table, tb.Files...)
	file := m.path(tb.Path(tb.Live("data")[0].Location))
	listed, err := filepath.Glob(filepath.Join(filepath.Dir(file), "*"))
	require.NoError(t, err)
	assert.Contains(t, listed, file)
	assertErrno(t, syscall.ENOENT, errorOf(os.Stat(m.path("data/absent.parquet"))))
}

func TestALongListingOfS3AsksForNoFile(t *testing.T) {
	t.Parallel()
	tb := uploadToS3(t, testserver.FakeS3(t, "lake"), "deletes")
	for _, name := range strings.Split("abcdefghijklmnopqrst", "") {
		tb.server.Put(t, tb.Expected.Location+"/data/"+name+".parquet", []byte(name))
	}
	m := mountDaemon(t, tb.Expected.Location, tb.flags...)
	tb.proxy.ClearLog()
	out, err := exec.Command("ls", "-l", m.path("data")).CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Contains(t, string(out), "t.parquet")
	assert.Empty(t, tb.proxy.Requests(testserver.On("", "/data/")))
	assert.LessOrEqual(t, len(tb.proxy.Requests(testserver.On("LIST", ""))), 4)
}
