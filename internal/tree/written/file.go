package written

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"icefs/internal/base/task"
	"icefs/internal/base/vfs"
	"icefs/internal/table/keyrecord"
)

// allReaders is the weight that locks a file's data against every reader.
const allReaders = 1 << 30

// A file is what the handles of one open file share: a stored version, and the changes to it.
type file struct {
	folder *Folder
	// turn lets one caller at a time change or publish the file. Readers do not need it.
	turn *semaphore.Weighted
	// exclusive says that it was created with O_EXCL.
	exclusive bool

	// data guards content and draft. Either may be nil, but not both.
	data    *semaphore.Weighted
	content content
	draft   *draft

	// The folder's mu guards the rest. path and record change only while the path is locked.
	path    string            // "" once unlinked
	record  *keyrecord.Record // of content; nil until it is first stored
	node    vfs.Node
	dirty   bool // it has a draft
	handles []*Handle
}

// register returns the first handle of a file.
func (d *Folder) register(f *file) *Handle {
	f.folder, f.turn, f.data = d, semaphore.NewWeighted(1), semaphore.NewWeighted(allReaders)
	h := &Handle{file: f, changed: f.dirty}
	f.handles = []*Handle{h}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[f.path] = append(d.open[f.path], f)
	return h
}

// newHandle returns nil for a file that is nil or closed. The caller holds mu.
func (f *file) newHandle() *Handle {
	if f == nil || len(f.handles) == 0 {
		return nil
	}
	h := &Handle{file: f}
	f.handles = append(f.handles, h)
	return h
}

// locked runs do under the folder's mu.
func (f *file) locked(do func()) {
	f.folder.mu.Lock()
	defer f.folder.mu.Unlock()
	do()
}

// setPath renames a file, or with "" unlinks it. The caller holds mu.
func (f *file) setPath(path string) {
	open := f.folder.open
	open[f.path] = slices.DeleteFunc(open[f.path], func(other *file) bool { return other == f })
	if len(open[f.path]) == 0 {
		delete(open, f.path)
	}
	f.path, f.node.Unlinked = path, path == "" && len(f.handles) > 0
	if path != "" {
		open[path] = append(open[path], f)
	}
}

// withData runs do while no one else uses the file's content or draft.
func (f *file) withData(ctx context.Context, do func() error) error {
	if err := f.data.Acquire(ctx, allReaders); err != nil {
		return err
	}
	defer f.data.Release(allReaders)
	return do()
}

// inTurn runs do in the file's turn. If ctx ends, the caller stops waiting, but what has begun goes on.
func (f *file) inTurn(ctx context.Context, do func(context.Context) error) error {
	if err := f.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	_, err := task.Await(ctx, func() (none struct{}, err error) {
		defer f.turn.Release(1)
		return none, do(context.WithoutCancel(ctx))
	})
	return err
}

func (f *file) readAt(ctx context.Context, p []byte, off int64) (n int, err error) {
	if err := f.data.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	if f.draft == nil {
		defer f.data.Release(1)
		return f.content.ReadAt(ctx, p, off)
	}
	f.data.Release(1)
	err = f.withData(ctx, func() (err error) {
		if f.draft == nil {
			n, err = f.content.ReadAt(ctx, p, off)
		} else {
			n, err = f.draft.readAt(ctx, p, off)
		}
		return err
	})
	return n, err
}

// edit changes the draft, and begins one if need be. The caller has the turn.
func (f *file) edit(ctx context.Context, change func(*draft) error) error {
	return f.withData(ctx, func() (err error) {
		draft := f.draft
		if draft == nil {
			if draft, err = f.folder.newDraft(f.content, f.describe().Size); err != nil {
				return err
			}
		}
		if err := change(draft); err != nil {
			if f.draft == nil {
				draft.discard()
			}
			return err
		}
		f.draft = draft
		f.locked(func() { f.dirty, f.node.Size, f.node.ModTime = true, draft.size, time.Now() })
		return nil
	})
}

func (f *file) describe() (node vfs.Node) {
	f.locked(func() { node = f.node })
	return node
}

// setContent replaces the content, and closes the old. The caller has locked the data.
func (f *file) setContent(c content) {
	if f.content != nil {
		f.content.Close()
	}
	f.content = c
	if f.draft != nil {
		f.draft.base = c
	}
}

// replaceContent is setContent for a caller that has not.
func (f *file) replaceContent(c content) {
	_ = f.withData(context.Background(), func() error { // it cannot fail
		f.setContent(c)
		return nil
	})
}

// revert discards the draft. Handles whose changes are lost fail from then on, since their
// later writes would land on content that they have never seen. The caller has the turn.
func (f *file) revert(cause error) {
	_ = f.withData(context.Background(), func() error { // it cannot fail
		if f.draft == nil {
			return nil
		}
		f.draft.discard()
		f.draft = nil
		if f.content == nil {
			f.content = damagedContent{cause}
		}
		return nil
	})
	f.locked(func() {
		for _, h := range f.handles {
			if h.changed || f.record == nil {
				h.changed, h.failure = false, cmp.Or(h.failure, cause)
			}
		}
		f.dirty = false
		if f.record == nil {
			f.setPath("") // it never came to be
		} else {
			f.node.Size, f.node.Mode, f.node.ModTime = f.record.Size(), f.record.Mode, f.record.ModTime
		}
	})
}

// end is the last that happens to a file that is open when its mount ends. The caller has the turn.
func (f *file) end(ctx context.Context, unmounted bool) (err error) {
	var finished, unfinished bool
	var path string
	f.locked(func() {
		finished = unmounted && slices.ContainsFunc(f.handles, func(h *Handle) bool { return h.changed && h.flushed && !h.killed })
		unfinished, path = f.dirty && !finished, f.path
	})
	if finished {
		err = f.publish(ctx)
	} else if unfinished {
		f.folder.table.Load().Log().Warn("the mount ends while a file is being written, so its previous content was kept", "path", path)
	}
	f.revert(syscall.ENOTCONN)
	f.locked(func() {
		for _, h := range f.handles {
			h.failure = syscall.ENOTCONN
		}
	})
	return err
}
