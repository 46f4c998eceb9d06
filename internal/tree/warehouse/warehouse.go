// Package warehouse shows many tables as one tree. Each is opened at its first
// use and closed when it is idle, and one that fails or hangs costs only itself.
package warehouse

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
)

// Options configure a Warehouse.
type Options struct {
	// Shared is what every table's tree has too.
	Shared tree.Options
	// Name is the folder or the namespace. Catalog is the catalog's kind, and then Folder is nil.
	Name, Catalog string
	Folder        store.Store
	Search        Search
	// Discover searches at and beneath a path that no search has found, and reports whether a folder belongs there.
	Discover func(ctx context.Context, path string, found func(Entry)) (isFolder bool, err error)
	// Open opens a table whose root engines find at location. If shown is set, it opens that metadata file.
	Open func(ctx context.Context, entry Entry, shown *table.Source, location string) (*tree.Tree, error)
	// Describe writes .icefs/tables.jsonl.
	Describe vfs.Generator
	Dialer   *store.Dialer
	Writable bool
	Log      *slog.Logger
}

// A Warehouse is safe for concurrent use.
type Warehouse struct {
	options  Options
	began    time.Time
	location atomic.Pointer[string]
	special  map[string]vfs.Generator
	// mounted is set by Attach. Engines are told paths in a mount, so a look-up that misses there searches again.
	mounted, detached atomic.Bool
	// running ends with Close, which then waits for work.
	running context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup
	// searched is closed when the first search has ended.
	searched      chan struct{}
	searchFailure error

	mu    sync.Mutex
	slots map[string]*slot
	// grown is closed, and replaced, when there is another slot.
	grown chan struct{}
	// folders has the names in each folder that leads to a table, and whether to list them. A staged table is not listed.
	folders map[string]map[string]bool
	opened  map[*slot]bool
	idle    list.List // of slots, the longest unused first
}

// New returns once the search has found a table or has ended. The search goes on in the background.
func New(ctx context.Context, options Options) (*Warehouse, error) {
	w := &Warehouse{
		options: options, began: time.Now(), slots: map[string]*slot{}, folders: map[string]map[string]bool{"": {}},
		opened: map[*slot]bool{}, searched: make(chan struct{}), grown: make(chan struct{}),
	}
	w.special = map[string]vfs.Generator{"tables.jsonl": options.Describe, "status.json": w.writeStatus, "metrics": options.Shared.Metrics.Write}
	w.location.Store(new(cmp.Or(options.Shared.Location, "/")))
	w.running, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	w.work.Go(func() {
		defer close(w.searched)
		w.searchFailure = task.Guard(func() error { return options.Search(w.running, w.add) })
	})
	if err := w.await(ctx, func() bool { return len(w.slots) > 0 }); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	memory.Process().OnShortage(w.closeOldest)
	return w, nil
}

// await returns once known is true or the first search has ended. It calls known with w.mu held.
func (w *Warehouse) await(ctx context.Context, known func() bool) error {
	for {
		w.mu.Lock()
		done, grown := known(), w.grown
		w.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-grown:
		case <-w.searched:
			return w.searchFailure
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *Warehouse) awaitSearch(ctx context.Context) error {
	return w.await(ctx, func() bool { return false })
}

func (w *Warehouse) add(entry Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.enter(entry)
}

// enter returns an entry's slot, which is new unless its path has one. It needs w.mu.
func (w *Warehouse) enter(entry Entry) *slot {
	s := w.slots[entry.Path]
	switch {
	case s == nil:
		s = &slot{path: entry.Path, entry: entry}
		w.slots[entry.Path] = s
		close(w.grown)
		w.grown = make(chan struct{})
	case s.entry.Err != nil, s.entry.Staged && !entry.Staged:
		s.entry = entry
	}
	s.seen = time.Now()
	w.link(s.path, !s.entry.Staged)
	return s
}

// link enters a path in the folders above it. It needs w.mu.
func (w *Warehouse) link(path string, listed bool) {
	for path != "" {
		at := strings.LastIndexByte(path, '/')
		dir, name := path[:max(at, 0)], path[at+1:]
		if w.folders[dir] == nil {
			w.folders[dir] = map[string]bool{}
		}
		w.folders[dir][name] = w.folders[dir][name] || listed
		path = dir
	}
}

// find returns the table that a path is in, and the rest of the path. It returns no slot for a folder above tables.
func (w *Warehouse) find(ctx context.Context, path string) (s *slot, rest string, err error) {
	known := func() bool {
		for end := 0; s == nil && end <= len(path); end++ {
			if end == len(path) || path[end] == '/' {
				s, rest = w.slots[path[:end]], strings.TrimPrefix(path[end:], "/")
			}
		}
		return s != nil || w.folders[path] != nil
	}
	if err := w.await(ctx, known); err != nil {
		return nil, "", err
	}
	isKnown := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return known()
	}
	if isKnown() {
		return s, rest, nil
	}
	if err := w.discover(ctx, path); err != nil {
		return nil, "", err
	}
	if !isKnown() {
		return nil, "", fs.ErrNotExist
	}
	return s, rest, nil
}

func (w *Warehouse) made(name string, nodeType vfs.Type) vfs.Node {
	return vfs.Node{Name: name, Type: nodeType, ModTime: w.began}
}

// Stat opens no table to describe its folder.
func (w *Warehouse) Stat(ctx context.Context, path string) (vfs.Node, error) {
	if w.running.Err() != nil {
		return vfs.Node{}, fs.ErrClosed
	}
	name := path[strings.LastIndexByte(path, '/')+1:]
	switch rest, isSpecial := store.Within(tree.SpecialDir, path); {
	case isSpecial && rest == "":
		return w.made(name, vfs.Dir), nil
	case isSpecial && w.special[rest] != nil:
		return w.made(name, vfs.Stream), nil
	}
	s, rest, err := w.find(ctx, path)
	if err != nil || s == nil || rest == "" {
		return w.made(name, vfs.Dir), err
	}
	return within(ctx, w, s, func(t *tree.Tree) (vfs.Node, error) {
		node, err := t.Stat(ctx, rest)
		return s.own(node), err
	})
}

// Enter opens the table that a folder is in, so that one that fails does so when its folder is opened.
func (w *Warehouse) Enter(ctx context.Context, path string) error {
	s, rest, _ := w.find(task.NoWait, path) // its look-up has found it
	if s == nil {
		return nil
	}
	_, err := within(ctx, w, s, func(t *tree.Tree) (any, error) { return nil, t.Enter(ctx, rest) })
	return err
}

// Lifetime ends when the warehouse is closed.
func (w *Warehouse) Lifetime() context.Context { return w.running }

// List waits for the first search, except within a table.
func (w *Warehouse) List(ctx context.Context, path string) (nodes []vfs.Node, err error) {
	if path == tree.SpecialDir {
		for _, name := range slices.Sorted(maps.Keys(w.special)) {
			nodes = append(nodes, w.made(name, vfs.Stream))
		}
		return nodes, nil
	}
	s, rest, err := w.find(ctx, path)
	if s != nil {
		nodes, err = within(ctx, w, s, func(t *tree.Tree) ([]vfs.Node, error) { return t.List(ctx, rest) })
		for i := range nodes {
			nodes[i] = s.own(nodes[i])
		}
		return nodes, err
	}
	err = cmp.Or(err, w.awaitSearch(ctx))
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(w.folders[path])) {
		if w.folders[path][name] {
			nodes = append(nodes, w.made(name, vfs.Dir))
		}
	}
	return nodes, nil
}

// Open keeps the file's table open until the handle is closed.
func (w *Warehouse) Open(ctx context.Context, path string) (vfs.Handle, error) {
	if name, isSpecial := store.Within(tree.SpecialDir, path); isSpecial && w.special[name] != nil {
		return vfs.NewStream(w.made(name, vfs.Stream), w.special[name]), nil
	}
	s, rest, err := w.find(ctx, path)
	if s == nil {
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	return within(ctx, w, s, func(t *tree.Tree) (vfs.Handle, error) {
		handle, err := t.Open(ctx, rest)
		if err != nil {
			return nil, err
		}
		return w.hold(s, handle), nil
	})
}

// Close closes every table, and returns why files written to them could not be stored.
func (w *Warehouse) Close() (err error) {
	w.mu.Lock()
	w.stop()
	w.mu.Unlock()
	w.work.Wait()
	w.mu.Lock()
	opened := slices.Collect(maps.Keys(w.opened))
	for _, s := range opened {
		w.use(s) // so that nothing else closes it
	}
	clear(w.opened)
	w.mu.Unlock()
	for _, s := range opened {
		if w.detached.Load() {
			s.tree.Detach()
		}
		if closeErr := s.tree.Close(); closeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.path, closeErr))
		}
	}
	return err
}
