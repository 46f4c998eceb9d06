// Package written keeps the files that mounts write into a table's folder. Each version of a
// file is encrypted under a key of its own, and that key is in a record that is bound to its path.
//
// A write travels one way: a Handle changes a draft, the draft is sealed in a scratch file, and
// commit gives that file its name. Three rules make this safe when mounts meet:
//
//  1. A stored version never changes, and an open file holds on to one. So a reader never sees a mix.
//  2. Every open asks the store which version is there now.
//  3. A record is stored before its version takes a name, and is removed only once that version has
//     left the name for good. On a disk, a lock that all mounts share covers those steps. In an object
//     store a version takes one name, once, because a rename makes a new version, and so does a second
//     try of an upload that may have arrived. A delete there names the version that it is meant for.
//
// Locks are taken in this order: a file's turn, the paths, the store's lock, a file's data, Folder.mu.
// Only the last is a plain mutex, and nothing waits while holding it.
//
// An object store cannot serve a replaced object, so an open file is copied to $TMPDIR, still encrypted: a small one
// when it is opened, and a larger one when this mount removes or replaces it. An upload whose answer is lost, and
// that is not seen to have arrived, is made again under another key.
package written

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/cache"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
)

const (
	scratchDir = keyrecord.ScratchDir
	lockName   = "_icefs/lock"
	// maxNameLength is that of most disks, to which a table may be copied.
	maxNameLength = 255
	// restoredDirMode is that of a folder which a late close has brought back.
	restoredDirMode = 0o700
)

// A Folder serves the written files of one table. It is safe for concurrent use.
type Folder struct {
	table *atomic.Pointer[table.Table]
	cache *cache.Cache
	// kek and keyLength are set by EnableWriting.
	kek       *table.WritingKEK
	keyLength int
	// engines is nil for the Folder that is part of it, which has forEngines.
	engines    *Engines
	forEngines bool

	paths     pathLocks
	heldBytes atomic.Int64
	// lineages maps a version that this mount stored to the vfs.Node.Version that the file
	// had before, so that only other mounts' writes make it a new file to the kernel.
	lineages *lru.Cache[storedVersion, string]

	// mu guards these, and the small fields of files and handles.
	mu      sync.Mutex
	open    map[string][]*file // by path; one for each version that is open
	opening map[string]int
}

type storedVersion struct{ path, tag string }

var _ vfs.Writer = (*Folder)(nil)

// New returns a Folder that only reads.
func New(t *table.Table, blocks *cache.Cache) *Folder {
	d := emptyFolder(new(atomic.Pointer[table.Table]), blocks)
	d.engines = newEngines(emptyFolder(d.table, blocks))
	d.Follow(t)
	return d
}

func emptyFolder(shown *atomic.Pointer[table.Table], blocks *cache.Cache) *Folder {
	d := &Folder{table: shown, cache: blocks, keyLength: 16, open: map[string][]*file{}, opening: map[string]int{}}
	d.lineages, _ = lru.New[storedVersion, string](1 << 16) // fails only for a size below 1
	return d
}

// Follow moves on to a newer version of the table, which may name more files.
func (d *Folder) Follow(t *table.Table) {
	if before := d.table.Swap(t); d.kek != nil && before.Source().IsDraft() {
		d.kek.Follow(t.Keys())
	}
}

// EnableWriting chooses the master key, clears away what a killed daemon had staged, moves exposed files, and starts the cleaner of engines' files.
func (d *Folder) EnableWriting(ctx context.Context, masterKeyID string) (err error) {
	t := d.table.Load()
	if err := t.Files().CheckFolder(); err != nil {
		return err
	}
	if t.Files().Folder().Capabilities().Overwrites {
		return fmt.Errorf("%s is in a store where one writer could overwrite another's key: mount it without --rw", t.Files().Folder().URI(""))
	}
	if d.keyLength, err = t.Keys().Length(); err != nil {
		return err
	}
	if d.kek, err = t.Keys().NewWritingKEK(ctx, masterKeyID); err != nil {
		return err
	}
	d.engines.kek, d.engines.keyLength = d.kek, d.keyLength
	store.SweepScratch(ctx, d.store(), scratchDir)
	d.shelterAll(ctx)
	d.engines.startCleaning()
	return nil
}

// ErrNotWritten says that no mount made what is at a path, or that none may have anything there.
var ErrNotWritten = errors.New("no mount wrote this file")

// forWriter turns ErrNotWritten into what a program gets that tries to change such a file.
func forWriter(err error) error {
	if err == ErrNotWritten {
		return syscall.EPERM
	}
	return err
}

// checkName is checkNotReserved for a writer.
func (d *Folder) checkName(ctx context.Context, path string) error {
	return forWriter(d.checkNotReserved(ctx, path))
}

// checkNotReserved gives ErrNotWritten for a path where only the table, or icefs itself, may have files.
func (d *Folder) checkNotReserved(ctx context.Context, path string) error {
	if d.forEngines {
		if _, name := store.Split(path); !fs.ValidPath(path) || path == "." || strings.HasPrefix(name, store.TempPrefix) {
			return ErrNotWritten
		}
		return nil
	}
	t := d.table.Load()
	top, _, _ := strings.Cut(path, "/")
	if path == "" || top == "metadata" || top == "detached" || table.IsHidden(path) || t.Files().IsMetadata(path) {
		return ErrNotWritten
	}
	_, named, err := t.Files().Index().Lookup(ctx, path)
	if err == nil && named {
		return ErrNotWritten
	}
	return err
}

// checkNewName also refuses a name that the store cannot hold.
func (d *Folder) checkNewName(ctx context.Context, path string) error {
	if _, name := store.Split(path); len(name) > maxNameLength {
		return syscall.ENAMETOOLONG
	}
	if d.store().Capabilities().Flat && !utf8.ValidString(path) {
		return syscall.EILSEQ
	}
	return d.checkName(ctx, path)
}

// look asks the store what is at a path. It gives ENOENT if nothing is, and
// ErrNotWritten if no mount made it. The caller closes the entry.
func (d *Folder) look(ctx context.Context, path string) (*keyrecord.Entry, error) {
	entry, err := d.openEntry(ctx, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, syscall.ENOENT
	case err != nil:
		return nil, err
	case entry.IsDir && !entry.Exposed() && entry.Record == nil && entry.KeyErr == nil:
		// Only a mount can have made it. In an object store, a late close brings a folder back without its record.
		entry.Record = newDirRecord(path, restoredDirMode)
	case entry.Record == nil && entry.KeyErr == nil, errors.Is(entry.KeyErr, keyrecord.ErrInTheWay):
		entry.Close()
		return nil, ErrNotWritten
	}
	return entry, nil
}

// peek is look for a writer that reads no content. It returns nil if nothing is there.
func (d *Folder) peek(ctx context.Context, path string) (*keyrecord.Entry, error) {
	entry, err := d.look(ctx, path)
	if err == syscall.ENOENT {
		return nil, nil
	}
	entry.Close()
	return entry, forWriter(err)
}

// Describe returns the node of the version that a record is of.
func (d *Folder) Describe(record *keyrecord.Record) vfs.Node {
	node := vfs.Node{Type: vfs.Dir, ID: record.ID, Mode: record.Mode, ModTime: record.ModTime}
	_, node.Name = store.Split(record.Path)
	if !record.IsDir() {
		node.Type, node.Size, node.Version = vfs.File, record.Size(), record.Tag
		if lineage, ours := d.lineages.Get(storedVersion{record.Path, record.Tag}); ours {
			node.Version = lineage
		}
	}
	return node
}

// SetAttr changes a file or folder by its path.
func (d *Folder) SetAttr(ctx context.Context, path string, change vfs.Change) (vfs.Node, error) {
	h, err := d.OpenFile(ctx, path, true)
	if err == syscall.EISDIR && change.Size == nil {
		return d.setDirAttr(ctx, path, change)
	} else if err != nil {
		return vfs.Node{}, err
	}
	defer h.Close()
	err = h.SetAttr(ctx, change)
	if err == nil {
		err = h.Flush(ctx, vfs.Closing{Last: true})
	}
	return h.Node(), err
}

// Close ends a mount's writing. With unmounted, the kernel has closed every
// file, so what only waits for a release is published. The rest is discarded.
func (d *Folder) Close(unmounted bool) (err error) {
	d.mu.Lock()
	files := slices.Concat(slices.Collect(maps.Values(d.open))...)
	d.mu.Unlock()
	for _, f := range files {
		err = errors.Join(err, f.inTurn(context.Background(), func(ctx context.Context) error { return f.end(ctx, unmounted) }))
	}
	if d.engines != nil {
		err = errors.Join(err, d.engines.close(unmounted))
	}
	return err
}
