package staging

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/envelope"
	"icefs/internal/keyrecord"
	"icefs/internal/table"
	"icefs/internal/testlake"
	"icefs/kms"
)

type storedContent struct{ file *envelope.File }

func (c storedContent) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return c.file.ReadAt(p, off)
}

func (c storedContent) Close() { _ = c.file.Close() }

// newFolder returns the Folder of a copy of an empty table, and where that is.
func newFolder(t *testing.T) (*Folder, string) {
	t.Helper()
	tb := testlake.Copy(t, "empty")
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	source, err := table.Open(t.Context(), table.Options{Name: tb.Folder, KMS: keys})
	require.NoError(t, err)
	t.Cleanup(source.Close)
	kek, _, err := source.Ring.KEK(t.Context(), testlake.MasterKeyID, 16, time.Now())
	require.NoError(t, err)
	open := func(ctx context.Context, _ string, record *keyrecord.Record) (Content, error) {
		file, err := source.OpenFile(ctx, table.WrittenFile(record))
		return storedContent{file}, err
	}
	return New(t.Context(), Config{Table: func() *table.Table { return source }, Open: open, KEK: kek, KeyLength: 16, Log: slog.Default()}), tb.Folder
}

func create(t *testing.T, d *Folder, path, text string) *Handle {
	t.Helper()
	h, err := d.Create(t.Context(), path, 0o600)
	require.NoError(t, err)
	require.NoError(t, h.WriteAt(t.Context(), []byte(text), 0, false))
	return h
}

// published reads a file as another host would.
func published(t *testing.T, d *Folder, path string) []byte {
	t.Helper()
	file, err := d.Table().OpenPath(t.Context(), path)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(file.Stream())
	require.NoError(t, err)
	return data
}

// A mount's page cache answers most reads of a draft, and cuts writes to its own sizes.
func TestADraftActsAsASliceDoes(t *testing.T) {
	d, _ := newFolder(t)
	ctx, random, h := t.Context(), rand.New(rand.NewPCG(1, 2)), create(t, d, "f", "")
	nearEdge := func(blocks int) int {
		return max(random.IntN(blocks)*blockSize+[]int{0, 0, -1, 1, random.IntN(blockSize)}[random.IntN(5)], 0)
	}
	var want []byte
	grow := func(size int) { want = append(want, make([]byte, max(size-len(want), 0))...) }
	for step := range 400 {
		switch off := nearEdge(2 * blocksPerDraft); random.IntN(12) {
		case 0, 1:
			require.NoError(t, h.SetAttr(ctx, Change{Size: new(int64(off))}))
			grow(off)
			want = want[:off]
		case 2:
			require.NoError(t, h.Sync(ctx))
			require.True(t, bytes.Equal(want, published(t, d, "f")), "step %d", step)
		case 3, 4, 5:
			got := bytes.Repeat([]byte{0xEE}, 1+nearEdge(3))
			n, err := h.ReadAt(ctx, got, int64(off))
			require.True(t, err == nil || err == io.EOF && n < len(got), "step %d: %v", step, err)
			require.True(t, bytes.Equal(want[min(off, len(want)):min(off+len(got), len(want))], got[:n]), "step %d", step)
		default:
			data := bytes.Repeat([]byte{byte(step)}, max(nearEdge(2), 1))
			require.NoError(t, h.WriteAt(ctx, data, int64(off), false))
			grow(off + len(data))
			copy(want[off:], data)
		}
		require.EqualValues(t, len(want), h.Attr().Size)
		require.LessOrEqual(t, d.heldBytes.Load(), int64(blocksPerDraft+1)*blockSize, "step %d", step)
	}
	require.NoError(t, h.Close(ctx))
	assert.True(t, bytes.Equal(want, published(t, d, "f")))
	assert.Zero(t, d.heldBytes.Load())
}

func TestNothingIsPublishedWithoutItsKeyRecord(t *testing.T) {
	d, dir := newFolder(t)
	ctx, h := t.Context(), create(t, d, "f", "old")
	require.NoError(t, h.Sync(ctx))
	require.NoError(t, h.WriteAt(ctx, []byte("new"), 0, false))

	keys, aside := filepath.Join(dir, keyrecord.Dir), filepath.Join(dir, "aside")
	require.NoError(t, os.Rename(keys, aside))
	require.NoError(t, os.WriteFile(keys, nil, 0o600))
	require.Error(t, h.Sync(ctx))
	assert.Error(t, h.WriteAt(ctx, []byte("!"), 3, false), "it would land on content that the writer has not seen")
	require.NoError(t, os.Remove(keys))
	require.NoError(t, os.Rename(aside, keys))

	require.NoError(t, h.Close(ctx))
	assert.Equal(t, "old", string(published(t, d, "f")))
}

func TestAKilledWriterTakesNoOtherWritersWorkWithIt(t *testing.T) {
	d, _ := newFolder(t)
	ctx, survivor := t.Context(), create(t, d, "f", "kept")
	killed, err := d.OpenFile(ctx, "f", false)
	require.NoError(t, err)
	require.NoError(t, killed.WriteAt(ctx, []byte("!"), 4, false))
	require.ErrorIs(t, killed.Flush(ctx, Closing{Killed: true, Last: true}), errKilled)
	require.NoError(t, killed.Close(ctx))
	require.NoError(t, survivor.Close(ctx))
	assert.Equal(t, "kept!", string(published(t, d, "f")))
}
