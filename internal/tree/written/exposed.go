package written

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
)

// The first release stored files at their own paths, where Iceberg's orphan cleanup deletes them. These
// are exposed. A writable mount moves them into keyrecord.FilesDir when it starts, and when it changes one.

// shelterAll moves every exposed file and folder that it can. The others still open, so a failure is only a warning.
func (d *Folder) shelterAll(ctx context.Context) {
	t := d.table.Load()
	_, paths, err := d.records().Paths(ctx, t.Workers())
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		t.Log().Warn("cannot tell whether orphan cleanup would delete files that an earlier icefs wrote", "error", err)
	}
	moved := 0
	for _, path := range slices.Backward(paths) { // a folder's entries come before it
		entry, err := d.shelterPath(ctx, path)
		if err != nil && ctx.Err() == nil {
			t.Log().Warn("orphan cleanup would delete a file that an earlier icefs wrote, and it cannot be moved", "path", path, "error", err)
		} else if err == nil && entry != nil && !entry.IsDir {
			moved++
		}
	}
	if moved > 0 {
		t.Log().Warn(fmt.Sprintf("moved %s that an earlier icefs wrote into %s, out of reach of orphan cleanup; their paths in a mount stay the same",
			text.Count(moved, "file"), keyrecord.FilesDir))
	}
}

// shelterPath returns what it has moved, or nil if nothing exposed is at the path.
func (d *Folder) shelterPath(ctx context.Context, path string) (*keyrecord.Entry, error) {
	unlock, err := d.lockForChange(ctx, path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	entry, err := d.peek(ctx, path)
	if err == nil && entry != nil && entry.Exposed() {
		err = d.checkName(ctx, path)
	}
	switch {
	case err == syscall.EPERM:
		return nil, nil
	case err != nil, entry == nil, !entry.Exposed():
		return nil, err
	case entry.KeyErr != nil:
		return nil, entry.KeyErr
	case entry.Tag != entry.Record.Tag:
		return nil, errors.New("it is not the file that its key record is of")
	}
	return entry, d.shelter(ctx, entry)
}

// shelter leaves nothing of an entry at its own path, but a folder that is not empty. The caller has locked the path.
func (d *Folder) shelter(ctx context.Context, entry *keyrecord.Entry) error {
	stored := keyrecord.StoredName(entry.Path)
	switch {
	case !entry.Exposed():
		return d.deleteExposed(ctx, entry)
	case entry.IsDir:
		if err := store.MakeDir(ctx, d.store(), stored); err != nil {
			return err
		}
		left, err := d.store().List(ctx, entry.Path)
		if err != nil || len(left) > 0 {
			return store.IgnoreGone(err)
		}
		return d.deleteExposed(ctx, entry)
	case d.store().Capabilities().Flat:
		return d.shelterObject(ctx, entry.Path)
	}
	if err := d.restoreFolders(ctx, entry.Path); err != nil {
		return err
	}
	err := store.Rename(d.store(), entry.Path, stored, false) // its record is bound to the path that shows it, and stays
	if errors.Is(err, syscall.EXDEV) {                        // a part of the table is another filesystem
		return d.shelterObject(ctx, entry.Path)
	}
	return err
}

// shelterObject stores an exposed file as a new version, unless another mount stores one first.
func (d *Folder) shelterObject(ctx context.Context, path string) error {
	source, copied, err := d.copyStored(ctx, path)
	if err != nil {
		return store.IgnoreGone(err)
	}
	defer copied.Close()
	if !source.Exposed() {
		return nil
	}
	if _, err := d.commit(ctx, path, copied, d.Describe(source.Record), nil, false); err == syscall.EEXIST {
		return nil
	} else if err != nil {
		return err
	}
	return d.retire(ctx, source)
}

// deleteExposed deletes what a mount once stored at an entry's own path, if anything.
func (d *Folder) deleteExposed(ctx context.Context, entry *keyrecord.Entry) error {
	switch {
	case entry.Exposed():
		return d.deleteStored(ctx, entry)
	case entry.HidesExposed:
		return store.IgnoreGone(store.Delete(ctx, d.store(), entry.Path, false))
	}
	return nil
}
