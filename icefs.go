// Package icefs opens an encrypted Apache Iceberg table and shows its files
// decrypted: as an fs.FS, to iceberg-go, or through package fusefs as a mount.
//
// It never returns wrong bytes, changes nothing unless asked to, and opens what
// it can of a damaged table.
package icefs

import (
	"context"
	"io/fs"
	"time"

	"icefs/internal/base/vfs"
	"icefs/internal/base/wording"
	"icefs/internal/connect"
)

// A Table is an open table. It shows one commit until it is refreshed, and is safe for concurrent use.
type Table struct{ tree *connect.Tree }

// Open reads a table's metadata and checks that the master key fits. name is
// the table's folder or one of its metadata files, on a disk or in an object
// store; or namespace.table, with Options.Catalog. ctx bounds only the opening.
//
// A master key that does not fit gives a *keymeta.MasterKeyError.
func Open(ctx context.Context, name string, options Options) (*Table, error) {
	settings, err := options.parse()
	if err != nil {
		return nil, err
	}
	opened, err := connect.OpenTree(ctx, name, settings)
	if err != nil {
		return nil, reword(err)
	}
	return &Table{opened}, nil
}

// FS returns what a mount of the table shows: its folder with every file
// decrypted, and the unlisted folder ".icefs". Files are also io.ReaderAt and io.Seeker.
//
// Most files in ".icefs" are made as they are read. Asking for the size of one makes all of it, and fails if that does.
func (t *Table) FS() fs.FS { return vfs.NewFS(t.tree, wording.Program) }

// Refresh shows the table's latest commit, and reports whether that is a new
// one. If it fails, the table stays as it was. Open files keep reading.
func (t *Table) Refresh(ctx context.Context) (changed bool, err error) {
	changed, err = t.tree.Refresh(ctx)
	return changed, reword(err)
}

// Follow refreshes the table at an interval until ctx ends, and logs the failures.
func (t *Table) Follow(ctx context.Context, interval time.Duration) { t.tree.Follow(ctx, interval) }

// Close releases the table and lets go of its plaintext. Later reads fail, also those of open files. Unmount
// it first: Close then waits until the files written through the mount are stored, and returns why any could not be.
func (t *Table) Close() error { return reword(t.tree.Close()) }
