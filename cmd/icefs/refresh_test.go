package main

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// A followedTable is mounted with --refresh at its first snapshot. Commit i makes snapshot i.
type followedTable struct {
	*testMount
	tb      *testlake.Table
	commits [][]byte
}

func followTable(t *testing.T, name string) *followedTable {
	t.Helper()
	f := &followedTable{tb: testlake.Copy(t, name)}
	for i := range f.tb.Snapshots {
		f.commits = append(f.commits, testlake.ReadFile(t, f.metadataOf(i)))
		if i > 0 {
			require.NoError(t, os.Remove(f.metadataOf(i)))
		}
	}
	f.testMount = mountForeground(t, f.tb.Folder, append(f.tb.Flags(), "--refresh", "20ms")...)
	return f
}

func (f *followedTable) metadataOf(i int) string {
	return f.tb.Stored(f.tb.Expected.MetadataFiles[i+1])
}

// put replaces a stored file in one step.
func (f *followedTable) put(name string, data []byte) {
	f.t.Helper()
	require.NoError(f.t, os.Rename(writeTestFile(f.t, filepath.Join(f.tb.Lake, "next"), data), name))
}

func (f *followedTable) shows(i int) bool {
	f.t.Helper()
	status := parseJSONLines[map[string]any](f.t, f.read(".icefs/status.json"))[0]
	return status["current_snapshot_id"] == fmt.Sprint(f.tb.Snapshots[i].ID) && status["metadata"] == f.metadataOf(i)
}

func (f *followedTable) commit(i int) {
	f.t.Helper()
	f.put(f.metadataOf(i), f.commits[i])
	f.await("the commit shows", func() bool { return f.shows(i) })
}

func TestRefreshShowsACommitEverywhereAtOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"parquet_basic", "avro_data"} {
		f := followTable(t, name)
		for i, snapshot := range f.tb.Snapshots {
			added := []testlake.File{fileAddedBy(t, f.tb, i, "data"), fileAddedBy(t, f.tb, i, "manifest"), fileAddedBy(t, f.tb, i, "manifest-list")}
			folder := fmt.Sprint(".icefs/snapshots/", snapshot.ID)
			if i > 0 { // whatever the kernel learns here is about to be wrong
				for _, file := range added {
					assertErrno(t, syscall.ENOKEY, f.readError(f.tb.Path(file.Location)))
					assert.Equal(t, file.StoredSize, sizeAt(t, f.path(f.tb.Path(file.Location))))
				}
				assert.NoDirExists(t, f.path(folder))
				assert.NoFileExists(t, f.path(fmt.Sprintf(".icefs/table/metadata/v%d.metadata.json", i+1)))
				f.commit(i)
			}
			for _, file := range added {
				assert.Equal(t, file.Size(), sizeAt(t, f.path(f.tb.Path(file.Location))))
			}
			f.assertFiles(f.tb, added...)
			for _, link := range []string{".icefs/current", ".icefs/refs/main"} {
				target, err := filepath.EvalSymlinks(f.path(link))
				require.NoError(t, err)
				assert.Equal(t, f.path(folder), target)
			}
			assert.Len(t, f.filesBeneath(folder), len(snapshot.Files))
			assert.Equal(t, fmt.Sprint(i+1), string(f.read(".icefs/table/metadata/version-hint.text")))
			assertScans(t, f.tb, f.path(".icefs/table"), f.tb.Snapshots[:i+1]...)
		}
	}
}

func sizeAt(t *testing.T, name string) int64 {
	t.Helper()
	info, err := os.Stat(name)
	require.NoError(t, err)
	return info.Size()
}

func TestRefreshSparesReadersThatAreUnderWay(t *testing.T) {
	t.Parallel()
	f := followTable(t, "avro_data")
	f.commit(1)
	data := f.tb.Live("data")[0]
	require.Greater(t, data.Size(), int64(1<<20), "or all of it would be read before the view changes")
	begin := func(name string) (finish func() []byte) {
		file, err := os.Open(f.path(name))
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		first := make([]byte, 1)
		require.NoError(t, errorOf(file.Read(first)))
		return func() []byte {
			rest, err := io.ReadAll(file)
			require.NoError(t, err)
			return slices.Concat(first, rest)
		}
	}
	const earlier = ".icefs/table/metadata/v2.metadata.json"
	file, rows, metadata := begin(f.tb.Path(data.Location)), begin(".icefs/json/"+f.tb.Path(data.Location)+".jsonl"), begin(earlier)
	// Taking the commit back is the hardest change: the new view has no key for the open file.
	require.NoError(t, os.Remove(f.metadataOf(1)))
	f.await("the view changes", func() bool { return f.shows(0) })
	assertErrno(t, syscall.ENOKEY, f.readError(f.tb.Path(data.Location)))
	testlake.AssertPlaintext(t, file(), data)
	assert.EqualValues(t, data.RecordCount, strings.Count(string(rows()), "\n"))
	assert.Equal(t, metadata(), f.read(earlier))
	assert.Contains(t, string(f.read(earlier)), fmt.Sprint(f.tb.Snapshots[1].ID))
}

func TestRefreshKeepsTheOldViewUntilACommitIsSound(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, kind string // of the file to spoil
		spoil      func(data []byte) []byte
	}{
		{"garbled metadata", "", func([]byte) []byte { return []byte("garbage") }},
		{"half the metadata", "", firstHalf},
		{"another table", "", func(data []byte) []byte {
			return regexp.MustCompile(`("table-uuid" ?: ?")[0-9a-f]{8}`).ReplaceAll(data, []byte("${1}00000000"))
		}},
		{"no list", "manifest-list", nil},
		{"no manifest", "manifest", nil},
		{"half a list", "manifest-list", firstHalf},
		{"half a manifest", "manifest", firstHalf},
		{"an empty manifest", "manifest", func([]byte) []byte { return nil }},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := followTable(t, "parquet_basic")
			spoilt, sound := f.metadataOf(1), f.commits[1]
			if c.kind != "" {
				spoilt = f.tb.Stored(fileAddedBy(t, f.tb, 1, c.kind).Location)
				sound = testlake.ReadFile(t, spoilt)
				require.NoError(t, os.Remove(spoilt))
			}
			if c.spoil != nil {
				f.put(spoilt, c.spoil(sound))
			}
			if c.kind != "" {
				f.put(f.metadataOf(1), f.commits[1])
			}
			f.await("it tries the commit", func() bool { return strings.Contains(f.stderr.String(), path.Base(f.metadataOf(1))) })
			require.True(t, f.shows(0), f.stderr.String())
			assert.Regexp(t, "cannot refresh.*"+path.Base(spoilt), f.stderr.String())
			assert.Contains(t, string(f.read(".icefs/status.json")), "cannot refresh")
			f.assertFiles(f.tb, fileAddedBy(t, f.tb, 0, "data"))

			f.put(spoilt, sound)
			f.await("the commit shows", func() bool { return f.shows(1) })
			f.assertFiles(f.tb, fileAddedBy(t, f.tb, 1, "data"))
		})
	}
}

func firstHalf(data []byte) []byte { return data[:len(data)/2] }

func TestRefreshReadsNoManifestTwice(t *testing.T) {
	t.Parallel()
	f := followTable(t, "parquet_basic")
	f.commit(1)
	for _, kind := range []string{"manifest", "manifest-list"} {
		require.NoError(t, os.Remove(f.tb.Stored(fileAddedBy(t, f.tb, 0, kind).Location)))
	}
	f.put(f.metadataOf(2), f.commits[2])
	f.await("it tries the commit", func() bool { return strings.Contains(f.stderr.String(), path.Base(f.metadataOf(2))) })
	assert.True(t, f.shows(2), f.stderr.String())
	f.assertFiles(f.tb, f.tb.Live("data")...)
}

func TestGrepFailsOnAMissingFile(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	lost := tb.Live("data")[0].Location
	require.NoError(t, os.Remove(tb.Stored(lost)))
	result := runInBash(t, 2, mountTable(t, tb).dir, `grep -rl _pos .icefs/json/data`)
	assert.Equal(t, "grep: .icefs/json/"+tb.Path(lost)+".jsonl: Input/output error\n", result.stderr)
	assert.Len(t, strings.Fields(result.stdout), 2)
}

func TestARestoredFileHealsARunningMount(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"manifest", "manifest-list"} {
		for _, flags := range [][]string{nil, {"--refresh", "20ms"}} {
			t.Run(fmt.Sprint(kind, flags), func(t *testing.T) {
				t.Parallel()
				tb := testlake.Copy(t, "parquet_basic")
				stored := tb.Stored(fileAddedBy(t, tb, len(tb.Snapshots)-1, kind).Location)
				data := fileAddedBy(t, tb, len(tb.Snapshots)-1, "data")
				sound := testlake.ReadFile(t, stored)
				testlake.Flip(t, stored, 100)
				m := mountTable(t, tb, flags...)
				assertErrno(t, syscall.ENOKEY, m.readError(tb.Path(data.Location)))
				assert.FileExists(t, m.path(".icefs/current/INCOMPLETE.txt"))

				writeTestFile(t, stored, sound)
				waitUntil(t, "the snapshot is whole", func() bool { return m.readError(".icefs/current/INCOMPLETE.txt") != nil })
				m.assertFiles(tb, data)
				assertScans(t, tb, m.path(".icefs/table"), tb.Snapshots...)
			})
		}
	}
}

func TestRefreshSeesMetadataWrittenAgainUnderItsName(t *testing.T) {
	t.Parallel()
	f := followTable(t, "parquet_basic")
	f.put(f.metadataOf(0), f.commits[1])
	f.await("the new content shows", func() bool {
		target, _ := os.Readlink(f.path(".icefs/current"))
		return target == fmt.Sprint("snapshots/", f.tb.Snapshots[1].ID)
	})
	f.assertFiles(f.tb, fileAddedBy(t, f.tb, 1, "data"))
}
