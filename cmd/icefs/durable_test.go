package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
)

// The system calls that matter to a loss of power, as strace prints them.
var (
	createsFile = regexp.MustCompile(`openat\(.*O_CREAT.* = \d+<(.*)>`)
	makesFolder = regexp.MustCompile(`mkdirat\(\w+<(.*)>, "(.*)"`)
	renames     = regexp.MustCompile(`renameat2?\(.*, \w+<(.*)>, "(.*)"`)
	syncs       = regexp.MustCompile(`fsync\(\d+<(.*)>\)`)
)

// assertIsDurable runs a command, and checks that a loss of power cannot leave a metadata file without the files that it names.
func assertIsDurable(t *testing.T, args ...string) {
	t.Helper()
	trace := filepath.Join(t.TempDir(), "trace")
	newIcefs(t, args...).traced("-o", trace, "--successful-only", "--decode-fds=path", "--string-limit=4096", "--quiet=all", "--signal=none",
		"--trace=openat,mkdirat,renameat,renameat2,fsync").finish(0)
	calls := strings.ReplaceAll(string(testlake.ReadFile(t, trace)), " <unfinished ...>\n", "") // strace breaks a line where threads overlap
	unsynced := map[string]bool{}
	commits := 0
	for call := range strings.Lines(calls) {
		if found := createsFile.FindStringSubmatch(call); found != nil {
			unsynced[found[1]] = true
			if !strings.HasPrefix(filepath.Base(found[1]), store.TempPrefix) {
				unsynced[filepath.Dir(found[1])] = true
			}
		} else if found := makesFolder.FindStringSubmatch(call); found != nil && filepath.IsAbs(found[2]) {
			unsynced[filepath.Dir(found[2])] = true
		} else if found != nil {
			unsynced[found[1]] = true
		} else if found := renames.FindStringSubmatch(call); found != nil {
			if strings.HasSuffix(found[2], ".metadata.json") {
				commits++
				assert.Empty(t, unsynced, "as %s publishes %s", args[0], found[2])
			}
			unsynced[found[1]] = true
		} else if found := syncs.FindStringSubmatch(call); found != nil {
			delete(unsynced, found[1])
		}
	}
	require.Positive(t, commits, args[0])
	assert.Empty(t, unsynced, "as %s ends", args[0])
}

func TestFilesAreOnTheDiskBeforeTheirCommit(t *testing.T) {
	t.Parallel()
	folder, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	table, plain := filepath.Join(folder, "db", "t"), filepath.Join(folder, "plain")
	assertIsDurable(t, createArgs(t, table)...)
	for _, args := range [][]string{
		{"append", table, idFile(t, 3)},
		{"compact", table, "--apply"},
		{"erase", table, "id=3", "--apply"},
		{"export", table, plain},
		{"encrypt", plain, filepath.Join(folder, "again"), "--key-id", testlake.MasterKeyID},
	} {
		assertIsDurable(t, slices.Concat(args, testKeyFlags())...)
	}
}
