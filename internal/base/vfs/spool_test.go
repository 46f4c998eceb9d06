package vfs

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReaderThatJumpsDoesNotRunTheGeneratorEachTime(t *testing.T) {
	content := make([]byte, 2*windowSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	var runs atomic.Int32
	h := NewStream(Node{}, func(_ context.Context, dst io.Writer) error {
		runs.Add(1)
		_, err := io.CopyBuffer(dst, io.LimitReader(bytes.NewReader(content), int64(len(content))), make([]byte, 65521))
		return err
	})
	defer h.Close()
	p := make([]byte, 100_003)
	for i := range 10 {
		for _, off := range []int{len(content) - 200_000 + i, 7 * i} {
			n, err := h.ReadAt(t.Context(), p, int64(off))
			require.NoError(t, err)
			require.True(t, bytes.Equal(content[off:off+len(p)], p[:n]), "at %d", off)
		}
	}
	assert.EqualValues(t, runsBeforeSpool+1, runs.Load())

	_, err := h.(*streamHandle).made.(*spool).file.ReadAt(p, 0)
	require.NoError(t, err)
	assert.False(t, bytes.Contains(p, content[100:116]), "the spool holds plaintext")
	_, err = h.ReadAt(t.Context(), p, int64(len(content)))
	assert.Equal(t, io.EOF, err)
}
