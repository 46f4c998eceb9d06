package fusefs

import (
	"context"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"

	"icefs/internal/base/vfs"
	"icefs/internal/table"
	"icefs/internal/tree"
)

var _ interface {
	fs.NodeGetxattrer
	fs.NodeListxattrer
	fs.NodeSetxattrer
	fs.NodeRemovexattrer
} = (*node)(nil)

const xattrPrefix = "user.icefs."

var xattrNames = []string{"kind", "envelope", "status", "location", "reason"}

func xattrValue(record *table.Record, name string) (value string, found bool) {
	switch name {
	case "kind":
		return record.Kind.String(), true
	case "envelope":
		return string(record.Envelope), true
	case "status":
		return string(record.Status), true
	case "location":
		return record.File.Location, true
	case "reason":
		if record.Reason != nil {
			value = *record.Reason
		}
		return value, true
	}
	return "", false
}

func (n *node) Getxattr(ctx context.Context, attr string, dest []byte) (uint32, syscall.Errno) {
	if !strings.HasPrefix(attr, "user.") {
		return 0, syscall.ENOTSUP // so ls -l asks for ACLs and security labels once, and not of each file
	}
	name, ours := strings.CutPrefix(attr, xattrPrefix)
	if !ours || n.attributes().Type != vfs.File {
		return 0, fs.ENOATTR
	}
	path, err := n.path()
	var record *table.Record
	if err == nil {
		call := interruptible(ctx)
		defer call.end()
		record, err = n.fs.tree.Describe(call, path)
	}
	if err != nil {
		return 0, n.fs.errno("getxattr", path, err)
	}
	if record != nil {
		if value, found := xattrValue(record, name); found {
			return reply(dest, value)
		}
	}
	return 0, fs.ENOATTR
}

func (n *node) Listxattr(_ context.Context, dest []byte) (uint32, syscall.Errno) {
	if path, err := n.path(); err != nil || n.attributes().Type != vfs.File || !tree.IsStored(path) {
		return 0, 0
	}
	return reply(dest, xattrPrefix+strings.Join(xattrNames, "\x00"+xattrPrefix)+"\x00")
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
