package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

const mebibyte = 1 << 20

// A writeSite is a copy of a test table, on a disk or in S3.
type writeSite struct {
	t        *testing.T
	table    *testlake.Table
	location string
	flags    []string
	// These are nil for a disk.
	s3    *testserver.S3
	proxy *testserver.Proxy
}

func newWriteSite(t *testing.T, kind, name string) *writeSite {
	t.Helper()
	tb := testlake.Copy(t, name)
	s := &writeSite{t: t, table: tb, location: tb.Folder, flags: tb.Flags()}
	if kind == "s3" {
		s.s3, s.location = testserver.FakeS3(t, "lake"), tb.Expected.Location
		s.s3.Upload(t, tb.Folder, s.location)
		s.proxy = testserver.NewProxy(t, s.s3.URL)
		s.flags = append(testserver.ConfFlags(testserver.S3Properties(s.proxy.URL)), "--key-file", tb.KeyFile)
	}
	return s
}

var siteKinds = []string{"disk", "s3"}

func onDiskAndS3(t *testing.T, test func(*testing.T, *writeSite)) {
	for _, kind := range siteKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, newWriteSite(t, kind, "parquet_basic"))
		})
	}
}

func (s *writeSite) args(command string, more ...string) []string {
	return slices.Concat([]string{command, s.location}, more, s.flags)
}

func (s *writeSite) mount(flags ...string) *testMount {
	s.t.Helper()
	return mountDaemon(s.t, s.location, slices.Concat(s.flags, flags)...)
}

// cat reads what is published, as another host would.
func (s *writeSite) cat(name string) string {
	s.t.Helper()
	return runIcefs(s.t, 0, s.args("cat", name)...).stdout
}

// names lists the stored files.
func (s *writeSite) names() (names []string) {
	if s.s3 == nil {
		return slices.Sorted(maps.Keys(testlake.Fingerprint(s.t, s.location)))
	}
	for _, key := range s.s3.Keys(s.t, s.location+"/") {
		names = append(names, strings.TrimPrefix(testlake.Bucket+key, s.location+"/"))
	}
	return names
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data) // never fails
	return data
}

// dropPages makes the next read reach the filesystem.
func dropPages(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

func openToWrite(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// writerVariable makes the test binary a writer with many threads: it writes to the file that this names, and is killed.
const writerVariable = "ICEFS_TEST_KILLED_WRITER"

func init() {
	if path := os.Getenv(writerVariable); path != "" {
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil && errorOf(file.Write(noise(0, 3*mebibyte))) == nil {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		os.Exit(1)
	}
}

func TestWriteEverydayTools(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "dash", "rsync", "sed")
	const script = `set -e
		cp -p "$SOURCE/sub/big" copied
		cp -a "$SOURCE" tree
		rsync -a "$SOURCE/" synced/
		echo changed >> synced/small; rsync -a "$SOURCE/" synced/
		rsync -a --inplace "$SOURCE/sub/big" tree/small
		for shell in bash dash; do
			$shell -ec 'echo old > $0; echo one > $0; echo two >> $0; /bin/echo three >> $0
				{ echo a; /bin/echo b; echo c; } > $0.group
				exec 3> $0.held; echo x >&3; /bin/echo y >&3; exec 3>&-
				: > $0.empty; cat $0 | sort > $0.sorted' $shell
		done
		sed -i s/two/2/ bash
		echo saved > .dash.swp; mv .dash.swp dash
		cp -r tree gone; rm -r gone; mv tree moved`
	source := t.TempDir()
	for name, data := range map[string][]byte{"small": []byte("small\n"), "sub/big": noise(1, 2*mebibyte+5), "sub/empty": nil} {
		path := writeTestFile(t, filepath.Join(source, name), data)
		require.NoError(t, os.Chmod(path, 0o440|fs.FileMode(len(data)&1^1)<<7))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(86400, 123456789)))
	}
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		m, folder := site.mount("--rw"), t.TempDir()
		require.NoError(t, os.Mkdir(m.path("work"), 0o700))
		for _, dir := range []string{folder, m.path("work")} {
			assert.Empty(t, runInBash(t, 0, dir, fmt.Sprintf("SOURCE=%q\n%s", source, script)).stderr)
		}
		m.unmount()
		want, err := describeTree(folder)
		require.NoError(t, err)
		got, err := describeTree(site.mount("--rw").path("work"))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func TestWriteKilledWriters(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "dash")
	site := newWriteSite(t, "disk", "parquet_basic")
	m := site.mount("--rw")
	const dies = `sh -c 'echo partial; kill -KILL $$'`
	scripts := map[string]string{
		"direct":        `sh -c 'exec > $0; echo partial; kill -TERM $$' $F`,
		"in-place":      `sh -c 'exec 1<> $F; echo partial; kill -KILL $$'`,
		"append":        dies + ` >> $F`,
		"bash":          dies + ` > $F`,
		"bash-group":    `{ echo first; ` + dies + `; } > $F`,
		"dash":          `dash -c '"$@" > $F; exit $?' - ` + dies,
		"before-writes": `dash -c '"$@" > $F; exit $?' - sh -c 'kill -KILL $$'`,
		"threads":       writerVariable + `=$F icefs`,
	}
	old := strings.Repeat("the previous content\n", 1000)
	for name, script := range scripts {
		writeTestFile(t, m.path(name), old)
		require.Equal(t, old, string(m.read(name))) // now the kernel has its pages
		result := runInBash(t, 0, m.dir, "export F="+name+"; "+script+"; echo $?")
		assert.Contains(t, []string{"137\n", "143\n"}, result.stdout, name)
		assert.True(t, old == string(m.read(name)), "%s, on the same mount", name)
	}
	runInBash(t, 0, m.dir, dies+" > never; true")
	assertErrno(t, syscall.ENOENT, m.readError("never"))

	// A parent opens the file for its child, and closes its own descriptor before the child writes.
	if _, err := os.Stat("/proc/thread-self/children"); err == nil {
		scripts["handed-over"] = ""
		file := openToWrite(t, writeTestFile(t, m.path("handed-over"), old), os.O_TRUNC)
		child := newIcefs(t)
		child.Path, child.Args, child.Stdout = "/bin/sh", []string{"sh", "-c", "read go; echo partial; kill -KILL $$"}, file
		input, err := child.StdinPipe()
		require.NoError(t, err)
		child.start()
		require.NoError(t, file.Close())
		require.NoError(t, input.Close())
		child.finish(-1)
	}
	m.unmount()
	m = site.mount()
	for name := range scripts {
		assert.True(t, old == string(m.read(name)), "%s, after a remount", name)
	}
	assert.NotContains(t, site.names(), "_icefs/files/never")
}

func TestWritePublishesAtLastCloseOrFsync(t *testing.T) {
	t.Parallel()
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		m := site.mount("--rw")
		file := openToWrite(t, writeTestFile(t, m.path("f"), "old"), os.O_TRUNC)
		require.NoError(t, errorOf(file.WriteString("new")))
		duplicate, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		require.NoError(t, err)
		require.NoError(t, syscall.Close(duplicate))
		assert.Equal(t, "old", site.cat("f")) // this also forks and execs while the file is open
		assert.Equal(t, "new", string(m.read("f")))
		require.NoError(t, file.Sync())
		assert.Equal(t, "new", site.cat("f"))
		require.NoError(t, errorOf(file.WriteString("er")))

		mapping, err := unix.Mmap(int(file.Fd()), 0, 5, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		require.NoError(t, err)
		require.NoError(t, file.Close())
		assert.Equal(t, "newer", site.cat("f"))
		// The kernel copies for us: a page fault in Go code would hold up the runtime, and so the S3 in this process.
		source := openUntilEnd(t, writeTestFile(t, filepath.Join(t.TempDir(), "source"), "later"))
		require.NoError(t, errorOf(source.Read(mapping)))
		require.NoError(t, unix.Munmap(mapping))
		m.unmount()
		assert.Equal(t, "later", site.cat("f"))
	})
}

// mountOnSmallDisk mounts an empty table that lies on a disk of 4 MiB.
func mountOnSmallDisk(t *testing.T) (disk string, m *testMount) {
	tb, disk := testlake.Load(t, "empty"), t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=4m"); err != nil {
		t.Skipf("only root can make a small disk: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) })
	require.NoError(t, os.CopyFS(disk, os.DirFS(tb.Folder)))
	return disk, mountDaemon(t, disk, "--rw", "--key-file", tb.KeyFile)
}

func TestWriteFullDisk(t *testing.T) {
	t.Parallel()
	_, m := mountOnSmallDisk(t)
	old := noise(1, 2*mebibyte+100)
	path := writeTestFile(t, m.path("f"), old)

	file := openToWrite(t, path, os.O_TRUNC)
	assertErrno(t, syscall.ENOSPC, errorOf(file.Write(noise(2, 8*mebibyte))))
	assertErrno(t, syscall.ENOSPC, file.Close())
	assert.True(t, bytes.Equal(old, m.read("f")))

	file = openToWrite(t, path, 0) // this change fits, but a second copy of the rest does not
	assertErrno(t, syscall.ENOSPC, errorOf(file.WriteString("change")))
	assertErrno(t, syscall.ENOSPC, file.Close())
	assert.True(t, bytes.Equal(old, m.read("f")))

	writeTestFile(t, path, noise(3, mebibyte)) // the space has been given back
}

func TestWriteCloseReturnsS3Failure(t *testing.T) {
	t.Parallel()
	site := newWriteSite(t, "s3", "parquet_basic")
	m := site.mount("--rw")
	path := writeTestFile(t, m.path("notes"), "old")
	for _, refused := range []string{"_icefs/keys", "/notes"} {
		site.proxy.Inject(testserver.On("PUT", refused), testserver.Always, testserver.AccessDenied)
		for _, file := range []*os.File{openToWrite(t, path, 0), openToWrite(t, path+".new", os.O_CREATE)} {
			require.NoError(t, errorOf(file.WriteString("new")))
			assertErrno(t, syscall.EACCES, file.Close(), refused)
		}
		site.proxy.Heal()
		assert.Equal(t, "old", string(m.read("notes")))
		assertErrno(t, syscall.ENOENT, m.readError("notes.new"))
	}
	assert.Equal(t, "old", site.cat("notes"))
	assertErrno(t, syscall.EILSEQ, os.WriteFile(m.path("\xff"), nil, 0o600))
}

func TestWriteOpenFileOutlivesItsName(t *testing.T) {
	t.Parallel()
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		m, data := site.mount("--rw"), noise(1, 3*mebibyte)
		for _, name := range []string{"unlinked", "replaced", "moved"} {
			writeTestFile(t, m.path(name), data)
		}
		m.unmount()
		m = site.mount("--rw")
		files := []*os.File{openUntilEnd(t, m.path("unlinked")), openUntilEnd(t, m.path("replaced")), openUntilEnd(t, m.path("moved"))}
		require.NoError(t, os.Remove(m.path("unlinked")))
		require.NoError(t, os.Rename(m.path("moved"), m.path("replaced")))
		for _, file := range files {
			read, err := io.ReadAll(file)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, read), file.Name())
		}
	})
}

func TestWriteLeavesTheTableAlone(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	writeTestFile(t, filepath.Join(tb.Folder, "stray.txt"), "no mount wrote this")
	m := mountTable(t, tb, "--rw")
	mine := writeTestFile(t, m.path("data/mine"), "mine")
	before := testlake.Fingerprint(t, tb.Folder)
	for _, name := range []string{tb.Path(tb.Live("data")[0].Location), tb.Path(tb.Live("manifest")[0].Location), tb.Path(tb.Expected.CurrentMetadata), "stray.txt", ".icefs/status.json"} {
		path := m.path(name)
		for change, err := range map[string]error{
			"write":       errorOf(os.OpenFile(path, os.O_WRONLY, 0)),
			"append":      errorOf(os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0)),
			"O_TRUNC":     errorOf(os.OpenFile(path, os.O_RDONLY|os.O_TRUNC, 0)),
			"truncate":    os.Truncate(path, 0),
			"chmod":       os.Chmod(path, 0o600),
			"chown":       os.Chown(path, os.Getuid(), os.Getgid()),
			"utimes":      os.Chtimes(path, time.Now(), time.Now()),
			"unlink":      syscall.Unlink(path),
			"rename":      syscall.Rename(path, m.path("elsewhere")),
			"rename over": syscall.Rename(mine, path),
			"link":        os.Link(path, m.path("elsewhere")),
		} {
			assertErrno(t, syscall.EPERM, err, "%s %s", change, name)
		}
	}
	for _, name := range []string{"metadata/v99.metadata.json", "_icefs", "detached", ".icefs/new"} {
		assertErrno(t, syscall.EPERM, os.WriteFile(m.path(name), nil, 0o600), name)
		assertErrno(t, syscall.EPERM, os.Mkdir(m.path(name), 0o700), name)
		assertErrno(t, syscall.EPERM, syscall.Rename(mine, m.path(name)), name)
	}
	for _, name := range []string{"data", "metadata"} {
		assertErrno(t, syscall.EPERM, syscall.Rename(m.path(name), m.path("elsewhere")), name)
		assertErrno(t, syscall.EPERM, syscall.Rmdir(m.path(name)), name)
		assertErrno(t, syscall.EPERM, os.Chmod(m.path(name), 0o777), name)
	}
	assert.Equal(t, before, testlake.Fingerprint(t, tb.Folder))
	m.assertFiles(tb, tb.Files...)
}

func TestWriteKeyIDRule(t *testing.T) {
	t.Parallel()
	tb, plain := testlake.Copy(t, "parquet_basic"), testlake.Copy(t, "plain")
	assertMountRefused(t, 2, testlake.MasterKeyID, tb.Folder, append(tb.Flags(), "--rw", "--key-id", "another")...)
	assertMountRefused(t, 2, "--key-id", plain.Folder, append(plain.Flags(), "--rw")...)
	assertMountRefused(t, 4, "another", plain.Folder, append(plain.Flags(), "--rw", "--key-id", "another")...)
	writeTestFile(t, mountTable(t, plain, "--rw", "--key-id", testlake.MasterKeyID).path("f"), "text")
	assert.Equal(t, "text", runIcefs(t, 0, tableArgs("cat", plain, "f")...).stdout)

	transit := newFakeTransit(t, tb)
	document := tb.ReadMetadata(t)
	document["properties"].(map[string]any)["encryption.key-id"] = transit.keys[0]
	tb.WriteMetadata(t, document)
	assertMountRefused(t, 2, "--key-id", tb.Folder, append(transit.flags, "--rw")...)
	writeTestFile(t, mountDaemon(t, tb.Folder, append(transit.flags, "--rw", "--key-id", transit.keys[0])...).path("f"), "text")
	assert.Equal(t, "text", runIcefs(t, 0, append([]string{"cat", tb.Folder, "f"}, transit.flags...)...).stdout)
}

func TestWritePutsNoPlaintextOnDisk(t *testing.T) {
	t.Parallel()
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		const secret = "a line that must stay secret\n"
		m := site.mount("--rw")
		file := openToWrite(t, m.path("f"), os.O_CREATE)
		require.NoError(t, errorOf(file.WriteString(strings.Repeat(secret, 3*mebibyte/len(secret)))))
		// What the daemon has open includes a file without a name.
		paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.daemonPID()))
		require.NoError(t, err)
		staged := 0
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				data, _ := os.ReadFile(path) // it may have been closed since
				staged = max(staged, len(data))
				assert.False(t, bytes.Contains(data, []byte(secret)), path)
			}
		}
		if len(paths) > 0 { // only root sees into a process that forbids core dumps
			assert.Greater(t, staged, mebibyte)
		}
		search := func() {
			for _, name := range site.names() {
				if site.s3 != nil {
					assert.False(t, bytes.Contains(site.s3.Get(t, site.location+"/"+name), []byte(secret)), name)
				} else {
					assert.False(t, bytes.Contains(testlake.ReadFile(t, filepath.Join(site.location, name)), []byte(secret)), name)
				}
			}
		}
		search()
		require.NoError(t, file.Close())
		search()
	})
}

func TestWriteIsSeenByOtherMounts(t *testing.T) {
	t.Parallel()
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		writer, reader, second := site.mount("--rw"), site.mount(), site.mount("--rw")
		for _, m := range []*testMount{reader, second} { // they learn that there are no records yet
			require.NoError(t, errorOf(os.Stat(m.path("data"))))
		}
		for _, text := range []string{"first", "other", "a longer one"} {
			writeTestFile(t, writer.path("f"), text)
			waitUntil(t, "the reader sees "+text, func() bool { return string(reader.read("f")) == text })
		}
		file := openToWrite(t, second.path("f"), os.O_APPEND)
		require.NoError(t, errorOf(file.WriteString(", and more")))
		require.NoError(t, file.Close())
		assert.Equal(t, "a longer one, and more", site.cat("f"))
	})
}

func TestWriteMemoryDoesNotGrow(t *testing.T) {
	t.Parallel()
	m := mountTable(t, testlake.Copy(t, "empty"), "--rw")
	peakAfter := func(mebibytes int) int {
		file, data := openToWrite(t, m.path("big"), os.O_CREATE|os.O_TRUNC), noise(1, mebibyte-1)
		for range mebibytes {
			require.NoError(t, errorOf(file.Write(data)))
		}
		require.NoError(t, file.Close())
		status := testlake.ReadFile(t, fmt.Sprintf("/proc/%d/status", m.daemonPID()))
		kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		require.NoError(t, err)
		return kibibytes >> 10
	}
	small := peakAfter(64)
	assert.Less(t, peakAfter(256), small+96, "MiB")
}
