package fusefs

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/base/vfs"
)

func (n *node) Setattr(ctx context.Context, file fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if n.IsRoot() { // rsync -a and cp -a set the attributes of the folder that they copy into
		return n.Getattr(ctx, file, out)
	}
	// Owners and access times are not kept, but cp -p must not fail for them.
	var change vfs.Change
	if mode, ok := in.GetMode(); ok {
		change.Mode = &mode
	}
	if modTime, ok := in.GetMTime(); ok {
		change.ModTime = &modTime
	}
	if size, ok := in.GetSize(); ok {
		change.Size = new(int64(size))
	}
	call := interruptible(ctx)
	defer call.end()
	attr, err := n.apply(call, file, change)
	if err != nil {
		path, _ := n.lastPath()
		return n.fs.errno("setattr", path, err)
	}
	n.update(attr)
	n.fillOut(out)
	return 0
}

func (n *node) apply(ctx context.Context, through fs.FileHandle, change vfs.Change) (vfs.Node, error) {
	if n.fs.writer == nil { // root can remount it
		return vfs.Node{}, syscall.EROFS
	}
	if h, ok := through.(*writtenHandle); ok {
		err := h.file.SetAttr(ctx, change)
		return h.file.Node(), err
	}
	if file := n.reopen(); file != nil { // fchmod names no descriptor, and the file may have lost its name
		defer file.Close()
		err := file.SetAttr(ctx, change)
		if err == nil && change.Size != nil {
			err = file.Flush(ctx, vfs.Closing{Last: true})
		}
		return file.Node(), err
	}
	path, err := n.path()
	if err != nil {
		return vfs.Node{}, err
	}
	return n.fs.writer.SetAttr(ctx, path, change)
}
