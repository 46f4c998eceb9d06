package ags1

import (
	"bytes"
	"io"
	"io/fs"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sink fails the write with the number failAt, once, so that a retry would succeed.
type sink struct {
	bytes.Buffer
	writes, failAt, closes int
	writeErr, closeErr     error
}

func (s *sink) Write(p []byte) (int, error) {
	if s.writes++; s.writes == s.failAt {
		return len(p) / 2, s.writeErr
	}
	return s.Buffer.Write(p)
}

func (s *sink) Close() error { s.closes++; return s.closeErr }

func newWriter(t *testing.T, w io.Writer) *Writer {
	t.Helper()
	writer, err := NewWriter(w, testKey, testPrefix)
	require.NoError(t, err)
	return writer
}

func write(t *testing.T, plain []byte, step int) []byte {
	t.Helper()
	var out sink
	w := newWriter(t, &out)
	for part := range slices.Chunk(plain, step) {
		n, err := w.Write(part)
		require.NoError(t, err)
		require.Equal(t, len(part), n)
	}
	require.NoError(t, w.Close())
	length, err := w.Length()
	require.NoError(t, err)
	require.EqualValues(t, out.Len(), length)
	return out.Bytes()
}

func TestWrittenStreamsReadBack(t *testing.T) {
	for size, blocks := range map[int]int{0: 1, 1: 1, BlockSize - 1: 1, BlockSize: 1, BlockSize + 1: 2, 3 * BlockSize: 3} {
		plain := noise(size)
		for _, step := range []int{5000, BlockSize, BlockSize + 1, 4 * BlockSize} {
			stored := write(t, plain, step)
			require.Equal(t, 8+size+28*blocks, len(stored))
			got, err := readAll(stored, int64(len(stored)), testKey, testPrefix)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(plain, got), "%d bytes in writes of %d", size, step)
			if blocks > 1 {
				assert.NotEqual(t, stored[8:20], stored[8+BlockSize+28:][:12], "a nonce was used twice")
			}
		}
	}
}

func TestWriteCountsOnlyWhatReachedTheSink(t *testing.T) {
	for failure, want := range map[error]error{errDisk: errDisk, nil: io.ErrShortWrite} {
		out := &sink{failAt: 2, writeErr: failure}
		w := newWriter(t, out)
		_, err := w.Write(make([]byte, 10))
		require.NoError(t, err)
		n, err := w.Write(make([]byte, 3*BlockSize))
		assert.Equal(t, BlockSize-10, n)
		assert.ErrorIs(t, err, want)
		n, err = w.Write([]byte("more"))
		assert.Zero(t, n)
		assert.ErrorIs(t, err, want)
		assert.ErrorIs(t, w.Close(), want)
		assert.Equal(t, 2, out.writes)
		assert.Equal(t, 1, out.closes)
	}
}

func TestFailedCloseStaysFailed(t *testing.T) {
	for _, out := range []*sink{{failAt: 1, writeErr: errDisk}, {closeErr: errDisk}} {
		w := newWriter(t, out)
		_, err := w.Write([]byte("data"))
		require.NoError(t, err)
		assert.ErrorIs(t, w.Close(), errDisk)
		out.closeErr = nil
		assert.ErrorIs(t, w.Close(), errDisk)
		assert.Equal(t, 1, out.closes)
		_, err = w.Length()
		assert.ErrorIs(t, err, errDisk)
	}
}

func TestWriterOrderOfCalls(t *testing.T) {
	var out sink
	w := newWriter(t, &out)
	_, err := w.Length()
	assert.ErrorContains(t, err, "until it is closed")
	require.NoError(t, w.Close())
	_, err = w.Write([]byte("late"))
	assert.ErrorIs(t, err, fs.ErrClosed)
	assert.NoError(t, w.Close())
	assert.Equal(t, 36, out.Len())
	assert.Equal(t, 1, out.closes)

	_, err = NewWriter(&out, nil, nil)
	assert.ErrorContains(t, err, "16, 24 or 32")
}

func TestWriterMemory(t *testing.T) {
	assert.Less(t, allocatedBy(func() { write(t, make([]byte, 100), 10) }), uint64(64<<10))
	w := newWriter(t, io.Discard)
	_, err := w.Write(make([]byte, 2*BlockSize))
	require.NoError(t, err)
	assert.Zero(t, cap(w.pending), "whole blocks were copied")
}
