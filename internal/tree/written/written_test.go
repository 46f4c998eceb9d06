package written

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/base/vfs"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

// newFolder returns the Folder of a copy of an empty table, and where that is.
func newFolder(t *testing.T) (*Folder, string) {
	t.Helper()
	tb := testlake.Copy(t, "empty")
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	source, err := table.Open(t.Context(), table.Options{Name: tb.Folder, KMS: keys})
	require.NoError(t, err)
	t.Cleanup(source.Close)
	d := New(source, cache.New(8<<20))
	require.NoError(t, d.EnableWriting(t.Context(), testlake.MasterKeyID))
	return d, tb.Folder
}

func create(t *testing.T, d *Folder, path, text string) *Handle {
	t.Helper()
	h, err := d.Create(t.Context(), path, 0o600, false)
	require.NoError(t, err)
	require.NoError(t, h.WriteAt(t.Context(), []byte(text), 0))
	return h.(*Handle)
}

// published reads a file as another host would.
func published(t *testing.T, d *Folder, path string) []byte {
	t.Helper()
	file, err := d.table.Load().Files().OpenPath(t.Context(), path)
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
			require.NoError(t, h.SetAttr(ctx, vfs.Change{Size: new(int64(off))}))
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
			require.NoError(t, h.WriteAt(ctx, data, int64(off)))
			grow(off + len(data))
			copy(want[off:], data)
		}
		require.EqualValues(t, len(want), h.Node().Size)
		require.LessOrEqual(t, d.heldBytes.Load(), int64(blocksPerDraft+1)*blockSize, "step %d", step)
	}
	h.Close()
	assert.True(t, bytes.Equal(want, published(t, d, "f")))
	assert.Zero(t, d.heldBytes.Load())
}

func TestTruncatedBytesDoNotComeBack(t *testing.T) {
	d, _ := newFolder(t)
	ctx, h := t.Context(), create(t, d, "f", strings.Repeat("x", blockSize))
	resize := func(size int64) { require.NoError(t, h.SetAttr(ctx, vfs.Change{Size: &size})) }
	start := func() string {
		got := make([]byte, 4)
		_, err := h.ReadAt(ctx, got, 0)
		require.NoError(t, err)
		return string(got)
	}
	assert.Equal(t, "xxxx", start())
	resize(0)
	resize(4)
	assert.Equal(t, "\x00\x00\x00\x00", start())
	require.NoError(t, h.WriteAt(ctx, []byte("abcd"), 0))
	resize(1)
	require.NoError(t, h.WriteAt(ctx, []byte("z"), 3))
	assert.Equal(t, "a\x00\x00z", start())
	h.Close()
}

func TestAHoleShowsNothingOfAnotherFile(t *testing.T) {
	d, _ := newFolder(t)
	ctx, other, h := t.Context(), create(t, d, "other", ""), create(t, d, "f", "")
	for off := int64(0); off < 3*blockSize; off += blockSize / 2 {
		require.NoError(t, other.WriteAt(ctx, bytes.Repeat([]byte("x"), blockSize/2), off))
	}
	want := make([]byte, blockSize+3000)
	for _, off := range []int64{blockSize + 1000, blockSize + 2000} {
		want[off] = '!'
		require.NoError(t, h.WriteAt(ctx, []byte("!"), off))
	}
	require.NoError(t, h.SetAttr(ctx, vfs.Change{Size: new(int64(len(want)))}))
	h.Close()
	other.Close()
	assert.True(t, bytes.Equal(want, published(t, d, "f")))
}

// The fault is gone by the time of the close, which must still not publish what fitted.
func TestAFailureKeepsThePreviousContent(t *testing.T) {
	for blocked, fails := range map[string]func(*Handle) error{
		keyrecord.Dir: func(h *Handle) error {
			return errors.Join(h.WriteAt(t.Context(), []byte("new"), 0), h.Sync(t.Context()))
		},
		scratchDir: func(h *Handle) error { return h.WriteAt(t.Context(), []byte("new"), 0) },
	} {
		d, dir := newFolder(t)
		ctx, h := t.Context(), create(t, d, "f", "old")
		require.NoError(t, h.Sync(ctx))

		folder, aside := filepath.Join(dir, blocked), filepath.Join(dir, "aside")
		require.NoError(t, os.Rename(folder, aside))
		require.NoError(t, os.WriteFile(folder, nil, 0o600))
		require.Error(t, fails(h), blocked)
		require.NoError(t, os.Remove(folder))
		require.NoError(t, os.Rename(aside, folder))

		assert.Error(t, h.WriteAt(ctx, []byte("!"), 3), "it would land on content that the writer has not seen")
		assert.Error(t, h.Flush(ctx, vfs.Closing{Last: true}), blocked)
		h.Close()
		assert.True(t, string(published(t, d, "f")) == "old", blocked)
	}
}

func TestABlockThatFailsAfterItsWriteReturnedIsNotPublished(t *testing.T) {
	d, _ := newFolder(t)
	ctx, h := t.Context(), create(t, d, "f", "old")
	require.NoError(t, h.Sync(ctx))
	block := make([]byte, blockSize)
	require.NoError(t, h.WriteAt(ctx, block, 0))
	draft := h.file.draft
	require.NoError(t, draft.awaitStored())

	require.NoError(t, draft.reserve(2*blockSize))
	writable := draft.scratch.File
	draft.scratch.File = nil // every write fails
	require.NoError(t, h.WriteAt(ctx, block, blockSize))
	draft.storing.Wait()
	draft.scratch.File = writable

	_, err := h.ReadAt(ctx, block, blockSize)
	assert.Error(t, err)
	assert.Error(t, h.Flush(ctx, vfs.Closing{Last: true}))
	h.Close()
	assert.Equal(t, "old", string(published(t, d, "f")))
}

func TestAKilledWriterTakesNoOtherWritersWorkWithIt(t *testing.T) {
	d, _ := newFolder(t)
	ctx, survivor := t.Context(), create(t, d, "f", "kept")
	killed, err := d.OpenFile(ctx, "f", false)
	require.NoError(t, err)
	require.NoError(t, killed.WriteAt(ctx, []byte("!"), 4))
	require.ErrorIs(t, killed.Flush(ctx, vfs.Closing{Killed: true, Last: true}), errKilled)
	killed.Close()
	survivor.Close()
	assert.Equal(t, "kept!", string(published(t, d, "f")))
}
