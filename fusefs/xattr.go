package fusefs

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"

	"icefs/internal/base/vfs"
)

var _ interface {
	fs.NodeGetxattrer
	fs.NodeListxattrer
	fs.NodeSetxattrer
	fs.NodeRemovexattrer
} = (*node)(nil)

func (n *node) Getxattr(ctx context.Context, attr string, dest []byte) (uint32, syscall.Errno) {
	if !strings.HasPrefix(attr, "user.") {
		return 0, syscall.ENOTSUP // so ls -l asks for ACLs and security labels once, and not of each file
	}
	path, err := n.path()
	if n.attributes().Type != vfs.File || err == nil && !slices.Contains(n.fs.tree.XattrNames(path), attr) {
		return 0, fs.ENOATTR
	}
	var value string
	if err == nil {
		call := interruptible(ctx)
		defer call.end()
		value, err = n.fs.tree.Xattr(call, path, attr)
	}
	if err != nil {
		return 0, n.fs.errno("getxattr", path, err)
	}
	return reply(dest, value)
}

func (n *node) Listxattr(_ context.Context, dest []byte) (uint32, syscall.Errno) {
	var names strings.Builder
	if path, err := n.path(); err == nil && n.attributes().Type == vfs.File {
		for _, name := range n.fs.tree.XattrNames(path) {
			names.WriteString(name + "\x00")
		}
	}
	return reply(dest, names.String())
}

// Setxattr says "not supported" of what a mount made, which cp -p passes over.
func (n *node) Setxattr(context.Context, string, []byte, uint32) syscall.Errno {
	if n.attributes().ID != "" || n.IsRoot() {
		return syscall.ENOTSUP
	}
	return syscall.EPERM
}

func (n *node) Removexattr(ctx context.Context, attr string) syscall.Errno {
	return n.Setxattr(ctx, attr, nil, 0)
}

// reply gives the size that is needed even when dest is too small, which is how callers ask for it.
func reply(dest []byte, value string) (uint32, syscall.Errno) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), syscall.ERANGE
	}
	return uint32(len(value)), 0
}
