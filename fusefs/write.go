package fusefs

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/caller"
	"icefs/internal/staging"
	"icefs/internal/task"
	"icefs/internal/tree"
)

// A writtenHandle is an open file that a mount made.
type writtenHandle struct {
	*staging.Handle
	node *node
	// opener is the process that opened it for writing, or 0.
	opener         uint32
	writesDirectly bool

	mu      sync.Mutex
	lastTID uint32
	writers map[uint32]bool // the processes that have written through it
}

var _ interface {
	fs.FileReader
	fs.FileWriter
	fs.FileFlusher
	fs.FileFsyncer
	fs.FileReleaser
} = (*writtenHandle)(nil)

func callerOf(ctx context.Context) uint32 {
	if from, ok := fuse.FromContext(ctx); ok {
		return from.Pid
	}
	return 0
}

func opensForWriting(flags uint32) bool {
	return flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0
}

func (n *node) openWritten(ctx context.Context, path string, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	call := interruptible(ctx)
	defer call.end()
	handle, err := n.fs.writer.OpenFile(call, path, flags&syscall.O_TRUNC != 0)
	if err == syscall.ENOENT {
		err = syscall.ESTALE // the kernel looks again, and creates the file if it is to
	}
	if err != nil {
		return nil, 0, n.fs.errno("open", path, err)
	}
	if handle.Attr().ID != n.attributes().ID {
		_ = handle.Flush(ctx, staging.Closing{Killed: true, Last: true}) // takes back a truncation
		_ = handle.Close(ctx)
		return nil, 0, syscall.ESTALE
	}
	h, openFlags := n.attach(ctx, handle, flags)
	return h, openFlags, 0
}

// attach makes a handle the node's, and chooses how the kernel caches for it.
//
// A lone writer that cannot read passes the page cache by, which would only cost
// it time. While it writes so, others do too, or they could keep a stale page.
func (n *node) attach(ctx context.Context, handle *staging.Handle, flags uint32) (_ *writtenHandle, openFlags uint32) {
	h := &writtenHandle{Handle: handle, node: n, writers: map[uint32]bool{}}
	if opensForWriting(flags) || flags&syscall.O_CREAT != 0 {
		h.opener = caller.Process(callerOf(ctx))
	}
	version := handle.Attr().Version
	n.mu.Lock()
	defer n.mu.Unlock()
	alone := len(n.handles) == 0 && flags&syscall.O_ACCMODE == syscall.O_WRONLY && n.fs.mapsDirect.Load()
	switch {
	case alone || slices.ContainsFunc(n.handles, func(other *writtenHandle) bool { return other.writesDirectly }):
		openFlags, version, h.writesDirectly = fuse.FOPEN_DIRECT_IO, "", opensForWriting(flags)
	case n.cachedVersion == version:
		openFlags = fuse.FOPEN_KEEP_CACHE
	}
	n.cachedVersion, n.handles = version, append(n.handles, h)
	return h, openFlags
}

// distrustCache makes the next open drop the kernel's pages. They take a change
// at once, and would keep it even if the previous version came back.
func (n *node) distrustCache() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cachedVersion = ""
}

// refuseChange answers a change to a node that is not known as a mount's.
func (n *node) refuseChange(ctx context.Context) syscall.Errno {
	call := interruptible(ctx)
	defer call.end()
	if path, err := n.path(); err == nil && n.fs.writer != nil && n.fs.writer.Owns(call, path) {
		return syscall.ESTALE // another host has just made it, as the kernel finds when it looks again
	}
	return syscall.EPERM
}

// anyHandle returns one of the node's open handles, or nil. Only they reach a file that has been unlinked.
func (n *node) anyHandle() *writtenHandle {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.handles) == 0 {
		return nil
	}
	return n.handles[0]
}

func (h *writtenHandle) errno(operation string, err error) syscall.Errno {
	if err == nil {
		return 0
	}
	path, _ := h.node.path()
	return h.node.fs.openErrno(operation, path, err)
}

func (h *writtenHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	result, err := read(ctx, h.ReadAt, dest, off)
	return result, h.errno("read", err)
}

func (h *writtenHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	tid := callerOf(ctx)
	h.mu.Lock()
	if tid != h.lastTID || len(h.writers) == 0 {
		h.lastTID, h.writers[caller.Process(tid)] = tid, true
	}
	h.mu.Unlock()
	h.node.distrustCache()
	// The kernel writes a mapping's pages in nobody's name.
	if err := h.WriteAt(ctx, data, off, tid == 0); err != nil {
		return 0, h.errno("write", err)
	}
	return uint32(len(data)), 0
}

func (h *writtenHandle) Fsync(ctx context.Context, _ uint32) syscall.Errno {
	return h.errno("fsync", h.Sync(ctx))
}

// Flush comes with every close of every duplicate of a descriptor: a shell's >
// sends one before any write. Publishing then would replace the file with a
// part of its new content, so it waits while the caller, the opener or a
// relative still has a descriptor. If that guess is wrong, Release publishes.
func (h *writtenHandle) Flush(ctx context.Context) syscall.Errno {
	if !h.Pending() {
		return 0
	}
	tid := callerOf(ctx)
	// A process that closes files in execve holds a lock that parts of /proc wait for.
	limited, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	closing, _ := task.Await(limited, func() (staging.Closing, error) { return h.inspect(tid), nil })
	return h.errno("close", h.Handle.Flush(ctx, closing))
}

func (h *writtenHandle) inspect(tid uint32) staging.Closing {
	pid := caller.Process(tid)
	h.mu.Lock()
	wrote, unwritten := h.writers[pid], len(h.writers) == 0
	h.mu.Unlock()
	if pid == 0 { // in another PID namespace: only the close that a shell's > begins with can be told
		return staging.Closing{Last: !unwritten}
	}
	opened, exiting := pid == h.opener, caller.IsExiting(tid)
	if !opened && !wrote && !exiting { // most often a child in execve, which must not be kept waiting
		return staging.Closing{}
	}
	name, _ := h.node.Parent()
	file := caller.File{Inode: h.node.StableAttr().Ino, Name: name}
	remains := !opened && (file.HeldBy(h.opener) || file.IsOutputOf(caller.Parent(tid))) ||
		!exiting && file.HeldBy(tid) ||
		!wrote && slices.ContainsFunc(caller.Children(pid), file.IsOutputOf) // it opened the file for a child to write
	// A child that merely inherited the descriptor spoils nothing by dying, unless the file was left to it.
	return staging.Closing{Killed: (opened || wrote || unwritten || !remains) && exiting && caller.Killed(tid), Last: !remains}
}

func (h *writtenHandle) Release(ctx context.Context) syscall.Errno {
	errno := h.errno("release", h.Close(ctx)) // it reaches only the log
	if h.Failed() {                           // those who still have it open must not read what was taken back
		_ = h.node.NotifyContent(0, 0) // fails only if the kernel has forgotten the file
	}
	n := h.node
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handles = slices.DeleteFunc(n.handles, func(other *writtenHandle) bool { return other == h })
	return errno
}

func (n *node) Setattr(ctx context.Context, file fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if n.IsRoot() { // rsync -a and cp -a set the attributes of the folder that they copy into
		return n.Getattr(ctx, file, out)
	}
	if n.attributes().ID == "" {
		return n.refuseChange(ctx)
	}
	// Owners and access times are not kept, but cp -p must not fail for them.
	var change staging.Change
	if mode, ok := in.GetMode(); ok {
		change.Mode = &mode
	}
	if modTime, ok := in.GetMTime(); ok {
		change.ModTime = &modTime
	}
	if size, ok := in.GetSize(); ok {
		change.Size = new(int64(size))
		n.distrustCache()
	}
	var attr staging.Attr
	path, err := n.path()
	handle, _ := file.(*writtenHandle)
	if handle == nil && err != nil {
		handle = n.anyHandle()
	}
	if handle != nil {
		err = handle.SetAttr(ctx, change)
		attr = handle.Attr()
	} else if err == nil {
		call := interruptible(ctx)
		defer call.end()
		attr, err = n.fs.writer.SetAttr(call, path, change)
	}
	if err != nil {
		return n.fs.errno("setattr", path, err)
	}
	n.setAttributes(tree.WrittenNode(attr))
	n.fillOut(out)
	return 0
}
