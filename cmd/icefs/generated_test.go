package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestProgramsThatTrustASizeGetAWholeGeneratedFile(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "tar", "git")
	tb := testlake.Load(t, "parquet_basic")
	for name, script := range map[string]string{
		"tar": `tar cf - "$1" | tar xO`,
		"git": `git diff --no-index /dev/null "$1" | tail -n+7 | cut -c2-`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := mountTable(t, tb)
			copyOf := func(path string) string { return runInBash(t, 0, m.dir, "set -- "+path+"; "+script).stdout }
			for _, path := range []string{".icefs/rows/current.jsonl", ".icefs/json/" + tb.Path(tb.Live("data")[0].Location) + ".jsonl", ".icefs/files.jsonl"} {
				assert.Equal(t, copyOf(path), string(m.read(path)), path)
			}
			assert.Len(t, parseJSONLines[map[string]any](t, copyOf(".icefs/status.json")), 1, "it changes at each read")
		})
	}
}

func TestListingOrPeekingDoesNotMakeAWholeGeneratedFile(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "avro_data")
	location := tb.Live("data")[0].Location
	testlake.Flip(t, tb.Stored(location), -100) // so that making all of it fails
	m, path := mountTable(t, tb), ".icefs/json/"+tb.Path(location)+".jsonl"
	assert.Contains(t, runInBash(t, 0, m.dir, "ls -l "+path+" && head -n1 "+path).stdout, `"_pos":0`)
	assert.Contains(t, runInBash(t, 1, m.dir, "cat "+path).stdout, `"_pos":0`)
	assertErrno(t, syscall.EIO, errorOf(os.Stat(m.path(path))))
}

// sendfile reads through the page cache, where a short reply is the end of the file.
func TestSendfileGetsAGeneratedFileWholeOrFails(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "avro_data")
	location := tb.Live("data")[0].Location
	path := ".icefs/json/" + tb.Path(location) + ".jsonl"
	send := func(m *testMount) ([]byte, error) {
		from, err := os.Open(m.path(path))
		require.NoError(t, err)
		defer func() { _ = from.Close() }()
		to, err := os.Create(filepath.Join(t.TempDir(), "copy"))
		require.NoError(t, err)
		defer func() { _ = to.Close() }()
		for n := 1; n > 0 && err == nil; {
			n, err = syscall.Sendfile(int(to.Fd()), int(from.Fd()), nil, 1<<20)
		}
		return testlake.ReadFile(t, to.Name()), err
	}
	m := mountTable(t, tb)
	assertErrno(t, syscall.EINVAL, errorOf(send(m)), "nobody has asked for its size")
	assert.FileExists(t, m.path(path))
	copied, err := send(m)
	require.NoError(t, err)
	assert.Equal(t, testlake.SHA256(m.read(path)), testlake.SHA256(copied))

	testlake.Flip(t, tb.Stored(location), -100)
	assertErrno(t, syscall.EINVAL, errorOf(send(mountTable(t, tb))))
}
