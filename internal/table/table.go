// Package table opens one version of a table. Every command starts here.
//
// A Table has three parts, and a caller takes the one that it needs: History has the snapshots,
// Keys the key chain, and Files the plaintext, by the paths that a mount shows.
package table

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// A Table is pinned to one metadata file. It is safe for concurrent use, and never changes.
type Table struct {
	*version
	history    *History
	keys       *Keys
	files      *Files
	plainLists plainLists
	// future, which only a staged table has, finds the real one.
	future *Options
}

// Meta returns the metadata file's content, which must not be changed.
func (t *Table) Meta() *tablemeta.Metadata { return t.meta }

// Model returns the table's schemas and specs.
func (t *Table) Model() *model.Model { return t.model() }

// ModelOf is Model with what some expired snapshots need, which it reads from their metadata files.
func (t *Table) ModelOf(ctx context.Context, snapshots ...Snapshot) (*model.Model, error) {
	var older []*tablemeta.Metadata
	loaded := map[string]bool{}
	for _, s := range snapshots {
		if !s.Expired || loaded[s.MetadataName] {
			continue
		}
		meta, err := tablemeta.Load(ctx, t.source.Store, s.MetadataName)
		if err != nil {
			return nil, err
		}
		older = append(older, meta)
		loaded[s.MetadataName] = true
	}
	if len(older) == 0 {
		return t.model(), nil
	}
	return model.New(t.meta, older...), nil
}

// Source says which metadata file that is.
func (t *Table) Source() Source { return t.source }

// Options returns what the table was opened with.
func (t *Table) Options() Options { return t.options }

// Log receives warnings about the table.
func (t *Table) Log() *slog.Logger { return t.options.Log }

// History returns the table's snapshots.
func (t *Table) History() *History { return t.history }

// Keys returns the table's keys.
func (t *Table) Keys() *Keys { return t.keys }

// Files returns the table's files.
func (t *Table) Files() *Files { return t.files }

// Workers returns how many of the table's files to read at once.
func (t *Table) Workers() int { return t.workers() }

// An OpenError says that there is no table to be read: no metadata, bad
// metadata, or a failing store or catalog.
type OpenError struct{ error }

// NewOpenError marks err as an OpenError.
func NewOpenError(err error) error { return OpenError{err} }

func (e OpenError) Unwrap() error { return e.error }

// Open reads a table's metadata, and checks that the master key fits. It reads no
// list or manifest. A key that does not fit gives a *keymeta.MasterKeyError.
func Open(ctx context.Context, options Options) (*Table, error) {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	if options.Dialer == nil {
		options.Dialer = &store.Dialer{}
	}
	if options.Catalog == nil {
		options.Name = store.Absolute(options.Name) // a daemon opens it again from another directory
	}
	return outrunExpiry(ctx, options.findFirst, func(source Source) (*Table, error) { return load(ctx, options, source, nil) })
}

// outrunExpiry opens the metadata file that find chooses. If that is gone, an expiry may have committed another and deleted it.
func outrunExpiry(ctx context.Context, find func(context.Context) (Source, error), open func(Source) (*Table, error)) (t *Table, failure error) {
	const tries = 5
	var gone string
	for range tries {
		source, err := find(ctx)
		if err != nil {
			return nil, OpenError{err}
		}
		if source.URI() == gone {
			break
		}
		t, failure = open(source)
		if fault.Of(failure) != fault.Missing {
			break
		}
		gone = source.URI()
	}
	return t, failure
}

// Newer returns the table at its latest commit, or nil if that is still this one.
// It asks the KMS only for KEKs that are new. Only one goroutine may call it.
func (t *Table) Newer(ctx context.Context) (*Table, error) {
	if t.IsStaged() {
		return t.created(ctx)
	}
	return t.NewerBy(ctx, t.options)
}

// NewerBy is Newer with other options, such as the folder for a table that was opened by one of its metadata files.
func (t *Table) NewerBy(ctx context.Context, options Options) (*Table, error) {
	return outrunExpiry(ctx, options.find, func(source Source) (*Table, error) { return t.newerAt(ctx, options, source) })
}

func (t *Table) newerAt(ctx context.Context, options Options, source Source) (*Table, error) {
	sameDoubts := slices.Equal(source.PassedOver, t.found.PassedOver) && slices.Equal(source.beside, t.found.beside)
	if sameDoubts && source.URI() == t.source.URI() && source.Damaged == t.source.Damaged { // the file may have been restored, or written again
		if info, err := source.Store.Stat(ctx, source.Name); err != nil {
			return nil, OpenError{err}
		} else if info.Version == t.meta.StoredVersion {
			return nil, nil
		}
	}
	newer, err := load(ctx, options, source, t)
	if err == nil && newer.meta.UUID != t.meta.UUID {
		newer.Close()
		return nil, OpenError{fmt.Errorf("%s belongs to another table (UUID %s, not %s): open it anew if that is meant", source.URI(), newer.meta.UUID, t.meta.UUID)}
	}
	return newer, err
}

// TakeOver prepares the result of old.Newer to be shown in old's place. It fails if the commit needs
// files that have not arrived yet, and t must then be closed. Otherwise old needs no Close, and calls under way on it can finish.
func (t *Table) TakeOver(ctx context.Context, old *Table) error {
	if err := t.files.index.CatchUp(ctx); err != nil {
		return err
	}
	for file := range t.files.index.Failures() {
		// A copy or an outage may end, so such a commit is tried again. Other damage is shown.
		mayYetArrive := fault.Transient(file.Err) || fault.Of(file.Err) == fault.Missing || fault.Of(file.Err) == fault.Truncated
		if !file.Needed || !mayYetArrive {
			continue
		}
		if before, _, _, _ := old.files.index.Entries(ctx, file.Path); before.Err == nil {
			return fmt.Errorf("%s needs %s: %w", t.source.Name, file.Path, file.Err)
		}
	}
	old.files.index.Retire()
	return nil
}

// Close stops the indexing. The stores belong to the Dialer.
func (t *Table) Close() { t.files.index.Close() }

// load reuses the KEKs and manifests that previous has read, unless that is nil.
func load(ctx context.Context, options Options, source Source, previous *Table) (*Table, error) {
	v, err := openVersion(ctx, options, source)
	if err != nil {
		return nil, OpenError{err}
	}
	t := &Table{version: v, history: &History{version: v}, keys: &Keys{version: v}}
	t.files = &Files{version: v, keys: t.keys}
	if previous != nil && source.edited != nil {
		t.vouchedWhole = previous.vouchedWhole
	}
	isKnownDoubt := previous != nil && slices.Equal(t.source.PassedOver, previous.source.PassedOver)
	if doubt := t.doubtOfChoice(); doubt != nil && !isKnownDoubt {
		options.Log.Warn(doubt.Error())
	}
	keys, statistics, err := t.history.read(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.openKeys(ctx, keys, previous); err != nil {
		return nil, err
	}
	roots := t.withLeftovers(ctx, keys, t.roots(statistics))
	t.files.index = t.newIndex(roots, previous)
	return t, nil
}

func (t *Table) openKeys(ctx context.Context, entries []keymeta.Entry, previous *Table) error {
	k := t.keys
	if previous == nil {
		k.ring = keymeta.NewRing(entries, announceSlowCalls(t.options.KMS, t.options.Log))
	} else {
		k.ring = previous.keys.ring.WithEntries(entries)
	}
	k.err = k.classifyKeyError(t.checkMasterKey(ctx))
	if k.err != nil && t.options.AllowDamage && t.isKEKDamage(ctx, k.err) {
		k.err = nil
	}
	if k.err != nil && (!t.options.KeyOptional || ctx.Err() != nil) {
		return k.err
	}
	if previous != nil && previous.folder == t.folder {
		k.records = previous.keys.records
	} else {
		k.records = keyrecord.NewSet(t.folder, k.ring)
	}
	k.records.UseMasterKey(t.meta.MasterKeyID())
	return nil
}

func (t *Table) newIndex(roots []metaindex.File, previous *Table) *metaindex.Index {
	config := metaindex.Config{Source: t.files, Roots: roots, Encrypted: t.meta.Encrypted(), Workers: t.workers(), Lazy: true}
	if t.folder.Capabilities().Slow {
		config.Workers = 64 // most manifests are small, so the time goes into round trips
	}
	if previous != nil && previous.meta.Location == t.meta.Location && previous.folder == t.folder { // or paths would differ
		config.Previous = previous.files.index
	}
	return metaindex.New(config)
}
