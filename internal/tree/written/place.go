package written

import (
	"context"

	"icefs/internal/format/parquet"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/uncommitted"
)

// Users' files and engines' files differ in where they and their records are stored.

func (d *Folder) records() *keyrecord.Set          { return d.table.Load().Keys().Records() }
func (d *Folder) engineRecords() keyrecord.Engines { return d.records().Engines() }

func (d *Folder) store() store.Store {
	if d.forEngines {
		return d.engineRecords().Store
	}
	return d.table.Load().Files().Folder()
}

func (d *Folder) storedName(path string) string {
	if d.forEngines {
		return d.engineRecords().StoredName(path)
	}
	return keyrecord.StoredName(path)
}

func (d *Folder) recordName(record *keyrecord.Record) string {
	if d.forEngines {
		return d.engineRecords().NameOf(record)
	}
	return record.Name()
}

func (d *Folder) openEntry(ctx context.Context, path string) (*keyrecord.Entry, error) {
	if d.forEngines {
		return d.engineRecords().Open(ctx, path)
	}
	return d.table.Load().Files().OpenWritten(ctx, path)
}

func (d *Folder) listStored(ctx context.Context, dir string) ([]store.Info, error) {
	if d.forEngines {
		return d.store().List(ctx, d.storedName(dir))
	}
	return d.records().Shown().List(ctx, dir)
}

func (d *Folder) storeRecord(ctx context.Context, record *keyrecord.Record) error {
	if d.forEngines {
		return d.engineRecords().Put(ctx, record)
	}
	return d.records().Put(ctx, record)
}

// storeFirstRecord stores the record of a new version, with its twin if it is to have one.
// If it returns an outline, that is to be stored in the version's place.
func (d *Folder) storeFirstRecord(ctx context.Context, record *keyrecord.Record, version *sealedContent) (outline *sealedContent, err error) {
	var twin *uncommitted.Pending
	switch {
	case !d.forEngines:
	case d.store().Capabilities().Disk == nil && record.Size() >= minOutlined && isParquet(version):
		outline, err = d.storeOutlined(ctx, record, version)
	default:
		twin, err = uncommitted.Begin(ctx, d.table.Load(), record, version.reader, nil)
	}
	switch {
	case err != nil || outline != nil:
		return outline, err
	case twin != nil:
		return nil, twin.Store(ctx)
	}
	return nil, d.storeRecord(ctx, record)
}

func isParquet(version *sealedContent) bool {
	magic := make([]byte, parquet.MagicSize)
	_, _ = version.reader.ReadAt(magic, 0) // making the twin meets any failure again
	return string(magic) == parquet.Magic
}

// deleteRecord deletes the record of a version that has left its path.
func (d *Folder) deleteRecord(ctx context.Context, record *keyrecord.Record) error {
	switch {
	case !d.forEngines:
		return d.records().Remove(ctx, record)
	case record.Key == nil: // a folder has none, and one that cannot be read is left for the cleaner
		return nil
	}
	return uncommitted.Drop(ctx, d.table.Load(), record)
}
