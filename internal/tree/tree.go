// Package tree says what is at each path of a mount. The mount, `ls` and `cat`
// share it, and it needs no FUSE.
//
// Paths are relative to the mount's root, which is "".
package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"icefs/cache"
	"icefs/internal/base/metrics"
	"icefs/internal/base/task"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree/plaintable"
	"icefs/internal/tree/written"
)

// The tree's vocabulary is that of vfs.
type (
	Type   = vfs.Type
	Node   = vfs.Node
	Handle = vfs.Handle
)

// The types of nodes.
const (
	File   = vfs.File
	Dir    = vfs.Dir
	Link   = vfs.Link
	Stream = vfs.Stream
)

// A branch serves the paths beneath one folder, which it gets relative to that folder.
type branch interface {
	stat(ctx context.Context, path string) (Node, error)
	list(ctx context.Context, path string) ([]Node, error)
	open(ctx context.Context, path string) (Handle, error)
}

// Options configure a Tree.
type Options struct {
	Cache   *cache.Cache
	Metrics *metrics.Set
	// Location begins the locations in .icefs/table. By default the mountpoint does.
	Location string
	// ShowKeys puts the keys that manifests hold into .icefs/json.
	ShowKeys bool
}

// A Tree is safe for concurrent use.
type Tree struct {
	options Options
	view    atomic.Pointer[view]
	// changing is held while the next view is made.
	changing sync.Mutex
	// commits counts those that engines have made through the mount, and commitsShown those that the view has.
	commits, commitsShown atomic.Int64
	opened                openFiles
	counts                counters
	written               *written.Folder
	lake                  atomic.Pointer[lake]
	writable              bool
	detached              atomic.Bool
	// lifetime ends with Close.
	lifetime context.Context
	end      context.CancelFunc
}

// A view is the tree of one version of the table.
type view struct {
	*Tree
	table *table.Table
	plain *plaintable.Table
	// location stands for the root in .icefs/table.
	location string
	// former holds the plain table's earlier metadata files, and plainOpened says that an engine has used this one.
	former      []memoryFile
	plainOpened atomic.Bool
	// special holds the branches in .icefs, by name.
	special map[string]branch
	// version is that of the streams that are made from this version of the table.
	version      string
	keylessLists func() map[string][]table.Snapshot
}

// SpecialDir holds what icefs adds to the table's folder. It is reachable by
// name but not listed, so that cp -r and du see each file once.
const SpecialDir = ".icefs"

// New returns the tree of a table.
func New(t *table.Table, options Options) *Tree {
	tree := &Tree{options: options, written: written.New(t, options.Cache)}
	tree.lifetime, tree.end = context.WithCancel(context.Background())
	tree.showAt(t, options.Location)
	return tree
}

// showAt shows a table with a location that stands for the root.
func (t *Tree) showAt(table *table.Table, location string) {
	t.view.Store(t.newView(table, location))
	t.lake.Store(newLake(t, location))
}

// Close waits for the files that are being published, discards other changes, and closes the table and its stores.
func (t *Tree) Close() error {
	t.changing.Lock()
	defer t.changing.Unlock()
	err := t.written.Close(t.detached.Load())
	t.lake.Load().sweepIfDue()
	t.end()
	t.lake.Load().close()
	if err != nil {
		err = fmt.Errorf("cannot publish a file as the mount ends: %w", err)
	}
	t.Table().Close()
	return errors.Join(err, t.Table().Options().Dialer.Close())
}

// Lifetime ends when the tree is closed.
func (t *Tree) Lifetime() context.Context { return t.lifetime }

// ForgetPlaintext drops the table's blocks from the cache, which other tables may share.
func (t *Tree) ForgetPlaintext() { t.options.Cache.Forget(t.Table().Files().CacheID("")) }

func (t *Tree) newView(table *table.Table, location string) *view {
	v := &view{Tree: t, table: table, location: location, plain: plaintable.New(table, location, t.options.Cache)}
	v.version = table.Files().CacheID(table.Source().URI() + " " + table.Meta().StoredVersion)
	v.keylessLists = sync.OnceValue(v.findKeylessLists)
	v.special = map[string]branch{
		"status.json": streamFile{v, v.writeStatus},
		"metrics":     streamFile{v, t.options.Metrics.Write},
		"files.jsonl": streamFile{v, v.writeFiles},
		"external":    external{v},
		"table":       plainDir{v},
		"json":        jsonDir{v},
		"rows":        rowsDir{v},
		"snapshots":   newSnapshotsDir(v),
		"refs":        refsDir{view: v},
		"current":     currentLink{view: v},
	}
	return v
}

// Table returns the version of the table that is shown.
func (t *Tree) Table() *table.Table { return t.view.Load().table }

// PlainLocations returns what stands for the root in .icefs/table, and the location of its metadata file.
func (t *Tree) PlainLocations() (root, metadata string) {
	v := t.view.Load()
	return v.location, store.Join(v.location, plaintable.Dir+"/"+v.plain.MetadataName())
}

func (v *view) route(path string) (branch, string) {
	if v.lifetime.Err() != nil {
		return closedBranch{}, path
	}
	top, rest, _ := strings.Cut(path, "/")
	if top != SpecialDir {
		return folder{v}, path
	}
	name, inner, _ := strings.Cut(rest, "/")
	if name == lakeName { // not listed: it holds the table's files once more
		return v.lake.Load(), inner
	}
	if b := v.special[name]; b != nil {
		return b, inner
	}
	return specialDir{v}, rest
}

// Stat describes a path, without following a link. It reads no file.
func (t *Tree) Stat(ctx context.Context, path string) (Node, error) {
	t.counts.stats.Add(1)
	v, err := t.viewFor(ctx, path)
	if err != nil {
		return Node{}, err
	}
	b, rest := v.route(path)
	node, err := b.stat(ctx, rest)
	node.Private = err == nil && mayBePrivate(node) && v.isPrivate(task.NoWait, path)
	node.Name = path[strings.LastIndexByte(path, '/')+1:]
	return node, err
}

// List returns a folder's entries.
func (t *Tree) List(ctx context.Context, path string) ([]Node, error) {
	t.counts.lists.Add(1)
	v, err := t.viewFor(ctx, path)
	if err != nil {
		return nil, err
	}
	b, rest := v.route(path)
	nodes, err := b.list(ctx, rest)
	for i, node := range nodes {
		nodes[i].Private = mayBePrivate(node) && v.isPrivate(task.NoWait, join(path, node.Name))
	}
	return nodes, err
}

// Enter keeps programs out of .icefs/table while its snapshot could be forged.
func (t *Tree) Enter(ctx context.Context, path string) error {
	b, _ := t.view.Load().route(path)
	if plain, ok := b.(plainDir); ok {
		return plain.checkForgery(ctx)
	}
	return nil
}

// Open opens a file.
func (t *Tree) Open(ctx context.Context, path string) (Handle, error) {
	t.counts.opens.Add(1)
	v, err := t.viewFor(ctx, path)
	if err != nil {
		return nil, err
	}
	b, rest := v.route(path)
	return b.open(ctx, rest)
}

// IsStored reports whether a path stands for something in a store, and not for something that icefs makes.
func IsStored(path string) bool { return !table.IsHidden(path) || table.IsExternal(path) }

// made returns the node of something that icefs makes from the table's metadata.
func (v *view) made(name string, nodeType Type) Node {
	return Node{Name: name, Type: nodeType, ModTime: time.UnixMilli(v.table.Meta().LastUpdatedMS)}
}

// closedBranch is every path of a tree that has been closed.
type closedBranch struct{}

func (closedBranch) stat(context.Context, string) (Node, error)   { return Node{}, fs.ErrClosed }
func (closedBranch) list(context.Context, string) ([]Node, error) { return nil, fs.ErrClosed }
func (closedBranch) open(context.Context, string) (Handle, error) { return nil, fs.ErrClosed }

// noFiles is embedded by branches that hold only folders and links.
type noFiles struct{}

func (noFiles) open(context.Context, string) (Handle, error) { return nil, fs.ErrNotExist }
