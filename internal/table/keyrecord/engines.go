package keyrecord

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/store"
)

const (
	// EnginesDir holds what engines have written through a mount's catalog, until they commit it.
	EnginesDir     = ownDir + "/engines"
	engineKeysDir  = EnginesDir + "/keys"
	engineFilesDir = EnginesDir + "/files"
	claimSuffix    = ".claim"
	// engineDirMode is that of every folder there. They have no records.
	engineDirMode = 0o755
)

// Engines are the records and the stored files in EnginesDir. Losing one only fails a commit, so none waits to be durable.
type Engines struct {
	set *Set
	// Store is the table's folder.
	Store store.Store
}

// Engines returns the files that engines have written beside the set's.
func (s *Set) Engines() Engines { return Engines{s, store.Unsynced(s.folder)} }

// StoredName returns where the file or folder at a path is stored.
func (Engines) StoredName(shown string) string { return path.Join(engineFilesDir, shown) }

// NameOf returns where a record is stored.
func (Engines) NameOf(r *Record) string { return engineKeysDir + "/" + path.Base(r.Name()) }

func (e Engines) claimName(r *Record) string {
	return strings.TrimSuffix(e.NameOf(r), ".json") + claimSuffix
}

// DirRecord describes the folder at a path.
func (Engines) DirRecord(path string, modTime time.Time) *Record {
	return &Record{Path: path, Tag: DirTag, ID: EnginesDir + "/" + path, Mode: engineDirMode, ModTime: modTime}
}

// Open asks the store what is at a path. The entry has a Record or a KeyErr.
func (e Engines) Open(ctx context.Context, path string) (*Entry, error) {
	info, err := e.Store.Stat(ctx, e.StoredName(path))
	if err != nil {
		return nil, err
	}
	if info.IsDir {
		return &Entry{Path: path, Stored: e.StoredName(path), Info: info, Tag: DirTag, Record: e.DirRecord(path, info.ModTime)}, nil
	}
	return e.OpenFile(ctx, path)
}

// OpenFile is Open for a path where a file is expected, which saves a request.
func (e Engines) OpenFile(ctx context.Context, path string) (*Entry, error) {
	var missed string
	for range MaxRaces {
		entry, _, err := e.set.openFile(ctx, path, location{name: e.StoredName(path)})
		if err != nil && !errors.Is(err, fs.ErrNotExist) && e.isDir(ctx, path) {
			return nil, fmt.Errorf("it is a folder: %w", fs.ErrNotExist)
		} else if err != nil {
			return nil, err
		}
		if own, isOwn := e.set.engineRecords.Get(e.NameOf(&Record{Path: path, Tag: entry.Tag})); isOwn {
			entry.Record = &own
			return entry, nil
		}
		entry.Record, err = e.Read(ctx, path, entry.Tag)
		isMissing := errors.Is(err, fs.ErrNotExist)
		switch {
		case isMissing && entry.Tag != missed: // it may have just been replaced or removed
			missed = entry.Tag
			entry.Close()
			continue
		case isMissing:
			entry.KeyErr = fault.New(fault.NoKey, "its key record is gone: write the file again")
		case err != nil && fault.Transient(err):
			entry.Close()
			return nil, err
		default:
			entry.KeyErr = err
		}
		return entry, nil
	}
	return nil, fmt.Errorf("%s is replaced faster than it can be read: try again", e.Store.URI(e.StoredName(path)))
}

func (e Engines) isDir(ctx context.Context, path string) bool {
	info, err := e.Store.Stat(ctx, e.StoredName(path))
	return err == nil && info.IsDir
}

// Read returns the record of one version of a file.
func (e Engines) Read(ctx context.Context, path, tag string) (*Record, error) {
	name := e.NameOf(&Record{Path: path, Tag: tag})
	data, _, err := store.ReadFile(ctx, e.Store, name, maxRecordSize)
	if err != nil {
		return nil, err
	}
	return e.set.parseAt(ctx, data, name, path, tag)
}

// Put stores a file's record.
func (e Engines) Put(ctx context.Context, record *Record) error {
	if record.IsDir() {
		return nil
	}
	data, err := record.marshal(ctx, e.set.ring)
	if err != nil {
		return err
	}
	if err := store.WriteFile(ctx, e.Store, e.NameOf(record), store.CreateOptions{Replace: true}, data); err != nil {
		return err
	}
	own := *record
	own.Key = new(*record.Key) // the caller's is part of a draft
	e.set.engineRecords.Add(e.NameOf(record), own)
	return nil
}

// Remove deletes a record, if it is there.
func (e Engines) Remove(ctx context.Context, record *Record) error {
	e.set.engineRecords.Remove(e.NameOf(record))
	return store.IgnoreGone(e.Store.Remove(ctx, e.NameOf(record)))
}

// Claim takes the right to commit a version's twin, or to delete it. Of all who try, on any host, one
// succeeds and the others get fs.ErrExist. If the record has gone meanwhile, it gives fs.ErrNotExist.
func (e Engines) Claim(ctx context.Context, record *Record) error {
	if err := store.WriteFile(ctx, e.Store, e.claimName(record), store.CreateOptions{}, nil); err != nil {
		return err
	}
	// A claim goes after its record. So while the record is there, no earlier claimant has committed or deleted the twin.
	_, err := e.Store.Stat(ctx, e.NameOf(record))
	if err != nil {
		_ = e.Unclaim(context.WithoutCancel(ctx), record) // one that stays only delays the cleaning
	}
	return err
}

// Unclaim gives a claim back.
func (e Engines) Unclaim(ctx context.Context, record *Record) error {
	return store.IgnoreGone(e.Store.Remove(ctx, e.claimName(record)))
}
