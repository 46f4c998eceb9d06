package vfs

import (
	"bytes"
	"context"
	"errors"
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
)

// A Generator writes a Stream's content.
type Generator func(ctx context.Context, dst io.Writer) error

// A streamHandle runs its generator just ahead of the reader, so that memory
// does not grow with the content. Seeking back starts it again.
type streamHandle struct {
	node     Node
	generate Generator
	open     context.Context
	close    context.CancelFunc

	turn   chan struct{} // a lock that a waiter can give up on
	run    *run
	offset int64 // of unread
	unread []byte
}

// A run is one pass of a generator. err is valid once chunks is closed.
type run struct {
	context.Context
	stop   context.CancelFunc
	chunks chan []byte
	err    error
}

// NewStream returns a handle of what generate writes.
func NewStream(node Node, generate Generator) Handle {
	h := &streamHandle{node: node, generate: generate, turn: make(chan struct{}, 1)}
	h.open, h.close = context.WithCancel(context.Background())
	return h
}

func (h *streamHandle) Node() Node { return h.node }
func (h *streamHandle) Close()     { h.close() }

func (h *streamHandle) restart() {
	if h.run != nil {
		h.run.stop()
	}
	r := &run{chunks: make(chan []byte, 2)}
	r.Context, r.stop = context.WithCancel(h.open)
	h.run, h.offset, h.unread = r, 0, nil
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
}

func (r *run) Write(p []byte) (int, error) {
	select {
	case r.chunks <- bytes.Clone(p):
		return len(p), nil
	case <-r.Done():
		return 0, r.Err()
	}
}

// ReadAt returns a failure only once the bytes before it have been read.
func (h *streamHandle) ReadAt(ctx context.Context, p []byte, off int64) (n int, err error) {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if h.run == nil || off < h.offset {
		h.restart()
	}
	for n < len(p) && err == nil {
		skip := min(off+int64(n)-h.offset, int64(len(h.unread)))
		copied := copy(p[n:], h.unread[skip:])
		n, h.offset, h.unread = n+copied, h.offset+skip+int64(copied), h.unread[skip+int64(copied):]
		if n < len(p) {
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
		h.unread = chunk
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
