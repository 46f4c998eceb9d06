// Package tree says what is at each path of a mount. The mount, `ls` and `cat`
// share it, and it needs no FUSE.
//
// Paths are relative to the mount's root, which is "".
package tree

import (
	"context"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/base/logging"
	"icefs/internal/base/vfs"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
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
	Cache *cache.Cache
	// Mountpoint begins the locations in .icefs/table, unless SetLocation names another beginning.
	Mountpoint string
	// ShowKeys puts the keys that manifests hold into .icefs/json.
	ShowKeys bool
	// RecentErrors, if set, is shown in status.json.
	RecentErrors func() []logging.Entry
	// LogFile and StoreCounts, if set, are shown in status.json.
	LogFile     string
	StoreCounts func() map[string]int64
}

// A Tree is safe for concurrent use.
type Tree struct {
	options Options
	// location stands for the mountpoint in .icefs/table.
	location string
	view     atomic.Pointer[view]
	opened   openFiles
	counts   counters
	written  *written.Folder
	writable bool
}

// A view is the tree of one version of the table.
type view struct {
	*Tree
	table *table.Table
	plain *plaintable.Table
	// former holds the plain table's earlier metadata files, and plainOpened says that an engine has used this one.
	former      []memoryFile
	plainOpened atomic.Bool
	// special holds the branches in .icefs, by name.
	special map[string]branch
}

// SpecialDir holds what icefs adds to the table's folder. It is reachable by
// name but not listed, so that cp -r and du see each file once.
const SpecialDir = ".icefs"

// New returns the tree of a table.
func New(t *table.Table, options Options) *Tree {
	tree := &Tree{options: options, location: options.Mountpoint, written: written.New(t, options.Cache)}
	tree.view.Store(tree.newView(t))
	return tree
}

// SetLocation says where engines find the mount. Call it before the tree is used.
func (t *Tree) SetLocation(location string) {
	t.location = location
	t.view.Store(t.newView(t.Table()))
}

func (t *Tree) newView(table *table.Table) *view {
	v := &view{Tree: t, table: table, plain: plaintable.New(table, t.location, t.options.Cache)}
	v.special = map[string]branch{
		"status.json": streamFile{v, v.writeStatus},
		"files.jsonl": streamFile{v, v.writeFiles},
		"external":    external{v},
		"table":       plainDir{v},
		"json":        jsonDir{v},
		"snapshots":   newSnapshotsDir(v),
		"refs":        refsDir{view: v},
		"current":     currentLink{view: v},
	}
	return v
}

// Table returns the version of the table that is shown.
func (t *Tree) Table() *table.Table { return t.view.Load().table }

func (t *Tree) route(path string) (branch, string) {
	v := t.view.Load()
	top, rest, _ := strings.Cut(path, "/")
	if top != SpecialDir {
		return folder{v}, path
	}
	name, inner, _ := strings.Cut(rest, "/")
	if b := v.special[name]; b != nil {
		return b, inner
	}
	return specialDir{v}, rest
}

// Stat describes a path, without following a link. It reads no file.
func (t *Tree) Stat(ctx context.Context, path string) (Node, error) {
	t.counts.stats.Add(1)
	b, rest := t.route(path)
	node, err := b.stat(ctx, rest)
	node.Name = path[strings.LastIndexByte(path, '/')+1:]
	return node, err
}

// List returns a folder's entries.
func (t *Tree) List(ctx context.Context, path string) ([]Node, error) {
	t.counts.lists.Add(1)
	b, rest := t.route(path)
	return b.list(ctx, rest)
}

// Open opens a file.
func (t *Tree) Open(ctx context.Context, path string) (Handle, error) {
	t.counts.opens.Add(1)
	b, rest := t.route(path)
	return b.open(ctx, rest)
}

// IsStored reports whether a path stands for something in a store, and not for something that icefs makes.
func IsStored(path string) bool { return !table.IsHidden(path) || table.IsExternal(path) }

// Describe returns the record of a stored file, or nil for any other path.
func (t *Tree) Describe(ctx context.Context, path string) (*table.Record, error) {
	if !IsStored(path) {
		return nil, nil
	}
	record, err := t.Table().Describe(ctx, path)
	if record.Status == fault.Missing {
		if _, unpublished, _ := t.written.Stat(ctx, path); unpublished {
			record = table.Record{Path: path, Envelope: envelope.AGS1, Status: fault.OK}
		}
	}
	return &record, err
}

// made returns the node of something that icefs makes from the table's metadata.
func (v *view) made(name string, nodeType Type) Node {
	return Node{Name: name, Type: nodeType, ModTime: time.UnixMilli(v.table.Meta.LastUpdatedMS)}
}

// noFiles is embedded by branches that hold only folders and links.
type noFiles struct{}

func (noFiles) open(context.Context, string) (Handle, error) { return nil, fs.ErrNotExist }
