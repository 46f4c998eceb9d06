package table

import (
	"context"
	"io/fs"
	"strings"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// Path returns where a mount shows a recorded location.
func (t *Table) Path(location string) string { return t.locator.Path(location) }

// CacheID makes an id that is unique within the table unique in a cache that many tables share.
// It stays the same across commits. Copies of a table have one UUID, so it names the folder too.
func (t *Table) CacheID(id string) string {
	return t.Folder.URI("") + "\x00" + t.Meta.UUID + "\x00" + id
}

// IsExternal reports whether a path lies outside the table's folder.
func IsExternal(path string) bool { return strings.HasPrefix(path, store.ExternalDir+"/") }

// Lookup returns what the table records about a path, waiting for the index if
// it must. A path that it does not name has no Location.
func (t *Table) Lookup(ctx context.Context, name string) (metaindex.File, error) {
	if t.IsMetadata(name) {
		return metaindex.File{Path: name, Kind: metaindex.Metadata}, nil
	}
	file, found, err := t.Index.Lookup(ctx, name)
	file.Path = name
	if found || err != nil {
		return file, err
	}
	return t.withRecord(ctx, file)
}

// IsMetadata reports whether a path is that of a metadata file or the version hint.
func (t *Table) IsMetadata(name string) bool {
	dir, base := store.Split(name)
	return t.metadataDirs[dir] && tablemeta.IsMetadataName(base) ||
		name == t.Source.Name && t.Source.Store == t.Folder
}

// findMetadataDirs adds to the usual folders those where write.metadata.path has put metadata files.
func (t *Table) findMetadataDirs() map[string]bool {
	dirs := map[string]bool{"metadata": true, "detached": true}
	for _, location := range append([]string{t.Source.URI()}, t.Meta.MetadataLog...) {
		if dir, _ := store.Split(t.Path(location)); !IsExternal(dir) {
			dirs[dir] = true
		}
	}
	return dirs
}

// Locate returns the store that holds a file, and its name there.
func (t *Table) Locate(ctx context.Context, file metaindex.File) (store.Store, string, error) {
	switch {
	case !IsExternal(file.Path):
		return t.StoreOf(file), file.Path, nil
	case file.Location == "":
		return nil, "", fs.ErrNotExist
	}
	return t.locator.Resolve(ctx, file.Location, file.HasKey())
}

// OpenPath opens the plaintext at a path. If it finds no key, it first has the
// index try again where the store or the KMS had failed.
func (t *Table) OpenPath(ctx context.Context, name string) (*envelope.File, error) {
	file, err := t.Lookup(ctx, name)
	if err == nil && !file.HasKey() && file.Kind != metaindex.Metadata && t.Meta.Encrypted() {
		if err = t.Index.Retry(ctx); err == nil {
			file, err = t.Lookup(ctx, name)
		}
	}
	if err != nil {
		return nil, err
	}
	plain, err := t.OpenFile(ctx, file)
	if status := fault.Of(err); file.Location == "" && (status == fault.NoKey || status == fault.Corrupt || status == fault.Truncated) {
		// Another mount may have just written it.
		entry, _ := t.OpenWritten(ctx, name)
		if entry != nil && entry.Record != nil && !entry.IsDir {
			return envelope.Open(entry.Object, envelope.Spec{Key: entry.Record.Key})
		}
		entry.Close()
	}
	return plain, err
}

// OpenStored opens a file's stored bytes.
func (t *Table) OpenStored(ctx context.Context, file metaindex.File) (store.Object, error) {
	s, name, err := t.Locate(ctx, file)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}

// OpenFile opens a file's plaintext. It never serves ciphertext. Its errors
// have a fault.Status, and leave it to the caller to name the file. Its reads fail once ctx ends.
func (t *Table) OpenFile(ctx context.Context, file metaindex.File) (*envelope.File, error) {
	return t.openThrough(ctx, file, func(object store.Object) store.Object { return object })
}

// OpenToScan is OpenFile for a caller that decodes rows, and so makes many small reads.
func (t *Table) OpenToScan(ctx context.Context, file metaindex.File) (*envelope.File, error) {
	return t.openThrough(ctx, file, store.InSpans)
}

func (t *Table) openThrough(ctx context.Context, file metaindex.File, wrap func(store.Object) store.Object) (*envelope.File, error) {
	s, name, err := t.Locate(ctx, file)
	if err != nil {
		return nil, err
	}
	object, err := store.OpenSized(ctx, s, name, file.Size)
	if err != nil {
		return nil, err
	}
	// Opening holds one block or footer in memory twice: as stored, and decrypted.
	bound.MeterOf(ctx).Take(2 * int(min(object.Info().Size, 256<<20)))
	spec, err := t.Spec(ctx, file)
	if err == nil && spec.Key == nil {
		_, err = t.checkKeyless(file, object)
	}
	if err != nil {
		_ = object.Close()
		return nil, err
	}
	return envelope.Open(wrap(object), spec)
}

// PlainSize returns the size that opening a file would show. For a data file
// that begins as its parent says, it reads only that beginning.
func (t *Table) PlainSize(ctx context.Context, file metaindex.File) (int64, error) {
	spec, err := t.Spec(ctx, file)
	if err == nil && spec.Key != nil && spec.Key.FileLength > 0 && file.Kind == metaindex.Data {
		object, err := t.OpenStored(ctx, file)
		if err != nil {
			return 0, err
		}
		defer func() { _ = object.Close() }()
		if kind, size := spec.Infer(0); envelope.BeginsAs(object, kind) {
			return size, nil
		}
	}
	plain, err := t.OpenFile(ctx, file)
	if err != nil {
		return 0, err
	}
	defer func() { _ = plain.Close() }()
	return plain.Size(), t.CheckWhole(ctx, file, plain)
}
