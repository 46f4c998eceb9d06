package tree

import (
	"context"
	"io/fs"
	"maps"
	"slices"

	"icefs/internal/base/vfs"
)

// specialDir is .icefs itself.
type specialDir struct{ *view }

func (d specialDir) stat(_ context.Context, path string) (Node, error) {
	if path != "" {
		return Node{}, fs.ErrNotExist
	}
	return d.made("", Dir), nil
}

func (d specialDir) list(ctx context.Context, path string) (nodes []Node, err error) {
	if path != "" {
		return nil, fs.ErrNotExist
	}
	for _, name := range slices.Sorted(maps.Keys(d.special)) {
		if node, err := d.special[name].stat(ctx, ""); err == nil {
			node.Name = name
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func (specialDir) open(context.Context, string) (Handle, error) { return nil, fs.ErrNotExist }

// streamFile is a branch that is a single Stream.
type streamFile struct {
	*view
	generate vfs.Generator
}

func (f streamFile) stat(_ context.Context, path string) (Node, error) {
	if path != "" {
		return Node{}, fs.ErrNotExist
	}
	return f.made("", Stream), nil
}

func (streamFile) list(context.Context, string) ([]Node, error) { return nil, fs.ErrNotExist }

func (f streamFile) open(ctx context.Context, path string) (Handle, error) {
	node, err := f.stat(ctx, path)
	if err != nil {
		return nil, err
	}
	return vfs.NewStream(node, f.generate), nil
}
