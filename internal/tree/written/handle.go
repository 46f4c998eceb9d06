package written

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"

	"icefs/internal/base/vfs"
	"icefs/internal/table/keyrecord"
)

// maxFileSize is S3's limit for one object.
const maxFileSize = 5 << 40

var errKilled = errors.New("its writer was killed by a signal, so the previous content was kept")

// A Handle is an open file that a mount made.
type Handle struct {
	file *file
	// The folder's mu guards these.
	changed bool  // it has changes that are not published
	killed  bool  // its last Flush said that they are not to be
	flushed bool  // a close has come since its last write
	failure error // its changes are lost, and why
}

// Node describes the file as it is now.
func (h *Handle) Node() vfs.Node { return h.file.describe() }

// Reopen returns another handle of the same file, or nil if that has been closed.
func (h *Handle) Reopen() vfs.Writable {
	var another *Handle
	h.file.locked(func() { another = h.file.newHandle() })
	if another == nil {
		return nil
	}
	return another
}

// ReadAt reads what has been written so far.
func (h *Handle) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	return h.file.readAt(ctx, p, off)
}

// damage returns why the file cannot be read at all, or nil.
func (h *Handle) damage(ctx context.Context) error {
	if _, err := h.ReadAt(ctx, nil, 0); err != io.EOF {
		return err
	}
	return nil
}

// WriteAt writes all of p.
func (h *Handle) WriteAt(ctx context.Context, p []byte, off int64) error {
	return h.edit(ctx, func(d *draft) error {
		if off == vfs.AtEnd {
			off = d.size
		}
		if off < 0 || off > maxFileSize-int64(len(p)) {
			return syscall.EFBIG
		}
		return d.writeAt(ctx, p, off)
	})
}

// edit gives up the whole draft if a change fails. A program that has met a
// full disk closes its file, and that must not publish the part that fitted.
func (h *Handle) edit(ctx context.Context, change func(*draft) error) error {
	f := h.file
	if err := f.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.turn.Release(1)
	if err := h.lost(); err != nil {
		return err
	}
	err := f.edit(ctx, change)
	if err == syscall.EFBIG || err != nil && errors.Is(err, ctx.Err()) {
		return err // nothing has changed
	}
	f.locked(func() { h.changed, h.flushed = true, false })
	if err != nil {
		f.revert(err)
	}
	return err
}

func (h *Handle) lost() (failure error) {
	h.file.locked(func() { failure = h.failure })
	return failure
}

// SetAttr changes the size, the mode or the time.
func (h *Handle) SetAttr(ctx context.Context, change vfs.Change) error {
	if change.Size != nil {
		if *change.Size < 0 || *change.Size > maxFileSize {
			return syscall.EFBIG
		}
		if err := h.edit(ctx, func(d *draft) error { return d.truncate(ctx, *change.Size) }); err != nil {
			return err
		}
	}
	if change.Mode == nil && change.ModTime == nil {
		return nil
	}
	return h.file.inTurn(ctx, func(ctx context.Context) error { return h.file.setAttr(ctx, change) })
}

// setAttr changes the mode or the time: of the draft if there is one, and else in the record too.
func (f *file) setAttr(ctx context.Context, change vfs.Change) error {
	var inMemory bool
	f.locked(func() {
		inMemory = f.dirty || f.path == ""
		if inMemory {
			apply(change, &f.node.Mode, &f.node.ModTime)
		}
	})
	if inMemory {
		return nil
	}
	return f.withPath(ctx, func(path string) error {
		stored, err := f.folder.peek(ctx, path)
		// Another mount's new version of the file takes the change too, or a chmod could be lost.
		var record *keyrecord.Record
		if err == nil && stored != nil && stored.Record != nil && stored.Record.ID == f.describe().ID {
			record, err = f.folder.changeRecord(ctx, stored.Record, change)
		}
		if err == nil {
			f.locked(func() {
				apply(change, &f.node.Mode, &f.node.ModTime)
				if record != nil && record.Tag == f.record.Tag {
					f.record = record
				}
			})
		}
		return err
	})
}

// Sync publishes the file.
func (h *Handle) Sync(ctx context.Context) error {
	return h.file.inTurn(ctx, func(ctx context.Context) error {
		if err := h.lost(); err != nil {
			return err
		}
		return h.file.publish(ctx)
	})
}

// Pending reports whether closing has anything to do or to say.
func (h *Handle) Pending() (pending bool) {
	h.file.locked(func() { pending = h.changed || h.failure != nil })
	return pending
}

// Flush publishes the handle's changes at its last close, and returns any failure to store them.
func (h *Handle) Flush(ctx context.Context, closing vfs.Closing) error {
	h.file.locked(func() {
		// An unused file that is new has no previous content to protect.
		h.killed, h.flushed = closing.Killed || closing.Unused && h.file.record != nil, true
	})
	if closing.Last {
		if err := h.file.inTurn(ctx, h.settle); err != nil {
			return err
		}
	}
	return h.lost()
}

// settle publishes the handle's changes, or takes back those of a killed writer. The caller has the turn.
func (h *Handle) settle(ctx context.Context) error {
	f := h.file
	var publish, revert bool
	f.locked(func() {
		publish = h.changed && !h.killed
		if h.changed && h.killed {
			h.changed, h.failure = false, errKilled
			// The draft may be another writer's too, whose work must not be lost.
			revert = !slices.ContainsFunc(f.handles, func(other *Handle) bool { return other.changed })
		}
	})
	if revert {
		f.revert(errKilled)
	} else if publish {
		return f.publish(ctx)
	}
	return nil
}

// Close settles what the last Flush has not, and frees the handle. A failure reaches only the log.
func (h *Handle) Close() {
	f, ctx := h.file, context.Background()
	if h.Pending() {
		var path string
		f.locked(func() { path = f.path })
		if err := f.inTurn(ctx, h.settle); err != nil {
			f.folder.table.Load().Log().Warn("cannot publish a file after its last close", "path", path, "error", err)
		}
	}
	var last bool
	f.locked(func() {
		f.handles = slices.DeleteFunc(f.handles, func(other *Handle) bool { return other == h })
		last = len(f.handles) == 0
		if last && f.path != "" {
			f.setPath("")
		}
	})
	if last {
		f.revert(syscall.EBADF) // an unlinked file's draft
		f.replaceContent(damagedContent{syscall.EBADF})
	}
}
