package connect

import (
	"context"
	"errors"
	"io"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/inspect/info"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/internal/tree/warehouse"
)

// A Warehouse is Tables as a mount shows them.
type Warehouse struct {
	*warehouse.Warehouse
	tables *Tables
}

// OpenWarehouse finds tables as FindTables does, and opens each at its first use.
func OpenWarehouse(ctx context.Context, name string, options Options) (*Warehouse, error) {
	ts, err := FindTables(ctx, name, options)
	if err != nil {
		return nil, err
	}
	shown, err := warehouse.New(ctx, warehouse.Options{
		Shared: ts.shared, Name: ts.name, Catalog: options.CatalogKind, Folder: ts.folder, Search: ts.search, Discover: ts.discover,
		Open: ts.openTree, Describe: ts.writeReports, Dialer: ts.dialer, Writable: options.Writable, Log: ts.options.Log,
	})
	if err != nil {
		return nil, table.NewOpenError(errors.Join(err, ts.Close()))
	}
	return &Warehouse{shown, ts}, nil
}

// writeReports writes .icefs/tables.jsonl.
func (ts *Tables) writeReports(ctx context.Context, dst io.Writer) error {
	encoder := text.NewJSONEncoder(dst)
	return ts.Describe(ctx, func(report *info.Report) error { return encoder.Encode(report) })
}

// openTree leaves a table read-only if it cannot take files, as a plain one cannot.
func (ts *Tables) openTree(ctx context.Context, entry warehouse.Entry, shown *table.Source, location string) (*tree.Tree, error) {
	options := ts.options.Options
	options.Pinned = shown
	opened, err := ts.openEntry(ctx, entry, options)
	if shown != nil && fault.Of(err) == fault.Missing { // a commit has deleted that metadata file
		return ts.openTree(ctx, entry, nil, location)
	} else if err != nil {
		return nil, err
	}
	settings := ts.shared
	settings.Location = location
	files := tree.New(opened, settings)
	if shown == nil {
		opened.WarnOfPlaintextSnapshots()
	}
	if ts.options.Writable {
		if err := files.EnableWriting(ctx); err != nil {
			opened.Log().Warn("this table is read-only", "error", err)
		}
	}
	return files, nil
}

// Each is Tables.Each with a tree for each table, apart from the one that the warehouse shows.
func (w *Warehouse) Each(ctx context.Context, visit func(path string, t *Tree, err error) error) error {
	settings := w.tables.shared
	settings.Location = ""
	return w.tables.Each(ctx, func(path string, t *table.Table, err error) error {
		if err != nil {
			return visit(path, nil, err)
		}
		files := &Tree{Tree: tree.New(t, settings), connection: w.tables.connection, inWarehouse: true}
		return errors.Join(visit(path, files, nil), files.Close())
	})
}

// Refresh finds new and dropped tables, and shows each table's latest commit.
func (w *Warehouse) Refresh(ctx context.Context) error {
	return w.tables.recordRefresh(ctx, w.Warehouse.Refresh(ctx))
}

// Follow refreshes the warehouse at an interval until ctx ends, and logs the failures.
func (w *Warehouse) Follow(ctx context.Context, interval time.Duration) {
	task.Every(ctx, interval, func() {
		if err := w.Refresh(ctx); err != nil && ctx.Err() == nil {
			w.tables.options.Log.Warn("cannot refresh", "error", err)
		}
	})
}

// Close closes every table, and lets go of their plaintext.
func (w *Warehouse) Close() error { return errors.Join(w.Warehouse.Close(), w.tables.Close()) }
