package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"icefs/internal/testkit/testlake"
)

// filesBeneath returns the paths, from the mount's root, of the files and links under a folder.
func (m *testMount) filesBeneath(folder string) (paths []string) {
	m.t.Helper()
	require.NoError(m.t, fs.WalkDir(os.DirFS(m.dir), folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// attributesOf returns a file's extended attributes, without their prefix.
func (m *testMount) attributesOf(path string) map[string]string {
	m.t.Helper()
	buffer, values := make([]byte, 4096), map[string]string{}
	n, err := unix.Listxattr(m.path(path), buffer)
	require.NoError(m.t, err)
	for name := range strings.FieldsFuncSeq(string(buffer[:n]), func(r rune) bool { return r == 0 }) {
		n, err := unix.Getxattr(m.path(path), name, buffer)
		require.NoError(m.t, err)
		values[strings.TrimPrefix(name, "user.icefs.")] = string(buffer[:n])
	}
	return values
}

func TestSnapshotFoldersLinkToWhatJavaRead(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"deletes", "history"} {
		tb := testlake.Load(t, name)
		m := mountTable(t, tb)
		for _, s := range tb.Snapshots {
			var want, got []string
			for _, location := range s.Files {
				want = append(want, m.path(tb.Path(location)))
			}
			for _, link := range m.filesBeneath(fmt.Sprint(".icefs/snapshots/", s.ID)) {
				target, err := filepath.EvalSymlinks(m.path(link))
				require.NoError(t, err)
				got = append(got, target)
			}
			assert.ElementsMatch(t, want, got)
		}
	}
}

func TestCatReachesTheSpecialFolder(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	m := mountTable(t, tb)
	paths := append(m.filesBeneath(".icefs/json"), ".icefs/files.jsonl")
	for _, folder := range []string{".icefs/external", ".icefs/snapshots", ".icefs/current", ".icefs/refs/main"} {
		paths = append(paths, m.filesBeneath(folder)...)
	}
	var want []byte
	for _, path := range paths {
		want = append(want, m.read(path)...)
	}
	assert.Equal(t, testlake.SHA256(want), testlake.SHA256([]byte(runIcefs(t, 0, tableArgs("cat", tb, paths...)...).stdout)))
	status := parseJSONLines[map[string]any](t, runIcefs(t, 0, tableArgs("cat", tb, ".icefs/status.json")...).stdout)[0]
	assert.Equal(t, fmt.Sprint(tb.Current.ID), status["current_snapshot_id"])
}

func TestGrepFindsEveryRow(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	counts := runInBash(t, 0, mountTable(t, tb).dir, `grep -rc '"_pos"' .icefs/json`).stdout
	assert.Contains(t, counts, ".icefs/json/_icefs/external/")
	for _, file := range tb.Live("data") {
		assert.Contains(t, counts, fmt.Sprintf(".icefs/json/%s.jsonl:%d\n", strings.Replace(tb.Path(file.Location), ".icefs/", "_icefs/", 1), file.RecordCount))
	}
}

func TestRefNamesStayDistinct(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	for i, ref := range []string{"a/b", "a%2Fb", "a%252Fb", ".."} {
		document["refs"].(map[string]any)[ref] = map[string]any{"snapshot-id": tb.Snapshots[i%3].ID, "type": "tag"}
	}
	tb.WriteMetadata(t, document)
	for i, name := range []string{"a%2Fb", "a%252Fb", "a%25252Fb", "%.."} {
		list := runIcefs(t, 0, tableArgs("cat", tb, ".icefs/refs/"+name+"/manifest-list.avro")...).stdout
		testlake.AssertPlaintext(t, []byte(list), fileAddedBy(t, tb, i%3, "manifest-list"))
	}
}

func TestSpecialFolderOfADamagedTable(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	manifest, sound := fileAddedBy(t, tb, 2, "manifest"), fileAddedBy(t, tb, 0, "data")
	testlake.Flip(t, tb.Stored(manifest.Location), 100)
	m := mountTable(t, tb)
	assert.Contains(t, string(m.read(".icefs/current/INCOMPLETE.txt")), tb.Path(manifest.Location))
	assertErrno(t, syscall.ENOENT, m.readError(fmt.Sprint(".icefs/snapshots/", tb.Snapshots[1].ID, "/INCOMPLETE.txt")))
	assertErrno(t, syscall.EIO, m.readError(".icefs/json/"+tb.Path(manifest.Location)+".jsonl"))
	assert.Contains(t, string(m.read(".icefs/status.json")), tb.Path(manifest.Location))

	assert.Equal(t, map[string]string{"kind": "data", "envelope": "parquet", "status": "ok", "location": sound.Location, "reason": ""}, m.attributesOf(tb.Path(sound.Location)))
	lost := m.attributesOf(tb.Path(fileAddedBy(t, tb, 2, "data").Location))
	assert.Equal(t, "no-key", lost["status"])
	assert.Contains(t, lost["reason"], tb.Path(manifest.Location))
}

func TestMountedStreamSeeksBackAndFailsLoudly(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "avro_data")
	location := tb.Live("data")[0].Location
	testlake.Flip(t, tb.Stored(location), -100)
	file, err := os.Open(mountTable(t, tb).path(".icefs/json", tb.Path(location)+".jsonl"))
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	rows, err := io.ReadAll(file)
	assertErrno(t, syscall.EIO, err)
	require.NotEmpty(t, parseJSONLines[map[string]any](t, rows))
	again := make([]byte, 50)
	require.NoError(t, errorOf(file.ReadAt(again, 10)))
	assert.Equal(t, rows[10:60], again)
}
