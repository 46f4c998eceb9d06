package store

import (
	"context"
	"io"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// spanSize takes about as long to fetch as a request takes to be answered.
	spanSize  = 1 << 20
	keptSpans = 16
)

// OpenSized is Open for a file that is expected to have some size, and to be read.
// An object store then fetches a small one whole with the request that opens it.
func OpenSized(ctx context.Context, s Store, name string, size int64) (Object, error) {
	opener, can := s.(interface {
		OpenWithStart(ctx context.Context, name string, length int64) (Object, error)
	})
	if can && size <= spanSize {
		return opener.OpenWithStart(ctx, name, size)
	}
	return s.Open(ctx, name)
}

// InSpans makes the many small reads of a scan cost few requests. It holds up to 16 MiB of a remote object.
func InSpans(object Object) Object {
	if !object.Remote() {
		return object
	}
	spans, _ := simplelru.NewLRU[int64, *span](keptSpans, nil) // fails only for a size below 1
	return &spanned{Object: object, spans: spans}
}

type spanned struct {
	Object
	mu    sync.Mutex
	spans *simplelru.LRU[int64, *span]
}

// A span's data and err are set once done is closed.
type span struct {
	number int64
	done   chan struct{}
	data   []byte
	err    error
}

func (s *spanned) ReadAt(p []byte, off int64) (n int, _ error) {
	const magicSize = 8 // it came with the request that opened the object
	end := min(off+int64(len(p)), s.Info().Size)
	if off < 0 || off >= end || end <= magicSize || len(p) > spanSize*keptSpans/2 {
		return s.Object.ReadAt(p, off)
	}
	needed, missing := s.claim(off/spanSize, (end-1)/spanSize)
	s.fetch(missing)
	for _, one := range needed {
		if <-one.done; one.err != nil {
			return n, one.err
		}
		n += copy(p[n:], one.data[off+int64(n)-one.number*spanSize:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// claim returns a range of spans, and those of them that the caller must fetch.
func (s *spanned) claim(first, last int64) (needed, missing []*span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for number := first; number <= last; number++ {
		one, found := s.spans.Get(number)
		if !found {
			one = &span{number: number, done: make(chan struct{})}
			s.spans.Add(number, one)
			missing = append(missing, one)
		}
		needed = append(needed, one)
	}
	return needed, missing
}

// fetch makes one request. A failure is not kept.
func (s *spanned) fetch(missing []*span) {
	if len(missing) == 0 {
		return
	}
	start := missing[0].number * spanSize
	data := make([]byte, min((missing[len(missing)-1].number+1)*spanSize, s.Info().Size)-start)
	_, err := io.ReadFull(io.NewSectionReader(s.Object, start, int64(len(data))), data)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range missing {
		rest := data[one.number*spanSize-start:]
		if one.data, one.err = rest[:min(len(rest), spanSize)], err; err != nil {
			s.spans.Remove(one.number)
		}
		close(one.done)
	}
}
