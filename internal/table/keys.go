package table

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Keys are a table's key chain, from its master key down.
type Keys struct {
	*version
	ring    *keymeta.Ring
	records *keyrecord.Set
	err     error

	findUnused sync.Once
	unused     []keymeta.Entry
}

// Ring returns the entries of encryption-keys, with those of older metadata files under Options.History.
func (k *Keys) Ring() *keymeta.Ring { return k.ring }

// Records returns the keys of the files that mounts have written into the folder.
func (k *Keys) Records() *keyrecord.Set { return k.records }

// Err returns why the master key cannot be used, under Options.KeyOptional.
func (k *Keys) Err() error { return k.err }

// Spec unwraps a file's key, if it has one.
func (k *Keys) Spec(ctx context.Context, file metaindex.File) (envelope.Spec, error) {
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
	key, err := k.ring.Unwrap(ctx, file.KeyRef)
	spec.Key = &key
	return spec, k.classifyKeyError(err)
}

func (k *Keys) classifyKeyError(err error) error {
	switch {
	case errors.Is(err, keymeta.ErrKeyNotFound), errors.Is(err, keymeta.ErrCorrupt):
		if !k.options.History && errors.Is(err, keymeta.ErrKeyNotFound) && fault.Of(err) != fault.NoKey { // one with that status already has the hint
			err = fmt.Errorf("%w; an older metadata file may still have it: try --history", err)
		}
		return fault.Mark(fault.NoKey, err)
	case errors.Is(err, keymeta.ErrNoKeySource), errors.Is(err, encryption.ErrUnknownKeyID),
		errors.Is(err, encryption.ErrAuthenticationFailed), errors.Is(err, encryption.ErrCiphertextTooShort):
		return fault.Mark(fault.NoKey, err)
	}
	return err
}
