package written

import (
	"context"
	"time"

	"icefs/internal/base/vfs"
	"icefs/internal/table/keyrecord"
)

// publish stores the draft, or else goes back to the previous version. The caller has the turn.
func (f *file) publish(ctx context.Context) error {
	var wanted bool
	f.locked(func() { wanted = f.dirty && f.path != "" })
	if !wanted {
		return nil
	}
	var sealed *sealedContent
	err := f.withData(ctx, func() (err error) {
		sealed, err = f.draft.seal(ctx)
		return err
	})
	if err == nil {
		err = sealed.scratch.Finish(sealed.key.FileLength) // the slow part on a disk, so it comes before the lock
	}
	if err == nil {
		err = f.withPath(ctx, func(path string) error { return f.commit(ctx, path, sealed) })
	}
	if err != nil {
		f.revert(err)
	}
	return err
}

// withPath runs do while the file's path is locked, unless it has been unlinked.
func (f *file) withPath(ctx context.Context, do func(path string) error) error {
	pathNow := func() (path string) {
		f.locked(func() { path = f.path })
		return path
	}
	for path := pathNow(); path != ""; path = pathNow() {
		unlock, err := f.folder.lockForChange(ctx, path)
		if err != nil {
			return err
		}
		if path == pathNow() { // or it was renamed during the wait
			defer unlock()
			return do(path)
		}
		unlock()
	}
	return nil
}

func (f *file) commit(ctx context.Context, path string, sealed *sealedContent) error {
	var isNew bool
	f.locked(func() { isNew = f.record == nil })
	var previous *keyrecord.Entry
	var err error
	if !isNew {
		if previous, err = f.folder.peek(ctx, path); err != nil {
			return err
		}
	}
	record, err := f.folder.commit(ctx, path, sealed, f.describe(), previous, !isNew || !f.exclusive)
	if err != nil {
		return err
	}
	return f.withData(ctx, func() error {
		f.draft = nil // its scratch file is the content's now
		f.setContent(sealed)
		f.locked(func() {
			f.record, f.dirty = record, false
			for _, h := range f.handles {
				h.changed = false
			}
		})
		return nil
	})
}

// removeRecordOf removes the record of an entry, which may be nil, that has left its path.
func (d *Folder) removeRecordOf(ctx context.Context, gone *keyrecord.Entry) {
	if gone == nil {
		return
	}
	if gone.Record != nil {
		d.removeRecord(ctx, gone.Record)
	}
	if gone.Record == nil || gone.Record.Tag != gone.Tag { // the file had been damaged
		d.removeRecord(ctx, &keyrecord.Record{Path: gone.Path, Tag: gone.Tag})
	}
}

// removeRecord only warns of a failure, since the change itself has succeeded.
func (d *Folder) removeRecord(ctx context.Context, record *keyrecord.Record) {
	if err := d.deleteRecord(context.WithoutCancel(ctx), record); err != nil {
		d.table.Load().Log().Warn("cannot remove an old key record", "path", record.Path, "error", err)
	}
}

// changeRecord stores a new mode or time in the record of a path that the caller has locked.
func (d *Folder) changeRecord(ctx context.Context, record *keyrecord.Record, change vfs.Change) (*keyrecord.Record, error) {
	changed := *record
	apply(change, &changed.Mode, &changed.ModTime)
	if changed.Mode == record.Mode && changed.ModTime.Equal(record.ModTime) {
		return record, nil
	}
	return &changed, d.storeRecord(ctx, &changed)
}

func apply(change vfs.Change, mode *uint32, modTime *time.Time) {
	if change.Mode != nil {
		*mode = *change.Mode & 0o777
	}
	if change.ModTime != nil {
		*modTime = *change.ModTime
	}
}
