package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"icefs/internal/testkit/testlake"
)

func TestMountHidesChecksumsOfCiphertext(t *testing.T) {
	t.Parallel()
	checksumOf := func(path string) string { return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".crc") }
	for name, hidden := range map[string]bool{"parquet_basic": true, "plain": false} {
		tb := testlake.Copy(t, name)
		ofData, ofMetadata := checksumOf(tb.Path(tb.Live("data")[0].Location)), checksumOf(tb.Path(tb.Expected.CurrentMetadata))
		for _, path := range []string{ofData, ofMetadata} {
			writeTestFile(t, filepath.Join(tb.Folder, path), "crc\x00")
		}
		m := mountTable(t, tb, "--rw", "--key-id", testlake.MasterKeyID)
		writeTestFile(t, m.path(".mine.crc"), "of plaintext")
		for path, shown := range map[string]bool{ofData: !hidden, ofMetadata: true, ".mine.crc": true} {
			listed, err := filepath.Glob(filepath.Join(filepath.Dir(m.path(path)), "*.crc"))
			require.NoError(t, err)
			assert.Equal(t, shown, len(listed) == 1, "%s of %s is listed", path, name)
			assert.Equal(t, shown, m.readError(path) == nil, "%s of %s is read", path, name)
			assert.Contains(t, listedByPath(t, tb), path)
		}
	}
}

func TestSeekingHolesAndData(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	data := tb.Live("data")[0]
	file := openUntilEnd(t, mountTable(t, tb).path(tb.Path(data.Location)))
	for whence, want := range map[int]int64{unix.SEEK_DATA: 5, unix.SEEK_HOLE: data.Size()} {
		at, err := file.Seek(5, whence)
		require.NoError(t, err)
		assert.Equal(t, want, at)
		assertErrno(t, syscall.ENXIO, errorOf(file.Seek(data.Size(), whence)))
	}
}

func TestExportIntoAWritableMount(t *testing.T) {
	t.Parallel()
	m := mountTable(t, testlake.Copy(t, "empty"), "--rw")
	runIcefs(t, 0, tableArgs("export", testlake.Load(t, "deletes"), m.path("copy"))...)
	runIcefs(t, 0, "verify", "--strict", m.path("copy"))
}

func TestExportWithoutHardLinks(t *testing.T) {
	t.Parallel()
	dest := filepath.Join(t.TempDir(), "copy")
	p := newIcefs(t, tableArgs("export", testlake.Load(t, "deletes"), dest)...)
	p.traced("-o", os.DevNull, "-e", "trace=renameat2,linkat", "-e", "inject=renameat2:error=EINVAL", "-e", "inject=linkat:error=EPERM").finish(0)
	runIcefs(t, 0, "verify", "--strict", dest)
}
