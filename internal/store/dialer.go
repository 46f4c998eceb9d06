package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Vended returns the credentials and settings that a catalog hands out for one table, and when they
// expire (zero for never). It is asked again shortly before that, and when a server refuses them.
type Vended func(ctx context.Context) (properties map[string]string, expires time.Time, err error)

// A Driver reaches one kind of remote store.
type Driver interface {
	// Open returns the store at a canonical location. It makes no request.
	Open(ctx context.Context, location string) (Store, error)
	// ForTable returns a driver that uses a table's own credentials, and shares all else with this one.
	ForTable(Vended) Driver
	// Counts returns the requests made, with every retry, and the bytes moved.
	Counts() map[string]int64
	// ForgetListings drops what is cached of folders.
	ForgetListings()
}

// A Registration names the schemes that a driver serves.
type Registration struct {
	Schemes []string
	Driver
}

// A Dialer opens stores by location, each once. The zero value opens only local folders.
type Dialer struct {
	Drivers []Registration
	// Log may be nil.
	Log *slog.Logger

	atimeWarning sync.Once
	parent       *Dialer // set by ForTable
	mountpoints  atomic.Pointer[[]string]

	mu     sync.Mutex
	stores map[string]Store
}

// ForTable returns a dialer for one table, to be closed with it. It shares d's connections,
// counts and mountpoints. vended may be nil. The user's own properties win over it.
func (d *Dialer) ForTable(vended Vended) *Dialer {
	child := &Dialer{Drivers: slices.Clone(d.Drivers), parent: d}
	if vended != nil {
		for i, driver := range d.Drivers {
			child.Drivers[i].Driver = driver.ForTable(vended)
		}
	}
	return child
}

// Open returns the store whose folder is a canonical, absolute location.
func (d *Dialer) Open(ctx context.Context, location string) (s Store, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.stores[location]; s != nil {
		return s, nil
	}
	scheme := Scheme(location)
	switch i := slices.IndexFunc(d.Drivers, func(r Registration) bool { return slices.Contains(r.Schemes, scheme) }); {
	case scheme == "file":
		s, err = openDisk(location, d)
	case i >= 0:
		s, err = d.Drivers[i].Open(ctx, location)
	default:
		err = fmt.Errorf("%s: icefs cannot reach %s: locations; copy the files to a disk, or to a store that it can reach", location, scheme)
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

func (d *Dialer) warnOfAtimes(dir string) {
	if d.parent != nil {
		d.parent.warnOfAtimes(dir)
	} else if d.Log != nil {
		d.atimeWarning.Do(func() {
			d.Log.Warn(fmt.Sprintf("%s has another user's files, and reading them can change their access times: to keep those, mount their disk read-only", dir))
		})
	}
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
	if Scheme(location) == "file" {
		d = d.ForTable(nil) // or each folder would keep a descriptor
		defer func() { _ = d.Close() }()
	}
	s, err := d.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}

// Avoid keeps this dialer's stores, and those of its tables, out of a mountpoint that this process is
// about to serve, where it would wait for itself. The path must be resolved. It fails if an open store is inside.
func (d *Dialer) Avoid(mountpoint string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.stores {
		if disk := s.Capabilities().Disk; disk != nil {
			if err := disk.checkOutside([]string{mountpoint}); err != nil {
				return err
			}
		}
	}
	d.mountpoints.Store(new(append(d.avoided(), mountpoint)))
	return nil
}

func (d *Dialer) avoided() (mountpoints []string) {
	for ; d != nil; d = d.parent {
		if own := d.mountpoints.Load(); own != nil {
			mountpoints = append(mountpoints, *own...)
		}
	}
	return mountpoints
}

// Counts returns the requests made and the bytes moved, under names such as s3_get.
func (d *Dialer) Counts() map[string]int64 {
	counts := map[string]int64{}
	for _, driver := range d.Drivers {
		maps.Copy(counts, driver.Counts())
	}
	return counts
}

// ForgetListings makes the next Stat of anything ask its store.
func (d *Dialer) ForgetListings() {
	for _, driver := range d.Drivers {
		driver.ForgetListings()
	}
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
