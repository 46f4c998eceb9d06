package vfs

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStreamThatChangesItsSizeAfterStatFails(t *testing.T) {
	for _, change := range []int{-1, 0, 1} {
		size := 2 * windowSize // too large to be kept, so it is made again
		file := FS{}.newFile("stream", NewStream(Node{Type: Stream}, func(_ context.Context, dst io.Writer) error {
			content := make([]byte, size)
			size += change
			for chunk := range slices.Chunk(content, 1<<20) {
				if _, err := dst.Write(chunk); err != nil {
					return err
				}
			}
			return nil
		}))
		info, err := file.Stat()
		require.NoError(t, err)
		assert.EqualValues(t, 2*windowSize, info.Size())
		_, err = io.CopyN(io.Discard, file, info.Size())
		if change == 0 {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, ErrSizeChanged)
		}
		assert.NoError(t, file.Close())
	}
}
