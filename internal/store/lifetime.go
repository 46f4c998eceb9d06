package store

import (
	"context"
	"fmt"
	"io"
	"io/fs"
)

// A Lifetime gives a remote Object its Detach and Close, and ends its reads as that interface promises.
type Lifetime struct {
	ctx   context.Context // the caller's
	open  context.Context // ends at Close
	close context.CancelFunc
}

// Begin takes the context that opened the object.
func (l *Lifetime) Begin(ctx context.Context) {
	l.ctx = ctx
	l.open, l.close = context.WithCancel(context.Background())
}

// Detach lets reads outlive that context.
func (l *Lifetime) Detach() { l.ctx = context.Background() }

// Close ends the reads that are under way.
func (l *Lifetime) Close() error {
	l.close()
	return nil
}

// ReadWith is ReadAt for an object of some size. fetch must fill the part of p that lies within it.
func (l *Lifetime) ReadWith(uri string, size int64, p []byte, off int64, fetch func(ctx context.Context, p []byte) error) (_ int, err error) {
	if off < 0 {
		return 0, fmt.Errorf("%s: negative offset", uri)
	}
	want := p[:min(int64(len(p)), max(size-off, 0))]
	if len(want) > 0 {
		ctx, cancel := context.WithCancel(l.ctx)
		defer cancel()
		defer context.AfterFunc(l.open, cancel)()
		err = fetch(ctx, want)
	}
	switch {
	case l.open.Err() != nil:
		return 0, fmt.Errorf("%s: %w", uri, fs.ErrClosed)
	case l.ctx.Err() != nil:
		return 0, l.ctx.Err()
	case err != nil:
		return 0, err
	case len(want) < len(p):
		return len(want), io.EOF
	}
	return len(p), nil
}
