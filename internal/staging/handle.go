package staging

import (
	"context"
	"errors"
	"syscall"
)

// A Handle is an open file that a mount made. It reads what has been written so far.
type Handle struct {
	file *file

	// The file's lock guards these.
	changed bool  // it has changes that are not published
	killed  bool  // a process that was writing through it died by a signal
	closing bool  // a close has come since its last write
	failure error // its changes are lost, and why
}

var errKilled = errors.New("its writer was killed by a signal, so the previous content was kept")

// Attr describes the file as it is now.
func (h *Handle) Attr() Attr { return *h.file.attr.Load() }

// ReadAt is io.ReaderAt's method, with a context.
func (h *Handle) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	return h.file.readAt(ctx, p, off)
}

// WriteAt writes all of p. mapped says that the kernel sends it from a memory mapping, perhaps after the last close.
func (h *Handle) WriteAt(ctx context.Context, p []byte, off int64, mapped bool) error {
	if off > maxFileSize-int64(len(p)) {
		return syscall.EFBIG
	}
	h.file.mu.Lock()
	defer h.file.mu.Unlock()
	if !mapped {
		h.killed, h.closing = false, false // someone carries on
	}
	return h.edit(ctx, false, func(d *draft) error { return d.writeAt(ctx, p, off) })
}

// edit gives up the whole draft if a change fails. A program that has met a
// full disk closes its file, and that must not publish the part that fitted.
func (h *Handle) edit(ctx context.Context, fromScratch bool, change func(*draft) error) error {
	if h.failure != nil {
		return h.failure
	}
	err := h.file.edit(context.WithoutCancel(ctx), fromScratch, change)
	if h.changed = true; err != nil {
		h.file.revert(err)
		h.changed, h.failure = false, err
	}
	return err
}

// SetAttr changes the size, the mode or the time.
func (h *Handle) SetAttr(ctx context.Context, change Change) error {
	defer h.lock()()
	if change.Size != nil {
		size := *change.Size
		if size < 0 || size > maxFileSize {
			return syscall.EFBIG
		}
		if err := h.edit(ctx, size == 0, func(d *draft) error { return d.truncate(context.WithoutCancel(ctx), size) }); err != nil {
			return err
		}
	}
	if change.Mode == nil && change.ModTime == nil {
		return nil
	}
	return h.file.setAttr(ctx, change)
}

// lock takes what publishing needs: the file, and names that do not change meanwhile.
func (h *Handle) lock() (unlock func()) {
	h.file.folder.names.RLock()
	h.file.mu.Lock()
	return func() {
		h.file.mu.Unlock()
		h.file.folder.names.RUnlock()
	}
}

// Sync publishes the file.
func (h *Handle) Sync(ctx context.Context) error {
	defer h.lock()()
	if h.failure != nil {
		return h.failure
	}
	h.killed = false
	return h.file.publish(ctx)
}

// Pending reports whether closing has anything to do or to say.
func (h *Handle) Pending() bool {
	h.file.mu.Lock()
	defer h.file.mu.Unlock()
	return h.changed || h.failure != nil
}

// Failed reports whether the handle's changes are lost.
func (h *Handle) Failed() bool {
	h.file.mu.Lock()
	defer h.file.mu.Unlock()
	return h.failure != nil
}

// A Closing describes the close of one of a handle's descriptors.
type Closing struct {
	// Killed says that a writer is dying by a signal.
	Killed bool
	// Last says that no other descriptor is known to remain.
	Last bool
}

// Flush publishes the handle's changes at its last close, and returns any failure to store them.
func (h *Handle) Flush(ctx context.Context, closing Closing) error {
	defer h.lock()()
	h.killed, h.closing = h.killed || closing.Killed, true
	if closing.Last {
		h.settle(ctx)
	}
	return h.failure
}

func (h *Handle) settle(ctx context.Context) {
	switch {
	case !h.changed:
	case !h.killed:
		_ = h.file.publish(ctx) // a failure is left in the handle
	default:
		h.changed, h.failure = false, errKilled
		for other := range h.file.handles {
			if other.changed {
				return // the draft is another writer's too, whose work must not be lost
			}
		}
		h.file.revert(errKilled)
	}
}

// Close settles what the last Flush has not, and frees the handle. It returns only a new failure.
func (h *Handle) Close(ctx context.Context) (err error) {
	defer h.lock()()
	f := h.file
	if h.failure == nil {
		h.settle(ctx)
		err = h.failure
	}
	delete(f.handles, h)
	if len(f.handles) == 0 {
		f.revert(nil) // an unlinked file's draft
		f.closeContent()
		f.folder.unregister(f)
	}
	return err
}
