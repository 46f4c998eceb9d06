package icefs_test

import (
	"io"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs"
	"icefs/internal/testkit/testlake"
)

func TestNothingCanBeReadAfterClose(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	table, err := icefs.Open(t.Context(), tb.Folder, optionsFor(tb))
	require.NoError(t, err)
	warehouse, err := icefs.OpenWarehouse(t.Context(), copiesOf(t, tb, "t"), optionsFor(tb))
	require.NoError(t, err)
	for prefix, opened := range map[string]interface {
		FS() fs.FS
		Close() error
	}{"": table, "t/": warehouse} {
		files := map[string]fs.File{}
		for _, path := range []string{tb.Path(tb.Live("data")[0].Location), ".icefs/rows/current.jsonl", ".icefs/table/metadata/version-hint.text"} {
			file, err := opened.FS().Open(prefix + path)
			require.NoError(t, err)
			_, err = file.Read(make([]byte, 1))
			require.NoError(t, err)
			files[prefix+path] = file
		}
		require.NoError(t, opened.Close())
		for path, file := range files {
			_, err := file.(io.ReaderAt).ReadAt(make([]byte, 1), 0)
			assert.ErrorIs(t, err, fs.ErrClosed, path)
			_, err = opened.FS().Open(path)
			assert.ErrorIs(t, err, fs.ErrClosed, path)
			assert.NoError(t, file.Close())
		}
	}
}
