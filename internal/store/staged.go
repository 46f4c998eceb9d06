package store

import (
	"context"
	"errors"
	"io/fs"
	"path"
)

// CreateStaged is Create for a large new file. On a disk it grows in dir, where SweepScratch finds it after a crash.
func CreateStaged(ctx context.Context, s Store, name, dir string) (Writer, error) {
	if s.Capabilities().Disk == nil {
		return s.Create(ctx, name, CreateOptions{})
	}
	scratch, err := NewScratch(s, dir)
	if err != nil {
		return nil, err
	}
	return &stagedWriter{ctx: ctx, scratch: scratch, name: name}, nil
}

type stagedWriter struct {
	ctx     context.Context
	scratch *Scratch
	name    string
	writeback
}

func (w *stagedWriter) Write(p []byte) (int, error) {
	n, err := w.scratch.Write(p)
	if err != nil {
		return n, &WriteError{err}
	}
	w.add(n, w.scratch.Written)
	return n, nil
}

func (w *stagedWriter) Commit() (err error) {
	defer w.Abort()
	if err := w.scratch.Finish(w.size); err != nil {
		return err
	}
	for range 5 { // expire removes folders that are empty, as a new one is at first
		err = MakeDir(w.ctx, w.scratch.store, path.Dir(w.name))
		if err == nil {
			err = w.scratch.Publish(w.ctx, w.name, w.size, false)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func (w *stagedWriter) Abort() { _ = w.scratch.Close() }
