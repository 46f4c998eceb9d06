package written

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
)

// A place is a path, with what the store has there and whether a file is being written there.
type place struct {
	path    string
	stored  *keyrecord.Entry // nil if the store has nothing
	drafted bool
}

func (p place) exists() bool { return p.stored != nil || p.drafted }
func (p place) isDir() bool  { return p.stored != nil && p.stored.IsDir }

// find gives EPERM for a path that is not a mount's to change. The caller has locked it.
func (d *Folder) find(ctx context.Context, path string) (p place, err error) {
	p.path = path
	if err := d.checkName(ctx, path); err != nil {
		return p, err
	}
	p.stored, err = d.peek(ctx, path)
	d.mu.Lock()
	defer d.mu.Unlock()
	p.drafted = d.drafted(path) != nil
	return p, err
}

// children returns the names in a folder, stored or being written.
func (d *Folder) children(ctx context.Context, dir string) ([]string, error) {
	stored, err := d.listStored(ctx, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := d.Drafts(dir)
	for _, info := range stored {
		names[info.Name] = vfs.Node{}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// Mkdir makes a folder.
func (d *Folder) Mkdir(ctx context.Context, path string, mode uint32) (vfs.Node, error) {
	if err := d.checkNewName(ctx, path); err != nil {
		return vfs.Node{}, err
	}
	unlock, err := d.lockForChange(ctx, path)
	if err != nil {
		return vfs.Node{}, err
	}
	defer unlock()
	if err := cmp.Or(d.checkFree(ctx, path), d.restoreFolders(ctx, path)); err != nil {
		return vfs.Node{}, err
	}
	return d.makeDir(ctx, newDirRecord(path, mode))
}

func newDirRecord(path string, mode uint32) *keyrecord.Record {
	return &keyrecord.Record{Path: path, Tag: keyrecord.DirTag, ID: rand.Text(), Mode: mode & 0o777, ModTime: time.Now()}
}

func (d *Folder) makeDir(ctx context.Context, record *keyrecord.Record) (vfs.Node, error) {
	if err := d.storeRecord(ctx, record); err != nil {
		return vfs.Node{}, err
	}
	return d.Describe(record), store.MakeDir(ctx, d.store(), d.storedName(record.Path))
}

func (d *Folder) setDirAttr(ctx context.Context, path string, change vfs.Change) (vfs.Node, error) {
	unlock, err := d.lockForChange(ctx, path)
	if err != nil {
		return vfs.Node{}, err
	}
	defer unlock()
	dir, err := d.find(ctx, path)
	if err != nil || !dir.isDir() {
		return vfs.Node{}, cmp.Or(err, error(syscall.ENOENT))
	} else if dir.stored.KeyErr != nil {
		return vfs.Node{}, dir.stored.KeyErr
	}
	record, err := d.changeRecord(ctx, dir.stored.Record, change)
	return d.Describe(record), err
}

// checkRemovable returns nil if what is at a place may go, as the kind that the caller takes it for.
func (d *Folder) checkRemovable(ctx context.Context, p place, asDir bool) error {
	switch {
	case !p.exists():
		return syscall.ENOENT
	case p.isDir() && !asDir:
		return syscall.EISDIR
	case !p.isDir() && asDir:
		return syscall.ENOTDIR
	case !asDir:
		return nil
	}
	names, err := d.children(ctx, p.path)
	if len(names) > 0 {
		return syscall.ENOTEMPTY
	}
	return err
}

// Remove unlinks a file, also one whose key is lost, or with isDir removes an empty folder.
func (d *Folder) Remove(ctx context.Context, path string, isDir bool) error {
	if err := d.checkName(ctx, path); err != nil {
		return err
	}
	unlock, err := d.lockForChange(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	return d.remove(ctx, path, isDir)
}

func (d *Folder) remove(ctx context.Context, path string, isDir bool) error {
	p, err := d.find(ctx, path)
	if err == nil {
		err = d.checkRemovable(ctx, p, isDir)
	}
	if err == nil && p.stored != nil {
		d.keepOpenFiles(ctx, path)
		err = d.delete(ctx, p.stored)
	}
	if err == nil {
		d.moveOpenFiles(path, "", nil)
		d.removeRecordOf(ctx, p.stored)
	}
	return err
}

// delete takes an entry out of the store. What it hides goes first, or that would show again.
func (d *Folder) delete(ctx context.Context, entry *keyrecord.Entry) error {
	if err := d.deleteExposed(ctx, entry); err != nil {
		return err
	}
	switch {
	case !entry.Exposed():
		return d.deleteStored(ctx, entry)
	case entry.IsDir:
		return store.IgnoreGone(store.Delete(ctx, d.store(), keyrecord.StoredName(entry.Path), true))
	}
	return nil
}

// deleteStored spares a version that another mount has stored since. On a disk, the lock sees to that.
func (d *Folder) deleteStored(ctx context.Context, entry *keyrecord.Entry) error {
	if d.store().Capabilities().Flat && !entry.IsDir {
		return store.RemoveVersion(ctx, d.store(), entry.Stored, entry.Version)
	}
	return store.Delete(ctx, d.store(), entry.Stored, entry.IsDir)
}

func (d *Folder) openAt(path string) []*file {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.open[path])
}

// keepOpenFiles copies an object that is about to go, for those who have it open. If it cannot, their reads fail.
func (d *Folder) keepOpenFiles(ctx context.Context, path string) {
	for _, f := range d.openAt(path) {
		_ = f.withData(ctx, func() error {
			if !mayVanish(f.content, maxCopiedAtUnlink) {
				return nil
			}
			copied, err := d.copyOf(ctx, f.content, f.content.(storedContent).file.Size())
			if err == nil {
				f.setContent(copied)
			}
			return err
		})
	}
}

// moveOpenFiles gives the files that are open at a path another, or with "" unlinks them.
// moved maps the tag of a version that has moved to its new record.
func (d *Folder) moveOpenFiles(from, to string, moved map[string]*keyrecord.Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range slices.Clone(d.open[from]) {
		f.setPath(to)
		if f.record != nil && moved[f.record.Tag] != nil {
			f.record = moved[f.record.Tag]
		}
	}
}
