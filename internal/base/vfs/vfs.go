// Package vfs is the contract between a tree of files and what serves it.
//
// Paths are relative to the tree's root, which is "". An error that is a bare
// syscall.Errno is meant for the calling program.
package vfs

import (
	"context"
	"strings"
	"time"
)

// Type is what a node is.
type Type uint8

// The types.
const (
	File Type = iota
	Dir
	Link
	// A Stream is a file that is made as it is read, so its size is not known.
	Stream
)

// A Node describes what is at a path.
type Node struct {
	Name    string
	Type    Type
	Size    int64
	ModTime time.Time
	// Target is where a Link leads.
	Target string
	// Version changes whenever a file's content does, other than through this tree.
	// A Stream has none if its content may differ each time that it is made.
	Version string
	// ID is set for what a mount made. It stays the same through writes and renames.
	ID string
	// Mode holds the permissions of what has an ID.
	Mode uint32
	// Private marks a file that may show keys, and so is for the mount's owner alone. The Node of a Handle has the last word.
	Private bool
	// Unlinked marks an open file that has lost its name.
	Unlinked bool
	// Volatile marks a node that the table's next commit may change.
	Volatile bool
	// Partial marks a listed node of which only Name and Type are known. Stat has the rest, at a cost.
	Partial bool
	// Nearby, in the Node of a Handle, says that the file can be read before it is asked for, at little cost.
	Nearby bool
}

// A Handle is an open file, pinned to one version. It is safe for concurrent use.
type Handle interface {
	// ReadAt is io.ReaderAt's method, but stops waiting when ctx ends.
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
	// Node describes the version that was opened.
	Node() Node
	Close()
}

// A Lender is a Handle that can be read without a copy, as with cache.Reader's Borrow.
type Lender interface {
	Borrow(ctx context.Context, off int64, size int) (parts [][]byte, release func(), err error)
}

// nameEscaper escapes % too, so that no two texts share a name.
var nameEscaper = strings.NewReplacer("%", "%25", "/", "%2F", "\x00", "%00")

// EscapeName makes a file's name of any text.
func EscapeName(text string) string {
	if strings.Trim(text, ".") == "" { // no file can be called "", "." or ".."
		return "%" + text
	}
	return nameEscaper.Replace(text)
}
