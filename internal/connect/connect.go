// Package connect turns a user's options into open tables, for the command and for package icefs.
// It gives a bare table, a table with its tree, or either for all of a warehouse.
package connect

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/encryption"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/metrics"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/internal/tree/warehouse"
	"icefs/kms"
)

// defaultCacheSize is what a CacheSize of 0 stands for.
const defaultCacheSize = 64 << 20

// Options say how to reach tables. icefs.Options describes the fields.
type Options struct {
	// Every table is opened with these, and with its own Name, Catalog and Dialer.
	table.Options
	// KeyFiles are used only if KMS is nil.
	KeyFiles    []string
	Properties  map[string]string
	CatalogKind string

	// The rest is for trees.
	Location           string
	ShowKeys, Writable bool
	CacheSize          int64
}

// CreatesTables reports whether files can be written for a table that does not exist yet.
func (o Options) CreatesTables() bool { return o.Writable && o.KeyID != "" }

// ParseDoubts checks the names of the doubts that a user accepts.
func ParseDoubts(names []string) (kinds []fault.DoubtKind, err error) {
	for _, name := range names {
		kind := fault.DoubtKind(strings.ToLower(strings.TrimSpace(name)))
		if kind != fault.NewerMetadata && kind != fault.PlaintextSnapshot {
			return nil, fault.Usagef("--accept takes %s or %s, not %q", fault.NewerMetadata, fault.PlaintextSnapshot, name)
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

// NamedFiles leaves out empty names, such as an unset variable gives.
func NamedFiles(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" })
}

// KeySource opens key files, or else the KMS that the properties name. It returns nil if there is neither.
func KeySource(ctx context.Context, keyFiles []string, properties map[string]string) (encryption.KeyManagementClient, error) {
	if len(keyFiles) > 0 {
		client, err := kms.OpenKeyFile(keyFiles[0], keyFiles[1:]...)
		if err != nil {
			return nil, fault.KeySourceError{Err: fmt.Errorf("--key-file: %w", err)}
		}
		return client, nil
	}
	client, err := kms.Open(ctx, properties)
	if err != nil {
		return nil, fault.KeySourceError{Err: err}
	}
	return client, nil
}

// A connection holds what the tables that are opened with the same options share.
type connection struct {
	options Options
	dialer  *store.Dialer
	catalog *catalog.Catalog // nil if there is none
	shared  tree.Options
}

// newConnection checks the options, and prepares the clients that they name. It makes no request.
func newConnection(ctx context.Context, options Options) (*connection, error) {
	err := store.CheckLocation(options.Location)
	if err != nil {
		return nil, err
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Recent = table.NewRecent()
	c := &connection{options: options, dialer: stores.NewDialer(options.Properties)}
	c.dialer.Log = options.Log
	if options.CatalogKind != "" {
		c.catalog, err = catalog.New(options.CatalogKind, options.Properties)
		if err != nil {
			return nil, fault.UsageError{Err: err}
		}
	}
	if options.KMS == nil {
		c.options.OwnKeys = len(options.KeyFiles) > 0
		c.options.KMS, err = KeySource(ctx, options.KeyFiles, options.Properties)
		if err != nil {
			return nil, err
		}
	}
	blocks := cache.New(max(cmp.Or(options.CacheSize, defaultCacheSize), 0))
	memory.Exempt(func() int64 { return blocks.Stats().Bytes })
	c.shared = tree.Options{Cache: blocks, Metrics: metrics.New(), Location: options.Location, ShowKeys: options.ShowKeys}
	c.watch(c.shared.Metrics, blocks)
	return c, nil
}

func (c *connection) watch(set *metrics.Set, blocks *cache.Cache) {
	set.Gauge("icefs_cache_bytes", "Decrypted bytes in the cache.", func() int64 { return blocks.Stats().Bytes })
	set.Gauge("icefs_cache_max_bytes", "The cache's size.", func() int64 { return blocks.Stats().MaxBytes })
	set.Counter("icefs_cache_hits_total", "Reads of a block that was cached.", func() int64 { return blocks.Stats().Hits })
	set.Counter("icefs_cache_loads_total", "Blocks read into the cache.", func() int64 { return blocks.Stats().Loads })
	set.WatchStores(c.dialer.Counts)
	if c.options.KMS != nil {
		c.options.KMS = set.WatchKMS(c.options.KMS)
	}
}

// dialerFor gives a table stores of its own, so that the credentials that a catalog vends for it reach no other.
func (c *connection) dialerFor(options table.Options) *store.Dialer {
	var vended store.Vended
	if options.Catalog != nil {
		vended = options.Catalog.Vended
	}
	return c.dialer.ForTable(vended)
}

func (c *connection) open(ctx context.Context, options table.Options) (*table.Table, error) {
	options.Dialer = c.dialerFor(options)
	opened, err := table.Open(ctx, options)
	if err != nil {
		_ = options.Dialer.Close()
	}
	return opened, err
}

func closeWithStores(t *table.Table) error {
	t.Close()
	return t.Options().Dialer.Close()
}

// Table opens one version of a table: a folder, a metadata file, or a name in the catalog.
func Table(ctx context.Context, name string, options Options) (*table.Table, error) {
	_, opened, err := openAlone(ctx, name, options)
	return opened, err
}

// Place returns the options for a table that may not exist yet, and makes no request. The caller closes their Dialer.
func Place(ctx context.Context, name string, options Options) (table.Options, error) {
	c, own, err := locate(ctx, name, options)
	if err == nil {
		own.Dialer = c.dialerFor(own)
	}
	return own, err
}

func locate(ctx context.Context, name string, options Options) (c *connection, own table.Options, err error) {
	identifier, isPath := warehouse.IdentifierAt(name)
	if options.CatalogKind != "" && !isPath { // before the properties, since a folder with a catalog is the likelier mistake
		if err := catalog.CheckName(options.CatalogKind, name); err != nil {
			return nil, own, fault.UsageError{Err: err}
		}
	}
	c, err = newConnection(ctx, options)
	if err != nil {
		return nil, own, err
	}
	own = c.options.Options
	own.Name = name
	own.ToWrite = own.ToWrite || options.Writable
	switch {
	case c.catalog != nil && isPath:
		own.Catalog, err = c.catalog.TableAt(identifier)
	case c.catalog != nil:
		own.Catalog, err = c.catalog.Table(name)
	}
	if err != nil {
		return nil, own, fault.UsageError{Err: err}
	}
	return c, own, nil
}

func openAlone(ctx context.Context, name string, options Options) (*connection, *table.Table, error) {
	c, own, err := locate(ctx, name, options)
	if err != nil {
		return nil, nil, err
	}
	opened, err := c.open(ctx, own)
	if err != nil {
		return nil, nil, err
	}
	if source := opened.Source(); source.Discovered {
		own.Log.Info(fmt.Sprintf("using %s (%s)", source.Name, source.How))
	}
	return c, opened, nil
}
