package written

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"

	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
)

// errUnpublished says that a new file must be stored before it can take another's place.
var errUnpublished = errors.New("the file is not stored yet")

// Rename moves a file or a folder.
func (d *Folder) Rename(ctx context.Context, from, to string, replace bool) error {
	if err := cmp.Or(d.checkName(ctx, from), d.checkNewName(ctx, to)); err != nil {
		return err
	}
	for {
		err := d.rename(ctx, from, to, replace)
		if err != errUnpublished {
			return err
		}
		if h := d.joinDraft(from); h != nil {
			err := h.Sync(ctx)
			h.Close()
			if err != nil {
				return err
			}
		}
	}
}

func (d *Folder) rename(ctx context.Context, from, to string, replace bool) error {
	unlock, err := d.lockForChange(ctx, from, to)
	if err != nil {
		return err
	}
	defer unlock()
	sources, err := d.subtree(ctx, from, to)
	switch {
	case err != nil:
		return err
	case len(sources) == 0:
		return syscall.ENOENT
	case from == to:
		return nil
	}
	target, err := d.find(ctx, to)
	if err == nil && target.exists() {
		err = syscall.EEXIST
		if replace {
			err = d.checkRemovable(ctx, target, sources[0].isDir())
		}
	}
	switch {
	case err != nil:
		return err
	case sources[0].stored == nil && target.stored != nil:
		return errUnpublished
	case d.store().Capabilities().Flat, d.forEngines: // a twin belongs to one path
		return d.moveObjects(ctx, sources, target, replace)
	}
	return d.moveOnDisk(ctx, sources, target)
}

// subtree returns what is at a path and beneath it, parents first, if all of it may move to another.
func (d *Folder) subtree(ctx context.Context, from, to string) ([]place, error) {
	p, err := d.find(ctx, from)
	if err == nil && p.stored != nil {
		err = cmp.Or(p.stored.KeyErr, d.checkName(ctx, to))
	}
	if err != nil || !p.exists() {
		return nil, err
	}
	places := []place{p}
	if !p.isDir() {
		return places, nil
	}
	names, err := d.children(ctx, from)
	for i := 0; i < len(names) && err == nil; i++ {
		var beneath []place
		beneath, err = d.subtree(ctx, from+"/"+names[i], to+"/"+names[i])
		places = append(places, beneath...)
	}
	return places, err
}

// moveOnDisk binds every key to its new path, renames once, and then removes the old
// records. The store's lock keeps other mounts from publishing in between.
func (d *Folder) moveOnDisk(ctx context.Context, sources []place, target place) error {
	source := sources[0]
	newPath := func(path string) string { return target.path + path[len(source.path):] }
	for _, p := range slices.Backward(append([]place{target}, sources...)) {
		if p.stored == nil || !p.stored.Exposed() && !p.stored.HidesExposed {
			continue
		}
		if err := d.shelter(ctx, p.stored); err != nil {
			return err
		}
		sheltered, err := d.peek(ctx, p.path)
		if err != nil || sheltered == nil {
			return cmp.Or(err, error(syscall.ENOENT))
		}
		*p.stored = *sheltered
	}
	moved := make([]map[string]*keyrecord.Record, len(sources))
	for i, p := range sources {
		if p.stored == nil {
			continue
		}
		record := *p.stored.Record
		record.Path = newPath(p.path)
		if err := d.records().Put(ctx, &record); err != nil {
			return err
		}
		d.lineages.Add(storedVersion{record.Path, record.Tag}, d.Describe(p.stored.Record).Version)
		moved[i] = map[string]*keyrecord.Record{record.Tag: &record}
	}
	if source.stored != nil {
		if err := d.restoreFolders(ctx, target.path); err != nil {
			return err
		}
		if err := store.Rename(d.store(), keyrecord.StoredName(source.path), keyrecord.StoredName(target.path), source.isDir()); err != nil {
			return err
		}
	}
	d.moveOpenFiles(target.path, "", nil)
	if target.stored != nil && target.stored.Tag != source.stored.Record.Tag { // or its record has just been replaced
		d.removeRecordOf(ctx, target.stored)
	}
	for i, p := range sources {
		d.moveOpenFiles(p.path, newPath(p.path), moved[i])
		d.removeRecordOf(ctx, p.stored)
	}
	return nil
}

// moveObjects moves one file at a time. What another mount writes meanwhile stays under the old name, with its key.
func (d *Folder) moveObjects(ctx context.Context, sources []place, target place, replace bool) error {
	for i, p := range sources {
		to := place{path: target.path + p.path[len(sources[0].path):]}
		if i == 0 {
			to = target
		}
		var err error
		if p.isDir() {
			record := *p.stored.Record
			record.Path = to.path
			_, err = d.makeDir(ctx, &record)
		} else {
			err = d.moveObject(ctx, p, to, replace)
		}
		if err != nil && (i == 0 || err != syscall.ENOENT) { // another mount may remove a file from the folder
			return err
		}
	}
	for _, p := range slices.Backward(sources) {
		if !p.isDir() {
			continue
		}
		if err := d.remove(ctx, p.path, true); err != nil && err != syscall.ENOTEMPTY && err != syscall.ENOENT {
			return err
		}
	}
	return nil
}

// moveObject stores a file as a new version under its new name, and then deletes exactly the version that it read.
func (d *Folder) moveObject(ctx context.Context, from, to place, replace bool) error {
	if from.stored == nil {
		d.moveOpenFiles(to.path, "", nil)
		d.moveOpenFiles(from.path, to.path, nil)
		return nil
	}
	source, copied, err := d.copyStored(ctx, from.path)
	if err != nil {
		return err
	}
	d.keepOpenFiles(ctx, to.path)
	record, err := d.commit(ctx, to.path, copied, d.Describe(source.Record), to.stored, replace)
	if err != nil {
		copied.Close()
		return err
	}
	ctx = context.WithoutCancel(ctx) // the rest is quick, and leaves the file under one name
	d.handOver(source, copied)
	d.moveOpenFiles(to.path, "", nil)
	d.moveOpenFiles(from.path, to.path, map[string]*keyrecord.Record{source.Record.Tag: record})
	if err := d.delete(ctx, source); err != nil {
		return err
	}
	d.removeRecordOf(ctx, source)
	return nil
}

// copyStored encrypts the present version of a file anew.
func (d *Folder) copyStored(ctx context.Context, path string) (entry *keyrecord.Entry, copied *sealedContent, err error) {
	err = untilSettled(func() (tag string, err error) {
		entry, err = d.look(ctx, path)
		if err != nil {
			return "", forWriter(err)
		}
		original, err := d.openContent(ctx, entry)
		if err == nil {
			defer original.Close()
			copied, err = d.copyOf(ctx, original, entry.Record.Size())
		}
		return entry.Tag, err
	})
	return entry, copied, err
}

// handOver lets the file that has a version open read on from its copy, which is otherwise closed.
func (d *Folder) handOver(original *keyrecord.Entry, copied *sealedContent) {
	for _, f := range d.openAt(original.Path) {
		var h *Handle
		f.locked(func() {
			if f.record != nil && f.record.Tag == original.Record.Tag {
				h = f.newHandle()
			}
		})
		if h != nil {
			f.replaceContent(copied)
			h.Close()
			return
		}
	}
	copied.Close()
}
