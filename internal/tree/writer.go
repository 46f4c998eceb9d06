package tree

import (
	"context"
	"syscall"

	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/write/rewrite"
)

// writer sends each change to the engines' files, or to the users'.
type writer struct{ *Tree }

// route returns who has a path, and its name there. It returns no writer for what icefs keeps in the engine folder.
func (w writer) route(path string) (vfs.Writer, string) {
	name, inLake := store.Within(LakeDir, path)
	switch {
	case !inLake:
		return w.written, path
	case isOurs(name):
		return nil, name
	}
	return w.written.Engines(), name
}

func (w writer) Create(ctx context.Context, path string, mode uint32, exclusive bool) (vfs.Writable, error) {
	to, name := w.route(path)
	if to == nil {
		return nil, syscall.EPERM
	}
	return to.Create(ctx, name, mode, exclusive)
}

func (w writer) OpenFile(ctx context.Context, path string, replacing bool) (vfs.Writable, error) {
	to, name := w.route(path)
	if to == nil {
		return nil, syscall.EPERM
	}
	return to.OpenFile(ctx, name, replacing)
}

func (w writer) SetAttr(ctx context.Context, path string, change vfs.Change) (Node, error) {
	to, name := w.route(path)
	switch {
	case to != nil:
		return to.SetAttr(ctx, name, change)
	case rewrite.IsFolder(name): // Hadoop sets the mode of the folders that it writes to
		return w.Stat(ctx, path)
	}
	return Node{}, syscall.EPERM
}

func (w writer) Mkdir(ctx context.Context, path string, mode uint32) (Node, error) {
	to, name := w.route(path)
	switch {
	case to != nil:
		return to.Mkdir(ctx, name, mode)
	case rewrite.IsFolder(name):
		return Node{}, syscall.EEXIST
	}
	return Node{}, syscall.EPERM
}

func (w writer) Remove(ctx context.Context, path string, isDir bool) error {
	to, name := w.route(path)
	switch {
	case to != nil:
		return to.Remove(ctx, name, isDir)
	case rewrite.IsFolder(name) && isDir: // ClickHouse removes the folders above a file until it gets this
		return syscall.ENOTEMPTY
	case rewrite.IsFolder(name):
		return syscall.EISDIR
	case isDir:
		return syscall.ENOTDIR
	}
	return w.lake.Load().unlink(ctx, name)
}

func (w writer) Rename(ctx context.Context, from, to string, replace bool) error {
	source, fromName := w.route(from)
	target, toName := w.route(to)
	switch {
	case source == nil || target == nil:
		return syscall.EPERM
	case (fromName == from) != (toName == to): // mv then copies
		return syscall.EXDEV
	}
	return source.Rename(ctx, fromName, toName, replace)
}
