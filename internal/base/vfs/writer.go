package vfs

import (
	"context"
	"time"
)

// A Writer changes a tree. Each call stops waiting when its context ends.
type Writer interface {
	// Create begins an empty file. With exclusive, it never replaces one that appears meanwhile.
	Create(ctx context.Context, path string, mode uint32, exclusive bool) (Writable, error)
	// OpenFile opens a file to change it. With replacing, its content is not needed, and may be damaged.
	OpenFile(ctx context.Context, path string, replacing bool) (Writable, error)
	// SetAttr changes a file or folder. A new size is published at once.
	SetAttr(ctx context.Context, path string, change Change) (Node, error)
	Mkdir(ctx context.Context, path string, mode uint32) (Node, error)
	// Remove unlinks a file, or with isDir removes an empty folder.
	Remove(ctx context.Context, path string, isDir bool) error
	Rename(ctx context.Context, from, to string, replace bool) error
}

// AtEnd is the offset of a write that appends.
const AtEnd = -1

// A Writable is an open file that a mount made. All handles of the file see each change at
// once. The store sees it when it is published: by Sync, by the last Flush, or else by Close.
type Writable interface {
	Handle
	// Reopen returns another handle of the same file, or nil if its last one has been closed.
	Reopen() Writable
	WriteAt(ctx context.Context, p []byte, off int64) error
	SetAttr(ctx context.Context, change Change) error
	Sync(ctx context.Context) error
	// Pending reports whether the handle has changes to publish, or has lost some.
	Pending() bool
	// Flush is told of each close of a descriptor, and returns why the handle's changes are lost, if they are.
	Flush(ctx context.Context, closing Closing) error
}

// A Change sets the attributes that are not nil.
type Change struct {
	Mode    *uint32
	ModTime *time.Time
	Size    *int64
}

// A Closing describes the close of one of a handle's descriptors.
type Closing struct {
	// Killed says that the writer has died by a signal, so its changes must not be published.
	Killed bool
	// Unused says that nothing was written, and that the process which was to write has died by a signal.
	Unused bool
	// Last says that no other descriptor is known to remain.
	Last bool
}
