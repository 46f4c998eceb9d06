package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// A Dialer opens stores by location, each once.
type Dialer struct {
	// Mountpoint, if set, is never entered.
	Mountpoint string
	// Remote opens a location that is not local.
	Remote func(ctx context.Context, location string) (Store, error)

	mu     sync.Mutex
	stores map[string]Store
}

// Open returns the store whose folder is a canonical, absolute location.
func (d *Dialer) Open(ctx context.Context, location string) (s Store, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.stores[location]; s != nil {
		return s, nil
	}
	switch scheme := Scheme(location); {
	case scheme == "file":
		s, err = openLocal(location, d.Mountpoint)
	case scheme == "s3" && d.Remote != nil:
		s, err = d.Remote(ctx, location)
	default:
		err = fmt.Errorf("%s: icefs cannot reach %s: locations; copy the files to a disk or to S3", location, scheme)
	}
	if err != nil {
		return nil, err
	}
	if d.stores == nil {
		d.stores = map[string]Store{}
	}
	d.stores[location] = s
	return s, nil
}

// OpenBeneath opens a folder that metadata chose inside root. No symlink may lead it out.
func (d *Dialer) OpenBeneath(ctx context.Context, root, name string) (Store, error) {
	location := Join(root, name)
	if Scheme(root) == "file" {
		location = ResolvePath(location)
		if _, inside := Within(root, location); !inside {
			return nil, fmt.Errorf("a symlink leads out of %s: add --map with its target", root)
		}
	}
	return d.Open(ctx, location)
}

// OpenFile opens a single file by its canonical, absolute location.
func (d *Dialer) OpenFile(ctx context.Context, location string) (Object, error) {
	dir, name := Split(location)
	s, err := d.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}

// Close closes every store that was opened.
func (d *Dialer) Close() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.stores {
		err = errors.Join(err, s.Close())
	}
	d.stores = nil
	return err
}
