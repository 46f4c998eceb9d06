package fusefs

import (
	"context"
	"io"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/base/vfs"
)

const largestPreloaded = 32 << 10

// A fileHandle is a file that is open for reading.
type fileHandle struct {
	fs     *filesystem
	path   string
	handle vfs.Handle
}

var _ interface {
	fs.FileReader
	fs.FileFsyncer
	fs.FileReleaser
} = (*fileHandle)(nil)

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if n.attributes().ID != "" {
		h, err := n.openWritten(ctx, flags)
		if err != nil {
			path, _ := n.lastPath()
			return nil, 0, n.fs.errno("open", path, err)
		}
		return h, n.fs.writtenOpenFlags(), 0
	}
	call := interruptible(ctx)
	defer call.end()
	path, err := n.path()
	if err == nil && opensForWriting(flags) {
		var file vfs.Writable
		file, err = n.fs.openToWrite(call, path, flags)
		if err == nil {
			file.Close()
			err = syscall.ESTALE // another mount has just made it, as the kernel finds when it looks again
		}
	}
	var handle vfs.Handle
	if err == nil {
		handle, err = n.fs.tree.Open(call, path)
	}
	if err != nil {
		return nil, 0, n.fs.errno("open", path, err)
	}
	file := &fileHandle{fs: n.fs, path: path, handle: handle}
	opened, known := handle.Node(), n.attributes()
	switch {
	case n.fs.withholds(ctx, opened):
		handle.Close()
		return nil, 0, syscall.EACCES
	case !sameFile(opened, known):
		handle.Close()
		return nil, 0, syscall.ESTALE
	case opened.Size != known.Size:
		known.Size = opened.Size
		n.update(known)
		_ = n.NotifyContent(-1, 0) // drops only the attributes, and fails only if the kernel has none
	}
	if opened.Size <= largestPreloaded && opened.Nearby {
		n.preloaded.Do(func() { n.preload(call, handle) })
	}
	return file, fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH, 0
}

// preload puts a small file into the page cache, which saves its reader a request. A failure is
// left for that request to meet. No other open may return meanwhile: a read would lock the pages,
// and a daemon that is killed while it waits for them could never exit.
func (n *node) preload(ctx context.Context, handle vfs.Handle) {
	data := make([]byte, handle.Node().Size)
	if got, _ := handle.ReadAt(ctx, data, 0); got == len(data) && got > 0 {
		_ = n.WriteCache(0, data)
		n.fs.meter.Served(got)
	}
}

func (h *fileHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	var result fuse.ReadResult
	var err error
	if lender, ok := h.handle.(vfs.Lender); ok {
		result, err = borrow(ctx, lender, off, len(dest))
	} else {
		result, err = read(ctx, h.handle.ReadAt, dest, off)
	}
	if err != nil {
		return nil, h.fs.openErrno("read", h.path, err)
	}
	h.fs.meter.Served(result.Size())
	return result, 0
}

// borrowed is a reply that the kernel copies straight out of the cache.
type borrowed struct {
	fuse.ReadResult
	parts   [][]byte
	release func()
}

func (b borrowed) Slices() ([][]byte, fuse.Status) { return b.parts, fuse.OK }
func (b borrowed) Done()                           { b.release() }

func borrow(ctx context.Context, lender vfs.Lender, off int64, size int) (fuse.ReadResult, error) {
	call := interruptible(ctx)
	defer call.end()
	parts, release, err := lender.Borrow(call, off, size)
	return borrowed{fuse.ReadResultVector(parts), parts, release}, err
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

func (*fileHandle) Fsync(context.Context, uint32) syscall.Errno { return 0 }

func (h *fileHandle) Release(context.Context) syscall.Errno {
	h.handle.Close()
	return 0
}
