package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

const uncommittedEmail = "never.committed@example.org"

// withUncommitted returns a table in which an engine has left a data file, and where that lies in the mount.
func withUncommitted(t *testing.T) (s *writeSite, m *testMount, name string) {
	s, name = newPeople(t), ".icefs/lake/data/region=far/a.parquet"
	m = s.mount("--rw")
	writeTestFile(t, m.path(name), testlake.ReadFile(t, peopleFile(t, 9, uncommittedEmail, "far")))
	writeTestFile(t, m.path(".icefs/lake/data/region=far/.a.parquet.crc"), "crc\x00")
	s.run(0, "append", peopleFile(t, 4, "later@example.org", "us")) // verify passes over what is newer than the last commit
	require.Len(t, twinsIn(s), 1)
	return s, m, name
}

func twinsIn(s *writeSite) []string {
	return slices.DeleteFunc(s.names(), func(name string) bool { return !strings.Contains(name, "/engine-") })
}

func TestUncommittedFilesAreNotTheTablesOrAUsers(t *testing.T) {
	t.Parallel()
	s, m, _ := withUncommitted(t)
	assert.Empty(t, s.run(0, "verify", "--strict", "--rows", "--json").stdout)
	assert.NotContains(t, s.run(0, "ls").stdout, "region=far")
	shown, err := os.ReadDir(m.path("data/region=far"))
	require.NoError(t, err)
	assert.Empty(t, shown)
	assert.NoFileExists(t, m.path(twinsIn(s)[0]))
	for command, flags := range map[string][]string{"export": nil, "encrypt": {"--key-id", testlake.MasterKeyID}} {
		copied := filepath.Join(t.TempDir(), "copy")
		s.run(0, command, append(flags, copied)...)
		for name := range testlake.Fingerprint(t, copied) {
			assert.NotContains(t, name, "engine", command)
		}
	}
}

func TestFindAndEraseReachUncommittedFiles(t *testing.T) {
	t.Parallel()
	s, m, name := withUncommitted(t)
	other := ".icefs/lake/data/b.parquet"
	writeTestFile(t, m.path(other), testlake.ReadFile(t, peopleFile(t, 10, "other@example.org", "us")))
	var found []string
	for _, hit := range parseJSONLines[struct{ Path string }](t, s.run(0, "find", "--json", "email="+uncommittedEmail).stdout) {
		found = append(found, hit.Path)
	}
	require.Len(t, found, 2)
	assert.Contains(t, found, "_icefs/engines/files/data/region=far/a.parquet")

	receipt := s.erase("region=far")
	for _, file := range receipt.FilesDeleted {
		assert.Len(t, file.SHA256, 64)
		found = slices.DeleteFunc(found, func(path string) bool { return path == file.Path })
	}
	assert.Empty(t, found)
	assert.NotContains(t, strings.Join(s.names(), " "), "far")
	assert.NoDirExists(t, filepath.Join(s.location, "data/region=far"))
	m.unmount()
	m = s.mount()
	assert.NoFileExists(t, m.path(name))
	assert.FileExists(t, m.path(other))
	assert.Len(t, twinsIn(s), 1)
}

func TestRekeyKeepsUncommittedFilesReadable(t *testing.T) {
	t.Parallel()
	s, m, name := withUncommitted(t)
	want := m.read(name)
	m.unmount()
	s.run(0, "find", "email="+uncommittedEmail)
	runIcefs(t, 0, "keygen", "--key-id", "next", s.table.KeyFile)
	s.run(0, "rekey", "--to-key-id", "next", "--apply")
	revokeAllBut(t, s.table.KeyFile, "next")
	assert.Equal(t, want, s.mount().read(name))
}

func TestExpireDeletesWhatEnginesLeftLongAgo(t *testing.T) {
	t.Parallel()
	s, m, _ := withUncommitted(t)
	m.unmount()
	before := s.names()
	s.run(0, "expire", "--orphans", "--apply")
	assert.Equal(t, before, s.names())

	long := time.Now().Add(-73 * time.Hour)
	isEngines := func(name string) bool { return strings.HasPrefix(name, "_icefs/engines/") }
	for _, name := range slices.DeleteFunc(s.names(), func(name string) bool { return !isEngines(name) }) {
		require.NoError(t, os.Chtimes(filepath.Join(s.location, name), long, long))
	}
	planned := s.run(0, "expire")
	assert.Contains(t, planned.stdout+planned.stderr, "data/region=far/a.parquet")
	assert.Equal(t, before, s.names())
	s.run(0, "expire", "--apply")
	assert.Empty(t, twinsIn(s))
	assert.False(t, slices.ContainsFunc(s.names(), isEngines))
	s.run(0, "verify", "--strict", "--rows")
}
