package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListNamesAgreesWithList(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "in/folder"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "in/file"), nil, 0o600))
	for name, target := range map[string]string{"to-folder": "folder", "to-file": "file", "dangling": "none", "out": "../.."} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, "in", name)))
	}
	s, err := OpenLocal(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	want, err := s.List(t.Context(), "in")
	require.NoError(t, err)
	for i, info := range want {
		want[i] = Info{Name: info.Name, IsDir: info.IsDir}
	}
	got, err := ListNames(t.Context(), s, "in")
	require.NoError(t, err)
	assert.Equal(t, want, got)
	_, err = ListNames(t.Context(), s, "none")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
