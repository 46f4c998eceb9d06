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
func (f *Files) Shown() store.Store { return f.keys.records.Shown() }

// storeOf returns what to read a file inside the table's folder from. Only one that the table does not name can be a mount's.
func (f *Files) storeOf(file metaindex.File) store.Store {
	if file.Location != "" || file.Kind == metaindex.Metadata {
		return f.folder
	}
	return f.Shown()
}

// WrittenEntries returns the files and folders that mounts have made, closed and in the order
// of their paths. Each has a Record or a KeyErr. With an error, there may be more.
func (f *Files) WrittenEntries(ctx context.Context) (entries []*keyrecord.Entry, err error) {
	kept, others, incomplete := f.keys.records.Paths(ctx, f.workers())
	paths := slices.Sorted(slices.Values(slices.Concat(kept, others)))
	paths = slices.DeleteFunc(paths, IsHidden)
	look := func(path string) (*keyrecord.Entry, error) {
		entry, err := f.keys.records.Open(ctx, path)
		entry.Close()
		return entry, err
	}
	err = task.Ordered(slices.Values(paths), f.workers(), look, func(_ string, entry *keyrecord.Entry, err error) error {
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
func (f *Files) WrittenFiles(ctx context.Context) (files []metaindex.File, err error) {
	entries, err := f.WrittenEntries(ctx)
	for _, entry := range entries {
		if !entry.IsDir {
			files = append(files, f.WrittenFile(entry))
		}
	}
	return files, err
}

// WrittenFile returns an entry as a file for OpenFile.
func (f *Files) WrittenFile(entry *keyrecord.Entry) metaindex.File {
	file := f.recorded(metaindex.File{Path: entry.Path}, entry.Record, nil)
	file.Err = f.keys.classifyKeyError(entry.KeyErr)
	return file
}

// OpenWritten asks the store what is at a path that the table does not name, and whether a mount made it.
func (f *Files) OpenWritten(ctx context.Context, path string) (*keyrecord.Entry, error) {
	entry, err := f.keys.records.Open(ctx, path)
	switch {
	case err != nil:
	case entry.Exposed():
		entry.KeyErr = f.classifyRecordError(entry.KeyErr)
	default:
		entry.KeyErr = f.keys.classifyKeyError(entry.KeyErr)
	}
	return entry, err
}

func (f *Files) classifyRecordError(err error) error {
	if errors.Is(err, keyrecord.ErrMissing) && f.index.Progress().Failed > 0 {
		return nil // it may be the table's own file, whose key is in a manifest that cannot be read
	}
	return f.keys.classifyKeyError(err)
}

// withRecord gives a file that the table does not name its key, if a mount wrote
// it. If the key's record cannot be read, the file's Err says why.
func (f *Files) withRecord(ctx context.Context, file metaindex.File) (metaindex.File, error) {
	if IsHidden(file.Path) {
		return file, nil
	}
	record, err := f.keys.records.Find(ctx, file.Path)
	if err != nil && ctx.Err() != nil {
		return file, ctx.Err()
	}
	return f.recorded(file, record, err), nil
}

// AsWritten looks afresh for the key of a stored file that the table does not name, whose record may be new or lost.
func (f *Files) AsWritten(ctx context.Context, file metaindex.File, info store.Info) metaindex.File {
	record, err := f.keys.records.Of(ctx, file.Path, info)
	return f.recorded(file, record, err)
}

func (f *Files) recorded(file metaindex.File, record *keyrecord.Record, err error) metaindex.File {
	if record != nil && !record.IsDir() {
		file = metaindex.File{Path: record.Path, KeyMetadata: string(record.Key.Marshal())}
	}
	if !errors.Is(err, keyrecord.ErrGone) {
		file.Err = f.classifyRecordError(err)
	}
	return file
}
