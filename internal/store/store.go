// Package store reads and writes stored objects, and maps the locations that
// a table records to where its files are now.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// A Store is a folder that nothing leads out of. Names are relative to it,
// separated by slashes, and literal; "" is the folder itself. A name that does
// not exist gives fs.ErrNotExist, and one that is refused fs.ErrPermission.
type Store interface {
	// Stat describes a file or folder.
	Stat(ctx context.Context, name string) (Info, error)
	// List returns a folder's entries, sorted by name.
	List(ctx context.Context, dir string) ([]Info, error)
	// Open returns the present version of a file. Its reads fail once ctx ends, unless it is detached.
	Open(ctx context.Context, name string) (Object, error)
	// Create begins a file, and the folders that lead to it. Nothing shows until the Writer commits.
	Create(ctx context.Context, name string, options CreateOptions) (Writer, error)
	// Remove deletes a file or an empty folder.
	Remove(ctx context.Context, name string) error
	// URI spells a name for people and for metadata: an absolute path, or a location such as s3://bucket/key.
	URI(name string) string
	Capabilities() Capabilities
	Close() error
}

// Capabilities say how a store differs from the others.
type Capabilities struct {
	// Slow is set if each request crosses a network, so that it pays to make few, and many at once.
	Slow bool
	// Flat is set for an object store, which has keys and no folders. It cannot rename, names
	// must be UTF-8, a//b is not a/b, and credentials that may read need not be allowed to list.
	Flat bool
	// Overwrites is set if two writers that create one name at the same moment may both succeed. Nothing can commit there without a catalog.
	Overwrites bool
	// Disk is set for a local folder, which can also rename, lock and hold scratch files.
	Disk *Disk
}

// Info describes a stored file or folder.
type Info struct {
	Name    string // the last element only
	Size    int64
	ModTime time.Time
	IsDir   bool
	// IsLink marks a symlink. The other fields describe its target, if that is inside the store.
	IsLink bool
	// Version changes whenever the content does.
	Version string
}

// An Object is one version of a stored file, safe for concurrent reads.
// Close ends the reads that are under way.
type Object interface {
	io.ReaderAt
	io.Closer
	Info() Info
	// Remote reports whether each read crosses a network.
	Remote() bool
	// Detach lets reads outlive the context that opened the object, as those of a file in a mount must.
	// No read may be under way.
	Detach()
}

// ErrChanged says that the version of a file that was opened is gone.
var ErrChanged = errors.New("the object was replaced or deleted while it was being read: open it again")

// ErrTooLarge is returned by ReadFile for a file over its limit.
var ErrTooLarge = errors.New("the file is too large")

// ReadFile returns a whole file of at most limit bytes.
func ReadFile(ctx context.Context, s Store, name string, limit int64) ([]byte, Info, error) {
	object, err := OpenSized(ctx, s, name, min(limit, spanSize))
	if err != nil {
		return nil, Info{}, err
	}
	defer func() { _ = object.Close() }()
	info := object.Info()
	if info.Size > limit {
		return nil, info, fmt.Errorf("%s: %w: %d bytes, and the limit is %d", s.URI(name), ErrTooLarge, info.Size, limit)
	}
	data := make([]byte, info.Size)
	if _, err := io.ReadFull(io.NewSectionReader(object, 0, info.Size), data); err != nil {
		return nil, info, fmt.Errorf("read %s: %w", s.URI(name), err)
	}
	return data, info, nil
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
