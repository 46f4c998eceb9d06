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

func (n *node) Open(ctx context.Context, _ uint32) (fs.FileHandle, uint32, syscall.Errno) {
	path, err := n.path()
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
	call := interruptible(ctx)
	defer call.end()
	n, err := h.handle.ReadAt(call, dest, off)
	// The kernel takes a short reply for the end of the file, so a read succeeds whole or not at all.
	if err != nil && err != io.EOF {
		return nil, h.fs.readErrno(h.path, err)
	}
	return fuse.ReadResultData(dest[:n]), 0
}

func (h *fileHandle) Release(context.Context) syscall.Errno {
	h.handle.Close()
	return 0
}
