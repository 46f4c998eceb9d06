package staging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"icefs/ags1"
	"icefs/internal/keyrecord"
	"icefs/internal/store"
)

const (
	// maxFileSize is S3's limit for one object.
	maxFileSize = 5 << 40
	// maxKeptSize bounds the download that an unlink waits for, when the file is open.
	maxKeptSize = 64 << 20
)

// Attr describes a file or folder that a mount made.
type Attr struct {
	// ID stays the same when it is written again or renamed.
	ID      string
	IsDir   bool
	Mode    uint32
	ModTime time.Time
	Size    int64
	// Version changes whenever the content does.
	Version string
}

// AttrOf describes the version that a record is of.
func AttrOf(record *keyrecord.Record) Attr {
	attr := Attr{ID: record.ID, IsDir: record.IsDir(), Mode: record.Mode, ModTime: record.ModTime, Version: record.Tag}
	if !attr.IsDir {
		attr.Size, _ = ags1.PlaintextSize(record.Key.FileLength) // opening it reports a bad length
	}
	return attr
}

// A file is what the open handles of one written file share.
type file struct {
	folder *Folder
	// attr is replaced, never changed, so that stat need not wait for a publication.
	attr atomic.Pointer[Attr]

	mu   sync.Mutex
	path string // "" once unlinked
	// record is that of the published version, or nil if there is none yet.
	record  *keyrecord.Record
	content Content // of the published version; opened when first needed
	draft   *draft
	changes int64
	handles map[*Handle]struct{}
}

func (f *file) update(change func(*Attr)) {
	attr := *f.attr.Load()
	change(&attr)
	f.attr.Store(&attr)
}

// published returns the published version, or nil if there is none.
func (f *file) published(ctx context.Context) (Content, error) {
	if f.content == nil && f.record != nil {
		if f.path == "" {
			return nil, syscall.ESTALE
		}
		content, err := f.folder.Open(ctx, f.path, f.record)
		if err != nil {
			return nil, err
		}
		f.content = content
	}
	return f.content, nil
}

func (f *file) closeContent() {
	if f.content != nil {
		f.content.Close()
		f.content = nil
	}
}

// readsObject reports whether the file depends on an object, which unlike a file on a disk is gone once it is deleted.
func (f *file) readsObject() bool {
	_, staged := f.content.(scratchContent)
	return f.content != nil && !staged && f.folder.store().Remote()
}

// replaceContent reads the same published version from elsewhere.
func (f *file) replaceContent(content Content) {
	f.content.Close()
	if f.content = content; f.draft != nil {
		f.draft.base = content
	}
}

// keep copies an object that is about to go, for the handles that are open. If it cannot, their reads fail.
func (f *file) keep(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.readsObject() || AttrOf(f.record).Size > maxKeptSize {
		return
	}
	d, err := f.folder.newDraft()
	if err != nil {
		return
	}
	d.base, d.baseSize = f.content, AttrOf(f.record).Size
	d.size = d.baseSize
	if content, err := d.complete(ctx); err == nil {
		f.replaceContent(content)
	} else {
		d.discard()
	}
}

// edit changes the draft, beginning one if need be. With fromScratch the published version is not needed.
func (f *file) edit(ctx context.Context, fromScratch bool, change func(*draft) error) error {
	if f.draft == nil {
		d, err := f.folder.newDraft()
		if err == nil && !fromScratch && f.record != nil {
			d.size = AttrOf(f.record).Size
			d.baseSize = d.size
			d.base, err = f.published(ctx)
		}
		if err != nil {
			return err
		}
		f.draft = d
	}
	err := change(f.draft)
	f.changes++
	f.update(func(attr *Attr) {
		attr.Size, attr.ModTime, attr.Version = f.draft.size, time.Now(), fmt.Sprintf("draft %p %d", f, f.changes)
	})
	return err
}

func (f *file) readAt(ctx context.Context, p []byte, off int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.draft != nil {
		return f.draft.readAt(ctx, p, off)
	}
	content, err := f.published(ctx)
	if content == nil {
		return 0, cmp.Or(err, io.EOF)
	}
	return content.ReadAt(ctx, p, off)
}

// publish stores the draft, or else goes back to the previous version. The
// caller holds the folder's names for reading, and the file's lock.
func (f *file) publish(ctx context.Context) error {
	if f.draft == nil || f.path == "" {
		return nil
	}
	// A signal to the writer must not stop it half-way.
	if err := f.store(context.WithoutCancel(ctx)); err != nil {
		f.revert(err)
		return err
	}
	for h := range f.handles {
		h.changed = false
	}
	return nil
}

func (f *file) store(ctx context.Context) error {
	d, attr, records := f.draft, f.attr.Load(), f.folder.records()
	content, err := d.complete(ctx)
	if err != nil {
		return err
	}
	tag, err := keyrecord.TagOf(d.scratch)
	if err != nil {
		return err
	}
	record := &keyrecord.Record{Path: f.path, Tag: tag, ID: attr.ID, Mode: attr.Mode, ModTime: attr.ModTime, Key: new(d.key), KEK: f.folder.KEK}
	if err := records.Put(ctx, record); err != nil {
		return err
	}
	if err := d.scratch.Publish(ctx, f.path, d.key.FileLength, f.record != nil); err != nil {
		if errors.Is(err, fs.ErrExist) { // after any other failure the file may be there, and need its key
			f.folder.removeRecord(ctx, record)
		}
		return err
	}
	f.folder.removeRecord(ctx, f.record)
	f.closeContent()
	f.record, f.content, f.draft = record, content, nil
	f.attr.Store(new(AttrOf(record)))
	return nil
}

// revert discards the draft. Handles whose changes are lost fail from then on,
// since their later writes would land on content that they have never seen.
func (f *file) revert(cause error) {
	if f.draft == nil {
		return
	}
	f.draft.discard()
	f.draft = nil
	for h := range f.handles {
		if h.changed || f.record == nil {
			h.changed, h.failure = false, cmp.Or(h.failure, cause)
		}
	}
	if f.record != nil {
		f.attr.Store(new(AttrOf(f.record)))
		return
	}
	f.folder.unregister(f) // it never came to be
}

// setAttr changes the mode or the time: of the draft if there is one, and else in the record.
func (f *file) setAttr(ctx context.Context, change Change) error {
	if f.draft == nil && f.record != nil && f.path != "" {
		record, err := f.folder.changeRecord(ctx, f.record, change)
		if err != nil {
			return err
		}
		f.record = record
	}
	f.update(func(attr *Attr) { change.apply(&attr.Mode, &attr.ModTime) })
	return nil
}

// A Change sets the attributes that are not nil.
type Change struct {
	Mode    *uint32
	ModTime *time.Time
	Size    *int64
}

func (c Change) apply(mode *uint32, modTime *time.Time) {
	if c.Mode != nil {
		*mode = *c.Mode & 0o777
	}
	if c.ModTime != nil {
		*modTime = *c.ModTime
	}
}

func (d *Folder) newScratch() (*store.Scratch, error) { return store.NewScratch(d.store(), scratchDir) }
