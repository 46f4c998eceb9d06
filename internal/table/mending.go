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

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Newest returns the name of the table's newest metadata file, even if that is damaged.
func (s Source) Newest() string { return cmp.Or(s.Damaged, s.Name) }

// lastSound returns source, or the metadata file before it if it is half written or lost.
func (o Options) lastSound(ctx context.Context, source Source) (Source, error) {
	damaged, err := tablemeta.IsHalfWritten(ctx, source.Store, source.Name)
	if lost := o.Catalog != nil && errors.Is(err, fs.ErrNotExist); !lost && !damaged {
		return source, nil // reading it reports any other failure
	}
	var sound string
	if o.Catalog == nil {
		sound, err = tablemeta.LastSound(ctx, source.Store, source.Name)
	} else if previous := o.Catalog.PreviousLocation(); previous == "" {
		err = errors.New("the catalog does not say which came before it")
	} else {
		dir, _ := store.Split(source.Name)
		sound = path.Join(dir, path.Base(store.Recorded(previous)))
		_, err = source.Store.Stat(ctx, sound)
	}
	if err != nil {
		return source, fmt.Errorf("%s is half written or lost, and %w", source.URI(), err)
	}
	source.Name, source.Damaged, source.How = sound, source.Name, "the last sound one before "+source.Name
	return source, nil
}

// isKEKDamage reports whether a master key that seems not to fit opens the newest snapshot's key in another metadata file.
func (t *Table) isKEKDamage(ctx context.Context, refusal error) (opens bool) {
	if !errors.Is(refusal, encryption.ErrAuthenticationFailed) && !errors.Is(refusal, encryption.ErrCiphertextTooShort) {
		return false
	}
	_ = t.OtherMetadata(ctx, func(_ string, other *tablemeta.Metadata) bool {
		_, err := t.Ring.WithEntries(slices.Concat(other.Keys, t.Meta.Keys)).Unwrap(ctx, t.Snapshots[0].Key)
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
	options, source := t.Options, t.Source
	options.Catalog, options.History, source.edited = nil, false, meta
	return load(ctx, options, source, t)
}

// OtherMetadata hands use the table's other metadata files, the likeliest ancestors first, until
// it returns false. It passes over damaged ones, and returns the first failure that may pass.
func (t *Table) OtherMetadata(ctx context.Context, use func(name string, other *tablemeta.Metadata) (more bool)) error {
	names, incomplete := t.otherMetadata(ctx)
	read := func(name string) (*tablemeta.Metadata, error) { return tablemeta.Load(ctx, t.Source.Store, name) }
	_ = task.Ordered(slices.Values(names), min(t.Workers(), 4), read, func(name string, other *tablemeta.Metadata, err error) error {
		if fault.Transient(err) {
			incomplete = cmp.Or(incomplete, err)
		}
		if err == nil && other.UUID == t.Meta.UUID && !use(name, other) {
			return fs.SkipAll
		}
		return ctx.Err()
	})
	return cmp.Or(ctx.Err(), incomplete)
}

// TryKeys returns, by location, the id of the key that opens each of some manifest lists, where one does.
func (t *Table) TryKeys(ctx context.Context, keys []keymeta.Entry, locations []string) (ids map[string]string, incomplete error) {
	note := func(err error) {
		if fault.Transient(err) {
			incomplete = cmp.Or(incomplete, err)
		}
	}
	var lists []keylessList
	for _, location := range locations {
		info, err := t.statCandidate(ctx, candidate{file: metaindex.File{Path: t.Path(location), Location: location, KeyRef: keymeta.Ref{KeyID: "?"}}})
		note(err)
		if err == nil {
			lists = append(lists, keylessList{location, info.Size})
		}
	}
	ids = map[string]string{}
	byLength := t.unwrapForTrial(ctx, keys, lists, note)
	for _, list := range lists {
		opened, err := t.tryKeys(ctx, list.location, byLength[list.size], byLength[0])
		note(err)
		if opened.HasKey() {
			ids[list.location] = opened.KeyRef.KeyID
		}
	}
	return ids, incomplete
}
