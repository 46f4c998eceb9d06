//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// mixedWarehouse has two copies of an encrypted table, a plain table, and one under a key that the key file lacks.
func mixedWarehouse(t *testing.T) (folder string, tb *testlake.Table) {
	t.Helper()
	folder, tb = t.TempDir(), testlake.Load(t, "parquet_basic")
	for path, source := range map[string]string{"db/a": tb.Folder, "db/b": tb.Folder, "db/locked": tb.Folder, "plain": testlake.Load(t, "plain").Folder} {
		require.NoError(t, os.CopyFS(filepath.Join(folder, path), os.DirFS(source)))
		require.NoError(t, os.Remove(filepath.Join(folder, path, "expected.json")))
	}
	locked := filepath.Join(folder, "db/locked/metadata", filepath.Base(tb.Metadata))
	writeTestFile(t, locked, strings.ReplaceAll(string(testlake.ReadFile(t, locked)), testlake.MasterKeyID, "other-key"))
	return folder, tb
}

func TestMountAWarehouse(t *testing.T) {
	t.Parallel()
	folder, tb := mixedWarehouse(t)
	m := mountDaemon(t, folder, "-r", "--rw", "--key-file", tb.KeyFile)
	for _, file := range tb.Files {
		testlake.AssertPlaintext(t, m.read("db/a/"+tb.Path(file.Location)), file)
	}
	ids, err := scanPlain(t, m.path("db/b", plainView), tb.Current.ID)
	require.NoError(t, err)
	assert.Equal(t, tb.Current.IDSHA256, testlake.IDDigest(ids))
	assertErrno(t, syscall.ENOKEY, errorOf(os.ReadDir(m.path("db/locked"))))
	assert.Contains(t, runIcefs(t, 1, "status", m.dir).stdout, "other-key")

	writeTestFile(t, m.path("db/a/notes/today"), "a secret")
	assert.NotContains(t, string(testlake.ReadFile(t, filepath.Join(folder, "db/a/_icefs/files/notes/today"))), "secret")
	require.NoError(t, os.Rename(m.path("db/a/notes/today"), m.path("db/a/kept")))
	assert.Equal(t, "a secret", string(m.read("db/a/kept")))
	assertErrno(t, syscall.EXDEV, os.Rename(m.path("db/a/kept"), m.path("db/b/kept")))
	assertErrno(t, syscall.EPERM, os.WriteFile(m.path("db/new"), nil, 0o600))
	assertErrno(t, syscall.EROFS, os.WriteFile(m.path("plain/new"), nil, 0o600))

	// Commands take paths in the mount.
	file := tb.Live("data")[0]
	inMount := m.path("db/a", tb.Path(file.Location))
	assert.Contains(t, runIcefs(t, 0, "explain", m.path("db/a"), inMount, "--key-file", tb.KeyFile).stdout, testlake.MasterKeyID)
	assert.Contains(t, runIcefs(t, 1, "verify", "-r", m.path("db"), "--key-file", tb.KeyFile).stderr, "Checked 3 tables: 1 with errors (locked)")

	described := runIcefs(t, anyExit, "info", "-r", "--json", folder, "--key-file", tb.KeyFile).stdout
	assert.Equal(t, 4, strings.Count(described, "\n"))
	assert.Equal(t, described, string(m.read(".icefs/tables.jsonl")))
	m.unmount()
	assert.Equal(t, "a secret", runIcefs(t, 0, "cat", filepath.Join(folder, "db/a"), "kept", "--key-file", tb.KeyFile).stdout)
}

func TestVerifyAWarehouse(t *testing.T) {
	t.Parallel()
	folder, tb := mixedWarehouse(t)
	require.NoError(t, os.Remove(filepath.Join(folder, "db/b", tb.Path(tb.Live("data")[0].Location))))
	p := newIcefs(t, "verify", "-r", folder, "--json")
	p.Env = append(p.Env, "ICEFS_KEY_FILE="+tb.KeyFile)
	var found []string
	for _, finding := range parseJSONLines[struct{ Table, Code string }](t, p.finish(1).stdout) {
		found = append(found, finding.Table+" "+finding.Code)
	}
	assert.Equal(t, []string{"db/b missing", "db/locked no-key", "plain not-encrypted"}, found)
	assert.Contains(t, runIcefs(t, 3, "verify", "-r", t.TempDir()).stderr, "holds no Iceberg table")
	runIcefs(t, 2, "verify", "-r", folder, "--snapshot", "main")
}

func TestTheEnvironmentStandsForFlags(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	conf := writeTestFile(t, filepath.Join(t.TempDir(), "conf"), "encryption.kms-type=nonsense\n")
	run := func(code int, variable string, flags ...string) icefsResult {
		p := newIcefs(t, append([]string{"log", tb.Folder}, flags...)...)
		p.Env = append(p.Env, variable)
		return p.finish(code)
	}
	assert.Contains(t, run(4, "ICEFS_CONF_FILE="+conf).stderr, "no known KMS")
	run(0, "ICEFS_KEY_FILE=absent", "--key-file", tb.KeyFile)
}

func metricOf(t *testing.T, text, series string) float64 {
	t.Helper()
	_, rest, found := strings.Cut(text, "\n"+series+" ")
	require.True(t, found, "%s is not in:\n%s", series, text)
	value, err := strconv.ParseFloat(rest[:strings.IndexByte(rest, '\n')], 64)
	require.NoError(t, err)
	return value
}

func TestMetricsAndStatusFollowAMountsHealth(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "avro_data")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := free.Addr().String()
	assert.Contains(t, runIcefs(t, 1, tableArgs("mount", tb, newMountpoint(t), "--metrics-addr", address)...).stderr, "--metrics-addr")
	require.NoError(t, free.Close())
	m := mountTable(t, tb, "--refresh", "20ms", "--metrics-addr", address)
	metric := func(series string) float64 { return metricOf(t, string(m.read(".icefs/metrics")), series) }
	state := func(code int) string {
		return parseJSONLines[mountHealth](t, runIcefs(t, code, "status", "--json", m.dir).stdout)[0].State
	}

	sound, damaged := tb.Live("data")[0], tb.Live("data")[1]
	m.assertFiles(tb, sound)
	assert.GreaterOrEqual(t, metric("icefs_read_bytes_total"), float64(sound.Size()))
	assert.Equal(t, 1.0, metric(`icefs_kms_requests_total{outcome="ok"}`))
	require.NoError(t, os.Truncate(tb.Stored(damaged.Location), 40))
	require.Error(t, m.readError(tb.Path(damaged.Location)))
	assert.Positive(t, metric(`icefs_errors_total{status="truncated"}`))
	assert.Equal(t, "ok", state(0))

	next := writeTestFile(t, filepath.Join(tb.Folder, fmt.Sprintf("metadata/v%d.metadata.json", len(tb.Expected.MetadataFiles)+1)), "{")
	waitUntil(t, "the refresh fails", func() bool { return metric("icefs_refresh_failing") == 1 })
	assert.Equal(t, "refresh-failing", state(1))
	require.NoError(t, os.Remove(next))
	waitUntil(t, "the refresh recovers", func() bool { return metric("icefs_refresh_failing") == 0 })
	assert.Equal(t, "ok", state(0))

	get := func(path string) (int, string) {
		response, err := http.Get("http://" + address + path)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		return response.StatusCode, string(body)
	}
	_, served := get("/metrics")
	assert.Positive(t, metricOf(t, served, "icefs_refresh_failures_total"))
	code, _ := get("/" + tb.Path(sound.Location))
	assert.Equal(t, http.StatusNotFound, code)

	require.NoError(t, syscall.Kill(m.daemonPID(), syscall.SIGKILL))
	waitUntil(t, "the daemon ends", func() bool { return !m.daemonRuns() })
	assert.Equal(t, "stale", state(1))
}

func TestMountOnADescriptorFromAParent(t *testing.T) {
	t.Parallel()
	tb, dir := testlake.Load(t, "parquet_basic"), newMountpoint(t)
	assert.Contains(t, runIcefs(t, 1, tableArgs("mount", tb, "/dev/fd/987")...).stderr, "not an open descriptor")
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	require.NoError(t, err)
	defer func() { _ = device.Close() }()
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d", device.Fd(), os.Getuid(), os.Getgid())
	if err := syscall.Mount("parent", dir, "fuse.icefs", 0, options); errors.Is(err, syscall.EPERM) {
		t.Skip("only root can be that parent")
	} else {
		require.NoError(t, err)
	}
	m := &testMount{newIcefs(t, tableArgs("mount", tb, "/dev/fd/3", "--location", dir)...), dir}
	m.ExtraFiles = []*os.File{device}
	m.finish(0)
	m.assertFiles(tb, tb.Files...)
	ids, err := scanPlain(t, m.path(plainView), tb.Current.ID)
	require.NoError(t, err)
	assert.Len(t, ids, int(tb.Current.RowCount))
	assertErrno(t, syscall.EROFS, os.WriteFile(m.path("new"), nil, 0o600))
	m.unmount()
}
