package copytable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"syscall"

	"icefs/internal/store"
	"icefs/internal/table"
)

// A destination is the folder of a copy. It remembers what was written, to take it back.
type destination struct {
	store.Store
	// private keeps plaintext to its owner. An encrypted copy is for engines, which run as other users.
	private bool
	// created are the local folders that did not exist before, innermost first.
	created []string
	// batch has all files but metadata.json and the hint.
	batch store.Batch

	mu      sync.Mutex
	written []string
}

func openDestination(ctx context.Context, source *table.Table, location string, private bool) (d *destination, err error) {
	if table.IsInFolder(source, location) {
		return nil, fmt.Errorf("%s is inside the table's folder, which must stay untouched: name a folder outside it", location)
	}
	d = &destination{private: private, batch: store.Batch{Alone: true}}
	if store.Scheme(location) == "file" {
		if d.created, err = makeFolder(location, private); err != nil {
			return nil, err
		}
	}
	if d.Store, err = source.Options().Dialer.Open(ctx, location); err != nil {
		return nil, err
	}
	// A bucket that refuses to list is still safe: no file is ever replaced.
	entries, err := d.List(ctx, "")
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty: name a new or empty folder", location)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) && (!d.Capabilities().Flat || !errors.Is(err, fs.ErrPermission)) {
		return nil, err
	}
	return d, nil
}

// makeFolder makes a local folder if need be, and returns those that it made.
func makeFolder(folder string, private bool) (created []string, err error) {
	if info, err := os.Stat(folder); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: name a new or empty folder", folder)
	}
	mode := fs.ModePerm
	if private {
		mode = 0o700
	}
	return store.MakeFolder(folder, mode)
}

func (d *destination) write(ctx context.Context, name string, fill func(io.Writer) error) (int64, error) {
	return d.writeIn(ctx, &d.batch, name, fill)
}

func (d *destination) writeIn(ctx context.Context, batch *store.Batch, name string, fill func(io.Writer) error) (int64, error) {
	size, err := store.Write(ctx, d, name, store.CreateOptions{Private: d.private, Batch: batch}, fill)
	if !errors.Is(err, fs.ErrExist) { // after any other failure, it may be there and is ours
		d.note(name)
	}
	return size, err
}

func (d *destination) makeDir(ctx context.Context, name string) error {
	d.note(name + "/")
	return store.MakeDir(ctx, d.Store, name)
}

// note adds a name to what discard removes.
func (d *destination) note(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.written = append(d.written, name)
}

// finish makes the files durable, and then writes the hint and the file that makes the folder a table.
func (d *destination) finish(ctx context.Context, metadata []byte) error {
	write := func(name string, data []byte) error {
		_, err := d.writeIn(ctx, nil, name, func(dst io.Writer) error {
			_, err := dst.Write(data)
			return err
		})
		return err
	}
	if err := d.batch.Sync(); err != nil {
		return err
	}
	if err := write(hintName, []byte("1")); err != nil {
		return err
	}
	return write(metadataName, metadata)
}

// discard removes what was written, newest first, so that no plaintext is left
// lying about. It returns why something is left.
func (d *destination) discard(ctx context.Context) (left error) {
	d.batch.Close()
	for _, name := range slices.Backward(d.written) {
		if err := d.remove(ctx, name); err != nil {
			left = err
			// No file may go while metadata.json names it, and a store that is down is slow to say so.
			if name == metadataName || d.Capabilities().Slow {
				return left
			}
		}
		for dir := path.Dir(name); dir != "." && !d.Capabilities().Flat; dir = path.Dir(dir) {
			_ = d.Remove(ctx, dir) // it goes with its last file
		}
	}
	for _, dir := range d.created {
		_ = os.Remove(dir)
	}
	return left
}

// remove takes a name that could never be created for one that is gone.
func (d *destination) remove(ctx context.Context, name string) error {
	err := d.Remove(ctx, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
