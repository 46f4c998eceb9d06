// Package table opens one version of a table, and gives access to its files by
// the paths that a mount shows. Every command starts here.
package table

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Options name a table and say how to reach it.
type Options struct {
	// Name is a folder or a metadata file. It is ignored if Catalog is set.
	Name string
	// Catalog, if set, names the current metadata file, and checks it.
	Catalog *catalog.Table
	// Pinned, if set, is where this table was found before. It is opened there again.
	Pinned *Source
	// OpenMismatched opens a table that the catalog disowns, with a warning, for a command that examines it.
	OpenMismatched bool
	// AllowDamage opens, for a repair, a table whose newest metadata file is half written or has a damaged KEK.
	AllowDamage bool
	Mappings    []store.Mapping
	Dialer      *store.Dialer
	// Recent may be nil.
	Recent *Recent
	// KMS is nil if the user gave no key source.
	KMS encryption.KeyManagementClient
	// OwnKeys says that KMS is a key file, in which every key is the user's own.
	OwnKeys bool
	// KeyID is the master key that the user expects the table to have.
	KeyID string
	// KeyOptional puts a master key's failure in KeyErr, and opens the table anyway.
	KeyOptional bool
	History     bool
	// Snapshot, an id or a ref, limits the table to one snapshot.
	Snapshot string
	// AsOf, if set, replaces Snapshot with the id of the one that was current at that time.
	AsOf *time.Time
	// Accept names the doubts that the user waives.
	Accept []fault.DoubtKind
	Log    *slog.Logger
}

// A Table is pinned to one metadata file.
type Table struct {
	Options
	Meta *tablemeta.Metadata
	// Source is the metadata file that was chosen.
	Source Source
	// Mismatch says how the stored metadata file differs from what the catalog committed, or is nil.
	Mismatch error
	// KeyErr is why the master key cannot be used, under KeyOptional.
	KeyErr error
	// Vouched is set if the catalog confirms at least which master key the metadata file names.
	Vouched bool
	Folder  store.Store
	Ring    *keymeta.Ring
	Index   *metaindex.Index
	// KeyRecords has the keys of the files that mounts have written into the folder.
	KeyRecords *keyrecord.Set
	// Snapshots are the current one, then the other retained ones, then with
	// History the expired ones; each group newest first.
	Snapshots []Snapshot

	// byID has every snapshot, also when the table is limited to one.
	byID         map[int64]Snapshot
	locator      *store.Locator
	metadataDirs map[string]bool
	// historyGaps says what History could not read.
	historyGaps []error
	// vouchedWhole is set if the catalog confirms all of the metadata file.
	vouchedWhole bool
	// found is Source as it was discovered, before any metadata file was read.
	found      Source
	plainLists *plainLists
}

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
	source, err := options.findFirst(ctx)
	if err != nil {
		return nil, OpenError{err}
	}
	return load(ctx, options, source, &Table{Ring: keymeta.NewRing(nil, announceSlowCalls(options.KMS, options.Log))})
}

// Newer returns the table at its latest commit, or nil if that is still this one.
// It asks the KMS only for KEKs that are new. Only one goroutine may call it.
func (t *Table) Newer(ctx context.Context) (*Table, error) {
	source, err := t.find(ctx)
	if err != nil {
		return nil, OpenError{err}
	}
	sameDoubts := slices.Equal(source.PassedOver, t.found.PassedOver) && slices.Equal(source.beside, t.found.beside)
	if sameDoubts && source.URI() == t.Source.URI() && source.Damaged == t.Source.Damaged { // the file may have been restored, or written again
		if info, err := source.Store.Stat(ctx, source.Name); err != nil {
			return nil, OpenError{err}
		} else if info.Version == t.Meta.StoredVersion {
			return nil, nil
		}
	}
	newer, err := load(ctx, t.Options, source, t)
	if err == nil && newer.Meta.UUID != t.Meta.UUID {
		newer.Close()
		return nil, OpenError{fmt.Errorf("%s belongs to another table (UUID %s, not %s): open it anew if that is meant", source.URI(), newer.Meta.UUID, t.Meta.UUID)}
	}
	return newer, err
}

// TakeOver prepares the result of old.Newer to be shown in old's place. It fails if the commit needs
// files that have not arrived yet, and t must then be closed. Otherwise old needs no Close, and calls under way on it can finish.
func (t *Table) TakeOver(ctx context.Context, old *Table) error {
	if err := t.Index.CatchUp(ctx); err != nil {
		return err
	}
	for file := range t.Index.Failures() {
		// A copy or an outage may end, so such a commit is tried again. Other damage is shown.
		mayYetArrive := fault.Transient(file.Err) || fault.Of(file.Err) == fault.Missing || fault.Of(file.Err) == fault.Truncated
		if !file.Needed || !mayYetArrive {
			continue
		}
		if before, _, _, _ := old.Index.Entries(ctx, file.Path); before.Err == nil {
			return fmt.Errorf("%s needs %s: %w", t.Source.Name, file.Path, file.Err)
		}
	}
	old.Index.Retire()
	return nil
}

// Close stops the indexing. The stores belong to the Dialer.
func (t *Table) Close() { t.Index.Close() }

// load reuses the KEKs and manifests that previous has read.
func load(ctx context.Context, options Options, source Source, previous *Table) (t *Table, err error) {
	t = &Table{Options: options, Source: source, found: source, plainLists: &plainLists{}}
	if t.Meta, err = source.read(ctx); err != nil {
		return nil, OpenError{err}
	}
	if err := t.checkWithCatalog(); err != nil {
		return nil, OpenError{err}
	}
	if source.edited != nil {
		t.vouchedWhole = previous.vouchedWhole
	}
	if err := t.findNewerTables(ctx); err != nil {
		return nil, OpenError{err}
	}
	if doubt := t.doubtOfChoice(); doubt != nil && !slices.Equal(t.Source.PassedOver, previous.Source.PassedOver) {
		t.Log.Warn(doubt.Error())
	}
	if err := t.openFolder(ctx); err != nil {
		return nil, OpenError{err}
	}
	t.metadataDirs = t.findMetadataDirs()
	keys, statistics := t.Meta.Keys, t.Meta.Statistics
	t.addSnapshots(t.Meta, source.Name)
	if options.History {
		keys, statistics = t.readHistory(ctx)
	}
	t.orderSnapshots()
	if err := t.keepSelected(ctx); err != nil {
		return nil, err
	}
	t.Ring = previous.Ring.WithEntries(keys)
	t.KeyErr = t.classifyKeyError(t.checkMasterKey(ctx))
	if t.KeyErr != nil && options.AllowDamage && t.isKEKDamage(ctx, t.KeyErr) {
		t.KeyErr = nil
	}
	if t.KeyErr != nil && (!t.KeyOptional || ctx.Err() != nil) {
		return nil, t.KeyErr
	}
	t.KeyRecords = previous.KeyRecords
	if previous.Folder != t.Folder {
		t.KeyRecords = keyrecord.NewSet(t.Folder, t.Ring)
	}
	t.KeyRecords.UseMasterKey(t.Meta.MasterKeyID())
	config := metaindex.Config{Source: t, Roots: t.withLeftovers(ctx, keys, t.roots(statistics)), Encrypted: t.Meta.Encrypted(), Workers: t.Workers(), Lazy: true}
	if t.Folder.Capabilities().Slow {
		config.Workers = 64 // most manifests are small, so the time goes into round trips
	}
	if previous.Meta != nil && previous.Meta.Location == t.Meta.Location && previous.Folder == t.Folder { // or paths would differ
		config.Previous = previous.Index
	}
	t.Index = metaindex.New(config)
	return t, nil
}

func (t *Table) checkWithCatalog() error {
	if t.Catalog == nil {
		return nil
	}
	check := t.Catalog.Check
	if t.Source.Damaged != "" {
		check = t.Catalog.CheckPrevious
	}
	var difference error
	t.Vouched, difference = check(t.Meta)
	if difference == nil {
		t.vouchedWhole = t.Vouched && t.Source.Damaged == "" && t.Catalog.ChecksWhole()
		return nil
	}
	t.Mismatch = fmt.Errorf("%s is not what the catalog committed: %w", t.Source.URI(), difference)
	if !t.OpenMismatched {
		return fmt.Errorf("%w: restore the file; to read it as it is, name it as TABLE and leave out --catalog", t.Mismatch)
	}
	t.Log.Warn("metadata-mismatch: " + t.Mismatch.Error())
	return nil
}

// Workers returns how many of the table's files to read at once.
func (t *Table) Workers() int {
	if t.Folder.Capabilities().Slow {
		return max(16, runtime.GOMAXPROCS(0))
	}
	return runtime.GOMAXPROCS(0) + 1
}
