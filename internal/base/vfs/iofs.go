package vfs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"icefs/internal/base/fault"
)

// FS shows a Volume through the standard library's interfaces. Its files are
// also io.ReaderAt and io.Seeker.
type FS struct{ volume Volume }

var _ interface {
	fs.StatFS
	fs.ReadLinkFS
} = FS{}

// NewFS returns the FS of a volume.
func NewFS(volume Volume) FS { return FS{volume} }

// Behind returns the volume that NewFS was given, or nil for any other fs.FS.
func Behind(files fs.FS) Volume {
	ours, _ := files.(FS)
	return ours.volume
}

// Resolve follows the links in a path. It follows one in the last element only with followLast.
func Resolve(ctx context.Context, tree Tree, name string, followLast bool) (resolved string, node Node, err error) {
	// Most paths hold no link, and in an object store each look at a folder is a request.
	if node, err = tree.Stat(ctx, name); err == nil && (node.Type != Link || !followLast) || err != nil && fault.Of(err) != fault.Missing {
		return name, node, err
	}
	elements := strings.Split(name, "/")
	for i, element := range elements {
		resolved = path.Join(resolved, element)
		node, err = tree.Stat(ctx, resolved)
		if err == nil && node.Type == Link && (followLast || i < len(elements)-1) { // a link never leads to another
			resolved = path.Join(path.Dir(resolved), node.Target)
			node, err = tree.Stat(ctx, resolved)
		}
		if err != nil {
			return path.Join(resolved, path.Join(elements[i+1:]...)), node, err
		}
	}
	return resolved, node, nil
}

func (f FS) find(operation, name string, followLast bool) (string, Node, error) {
	if !fs.ValidPath(name) {
		return "", Node{}, pathError(operation, name, fs.ErrInvalid)
	}
	inTree := name
	if name == "." {
		inTree = ""
	}
	resolved, node, err := Resolve(context.Background(), f.volume, inTree, followLast)
	node.Name = path.Base(name)
	return resolved, node, pathError(operation, name, err)
}

func pathError(operation, name string, err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	if fault.Of(err) == fault.Missing && !errors.Is(err, fs.ErrNotExist) {
		err = fault.New(fault.Missing, "%w: %w", fs.ErrNotExist, err)
	}
	return &fs.PathError{Op: operation, Path: name, Err: err}
}

func (f FS) stat(name string, followLast bool) (fs.FileInfo, error) {
	_, node, err := f.find("stat", name, followLast)
	if err != nil {
		return nil, err
	}
	return fileInfo{node}, nil
}

// Stat implements fs.StatFS.
func (f FS) Stat(name string) (fs.FileInfo, error) { return f.stat(name, true) }

// Lstat implements fs.ReadLinkFS.
func (f FS) Lstat(name string) (fs.FileInfo, error) { return f.stat(name, false) }

// ReadLink implements fs.ReadLinkFS.
func (f FS) ReadLink(name string) (string, error) {
	_, node, err := f.find("readlink", name, false)
	if err == nil && node.Type != Link {
		err = pathError("readlink", name, fs.ErrInvalid)
	}
	return node.Target, err
}

// Open implements fs.FS.
func (f FS) Open(name string) (fs.File, error) {
	resolved, node, err := f.find("open", name, true)
	if err != nil {
		return nil, err
	}
	if node.Type == Dir {
		return &openDir{files: f, path: resolved, node: node}, nil
	}
	handle, err := f.volume.Open(context.Background(), resolved)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	file := &openFile{name: name, handle: handle}
	lifetime := context.Background()
	if closable, ok := f.volume.(Closable); ok {
		lifetime = closable.Lifetime()
	}
	file.open, file.close = context.WithCancel(lifetime)
	file.release = sync.OnceFunc(handle.Close)
	context.AfterFunc(file.open, file.release)
	size := handle.Node().Size
	if handle.Node().Type == Stream {
		size = math.MaxInt64
	}
	file.SectionReader = io.NewSectionReader(readerAt(file.readAt), 0, size)
	return file, nil
}

type readerAt func(p []byte, off int64) (int, error)

func (r readerAt) ReadAt(p []byte, off int64) (int, error) { return r(p, off) }

type openFile struct {
	*io.SectionReader
	name   string
	handle Handle
	open   context.Context
	close  context.CancelFunc
	// release closes the handle, when either the file or the volume is closed.
	release func()
	closed  atomic.Bool
}

func (f *openFile) readAt(p []byte, off int64) (n int, err error) {
	if f.open.Err() != nil {
		err = fs.ErrClosed
	}
	for n < len(p) && err == nil { // a Stream gives what it has, and its failure with the next call
		var got int
		got, err = f.handle.ReadAt(f.open, p[n:], off+int64(n))
		n += got
	}
	return n, pathError("read", f.name, err)
}

func (f *openFile) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekEnd && f.handle.Node().Type == Stream {
		return 0, pathError("seek", f.name, errors.New("it is made as it is read, so its size is not known"))
	}
	return f.SectionReader.Seek(offset, whence)
}

func (f *openFile) Stat() (fs.FileInfo, error) {
	node := f.handle.Node()
	node.Name = path.Base(f.name)
	return fileInfo{node}, nil
}

func (f *openFile) Close() error {
	if f.closed.Swap(true) {
		return pathError("close", f.name, fs.ErrClosed)
	}
	f.close()
	f.release()
	return nil
}

type openDir struct {
	files  FS
	path   string
	node   Node
	listed bool
	unread []Node
}

func (d *openDir) Stat() (fs.FileInfo, error) { return fileInfo{d.node}, nil }
func (d *openDir) Read([]byte) (int, error)   { return 0, pathError("read", d.path, syscall.EISDIR) }
func (d *openDir) Close() error               { return nil }

func (d *openDir) ReadDir(limit int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		if d.unread, err = d.files.volume.List(context.Background(), d.path); err != nil {
			return nil, pathError("readdir", d.path, err)
		}
		d.listed = true
		slices.SortFunc(d.unread, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	}
	if limit > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	for len(d.unread) > 0 && (limit <= 0 || len(entries) < limit) {
		entries, d.unread = append(entries, dirEntry{fileInfo{d.unread[0]}, d}), d.unread[1:]
	}
	return entries, nil
}

type dirEntry struct {
	fileInfo
	dir *openDir
}

func (e dirEntry) Type() fs.FileMode { return e.Mode().Type() }

func (e dirEntry) Info() (fs.FileInfo, error) {
	if e.node.Partial {
		return e.dir.files.Lstat(path.Join(e.dir.path, e.Name()))
	}
	return e.fileInfo, nil
}

type fileInfo struct{ node Node }

func (i fileInfo) Name() string       { return i.node.Name }
func (i fileInfo) Size() int64        { return i.node.Size }
func (i fileInfo) ModTime() time.Time { return i.node.ModTime }
func (i fileInfo) IsDir() bool        { return i.node.Type == Dir }
func (i fileInfo) Sys() any           { return nil }

func (i fileInfo) Mode() fs.FileMode {
	switch i.node.Type {
	case Dir:
		return fs.ModeDir | 0o555
	case Link:
		return fs.ModeSymlink | 0o777
	}
	return 0o444
}
