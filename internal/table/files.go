package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/bound"
	"icefs/internal/envelope"
	"icefs/internal/fault"
	"icefs/internal/keyrecord"
	"icefs/internal/parquetrows"
	"icefs/internal/store"
	"icefs/internal/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Path returns where a mount shows a recorded location.
func (t *Table) Path(location string) string { return t.locator.Path(location) }

// IsExternal reports whether a path lies outside the table's folder.
func IsExternal(path string) bool { return strings.HasPrefix(path, store.ExternalDir+"/") }

// Lookup returns what the table records about a path, waiting for the index if
// it must. A path that it does not name has no Location.
func (t *Table) Lookup(ctx context.Context, name string) (metaindex.File, error) {
	if t.isMetadata(name) {
		return metaindex.File{Path: name, Kind: metaindex.Metadata}, nil
	}
	file, found, err := t.Index.Lookup(ctx, name)
	if file.Path = name; found || err != nil {
		return file, err
	}
	return t.withRecord(ctx, file, t.KeyRecords.Find)
}

// withRecord gives a file that the table does not name its key, if a mount wrote
// it. If the key's record cannot be read, the file's Err says why.
func (t *Table) withRecord(ctx context.Context, file metaindex.File, find func(context.Context, string) (*keyrecord.Record, error)) (metaindex.File, error) {
	if IsHidden(file.Path) {
		return file, nil
	}
	record, err := find(ctx, file.Path)
	if err != nil && ctx.Err() != nil {
		return file, ctx.Err()
	}
	if record != nil && !record.IsDir() {
		file = WrittenFile(record)
	}
	file.Err = t.classifyKeyError(err)
	return file, nil
}

// WrittenFile returns the file that a key record is of.
func WrittenFile(record *keyrecord.Record) metaindex.File {
	return metaindex.File{Path: record.Path, KeyMetadata: string(record.Key.Marshal())}
}

func (t *Table) isMetadata(name string) bool {
	dir, base := store.Split(name)
	return (dir == "metadata" || dir == "detached") && tablemeta.IsMetadataName(base) ||
		name == t.Source.Name && t.Source.Store == t.Folder
}

// Locate returns the store that holds a file, and its name there.
func (t *Table) Locate(ctx context.Context, file metaindex.File) (store.Store, string, error) {
	switch {
	case !IsExternal(file.Path):
		return t.Folder, file.Path, nil
	case file.Location == "":
		return nil, "", fs.ErrNotExist
	}
	return t.locator.Resolve(ctx, file.Location, file.HasKey())
}

// Spec unwraps a file's key, if it has one.
func (t *Table) Spec(ctx context.Context, file metaindex.File) (envelope.Spec, error) {
	spec := envelope.Spec{RecordedSize: file.Size, IsParquet: file.IsParquet}
	if file.Kind == metaindex.Other && file.Err != nil {
		return spec, file.Err
	}
	if !file.HasKey() {
		return spec, nil
	}
	if file.KeyMetadata != "" {
		key, err := keymeta.Parse([]byte(file.KeyMetadata))
		if err != nil {
			return spec, fault.New(fault.NoKey, "the key_metadata that %s records for it is not in Iceberg's standard form: %w", file.Parent, err)
		}
		spec.Key = &key
		return spec, nil
	}
	key, err := t.Ring.Unwrap(ctx, file.KeyRef)
	spec.Key = &key
	return spec, t.classifyKeyError(err)
}

func (t *Table) classifyKeyError(err error) error {
	switch {
	case errors.Is(err, keymeta.ErrKeyNotFound), errors.Is(err, keymeta.ErrCorrupt):
		if !t.History && errors.Is(err, keymeta.ErrKeyNotFound) && !strings.Contains(err.Error(), "--history") {
			err = fmt.Errorf("%w; an older metadata file may still have it: try --history", err)
		}
		return fault.Mark(fault.NoKey, err)
	case errors.Is(err, keymeta.ErrNoKeySource), errors.Is(err, encryption.ErrUnknownKeyID),
		errors.Is(err, encryption.ErrAuthenticationFailed), errors.Is(err, encryption.ErrCiphertextTooShort):
		return fault.Mark(fault.NoKey, err)
	}
	return err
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
		// Another host may have just written it.
		if again, _ := t.withRecord(ctx, metaindex.File{Path: name}, t.KeyRecords.Recheck); again.HasKey() && again.KeyMetadata != file.KeyMetadata {
			return t.OpenFile(ctx, again)
		}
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
// have a fault.Status, and leave it to the caller to name the file.
func (t *Table) OpenFile(ctx context.Context, file metaindex.File) (*envelope.File, error) {
	object, err := t.OpenStored(ctx, file)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = object.Close() })() // ends a read of the header that hangs
	// An envelope's largest block or footer is held stored and decrypted.
	bound.MeterOf(ctx).Take(2 * int(min(object.Info().Size, 256<<20)))
	spec, err := t.Spec(ctx, file)
	if err == nil && spec.Key == nil {
		_, err = t.checkKeyless(file, object)
	}
	if err != nil {
		_ = object.Close()
		return nil, err
	}
	return envelope.Open(object, spec)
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
	return plain.Size(), plain.CheckRecorded(file.Size)
}

// checkKeyless returns the envelope of a file that has no key, and an error if it cannot be served as it is.
func (t *Table) checkKeyless(file metaindex.File, object store.Object) (envelope.Kind, error) {
	kind, err := envelope.Sniff(object)
	if err != nil {
		return kind, err
	}
	// Lists and manifests are read while the index is built, and must not depend on how far it is.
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
	if kind == envelope.None && (!t.Meta.Encrypted() || !hasTableFormat(file.Path)) {
		return kind, nil
	}
	var damaged metaindex.File
	for failed := range t.Index.Failures() {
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
	case damaged.Err != nil:
		return kind, fault.New(fault.NoKey, "it is encrypted, and no readable manifest has its key, which may be in %s (%s): run `icefs verify`", damaged.Path, fault.Of(damaged.Err))
	case t.History:
		return kind, fault.New(fault.NoKey, "it is encrypted, and no snapshot in any metadata file has its key: it was never committed, or was committed later")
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

// OpenAvro opens a manifest list, a manifest or a file of rows as an Avro
// container, also if it is stored as Parquet.
func (t *Table) OpenAvro(ctx context.Context, file metaindex.File) (io.ReadCloser, error) {
	plain, err := t.OpenFile(ctx, file)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = plain.Close() })
	container := &avroStream{Reader: plain.Stream(), close: func() error { stop(); return plain.Close() }}
	if err = plain.CheckRecorded(file.Size); err == nil && file.IsParquet {
		var rows io.ReadCloser
		if rows, err = parquetrows.AsMeteredAvro(plain, plain.Size(), bound.MeterOf(ctx)); err == nil {
			closeFile := container.close
			container.Reader, container.close = rows, func() error { return errors.Join(rows.Close(), closeFile()) }
		}
	}
	if err != nil {
		_ = container.Close()
		return nil, err
	}
	return container, nil
}

type avroStream struct {
	io.Reader
	close func() error
}

func (s *avroStream) Close() error { return s.close() }
