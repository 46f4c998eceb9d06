//go:build linux

package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"icefs/ags1"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
	"icefs/kms"
)

func TestMountShowsWhatJavaRead(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			m := mountTable(t, tb)
			assert.Contains(t, m.stderr.String(), filepath.Base(tb.Metadata), "it says which metadata it chose")
			for _, file := range tb.Files {
				path := tb.Path(file.Location)
				if file.Format != "parquet" || file.Envelope != "ags1" { // Parquet inside AGS1 shows only at open
					assert.Equal(t, file.Size(), statOf(t, m.path(path)).Size, "the size of %s before it is opened", path)
				}
				assert.Equal(t, file.Size(), statOfOpen(t, m.path(path)).Size, "the size of %s once it is open", path)
				m.assertFiles(tb, file)
			}
			for _, location := range tb.Expected.MetadataFiles {
				assert.Equal(t, testlake.ReadFile(t, tb.Stored(location)), m.read(tb.Path(location)))
			}
			assert.Equal(t, pathsUnder(t, tb.Folder), pathsUnder(t, m.dir))
			m.unmount()
			assert.Equal(t, []string{"."}, pathsUnder(t, m.dir))
		})
	}
}

func statOf(t *testing.T, path string) (stat unix.Stat_t) {
	t.Helper()
	require.NoError(t, unix.Stat(path, &stat), path)
	return stat
}

func statOfOpen(t *testing.T, path string) (stat unix.Stat_t) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	require.NoError(t, unix.Fstat(int(file.Fd()), &stat))
	return stat
}

// openUntilEnd opens a file that is closed before the test's mounts go.
func openUntilEnd(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func pathsUnder(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

// readMapped copies a range through mmap. A page that cannot be read gives EFAULT.
func readMapped(file *os.File, p []byte, off int) (err error) {
	mapped, err := unix.Mmap(int(file.Fd()), 0, off+len(p), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	defer func() {
		if recover() != nil {
			err = syscall.EFAULT
		}
		_ = unix.Munmap(mapped)
	}()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	copy(p, mapped[off:])
	return nil
}

func TestMountRandomRangesEqualWholeReads(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"avro_data", "parquet_rich", "parquet_in_ags1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			files := tb.Live("data")[:2]
			whole, m := mountTable(t, tb), mountTable(t, tb, "--cache-size", "64KiB")
			var readers sync.WaitGroup
			defer readers.Wait()
			for reader := range 12 {
				file := files[reader%len(files)]
				want := whole.read(tb.Path(file.Location))
				testlake.AssertPlaintext(t, want, file)
				open := openUntilEnd(t, m.path(tb.Path(file.Location)))
				readers.Go(func() {
					assert.NoError(t, compareRanges(open, want, uint64(reader)), "%s with seed %d", file.Location, reader)
				})
			}
		})
	}
}

func compareRanges(file *os.File, want []byte, seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	for round := range 30 {
		// Or the kernel would answer most reads itself.
		if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
			return err
		}
		off, buffer := random.IntN(len(want)), make([]byte, 1+random.IntN(1<<random.IntN(21)))
		if round%5 == 0 { // just before the end of a block, or of the file
			off = max(min((off/ags1.BlockSize+1)*ags1.BlockSize, len(want))-1-random.IntN(3), 0)
		}
		n := min(len(buffer), len(want)-off)
		var err error
		if round%3 == 0 {
			err = readMapped(file, buffer[:n], off)
		} else {
			n, err = file.ReadAt(buffer, int64(off))
		}
		if err != nil && err != io.EOF {
			return fmt.Errorf("round %d, %d bytes at %d: %w", round, len(buffer), off, err)
		}
		if !bytes.Equal(buffer[:n], want[off:min(off+len(buffer), len(want))]) {
			return fmt.Errorf("round %d: %d bytes at %d differ from the whole read", round, len(buffer), off)
		}
	}
	return nil
}

func TestMountAttributes(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_rich")
	paths := pathsUnder(t, tb.Folder)
	for i, path := range paths {
		require.NoError(t, os.Chtimes(filepath.Join(tb.Folder, path), time.Time{}, time.Unix(1_700_000_000+int64(i), 123_456_789)))
	}
	first, second := mountTable(t, tb), mountTable(t, tb)
	inodes := map[uint64]string{}
	for _, path := range paths {
		source, shown := statOf(t, filepath.Join(tb.Folder, path)), statOf(t, first.path(path))
		mode := uint32(unix.S_IFREG | 0o400)
		if source.Mode&unix.S_IFMT == unix.S_IFDIR {
			mode = unix.S_IFDIR | 0o500
		}
		assert.Equal(t, mode, shown.Mode, path)
		assert.Equal(t, source.Mtim, shown.Mtim, path)
		assert.EqualValues(t, os.Getuid(), shown.Uid, path)
		assert.GreaterOrEqual(t, shown.Blocks*512, shown.Size, "%s must not look sparse", path)
		assert.NotContains(t, inodes, shown.Ino, path)
		inodes[shown.Ino] = path
	}
	for _, path := range slices.Backward(paths) {
		assert.Equal(t, path, inodes[statOf(t, second.path(path)).Ino], "its inode in another mount")
	}
	assert.DirExists(t, first.path(".icefs"))
	assertErrno(t, syscall.ENOENT, errorOf(os.Stat(first.path("data/absent.parquet"))))
	assertErrno(t, syscall.ENOENT, errorOf(os.Stat(first.path(".icefs/absent"))))

	var usage unix.Statfs_t
	require.NoError(t, unix.Statfs(first.dir, &usage))
	assert.EqualValues(t, 255, usage.Namelen)
	assert.Positive(t, usage.Blocks)
	assert.Positive(t, usage.Files)
	assert.Zero(t, usage.Bavail)
	const options = unix.ST_RDONLY | unix.ST_NOSUID | unix.ST_NODEV
	assert.EqualValues(t, options, usage.Flags&options)
	for line := range strings.Lines(string(testlake.ReadFile(t, "/proc/self/mounts"))) {
		if strings.Contains(line, first.dir+" ") {
			assert.NotContains(t, line, "allow_other")
		}
	}
}

func TestMountListsALargeFolder(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	for i := range 700 {
		writeTestFile(t, filepath.Join(tb.Folder, "notes", fmt.Sprintf("%0200d", i)), "")
	}
	dir := openUntilEnd(t, mountTable(t, tb).path("notes"))
	for range 2 { // the second time after a rewind
		names, err := dir.Readdirnames(0)
		require.NoError(t, err)
		slices.Sort(names)
		assert.Equal(t, pathsUnder(t, filepath.Join(tb.Folder, "notes"))[1:], names)
		require.NoError(t, errorOf(dir.Seek(0, io.SeekStart)))
	}
}

func TestMountLeavesTheSourceUntouched(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "deletes")
	contents, paths := testlake.Fingerprint(t, tb.Folder), pathsUnder(t, tb.Folder)
	before := map[string]unix.Stat_t{}
	for _, path := range paths {
		path = filepath.Join(tb.Folder, path)
		require.NoError(t, os.Chtimes(path, time.Unix(1_000_000_000, 0), time.Time{})) // so old that relatime would renew it
		before[path] = statOf(t, path)
	}
	m := mountTable(t, tb)
	m.assertFiles(tb, tb.Files...)
	assert.Equal(t, paths, pathsUnder(t, m.dir))
	file := m.path(tb.Path(tb.Live("data")[0].Location))
	for change, err := range map[string]error{
		"create":   os.WriteFile(m.path("data/new"), nil, 0o600),
		"write":    errorOf(os.OpenFile(file, os.O_RDWR, 0)),
		"truncate": os.Truncate(file, 0),
		"remove":   os.Remove(file),
		"rename":   os.Rename(file, file+".old"),
		"mkdir":    os.Mkdir(m.path("new"), 0o700),
		"symlink":  os.Symlink("data", m.path("new")),
		"link":     os.Link(file, m.path("new")),
		"chmod":    os.Chmod(file, 0o600),
		"touch":    os.Chtimes(file, time.Now(), time.Now()),
		"setxattr": unix.Setxattr(file, "user.note", []byte("x"), 0),
	} {
		assertErrno(t, syscall.EROFS, err, change)
	}
	m.unmount()
	for path, stat := range before {
		now := statOf(t, path)
		assert.Equal(t, [3]unix.Timespec{stat.Atim, stat.Mtim, stat.Ctim}, [3]unix.Timespec{now.Atim, now.Mtim, now.Ctim}, path)
	}
	assert.Equal(t, contents, testlake.Fingerprint(t, tb.Folder))
}

func TestMountMovedTable(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_rich")
	moved := filepath.Join(t.TempDir(), `a b,c=d\e#%2F`)
	require.NoError(t, os.Rename(tb.Folder, moved))
	for _, name := range []string{moved, filepath.Join(moved, "metadata", filepath.Base(tb.Metadata))} {
		mountDaemon(t, name, "--key-file", tb.KeyFile).assertFiles(tb, tb.Files...)
	}
	alone := writeTestFile(t, filepath.Join(t.TempDir(), "saved.metadata.json"), testlake.ReadFile(t, filepath.Join(moved, "metadata", filepath.Base(tb.Metadata))))
	mountDaemon(t, alone, "--key-file", tb.KeyFile, "--map", tb.Expected.Location+"="+moved).assertFiles(tb, tb.Files...)
}

func TestMountWithRelativePaths(t *testing.T) {
	t.Parallel()
	tb, dir := testlake.Copy(t, "history"), newMountpoint(t)
	relative, err := filepath.Rel(tb.Lake, dir)
	require.NoError(t, err)
	m := &testMount{newIcefs(t, "mount", "--key-file", "keys.json", "warehouse/history/", "--map", testlake.Bucket+"=.", relative), dir}
	m.Dir = tb.Lake
	m.finish(0)
	m.assertFiles(tb, tb.Files...)
}

func TestMountPlainTableNeedsNoKey(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "plain_v1")
	mountDaemon(t, tb.Folder).assertFiles(tb, tb.Files...)
}

func TestMountExternalFiles(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "history")
	const recorded = testlake.Bucket + "warehouse/history_external"
	external := slices.DeleteFunc(slices.Clone(tb.Files), func(f testlake.File) bool { return !strings.HasPrefix(f.Location, recorded) })
	require.NotEmpty(t, external)
	moved := filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(tb.Stored(recorded), moved))
	writeTestFile(t, filepath.Join(moved, "neighbour"), "not the table's")

	m := mountTable(t, tb, "--map", recorded+"="+moved) // the longer prefix wins
	m.assertFiles(tb, tb.Files...)
	assert.Len(t, testlake.Fingerprint(t, m.path(".icefs/external")), len(external))
	assertErrno(t, syscall.ENOENT, m.readError(tb.Path(recorded+"/neighbour")))

	unmapped := mountForeground(t, tb.Folder, "--key-file", tb.KeyFile)
	assertErrno(t, syscall.EIO, unmapped.readError(tb.Path(external[0].Location)))
	unmapped.awaitStderr("--map " + recorded + "=")
	unmapped.assertFiles(tb, tb.Live("manifest")...)
}

func TestMountHistoryRevivesExpiredFiles(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	expired := slices.IndexFunc(tb.Expected.Files, func(f testlake.File) bool { return f.Expired })
	m, revived := mountTable(t, tb), mountTable(t, tb, "--history")
	assertErrno(t, syscall.ENOKEY, m.readError(tb.Path(tb.Expected.Files[expired].Location)))
	revived.assertFiles(tb, tb.Expected.Files...)
	assertErrno(t, syscall.ENOKEY, revived.readError(tb.Path(tb.Expected.Orphans[0].Location)))
}

func TestMountStatisticsKeyForms(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"key-metadata", "key-id", "encryption-key"} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, "deletes")
			document := tb.ReadMetadata(t)
			master, err := kms.OpenKeyFile(tb.KeyFile)
			require.NoError(t, err)
			ring := keymeta.NewRing(nil, master)
			kek, _, err := ring.KEK(t.Context(), testlake.MasterKeyID, 16, time.Now())
			require.NoError(t, err)
			keys := append(document["encryption-keys"].([]any), kek)
			for _, list := range []string{"statistics", "partition-statistics"} {
				entry := document[list].([]any)[0].(map[string]any)
				key := encryptInPlace(t, tb.Stored(entry["statistics-path"].(string)))
				sealed, err := ring.Seal(t.Context(), kek, key)
				require.NoError(t, err)
				entry["file-size-in-bytes"] = key.FileLength
				switch form {
				case "key-metadata":
					entry[form] = base64.StdEncoding.EncodeToString(key.Marshal())
				case "key-id":
					entry[form], keys = sealed.KeyID, append(keys, sealed)
				case "encryption-key":
					entry[form] = sealed
				}
			}
			document["encryption-keys"] = keys
			tb.WriteMetadata(t, document)
			mountTable(t, tb).assertFiles(tb, tb.Files...)
		})
	}
}

// encryptInPlace turns a file into AGS1 under a new key.
func encryptInPlace(t *testing.T, path string) keymeta.Metadata {
	t.Helper()
	key, err := keymeta.Generate(16)
	require.NoError(t, err)
	var stored bytes.Buffer
	writer, err := ags1.NewWriter(&stored, key.Key, key.AADPrefix)
	require.NoError(t, err)
	require.NoError(t, errorOf(writer.Write(testlake.ReadFile(t, path))))
	require.NoError(t, writer.Close())
	writeTestFile(t, path, stored.Bytes())
	key.FileLength = int64(stored.Len())
	return key
}

func TestMountFileReplacedWhileMounted(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "avro_data")
	file := tb.Live("data")[0]
	stored, path := tb.Stored(file.Location), tb.Path(file.Location)
	original := testlake.ReadFile(t, stored)
	replace := func(path string, data []byte) {
		require.NoError(t, os.Rename(writeTestFile(t, path+".new", data), path))
	}
	note := writeTestFile(t, filepath.Join(tb.Folder, "note.txt"), "old")
	m := mountTable(t, tb)

	assert.Equal(t, "old", string(m.read("note.txt")))
	replace(note, []byte("new and longer"))
	assert.Equal(t, "new and longer", string(m.read("note.txt")))

	pinned := openUntilEnd(t, m.path(path))
	replace(stored, testlake.ReadFile(t, tb.Stored(tb.Live("data")[1].Location)))
	assertErrno(t, syscall.EIO, m.readError(path))
	data, err := io.ReadAll(pinned)
	require.NoError(t, err, "an open file keeps its version")
	testlake.AssertPlaintext(t, data, file)

	replace(stored, original)
	m.assertFiles(tb, file)
	require.NoError(t, os.Remove(stored))
	assertErrno(t, syscall.ENOENT, m.readError(path))
}

func TestDaemonHidesItsArguments(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	m := mountTable(t, tb, "--map", "s3://top-secret/=/absent")
	proc := fmt.Sprint("/proc/", m.daemonPID())
	commandLine := string(testlake.ReadFile(t, proc+"/cmdline"))
	assert.Contains(t, commandLine, m.dir)
	assert.NotContains(t, commandLine, "top-secret")
	assert.NotContains(t, commandLine, tb.KeyFile)
	assert.Regexp(t, `Max core file size +0 +0`, string(testlake.ReadFile(t, proc+"/limits")))
	session, err := unix.Getsid(m.daemonPID())
	require.NoError(t, err)
	assert.Equal(t, m.daemonPID(), session, "it must outlive the terminal")
}

func TestDaemonReadsTheKeyFromAPipe(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	for _, name := range []string{"/dev/stdin", "/dev/fd/3"} {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, errorOf(writer.Write(testlake.ReadFile(t, tb.KeyFile))))
		require.NoError(t, writer.Close())
		m := newTestMount(t, tb.Folder, []string{"--key-file", name})
		if name == "/dev/stdin" {
			m.Stdin = reader
		} else {
			m.ExtraFiles = []*os.File{reader}
		}
		m.finish(0)
		require.NoError(t, reader.Close())
		m.assertFiles(tb, tb.Files...)
	}
}

func TestForegroundEndsCleanlyOnSignals(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "avro_data")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		for _, busy := range []bool{false, true} {
			t.Run(fmt.Sprint(signal, " busy ", busy), func(t *testing.T) {
				t.Parallel()
				m := mountForeground(t, tb.Folder, tb.Flags()...)
				m.assertFiles(tb, tb.Live("manifest")...)
				if busy {
					openUntilEnd(t, m.path(tb.Path(tb.Live("data")[0].Location)))
				}
				require.NoError(t, m.Process.Signal(signal))
				m.finish(0)
				assert.False(t, isMounted(m.dir))
			})
		}
	}
}

func TestForegroundEndsOnUnmount(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	m := mountForeground(t, tb.Folder, tb.Flags()...)
	m.assertFiles(tb, tb.Files...)
	m.unmount()
	assert.Empty(t, m.finish(0).stdout)
}

func TestUnmountWhileInUse(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "avro_data")
	m, file := mountTable(t, tb), tb.Live("data")[0]
	open := openUntilEnd(t, m.path(tb.Path(file.Location)))
	assert.Contains(t, runIcefs(t, 1, "unmount", m.dir).stderr, "--lazy")
	assert.True(t, isMounted(m.dir))

	runIcefs(t, 0, "unmount", "--lazy", m.dir)
	assert.False(t, isMounted(m.dir))
	data, err := io.ReadAll(open)
	require.NoError(t, err)
	testlake.AssertPlaintext(t, data, file)
	require.NoError(t, open.Close())
	waitUntil(t, "the daemon ends", func() bool { return !m.daemonRuns() })
}

func TestUnmountAfterACrash(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	m := mountTable(t, tb)
	again := tableArgs("mount", tb, m.dir)
	assert.Contains(t, runIcefs(t, 1, again...).stderr, "already mounted")
	require.True(t, m.daemonRuns())
	require.NoError(t, syscall.Kill(m.daemonPID(), syscall.SIGKILL))
	waitUntil(t, "the mount is dead", func() bool { return unix.Statfs(m.dir, new(unix.Statfs_t)) == syscall.ENOTCONN })

	assert.Regexp(t, "stale.*icefs unmount", runIcefs(t, 1, again...).stderr)
	runIcefs(t, 0, "unmount", m.dir)
	assert.Contains(t, runIcefs(t, 1, "unmount", m.dir).stderr, "not an icefs mount")
	runIcefs(t, 0, again...)
	m.assertFiles(tb, tb.Files...)
}

func TestMountRefusesBadMountpoints(t *testing.T) {
	t.Parallel()
	testlake.RequireFUSE(t)
	tb := testlake.Copy(t, "parquet_basic")
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(tb.Folder, link))
	for _, mountpoint := range []string{tb.Folder, filepath.Dir(tb.Folder), filepath.Join(tb.Folder, "data"), link} {
		assert.Contains(t, runIcefs(t, 2, tableArgs("mount", tb, mountpoint)...).stderr, "overlaps")
	}
	keyFile := writeTestFile(t, filepath.Join(t.TempDir(), "keys.json"), testlake.ReadFile(t, tb.KeyFile))
	assert.Contains(t, runIcefs(t, 2, "mount", tb.Folder, filepath.Dir(keyFile), "--key-file", keyFile).stderr, "overlaps the key file")
	assert.Contains(t, runIcefs(t, 1, tableArgs("mount", tb, filepath.Join(tb.Lake, "absent"))...).stderr, "mkdir -p")
	assert.Contains(t, runIcefs(t, 1, tableArgs("mount", tb, keyFile)...).stderr, "not a folder")
}
