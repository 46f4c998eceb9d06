package fusefs

import (
	"context"
	"math"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/base/vfs"
)

// A writtenHandle is an open file that a mount made.
type writtenHandle struct {
	file  vfs.Writable
	node  *node
	users users
}

var _ interface {
	fs.FileReader
	fs.FileWriter
	fs.FileFlusher
	fs.FileFsyncer
	fs.FileReleaser
} = (*writtenHandle)(nil)

func opensForWriting(flags uint32) bool {
	return flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0
}

// openWritten opens a file that a mount made. All of a node's handles are of one file, because
// the kernel keeps one size and one set of mapped pages for them. The look-up that comes before
// each open has made sure that the node's file was still the newest.
func (n *node) openWritten(ctx context.Context, flags uint32) (*writtenHandle, error) {
	call := interruptible(ctx)
	defer call.end()
	for {
		file := n.reopen()
		if file == nil {
			var err error
			if file, err = n.openNewest(call, flags); err != nil {
				return nil, err
			}
		}
		h := n.attach(ctx, file, flags)
		if h == nil { // another open was quicker, and got another version
			file.Close()
			continue
		}
		if flags&syscall.O_TRUNC != 0 {
			if err := file.SetAttr(call, vfs.Change{Size: new(int64(0))}); err != nil {
				_ = h.Release(ctx)
				return nil, err
			}
		}
		return h, nil
	}
}

// openNewest opens what has the node's name now. It may have been replaced since the look-up, and
// ESTALE is no answer to that: the kernel looks again only once, and a busy file changes more often.
func (n *node) openNewest(ctx context.Context, flags uint32) (file vfs.Writable, err error) {
	path, err := n.lastPath()
	if err != nil {
		return nil, err
	}
	if opensForWriting(flags) {
		file, err = n.fs.openToWrite(ctx, path, flags)
	} else {
		var handle vfs.Handle
		handle, err = n.fs.tree.Open(ctx, path)
		if err == nil {
			file, _ = handle.(vfs.Writable)
			if file == nil {
				handle.Close()
				err = syscall.ESTALE
			}
		}
	}
	if err != nil {
		return nil, err
	}
	// The kernel has checked the node's permissions. And where it reads through its pages, it trusts the node's size.
	if opened, known := file.Node(), n.attributes(); opened.Mode != known.Mode && n.fs.AllowOther || !n.fs.mapsDirect.Load() && !sameFile(opened, known) {
		file.Close()
		return nil, syscall.ESTALE
	}
	return file, nil
}

func (f *filesystem) openToWrite(ctx context.Context, path string, flags uint32) (vfs.Writable, error) {
	if f.writer == nil { // root can remount it
		return nil, syscall.EROFS
	}
	file, err := f.writer.OpenFile(ctx, path, flags&syscall.O_TRUNC != 0)
	if err == syscall.ENOENT {
		err = syscall.ESTALE // the kernel looks again, and creates the file if it is to
	}
	return file, err
}

func sameFile(a, b vfs.Node) bool { return a.Type == b.Type && a.ID == b.ID && a.Version == b.Version }

// attach makes an open file the node's, or returns nil if the node has another.
func (n *node) attach(ctx context.Context, file vfs.Writable, flags uint32) *writtenHandle {
	h := &writtenHandle{file: file, node: n}
	if opensForWriting(flags) || flags&syscall.O_CREAT != 0 {
		h.users.noteOpen(callerOf(ctx))
	}
	opened := file.Node()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.handles) > 0 && !sameFile(opened, n.attr) {
		return nil
	}
	n.attr, n.handles = opened, append(n.handles, h)
	return h
}

// writtenOpenFlags keeps written files out of the page cache, so that every read asks the
// file that was opened. Before Linux 6.6 such a file could not be mapped, so there the pages
// are used, and dropped at each open.
func (f *filesystem) writtenOpenFlags() uint32 {
	if f.mapsDirect.Load() {
		return fuse.FOPEN_DIRECT_IO
	}
	return 0
}

// openFile returns the file that the node has open, or nil.
func (n *node) openFile() vfs.Writable {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.handles) == 0 {
		return nil
	}
	return n.handles[0].file
}

// reopen returns a new handle of that file, or nil.
func (n *node) reopen() vfs.Writable {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.handles) == 0 {
		return nil
	}
	return n.handles[0].file.Reopen()
}

// do runs an operation on the open file, which a signal can interrupt.
func (h *writtenHandle) do(ctx context.Context, name string, operation func(context.Context) error) syscall.Errno {
	call := interruptible(ctx)
	defer call.end()
	return h.errno(name, operation(call))
}

func (h *writtenHandle) errno(operation string, err error) syscall.Errno {
	if err == nil {
		return 0
	}
	path, _ := h.node.lastPath()
	return h.node.fs.openErrno(operation, path, err)
}

func (h *writtenHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	result, err := read(ctx, h.file.ReadAt, dest, off)
	if err == nil {
		h.node.fs.meter.Served(result.Size())
	}
	return result, h.errno("read", err)
}

func (h *writtenHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	h.users.noteWrite(callerOf(ctx))
	if errno := h.do(ctx, "write", func(ctx context.Context) error { return h.file.WriteAt(ctx, data, off) }); errno != 0 {
		return 0, errno
	}
	return uint32(len(data)), 0
}

func (h *writtenHandle) Fsync(ctx context.Context, _ uint32) syscall.Errno {
	return h.do(ctx, "fsync", h.file.Sync)
}

// Flush comes with every close of every duplicate of a descriptor. If it
// does not take one for the last, Release publishes the file.
func (h *writtenHandle) Flush(ctx context.Context) syscall.Errno {
	if !h.file.Pending() {
		return 0
	}
	closing := h.users.judgeClose(callerOf(ctx), h.node.inProc())
	return h.do(ctx, "close", func(ctx context.Context) error { return h.file.Flush(ctx, closing) })
}

func (h *writtenHandle) Release(context.Context) syscall.Errno {
	n, last := h.node, h.file.Node()
	n.mu.Lock()
	n.handles = slices.DeleteFunc(n.handles, func(other *writtenHandle) bool { return other == h })
	n.attr = last
	shared := len(n.handles) > 0
	n.mu.Unlock()
	h.file.Close()
	if shared && h.file.Pending() { // those who still have it open must not see pages that were taken back
		_ = n.NotifyContent(0, 0) // fails only if the kernel has forgotten the file
	}
	return 0
}

// appender turns the writes of O_APPEND descriptors into vfs.AtEnd. The offset that the kernel
// gives them is the size that it saw at the look-up, which another mount's write may have outdated.
type appender struct{ fuse.RawFileSystem }

func (a appender) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	if in.Flags&syscall.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		in.Offset = math.MaxUint64 // -1
	}
	return a.RawFileSystem.Write(cancel, in, data)
}

// Writev has the server call Write.
func (appender) Writev(<-chan struct{}, *fuse.WriteIn, [][]byte) (uint32, fuse.Status) {
	return 0, fuse.ENOSYS
}
