package fusefs

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/internal/base/vfs"
	"icefs/internal/host/caller"
)

// A stream's size is known only once all of it has been made, and tar, git and DuckDB read no further than
// the size. So stat makes the stream and counts, or fails. A look-up and an open make nothing, and neither
// does a stat by one of the few programs that are known not to rely on the size.
//
// Each look-up gives a stream an inode of its own, so that the size and pages that the kernel holds
// for one reader are never those that another program was given.

var (
	// sizeShowers are told 0 for a size that is not known.
	sizeShowers = []string{"ls", "dir", "vdir", "tree", "eza", "exa", "lsd", "head", "grep"}
	// endReaders are told unknownSize, since some versions of cat try splice first.
	endReaders = []string{"cat"}
)

const (
	// unknownSize makes sendfile ask for a page, and so meet pageGuard. With 0 it would find the file empty.
	unknownSize = 1 << 60
	// A program that stats a changing stream and opens it within keptFor gets the content that was
	// measured. One that is larger than largestKept is made again, and fails if its size has changed.
	keptFor     = 2 * time.Second
	largestKept = 4 << 20
)

// A measurement is the outcome of making a whole stream.
type measurement struct {
	size int64
	// data is the content of a small stream that has no version.
	data []byte
	at   time.Time
}

// measurements are those that outlast an inode.
type measurements struct {
	ofVersions  *lru.Cache[streamVersion, *measurement]
	ofProcesses *lru.Cache[streamReader, *measurement]
	inodes      atomic.Uint64
}

type streamVersion struct{ path, version string }

type streamReader struct {
	path    string
	process uint32
}

func newMeasurements() *measurements {
	m := &measurements{}
	// These fail only for a size below 1.
	m.ofVersions, _ = lru.New[streamVersion, *measurement](1 << 16)
	m.ofProcesses, _ = lru.New[streamReader, *measurement](16)
	return m
}

// A streamNode is one look-up of a vfs.Stream.
type streamNode struct {
	fs.Inode
	fs   *filesystem
	path string
	attr vfs.Node

	// measured is set once the kernel is given the true size.
	measured atomic.Pointer[measurement]
}

var _ interface {
	fs.NodeGetattrer
	fs.NodeOpener
	fs.NodeLseeker
	fs.NodeSetattrer
	fs.NodeStatfser
} = (*streamNode)(nil)

// streamChild answers a look-up. Its time-outs stay 0, so that each stat comes to Getattr.
func (n *node) streamChild(ctx context.Context, path string, attr vfs.Node, out *fuse.EntryOut) *fs.Inode {
	child := &streamNode{fs: n.fs, path: path, attr: attr}
	if attr.Version == "" {
		if m, found := n.fs.measurements.ofProcesses.Get(child.readerOf(ctx)); found && time.Since(m.at) < keptFor {
			child.measured.Store(m)
		}
	}
	child.fill(&out.Attr, unknownSize)
	id := identity(path, attr)
	id.Gen = n.fs.measurements.inodes.Add(1)
	return n.NewInode(ctx, child, id)
}

// known returns the stream's measurement, or nil if none has been made.
func (n *streamNode) known() *measurement {
	if m := n.measured.Load(); m != nil {
		return m
	}
	m, _ := n.fs.measurements.ofVersions.Get(streamVersion{n.path, n.attr.Version})
	return m
}

func (n *streamNode) fill(out *fuse.Attr, sizeIfUnknown int64) {
	attr := n.attr
	attr.Size = sizeIfUnknown
	if m := n.known(); m != nil {
		attr.Size = m.size
		n.measured.Store(m)
	}
	n.fs.fill(out, attr)
}

func (n *streamNode) Getattr(ctx context.Context, file fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	var sizeIfUnknown int64
	if n.known() == nil {
		switch program := caller.Name(callerOf(ctx)); {
		case slices.Contains(sizeShowers, program):
		case slices.Contains(endReaders, program):
			sizeIfUnknown = unknownSize
		default:
			opened, _ := file.(*streamHandle)
			if err := n.measure(ctx, opened); err != nil {
				return n.fs.openErrno("stat", n.path, err)
			}
		}
	}
	n.fill(&out.Attr, sizeIfUnknown)
	return 0
}

// measure makes the whole stream. It uses the open file if there is one, which then need not make a small stream again.
func (n *streamNode) measure(ctx context.Context, opened *streamHandle) error {
	call := interruptible(ctx)
	defer call.end()
	var handle vfs.Handle
	if opened != nil {
		handle = opened.handle
	} else {
		own, err := n.open(call)
		if err != nil {
			return err
		}
		defer own.Close()
		handle = own
	}
	changing := n.attr.Version == ""
	counter := &sizeCounter{keeps: changing}
	if err := vfs.Copy(call, counter, handle); err != nil {
		return err
	}
	m := &measurement{size: counter.size, data: counter.data, at: time.Now()}
	n.measured.CompareAndSwap(nil, m)
	if !changing {
		n.fs.measurements.ofVersions.Add(streamVersion{n.path, n.attr.Version}, m)
	} else if opened == nil {
		n.fs.measurements.ofProcesses.Add(n.readerOf(ctx), m)
	}
	return nil
}

func (n *streamNode) readerOf(ctx context.Context) streamReader {
	return streamReader{n.path, caller.Process(callerOf(ctx))}
}

type sizeCounter struct {
	size  int64
	keeps bool
	data  []byte
}

func (c *sizeCounter) Write(p []byte) (int, error) {
	c.size += int64(len(p))
	if c.keeps && c.size <= largestKept {
		c.data = append(c.data, p...)
	} else {
		c.data = nil
	}
	return len(p), nil
}

func (n *streamNode) open(ctx context.Context) (vfs.Handle, error) {
	handle, err := n.fs.tree.Open(ctx, n.path)
	if err == nil && !sameFile(handle.Node(), n.attr) {
		handle.Close()
		return nil, syscall.ESTALE
	}
	return handle, err
}

func (n *streamNode) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if opensForWriting(flags) {
		return nil, 0, syscall.EPERM
	}
	call := interruptible(ctx)
	defer call.end()
	handle, err := n.open(call)
	if err != nil {
		return nil, 0, n.fs.errno("open", n.path, err)
	}
	if n.fs.withholds(ctx, handle.Node()) {
		handle.Close()
		return nil, 0, syscall.EACCES
	}
	if n.attr.Version == "" {
		n.fs.measurements.ofProcesses.Remove(n.readerOf(ctx)) // its next open gets new content
	}
	return &streamHandle{node: n, handle: handle, expected: sync.OnceValue(n.known)}, fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH, 0
}

func (*streamNode) Lseek(context.Context, fs.FileHandle, uint64, uint32) (uint64, syscall.Errno) {
	return 0, syscall.ENOSYS
}

func (*streamNode) Setattr(context.Context, fs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return syscall.EPERM
}

func (n *streamNode) Statfs(ctx context.Context, out *fuse.StatfsOut) syscall.Errno {
	return n.Root().Operations().(*node).Statfs(ctx, out)
}

// A streamHandle is an open stream.
type streamHandle struct {
	node   *streamNode
	handle vfs.Handle
	// expected returns the measurement that there was at the first read, or nil.
	expected func() *measurement
}

var _ interface {
	fs.FileReader
	fs.FileFsyncer
	fs.FileReleaser
} = (*streamHandle)(nil)

func (h *streamHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	call := interruptible(ctx)
	defer call.end()
	n, err := h.readAt(call, dest, off)
	result := fuse.ReadResultData(dest[:n])
	h.node.fs.meter.Served(n)
	switch {
	case err == nil && h.node.measured.Load() != nil:
		return result, 0
	case err == nil || n > 0: // a direct reader meets the failure with its next read
		return directOnly{result}, 0
	}
	return nil, h.node.fs.openErrno("read", h.node.path, err)
}

// readAt returns an error unless it fills dest or reaches the stream's true end.
func (h *streamHandle) readAt(ctx context.Context, dest []byte, off int64) (int, error) {
	expected := h.expected()
	if expected != nil && expected.data != nil {
		return copy(dest, expected.data[min(off, expected.size):]), nil
	}
	n, err := h.handle.ReadAt(ctx, dest, off)
	end := off + int64(n)
	if err == nil && (n < len(dest) || expected != nil && end == expected.size) {
		_, err = h.handle.ReadAt(ctx, make([]byte, 1), end)
		if err == nil {
			return 0, vfs.ErrSizeChanged
		}
	}
	if expected != nil {
		tooLong, tooShort := n > 0 && end > expected.size, err == io.EOF && end < expected.size
		if tooLong || tooShort {
			return 0, vfs.ErrSizeChanged
		}
		if err != nil && err != io.EOF { // a reader that stops at the size would never meet the failure
			return 0, err
		}
	}
	if err == io.EOF {
		return n, nil
	}
	return n, err
}

func (*streamHandle) Fsync(context.Context, uint32) syscall.Errno { return 0 }

func (h *streamHandle) Release(context.Context) syscall.Errno {
	h.handle.Close()
	return 0
}

// directOnly is a reply that must not go into the page cache, from which sendfile and mmap are served. There the kernel
// takes a short reply for the end of the file, and without the true size it may fill the rest with zeros.
type directOnly struct{ fuse.ReadResult }

// pageGuard refuses such a reply to the page cache. EINVAL makes programs fall back from sendfile to read.
type pageGuard struct{ fuse.RawFileSystem }

func (g pageGuard) Read(cancel <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	result, status := g.RawFileSystem.Read(cancel, in, buffer)
	if _, guarded := result.(directOnly); guarded && in.ReadFlags&fuse.READ_LOCKOWNER == 0 { // only direct reads have an owner
		return nil, fuse.EINVAL
	}
	return result, status
}
