package tree

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"icefs/internal/base/vfs"
)

// refsDir is .icefs/refs: a link to a snapshot's folder for each branch and tag.
type refsDir struct {
	*view
	noFiles
}

func (d refsDir) stat(ctx context.Context, path string) (Node, error) {
	if path == "" {
		return d.made("", Dir), nil
	}
	nodes, _ := d.list(ctx, "")
	return findNode(nodes, path)
}

func (d refsDir) list(context.Context, string) (nodes []Node, err error) {
	refs := d.table.Meta().Refs
	for _, ref := range slices.Sorted(maps.Keys(refs)) {
		nodes = append(nodes, d.link(vfs.EscapeName(ref), fmt.Sprint("../snapshots/", refs[ref].SnapshotID)))
	}
	return nodes, nil
}

// currentLink is .icefs/current. A table without snapshots has none.
type currentLink struct {
	*view
	noFiles
}

func (l currentLink) stat(_ context.Context, path string) (Node, error) {
	if path != "" || l.table.Meta().Current() == nil {
		return Node{}, fs.ErrNotExist
	}
	return l.link("", fmt.Sprint("snapshots/", l.table.Meta().CurrentSnapshotID)), nil
}

func (currentLink) list(context.Context, string) ([]Node, error) { return nil, fs.ErrNotExist }

func (v *view) link(name, target string) Node {
	node := v.made(name, Link)
	node.Target = target
	return node
}

func findNode(nodes []Node, name string) (Node, error) {
	if i := slices.IndexFunc(nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i], nil
	}
	return Node{}, fs.ErrNotExist
}
