package table

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
	"icefs/metaindex"
)

// Shown returns the table's folder for reading, with the files that mounts have written at their paths.
func (t *Table) Shown() store.Store { return t.KeyRecords.Shown() }

// StoreOf returns what to read a file inside the table's folder from. Only one that the table does not name can be a mount's.
func (t *Table) StoreOf(file metaindex.File) store.Store {
	if file.Location != "" || file.Kind == metaindex.Metadata {
		return t.Folder
	}
	return t.Shown()
}

// WrittenEntries returns the files and folders that mounts have made, closed and in the order
// of their paths. Each has a Record or a KeyErr. With an error, there may be more.
func (t *Table) WrittenEntries(ctx context.Context) (entries []*keyrecord.Entry, err error) {
	kept, others, incomplete := t.KeyRecords.Paths(ctx, t.Workers())
	paths := slices.Sorted(slices.Values(slices.Concat(kept, others)))
	paths = slices.DeleteFunc(paths, IsHidden)
	look := func(path string) (*keyrecord.Entry, error) {
		entry, err := t.KeyRecords.Open(ctx, path)
		entry.Close()
		return entry, err
	}
	err = task.Ordered(slices.Values(paths), t.Workers(), look, func(_ string, entry *keyrecord.Entry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			incomplete = cmp.Or(incomplete, err)
		case entry.Record != nil || entry.KeyErr != nil:
			entries = append(entries, entry)
		}
		return ctx.Err()
	})
	return entries, cmp.Or(err, incomplete)
}

// WrittenFiles is WrittenEntries without the folders, as files for OpenFile. One whose key cannot be read has an Err.
func (t *Table) WrittenFiles(ctx context.Context) (files []metaindex.File, err error) {
	entries, err := t.WrittenEntries(ctx)
	for _, entry := range entries {
		if !entry.IsDir {
			files = append(files, t.WrittenFile(entry))
		}
	}
	return files, err
}

// WrittenFile returns an entry as a file for OpenFile.
func (t *Table) WrittenFile(entry *keyrecord.Entry) metaindex.File {
	file := t.recorded(metaindex.File{Path: entry.Path}, entry.Record, nil)
	file.Err = t.classifyKeyError(entry.KeyErr)
	return file
}

// OpenWritten asks the store what is at a path that the table does not name, and whether a mount made it.
func (t *Table) OpenWritten(ctx context.Context, path string) (*keyrecord.Entry, error) {
	entry, err := t.KeyRecords.Open(ctx, path)
	switch {
	case err != nil:
	case entry.Exposed():
		entry.KeyErr = t.classifyRecordError(entry.KeyErr)
	default:
		entry.KeyErr = t.classifyKeyError(entry.KeyErr)
	}
	return entry, err
}

func (t *Table) classifyRecordError(err error) error {
	if errors.Is(err, keyrecord.ErrMissing) && t.Index.Progress().Failed > 0 {
		return nil // it may be the table's own file, whose key is in a manifest that cannot be read
	}
	return t.classifyKeyError(err)
}

// withRecord gives a file that the table does not name its key, if a mount wrote
// it. If the key's record cannot be read, the file's Err says why.
func (t *Table) withRecord(ctx context.Context, file metaindex.File) (metaindex.File, error) {
	if IsHidden(file.Path) {
		return file, nil
	}
	record, err := t.KeyRecords.Find(ctx, file.Path)
	if err != nil && ctx.Err() != nil {
		return file, ctx.Err()
	}
	return t.recorded(file, record, err), nil
}

func (t *Table) recorded(file metaindex.File, record *keyrecord.Record, err error) metaindex.File {
	if record != nil && !record.IsDir() {
		file = metaindex.File{Path: record.Path, KeyMetadata: string(record.Key.Marshal())}
	}
	if !errors.Is(err, keyrecord.ErrGone) {
		file.Err = t.classifyRecordError(err)
	}
	return file
}
