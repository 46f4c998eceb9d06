package icefs

import (
	"context"
	"io/fs"
	"time"

	"icefs/internal/base/vfs"
	"icefs/internal/base/wording"
	"icefs/internal/connect"
)

// A Warehouse is many tables, which share one cache and one set of
// connections. It is safe for concurrent use.
type Warehouse struct{ tree *connect.Warehouse }

// OpenWarehouse finds the tables at any depth in a folder or under a prefix. With
// Options.Catalog, name is a namespace, or "*" for all. It opens none of them.
func OpenWarehouse(ctx context.Context, name string, options Options) (*Warehouse, error) {
	settings, err := options.parse()
	if err != nil {
		return nil, err
	}
	opened, err := connect.OpenWarehouse(ctx, name, settings)
	if err != nil {
		return nil, reword(err)
	}
	return &Warehouse{opened}, nil
}

// FS returns what a mount of the warehouse shows: a folder for each table, as
// its Table.FS has it. A table is opened at its first use, and closed when it is idle.
func (w *Warehouse) FS() fs.FS { return vfs.NewFS(w.tree, wording.Program) }

// Each searches for the tables anew, and calls visit for each in the order of their
// paths: with the open table, which it then closes, or with why that cannot be opened.
// It stops at visit's first error.
func (w *Warehouse) Each(ctx context.Context, visit func(path string, t *Table, err error) error) error {
	return reword(w.tree.Each(ctx, func(path string, opened *connect.Tree, err error) error {
		if err != nil {
			return visit(path, nil, reword(err))
		}
		return visit(path, &Table{opened}, nil)
	}))
}

// Refresh finds new and dropped tables, and shows each table's latest commit.
// A table that fails stays as it was, and holds up no other.
func (w *Warehouse) Refresh(ctx context.Context) error { return reword(w.tree.Refresh(ctx)) }

// Follow refreshes the warehouse at an interval until ctx ends, and logs the failures.
func (w *Warehouse) Follow(ctx context.Context, interval time.Duration) { w.tree.Follow(ctx, interval) }

// Close is as Table.Close, for every table.
func (w *Warehouse) Close() error { return reword(w.tree.Close()) }
