package connect

import (
	"context"
	"errors"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/inspect/info"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree/warehouse"
)

// Tables are all those at any depth in a folder, or in a namespace of a catalog.
type Tables struct {
	*connection
	name   string
	folder store.Store // nil with a catalog
	search warehouse.Search
}

// FindTables prepares the search for a warehouse's tables. With a catalog, name is a namespace, or "*" for all.
func FindTables(ctx context.Context, name string, options Options) (*Tables, error) {
	if options.Snapshot != "" || options.AsOf != nil {
		return nil, fault.Usagef("--snapshot and --as-of choose within one table: leave out -r")
	}
	c, err := newConnection(ctx, options)
	if err != nil {
		return nil, err
	}
	if c.catalog != nil {
		return &Tables{connection: c, name: name, search: warehouse.InCatalog(c.catalog, name)}, nil
	}
	name = store.Absolute(name)
	folder, err := c.dialer.Open(ctx, name)
	if err != nil {
		return nil, table.NewOpenError(err)
	}
	ts := &Tables{connection: c, name: name, folder: folder}
	ts.search = func(ctx context.Context, found func(warehouse.Entry)) error {
		return warehouse.InFolder(folder)(ctx, ts.keepingStaged(found))
	}
	return ts, nil
}

// Close closes the stores that the search uses.
func (ts *Tables) Close() error {
	defer ts.shared.Cache.Close()
	return ts.dialer.Close()
}

// Each searches for the tables, and calls visit for each in the order of their paths: with the
// open table, which it then closes, or with why that cannot be opened. It stops at visit's first error.
func (ts *Tables) Each(ctx context.Context, visit func(path string, t *table.Table, err error) error) error {
	open := func(entry warehouse.Entry) (*table.Table, error) { return ts.openEntry(ctx, entry, ts.options.Options) }
	use := func(path string, t *table.Table, err error) error {
		if err != nil {
			return visit(path, nil, err)
		}
		return errors.Join(visit(path, t, nil), closeWithStores(t))
	}
	return each(ctx, ts.search, open, use, func(t *table.Table) { _ = closeWithStores(t) })
}

// Describe is Each for reports. A table that has no key, or that its catalog disowns, can still be described.
func (ts *Tables) Describe(ctx context.Context, visit func(*info.Report) error) error {
	options := ts.options.Options
	options.KeyOptional = true
	options.OpenMismatched = true
	describe := func(entry warehouse.Entry) (*info.Report, error) {
		t, err := ts.openEntry(ctx, entry, options)
		if err != nil {
			return nil, err
		}
		defer func() { _ = closeWithStores(t) }()
		return info.Describe(ctx, entry.Path, t), nil
	}
	use := func(path string, report *info.Report, err error) error {
		if err != nil {
			report = info.Failed(path, err)
		}
		report.Name = path
		if ts.folder != nil {
			report.Name = store.Join(ts.name, path)
		}
		return visit(report)
	}
	return each(ctx, ts.search, describe, use, func(*info.Report) {})
}

func (ts *Tables) optionsFor(entry warehouse.Entry, options table.Options) table.Options {
	options.Name = entry.Location
	options.Catalog = entry.Catalog
	options.Log = options.Log.With("table", entry.Path)
	return options
}

func (ts *Tables) openEntry(ctx context.Context, entry warehouse.Entry, options table.Options) (*table.Table, error) {
	if entry.Err != nil {
		return nil, entry.Err
	}
	options = ts.optionsFor(entry, options)
	opened, err := ts.open(ctx, options)
	if !entry.Staged || !table.IsAbsent(err) {
		return opened, err
	}
	options.Dialer = ts.dialerFor(options)
	opened, err = table.OpenStaged(ctx, options, entry.Location)
	if err == nil {
		return opened, nil
	}
	_ = options.Dialer.Close()
	if created, absent := ts.open(ctx, options); absent == nil { // it has come since
		return created, nil
	}
	return nil, err
}

// each works on several tables at once, and hands the results to use in order, or after a failure to discard.
func each[T any](ctx context.Context, search warehouse.Search, work func(warehouse.Entry) (T, error), use func(string, T, error) error, discard func(T)) error {
	const ahead = 8
	entries, failure := search.All(ctx)
	if failure != nil {
		return table.NewOpenError(failure)
	}
	unlessFailed := func(yield func(warehouse.Entry) bool) {
		for _, entry := range entries {
			if failure != nil || !entry.Staged && !yield(entry) {
				return
			}
		}
	}
	_ = task.Ordered(unlessFailed, ahead, work, func(entry warehouse.Entry, result T, err error) error {
		if failure == nil {
			failure = ctx.Err()
		}
		if failure == nil {
			failure = use(entry.Path, result, err)
		} else if err == nil {
			discard(result)
		}
		return nil
	})
	return failure
}
