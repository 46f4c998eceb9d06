package lake

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/tree"
)

// A Volume is the tree of a table or of a warehouse.
type Volume interface {
	vfs.Volume
	vfs.Gate
	vfs.Closable
}

// rootFiles lie over the volume, so that nothing that it makes or logs can show them.
type rootFiles struct {
	Volume
	files map[string][]byte
	began time.Time
}

// WithRootFiles adds files to a volume's .icefs, for the mount's owner alone.
func WithRootFiles(volume Volume, files map[string][]byte) Volume {
	return rootFiles{volume, files, time.Now()}
}

func (r rootFiles) find(path string) (rootFile, bool) {
	name, isSpecial := store.Within(tree.SpecialDir, path)
	data, found := r.files[name]
	node := vfs.Node{Name: name, Size: int64(len(data)), ModTime: r.began, Version: r.began.String(), Private: true}
	return rootFile{node, data}, isSpecial && found
}

func (r rootFiles) Stat(ctx context.Context, path string) (vfs.Node, error) {
	if file, found := r.find(path); found {
		return file.node, nil
	}
	return r.Volume.Stat(ctx, path)
}

func (r rootFiles) List(ctx context.Context, path string) ([]vfs.Node, error) {
	nodes, err := r.Volume.List(ctx, path)
	if err != nil || path != tree.SpecialDir {
		return nodes, err
	}
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		file, _ := r.find(path + "/" + name)
		nodes = append(nodes, file.node)
	}
	return nodes, nil
}

func (r rootFiles) Open(ctx context.Context, path string) (vfs.Handle, error) {
	if file, found := r.find(path); found {
		return file, nil
	}
	return r.Volume.Open(ctx, path)
}

// A rootFile is its own Handle.
type rootFile struct {
	node vfs.Node
	data []byte
}

func (f rootFile) Node() vfs.Node { return f.node }
func (f rootFile) Close()         {}

func (f rootFile) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return bytes.NewReader(f.data).ReadAt(p, off)
}
