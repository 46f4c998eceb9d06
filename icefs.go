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

	"icefs/internal/base/task"
	"icefs/internal/base/vfs"
	"icefs/internal/table"
	"icefs/internal/tree"
)

// A Table is an open table. It shows one commit until it is refreshed, and is safe for concurrent use.
type Table struct{ tree *tree.Tree }

// Open reads a table's metadata and checks that the master key fits. name is
// the table's folder or one of its metadata files, on a disk or in an object
// store; or namespace.table, with Options.Catalog. ctx bounds only the opening.
//
// A master key that does not fit gives a *keymeta.MasterKeyError.
func Open(ctx context.Context, name string, options Options) (*Table, error) {
	c, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	return c.open(ctx, name)
}

// FS returns what a mount of the table shows: its folder with every file
// decrypted, and the unlisted folder ".icefs". Files are also io.ReaderAt and io.Seeker.
func (t *Table) FS() fs.FS { return vfs.NewFS(t.tree) }

// Refresh shows the table's latest commit, and reports whether that is a new
// one. If it fails, the table stays as it was. Open files keep reading.
func (t *Table) Refresh(ctx context.Context) (changed bool, err error) {
	if changed, err = t.tree.Refresh(ctx); changed {
		current := t.tree.Table()
		current.Log.Info("now showing", "metadata", current.Source.URI())
		current.WarnOfPlaintextSnapshots()
	}
	return changed, err
}

// Follow refreshes the table at an interval until ctx ends, and logs the failures.
func (t *Table) Follow(ctx context.Context, interval time.Duration) {
	every(ctx, interval, func() { t.refreshAndLog(ctx) })
}

func (t *Table) refreshAndLog(ctx context.Context) {
	err := task.Guard(func() error {
		_, err := t.Refresh(ctx)
		return err
	})
	if current := t.tree.Table(); err != nil && ctx.Err() == nil {
		current.Log.Warn("cannot refresh, so still showing", "metadata", current.Source.URI(), "error", err)
	}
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

// Close releases the table. Unmount it first: Close then waits until the files
// written through the mount are stored, and returns why any could not be.
func (t *Table) Close() error {
	err := t.tree.Close()
	if err != nil {
		err = fmt.Errorf("cannot publish a file as the mount ends: %w", err)
	}
	return errors.Join(err, t.tree.Table().Dialer.Close())
}

// newTable shows an open table as files.
func (c *connection) newTable(ctx context.Context, opened *table.Table) (*Table, error) {
	files := tree.New(opened, tree.Options{Cache: c.cache, Location: c.Location, ShowKeys: c.ShowKeys})
	if c.Writable {
		if err := files.EnableWriting(ctx); err != nil {
			opened.Close()
			return nil, err
		}
	}
	return &Table{files}, nil
}
