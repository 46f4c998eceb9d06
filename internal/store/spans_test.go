package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type countedObject struct {
	Object
	data     []byte
	requests atomic.Int64
	failure  error
}

func (o *countedObject) Remote() bool { return true }
func (o *countedObject) Info() Info   { return Info{Size: int64(len(o.data))} }

func (o *countedObject) ReadAt(p []byte, off int64) (int, error) {
	if o.requests.Add(1); o.failure != nil {
		return 0, o.failure
	}
	return bytes.NewReader(o.data).ReadAt(p, off)
}

func TestInSpans(t *testing.T) {
	stored := &countedObject{data: make([]byte, (keptSpans+4)*spanSize+5), failure: errors.New("the store is down")}
	_, _ = rand.Read(stored.data)
	object := InSpans(stored)
	_, err := object.ReadAt(make([]byte, 10), 100)
	require.ErrorIs(t, err, stored.failure)

	stored.failure = nil
	all, err := io.ReadAll(io.LimitReader(io.NewSectionReader(object, 100, 1<<30), 3*spanSize))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(stored.data[100:][:3*spanSize], all))
	assert.LessOrEqual(t, stored.requests.Load(), int64(1+4))

	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			for range 30 {
				off, got := mathrand.IntN(len(stored.data)+9), make([]byte, 1+mathrand.IntN(3*spanSize))
				n, err := object.ReadAt(got, int64(off))
				want := stored.data[min(off, len(stored.data)):min(off+len(got), len(stored.data))]
				assert.True(t, bytes.Equal(want, got[:n]))
				assert.Equal(t, n < len(got), err == io.EOF)
			}
		})
	}
	readers.Wait()
}
