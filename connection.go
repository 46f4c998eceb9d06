package icefs

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
)

const defaultCacheSize = 64 << 20

// A connection holds what the tables that are opened with the same options share.
type connection struct {
	Options
	mappings []store.Mapping
	cache    *cache.Cache
	dialer   *store.Dialer
}

// connect checks the options, and prepares the clients that they name. It makes no request.
func connect(ctx context.Context, options Options) (c *connection, err error) {
	c = &connection{Options: options, cache: cache.New(max(cmp.Or(options.CacheSize, defaultCacheSize), 0))}
	memory.Exempt(func() int64 { return c.cache.Stats().Bytes })
	c.dialer = stores.NewDialer(c.Properties)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	for _, mapping := range c.Mappings {
		c.mappings = append(c.mappings, store.NewMapping(mapping.Recorded, mapping.Actual))
	}
	if err := store.CheckLocation(c.Location); err != nil {
		return nil, err
	}
	if c.KMS == nil {
		c.KMS, err = table.OpenKeySource(ctx, c.KeyFile, c.Properties)
	} else {
		c.KeyFile = ""
	}
	return c, err
}

func (c *connection) open(ctx context.Context, name string) (_ *Table, err error) {
	options := table.Options{
		Name: name, Mappings: c.mappings, KMS: c.KMS, OwnKeys: c.KeyFile != "", KeyID: c.KeyID,
		History: c.History, Snapshot: c.Snapshot, AsOf: c.AsOf, Log: c.Log,
		KeyOptional: c.KeyOptional, OpenMismatched: c.AllowMismatch, AllowDamage: c.AllowDamage,
	}
	var vended store.Vended
	if c.Catalog != "" {
		if options.Catalog, err = catalog.Open(ctx, c.Catalog, name, c.Properties); err != nil {
			return nil, fault.UsageError{Err: err}
		}
		vended = options.Catalog.Vended
	}
	options.Dialer = c.dialer.ForTable(vended)
	defer func() {
		if err != nil {
			_ = options.Dialer.Close()
		}
	}()
	opened, err := table.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	if opened.Source.Discovered {
		c.Log.Info(fmt.Sprintf("using %s (%s)", opened.Source.Name, opened.Source.How))
	}
	return c.newTable(ctx, opened)
}
