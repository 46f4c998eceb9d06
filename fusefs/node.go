package fusefs

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/base/vfs"
	"icefs/internal/host/caller"
)

// A node is one version of what is at a path. A file that changes becomes
// another node, so that the kernel never mixes two versions' pages.
type node struct {
	fs.Inode
	fs        *filesystem
	preloaded sync.Once

	mu   sync.Mutex
	attr vfs.Node
	// parent and name are where it was last looked up.
	parent *node
	name   string
	// handles are those of a file that a mount made. The mount's own writes keep it one node.
	handles []*writtenHandle
}

var _ interface {
	fs.NodeLookuper
	fs.NodeGetattrer
	fs.NodeReadlinker
	fs.NodeStatfser
	fs.NodeOpener
	fs.NodeLseeker
	fs.NodeOpendirHandler
} = (*node)(nil)

// path returns where the node is, or ESTALE if it has been replaced. The
// kernel answers that errno by looking the name up again.
func (n *node) path() (string, error) {
	var names []string
	for at := n.EmbeddedInode(); !at.IsRoot(); {
		name, parent := at.Parent()
		if parent == nil {
			return "", syscall.ESTALE
		}
		names, at = append(names, name), parent
	}
	slices.Reverse(names)
	return strings.Join(names, "/"), nil
}

// lastPath is path, but for a node that has been replaced it returns where that was.
func (n *node) lastPath() (string, error) {
	path, err := n.path()
	if err == nil {
		return path, nil
	}
	n.mu.Lock()
	parent, name := n.parent, n.name
	n.mu.Unlock()
	return parent.childPath(name)
}

// inProc returns what /proc shows of a descriptor of the node.
func (n *node) inProc() caller.File {
	path, _ := n.lastPath()
	return caller.File{Inode: n.StableAttr().Ino, Name: path[strings.LastIndexByte(path, '/')+1:]}
}

// childPath goes on by the last name of a folder that has been replaced, which can happen faster than the kernel's single retry.
func (n *node) childPath(name string) (string, error) {
	dir, err := n.lastPath()
	if dir == "" {
		return name, err
	}
	return dir + "/" + name, err
}

func (n *node) attributes() vfs.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.attr
}

// update takes newer attributes, and reports whether they are of the node's own file.
func (n *node) update(attr vfs.Node) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	same := sameFile(attr, n.attr) && attr.Target == n.attr.Target
	if same {
		n.attr = attr
	}
	return same
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	path, err := n.childPath(name)
	var attr vfs.Node
	if err == nil {
		call := interruptible(ctx)
		defer call.end()
		attr, err = n.fs.tree.Stat(call, path)
	}
	if err != nil && len(name) > maxNewName {
		err = syscall.ENAMETOOLONG
	}
	if err != nil {
		return nil, n.fs.errno("stat", path, err)
	}
	return n.child(ctx, path, attr, out), 0
}

func (n *node) child(ctx context.Context, path string, attr vfs.Node, out *fuse.EntryOut) *fs.Inode {
	if attr.Type == vfs.Stream {
		return n.streamChild(ctx, path, attr, out)
	}
	n.fs.fill(&out.Attr, attr)
	out.SetEntryTimeout(n.fs.timeout(attr))
	out.SetAttrTimeout(n.fs.timeout(attr))
	inode := n.GetChild(attr.Name)
	if !updates(inode, attr) {
		inode = n.NewInode(ctx, &node{fs: n.fs, attr: attr}, identity(path, attr))
	}
	child := inode.Operations().(*node)
	child.mu.Lock()
	defer child.mu.Unlock()
	child.parent, child.name = n, attr.Name
	return inode
}

// updates gives an inode newer attributes, and reports whether they are of its own file.
func updates(inode *fs.Inode, attr vfs.Node) bool {
	if inode == nil {
		return false
	}
	known, ok := inode.Operations().(*node)
	return ok && known.update(attr)
}

// withholds reports whether an open file is not for the caller. Its mode says so too, but may be from before that was known.
func (f *filesystem) withholds(ctx context.Context, opened vfs.Node) bool {
	from, known := fuse.FromContext(ctx)
	return opened.Private && f.AllowOther && known && from.Uid != f.UID && from.Uid != 0
}

// timeout is how long the kernel may remember a node: not at all, if a commit or a failed write can change it.
func (f *filesystem) timeout(attr vfs.Node) time.Duration {
	switch {
	case f.Refreshes && (attr.Volatile || attr.Type == vfs.Link), attr.ID != "" && attr.Type == vfs.File:
		return 0
	case attr.Type == vfs.File && !attr.Volatile:
		return stableFileTimeout
	}
	return attrTimeout
}

// identity derives the inode number from the path, so that it is the same in every mount.
func identity(path string, attr vfs.Node) fs.StableAttr {
	version := sha256.Sum256([]byte(path + "\x00" + attr.ID + "\x00" + attr.Version + "\x00" + attr.Target))
	generation := binary.LittleEndian.Uint64(version[:])
	if attr.Type == vfs.Dir && attr.ID != "" {
		// The kernel may still know this folder under a name that another mount has changed. It allows
		// a folder one name, and fails the look-up with ESTALE if it cannot move the old one at once.
		generation = rand.Uint64()
	}
	return fs.StableAttr{Mode: fileType(attr.Type), Ino: inodeNumber(path, attr), Gen: generation}
}

func inodeNumber(path string, attr vfs.Node) uint64 {
	if path == "" {
		return 1
	}
	if attr.ID != "" { // it keeps its number when it is renamed
		path = "\x00" + attr.ID
	}
	sum := sha256.Sum256([]byte(path))
	return binary.LittleEndian.Uint64(sum[:])>>2 + 2 // positive also for programs that hold it signed
}

func fileType(t vfs.Type) uint32 {
	switch t {
	case vfs.Dir:
		return fuse.S_IFDIR
	case vfs.Link:
		return fuse.S_IFLNK
	}
	return fuse.S_IFREG
}

func (f *filesystem) fill(out *fuse.Attr, attr vfs.Node) {
	permissions := 0o444 &^ f.Umask
	switch {
	case attr.ID != "":
		permissions = attr.Mode
	case attr.Private:
		permissions &= 0o700
	case attr.Type == vfs.Dir && f.writer != nil:
		permissions = 0o777 &^ f.Umask
	case attr.Type == vfs.Dir:
		permissions = 0o555 &^ f.Umask
	case attr.Type == vfs.Link:
		permissions, attr.Size = 0o777, int64(len(attr.Target))
	}
	out.Mode, out.Owner = fileType(attr.Type)|permissions, fuse.Owner{Uid: f.UID, Gid: f.GID}
	out.Nlink = 1 // for a folder, this tells find that the count of subfolders is unknown
	if attr.Unlinked {
		out.Nlink = 0
	}
	out.Size, out.Blocks, out.Blksize = uint64(attr.Size), (uint64(attr.Size)+511)/512, 128<<10
	if !attr.ModTime.IsZero() {
		out.SetTimes(&attr.ModTime, &attr.ModTime, &attr.ModTime)
	}
}

func (n *node) Getattr(ctx context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	// A node that is gone or replaced keeps its last attributes, for those who have it open.
	if file := n.openFile(); file != nil {
		n.update(file.Node())
	} else if path, err := n.path(); err == nil && (n.IsDir() || n.attributes().ID != "") {
		call := interruptible(ctx)
		defer call.end()
		if attr, err := n.fs.tree.Stat(call, path); err == nil {
			n.update(attr)
		}
	}
	n.fillOut(out)
	return 0
}

func (n *node) fillOut(out *fuse.AttrOut) {
	attr := n.attributes()
	n.fs.fill(&out.Attr, attr)
	if attr.ID != "" {
		out.Blksize = maxRequest // cp and stdio write this much at a time
	} else {
		out.SetTimeout(attrTimeout)
	}
}

// Lseek leaves SEEK_HOLE and SEEK_DATA to the kernel, which takes a file as one run of data.
func (*node) Lseek(context.Context, fs.FileHandle, uint64, uint32) (uint64, syscall.Errno) {
	return 0, syscall.ENOSYS
}

func (n *node) Readlink(context.Context) ([]byte, syscall.Errno) {
	return []byte(n.attributes().Target), 0
}

func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	const blockSize = 4096
	usage := n.fs.tree.Usage()
	free := uint64(usage.FreeBytes) / blockSize
	*out = fuse.StatfsOut{
		Bsize: blockSize, Frsize: blockSize, NameLen: maxNewName,
		Blocks: uint64(usage.Bytes)/blockSize + 1 + free, Bfree: free, Bavail: free,
		Files: uint64(usage.Files) + free, Ffree: free,
	}
	return 0
}
