package warehouse

import (
	"context"
	"io/fs"
	"strings"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
)

// discover looks for tables that have come since the last search, at the first element of a path that is not known.
func (w *Warehouse) discover(ctx context.Context, path string) error {
	elements := strings.Split(path, "/")
	for i, name := range elements {
		at := strings.Join(elements[:i+1], "/")
		if !w.mounted.Load() || table.IsHidden(name) {
			return nil
		}
		place, err := w.Known(ctx, at)
		if place.Kind == Nothing && err == nil {
			err = w.discoverAt(ctx, at)
			place, _ = w.Known(ctx, at)
		}
		if err != nil || place.Kind != Folder {
			return err
		}
	}
	return nil
}

func (w *Warehouse) discoverAt(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	isFolder, err := w.options.Discover(ctx, path, w.add)
	w.mu.Lock()
	defer w.mu.Unlock()
	if isFolder && w.folders[path] == nil {
		w.folders[path] = map[string]bool{}
	}
	return err
}

// Beneath searches at and beneath a path of a folder, whose parent must be a Folder.
func Beneath(ctx context.Context, root store.Store, path string, found func(Entry)) error {
	place := Examine(ctx, root, path)
	if place.Err == nil && (place.Kind == Table || place.Kind == Staged) {
		found(place.Entry)
	}
	if place.Err != nil {
		return place.Err
	}
	return place.search(ctx, root, found)
}

// Known says what the searches so far have found at a path. It waits for the first, and asks no store.
func (w *Warehouse) Known(ctx context.Context, path string) (Place, error) {
	if err := w.awaitSearch(ctx); err != nil {
		return Place{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch s := w.slots[path]; {
	case s != nil && s.entry.Staged:
		return Place{Entry: s.entry, Kind: Staged}, nil
	case s != nil:
		return Place{Entry: s.entry, Kind: Table}, nil
	case w.folders[path] != nil:
		return Place{Entry: Entry{Path: path}, Kind: Folder}, nil
	}
	return Place{Entry: Entry{Path: path}}, nil
}

// StagedEntries returns the staged tables that are known, once the first search has ended.
func (w *Warehouse) StagedEntries(ctx context.Context) (entries []Entry, _ error) {
	if err := w.awaitSearch(ctx); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.slots {
		if s.entry.Staged {
			entries = append(entries, s.entry)
		}
	}
	return entries, nil
}

// Forget drops the table at a path, if there is one.
func (w *Warehouse) Forget(path string) {
	w.mu.Lock()
	if s := w.slots[path]; s != nil {
		w.dropAndUnlock(s)
		return
	}
	w.mu.Unlock()
}

// WithLatest moves the engine folder of an entry's table, new or not, to its latest commit, and keeps it open while use runs.
func (w *Warehouse) WithLatest(ctx context.Context, entry Entry, use func(*tree.Tree, tree.Load) error) error {
	replaced, err := w.withLatest(ctx, entry, use)
	if replaced {
		_, err = w.withLatest(ctx, entry, use)
	}
	return err
}

func (w *Warehouse) withLatest(ctx context.Context, entry Entry, use func(*tree.Tree, tree.Load) error) (replaced bool, _ error) {
	w.mu.Lock()
	if w.running.Err() != nil {
		w.mu.Unlock()
		return false, fs.ErrClosed
	}
	s := w.enter(entry)
	if s.tree == nil && s.opening == nil {
		s.entry, s.shown, s.failure = entry, nil, nil
	}
	w.mu.Unlock()
	return within(ctx, w, s, func(t *tree.Tree) (replaced bool, _ error) {
		latest, err := t.Load(ctx)
		if err != nil && ctx.Err() == nil && w.isReplaced(entry, t, err) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.replace(s, entry)
			return true, err
		}
		if err != nil {
			return false, err
		}
		if (entry.Staged || t.Table().IsStaged()) && !latest.Table.IsStaged() {
			w.showCreated(ctx, s, t)
		}
		return false, use(t, latest)
	})
}

// showCreated puts a table in the place of the empty one that stood for it while it was staged.
func (w *Warehouse) showCreated(ctx context.Context, s *slot, t *tree.Tree) {
	_, err := t.Refresh(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	s.entry.Staged, s.refreshFailure = false, err
	if !s.dropped {
		w.link(s.path, true)
	}
}
