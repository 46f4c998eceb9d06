package fusefs

import (
	"context"
	"syscall"

	"icefs/internal/base/vfs"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// These calls come only to a writable mount: the kernel refuses them in a read-only one.
var _ interface {
	fs.NodeCreater
	fs.NodeMkdirer
	fs.NodeUnlinker
	fs.NodeRmdirer
	fs.NodeRenamer
	fs.NodeSetattrer
	fs.NodeSymlinker
	fs.NodeLinker
	fs.NodeMknoder
} = (*node)(nil)

// change runs an operation on a name in the folder n.
func (n *node) change(ctx context.Context, operation, name string, do func(ctx context.Context, path string) error) syscall.Errno {
	if n.fs.writer == nil { // root can remount it
		return syscall.EROFS
	}
	path, err := n.childPath(name)
	if err == nil {
		call := interruptible(ctx)
		defer call.end()
		err = do(call, path)
	}
	if err != nil {
		return n.fs.errno(operation, path, err)
	}
	return 0
}

func (n *node) made(ctx context.Context, path, name string, attr vfs.Node, out *fuse.EntryOut) *fs.Inode {
	attr.Name = name
	return n.child(ctx, path, attr, out)
}

func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (child *fs.Inode, file fs.FileHandle, openFlags uint32, errno syscall.Errno) {
	errno = n.change(ctx, "create", name, func(call context.Context, path string) error {
		handle, err := n.fs.writer.Create(call, path, mode, flags&syscall.O_EXCL != 0)
		if err == syscall.EEXIST && flags&syscall.O_EXCL == 0 {
			return syscall.ESTALE // another host has made it: the kernel looks again, and opens it
		} else if err != nil {
			return err
		}
		child = n.made(ctx, path, name, handle.Node(), out)
		file, openFlags = child.Operations().(*node).attach(ctx, handle, flags|syscall.O_CREAT), n.fs.writtenOpenFlags()
		return nil
	})
	return child, file, openFlags, errno
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (child *fs.Inode, errno syscall.Errno) {
	errno = n.change(ctx, "mkdir", name, func(call context.Context, path string) error {
		attr, err := n.fs.writer.Mkdir(call, path, mode)
		if err == nil {
			child = n.made(ctx, path, name, attr, out)
		}
		return err
	})
	return child, errno
}

func (n *node) Unlink(ctx context.Context, name string) syscall.Errno {
	return n.change(ctx, "unlink", name, func(call context.Context, path string) error { return n.fs.writer.Remove(call, path, false) })
}

func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno {
	return n.change(ctx, "rmdir", name, func(call context.Context, path string) error { return n.fs.writer.Remove(call, path, true) })
}

func (n *node) Rename(ctx context.Context, name string, newParent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	const noReplace = 1 // RENAME_NOREPLACE
	if flags&^noReplace != 0 {
		return syscall.EINVAL
	}
	return n.change(ctx, "rename", name, func(call context.Context, from string) error {
		to, err := newParent.(*node).childPath(newName)
		if err != nil {
			return err
		}
		return n.fs.writer.Rename(call, from, to, flags&noReplace == 0)
	})
}

// An object store has no links or devices. EPERM is how Linux says that a filesystem cannot hold them.

func (*node) Symlink(context.Context, string, string, *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

func (*node) Link(context.Context, fs.InodeEmbedder, string, *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

func (*node) Mknod(context.Context, string, uint32, uint32, *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}
