package table

import (
	"context"
	"errors"

	"icefs/internal/table/keyrecord"
	"icefs/metaindex"
)

// OpenWritten asks the store what is at a path that the table does not name, and whether a mount made it.
func (t *Table) OpenWritten(ctx context.Context, path string) (*keyrecord.Entry, error) {
	entry, err := t.KeyRecords.Open(ctx, path)
	if err == nil {
		entry.KeyErr = t.classifyRecordError(entry.KeyErr)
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
	file.Err = t.classifyRecordError(err)
	return file
}
