// Package icefs opens an encrypted Apache Iceberg table and shows its files
// decrypted: as an fs.FS, to iceberg-go, or through package fusefs as a mount.
//
// It never returns wrong bytes, changes nothing unless asked to, and opens what
// it can of a damaged table.
package icefs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/catalog"
	"icefs/internal/tree"
)

// A Table is an open table. It shows one commit until it is refreshed, and is safe for concurrent use.
type Table struct {
	connection *connection
	tree       *tree.Tree
	// inWarehouse says that the connection and its cache are shared.
	inWarehouse bool
}

// Open reads a table's metadata and checks that the master key fits. name is
// the table's folder or one of its metadata files, on a disk or in an object
// store; or namespace.table, with Options.Catalog. ctx bounds only the opening.
//
// A master key that does not fit gives a *keymeta.MasterKeyError.
func Open(ctx context.Context, name string, options Options) (*Table, error) {
	if options.Catalog != "" { // before the properties, since a folder with --catalog is the likelier mistake
		if err := catalog.CheckName(options.Catalog, name); err != nil {
			return nil, fault.UsageError{Err: err}
		}
	}
	c, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	var inCatalog *catalog.Table
	if c.catalog != nil {
		if inCatalog, err = c.catalog.Table(name); err != nil {
			return nil, fault.UsageError{Err: err}
		}
	}
	opened, err := c.openVersion(ctx, c.tableOptions(name, inCatalog))
	if err != nil {
		return nil, err
	}
	if opened.Source().Discovered {
		c.Log.Info(fmt.Sprintf("using %s (%s)", opened.Source().Name, opened.Source().How))
	}
	t := &Table{connection: c, tree: tree.New(opened, c.shared)}
	if c.Writable {
		if err := t.tree.EnableWriting(ctx); err != nil {
			return nil, errors.Join(err, t.Close())
		}
	}
	return t, nil
}

// FS returns what a mount of the table shows: its folder with every file
// decrypted, and the unlisted folder ".icefs". Files are also io.ReaderAt and io.Seeker.
func (t *Table) FS() fs.FS { return vfs.NewFS(t.tree) }

// Refresh shows the table's latest commit, and reports whether that is a new
// one. If it fails, the table stays as it was. Open files keep reading.
func (t *Table) Refresh(ctx context.Context) (changed bool, err error) {
	changed, err = t.tree.Refresh(ctx)
	return changed, t.connection.recordRefresh(ctx, err)
}

// Follow refreshes the table at an interval until ctx ends, and logs the failures.
func (t *Table) Follow(ctx context.Context, interval time.Duration) {
	every(ctx, interval, func() {
		if _, err := t.Refresh(ctx); err != nil && ctx.Err() == nil {
			t.connection.Log.Warn("cannot refresh, so still showing", "metadata", t.tree.Table().Source().URI(), "error", err)
		}
	})
}

func every(ctx context.Context, pause time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
			do()
		}
	}
}

// Close releases the table and lets go of its plaintext. Later reads fail, also those of open files. Unmount
// it first: Close then waits until the files written through the mount are stored, and returns why any could not be.
func (t *Table) Close() error {
	err := t.tree.Close()
	if t.inWarehouse {
		t.tree.ForgetPlaintext()
	} else {
		t.connection.shared.Cache.Close()
	}
	return err
}
