package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

func testKeyFlags() []string {
	return []string{"--key-file", filepath.Join(testlake.Dir(), "keys.json")}
}

// createArgs has two files after one --from, as a shell's glob gives them.
func createArgs(t *testing.T, dest string, flags ...string) []string {
	return slices.Concat([]string{"create", dest, "--from", idFile(t, 1), narrowIDFile(t, 2), "--key-id", testlake.MasterKeyID}, flags, testKeyFlags())
}

func sortedRows(t *testing.T, table string, flags ...string) []string {
	t.Helper()
	return slices.Sorted(slices.Values(strings.Fields(runIcefs(t, 0, slices.Concat([]string{"rows", "--json", table}, flags, testKeyFlags())...).stdout)))
}

var oneAndTwo = []string{`{"id":1}`, `{"id":2}`}

func emptyHive(t *testing.T) (*catalogtest.Catalog, []string) {
	server := catalogtest.Hive(t, "")
	server.With(func(state *catalogtest.State) { state.Parameters = nil })
	return server, append(testserver.ConfFlags(server.Properties), "--catalog", "hive")
}

func TestCreateInHive(t *testing.T) {
	t.Parallel()
	server, flags := emptyHive(t)
	folder := filepath.Join(t.TempDir(), "t")
	runIcefs(t, 0, createArgs(t, catalogtest.Name, append(flags, "--location", folder)...)...)
	assert.NotEmpty(t, server.State().Parameters["metadata_hash"])
	assert.Equal(t, oneAndTwo, sortedRows(t, catalogtest.Name, flags...))

	other := filepath.Join(t.TempDir(), "other")
	assert.Contains(t, runIcefs(t, exitFailed, createArgs(t, catalogtest.Name, append(flags, "--location", other)...)...).stderr, "there is a table already")
	assert.NoDirExists(t, other)
}

func TestARegisteredFolderTakesCommitsOnlyThroughItsCatalog(t *testing.T) {
	t.Parallel()
	server, flags := emptyHive(t)
	folder := filepath.Join(t.TempDir(), "t")
	assert.Contains(t, runIcefs(t, 0, createArgs(t, folder)...).stderr, "icefs register DB.NAME "+folder)
	register := func(code int, folder string) icefsResult {
		return runIcefs(t, code, slices.Concat([]string{"register", catalogtest.Name, folder}, flags, testKeyFlags())...)
	}
	assert.Equal(t, register(0, folder).stdout, server.State().Parameters["metadata_location"]+"\n")
	assert.NotEmpty(t, server.State().Parameters["metadata_hash"])

	before := testlake.Fingerprint(t, folder)
	for _, name := range []string{folder, filepath.Join(folder, "metadata/v1.metadata.json")} {
		assert.Contains(t, runIcefs(t, exitFailed, append([]string{"append", name, idFile(t, 3)}, testKeyFlags()...)...).stderr, "--catalog")
	}
	assert.Equal(t, before, testlake.Fingerprint(t, folder))
	runIcefs(t, 0, slices.Concat([]string{"append", catalogtest.Name, idFile(t, 3)}, flags, testKeyFlags())...)
	assert.Equal(t, append(oneAndTwo[:2:2], `{"id":3}`), sortedRows(t, folder))

	second := filepath.Join(t.TempDir(), "second")
	runIcefs(t, 0, createArgs(t, second)...)
	before = testlake.Fingerprint(t, second)
	assert.Contains(t, register(exitFailed, second).stderr, "there is a table already")
	assert.Equal(t, before, testlake.Fingerprint(t, second))
	require.NoError(t, os.Rename(second, second+"-moved"))
	assert.Contains(t, register(exitFailed, second+"-moved").stderr, "move it there first")
}

func TestCreateAndRegisterThroughIcebergsServlet(t *testing.T) {
	t.Parallel()
	server := catalogtest.RealREST(t)
	server.Register(t, "ready", strings.TrimSpace(runIcefs(t, 0, createArgs(t, filepath.Join(t.TempDir(), "ready"))...).stdout))
	flags := []string{"--catalog", "rest", "--conf", "uri=" + server.URI}
	runIcefs(t, 0, createArgs(t, "db.made", append(flags, "--partition-by", "bucket(2, id)")...)...)
	assert.Equal(t, oneAndTwo, sortedRows(t, "db.made", flags...))

	folder := filepath.Join(t.TempDir(), "t")
	runIcefs(t, 0, createArgs(t, folder)...)
	runIcefs(t, 0, slices.Concat([]string{"register", "db.registered", folder}, flags, testKeyFlags())...)
	assert.Equal(t, oneAndTwo, sortedRows(t, "db.registered", flags...))
	assertIsKept(t, "db.kept", flags)
}

func TestInfoSaysWhenUpkeepIsDue(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(t.TempDir(), "t")
	runIcefs(t, 0, createArgs(t, folder, "--property", "history.expire.max-snapshot-age-ms=1")...)
	assert.NotContains(t, runIcefs(t, 0, "info", folder).stdout, "\nDue")
	args := append([]string{"append", folder}, testKeyFlags()...)
	for id := range int64(50) {
		args = append(args, idFile(t, id))
	}
	runIcefs(t, 0, args...)
	assert.Regexp(t, `Due +icefs compact: 52 new files.*\nDue +icefs expire: 1 snapshot`, runIcefs(t, 0, "info", folder).stdout)
}

func TestADetachedCommitCanBeRegistered(t *testing.T) {
	t.Parallel()
	_, flags := emptyHive(t)
	folder := filepath.Join(t.TempDir(), "t")
	runIcefs(t, 0, createArgs(t, folder)...)
	detached := runIcefs(t, 0, append([]string{"append", folder, idFile(t, 3), "--detached"}, testKeyFlags()...)...).stdout
	runIcefs(t, 0, slices.Concat([]string{"register", catalogtest.Name, strings.TrimSpace(detached)}, flags, testKeyFlags())...)
	assert.Len(t, sortedRows(t, catalogtest.Name, flags...), 3)
}
