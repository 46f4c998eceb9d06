package fusefs

import (
	"context"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/base/vfs"
)

const (
	// maxName is the longest name that every version of Linux takes from FUSE.
	maxName = 1024
	// maxNewName is the longest that a program may give a file.
	maxNewName = 255
)

// A dirHandle is an open folder. go-fuse calls it one call at a time.
type dirHandle struct {
	dir     *node
	path    string
	entries []vfs.Node // nil until the first read: opening a folder must not list it
	listed  time.Time
	next    int
	// failed says that the listing's failure has been reported. ripgrep would ask again for ever.
	failed bool
}

var _ interface {
	fs.FileReaddirenter
	fs.FileLookuper
	fs.FileSeekdirer
	fs.FileFsyncdirer
} = (*dirHandle)(nil)

func (n *node) OpendirHandle(ctx context.Context, _ uint32) (fs.FileHandle, uint32, syscall.Errno) {
	gate, isGate := n.fs.tree.(vfs.Gate)
	if path, err := n.lastPath(); err == nil && isGate {
		call := interruptible(ctx)
		defer call.end()
		if err := gate.Enter(call, path); err != nil {
			return nil, 0, n.fs.errno("open", path, err)
		}
	}
	return &dirHandle{dir: n}, 0, 0
}

func (h *dirHandle) load(ctx context.Context) (err error) {
	h.path, err = h.dir.lastPath()
	if err != nil {
		return err
	}
	call := interruptible(ctx)
	defer call.end()
	nodes, err := h.dir.fs.tree.List(call, h.path)
	if err == nil {
		h.entries, h.listed = h.dir.fs.listing(h.path, nodes), time.Now()
	}
	return err
}

// listing leaves out the names that a manifest can hold and a folder cannot.
// For one of those the kernel would fail the whole listing.
func (f *filesystem) listing(path string, nodes []vfs.Node) []vfs.Node {
	entries := append(make([]vfs.Node, 0, 2+len(nodes)), vfs.Node{Name: ".", Type: vfs.Dir}, vfs.Node{Name: "..", Type: vfs.Dir})
	for _, entry := range nodes {
		if name := entry.Name; name != "" && name != "." && name != ".." && len(name) <= maxName && !strings.ContainsAny(name, "/\x00") {
			entries = append(entries, entry)
		}
	}
	if left := 2 + len(nodes) - len(entries); left > 0 {
		f.Log.Warn("a listing leaves out names that Linux refuses: icefs ls shows them", "path", path, "names", left)
	}
	return entries
}

func (h *dirHandle) pathOf(name string) string {
	switch {
	case name == ".":
		return h.path
	case name == "..":
		return h.path[:max(strings.LastIndexByte(h.path, '/'), 0)]
	case h.path == "":
		return name
	}
	return h.path + "/" + name
}

func (h *dirHandle) Readdirent(ctx context.Context) (*fuse.DirEntry, syscall.Errno) {
	if h.entries == nil && !h.failed {
		if err := h.load(ctx); err != nil {
			errno := h.dir.fs.errno("list", h.path, err)
			h.failed = errno != syscall.EINTR
			return nil, errno
		}
	}
	if h.next >= len(h.entries) {
		return nil, 0
	}
	entry := h.entries[h.next]
	h.next++
	return &fuse.DirEntry{Name: entry.Name, Mode: fileType(entry.Type), Ino: inodeNumber(h.pathOf(entry.Name), entry), Off: uint64(h.next)}, 0
}

// Lookup answers READDIRPLUS from the listing. Where it declines, the kernel
// gets the name alone, and asks for the rest if a program wants it.
func (h *dirHandle) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	const freshFor = 10 * time.Second
	if h.next == 0 || h.next > len(h.entries) || time.Since(h.listed) > freshFor {
		return nil, syscall.EAGAIN
	}
	entry := h.entries[h.next-1]
	if entry.Name != name || entry.Partial || entry.Type == vfs.Stream {
		return nil, syscall.EAGAIN
	}
	return h.dir.child(ctx, h.pathOf(name), entry, out), 0
}

// Fsyncdir has nothing to do, since a change of names goes to the store before
// its call returns. Without it, programs that sync a folder would get ENOTSUP.
func (*dirHandle) Fsyncdir(context.Context, uint32) syscall.Errno { return 0 }

func (h *dirHandle) Seekdir(_ context.Context, off uint64) syscall.Errno {
	h.next = int(min(off, 1<<31-1))
	if off == 0 {
		h.entries, h.failed = nil, false // rewinddir shows the folder as it is now
	}
	return 0
}
