package icefs

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/metrics"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/internal/tree"
)

const defaultCacheSize = 64 << 20

// A connection holds what the tables that are opened with the same options share.
type connection struct {
	Options
	mappings []store.Mapping
	accepted []fault.DoubtKind
	dialer   *store.Dialer
	catalog  *catalog.Catalog // nil if there is none
	shared   tree.Options
	recent   *table.Recent
}

// connect checks the options, and prepares the clients that they name. It makes no request.
func connect(ctx context.Context, options Options) (c *connection, err error) {
	if err := store.CheckLocation(options.Location); err != nil {
		return nil, err
	}
	c = &connection{Options: options, dialer: stores.NewDialer(options.Properties), recent: table.NewRecent()}
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.dialer.Log = c.Log
	for _, mapping := range c.Mappings {
		c.mappings = append(c.mappings, store.NewMapping(mapping.Recorded, mapping.Actual))
	}
	for _, name := range c.Accept {
		kind := fault.DoubtKind(strings.ToLower(strings.TrimSpace(name)))
		if kind != fault.NewerMetadata && kind != fault.PlaintextSnapshot {
			return nil, fault.Usagef("--accept takes %s or %s, not %q", fault.NewerMetadata, fault.PlaintextSnapshot, name)
		}
		c.accepted = append(c.accepted, kind)
	}
	if c.Catalog != "" {
		if c.catalog, err = catalog.New(c.Catalog, c.Properties); err != nil {
			return nil, fault.UsageError{Err: err}
		}
	}
	if own, isOwn := c.KMS.(table.OwnKeys); isOwn {
		c.KMS = own.KeyManagementClient // it was made from KeyFile
	} else if c.KMS != nil {
		c.KeyFile = ""
	} else if c.KMS, err = table.OpenKeySource(ctx, c.KeyFile, c.Properties); err != nil {
		return nil, err
	}
	blocks := cache.New(max(cmp.Or(c.CacheSize, defaultCacheSize), 0))
	memory.Exempt(func() int64 { return blocks.Stats().Bytes })
	c.shared = tree.Options{Cache: blocks, Metrics: metrics.New(), Location: c.Location, ShowKeys: c.ShowKeys}
	c.watch(c.shared.Metrics, blocks)
	return c, nil
}

func (c *connection) watch(set *metrics.Set, blocks *cache.Cache) {
	set.Gauge("icefs_cache_bytes", "Decrypted bytes in the cache.", func() int64 { return blocks.Stats().Bytes })
	set.Gauge("icefs_cache_max_bytes", "The cache's size.", func() int64 { return blocks.Stats().MaxBytes })
	set.Counter("icefs_cache_hits_total", "Reads of a block that was cached.", func() int64 { return blocks.Stats().Hits })
	set.Counter("icefs_cache_loads_total", "Blocks read into the cache.", func() int64 { return blocks.Stats().Loads })
	set.WatchStores(c.dialer.Counts)
	if c.KMS != nil {
		c.KMS = set.WatchKMS(c.KMS)
	}
}

func (c *connection) tableOptions(name string, inCatalog *catalog.Table) table.Options {
	return table.Options{
		Name: name, Catalog: inCatalog, Mappings: c.mappings, Recent: c.recent, KMS: c.KMS, OwnKeys: c.KeyFile != "", KeyID: c.KeyID,
		History: c.History, Snapshot: c.Snapshot, AsOf: c.AsOf, Accept: c.accepted, Log: c.Log,
		KeyOptional: c.KeyOptional, OpenMismatched: c.AllowMismatch, AllowDamage: c.AllowDamage,
	}
}

// openVersion gives a table stores of its own, so that the credentials that a catalog vends for it reach no other.
func (c *connection) openVersion(ctx context.Context, options table.Options) (*table.Table, error) {
	var vended store.Vended
	if options.Catalog != nil {
		vended = options.Catalog.Vended
	}
	options.Dialer = c.dialer.ForTable(vended)
	opened, err := table.Open(ctx, options)
	if err != nil {
		_ = options.Dialer.Close()
	}
	return opened, err
}

// recordRefresh shows a refresh's outcome in status.json and the metrics, and returns it.
func (c *connection) recordRefresh(ctx context.Context, err error) error {
	if ctx.Err() == nil && c.shared.Metrics.Refreshes.Record(err) {
		c.Log.Info("refreshing works again")
	}
	return err
}
