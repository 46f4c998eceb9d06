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

	"icefs/internal/store"
	"icefs/internal/table"
)

// A destination is the folder of a copy. It remembers what was written, to take it back.
type destination struct {
	store.Store
	// created is a local folder that did not exist before.
	created string

	mu      sync.Mutex
	written []string
}

func openDestination(ctx context.Context, source *table.Table, location string) (d *destination, err error) {
	for _, folder := range []store.Store{source.Folder, source.Source.Store} {
		if _, inside := store.Within(folder.URI(""), location); inside && (folder == source.Folder || source.Source.Discovered) {
			return nil, fmt.Errorf("%s is inside the table's folder, which must stay untouched: name a folder outside it", location)
		}
	}
	d = &destination{}
	if _, err := os.Stat(location); store.Scheme(location) == "file" && errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(location, 0o700); err != nil {
			return nil, err
		}
		d.created = location
	}
	if d.Store, err = source.Dialer.Open(ctx, location); err != nil {
		return nil, err
	}
	// A bucket that refuses to list is still safe: no file is ever replaced.
	entries, err := d.List(ctx, "")
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty: name a new or empty folder", location)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) && (!d.Remote() || !errors.Is(err, fs.ErrPermission)) {
		return nil, err
	}
	return d, nil
}

func (d *destination) write(ctx context.Context, name string, fill func(io.Writer) error) (int64, error) {
	size, err := store.Write(ctx, d, name, store.CreateOptions{Private: true}, fill)
	if !errors.Is(err, fs.ErrExist) { // after any other failure, it may be there and is ours
		d.mu.Lock()
		defer d.mu.Unlock()
		d.written = append(d.written, name)
	}
	return size, err
}

// finish writes the hint, and then the file that makes the folder a table.
func (d *destination) finish(ctx context.Context, metadata []byte) error {
	write := func(name string, data []byte) error {
		_, err := d.write(ctx, name, func(dst io.Writer) error {
			_, err := dst.Write(data)
			return err
		})
		return err
	}
	if err := write(hintName, []byte("1")); err != nil {
		return err
	}
	return write(metadataName, metadata)
}

// discard removes what was written, newest first, so that no plaintext is left lying about.
func (d *destination) discard(ctx context.Context) {
	for _, name := range slices.Backward(d.written) {
		if err := d.Remove(ctx, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return // an older file must not go while metadata.json may name it
		}
		for dir := path.Dir(name); dir != "." && !d.Remote() && d.Remove(ctx, dir) == nil; {
			dir = path.Dir(dir)
		}
	}
	if d.created != "" {
		_ = os.Remove(d.created)
	}
}
