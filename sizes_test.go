package icefs_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs"
	"icefs/internal/testkit/testlake"
)

func TestGeneratedFilesAreWholeInAnArchiveAndOverHTTP(t *testing.T) {
	tb := testlake.Load(t, "avro_data")
	files, err := fs.Sub(open(t, tb, optionsFor(tb)).FS(), ".icefs/json/data")
	require.NoError(t, err)
	var archive bytes.Buffer
	require.NoError(t, tar.NewWriter(&archive).AddFS(files))
	require.NotZero(t, archive.Len())
	for entries := tar.NewReader(&archive); ; {
		header, err := entries.Next()
		if err == io.EOF {
			break
		}
		require.NoError(t, err)
		if header.Typeflag == tar.TypeDir {
			continue
		}
		want, err := fs.ReadFile(files, header.Name)
		require.NoError(t, err)
		require.NotEmpty(t, want)
		archived, err := io.ReadAll(entries)
		require.NoError(t, err)
		assert.Equal(t, want, archived)

		response := httptest.NewRecorder()
		http.FileServerFS(files).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/"+header.Name, nil))
		assert.Equal(t, want, response.Body.Bytes())
	}
}

func TestAGeneratedFileThatFailsIsListedButHasNoSize(t *testing.T) {
	tb := testlake.Copy(t, "avro_data")
	testlake.Flip(t, tb.Stored(tb.Live("data")[0].Location), 30)
	files := open(t, tb, optionsFor(tb)).FS()
	const rows = ".icefs/rows/current.jsonl"
	entries, err := fs.ReadDir(files, path.Dir(rows))
	require.NoError(t, err)
	assert.NotEmpty(t, entries)
	_, err = fs.Stat(files, rows)
	assert.Equal(t, icefs.StatusCorrupt, icefs.StatusOf(err))
}
