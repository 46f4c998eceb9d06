package table

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"strings"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// Files are a table's stored files, by the paths that a mount shows.
type Files struct {
	*version
	keys  *Keys
	index *metaindex.Index
}

// Folder returns the store that stands for the table's recorded location.
func (f *Files) Folder() store.Store { return f.folder }

// Index returns what the table's snapshots say of each file.
func (f *Files) Index() *metaindex.Index { return f.index }

// Path returns where a mount shows a recorded location.
func (f *Files) Path(location string) string { return f.locator.Path(location) }

// At returns the file at a recorded location, with nothing else known of it.
func (f *Files) At(location string) metaindex.File {
	return metaindex.File{Path: f.Path(location), Location: location}
}

// CacheID makes an id that is unique within the table unique in a cache that many tables share.
// It stays the same across commits. Copies of a table have one UUID, so it names the folder too.
func (f *Files) CacheID(id string) string {
	return f.folder.URI("") + "\x00" + f.meta.UUID + "\x00" + id
}

// IsExternal reports whether a path lies outside the table's folder.
func IsExternal(path string) bool { return strings.HasPrefix(path, store.ExternalDir+"/") }

// IsHidden reports whether a name in the table's folder is one that icefs keeps for itself.
func IsHidden(path string) bool {
	top, _, _ := strings.Cut(path, "/")
	_, name := store.Split(path)
	return top == ".icefs" || top == "_icefs" || strings.HasPrefix(name, store.TempPrefix)
}

// Lookup returns what the table records about a path, waiting for the index if
// it must. A path that it does not name has no Location.
func (f *Files) Lookup(ctx context.Context, name string) (metaindex.File, error) {
	if f.IsMetadata(name) {
		return metaindex.File{Path: name, Kind: metaindex.Metadata}, nil
	}
	file, found, err := f.index.Lookup(ctx, name)
	file.Path = name
	if found || err != nil {
		return file, err
	}
	return f.withRecord(ctx, file)
}

// IsMetadata reports whether a path is that of a metadata file or the version hint.
func (f *Files) IsMetadata(name string) bool {
	dir, base := store.Split(name)
	return f.metadataDirs[dir] && tablemeta.IsMetadataName(base) ||
		name == f.source.Name && f.source.Store == f.folder
}

// Locate returns the store that holds a file, and its name there.
func (f *Files) Locate(ctx context.Context, file metaindex.File) (store.Store, string, error) {
	switch {
	case !IsExternal(file.Path):
		return f.storeOf(file), file.Path, nil
	case file.Location == "":
		return nil, "", fs.ErrNotExist
	}
	return f.locator.Resolve(ctx, file.Location, file.HasKey())
}

// OpenPath opens the plaintext at a path. If it finds no key, it first has the
// index try again where the store or the KMS had failed.
func (f *Files) OpenPath(ctx context.Context, name string) (*envelope.File, error) {
	file, err := f.Lookup(ctx, name)
	if err == nil && !file.HasKey() && file.Kind != metaindex.Metadata && f.meta.Encrypted() {
		err = f.index.Retry(ctx)
		if err == nil {
			file, err = f.Lookup(ctx, name)
		}
	}
	if err != nil {
		return nil, err
	}
	plain, err := f.OpenFile(ctx, file)
	if status := fault.Of(err); file.Location == "" && (status == fault.NoKey || status.IsInBytes()) {
		// Another mount may have just written it.
		entry, _ := f.OpenWritten(ctx, name)
		if entry != nil && entry.Record != nil && !entry.IsDir {
			return envelope.Open(entry.Object, envelope.Spec{Key: entry.Record.Key})
		}
		entry.Close()
	}
	return plain, err
}

// OpenStored opens a file's stored bytes.
func (f *Files) OpenStored(ctx context.Context, file metaindex.File) (store.Object, error) {
	s, name, err := f.Locate(ctx, file)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}

// OpenFile opens a file's plaintext. It never serves ciphertext. Its errors
// have a fault.Status, and leave it to the caller to name the file. Its reads fail once ctx ends.
func (f *Files) OpenFile(ctx context.Context, file metaindex.File) (*envelope.File, error) {
	return f.openThrough(ctx, file, func(object store.Object) store.Object { return object })
}

// OpenToScan is OpenFile for a caller that decodes rows, and so makes many small reads.
func (f *Files) OpenToScan(ctx context.Context, file metaindex.File) (*envelope.File, error) {
	return f.openThrough(ctx, file, store.InSpans)
}

// Read opens a file for use. Its reads fail once ctx ends.
func (f *Files) Read(ctx context.Context, file metaindex.File, use func(*envelope.File) error) error {
	plain, err := f.OpenFile(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	err = use(plain)
	return cmp.Or(ctx.Err(), err)
}

func (f *Files) openThrough(ctx context.Context, file metaindex.File, wrap func(store.Object) store.Object) (*envelope.File, error) {
	s, name, err := f.Locate(ctx, file)
	if err != nil {
		return nil, err
	}
	object, err := store.OpenSized(ctx, s, name, file.Size)
	if err != nil {
		return nil, err
	}
	// Opening holds one block or footer in memory twice: as stored, and decrypted.
	bound.MeterOf(ctx).Take(2 * int(min(object.Info().Size, 256<<20)))
	spec, err := f.keys.Spec(ctx, file)
	if err == nil && spec.Key == nil {
		_, err = f.checkKeyless(file, object)
	}
	if err != nil {
		_ = object.Close()
		return nil, err
	}
	return envelope.Open(wrap(object), spec)
}

// PlainSize returns the size that opening a file would show. For a data file
// that begins as its parent says, it reads only that beginning.
func (f *Files) PlainSize(ctx context.Context, file metaindex.File) (int64, error) {
	spec, err := f.keys.Spec(ctx, file)
	if err == nil && spec.Key != nil && spec.Key.FileLength > 0 && file.Kind == metaindex.Data {
		object, err := f.OpenStored(ctx, file)
		if err != nil {
			return 0, err
		}
		defer func() { _ = object.Close() }()
		if kind, size := spec.Infer(0); envelope.BeginsAs(object, kind) {
			return size, nil
		}
	}
	plain, err := f.OpenFile(ctx, file)
	if err != nil {
		return 0, err
	}
	defer func() { _ = plain.Close() }()
	return plain.Size(), f.CheckWhole(ctx, file, plain)
}

// Sniff returns the envelope of a file that has no key, and an error if it cannot be served as it is.
func (f *Files) Sniff(ctx context.Context, file metaindex.File) (envelope.Kind, error) {
	object, err := f.OpenStored(ctx, file)
	if err != nil {
		return envelope.None, err
	}
	defer func() { _ = object.Close() }()
	kind, err := f.checkKeyless(file, object)
	if err != nil {
		return kind, err
	}
	plain, err := envelope.Open(object, envelope.Spec{})
	if err != nil {
		return kind, err
	}
	return kind, f.CheckWhole(ctx, file, plain)
}

// checkKeyless is Sniff for a file that is open.
func (f *Files) checkKeyless(file metaindex.File, object store.Object) (envelope.Kind, error) {
	kind, err := envelope.Sniff(object)
	if err != nil {
		return kind, err
	}
	// The index itself opens lists and manifests, so the answer for a named file must not depend on how much it has read.
	if file.Location != "" {
		if kind == envelope.None {
			return kind, nil
		}
		parent := "metadata.json"
		if file.Parent != "" {
			parent = file.Parent
		}
		return kind, fault.New(fault.NoKey, "it is encrypted, but %s records no key for it: its writer lost the key, so use a snapshot from before it was added", parent)
	}
	if kind == envelope.None && (!f.meta.Encrypted() || !hasTableFormat(file.Path)) {
		return kind, nil
	}
	var damaged metaindex.File
	for failed := range f.index.Failures() {
		if fault.Transient(failed.Err) {
			// Even a plain file could be one that was swapped in for a keyed one.
			return kind, fault.New(fault.Unreadable, "its key may be in %s, which cannot be read now: %v", failed.Path, failed.Err)
		}
		if damaged.Err == nil {
			damaged = failed
		}
	}
	switch {
	case kind == envelope.None:
		return kind, nil
	case f.keys.err != nil:
		return kind, fault.New(fault.NoKey, "it is encrypted: %w", f.keys.err)
	case damaged.Err != nil:
		return kind, fault.New(fault.NoKey, "it is encrypted, and no readable manifest has its key, which may be in %s (%s): run `icefs verify`", damaged.Path, fault.Of(damaged.Err))
	case f.options.History:
		return kind, fault.New(fault.NoKey, "it is encrypted, and no snapshot in any metadata file has its key, and no unused key leads to it: it was never committed, or its key was removed")
	}
	return kind, fault.New(fault.NoKey, "it is encrypted, and no retained snapshot has its key: it was never committed, or its snapshot expired (try --history)")
}

func hasTableFormat(name string) bool {
	switch path.Ext(name) {
	case ".parquet", ".avro", ".puffin", ".orc":
		return true
	}
	return false
}
