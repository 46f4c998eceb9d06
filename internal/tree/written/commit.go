package written

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"icefs/internal/base/retry"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
)

// lostUploads says how often a file is stored anew while its uploads get no answer.
var lostUploads = retry.Policy{Tries: 8, MinWait: 20 * time.Millisecond, MaxWait: 5 * time.Second}

// commit gives sealed content a name that the caller has locked. previous is
// what was last seen there, or nil. With replace, it also replaces a newcomer.
//
// An upload whose answer was lost is never sent again: another mount may have replaced it since,
// and removed its record. Unless it is known to have arrived, a new version is made of the content.
func (d *Folder) commit(ctx context.Context, path string, sealed *sealedContent, node vfs.Node, previous *keyrecord.Entry, replace bool) (record *keyrecord.Record, err error) {
	if err := d.restoreFolders(ctx, path); err != nil {
		return nil, err
	}
	_, err = lostUploads.Do(ctx, func() (err error) {
		version := sealed
		if record != nil {
			version, err = d.copyOf(ctx, sealed, record.Size())
			if err != nil {
				return err
			}
			defer version.Close()
		}
		record, err = d.newRecord(ctx, path, version, node)
		if err != nil {
			return err
		}
		outline, err := d.storeFirstRecord(ctx, record, version)
		if err != nil {
			return err
		}
		if outline != nil {
			defer outline.Close()
			version = outline
		}
		d.lineages.Add(storedVersion{path, record.Tag}, node.Version)
		previous, err = d.giveName(ctx, record, version, previous, replace)
		if !errors.Is(err, store.ErrOutcomeUnknown) {
			return err
		}
		if d.hasArrived(ctx, record) {
			return nil
		}
		return retry.Temporary(err, 0) // its record stays, since the upload may yet arrive
	})
	if err != nil {
		return nil, err
	}
	return record, d.retire(ctx, previous)
}

func (d *Folder) newRecord(ctx context.Context, path string, version *sealedContent, node vfs.Node) (*keyrecord.Record, error) {
	tag, err := keyrecord.TagOf(version.scratch)
	if err != nil {
		return nil, err
	}
	kek, err := d.kek.Current(ctx)
	if err != nil {
		return nil, err
	}
	return &keyrecord.Record{Path: path, Tag: tag, ID: node.ID, Mode: node.Mode, ModTime: node.ModTime, Key: &version.key, KEK: kek}, nil
}

// giveName publishes the version that a record is of, and returns what that replaces.
func (d *Folder) giveName(ctx context.Context, record *keyrecord.Record, version *sealedContent, previous *keyrecord.Entry, replace bool) (_ *keyrecord.Entry, err error) {
	for range keyrecord.MaxRaces {
		if previous != nil && previous.IsDir {
			err = syscall.EISDIR
			break
		}
		err = version.scratch.Publish(ctx, d.storedName(record.Path), version.key.FileLength, previous != nil)
		if !errors.Is(err, fs.ErrExist) {
			return previous, err // after a failure too the file may be there, and need its record
		}
		if !replace {
			err = syscall.EEXIST
			break
		}
		var peekErr error
		previous, peekErr = d.peek(ctx, record.Path)
		if peekErr != nil {
			err = peekErr
			break
		}
	}
	d.removeRecord(ctx, record)
	return nil, err
}

// hasArrived reports whether a version is known to have had its name: it still has, or a mount that took it away has removed its record.
func (d *Folder) hasArrived(ctx context.Context, record *keyrecord.Record) bool {
	if present, err := d.peek(ctx, record.Path); err == nil && present != nil && present.Tag == record.Tag {
		return true
	}
	stored, err := d.store().Open(ctx, d.recordName(record))
	if err == nil {
		_ = stored.Close()
	}
	return errors.Is(err, fs.ErrNotExist)
}

// retire clears away what is left of an entry, which may be nil, once a new version has taken its path.
func (d *Folder) retire(ctx context.Context, replaced *keyrecord.Entry) error {
	if replaced == nil {
		return nil
	}
	if err := d.deleteExposed(ctx, replaced); err != nil {
		return err
	}
	d.removeRecordOf(ctx, replaced)
	return nil
}

// restoreFolders makes the folders above a path's stored name: those that stand for the table's own,
// and those that another mount has renamed or removed while the file was being written.
func (d *Folder) restoreFolders(ctx context.Context, path string) error {
	dir, _ := store.Split(path)
	flat := d.store().Capabilities().Flat
	if flat && (dir == "" || d.forEngines) {
		return nil
	} else if d.forEngines {
		return store.MakeDir(ctx, d.store(), d.storedName(dir))
	}
	_, err := d.store().Stat(ctx, keyrecord.StoredName(dir))
	if flat && errors.Is(err, fs.ErrPermission) { // a bucket that cannot be listed shows no folders
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if dir != "" {
		if err := d.restoreFolders(ctx, dir); err != nil {
			return err
		}
	}
	// With no lock to rely on, an object store gets only the marker that keeps an empty folder, and no record is replaced.
	if flat {
		return store.MakeDir(ctx, d.store(), keyrecord.StoredName(dir))
	}
	if _, err := d.store().Stat(ctx, dir); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, store.MakeDir(ctx, d.store(), keyrecord.StoredName(dir)))
	}
	_, err = d.makeDir(ctx, newDirRecord(dir, restoredDirMode))
	return err
}
