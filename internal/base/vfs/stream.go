package vfs

import (
	"context"
	"errors"
	"io"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
)

const (
	// windowSize is how far back a reader can go for nothing. The kernel's read-ahead arrives out of order.
	windowSize = 8 << 20
	// runsBeforeSpool allows one pass to learn the size or the format, and another to read.
	runsBeforeSpool = 2
	// chunksAhead is how far a generator may be ahead of its reader.
	chunksAhead, maxChunk = 8, 512 << 10
)

// A Generator writes a Stream's content.
type Generator func(ctx context.Context, dst io.Writer) error

// A streamHandle runs its generator just ahead of the reader, so that memory does not grow with the
// content. Seeking far back starts it again. A reader that keeps doing so, as one with several threads does, gets a spool.
type streamHandle struct {
	node     Node
	generate Generator
	open     context.Context
	close    context.CancelFunc

	turn chan struct{} // a lock that a waiter can give up on
	run  *run
	runs int
	made backlog
}

// A backlog holds what a run has made, from some offset on.
type backlog interface {
	// add passes to release each chunk that it no longer needs.
	add(chunk []byte, release func([]byte)) error
	copyTo(p []byte, off int64) (int, error)
	start() int64
	close()
}

// A run is one pass of a generator. err is valid once chunks is closed.
type run struct {
	context.Context
	stop   context.CancelFunc
	chunks chan []byte
	// spare has chunks that the backlog is done with.
	spare chan []byte
	err   error
}

// NewStream returns a handle of what generate writes.
func NewStream(node Node, generate Generator) Handle {
	h := &streamHandle{node: node, generate: generate, turn: make(chan struct{}, 1)}
	h.open, h.close = context.WithCancel(context.Background())
	return h
}

func (h *streamHandle) Node() Node { return h.node }

func (h *streamHandle) Close() {
	h.close()
	h.turn <- struct{}{}
	defer func() { <-h.turn }()
	h.discard()
}

func (h *streamHandle) discard() {
	if h.run != nil {
		h.run.stop()
		h.made.close()
	}
	h.run, h.made = nil, nil
}

func (h *streamHandle) restart() error {
	h.discard()
	var made backlog = &window{}
	if h.runs >= runsBeforeSpool {
		spooled, err := newSpool()
		if err != nil {
			return err
		}
		made = spooled
	}
	r := &run{chunks: make(chan []byte, chunksAhead), spare: make(chan []byte, 2*chunksAhead)}
	r.Context, r.stop = context.WithCancel(h.open)
	h.run, h.made, h.runs = r, made, h.runs+1
	go func() {
		defer close(r.chunks)
		switch err := task.Guard(func() error { return h.generate(r, r) }); {
		case err == nil:
			r.err = io.EOF
		case errors.Is(err, io.EOF): // its source ended early, which must not pass for the stream's end
			r.err = fault.New(fault.Of(err), "%v", err)
		default:
			r.err = err
		}
	}()
	return nil
}

func (r *run) release(chunk []byte) {
	select {
	case r.spare <- chunk:
	default:
	}
}

// newChunk reuses one of about the right size, so that a long stream keeps the collector idle.
func (r *run) newChunk(size int) []byte {
	select {
	case chunk := <-r.spare:
		if size <= cap(chunk) && cap(chunk) <= 2*size {
			return chunk[:0]
		}
	default:
	}
	return make([]byte, 0, size+size/8)
}

func (r *run) Write(p []byte) (n int, _ error) {
	for piece := range slices.Chunk(p, maxChunk) {
		select {
		case r.chunks <- append(r.newChunk(len(piece)), piece...):
			n += len(piece)
		case <-r.Done():
			return n, r.Err()
		}
	}
	return n, nil
}

// ReadAt returns a failure only once the bytes before it have been read.
func (h *streamHandle) ReadAt(ctx context.Context, p []byte, off int64) (n int, err error) {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if err := h.open.Err(); err != nil {
		return 0, err
	}
	if h.run == nil || off < h.made.start() {
		err = h.restart()
	}
	for n < len(p) && err == nil {
		var copied int
		copied, err = h.made.copyTo(p[n:], off+int64(n))
		n += copied
		if n < len(p) && err == nil {
			err = h.await(ctx)
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (h *streamHandle) await(ctx context.Context) error {
	select {
	case chunk, more := <-h.run.chunks:
		if !more {
			return h.run.err
		}
		err := h.made.add(chunk, h.run.release)
		if err != nil { // the run cannot go on without that chunk
			h.discard()
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-h.open.Done():
		return h.open.Err()
	}
}

// A window is the backlog of the latest chunks, in memory.
type window struct {
	chunks   [][]byte
	from, to int64
}

func (w *window) add(chunk []byte, release func([]byte)) error {
	for w.to-w.from > windowSize {
		w.from += int64(len(w.chunks[0]))
		release(w.chunks[0])
		w.chunks[0] = nil
		w.chunks = w.chunks[1:]
	}
	w.chunks = append(w.chunks, chunk)
	w.to += int64(len(chunk))
	return nil
}

func (w *window) copyTo(p []byte, off int64) (n int, _ error) {
	first, at := len(w.chunks), w.to
	for at > off { // from the end, where most reads are
		first--
		at -= int64(len(w.chunks[first]))
	}
	for i := first; i < len(w.chunks) && n < len(p); i++ {
		n += copy(p[n:], w.chunks[i][off+int64(n)-at:])
		at += int64(len(w.chunks[i]))
	}
	return n, nil
}

func (w *window) start() int64 { return w.from }
func (w *window) close()       {}
