package staging

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"syscall"

	"icefs/internal/keyrecord"
	"icefs/internal/store"
)

// An entry is what is at a path. It has no record if it is a new file that is not published yet.
type entry struct {
	path   string
	record *keyrecord.Record
	open   *file
}

func (e entry) isDir() bool { return e.record != nil && e.record.IsDir() }

// find returns what is at a path, if a mount made it. The caller holds the names for writing.
func (d *Folder) find(ctx context.Context, path string) (entry, error) {
	record, err := d.owned(ctx, path)
	e := entry{path, record, d.opened(path)}
	if err == syscall.ENOENT && e.open != nil {
		err = nil
	}
	return e, err
}

// children returns the names in a folder, stored or only open.
func (d *Folder) children(ctx context.Context, dir string) (names []string, err error) {
	stored, err := d.store().List(ctx, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	open := d.List(dir)
	for _, info := range stored {
		delete(open, info.Name)
		names = append(names, info.Name)
	}
	for name := range open {
		names = append(names, name)
	}
	return names, nil
}

// checkRemovable returns nil if an entry may go, as the kind that the caller takes it for.
func (d *Folder) checkRemovable(ctx context.Context, e entry, asDir bool) error {
	switch {
	case e.isDir() && !asDir:
		return syscall.EISDIR
	case !e.isDir() && asDir:
		return syscall.ENOTDIR
	case !asDir:
		return nil
	}
	names, err := d.children(ctx, e.path)
	if len(names) > 0 {
		return syscall.ENOTEMPTY
	}
	return err
}

// forget finishes the removal of an entry that has left the store. Open handles keep the file.
func (d *Folder) forget(ctx context.Context, e entry) {
	if f := e.open; f != nil {
		f.mu.Lock()
		d.unregister(f)
		f.mu.Unlock()
	}
	d.removeRecord(ctx, e.record)
}

// Remove unlinks a file, or with isDir removes an empty folder.
func (d *Folder) Remove(ctx context.Context, path string, isDir bool) error {
	d.names.Lock()
	defer d.names.Unlock()
	e, err := d.find(ctx, path)
	if err == nil {
		err = d.checkRemovable(ctx, e, isDir)
	}
	ctx = context.WithoutCancel(ctx)
	if err == nil && e.record != nil {
		if e.open != nil {
			e.open.keep(ctx)
		}
		err = store.Delete(ctx, d.store(), path, isDir)
	}
	if err == nil {
		d.forget(ctx, e)
	}
	return err
}

// subtree returns an entry and all beneath it, or EPERM if any of that is not a mount's.
func (d *Folder) subtree(ctx context.Context, path string) ([]entry, error) {
	e, err := d.find(ctx, path)
	if err != nil || !e.isDir() {
		return []entry{e}, err
	}
	entries := []entry{e}
	names, err := d.children(ctx, path)
	for i := 0; i < len(names) && err == nil; i++ {
		var beneath []entry
		beneath, err = d.subtree(ctx, path+"/"+names[i])
		entries = append(entries, beneath...)
	}
	return entries, err
}

// Rename moves a file or a folder. Keys are bound to paths, so each is sealed
// anew before anything moves, and the old records go last.
func (d *Folder) Rename(ctx context.Context, from, to string, replace bool) error {
	d.names.Lock()
	defer d.names.Unlock()
	moved, err := d.subtree(ctx, from)
	if err != nil || from == to {
		return err
	}
	source := &moved[0]
	target, err := d.find(ctx, to)
	switch {
	case err == syscall.ENOENT:
		err = nil
	case err == nil && !replace:
		err = syscall.EEXIST
	case err == nil:
		err = d.checkRemovable(ctx, target, source.isDir())
	}
	for i := 1; i < len(moved) && err == nil; i++ {
		err = d.checkName(ctx, to+moved[i].path[len(from):])
	}
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if f := source.open; source.record == nil && target.record != nil {
		// Something must take the target's place in the store.
		f.mu.Lock()
		err = f.publish(ctx)
		source.record = f.record
		if f.mu.Unlock(); source.record == nil {
			return cmp.Or(err, error(syscall.ENOENT)) // a failed write has just taken it back
		}
	}
	if target.open != nil {
		target.open.keep(ctx)
	}
	records := make([]*keyrecord.Record, len(moved))
	for i, e := range moved {
		if e.record != nil {
			records[i] = new(*e.record)
			records[i].Path = to + e.path[len(from):]
			if err := d.records().Put(ctx, records[i]); err != nil {
				return err
			}
		}
	}
	if source.record != nil {
		if err := store.Move(ctx, d.store(), from, to, source.isDir()); err != nil {
			return err
		}
	}
	if target.record != nil && target.record.Name() == records[0].Name() {
		target.record = nil // a folder's record has just been replaced
	}
	d.forget(ctx, target)
	for i, e := range moved {
		if e.open != nil {
			d.follow(ctx, e.open, to+e.path[len(from):], records[i])
		}
		d.removeRecord(ctx, e.record)
	}
	return nil
}

// follow gives an open file its new path.
func (d *Folder) follow(ctx context.Context, f *file, path string, record *keyrecord.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.path == "" {
		return
	}
	d.mu.Lock()
	delete(d.open, f.path)
	d.open[path] = f
	d.mu.Unlock()
	if f.path = path; record == nil || f.record == nil {
		return
	}
	f.record = new(*f.record)
	f.record.Path = path
	// An object store has not moved the object that is open, but copied and deleted it.
	if f.readsObject() {
		if content, err := d.Open(ctx, path, f.record); err == nil {
			f.replaceContent(content)
		}
	}
}
