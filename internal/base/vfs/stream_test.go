package vfs

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStreamSeeks(t *testing.T) {
	const content = "0123456789abcdefghijklmnopqrstuvwxyz"
	h := NewStream(Node{}, func(_ context.Context, dst io.Writer) error {
		_, err := io.CopyBuffer(dst, io.LimitReader(bytes.NewBufferString(content), 99), make([]byte, 5))
		return err
	})
	defer h.Close()
	p := make([]byte, 7)
	for _, off := range []int{3, 20, 0, 7, 33, 6, 6} {
		n, err := h.ReadAt(t.Context(), p, int64(off))
		require.NoError(t, err)
		assert.Equal(t, content[off:min(off+len(p), len(content))], string(p[:n]))
	}
	_, err := h.ReadAt(t.Context(), p, 1000)
	assert.Equal(t, io.EOF, err)
}

func TestReusedChunksKeepTheWindowWhole(t *testing.T) {
	content := make([]byte, 3*windowSize)
	_, _ = rand.Read(content)
	h := NewStream(Node{}, func(_ context.Context, dst io.Writer) (err error) {
		for rest := content; len(rest) > 0 && err == nil; {
			size := min(len(rest), 50_000+500*int(rest[0]))
			_, err = dst.Write(rest[:size])
			rest = rest[size:]
		}
		return err
	})
	defer h.Close()
	p := make([]byte, 256<<10)
	for pass := range runsBeforeSpool + 1 {
		for off := 0; off < len(content); off += len(p) {
			for _, at := range []int{off, max(off+len(p)-windowSize, 0)} {
				_, err := h.ReadAt(t.Context(), p, int64(at))
				require.NoError(t, err)
				require.True(t, bytes.Equal(content[at:][:len(p)], p), "pass %d, offset %d", pass, at)
			}
		}
	}
}

func TestStreamFailureIsNeverAShortFile(t *testing.T) {
	for _, failure := range []error{errors.New("bad disk"), io.EOF, fmt.Errorf("a header: %w", io.EOF)} {
		h := NewStream(Node{}, func(_ context.Context, dst io.Writer) error {
			_, _ = io.WriteString(dst, "sound")
			return failure
		})
		var out bytes.Buffer
		err := Copy(t.Context(), &out, h)
		assert.EqualError(t, err, failure.Error())
		assert.NotErrorIs(t, err, io.EOF)
		assert.Equal(t, "sound", out.String())
		h.Close()
	}
}

// A generator that leaks makes this test hang.
func TestStreamEndsItsGenerators(t *testing.T) {
	ended := make(chan struct{}, 2)
	h := NewStream(Node{}, func(_ context.Context, dst io.Writer) (err error) {
		for err == nil {
			_, err = io.WriteString(dst, strings.Repeat("endless", 10_000))
		}
		ended <- struct{}{}
		return err
	})
	for _, off := range []int64{2 * windowSize, 0} {
		_, err := h.ReadAt(t.Context(), make([]byte, 4), off)
		require.NoError(t, err)
	}
	<-ended // by seeking back
	h.Close()
	<-ended
	assert.ErrorIs(t, Copy(t.Context(), io.Discard, h), context.Canceled)
}
