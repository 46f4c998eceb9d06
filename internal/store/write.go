package store

import (
	"context"
	"errors"
	"io"

	"icefs/internal/base/fault"
)

// CreateOptions say how a file is created.
type CreateOptions struct {
	// Replace lets it take another's place. Otherwise committing fails with fs.ErrExist.
	Replace bool
	// Private keeps a local file, and the folders made for it, to their owner.
	Private bool
	// Once keeps an object store from sending a commit again that may have taken effect. It gives ErrOutcomeUnknown instead.
	Once bool
	// Batch, if set, puts off making a local file durable. It does not go with Replace.
	Batch *Batch
}

// ErrOutcomeUnknown says that a file may be there or not, and may even appear later.
var ErrOutcomeUnknown = errors.New("it is not known whether the write took effect")

// A Writer is a file that appears whole or not at all, unless it is of a Batch.
type Writer interface {
	io.Writer
	// Commit makes the file durable and visible. After an error that is not
	// fs.ErrExist, it may be either there or not.
	Commit() error
	// Abort discards the file, unless it was committed.
	Abort()
}

// Write creates a file with what fill writes, and returns its size.
func Write(ctx context.Context, s Store, name string, options CreateOptions, fill func(io.Writer) error) (int64, error) {
	w, err := s.Create(ctx, name, options)
	if err != nil {
		return 0, err
	}
	defer w.Abort()
	counted := &countingWriter{ctx: ctx, dst: w}
	if err := fill(counted); err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return counted.size, w.Commit()
}

// WriteFile creates a file that holds data.
func WriteFile(ctx context.Context, s Store, name string, options CreateOptions, data []byte) error {
	_, err := Write(ctx, s, name, options, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	return err
}

type countingWriter struct {
	ctx  context.Context
	dst  io.Writer
	size int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.dst.Write(p)
	w.size += int64(n)
	return n, err
}

// A WriteError is a failure of the store that is written to, not of what was being copied there.
type WriteError struct{ Err error }

func (e *WriteError) Error() string        { return "cannot write " + e.Err.Error() }
func (e *WriteError) Unwrap() error        { return e.Err }
func (e *WriteError) Is(target error) bool { return target == fault.ErrWrite }
