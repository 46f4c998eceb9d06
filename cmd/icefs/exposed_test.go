package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// Every later icefs must read these folders. Never write them again.
const (
	exposedV1 = "../../testdata/exposed-v1"
	filesV1   = "../../testdata/files-v1"
)

// frozenFiles is what was written into both.
var frozenFiles = map[string]string{"hello.txt": "Hello.\n", "empty": "", "data/mine.avro": "Beside the table's.\n", "notes/deep/née +%2F.txt": "Renamed.\n"}

func frozenSums() map[string]string {
	sums := maps.Clone(frozenFiles)
	for name, text := range sums {
		sums[name] = testlake.SHA256([]byte(text))
	}
	return sums
}

// newFrozenSite copies a fixture, or with a filter only some of its files.
func newFrozenSite(t *testing.T, kind, fixture string, keep func(name string) bool) *writeSite {
	s := &writeSite{t: t, location: filepath.Join(t.TempDir(), "table"), flags: []string{"--key-file", filepath.Join(fixture, "keys.json")}}
	if kind == "s3" {
		s.s3, s.location = testserver.FakeS3(t, "lake"), testlake.Bucket+"table"
		s.proxy = testserver.NewProxy(t, s.s3.URL)
		s.flags = append(s.flags, testserver.ConfFlags(testserver.S3Properties(s.proxy.URL))...)
	}
	s.addFrom(fixture, keep)
	return s
}

func (s *writeSite) addFrom(fixture string, keep func(name string) bool) {
	folder := s.location
	if s.s3 != nil {
		folder = s.t.TempDir()
	}
	for name := range testlake.Fingerprint(s.t, fixture+"/table") {
		if keep == nil || keep(name) {
			writeTestFile(s.t, filepath.Join(folder, name), testlake.ReadFile(s.t, filepath.Join(fixture, "table", name)))
		}
	}
	if s.s3 != nil {
		s.s3.Upload(s.t, folder, s.location)
	}
}

// assertNoOrphans fails if orphan cleanup would see a file that is not the table's.
func (s *writeSite) assertNoOrphans() {
	s.t.Helper()
	assert.Empty(s.t, slices.DeleteFunc(s.names(), func(name string) bool {
		return strings.HasPrefix(name, "_icefs/") || strings.HasPrefix(name, "metadata/") || strings.HasSuffix(name, ".parquet")
	}))
}

func (s *writeSite) assertFrozenFiles(m *testMount) {
	s.t.Helper()
	assert.Equal(s.t, frozenSums(), writtenFiles(s.t, s))
	for name, text := range frozenFiles {
		assert.Equal(s.t, text, string(m.read(name)))
	}
	for name, mode := range map[string]fs.FileMode{"hello.txt": 0o640, "notes": fs.ModeDir | 0o750} {
		info, err := os.Stat(m.path(name))
		require.NoError(s.t, err)
		assert.Equal(s.t, mode, info.Mode())
		assert.Equal(s.t, time.Unix(1_700_000_000, 123456789), info.ModTime())
	}
}

func onFixtures(t *testing.T, test func(t *testing.T, kind, fixture string), fixtures ...string) {
	t.Parallel()
	for _, fixture := range fixtures {
		for _, kind := range siteKinds {
			t.Run(filepath.Base(fixture)+" "+kind, func(t *testing.T) {
				t.Parallel()
				test(t, kind, fixture)
			})
		}
	}
}

func TestFrozenFilesOpenAndOnlyAWritableMountMovesThem(t *testing.T) {
	onFixtures(t, func(t *testing.T, kind, fixture string) {
		site := newFrozenSite(t, kind, fixture, nil)
		before := site.names()
		site.assertFrozenFiles(site.mount())
		runIcefs(t, 0, site.args("verify")...)
		assert.Equal(t, before, site.names())

		site.mount("--rw").unmount()
		site.assertNoOrphans()
		site.assertFrozenFiles(site.mount())
	}, exposedV1, filesV1)
}

// A mount of the first release may write on while a newer one runs.
func TestExposedFilesCanBeChanged(t *testing.T) {
	onFixtures(t, func(t *testing.T, kind, fixture string) {
		site := newFrozenSite(t, kind, fixture, func(name string) bool {
			return strings.HasPrefix(name, "metadata/") || strings.HasSuffix(name, ".parquet")
		})
		m := site.mount("--rw")
		site.addFrom(fixture, func(name string) bool {
			return !strings.HasPrefix(name, "metadata/") && !strings.HasSuffix(name, ".parquet")
		})
		runInBash(t, 0, m.dir, "echo more >> hello.txt && rm empty && mv notes moved && mv data/mine.avro moved/")
		site.assertNoOrphans()
		sums := frozenSums()
		assert.Equal(t, map[string]string{
			"hello.txt": testlake.SHA256([]byte("Hello.\nmore\n")), "moved/mine.avro": sums["data/mine.avro"], "moved/deep/née +%2F.txt": sums["notes/deep/née +%2F.txt"],
		}, writtenFiles(t, site))
	}, exposedV1)
}

// A backup that never deletes has the exposed version beside the later one.
func TestAnExposedVersionDoesNotComeBack(t *testing.T) {
	onFixtures(t, func(t *testing.T, kind, fixture string) {
		site := newFrozenSite(t, kind, fixture, nil)
		m := site.mount("--rw")
		writeTestFile(t, m.path("hello.txt"), "The later version.")
		m.unmount()
		site.addFrom(fixture, nil)
		assert.Equal(t, testlake.SHA256([]byte("The later version.")), writtenFiles(t, site)["hello.txt"])
		m = site.mount("--rw")
		assert.Equal(t, "The later version.", string(m.read("hello.txt")))
		runInBash(t, 0, m.dir, "mv hello.txt moved && rm -r empty notes data/mine.avro")
		assert.Equal(t, map[string]string{"moved": testlake.SHA256([]byte("The later version."))}, writtenFiles(t, site))
	}, exposedV1)
}

func TestAForeignFileAtAWrittenOnesPathIsLeftAlone(t *testing.T) {
	t.Parallel()
	site := newFrozenSite(t, "disk", filesV1, nil)
	foreign := writeTestFile(t, filepath.Join(site.location, "hello.txt"), "No mount wrote this.")
	m := site.mount("--rw")
	assertErrno(t, syscall.EPERM, syscall.Unlink(m.path("hello.txt")))
	assert.Contains(t, runIcefs(t, 1, site.args("cat", "hello.txt")...).stderr, "_icefs/files/hello.txt")
	require.NoError(t, os.Remove(foreign))
	assert.Equal(t, "Hello.\n", site.cat("hello.txt"))
}

func TestCopiesAndWrittenFiles(t *testing.T) {
	onFixtures(t, func(t *testing.T, kind, fixture string) {
		site := newFrozenSite(t, kind, fixture, nil)
		keys := filepath.Join(t.TempDir(), "keys.json")
		runIcefs(t, 0, "keygen", "--key-id", "new", keys)
		dest := new(*site)
		dest.location, dest.flags = site.location+"-copy", slices.Concat([]string{"--key-file", keys}, site.flags[2:])
		runIcefs(t, 0, site.args("encrypt", dest.location, "--key-id", "new", "--to-key-file", keys)...)
		dest.assertNoOrphans()
		dest.assertFrozenFiles(dest.mount())
		assert.Contains(t, runIcefs(t, 0, site.args("export", t.TempDir())...).stderr, "leaves out 4 files written through a mount (data/mine.avro, empty, ")
	}, exposedV1, filesV1)
}

func TestEncryptLeavesNothingIfAWrittenFileIsDamaged(t *testing.T) {
	t.Parallel()
	for damage, do := range map[string]func(folder string){
		"flipped": func(folder string) { testlake.Flip(t, filepath.Join(folder, "_icefs/files/hello.txt"), -1) },
		"keyless": func(folder string) {
			record, _ := recordOf(t, &testlake.Table{Folder: folder}, "hello.txt")
			require.NoError(t, os.Remove(record))
		},
	} {
		site := newFrozenSite(t, "disk", filesV1, nil)
		do(site.location)
		dest := site.location + "-copy"
		assert.Contains(t, runIcefs(t, 1, site.args("encrypt", dest, "--key-id", "frozen")...).stderr, "hello.txt", damage)
		assert.NoDirExists(t, dest, damage)
	}
}

func TestCopiesRefuseUnderADoubt(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "upgraded")
	for _, command := range [][]string{{"export", "--all-snapshots"}, {"export", "--snapshot", fmt.Sprint(tb.Snapshots[0].ID)}, {"encrypt", "--key-id", testlake.MasterKeyID}} {
		dest := filepath.Join(t.TempDir(), "copy")
		args := tableArgs(command[0], tb, append(command[1:], dest)...)
		assert.Contains(t, runIcefs(t, 1, args...).stderr, "plaintext-snapshot")
		assert.NoDirExists(t, dest)
		runIcefs(t, 0, append(args, "--accept", "plaintext-snapshot")...)
	}
}
