package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAFolderThatSurelyDoesNotExistIsGone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "empty"), 0o700))
	require.NoError(t, os.Symlink("unmounted", filepath.Join(dir, "link")))
	folder, err := OpenLocal(dir)
	require.NoError(t, err)
	defer func() { _ = folder.Close() }()
	var w Witness
	for name, gone := range map[string]bool{"": false, "empty": false, "link": false, "link/a=1": false, "lost": true, "lost/a=1": true} {
		assert.Equal(t, gone, w.IsGone(t.Context(), folder, name), name)
	}
	_, err = w.Open(t.Context(), folder, "lost/file")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = w.Open(t.Context(), folder, "link/file")
	assert.ErrorContains(t, err, "symlink")
}
