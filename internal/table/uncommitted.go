package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/metaindex"
)

// IsUncommitted reports whether a path that a listing has shown is the twin of a file that an engine has yet to commit,
// or has just withdrawn. Such a file is not damaged, not an orphan, and not a user's.
// It waits for the index only to rule out that such a file has been committed.
func (f *Files) IsUncommitted(ctx context.Context, path string) bool {
	record, isTwin := keyrecord.RecordOfTwin(path)
	if !isTwin {
		return false
	}
	// Most twins are committed, so a request for each would slow a listing that is ahead of the index.
	if _, isNamed, err := f.index.Lookup(task.NoWait, path); isNamed || err != nil && f.folder.Capabilities().Slow {
		return false
	}
	if _, err := f.folder.Stat(ctx, record); err != nil {
		_, err = f.Shown().Stat(ctx, path)
		if !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	_, isNamed, err := f.index.Lookup(ctx, path)
	return !isNamed && err == nil
}

// Uncommitted returns what engines have written through a mount's catalog and not committed: their own files and
// the twins, as files for OpenFile, and the folders, whose paths end in a slash. With an error, there may be more.
func (f *Files) Uncommitted(ctx context.Context) (files []metaindex.File, folders []string, incomplete error) {
	engines := f.keys.records.Engines()
	records, incomplete := engines.List(ctx, time.Time{}, f.workers())
	records = slices.DeleteFunc(records, func(listed keyrecord.Listed) bool { return listed.Path == "" })
	open := func(listed keyrecord.Listed) ([]metaindex.File, error) { return f.uncommittedFiles(ctx, listed) }
	err := task.Ordered(slices.Values(records), f.workers(), open, func(listed keyrecord.Listed, more []metaindex.File, err error) error {
		if store.IgnoreGone(err) != nil {
			incomplete = cmp.Or(incomplete, fmt.Errorf("%s: %w", engines.StoredName(listed.Path), err))
		}
		files = append(files, more...)
		return ctx.Err()
	})
	stored, listErr := engines.Files(ctx)
	for _, file := range stored {
		if file.IsDir {
			folders = append(folders, file.Name+"/")
		}
	}
	return files, folders, cmp.Or(err, incomplete, listErr)
}

// uncommittedFiles returns those of a record's two files that are stored, and that the table does not name.
func (f *Files) uncommittedFiles(ctx context.Context, listed keyrecord.Listed) (files []metaindex.File, _ error) {
	engines := f.keys.records.Engines()
	record, err := engines.Read(ctx, listed.Path, listed.Tag)
	if err != nil {
		return nil, f.keys.classifyKeyError(err)
	}
	if record.Twin != nil {
		file := f.twinFile(record.Twin)
		_, isNamed, err := f.index.Lookup(ctx, file.Path)
		if err != nil {
			return nil, err
		}
		isStored := !f.isGone(ctx, file)
		if isStored && !isNamed {
			files = append(files, file)
		}
		if isStored && record.IsOutlined() { // an outline is no file by itself, and has no value that its twin lacks
			return files, nil
		}
	}
	entry, err := engines.OpenFile(ctx, record.Path)
	entry.Close()
	if err == nil && entry.Tag == record.Tag {
		files = append(files, metaindex.File{Path: entry.Stored, KeyMetadata: string(record.Key.Marshal()), Size: record.Size()})
	}
	return files, err
}

func (f *Files) twinFile(twin *keyrecord.Twin) metaindex.File {
	format := metaindex.ParseFormat(twin.Format)
	return metaindex.File{
		Path: f.Path(twin.Location), Location: twin.Location, Format: format, IsParquet: format == metaindex.Parquet,
		KeyMetadata: string(twin.Key.Marshal()), Size: twin.Key.FileLength,
	}
}

// OpenTwin is OpenFile for a twin.
func (f *Files) OpenTwin(ctx context.Context, twin *keyrecord.Twin) (*envelope.File, error) {
	return f.OpenFile(ctx, f.twinFile(twin))
}

func (f *Files) isGone(ctx context.Context, file metaindex.File) bool {
	s, name, err := f.Locate(ctx, file)
	if err == nil {
		_, err = s.Stat(ctx, name)
	}
	return errors.Is(err, fs.ErrNotExist)
}
