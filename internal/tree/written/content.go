package written

import (
	"context"
	"errors"
	"syscall"

	"icefs/ags1"
	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/keymeta"
)

// An object can no longer be read once it is replaced or deleted, as a file on a disk can.
// So an open object is copied, still encrypted, into the temporary folder.
const (
	// maxCopiedAtOpen protects a reader from other mounts.
	maxCopiedAtOpen = 8 << 20
	// maxCopiedAtUnlink protects it from this one.
	maxCopiedAtUnlink = 64 << 20
)

// content is one version of a file. It never changes.
type content interface {
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
	Close()
}

// storedContent is read from the store, through the cache.
type storedContent struct {
	*cache.Reader
	file *envelope.File
}

func (c storedContent) Close() {
	c.Reader.Close()
	_ = c.file.Close()
}

// damagedContent cannot be read, but can be replaced.
type damagedContent struct{ err error }

func (c damagedContent) ReadAt(context.Context, []byte, int64) (int, error) { return 0, c.err }
func (damagedContent) Close()                                               {}

// sealedContent is a whole AGS1 file in a scratch file, which stays readable after it is published.
type sealedContent struct {
	reader  *ags1.Reader
	scratch *store.Scratch
	key     keymeta.Metadata
}

func (c *sealedContent) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return c.reader.ReadAt(p, off)
}

func (c *sealedContent) Close() { _ = c.scratch.Close() }

// openContent takes over an entry.
func (d *Folder) openContent(ctx context.Context, entry *keyrecord.Entry) (content, error) {
	switch {
	case entry.IsDir:
		return nil, syscall.EISDIR
	case entry.KeyErr != nil:
		entry.Close()
		return nil, entry.KeyErr
	}
	file, err := envelope.Open(entry.Object, envelope.Spec{Key: entry.Record.Key})
	if err != nil {
		return damagedUnlessTransient(err)
	}
	if entry.Record.IsOutlined() {
		return d.openOutlined(ctx, entry.Record, d.cached("outline "+entry.Record.Tag, file))
	}
	return d.cached("written "+entry.Record.Tag+" "+entry.Version, file), nil
}

func damagedUnlessTransient(err error) (content, error) {
	if fault.Transient(err) {
		return nil, err
	}
	return damagedContent{err}, nil
}

func (d *Folder) cached(id string, file *envelope.File) storedContent {
	file.Stored.Detach()
	return storedContent{d.cache.NewReader(d.table.Load().Files().CacheID(id), file), file}
}

// mayVanish reports whether content is an object of at most limit bytes that is not in memory.
func mayVanish(c content, limit int64) bool {
	stored, ok := c.(storedContent)
	return ok && stored.file.Remote() && !stored.file.InMemory() && stored.file.Size() <= limit
}

// pin takes over content that has just been opened, and returns what to read it from.
func (d *Folder) pin(ctx context.Context, opened content, size int64) (content, error) {
	if !mayVanish(opened, maxCopiedAtOpen) {
		return opened, nil
	}
	copied, err := d.copyOf(ctx, opened, size)
	if _, noRoom := errors.AsType[*store.WriteError](err); noRoom || err != nil && !fault.Transient(err) {
		return opened, nil // the sound blocks can still be read
	}
	opened.Close()
	return copied, err
}

// copyOf encrypts content anew, into a scratch file.
func (d *Folder) copyOf(ctx context.Context, original content, size int64) (*sealedContent, error) {
	draft, err := d.newDraft(original, size)
	if err != nil {
		return nil, err
	}
	copied, err := draft.seal(ctx)
	if err != nil {
		draft.discard()
	}
	return copied, err
}
