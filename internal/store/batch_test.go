package store

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"icefs/internal/base/fault"
)

func TestBatchStoresManyFilesAtOnce(t *testing.T) {
	for _, alone := range []bool{false, true} {
		dir := folderWith(t)
		s, batch := dial(t, &Dialer{}, dir), &Batch{Alone: alone}
		nameOf := func(i int) string { return fmt.Sprintf("data/%d/%d", i%3, i) }
		var writers errgroup.Group
		writers.SetLimit(8)
		for i := range 2 * syncedSingly {
			writers.Go(func() error {
				return WriteFile(t.Context(), s, nameOf(i), CreateOptions{Batch: batch, Private: true}, []byte(nameOf(i)))
			})
		}
		require.NoError(t, writers.Wait())
		wanted := []string{"data/0", "data/1", "data/2"}
		if alone { // otherwise a new folder is synced at once
			wanted = append(wanted, ".", "data")
		}
		var toSync []string
		for folder := range batch.folders {
			toSync = append(toSync, folder.name)
		}
		assert.ElementsMatch(t, wanted, toSync)
		require.NoError(t, batch.Sync())
		for i := range 2 * syncedSingly {
			data, err := os.ReadFile(filepath.Join(dir, nameOf(i)))
			require.NoError(t, err)
			assert.Equal(t, nameOf(i), string(data))
		}
		info, err := os.Stat(filepath.Join(dir, nameOf(0)))
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode())
	}
}

func TestBatchReplacesNothingAndRemovesWhatFails(t *testing.T) {
	dir := folderWith(t, "taken")
	s, options := dial(t, &Dialer{}, dir), CreateOptions{Batch: new(Batch)}
	require.ErrorIs(t, WriteFile(t.Context(), s, "taken", options, []byte("new")), fs.ErrExist)
	_, err := Write(t.Context(), s, "half", options, func(io.Writer) error { return io.ErrUnexpectedEOF })
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.NoError(t, options.Batch.Sync())
	assert.NoFileExists(t, dir+"/half")
	data, err := os.ReadFile(dir + "/taken")
	require.NoError(t, err)
	assert.Equal(t, "taken", string(data))
}

func TestBatchKeepsAFailureToSync(t *testing.T) {
	// breakSync makes the sync of a batch's last file fail, whichever way that is synced.
	breakSync := func(w *batchWriter) {
		for _, f := range w.batch.filesystems {
			require.NoError(t, f.witness.Close())
		}
		if !w.isCovered {
			require.NoError(t, w.file.Close())
		}
	}
	for _, earlier := range []int{0, syncedSingly} {
		s, batch := dial(t, &Dialer{}, folderWith(t)), new(Batch)
		for i := range earlier {
			require.NoError(t, WriteFile(t.Context(), s, fmt.Sprint(i), CreateOptions{Batch: batch}, nil))
		}
		w, err := s.Create(t.Context(), "last", CreateOptions{Batch: batch})
		require.NoError(t, err)
		breakSync(w.(*batchWriter))
		require.NoError(t, w.Commit())
		require.ErrorIs(t, batch.Sync(), fault.ErrWrite)
		require.ErrorIs(t, batch.Sync(), fault.ErrWrite, "a second try must not pass")
	}
}
