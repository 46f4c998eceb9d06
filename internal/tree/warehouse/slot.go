package warehouse

import (
	"container/list"
	"context"
	"errors"
	"io/fs"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/keymeta"
)

const (
	// maxIdle bounds the tables that stay open unused, since each holds descriptors and its metadata.
	maxIdle = 32
	// retryPause keeps a walk of a broken table from asking its store or the KMS at every call.
	retryPause = 2 * time.Second
)

// A slot is one table, open or not. Warehouse.mu guards all but its path.
type slot struct {
	path  string
	entry Entry
	tree  *tree.Tree
	// seen is when it was last found. A search that began earlier does not drop it.
	seen time.Time
	// opening and refreshing are closed when the attempt under way ends.
	opening, refreshing chan struct{}
	// users counts the calls and open files that need the tree.
	users int
	idle  *list.Element
	// shown is the metadata file that it had when it was closed. It comes back with that one, unless a refresh came between.
	shown   *table.Source
	dropped bool
	// failure is why it could not be opened, and refreshFailure why it could not be refreshed.
	failure, refreshFailure error
	failedAt                time.Time
}

// within calls do with a slot's tree. Opening that holds up no other table.
func within[T any](ctx context.Context, w *Warehouse, s *slot, do func(*tree.Tree) (T, error)) (none T, _ error) {
	w.mu.Lock()
	if w.running.Err() != nil {
		w.mu.Unlock()
		return none, fs.ErrClosed
	}
	w.use(s)
	defer w.release(s)
	if s.tree == nil && s.opening == nil && (s.failure == nil || time.Since(s.failedAt) > retryPause) {
		s.opening = make(chan struct{})
		w.use(s) // the attempt goes on for later callers, if this one stops waiting
		entry, shown := s.entry, s.shown
		w.work.Go(func() { w.open(s, entry, shown) })
	}
	opening := s.opening
	w.mu.Unlock()
	if opening != nil {
		select {
		case <-opening:
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
	w.mu.Lock()
	t, err := s.tree, s.failure
	w.mu.Unlock()
	if t == nil {
		return none, err
	}
	return do(t)
}

func (w *Warehouse) open(s *slot, entry Entry, shown *table.Source) {
	defer w.release(s)
	var t *tree.Tree
	err := task.Guard(func() (err error) {
		t, err = w.options.Open(w.running, entry, shown, store.Join(*w.location.Load(), s.path))
		return err
	})
	if _, badKey := errors.AsType[*keymeta.MasterKeyError](err); badKey {
		err = fault.Mark(fault.NoKey, err)
	} else if fault.Of(err) == fault.Missing { // programs take ENOENT for a folder that has just gone, and say nothing
		err = fault.Mark(fault.Unreadable, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	close(s.opening)
	s.tree, s.failure, s.failedAt, s.opening = t, err, time.Now(), nil
	if t != nil {
		w.opened[s] = true
	}
}

// use keeps a slot's tree open until release. It needs w.mu.
func (w *Warehouse) use(s *slot) {
	s.users++
	if s.idle != nil {
		w.idle.Remove(s.idle)
		s.idle = nil
	}
}

func (w *Warehouse) release(s *slot) {
	w.mu.Lock()
	var closing *tree.Tree
	if s.users--; s.users == 0 && s.tree != nil {
		s.idle = w.idle.PushBack(s)
		if s.dropped {
			closing = w.evict(s)
		} else if w.idle.Len() > maxIdle {
			closing = w.evict(w.idle.Front().Value.(*slot))
		}
	}
	w.mu.Unlock()
	closeIdle(closing)
}

// evict takes the tree from an idle slot. It needs w.mu.
func (w *Warehouse) evict(s *slot) *tree.Tree {
	t := s.tree
	w.idle.Remove(s.idle)
	delete(w.opened, s)
	s.tree, s.idle, s.shown, s.refreshFailure = nil, nil, new(t.Table().Source()), nil
	if t.Table().IsStaged() || t.IsBehind() {
		s.shown = nil
	}
	return t
}

// closeOldest makes room in the memory budget, and reports whether there was an idle table.
func (w *Warehouse) closeOldest() bool {
	w.mu.Lock()
	var closing *tree.Tree
	if oldest := w.idle.Front(); oldest != nil {
		closing = w.evict(oldest.Value.(*slot))
	}
	w.mu.Unlock()
	closeIdle(closing)
	return closing != nil
}

func closeIdle(t *tree.Tree) {
	if t == nil {
		return
	}
	if err := t.Close(); err != nil {
		t.Table().Log().Warn("cannot close an idle table", "error", err)
	}
}
