package main

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

const settingsFile = ".icefs/catalog.json"

// A restEngine sends requests to a mount's catalog.
type restEngine struct {
	t          *testing.T
	URI, Token string
}

type restAnswer struct {
	status int
	body   string
}

func engineOf(t *testing.T, mountpoint string) restEngine {
	t.Helper()
	e := restEngine{t: t}
	require.NoError(t, json.Unmarshal(testlake.ReadFile(t, filepath.Join(mountpoint, settingsFile)), &e))
	return e
}

func (e restEngine) address() string { return strings.TrimPrefix(e.URI, "http://") }

// send takes a path beneath /v1/namespaces.
func (e restEngine) send(method, path, body string) restAnswer {
	e.t.Helper()
	request, err := http.NewRequestWithContext(e.t.Context(), method, strings.TrimSuffix(e.URI+"/v1/namespaces/"+path, "/"), strings.NewReader(body))
	require.NoError(e.t, err)
	request.Header.Set("Authorization", "Bearer "+e.Token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(e.t, err)
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	require.NoError(e.t, err)
	return restAnswer{response.StatusCode, string(data)}
}

func setOwner(name string) string {
	return fmt.Sprintf(`{"requirements":[],"updates":[{"action":"set-properties","updates":{"owner":%q}}]}`, name)
}

func TestAnEngineWritesThroughTheCatalog(t *testing.T) {
	t.Parallel()
	warehouse := t.TempDir()
	m := mountDaemon(t, warehouse, append(testKeyFlags(), "-r", "--rw", "--key-id", testlake.MasterKeyID, "--rest-addr", "127.0.0.1:0")...)
	engine := engineOf(t, m.dir)
	require.Equal(t, http.StatusOK, engine.send("POST", "", `{"namespace":["shop"]}`).status)
	assertAppends := func(id string, want ...int64) {
		printed, err := runIcebergIDs(t, "append", m.path(settingsFile), "shop.notes", id)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, parseJSONLines[[]int64](t, printed)[0])
	}
	assertAppends("1", 1)
	hints, err := filepath.Glob(filepath.Join(warehouse, "*/notes/metadata/version-hint.text"))
	require.NoError(t, err)
	require.Len(t, hints, 1)
	folder := filepath.Dir(filepath.Dir(hints[0]))
	runIcefs(t, 0, append([]string{"append", folder, idFile(t, 2)}, testKeyFlags()...)...)
	assertAppends("3", 1, 2, 3)

	first := engine.send("POST", "shop/tables/notes", setOwner("a"))
	assert.Equal(t, restAnswer{http.StatusOK, first.body}, engine.send("POST", "shop/tables/notes", setOwner("a")), "a resend")
	assert.Contains(t, engine.send("POST", "shop/tables/notes", setOwner("b")).body, `"owner":"b"`)
	assert.Contains(t, engine.send("POST", "shop/tables/notes", setOwner("a")).body, `"owner":"a"`)
	assert.Equal(t, http.StatusForbidden, engine.send("DELETE", "shop/tables/notes", "").status)

	m.unmount()
	assert.Error(t, errorOf(net.Dial("tcp", engine.address())), "the port is let go")
	assert.Equal(t, []string{`{"id":1}`, `{"id":2}`, `{"id":3}`}, sortedRows(t, folder))
	runIcefs(t, 0, append([]string{"verify", folder, "--strict", "--rows"}, testKeyFlags()...)...)
	require.NoError(t, filepath.WalkDir(warehouse, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			assert.NotRegexp(t, "^(PAR1|Obj\x01)|"+engine.Token, string(testlake.ReadFile(t, path)), path)
		}
		return err
	}))
}

func TestACatalogWithoutRW(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	before := testlake.Fingerprint(t, tb.Folder)
	m := mountForeground(t, tb.Folder, append(tb.Flags(), "--rest-addr", "localhost:0", "--umask", "022")...)
	engine, table := engineOf(t, m.dir), "default/tables/"+filepath.Base(tb.Folder)
	for _, name := range []string{settingsFile, ".icefs/attach.sql"} {
		info, err := os.Stat(m.path(name))
		require.NoError(t, err)
		assert.Zero(t, info.Mode()&0o077, name)
		assert.Contains(t, string(m.read(name)), engine.Token)
	}
	loaded := engine.send("GET", table, "")
	assert.Contains(t, loaded.body, fmt.Sprint(tb.Current.ID))
	assert.NotContains(t, loaded.body, "encryption-keys")
	assert.Equal(t, http.StatusForbidden, engine.send("POST", table, setOwner("a")).status)
	assert.NotContains(t, string(m.read(".icefs/status.json")), engine.Token)

	for address, code := range map[string]int{engine.address(): exitFailed, "0.0.0.0:0": exitUsage, "8181": exitUsage} {
		dir := newMountpoint(t)
		assert.Contains(t, runIcefs(t, code, tableArgs("mount", tb, dir, "--rest-addr", address)...).stderr, "--rest-addr")
		assert.False(t, isMounted(dir))
	}
	require.NoError(t, m.Process.Signal(syscall.SIGTERM))
	assert.NotContains(t, m.finish(0).stderr, engine.Token)
	assert.Equal(t, before, testlake.Fingerprint(t, tb.Folder))
}
