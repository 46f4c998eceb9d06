package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
)

// A Source is an immutable file of plaintext, divided into blocks.
type Source interface {
	io.ReaderAt
	Size() int64
	// Block returns the extent of the block that contains off.
	Block(off int64) (start, end int64, err error)
	// Remote reports whether reads cross a network, and so need deep prefetch.
	Remote() bool
}

// A Reader reads one Source through the cache. It is safe for concurrent use.
type Reader struct {
	cache *Cache
	id    string
	src   Source

	open  context.Context // ends at Close
	close context.CancelFunc

	// damaged is the end of the last block that was found damaged. Reads in it fetch only their own range.
	damaged atomic.Int64

	mu      sync.Mutex
	streams []*stream // most recently used last
}

// NewReader returns a reader of src. Readers with the same id share blocks, so
// the id must change whenever the content does.
func (c *Cache) NewReader(id string, src Source) *Reader {
	open, cancel := context.WithCancel(context.Background())
	return &Reader{cache: c, id: id, src: src, open: open, close: cancel}
}

// Close stops prefetching. It does not close the Source.
func (r *Reader) Close() {
	r.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.streams {
		r.retire(s)
	}
	r.streams = nil
}

// ReadAt is io.ReaderAt's method with a context, which ends the wait for a
// remote block but not its load: other readers may want it too.
func (r *Reader) ReadAt(ctx context.Context, p []byte, off int64) (n int, err error) {
	err = r.each(ctx, off, len(p), func(data []byte, e *entry) {
		n += copy(p[n:], data)
		r.cache.release(e)
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Borrow is ReadAt without the copy. It returns the cache's own bytes, which
// must not be changed, nor used after release. They fall short of size only at
// the end of the file; after an error there are none.
func (r *Reader) Borrow(ctx context.Context, off int64, size int) (parts [][]byte, release func(), err error) {
	var entries []*entry
	release = func() {
		for _, e := range entries {
			r.cache.release(e)
		}
		entries = nil
	}
	err = r.each(ctx, off, size, func(data []byte, e *entry) { parts, entries = append(parts, data), append(entries, e) })
	if err != nil {
		release()
		return nil, nil, err
	}
	return parts, release, nil
}

// each hands use the parts of a range in order, each with the entry to release for it, if it has one.
func (r *Reader) each(ctx context.Context, off int64, size int, use func([]byte, *entry)) error {
	if off < 0 || size < 0 {
		return errors.New("cache: negative offset or size")
	}
	end := off + min(int64(size), max(r.src.Size()-off, 0))
	sequential := off < end && r.noteRead(off, end-off)
	for off < end {
		data, e, err := r.part(ctx, off, end)
		if err != nil {
			return err
		}
		if e != nil && r.recycles(sequential) {
			r.cache.noteServed(e, len(data), sequential)
		}
		use(data, e)
		off += int64(len(data))
	}
	return nil
}

type extent struct{ start, end int64 }

func (r *Reader) block(off int64) (extent, error) {
	start, end, err := r.src.Block(off)
	if err == nil && (start < 0 || start > off || end <= off || end > r.src.Size()) {
		err = fmt.Errorf("cache: block [%d, %d) does not contain offset %d", start, end, off)
	}
	return extent{start, end}, err
}

// part returns the bytes from off up to end, or to the end of their block.
func (r *Reader) part(ctx context.Context, off, end int64) ([]byte, *entry, error) {
	block, err := interruptible(ctx, r.src, func() (extent, error) { return r.block(off) })
	if err != nil {
		return nil, nil, err
	}
	end = min(end, block.end)
	for r.damaged.Load() != block.end {
		e, err := r.entryFor(ctx, block)
		if err != nil {
			return nil, nil, err
		}
		select {
		case <-e.done:
		case <-ctx.Done():
			r.cache.release(e)
			return nil, nil, ctx.Err()
		}
		if e.err == nil {
			return e.data[off-e.starts[0] : end-e.starts[0]], e, nil
		}
		r.cache.release(e)
		switch {
		case len(e.starts) > 1, e.loader != r.open && e.loader.Err() != nil:
			// It may have failed for a neighbouring block, or because its reader was closed.
		case fault.Transient(e.err):
			return nil, nil, e.err
		default:
			r.damaged.Store(block.end)
			data, err := r.readAround(ctx, off, end)
			return data, nil, err
		}
	}
	data, err := r.readAround(ctx, off, end)
	return data, nil, err
}

// entryFor finds or starts the load of a block.
func (r *Reader) entryFor(ctx context.Context, block extent) (*entry, error) {
	for {
		if e := r.cache.use(blockKey{r.id, block.start}); e != nil {
			return e, nil
		}
		e, err := r.startLoad(ctx, []int64{block.start}, block.end, r.src.Remote())
		if e != nil || err != nil {
			return e, err
		}
	}
}

// startLoad loads neighbouring blocks as one entry, which the caller must
// release. It returns nil if someone else got there first.
func (r *Reader) startLoad(ctx context.Context, starts []int64, end int64, background bool) (*entry, error) {
	size := end - starts[0]
	budget, needed := r.cache.local, size
	if r.src.Remote() { // many loads run at once, so their ciphertext counts too
		budget, needed = r.cache.remote, 2*size
	}
	if err := budget.Acquire(ctx, budget.weigh(size)); err != nil {
		return nil, err
	}
	e := r.cache.claim(r.id, starts, needed)
	if e == nil {
		budget.Release(budget.weigh(size))
		return nil, nil
	}
	e.loader = r.open
	load := func() {
		defer budget.Release(budget.weigh(size))
		data := getBuffer(int(size))
		r.cache.finish(e, data, task.Guard(func() error { return r.fill(data, starts[0]) }))
	}
	if background {
		go load()
	} else {
		load()
	}
	return e, nil
}

// readAround reads just the range that was asked for, since a damaged block
// may hold several pages of which only one is bad.
func (r *Reader) readAround(ctx context.Context, off, end int64) ([]byte, error) {
	return interruptible(ctx, r.src, func() ([]byte, error) {
		data := make([]byte, end-off)
		return data, r.fill(data, off)
	})
}

func (r *Reader) fill(p []byte, off int64) error {
	n, err := r.src.ReadAt(p, off)
	switch {
	case n == len(p) && (err == nil || err == io.EOF):
		return nil
	case err == nil || err == io.EOF: // passing EOF on would make the file look short
		return fmt.Errorf("read at offset %d: %w", off+int64(n), io.ErrUnexpectedEOF)
	}
	return err
}

// interruptible lets ctx end the wait for a remote read. A local read is too short to be worth a goroutine.
func interruptible[T any](ctx context.Context, src Source, do func() (T, error)) (T, error) {
	if !src.Remote() {
		return do()
	}
	return task.Await(ctx, do)
}
