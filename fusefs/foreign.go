package fusefs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/base/wording"
)

// withVolume gives an fs.FS a volume, unless it has its own.
func withVolume(files fs.FS) vfs.VolumeFS {
	if own, hasVolume := files.(vfs.VolumeFS); hasVolume {
		return own
	}
	return vfs.NewFS(foreign{files}, wording.Program)
}

// foreign is the volume of an fs.FS that icefs did not make.
type foreign struct{ files fs.FS }

func (foreign) Attach(string) (vfs.Traits, error) {
	return vfs.Traits{Source: "icefs", Meter: noMeter{}}, nil
}
func (foreign) Detach()                                               {}
func (foreign) Usage() vfs.Usage                                      { return vfs.Usage{} }
func (foreign) XattrNames(string) []string                            { return nil }
func (foreign) Xattr(context.Context, string, string) (string, error) { return "", nil }

// noMeter counts nothing.
type noMeter struct{}

func (noMeter) Served(int)          {}
func (noMeter) Failed(fault.Status) {}

func nodeOf(info fs.FileInfo) vfs.Node {
	node := vfs.Node{Name: info.Name(), Size: info.Size(), ModTime: info.ModTime(), Volatile: true}
	if info.IsDir() {
		node.Type = vfs.Dir
	} else {
		node.Version = fmt.Sprint(node.Size, node.ModTime.UnixNano())
	}
	return node
}

func (f foreign) Stat(_ context.Context, path string) (vfs.Node, error) {
	info, err := fs.Stat(f.files, cmp.Or(path, "."))
	if err != nil {
		return vfs.Node{}, err
	}
	return nodeOf(info), nil
}

func (f foreign) List(_ context.Context, path string) (nodes []vfs.Node, err error) {
	entries, err := fs.ReadDir(f.files, cmp.Or(path, "."))
	for _, entry := range entries {
		node := vfs.Node{Name: entry.Name(), Partial: true}
		if entry.IsDir() {
			node.Type = vfs.Dir
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

func (f foreign) Open(_ context.Context, path string) (vfs.Handle, error) {
	file, err := f.files.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if _, readsAt := file.(io.ReaderAt); err == nil && !readsAt {
		err = fmt.Errorf("a %T is no io.ReaderAt, which a mount needs", file)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return foreignFile{file, nodeOf(info)}, nil
}

type foreignFile struct {
	file fs.File
	node vfs.Node
}

func (f foreignFile) Node() vfs.Node { return f.node }
func (f foreignFile) Close()         { _ = f.file.Close() }

func (f foreignFile) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	if off >= f.node.Size {
		return 0, io.EOF
	}
	return f.file.(io.ReaderAt).ReadAt(p, off)
}
