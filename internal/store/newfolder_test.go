package store

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMakeFolderNamesOnlyWhatItMade(t *testing.T) {
	dir := folderWith(t, "file")
	made, err := MakeFolder(dir+"/outer/inner", 0o700)
	require.NoError(t, err)
	assert.Equal(t, []string{dir + "/outer/inner", dir + "/outer"}, made)
	info, err := os.Stat(dir + "/outer")
	require.NoError(t, err)
	assert.Equal(t, fs.ModeDir|0o700, info.Mode())

	made, err = MakeFolder(dir+"/outer", 0o700)
	require.NoError(t, err)
	assert.Empty(t, made)

	made, err = MakeFolder(dir+"/file/inner", 0o700)
	require.Error(t, err)
	assert.Empty(t, made)
}
