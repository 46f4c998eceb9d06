package warehouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/internal/tree"
)

// refreshPatience is how long a refresh waits for a table. That table's own refresh then goes on alone.
const refreshPatience = 10 * time.Second

// Refresh finds new and dropped tables, and shows the latest commit of each. A table that fails stays as it was.
func (w *Warehouse) Refresh(ctx context.Context) error {
	if err := w.awaitSearch(ctx); err != nil {
		return err
	}
	w.options.Dialer.ForgetListings()
	patient, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	started := w.refreshOpened()
	failures := []error{task.Guard(func() error { return w.searchAgain(ctx) })}
	for _, done := range started {
		select {
		case <-done:
		case <-patient.Done():
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range slices.SortedFunc(maps.Keys(w.opened), func(a, b *slot) int { return strings.Compare(a.path, b.path) }) {
		switch {
		case s.dropped:
		case s.refreshFailure != nil:
			failures = append(failures, fmt.Errorf("%s: %w", s.path, s.refreshFailure))
		case s.refreshing != nil:
			failures = append(failures, fmt.Errorf("%s: its store or catalog is slow to answer", s.path))
		}
	}
	return errors.Join(failures...)
}

// refreshOpened starts a refresh of each open table that has none under way, and returns channels that are closed as those end.
func (w *Warehouse) refreshOpened() (started []chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.slots {
		s.shown = nil
	}
	for s := range w.opened {
		if s.refreshing != nil || s.dropped || w.running.Err() != nil {
			continue
		}
		s.refreshing = make(chan struct{})
		started = append(started, s.refreshing)
		w.use(s)
		t, entry := s.tree, s.entry
		w.work.Go(func() {
			defer w.release(s)
			_, err := t.Refresh(w.running)
			replaced := err != nil && w.isReplaced(entry, t, err)
			w.mu.Lock()
			defer w.mu.Unlock()
			close(s.refreshing)
			s.refreshFailure, s.refreshing = err, nil
			if replaced {
				w.replace(s, entry)
			}
		})
	}
	return started
}

// replace lets open files keep a slot's table, while the next use opens a new one. It needs w.mu, and s to be in use.
func (w *Warehouse) replace(s *slot, entry Entry) {
	if !s.dropped {
		s.dropped = true
		delete(w.slots, s.path)
		w.enter(entry).seen = s.seen
	}
}

// isReplaced reports whether a table that could not be refreshed has lost its name to another.
func (w *Warehouse) isReplaced(entry Entry, shown *tree.Tree, failure error) bool {
	if errors.Is(failure, store.ErrMoved) {
		return true
	}
	var present *tree.Tree
	err := task.Guard(func() (err error) {
		present, err = w.options.Open(w.running, entry, nil, "")
		return err
	})
	if err != nil {
		return errors.Is(err, tablemeta.ErrView)
	}
	defer closeIdle(present)
	return present.Table().Meta().UUID != shown.Table().Meta().UUID
}

// searchAgain keeps the tables beneath a folder or namespace that cannot be searched just now.
func (w *Warehouse) searchAgain(ctx context.Context) (err error) {
	if folder := w.options.Folder; folder != nil {
		if err := store.CheckInPlace(folder); err != nil {
			return err
		}
	}
	began := time.Now()
	entries, err := w.options.Search.All(ctx)
	if err != nil {
		return err
	}
	found := map[string]Entry{}
	for _, entry := range entries {
		found[entry.Path] = entry
	}
	w.mu.Lock()
	var dropped []*slot
	hidesTables := map[string]bool{}
	for path, s := range w.slots {
		if _, stays := found[path]; stays || s.seen.After(began) || s.entry.Staged && s.entry.Catalog != nil { // no catalog lists those
			continue
		}
		if obstacle, hidden := obstacleAbove(found, path); hidden {
			hidesTables[obstacle] = true
			continue
		}
		dropped = append(dropped, s)
	}
	w.dropAndUnlock(dropped...)
	for _, entry := range entries {
		if hidesTables[entry.Path] {
			err = errors.Join(err, fmt.Errorf("%s: %w", entry.Path, entry.Err))
		} else {
			w.add(entry)
		}
	}
	return err
}

// dropAndUnlock forgets slots, and closes their tables unless a file is open. It needs w.mu, and releases it.
func (w *Warehouse) dropAndUnlock(dropped ...*slot) {
	for _, s := range dropped {
		if !s.dropped {
			delete(w.slots, s.path)
		}
		w.use(s)
		s.dropped = true
	}
	w.folders = map[string]map[string]bool{"": {}}
	for path, s := range w.slots {
		w.link(path, !s.entry.Staged)
	}
	w.mu.Unlock()
	for _, s := range dropped {
		w.release(s)
	}
}

// obstacleAbove returns the entry whose failure may have kept a search from finding a path.
func obstacleAbove(found map[string]Entry, path string) (string, bool) {
	for end := range len(path) {
		if path[end] == '/' && found[path[:end]].Err != nil {
			return path[:end], true
		}
		if path[end] == '/' || path[end] == '.' { // dots part the levels of a namespace
			if namespace := path[:end] + "/" + unlisted; found[namespace].Err != nil {
				return namespace, true
			}
		}
	}
	return "", false
}
