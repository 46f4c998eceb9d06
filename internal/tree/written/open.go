package written

import (
	"context"
	"crypto/rand"
	"slices"
	"syscall"
	"time"

	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
)

// Stat describes a path at which a file is open. For any other, the store's own answer will do.
func (d *Folder) Stat(ctx context.Context, path string) (node vfs.Node, found bool, err error) {
	d.mu.Lock()
	inUse, drafted := len(d.open[path]) > 0 || d.opening[path] > 0, d.drafted(path)
	if drafted != nil {
		node = drafted.node
	}
	d.mu.Unlock()
	if !inUse || drafted != nil {
		return node, inUse, nil
	}
	// An open may join what is open already, so this is where it must learn of a newer version.
	unlock, err := d.paths.lock(ctx, path)
	if err != nil {
		return node, false, err
	}
	h, entry, err := d.joinOrLook(ctx, path)
	unlock()
	defer entry.Close()
	switch {
	case h != nil:
		defer h.Close()
		return h.Node(), true, nil
	case err == ErrNotWritten, err == nil && entry.Record == nil:
		return node, false, nil
	case err != nil:
		return node, false, err
	}
	return d.Describe(entry.Record), true, nil
}

// drafted returns the file at a path that has changes which are not stored yet, or nil. The caller holds mu.
func (d *Folder) drafted(path string) *file {
	for _, f := range slices.Backward(d.open[path]) {
		if f.dirty {
			return f
		}
	}
	return nil
}

// Drafts describes the files in a folder that are being written, by name.
func (d *Folder) Drafts(dir string) map[string]vfs.Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	nodes := map[string]vfs.Node{}
	for path := range d.open {
		if parent, name := store.Split(path); parent == dir && d.drafted(path) != nil {
			nodes[name] = d.drafted(path).node
		}
	}
	return nodes
}

// joinDraft returns a new handle of the file that is being written at a path, or nil.
func (d *Folder) joinDraft(path string) *Handle {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.drafted(path).newHandle()
}

// joinOrLook returns a new handle if the path's present version is open, and
// otherwise what the store has there. The caller has locked the path.
func (d *Folder) joinOrLook(ctx context.Context, path string) (*Handle, *keyrecord.Entry, error) {
	if h := d.joinDraft(path); h != nil {
		return h, nil, nil
	}
	entry, err := d.look(ctx, path)
	if err != nil || entry.Record == nil {
		return nil, entry, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.open[path] {
		if f.record != nil && f.record.Tag == entry.Record.Tag {
			f.record = entry.Record
			if !f.dirty { // another mount may have changed its mode
				f.node.Mode, f.node.ModTime = f.record.Mode, f.record.ModTime
			}
			return f.newHandle(), entry, nil
		}
	}
	return nil, entry, nil
}

// OpenToRead opens a file that a mount made. Any other gives ErrNotWritten.
func (d *Folder) OpenToRead(ctx context.Context, path string) (vfs.Handle, error) {
	return d.openFile(ctx, path, false)
}

// OpenFile opens a file that a mount made, to change it. Any other gives EPERM.
func (d *Folder) OpenFile(ctx context.Context, path string, replacing bool) (vfs.Writable, error) {
	h, err := d.openFile(ctx, path, replacing)
	return h, forWriter(err)
}

func (d *Folder) openFile(ctx context.Context, path string, replacing bool) (vfs.Writable, error) {
	if err := d.checkNotReserved(ctx, path); err != nil {
		return nil, err
	}
	h := d.joinDraft(path) // without the lock, which its upload may hold
	if h == nil {
		var err error
		if h, err = d.openStored(ctx, path, replacing); err != nil {
			return nil, err
		}
	}
	if replacing {
		return h, nil
	}
	if err := h.damage(ctx); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (d *Folder) openStored(ctx context.Context, path string, replacing bool) (h *Handle, err error) {
	d.countOpening(path, 1)
	defer d.countOpening(path, -1)
	unlock, err := d.paths.lock(ctx, path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	err = untilSettled(func() (tag string, err error) {
		var entry *keyrecord.Entry
		h, entry, err = d.joinOrLook(ctx, path)
		if h != nil || err != nil {
			entry.Close()
			return "", err
		}
		content, err := d.openContent(ctx, entry)
		if err == nil && !replacing {
			content, err = d.pin(ctx, content, entry.Record.Size())
		}
		if err == nil {
			h = d.register(&file{path: path, record: entry.Record, node: d.Describe(entry.Record), content: content})
		}
		return entry.Tag, err
	})
	return h, err
}

func (d *Folder) countOpening(path string, change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opening[path] += change
	if d.opening[path] == 0 {
		delete(d.opening, path)
	}
}

// untilSettled repeats a read of a path for as long as it fails on ever new versions:
// an object that another mount replaces cannot be read to its end.
func untilSettled(read func() (tag string, err error)) (err error) {
	var tag, previous string
	for range keyrecord.MaxRaces {
		tag, err = read()
		if err == nil || tag == previous {
			break
		}
		previous = tag
	}
	return err
}

// Create begins an empty file.
func (d *Folder) Create(ctx context.Context, path string, mode uint32, exclusive bool) (vfs.Writable, error) {
	if err := d.checkNewName(ctx, path); err != nil {
		return nil, err
	}
	unlock, err := d.paths.lock(ctx, path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := d.checkFreeToCreate(ctx, path); err != nil {
		return nil, err
	}
	draft, err := d.newDraft(nil, 0)
	if err != nil {
		return nil, err
	}
	id := rand.Text()
	node := vfs.Node{ID: id, Version: id, Mode: mode & 0o777, ModTime: time.Now()}
	return d.register(&file{path: path, node: node, exclusive: exclusive, dirty: true, draft: draft}), nil
}

// checkFreeToCreate saves an engine the requests that its look-up has just made. Publishing still finds what is in the way.
func (d *Folder) checkFreeToCreate(ctx context.Context, path string) error {
	if !d.forEngines || len(d.openAt(path)) > 0 {
		return d.checkFree(ctx, path)
	}
	return nil
}

// checkFree returns nil if nothing is at a path, which the caller has locked.
func (d *Folder) checkFree(ctx context.Context, path string) error {
	found, err := d.find(ctx, path)
	if found.exists() {
		return syscall.EEXIST
	}
	return err
}
