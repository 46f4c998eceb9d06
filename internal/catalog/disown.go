package catalog

import (
	"context"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/javaform"
	"icefs/internal/table/tablemeta"
)

// Disowns reports whether the metastore has a metadata_hash that a stored file surely does not have, so that Java cannot load the table from it.
func (t *Table) Disowns(ctx context.Context, s store.Store, name string) bool {
	hash := t.located.Load().parameters[hashParameter]
	if hash == "" {
		return false
	}
	raw, err := tablemeta.ReadRaw(ctx, s, name)
	if err != nil || hashOf(raw) == hash {
		return false
	}
	stored, err := tablemeta.Parse(raw)
	if err != nil {
		return fault.Of(err) == fault.Corrupt
	}
	form, sure, err := javaform.Of(stored)
	return err == nil && sure && hashOf(form) != hash
}

// HasHashOf reports whether the metastore's metadata_hash is that of a file.
func (t *Table) HasHashOf(stored *tablemeta.Metadata) bool {
	hash := t.located.Load().parameters[hashParameter]
	return hash != "" && checkHash(stored, hash) == nil
}
