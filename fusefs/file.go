package fusefs

import (
	"context"
	"io"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/tree"
)

// A fileHandle is a file that is open for reading.
type fileHandle struct {
	fs     *filesystem
	path   string
	handle tree.Handle
}

var _ interface {
	fs.FileReader
	fs.FileReleaser
} = (*fileHandle)(nil)

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	path, err := n.path()
	if err == nil && n.attributes().ID != "" {
		return n.openWritten(ctx, path, flags)
	}
	if err == nil && opensForWriting(flags) {
		return nil, 0, syscall.EPERM
	}
	var handle tree.Handle
	if err == nil {
		call := interruptible(ctx)
		defer call.end()
		handle, err = n.fs.tree.Open(call, path)
	}
	if err != nil {
		return nil, 0, n.fs.errno("open", path, err)
	}
	file := &fileHandle{n.fs, path, handle}
	opened, known := handle.Node(), n.attributes()
	switch {
	case opened.Type == tree.Stream:
		return file, fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH, 0
	case opened.Version != known.Version:
		handle.Close()
		return nil, 0, syscall.ESTALE
	case opened.Size != known.Size:
		known.Size = opened.Size
		n.setAttributes(known)
		_ = n.NotifyContent(-1, 0) // drops only the attributes, and fails only if the kernel has none
	}
	return file, fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH, 0
}

func (h *fileHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	result, err := read(ctx, h.handle.ReadAt, dest, off)
	if err != nil {
		return nil, h.fs.openErrno("read", h.path, err)
	}
	return result, 0
}

// read succeeds whole or not at all, since the kernel takes a short reply for the end of the file.
func read(ctx context.Context, readAt func(context.Context, []byte, int64) (int, error), dest []byte, off int64) (fuse.ReadResult, error) {
	call := interruptible(ctx)
	defer call.end()
	n, err := readAt(call, dest, off)
	if err != nil && err != io.EOF {
		return nil, err
	}
	return fuse.ReadResultData(dest[:n]), nil
}

func (h *fileHandle) Release(context.Context) syscall.Errno {
	h.handle.Close()
	return 0
}
