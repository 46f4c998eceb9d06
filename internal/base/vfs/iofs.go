package vfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/wording"
)

// FS shows a Volume through the standard library's interfaces. Its files are
// also io.ReaderAt and io.Seeker.
type FS struct {
	volume   Volume
	audience wording.Audience
}

var _ interface {
	VolumeFS
	fs.StatFS
	fs.ReadFileFS
	fs.ReadLinkFS
} = FS{}

// A VolumeFS has more to give a mount than fs.FS can carry, as an fs.StatFS has for fs.Stat.
type VolumeFS interface {
	fs.FS
	Volume() Volume
	// Audience says who reads its errors.
	Audience() wording.Audience
}

// NewFS returns the FS of a volume.
func NewFS(volume Volume, audience wording.Audience) FS { return FS{volume, audience} }

// Volume implements VolumeFS.
func (f FS) Volume() Volume { return f.volume }

// Audience implements VolumeFS.
func (f FS) Audience() wording.Audience { return f.audience }

// Resolve follows the links in a path. It follows one in the last element only with followLast.
func Resolve(ctx context.Context, tree Tree, name string, followLast bool) (resolved string, node Node, err error) {
	// Most paths hold no link, and in an object store each look at a folder is a request.
	node, err = tree.Stat(ctx, name)
	if err == nil && (node.Type != Link || !followLast) || err != nil && fault.Of(err) != fault.Missing {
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
		return "", Node{}, f.pathError(operation, name, fs.ErrInvalid)
	}
	inTree := name
	if name == "." {
		inTree = ""
	}
	resolved, node, err := Resolve(context.Background(), f.volume, inTree, followLast)
	node.Name = path.Base(name)
	return resolved, node, f.pathError(operation, name, err)
}

func (f FS) pathError(operation, name string, err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	if fault.Of(err) == fault.Missing && !errors.Is(err, fs.ErrNotExist) {
		err = fault.New(fault.Missing, "%w: %w", fs.ErrNotExist, err)
	}
	return &fs.PathError{Op: operation, Path: name, Err: f.audience.Reword(err)}
}

func (f FS) stat(name string, followLast bool) (fs.FileInfo, error) {
	_, node, err := f.find("stat", name, followLast)
	if err != nil {
		return nil, err
	}
	if node.Type != Stream {
		return fileInfo{node}, nil
	}
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return file.Stat()
}

// Stat implements fs.StatFS.
func (f FS) Stat(name string) (fs.FileInfo, error) { return f.stat(name, true) }

// Lstat implements fs.ReadLinkFS.
func (f FS) Lstat(name string) (fs.FileInfo, error) { return f.stat(name, false) }

// ReadLink implements fs.ReadLinkFS.
func (f FS) ReadLink(name string) (string, error) {
	_, node, err := f.find("readlink", name, false)
	if err == nil && node.Type != Link {
		err = f.pathError("readlink", name, fs.ErrInvalid)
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
		return nil, f.pathError("open", name, err)
	}
	return f.newFile(name, handle), nil
}

// ReadFile implements fs.ReadFileFS. fs.ReadFile would ask for a Stream's size, and so make it twice.
func (f FS) ReadFile(name string) ([]byte, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var data bytes.Buffer
	if regular, ok := file.(*openFile); ok {
		data.Grow(int(min(regular.handle.Node().Size, maxTrustedSize)) + bytes.MinRead)
	}
	_, err = data.ReadFrom(file)
	return data.Bytes(), err
}

// maxTrustedSize is how much ReadFile allocates before it has read anything.
const maxTrustedSize = 256 << 20

type openDir struct {
	files  FS
	path   string
	node   Node
	listed bool
	unread []Node
}

func (d *openDir) Stat() (fs.FileInfo, error) { return fileInfo{d.node}, nil }
func (d *openDir) Read([]byte) (int, error) {
	return 0, d.files.pathError("read", d.path, syscall.EISDIR)
}
func (d *openDir) Close() error { return nil }

func (d *openDir) ReadDir(limit int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		if d.unread, err = d.files.volume.List(context.Background(), d.path); err != nil {
			return nil, d.files.pathError("readdir", d.path, err)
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
	if e.node.Partial || e.node.Type == Stream {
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
