package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// folderWith makes files that hold their own names.
func folderWith(t *testing.T, names ...string) string {
	dir := ResolvePath(t.TempDir())
	for _, name := range names {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(name), 0o600))
	}
	return dir
}

func dial(t *testing.T, dialer *Dialer, dir string) Store {
	s, err := dialer.Open(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = dialer.Close() })
	return s
}

func TestLocalStaysInsideItsFolder(t *testing.T) {
	dir := folderWith(t, "t/a%2Fb+#", "t/a/b", "outside")
	for name, target := range map[string]string{"in": "a/b", "out": "../outside", "abs": dir + "/outside", "up": "..", "dangling": "none"} {
		require.NoError(t, os.Symlink(target, dir+"/t/"+name))
	}
	require.NoError(t, syscall.Mkfifo(dir+"/t/fifo", 0o600))
	dialer := &Dialer{}
	s := dial(t, dialer, dir+"/t")

	for name, want := range map[string]string{"a%2Fb+#": "t/a%2Fb+#", "in": "t/a/b"} {
		data, _, err := ReadFile(t.Context(), s, name, 100)
		assert.NoError(t, err)
		assert.Equal(t, want, string(data))
	}
	for name, missing := range map[string]bool{
		"../outside": false, "out": false, "abs": false, "up/outside": false, "fifo": false, "a": false,
		"dangling": false, "dangling/f": false, "dangling/a/f": false, "none": true, "none/f": true, "a/b/c": true, "in/f": true,
	} {
		_, err := s.Open(t.Context(), name)
		require.ErrorContains(t, err, s.URI(name))
		assert.Equal(t, missing, errors.Is(err, fs.ErrNotExist), name)
	}
	_, err := s.Stat(t.Context(), "none")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, _, err = ReadFile(t.Context(), s, "a/b", 4)
	assert.ErrorIs(t, err, ErrTooLarge)
	_, err = dialer.OpenBeneath(t.Context(), dir+"/t", "up")
	assert.ErrorContains(t, err, "leads out")

	infos, err := s.List(t.Context(), "")
	require.NoError(t, err)
	var listed [][]any
	for _, info := range infos {
		listed = append(listed, []any{info.Name, info.Size, info.IsLink})
	}
	const none = int64(0)
	assert.Equal(t, [][]any{
		{"a", none, false}, {"a%2Fb+#", int64(9), false}, {"abs", none, true}, {"dangling", none, true},
		{"fifo", none, false}, {"in", int64(5), true}, {"out", none, true}, {"up", none, true},
	}, listed)
}

func TestTheMountpointIsNeverEntered(t *testing.T) {
	dir := folderWith(t, "a/mnt/f", "a/mnt2/f")
	require.NoError(t, os.Symlink("a/mnt", dir+"/link"))
	shared := &Dialer{}
	dialer := shared.ForTable(nil)
	s := dial(t, dialer, dir)
	assert.ErrorContains(t, dialer.Avoid(filepath.Dir(dir)), "inside the mountpoint")
	require.NoError(t, shared.Avoid(dir+"/a/mnt"))
	for name, message := range map[string]string{"a/mnt": "own mountpoint", "a//mnt/f": "own mountpoint", "a/mnt2/../mnt/f": "own mountpoint", "link/f": "symlink"} {
		_, openErr := s.Open(t.Context(), name)
		_, statErr := s.Stat(t.Context(), name)
		_, listErr := s.List(t.Context(), name)
		for _, err := range []error{openErr, statErr, listErr} {
			assert.ErrorContains(t, err, message, name)
		}
	}
	_, err := s.Stat(t.Context(), "a/mnt2/f")
	assert.NoError(t, err)
	for _, root := range []string{"/a/mnt", "/link"} {
		_, err := dialer.Open(t.Context(), dir+root)
		assert.ErrorContains(t, err, "inside the mountpoint")
	}
}
