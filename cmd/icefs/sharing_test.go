package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

func TestAKilledChildTakesNothingWithIt(t *testing.T) {
	t.Parallel()
	site := newWriteSite(t, "disk", "empty")
	m := site.mount("--rw")
	scripts := map[string][2]string{
		"idle":        {`bash -c 'sleep 30 & trap "kill $!" EXIT; seq 3' > $F`, "1\n2\n3\n"},
		"killed-next": {`bash -c 'sleep 30 & seq 3; kill $!; wait' > $F`, "1\n2\n3\n"},
		"in-a-group":  {`{ sleep 30 & seq 3; kill $!; wait; } > $F`, "1\n2\n3\n"},
		"had-written": {`bash -c 'seq 2; sh -c "echo 3; kill -KILL \$\$"; true' > $F`, "1\n2\n3\n"},
		"no-output":   {`bash -c 'sleep 30 & kill $!; wait; true' > $F`, ""},
	}
	for name, script := range scripts {
		writeTestFile(t, m.path(name), "old")
		for _, file := range []string{name, name + ".new"} {
			runInBash(t, 0, m.dir, "export F="+file+"; "+script[0])
		}
	}
	m.unmount()
	for name, script := range scripts {
		assert.Equal(t, script[1], site.cat(name), name)
		assert.Equal(t, script[1], site.cat(name+".new"), name)
	}
}

func TestASlowUploadHoldsUpNoOtherFile(t *testing.T) {
	t.Parallel()
	site := newWriteSite(t, "s3", "empty")
	m := site.mount("--rw")
	require.NoError(t, os.Mkdir(m.path("dir"), 0o700))
	for _, name := range []string{"gone", "kept", "slow"} {
		writeTestFile(t, m.path("dir", name), "old")
	}
	held, release := make(chan struct{}), make(chan struct{})
	site.proxy.Inject(testserver.On("PUT", "/slow"), 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		close(held)
		testserver.Hold(release)(w, r, next)
	})
	var writer sync.WaitGroup
	writer.Go(func() { assert.NoError(t, os.WriteFile(m.path("dir/slow"), []byte("new"), 0o600)) })
	defer writer.Wait()
	defer close(release)
	<-held

	assert.Equal(t, "old new 124 124 124", strings.Join(strings.Fields(runInBash(t, 0, m.dir, `
		rm dir/gone; echo more > dir/more; mv dir/more dir/moved; ls -l dir > /dev/null
		cat dir/kept; echo; cat dir/slow; echo
		# These must wait for the upload, but a signal ends the wait.
		for change in "rm dir/slow" "mv dir elsewhere" "truncate -s 0 dir/slow"; do timeout 0.5 $change; echo $?; done`).stdout), " "))
}

func TestAWrittenFileWhoseKeyIsLost(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	m := mountTable(t, tb, "--rw")
	for _, name := range []string{"notes.txt", "dir/rows.avro", "before.avro"} {
		writeTestFile(t, m.path(name), name)
	}
	m.unmount()
	for _, name := range []string{"notes.txt", "dir/rows.avro"} {
		record, _ := recordOf(t, tb, name)
		require.NoError(t, os.Remove(record))
	}
	require.NoError(t, os.Rename(filepath.Join(tb.Folder, "_icefs/files/before.avro"), filepath.Join(tb.Folder, "_icefs/files/after.avro")))

	lost := map[string]string{}
	for _, finding := range verifyTable(t, 1, tb) {
		if finding.Code == "no-key" {
			lost[finding.Path] = finding.Message
		}
	}
	require.Len(t, lost, 3)
	assert.Contains(t, lost["notes.txt"], "its key record is missing")
	assert.Contains(t, lost["after.avro"], "under another name")
	m = mountTable(t, tb, "--rw")
	for name := range lost {
		assertErrno(t, syscall.ENOKEY, m.readError(name), name)
		assert.NoError(t, os.Remove(m.path(name)))
	}
	verifyTable(t, 0, tb)
}

func TestAFullDiskFailsTheWrite(t *testing.T) {
	t.Parallel()
	disk, m := mountOnSmallDisk(t)
	writeTestFile(t, m.path("log"), "1\n")
	writeTestFile(t, m.path("spare"), "")
	assertErrno(t, syscall.ENOSPC, os.WriteFile(filepath.Join(disk, "filler"), make([]byte, 8*mebibyte), 0o600))
	for _, script := range []string{"echo 2 >> log", "echo 2 > log", "echo 2 > new", ": > new"} {
		assert.Contains(t, runInBash(t, 1, m.dir, script).stderr, "No space left", script)
	}
	assert.Equal(t, "1\n", string(m.read("log")))
	assert.NoError(t, os.Remove(m.path("spare")))
}

func TestModesLinksAndLongNames(t *testing.T) {
	t.Parallel()
	site := newWriteSite(t, "disk", "empty")
	m := site.mount("--rw")
	path := writeTestFile(t, m.path("secret"), "text")
	file := openUntilEnd(t, path)
	require.NoError(t, os.Chmod(path, 0))
	for _, mount := range []*testMount{m, site.mount()} {
		info, err := os.Stat(mount.path("secret"))
		require.NoError(t, err)
		assert.Zero(t, info.Mode())
	}
	require.NoError(t, os.Remove(path))
	var stat syscall.Stat_t
	require.NoError(t, syscall.Fstat(int(file.Fd()), &stat))
	assert.Zero(t, stat.Nlink)

	long := m.path(strings.Repeat("x", 256))
	for _, err := range []error{errorOf(os.Stat(long)), os.Chmod(long, 0), syscall.Unlink(long), os.Mkdir(long, 0)} {
		assertErrno(t, syscall.ENAMETOOLONG, err)
	}
}

// Programs on one mount lock a file through the kernel, which only works while it stays one inode.
func TestLocksHoldAcrossWrites(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "flock")
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		runInBash(t, 0, site.mount("--rw").dir, `echo 0 > count
			for worker in 1 2 3; do
				for step in 1 2 3 4 5 6 7 8; do flock count bash -c 'echo $(($(<count) + 1)) > count'; done &
			done; wait`)
		assert.Equal(t, "24\n", site.cat("count"))
	})
}
