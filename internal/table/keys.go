package table

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/keymeta"
	"icefs/metaindex"
)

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
		if !t.History && errors.Is(err, keymeta.ErrKeyNotFound) && fault.Of(err) != fault.NoKey { // one with that status already has the hint
			err = fmt.Errorf("%w; an older metadata file may still have it: try --history", err)
		}
		return fault.Mark(fault.NoKey, err)
	case errors.Is(err, keymeta.ErrNoKeySource), errors.Is(err, encryption.ErrUnknownKeyID),
		errors.Is(err, encryption.ErrAuthenticationFailed), errors.Is(err, encryption.ErrCiphertextTooShort):
		return fault.Mark(fault.NoKey, err)
	}
	return err
}

// checkKeyless returns the envelope of a file that has no key, and an error if it cannot be served as it is.
func (t *Table) checkKeyless(file metaindex.File, object store.Object) (envelope.Kind, error) {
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
	case t.KeyErr != nil:
		return kind, fault.New(fault.NoKey, "it is encrypted: %w", t.KeyErr)
	case damaged.Err != nil:
		return kind, fault.New(fault.NoKey, "it is encrypted, and no readable manifest has its key, which may be in %s (%s): run `icefs verify`", damaged.Path, fault.Of(damaged.Err))
	case t.History:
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
