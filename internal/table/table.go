// Package table opens one version of a table, and gives access to its files by
// the paths that a mount shows. Every command starts here.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/keyrecord"
	"icefs/internal/store"
	"icefs/internal/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Options name a table and say how to reach it.
type Options struct {
	// Name is a folder or a metadata file. It is ignored if Catalog is set.
	Name string
	// Catalog returns the location of the current metadata file.
	Catalog  func(context.Context) (string, error)
	Mappings []store.Mapping
	Dialer   *store.Dialer
	// KMS is nil if the user gave no key source.
	KMS     encryption.KeyManagementClient
	History bool
	// Snapshot, an id or a ref, limits the table to one snapshot.
	Snapshot string
	Log      *slog.Logger
}

// A Table is pinned to one metadata file.
type Table struct {
	Options
	Meta *tablemeta.Metadata
	// Source is the metadata file that was chosen.
	Source Source
	Folder store.Store
	Ring   *keymeta.Ring
	Index  *metaindex.Index
	// KeyRecords has the keys of the files that mounts have written into the folder.
	KeyRecords *keyrecord.Set
	// Snapshots are the current one, then the other retained ones, then with
	// History the expired ones; each group newest first.
	Snapshots []Snapshot

	locator *store.Locator
}

// Source says which metadata file a table was read from.
type Source struct {
	Store store.Store
	Name  string
	// How says why it was chosen.
	How string
	// Discovered is set if icefs chose it, not the user or a catalog.
	Discovered bool
}

// URI returns where the metadata file is.
func (s Source) URI() string { return s.Store.URI(s.Name) }

// A Snapshot is a retained snapshot, or an expired one that an older metadata file has.
type Snapshot struct {
	tablemeta.Snapshot
	Expired bool
	// MetadataName is the newest metadata file that has it, in the Source's store.
	MetadataName string
}

// Time returns when the snapshot was committed, within the years that JSON can spell.
func (s Snapshot) Time() time.Time {
	const endOfYear9999 = 253402300799999
	return time.UnixMilli(min(max(s.TimestampMS, 0), endOfYear9999)).UTC()
}

// An OpenError says that there is no table to be read: no metadata, bad
// metadata, or a failing store or catalog.
type OpenError struct{ error }

func (e OpenError) Unwrap() error { return e.error }

// Open reads a table's metadata, checks that the master key fits, and starts
// to index it. A key that does not fit gives a *keymeta.MasterKeyError.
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
	source, err := options.find(ctx)
	if err != nil {
		return nil, OpenError{err}
	}
	return load(ctx, options, source, &Table{Ring: keymeta.NewRing(nil, options.KMS)})
}

// Newer returns the table at its latest commit, or nil if that is still this one.
// It asks the KMS only for KEKs that are new.
func (t *Table) Newer(ctx context.Context) (*Table, error) {
	source, err := t.find(ctx)
	if err != nil {
		return nil, OpenError{err}
	}
	if source.URI() == t.Source.URI() {
		return nil, nil
	}
	newer, err := load(ctx, t.Options, source, t)
	if err == nil && newer.Meta.UUID != t.Meta.UUID {
		newer.Close()
		return nil, OpenError{fmt.Errorf("%s belongs to another table (UUID %s, not %s): open it anew if that is meant", source.URI(), newer.Meta.UUID, t.Meta.UUID)}
	}
	return newer, err
}

// Close stops the indexing. The stores belong to the Dialer.
func (t *Table) Close() { t.Index.Close() }

// load reuses the KEKs and manifests that previous has read.
func load(ctx context.Context, options Options, source Source, previous *Table) (t *Table, err error) {
	t = &Table{Options: options, Source: source}
	if t.Meta, err = tablemeta.Load(ctx, source.Store, source.Name); err != nil {
		return nil, OpenError{err}
	}
	if err := t.openFolder(ctx); err != nil {
		return nil, OpenError{err}
	}
	keys, statistics := t.Meta.Keys, t.Meta.Statistics
	t.addSnapshots(t.Meta, source.Name)
	if options.History {
		keys, statistics = t.readHistory(ctx)
	}
	if err := t.orderSnapshots(); err != nil {
		return nil, err
	}
	t.Ring = previous.Ring.WithEntries(keys)
	if err := t.checkMasterKey(ctx); err != nil {
		return nil, err
	}
	if t.KeyRecords = previous.KeyRecords; previous.Folder != t.Folder {
		t.KeyRecords = keyrecord.NewSet(t.Folder, t.Ring)
	}
	config := metaindex.Config{Source: t, Roots: t.roots(statistics), Encrypted: t.Meta.Encrypted(), Workers: t.Workers()}
	if previous.Meta != nil && previous.Meta.Location == t.Meta.Location && previous.Folder == t.Folder { // or paths would differ
		config.Previous = previous.Index
	}
	t.Index = metaindex.New(config)
	return t, nil
}

// Workers returns how many of the table's files to read at once.
func (t *Table) Workers() int {
	if t.Folder.Remote() {
		return max(16, runtime.GOMAXPROCS(0))
	}
	return runtime.GOMAXPROCS(0) + 1
}

// find chooses the metadata file. Its store is the folder above the file's own.
func (o Options) find(ctx context.Context) (source Source, err error) {
	location := o.Name
	source.How = "named on the command line"
	if o.Catalog != nil {
		if location, err = o.Catalog(ctx); err != nil {
			return source, err
		}
		location, source.How = store.Canonical(location), "named by the catalog"
		if root, name, mapped := store.Apply(o.Mappings, location); mapped {
			location = store.Join(root, name)
		}
	} else if isFile, err := namesFile(location); err != nil {
		return source, err
	} else if !isFile {
		return o.discover(ctx, location)
	}
	dir, file := store.Split(location)
	folder, dirName := store.Split(dir)
	if strings.HasSuffix(folder, ":/") { // the file lies at the top of a bucket
		folder, dirName = dir, ""
	}
	source.Name = strings.TrimPrefix(dirName+"/"+file, "/")
	source.Store, err = o.Dialer.Open(ctx, cmp.Or(folder, "/"))
	return source, err
}

func namesFile(location string) (bool, error) {
	if store.Scheme(location) != "file" {
		return strings.HasSuffix(location, ".json") || strings.HasSuffix(location, ".json.gz"), nil
	}
	info, err := os.Stat(location)
	if errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("%s does not exist: name a table's folder or metadata file, or add --catalog for a table in a catalog", location)
	}
	return err == nil && !info.IsDir(), err
}

func (o Options) discover(ctx context.Context, location string) (Source, error) {
	folder, err := o.Dialer.Open(ctx, location)
	if err != nil {
		return Source{}, err
	}
	choice, err := tablemeta.Discover(ctx, folder)
	if above, name := store.Split(location); err != nil && name == "metadata" {
		err = fmt.Errorf("%w; if this is the table's metadata folder, name %s", err, above)
	}
	return Source{Store: folder, Name: choice.Name, How: choice.How, Discovered: true}, err
}

// openFolder finds the folder that stands for the table's recorded location.
func (t *Table) openFolder(ctx context.Context) (err error) {
	folder, recorded := t.Source.Store.URI(""), store.Canonical(t.Meta.Location)
	if root, name, mapped := store.Apply(t.Mappings, recorded); mapped && recorded != "" {
		if store.Climbs(name) {
			return fmt.Errorf(`%s: its location %s climbs out of the --map with "..": map the whole location`, t.Source.URI(), recorded)
		}
		t.Folder, err = t.Dialer.OpenBeneath(ctx, root, strings.TrimRight(name, "/"))
		if err != nil {
			return fmt.Errorf("--map puts the table's folder at %s: %w", store.Join(root, name), err)
		}
		folder = t.Folder.URI("")
	} else {
		t.Folder = t.Source.Store
	}
	t.locator, err = store.NewLocator(ctx, t.Dialer, recorded, folder, t.Mappings)
	return err
}

func (t *Table) addSnapshots(meta *tablemeta.Metadata, name string) {
	for _, snapshot := range meta.Snapshots {
		t.Snapshots = append(t.Snapshots, Snapshot{snapshot, meta != t.Meta, name})
	}
}

// orderSnapshots sorts them as the Snapshots field says, and applies Options.Snapshot.
func (t *Table) orderSnapshots() error {
	rank := func(s Snapshot) int {
		switch {
		case s.Expired:
			return 2
		case s.ID == t.Meta.CurrentSnapshotID:
			return 0
		}
		return 1
	}
	slices.Reverse(t.Snapshots) // version 1 has no sequence numbers, and commits can share a millisecond
	slices.SortStableFunc(t.Snapshots, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.SequenceNumber, a.SequenceNumber), cmp.Compare(b.TimestampMS, a.TimestampMS))
	})
	if t.Snapshot == "" {
		return nil
	}
	id := t.Snapshot
	if ref, found := t.Meta.Refs[id]; found {
		id = fmt.Sprint(ref.SnapshotID)
	}
	for _, snapshot := range t.Snapshots {
		if fmt.Sprint(snapshot.ID) == id {
			t.Snapshots = []Snapshot{snapshot}
			return nil
		}
	}
	return fmt.Errorf("the table has no snapshot or ref %q (its refs: %s): `icefs log` lists its snapshots, and --history adds the expired",
		t.Snapshot, cmp.Or(strings.Join(slices.Sorted(maps.Keys(t.Meta.Refs)), ", "), "none"))
}

func (t *Table) roots(statistics []tablemeta.Statistics) (roots []metaindex.File) {
	needed := map[int64]bool{}
	for _, s := range t.Snapshots {
		needed[s.ID] = !s.Expired || t.Snapshot != ""
		if s.ManifestList != "" {
			roots = append(roots, metaindex.File{Location: s.ManifestList, Kind: metaindex.ManifestList, KeyRef: s.Key, Needed: needed[s.ID]})
			continue
		}
		for _, manifest := range s.Manifests {
			roots = append(roots, metaindex.File{Location: manifest, Kind: metaindex.Manifest, Needed: needed[s.ID]})
		}
	}
	for _, s := range statistics {
		if t.Snapshot == "" || needed[s.SnapshotID] {
			roots = append(roots, metaindex.File{
				Location: s.Path, Kind: metaindex.Statistics, Size: s.Size, KeyRef: s.Key,
				IsParquet: strings.HasSuffix(s.Path, ".parquet"), Needed: needed[s.SnapshotID],
			})
		}
	}
	return roots
}

// checkMasterKey unwraps the newest snapshot's KEK that is still recorded, so
// that a wrong key fails once, here, and not at each file. If the master key
// opens another KEK it is the right one, and the table is only damaged.
func (t *Table) checkMasterKey(ctx context.Context) error {
	const maxTries = 3
	var refusal *keymeta.MasterKeyError
	tried := map[string]bool{}
	for _, snapshot := range t.Snapshots {
		chain := t.Ring.Chain(snapshot.Key)
		if len(chain) < 2 || tried[chain[0].KeyID] || refusal != nil && chain[0].EncryptedByID != refusal.MasterKeyID {
			continue
		}
		tried[chain[0].KeyID] = true
		_, err := t.Ring.Unwrap(ctx, snapshot.Key)
		failure, refused := errors.AsType[*keymeta.MasterKeyError](err)
		if !refused {
			if err == nil || refusal == nil {
				return ctx.Err()
			}
			continue
		}
		refusal = cmp.Or(refusal, failure)
		if !errors.Is(err, encryption.ErrAuthenticationFailed) || len(tried) == maxTries {
			break
		}
	}
	if refusal != nil {
		return refusal
	}
	return nil
}

// KeyLength returns the length of the keys that the table's writers make.
func (t *Table) KeyLength() (int, error) {
	const property = "encryption.data-key-length"
	switch text := cmp.Or(t.Meta.Properties[property], "16"); text {
	case "16", "24", "32":
		return strconv.Atoi(text)
	default:
		return 0, fmt.Errorf("the table's %s is %q: set it to 16, 24 or 32", property, text)
	}
}
