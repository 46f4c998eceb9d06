package main

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// Every later icefs must read this folder. Never write it again.
const recordsV1 = "../../testdata/records-v1"

func TestRecordsOfVersion1StillOpen(t *testing.T) {
	t.Parallel()
	folder, keyFlags := filepath.Join(recordsV1, "table"), []string{"--key-file", filepath.Join(recordsV1, "keys.json")}
	files := map[string]string{"hello.txt": "Hello, records.\n", "empty": "", "notes/née +%2F.txt": "Written twice, then renamed.\n"}
	for name, text := range files {
		assert.Equal(t, text, runIcefs(t, 0, append([]string{"cat", folder, name}, keyFlags...)...).stdout)
	}
	m := mountDaemon(t, folder, keyFlags...)
	for name, mode := range map[string]fs.FileMode{"hello.txt": 0o640, "notes": fs.ModeDir | 0o750} {
		info, err := os.Stat(m.path(name))
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode())
		assert.Equal(t, time.Unix(1_700_000_000, 123456789), info.ModTime())
	}
}

// recordOf returns the path and the fields of a written file's record.
func recordOf(t *testing.T, tb *testlake.Table, name string) (path string, fields map[string]any) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(tb.Folder, "_icefs/keys", testlake.SHA256([]byte(name))[:32]+"-*.json"))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	return paths[0], parseJSONLines[map[string]any](t, testlake.ReadFile(t, paths[0]))[0]
}

func TestRecordedFilesInCommands(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	// Whatever a file holds, it comes back byte for byte.
	data := append(testlake.ReadFile(t, tb.Stored(tb.Live("data")[0].Location)), noise(1, mebibyte)...)
	writeTestFile(t, mountTable(t, tb, "--rw").path("data/mine.parquet"), data)

	line := listedByPath(t, tb)["data/mine.parquet"]
	assert.Equal(t, []any{"other", "ags1", "ok"}, []any{line.Kind, line.Envelope, line.Status})
	assert.EqualValues(t, len(data), line.Size)
	assert.True(t, string(data) == runIcefs(t, 0, tableArgs("cat", tb, "data/mine.parquet")...).stdout)
	assert.Contains(t, runIcefs(t, 0, tableArgs("explain", tb, "data/mine.parquet")...).stdout, "bytes authenticated")
	for _, finding := range verifyTable(t, 0, tb) {
		assert.Equal(t, "expected.json", finding.Path)
	}
}

func TestRecordedFilesThatAreDamaged(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	stored := func(name string) string { return filepath.Join(tb.Folder, "_icefs/files", name) }
	setField := func(field string, value any) func(string) {
		return func(name string) {
			path, fields := recordOf(t, tb, name)
			fields[field] = value
			data, err := json.Marshal(fields)
			require.NoError(t, err)
			writeTestFile(t, path, data)
		}
	}
	swap := func(name string) { writeTestFile(t, stored(name), testlake.ReadFile(t, stored("intact"))) }
	cases := map[string]struct {
		damage func(name string)
		errno  syscall.Errno
		code   string
	}{
		"flipped":       {func(name string) { testlake.Flip(t, stored(name), -1) }, syscall.EIO, "corrupt"},
		"flipped-nonce": {func(name string) { testlake.Flip(t, stored(name), 10) }, syscall.EIO, "corrupt"},
		"cut":           {func(name string) { require.NoError(t, os.Truncate(stored(name), 8+mebibyte+28)) }, syscall.EIO, "truncated"},
		"swapped":       {swap, syscall.EIO, "corrupt"},
		"plaintext":     {func(name string) { writeTestFile(t, stored(name), bytes.Repeat([]byte("forged"), mebibyte/3)) }, syscall.EIO, "corrupt"},
		"record-mode":   {setField("mode", 0o777), syscall.ENOKEY, "no-key"},
		"record-time":   {setField("mtime-s", 1), syscall.ENOKEY, "no-key"},
		"record-key":    {setField("sealed-key-metadata", "AAAA"), syscall.ENOKEY, "no-key"},
		"record-kek":    {setField("wrapped-kek", "AAAA"), syscall.ENOKEY, "no-key"},
		"record-newer":  {setField("version", 2), syscall.ENOKEY, "no-key"},
		"record-junk":   {setField("id", 7), syscall.ENOKEY, "no-key"},
		"record-moved": {func(name string) { // together with its file
			own, _ := recordOf(t, tb, name)
			other, _ := recordOf(t, tb, "intact")
			require.NoError(t, os.Remove(own))
			writeTestFile(t, filepath.Join(filepath.Dir(own), filepath.Base(own)[:32]+filepath.Base(other)[32:]), testlake.ReadFile(t, other))
			swap(name)
		}, syscall.ENOKEY, "no-key"},
	}
	m, data := mountTable(t, tb, "--rw"), noise(1, mebibyte+100)
	writeTestFile(t, m.path("intact"), data)
	for name := range cases {
		writeTestFile(t, m.path(name), data)
	}
	m.unmount()
	for name, c := range cases {
		c.damage(name)
	}

	codes := map[string][]string{}
	for _, finding := range verifyTable(t, 1, tb) {
		codes[finding.Path] = append(codes[finding.Path], finding.Code)
	}
	assert.Empty(t, codes["intact"])
	for _, m := range []*testMount{mountTable(t, tb), mountTable(t, tb, "--rw")} {
		assert.True(t, bytes.Equal(data, m.read("intact")))
		for name, c := range cases {
			assertErrno(t, c.errno, m.readError(name), name)
		}
	}
	for name, c := range cases {
		assert.Equal(t, []string{c.code}, codes[name], name)
	}
	assert.Contains(t, runIcefs(t, 0, tableArgs("explain", tb, "intact")...).stdout, testlake.MasterKeyID)
	assert.Contains(t, runIcefs(t, 1, tableArgs("cat", tb, "record-newer")...).stderr, "upgrade")
	result := runIcefs(t, 1, tableArgs("explain", tb, "record-moved")...)
	assert.Contains(t, result.stdout+result.stderr, "is another file's")
}

// Every later icefs must read this folder. Never write it again.
func TestARekeyedTableOfVersion1StillOpens(t *testing.T) {
	t.Parallel()
	run := func(command string, args ...string) string {
		const frozen = "../../testdata/rekeyed-v1"
		return runIcefs(t, 0, append([]string{command, frozen + "/table", "--key-file", frozen + "/keys.json"}, args...)...).stdout
	}
	run("verify")
	assert.Equal(t, "Written under the old key.\n", run("cat", "hello.txt"))
	assert.Equal(t, "{\"id\":1,\"zone\":\"east\"}\n{\"id\":2,\"zone\":\"west\"}\n", run("rows", "--columns", "id,zone"))
}
