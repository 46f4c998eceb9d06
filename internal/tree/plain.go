package tree

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"icefs/cache"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/internal/tree/plaintable"
	"icefs/internal/write/rewrite"
)

// plainDir is .icefs/table.
type plainDir struct{ *view }

func (d plainDir) fileNode(file *plaintable.File) Node {
	node := d.made("", File)
	node.Size, node.Version, node.Volatile = file.Size, file.Digest, true
	return node
}

func (d plainDir) stat(ctx context.Context, path string) (Node, error) {
	if path == "" || path == "metadata" {
		return d.made("", Dir), nil
	}
	if file, found := d.findFormer(path); found {
		return file.node, nil
	}
	// Engines probe for other versions, and must not wait for the index to hear no.
	if dir, base := store.Split(path); dir == "metadata" && tablemeta.IsMetadataName(base) && path != plaintable.HintName && path != d.plain.MetadataName() {
		return Node{}, fs.ErrNotExist
	}
	if err := d.check(ctx, path); err != nil {
		return Node{}, err
	}
	file, err := d.plain.File(ctx, path)
	if err == nil {
		return d.fileNode(file), nil
	}
	if err == fs.ErrNotExist {
		for range d.names(path + "/") {
			return d.made("", Dir), nil
		}
	}
	return Node{}, err
}

// names returns the names, with a prefix, of the files that are rewritten.
func (d plainDir) names(prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		prefixes := []string{prefix}
		if prefix != "" {
			prefixes = append(prefixes, SpecialDir+"/"+prefix)
		}
		for _, pathPrefix := range prefixes {
			for file := range d.table.Files().Index().Files(pathPrefix) {
				if file.Needed && rewrite.Changes(file) && strings.HasPrefix(rewrite.Name(file), prefix) && !yield(rewrite.Name(file)) {
					return
				}
			}
		}
	}
}

func (d plainDir) list(ctx context.Context, path string) (nodes []Node, err error) {
	if err := cmp.Or(d.checkForgery(ctx), d.table.Files().Index().Wait(ctx)); err != nil {
		return nil, err
	}
	prefix, seen := join(path, ""), map[string]bool{}
	for _, name := range slices.AppendSeq([]string{plaintable.HintName, d.plain.MetadataName()}, d.names(prefix)) {
		rest, inside := strings.CutPrefix(name, prefix)
		name, _, isDir := strings.Cut(rest, "/")
		switch {
		case !inside || seen[name]:
		case isDir:
			nodes = append(nodes, d.made(name, Dir))
		default:
			nodes = append(nodes, Node{Name: name, Partial: true}) // its size is known once it is made
		}
		seen[name] = seen[name] || inside
	}
	return nodes, nil
}

func (d plainDir) open(ctx context.Context, path string) (Handle, error) {
	if file, found := d.findFormer(path); found {
		return file, nil
	}
	if err := d.check(ctx, path); err != nil {
		return nil, err
	}
	d.plainOpened.Store(true)
	file, err := d.plain.File(ctx, path)
	if err != nil {
		return nil, err
	}
	return madeHandle{file.Open(), d.fileNode(file)}, nil
}

type madeHandle struct {
	*cache.Reader
	node Node
}

func (h madeHandle) Node() Node { return h.node }
