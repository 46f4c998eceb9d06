// Package staging writes files into a table's folder through a mount. Each is
// encrypted under a key of its own, and published whole once that key is durable.
//
// Errors that a program should see are bare syscall.Errno values.
package staging

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"icefs/internal/keyrecord"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/keymeta"
)

const scratchDir = "_icefs/staging"

// Config says where and how files are written.
type Config struct {
	// Table returns the version of the table that is shown.
	Table func() *table.Table
	// Open opens the version of a file that a record is of.
	Open      func(ctx context.Context, path string, record *keyrecord.Record) (Content, error)
	KEK       keymeta.Entry
	KeyLength int
	Log       *slog.Logger
}

// A Folder is the writable side of a mount. It is safe for concurrent use.
type Folder struct {
	Config
	heldBytes atomic.Int64

	// names is held for writing to change what a path means, and for reading to rely on it.
	// Locks are taken in the order names, opening, a file's, mu.
	names   sync.RWMutex
	opening [64]sync.Mutex
	mu      sync.Mutex
	open    map[string]*file // by path
}

// New returns a Folder, and clears away what a killed daemon had staged.
func New(ctx context.Context, config Config) *Folder {
	d := &Folder{Config: config, open: map[string]*file{}}
	store.SweepScratch(ctx, d.store(), scratchDir)
	return d
}

func (d *Folder) store() store.Store      { return d.Table().Folder }
func (d *Folder) records() *keyrecord.Set { return d.Table().KeyRecords }

func (d *Folder) opened(path string) *file {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open[path]
}

// unregister takes a file's name from it. The caller holds the file's lock.
func (d *Folder) unregister(f *file) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open[f.path] == f {
		delete(d.open, f.path)
	}
	f.path = ""
}

// Stat describes a file that is open, which may not be in the store yet.
func (d *Folder) Stat(path string) (Attr, bool) {
	if f := d.opened(path); f != nil {
		return *f.attr.Load(), true
	}
	return Attr{}, false
}

// List describes the open files in a folder, by name.
func (d *Folder) List(dir string) map[string]Attr {
	d.mu.Lock()
	defer d.mu.Unlock()
	attrs := map[string]Attr{}
	for path, f := range d.open {
		if parent, name := store.Split(path); parent == dir {
			attrs[name] = *f.attr.Load()
		}
	}
	return attrs
}

// checkName refuses a path where only the table, or icefs itself, may have files.
func (d *Folder) checkName(ctx context.Context, path string) error {
	top, _, _ := strings.Cut(path, "/")
	if path == "" || top == "metadata" || top == "detached" || table.IsHidden(path) || d.Table().IsMetadata(path) {
		return syscall.EPERM
	}
	if _, name := store.Split(path); len(name) > 255 {
		return syscall.ENAMETOOLONG
	}
	if d.store().Remote() && !utf8.ValidString(path) {
		return syscall.EILSEQ
	}
	_, named, err := d.Table().Index.Lookup(ctx, path)
	if err == nil && named {
		return syscall.EPERM
	}
	return err
}

// owned returns the record of what is stored at a path: ENOENT if nothing is, and EPERM if no mount made it.
func (d *Folder) owned(ctx context.Context, path string) (*keyrecord.Record, error) {
	if err := d.checkName(ctx, path); err != nil {
		return nil, err
	}
	if _, err := d.store().Stat(ctx, path); errors.Is(err, fs.ErrNotExist) {
		return nil, syscall.ENOENT
	} else if err != nil {
		return nil, err
	}
	record, err := d.records().Recheck(ctx, path)
	if record == nil && err == nil {
		return nil, syscall.EPERM
	}
	return record, err
}

// Owns asks the store whether a mount made what is at a path.
func (d *Folder) Owns(ctx context.Context, path string) bool {
	_, err := d.owned(ctx, path)
	return err == nil
}

// checkNew returns nil if something may be made at a path.
func (d *Folder) checkNew(ctx context.Context, path string) error {
	switch _, err := d.owned(ctx, path); {
	case err == nil, d.opened(path) != nil:
		return syscall.EEXIST
	case err != syscall.ENOENT:
		return err
	}
	return nil
}

// attach returns a new handle of the file that is open at a path, or nil if none is.
func (d *Folder) attach(path string) *Handle {
	f := d.opened(path)
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.path != path { // its last handle has just been closed
		return nil
	}
	h := &Handle{file: f}
	f.handles[h] = struct{}{}
	return h
}

// lockPath lets one caller at a time go from reading a path's record to
// registering its file, so that no newer version is published in between.
func (d *Folder) lockPath(path string) (unlock func()) {
	d.names.RLock()
	opening := &d.opening[crc32.ChecksumIEEE([]byte(path))%uint32(len(d.opening))]
	opening.Lock()
	return func() {
		opening.Unlock()
		d.names.RUnlock()
	}
}

// register returns the first handle of a file.
func (d *Folder) register(path string, record *keyrecord.Record, attr Attr) *Handle {
	h := &Handle{file: &file{folder: d, path: path, record: record}}
	h.file.handles = map[*Handle]struct{}{h: {}}
	h.file.attr.Store(&attr)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[path] = h.file
	return h
}

// Create begins an empty file. It is stored once its handle is flushed.
func (d *Folder) Create(ctx context.Context, path string, mode uint32) (*Handle, error) {
	unlock := d.lockPath(path)
	if err := d.checkNew(ctx, path); err != nil {
		unlock()
		return nil, err
	}
	h := d.register(path, nil, Attr{ID: rand.Text(), Mode: mode & 0o777, ModTime: time.Now()})
	unlock()
	return h.truncated(ctx)
}

func (h *Handle) truncated(ctx context.Context) (*Handle, error) {
	if err := h.SetAttr(ctx, Change{Size: new(int64(0))}); err != nil {
		_ = h.Close(ctx)
		return nil, err
	}
	return h, nil
}

// OpenFile opens a file that a mount made. Any other gives EPERM.
func (d *Folder) OpenFile(ctx context.Context, path string, truncate bool) (*Handle, error) {
	h, err := d.openExisting(ctx, path)
	if err != nil {
		return nil, err
	}
	if truncate {
		return h.truncated(ctx)
	}
	// Open it now, so that it outlives an unlink, and a lost key fails here.
	unlock := h.lock()
	if h.file.draft == nil {
		_, err = h.file.published(ctx)
	}
	if unlock(); err != nil {
		_ = h.Close(ctx)
		return nil, err
	}
	return h, nil
}

func (d *Folder) openExisting(ctx context.Context, path string) (*Handle, error) {
	defer d.lockPath(path)()
	if h := d.attach(path); h != nil {
		return h, nil
	}
	record, err := d.owned(ctx, path)
	if err != nil {
		return nil, err
	}
	if record.IsDir() {
		return nil, syscall.EISDIR
	}
	return d.register(path, record, AttrOf(record)), nil
}

// SetAttr changes a file or folder by its path. A new size is published at once.
func (d *Folder) SetAttr(ctx context.Context, path string, change Change) (Attr, error) {
	h, err := d.openExisting(ctx, path)
	if err == syscall.EISDIR && change.Size == nil {
		d.names.RLock()
		defer d.names.RUnlock()
		record, err := d.owned(ctx, path)
		if err == nil {
			record, err = d.changeRecord(ctx, record, change)
		}
		if err != nil {
			return Attr{}, err
		}
		return AttrOf(record), nil
	} else if err != nil {
		return Attr{}, err
	}
	err = h.SetAttr(ctx, change)
	err = cmp.Or(err, h.Close(ctx))
	return h.Attr(), err
}

func (d *Folder) changeRecord(ctx context.Context, record *keyrecord.Record, change Change) (*keyrecord.Record, error) {
	changed := *record
	if change.apply(&changed.Mode, &changed.ModTime); changed.Mode == record.Mode && changed.ModTime.Equal(record.ModTime) {
		return record, nil
	}
	return &changed, d.records().Put(context.WithoutCancel(ctx), &changed)
}

// removeRecord deletes a record, if there is one, whose file is gone. The change itself has succeeded.
func (d *Folder) removeRecord(ctx context.Context, record *keyrecord.Record) {
	if record == nil {
		return
	}
	if err := d.records().Remove(ctx, record); err != nil {
		d.Log.Warn("cannot remove an old key record", "path", record.Path, "error", err)
	}
}

// Mkdir makes a folder.
func (d *Folder) Mkdir(ctx context.Context, path string, mode uint32) (Attr, error) {
	d.names.RLock()
	defer d.names.RUnlock()
	if err := d.checkNew(ctx, path); err != nil {
		return Attr{}, err
	}
	ctx = context.WithoutCancel(ctx)
	record := &keyrecord.Record{Path: path, ID: rand.Text(), Mode: mode & 0o777, ModTime: time.Now()}
	if err := d.records().Put(ctx, record); err != nil {
		return Attr{}, err
	}
	return AttrOf(record), store.MakeDir(ctx, d.store(), path)
}

// Close ends a mount's writing. With unmounted, the kernel has closed every
// file, so what only waits for a release is published. The rest is discarded.
func (d *Folder) Close(ctx context.Context, unmounted bool) (err error) {
	d.names.Lock() // waits for publications that are under way
	defer d.names.Unlock()
	d.mu.Lock()
	files := slices.Collect(maps.Values(d.open))
	d.mu.Unlock()
	for _, f := range files {
		f.mu.Lock()
		for h := range f.handles {
			if unmounted && h.changed && h.closing && !h.killed {
				err = errors.Join(err, f.publish(ctx))
			}
		}
		if f.draft != nil {
			d.Log.Warn("the mount ends while a file is being written, so its previous content was kept", "path", f.path)
		}
		f.revert(syscall.ENOTCONN)
		for h := range f.handles {
			h.failure = syscall.ENOTCONN
		}
		f.mu.Unlock()
	}
	return err
}
