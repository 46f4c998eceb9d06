package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/store"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
)

// Newest returns the name of the table's newest metadata file, even if that is damaged.
func (s Source) Newest() string { return cmp.Or(s.Damaged, s.Name) }

// lastSound returns source, or the metadata file before it if it is half written, lost, or disowned by its catalog.
func (o Options) lastSound(ctx context.Context, source Source) (Source, error) {
	damage := o.damageOf(ctx, source)
	if damage == "" {
		return source, nil // reading it reports any other failure
	}
	// Passing over a file loses its commit, so one answer of the store is not enough.
	object, err := new(store.Witness).Open(ctx, source.Store, source.Name)
	if err == nil {
		_ = object.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return source, err
	}
	if o.damageOf(ctx, source) != damage {
		return source, fmt.Errorf("%s seemed %s, but not when it was read again: try again", source.URI(), damage)
	}
	sound, err := o.before(ctx, source)
	if err != nil {
		return source, fmt.Errorf("%s is %s, and %w", source.URI(), damage, err)
	}
	source.Name, source.Damaged, source.How = sound, source.Name, fmt.Sprintf("the last sound one before %s, which is %s", source.Name, damage)
	return source, nil
}

// damageOf says why no engine can use a metadata file, or returns "". One that only icefs cannot use is not damaged.
func (o Options) damageOf(ctx context.Context, source Source) string {
	half, err := tablemeta.IsHalfWritten(ctx, source.Store, source.Name)
	switch {
	case half:
		return "half written"
	case o.Catalog == nil:
		return ""
	case errors.Is(err, fs.ErrNotExist):
		return "lost"
	case err == nil && source.answer.Disowns(ctx, source.Store, source.Name):
		return "not what the catalog committed"
	}
	return ""
}

// before returns the name of the metadata file that a damaged one was built on.
func (o Options) before(ctx context.Context, damaged Source) (string, error) {
	if o.Catalog == nil {
		return discover.LastSound(ctx, damaged.Store, damaged.Name)
	}
	location := damaged.answer.PreviousLocation()
	if location == "" {
		return "", errors.New("the catalog does not say which came before it")
	}
	dir, _ := store.Split(damaged.Name)
	name := path.Join(dir, path.Base(store.Recorded(location)))
	previous, err := tablemeta.Load(ctx, damaged.Store, name)
	if err != nil {
		return "", err
	}
	if _, err := tablemeta.Load(ctx, damaged.Store, damaged.Name); err == nil && damaged.answer.HasHashOf(previous) {
		return "", errors.New("the catalog's metadata_hash is that of the file before it, so a writer that keeps no hash may have made a sound commit: " +
			"find out who did, and if you trust it, remove the table parameter metadata_hash from the metastore")
	}
	return name, nil
}

// isKEKDamage reports whether a master key that seems not to fit opens the newest snapshot's key in another metadata file.
func (t *Table) isKEKDamage(ctx context.Context, refusal error) (opens bool) {
	if !errors.Is(refusal, encryption.ErrAuthenticationFailed) && !errors.Is(refusal, encryption.ErrCiphertextTooShort) {
		return false
	}
	_ = t.history.OtherMetadata(ctx, func(_ string, other *tablemeta.Metadata) bool {
		_, err := t.keys.ring.WithEntries(slices.Concat(other.Keys, t.meta.Keys)).Unwrap(ctx, t.history.snapshots[0].Key)
		opens = err == nil
		return !opens
	})
	return opens
}

// WithMetadata returns the table as it would be if its metadata file held data. The caller closes it.
func (t *Table) WithMetadata(ctx context.Context, data []byte) (*Table, error) {
	meta, err := tablemeta.Parse(data)
	if err != nil {
		return nil, err
	}
	return t.reload(ctx, meta, t.options)
}

// LimitedTo returns the table as Options.Snapshot would open it. The caller closes it.
func (t *Table) LimitedTo(ctx context.Context, s Snapshot) (*Table, error) {
	options := t.options
	options.Snapshot, options.AsOf = fmt.Sprint(s.ID), nil
	return t.reload(ctx, t.meta, options)
}

func (t *Table) reload(ctx context.Context, meta *tablemeta.Metadata, options Options) (*Table, error) {
	source := t.source
	options.Catalog, options.History, source.edited = nil, false, meta
	return load(ctx, options, source, t)
}
