//go:build linux

package fusefs

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"
	"unsafe"

	"icefs"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/vfs"
	"icefs/internal/testkit/testlake"
)

// These tests serve a mount from their own process, where the race detector
// sees it. Those in cmd/icefs run the daemon as a process of its own.

func mount(t *testing.T, tb *testlake.Table, writable bool) string {
	t.Helper()
	// The cache is small, so that blocks are evicted.
	table, err := icefs.Open(t.Context(), tb.Folder, icefs.Options{KeyFile: tb.KeyFile, CacheSize: 2 << 20, Writable: writable})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, table.Close()) })
	return mountTree(t, table)
}

func mountTree(t *testing.T, tree Tree) string {
	t.Helper()
	testlake.RequireFUSE(t)
	dir := t.TempDir()
	server, err := Mount(dir, tree, Options{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, server.Unmount())
		server.Wait()
	})
	return dir
}

// readShuffled reads a file in pieces of one random size, in random order.
func readShuffled(path string, size int64, random *rand.Rand) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data := make([]byte, size)
	step := 1 + int(size)/(1+random.IntN(40))
	pieces := slices.Collect(slices.Chunk(data, step))
	for _, i := range random.Perm(len(pieces)) {
		if _, err := file.ReadAt(pieces[i], int64(i*step)); err != nil {
			return nil, err
		}
	}
	if n, err := file.ReadAt(make([]byte, 1), size); err != io.EOF {
		return nil, fmt.Errorf("%s: %d bytes past the end, and the error %v", path, n, err)
	}
	return data, nil
}

func TestConcurrentReadsGiveJavasBytes(t *testing.T) {
	tb := testlake.Load(t, "avro_data")
	dir := mount(t, tb, false)
	require.NotEmpty(t, tb.Files)
	var readers sync.WaitGroup
	for seed := range uint64(8) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for _, i := range random.Perm(len(tb.Files)) {
				file := tb.Files[i]
				data, err := readShuffled(filepath.Join(dir, tb.Path(file.Location)), file.Size(), random)
				assert.NoError(t, err)
				assert.Equal(t, file.PlaintextSHA256, testlake.SHA256(data), file.Location)
			}
		})
	}
	readers.Wait()
}

func TestListingsGiveJavasSizes(t *testing.T) {
	tb := testlake.Load(t, "parquet_rich")
	dir := mount(t, tb, false)
	sizes := map[string]int64{}
	require.NoError(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil {
			sizes[path] = info.Size()
		}
		return err
	}))
	require.NotEmpty(t, tb.Files)
	for _, file := range tb.Files {
		assert.Equal(t, file.Size(), sizes[filepath.Join(dir, tb.Path(file.Location))], file.Location)
	}
	assert.ErrorIs(t, os.WriteFile(filepath.Join(dir, "new"), nil, 0o600), syscall.EROFS)
}

func TestOpeningASmallFileFillsThePageCache(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	small := slices.MinFunc(tb.Files, func(a, b testlake.File) int { return int(a.Size() - b.Size()) })
	file, err := os.Open(filepath.Join(mount(t, tb, false), tb.Path(small.Location)))
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, int(small.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
	require.NoError(t, err)
	defer func() { _ = syscall.Munmap(mapped) }()
	var resident [largestPreloaded / 4096]byte
	_, _, errno := syscall.Syscall(syscall.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)), uintptr(unsafe.Pointer(&resident)))
	require.Zero(t, errno)
	require.Equal(t, byte(1), resident[(len(mapped)-1)/os.Getpagesize()]&1)
	data, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.Equal(t, small.PlaintextSHA256, testlake.SHA256(data))
}

func TestOnlyUserAttributesAreSupported(t *testing.T) {
	dir := mount(t, testlake.Load(t, "parquet_basic"), false)
	for name, want := range map[string]error{
		"system.posix_acl_access": syscall.ENOTSUP, "security.selinux": syscall.ENOTSUP, "user.other": syscall.ENODATA,
	} {
		_, err := syscall.Getxattr(filepath.Join(dir, "data"), name, nil)
		assert.Equal(t, want, err, name)
	}
}

func TestASyncedFileIsStoredEncrypted(t *testing.T) {
	tb := testlake.Copy(t, "parquet_basic")
	dir := mount(t, tb, true)
	content := bytes.Repeat([]byte("in the clear "), 100_000)
	file, err := os.Create(filepath.Join(dir, "notes"))
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	_, err = file.Write(content)
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	folder, err := os.Open(dir)
	require.NoError(t, err)
	assert.NoError(t, folder.Sync())
	assert.NoError(t, folder.Close())

	assert.False(t, bytes.Contains(testlake.ReadFile(t, filepath.Join(tb.Folder, "_icefs/files/notes")), []byte("in the clear")))
	again := testlake.ReadFile(t, filepath.Join(mount(t, tb, false), "notes"))
	assert.Equal(t, testlake.SHA256(content), testlake.SHA256(again))
}

func TestASlowListingDoesNotMoveTheEndOfAFile(t *testing.T) {
	dir := mount(t, testlake.Copy(t, "parquet_basic"), true)
	for i := range 16 { // more than the kernel's first request takes
		require.NoError(t, os.Mkdir(filepath.Join(dir, fmt.Sprint(i, strings.Repeat("a", 200))), 0o700))
	}
	path := filepath.Join(dir, "zz.log")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	add := func(line string) {
		_, err := file.WriteString(line)
		require.NoError(t, err)
	}
	folder, err := os.Open(dir)
	require.NoError(t, err)
	defer func() { _ = folder.Close() }()

	add("one\n")
	_, err = syscall.ReadDirent(int(folder.Fd()), make([]byte, 512))
	require.NoError(t, err)
	add("two\n")
	names, err := folder.Readdirnames(0)
	require.NoError(t, err)
	require.Contains(t, names, "zz.log")
	add("three\n")
	assert.Equal(t, "one\ntwo\nthree\n", string(testlake.ReadFile(t, path)))
}

func TestAListingLeavesOutWhatLinuxRefuses(t *testing.T) {
	var log strings.Builder
	f := &filesystem{Options: Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}
	longest := strings.Repeat("x", 1024)
	var nodes []vfs.Node
	for _, name := range []string{"", ".", "..", "a/b", "a\x00b", longest + "x", longest, "...", "\xff\n"} {
		nodes = append(nodes, vfs.Node{Name: name})
	}
	var names []string
	for _, entry := range f.listing("data", nodes) {
		names = append(names, entry.Name)
	}
	assert.Equal(t, []string{".", "..", longest, "...", "\xff\n"}, names)
	assert.Contains(t, log.String(), "path=data names=6")
}

type anyTree struct{ files fstest.MapFS }

func (a anyTree) FS() fs.FS { return a.files }

func TestAnyTreeCanBeMounted(t *testing.T) {
	large := bytes.Repeat([]byte("0123456789"), 1000)
	dir := mountTree(t, anyTree{fstest.MapFS{"a/b/large": {Data: large}, "a/small": {Data: []byte("small")}, "empty": {}}})
	require.NoError(t, fstest.TestFS(os.DirFS(dir), "a/b/large", "a/small", "empty"))
	assert.True(t, bytes.Equal(large, testlake.ReadFile(t, filepath.Join(dir, "a/b/large"))))
	assert.NoFileExists(t, filepath.Join(dir, "absent"))
}
