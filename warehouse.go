package icefs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/base/vfs"
	"icefs/internal/inspect/info"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/internal/tree/warehouse"
)

// A Warehouse is many tables, which share one cache and one set of
// connections. It is safe for concurrent use.
type Warehouse struct {
	connection *connection
	search     warehouse.Search
	tree       *warehouse.Warehouse
}

// OpenWarehouse finds the tables at any depth in a folder or under a prefix. With
// Options.Catalog, name is a namespace, or "*" for all. It opens none of them.
func OpenWarehouse(ctx context.Context, name string, options Options) (_ *Warehouse, err error) {
	if options.Snapshot != "" || options.AsOf != nil {
		return nil, fault.Usagef("--snapshot and --as-of choose within one table: leave out -r")
	}
	c, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	w := &Warehouse{connection: c}
	settings := warehouse.Options{
		Shared: c.shared, Name: name, Catalog: c.Catalog, Open: w.openTree, Describe: w.describeTables, Dialer: c.dialer, Writable: c.Writable, Log: c.Log,
	}
	if c.catalog != nil {
		w.search = warehouse.InCatalog(c.catalog, name)
	} else {
		settings.Name = store.Absolute(name)
		if settings.Folder, err = c.dialer.Open(ctx, settings.Name); err != nil {
			return nil, table.NewOpenError(err)
		}
		w.search = warehouse.InFolder(settings.Folder)
	}
	settings.Search = w.search
	if w.tree, err = warehouse.New(ctx, settings); err != nil {
		return nil, table.NewOpenError(errors.Join(err, c.dialer.Close()))
	}
	return w, nil
}

// FS returns what a mount of the warehouse shows: a folder for each table, as
// its Table.FS has it. A table is opened at its first use, and closed when it is idle.
func (w *Warehouse) FS() fs.FS { return vfs.NewFS(w.tree) }

// Each searches for the tables anew, and calls visit for each in the order of their
// paths: with the open table, which it then closes, or with why that cannot be opened.
// It stops at visit's first error.
func (w *Warehouse) Each(ctx context.Context, visit func(path string, t *Table, err error) error) error {
	return each(ctx, w, func(entry warehouse.Entry) (*Table, error) {
		files, err := w.openTree(ctx, entry, nil, "")
		return &Table{connection: w.connection, tree: files, inWarehouse: true}, err
	}, func(path string, t *Table, err error) error {
		if err != nil {
			return visit(path, nil, err)
		}
		return errors.Join(visit(path, t, nil), t.Close())
	}, func(t *Table) { _ = t.Close() })
}

// describeTables writes .icefs/tables.jsonl. It opens each table anew, since one that has no key can still be described.
func (w *Warehouse) describeTables(ctx context.Context, dst io.Writer) error {
	encoder := text.NewJSONEncoder(dst)
	return each(ctx, w, func(entry warehouse.Entry) (*info.Report, error) {
		options := w.tableOptions(entry)
		options.KeyOptional, options.OpenMismatched = true, true
		t, err := w.openVersion(ctx, entry, options)
		if err != nil {
			return nil, err
		}
		defer func() { _ = t.Options().Dialer.Close() }()
		defer t.Close()
		return info.Describe(ctx, entry.Path, t), nil
	}, func(path string, report *info.Report, err error) error {
		if err != nil {
			report = info.Failed(path, err)
		}
		return encoder.Encode(report)
	}, func(*info.Report) {})
}

// each works on several tables at once, and hands the results to use in order, or after a failure to discard.
func each[T any](ctx context.Context, w *Warehouse, work func(warehouse.Entry) (T, error), use func(string, T, error) error, discard func(T)) error {
	const ahead = 8
	entries, failure := w.search.All(ctx)
	if failure != nil {
		return table.NewOpenError(failure)
	}
	unlessFailed := func(yield func(warehouse.Entry) bool) {
		for _, entry := range entries {
			if failure != nil || !yield(entry) {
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

func (w *Warehouse) tableOptions(entry warehouse.Entry) table.Options {
	options := w.connection.tableOptions(entry.Location, entry.Catalog)
	options.Log = options.Log.With("table", entry.Path)
	return options
}

func (w *Warehouse) openVersion(ctx context.Context, entry warehouse.Entry, options table.Options) (*table.Table, error) {
	if entry.Err != nil {
		return nil, entry.Err
	}
	return w.connection.openVersion(ctx, options)
}

// openTree leaves a table read-only if it cannot take files, as a plain one cannot. location is "" outside a mount.
func (w *Warehouse) openTree(ctx context.Context, entry warehouse.Entry, shown *table.Source, location string) (*tree.Tree, error) {
	c, options := w.connection, w.tableOptions(entry)
	options.Pinned = shown
	opened, err := w.openVersion(ctx, entry, options)
	if shown != nil && fault.Of(err) == fault.Missing { // a commit has deleted that metadata file
		return w.openTree(ctx, entry, nil, location)
	} else if err != nil {
		return nil, err
	}
	settings := c.shared
	settings.Location = location
	files := tree.New(opened, settings)
	if location != "" && shown == nil {
		opened.WarnOfPlaintextSnapshots()
	}
	if c.Writable && location != "" {
		if err := files.EnableWriting(ctx); err != nil {
			opened.Log().Warn("this table is read-only", "error", err)
		}
	}
	return files, nil
}

// Refresh finds new and dropped tables, and shows each table's latest commit.
// A table that fails stays as it was, and holds up no other.
func (w *Warehouse) Refresh(ctx context.Context) error {
	return w.connection.recordRefresh(ctx, w.tree.Refresh(ctx))
}

// Follow refreshes the warehouse at an interval until ctx ends, and logs the failures.
func (w *Warehouse) Follow(ctx context.Context, interval time.Duration) {
	every(ctx, interval, func() {
		if err := w.Refresh(ctx); err != nil && ctx.Err() == nil {
			w.connection.Log.Warn("cannot refresh", "error", err)
		}
	})
}

// Close is as Table.Close, for every table.
func (w *Warehouse) Close() error {
	defer w.connection.shared.Cache.Close()
	return errors.Join(w.tree.Close(), w.connection.dialer.Close())
}
