package warehouse

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
)

// ErrBadLink is the Err of an entry that is a symlink to nothing in the warehouse.
var ErrBadLink = errors.New("it is a symlink that dangles or leads out of the warehouse: open its target by itself")

// A Kind is what is at a path of a warehouse's folder.
type Kind int

// The kinds. What cannot be examined counts as a Table, whose entry has an Err.
const (
	Nothing Kind = iota
	// Other is a file, a view, one of icefs's own folders, or a symlink to anything but a table.
	Other
	// Folder may have tables beneath it.
	Folder
	Table
	// Staged is the folder of a table that an engine has yet to create.
	Staged
)

// A Place is a path of a warehouse's folder that has been examined.
type Place struct {
	Entry
	Kind Kind
	// children is a Folder's listing.
	children []store.Info
}

// InFolder searches a store at any depth. Of a table's folder, it lists only metadata/.
func InFolder(root store.Store) Search {
	return func(ctx context.Context, found func(Entry)) error {
		top, err := Top(ctx, root)
		if err != nil {
			return err
		}
		return top.search(ctx, root, found)
	}
}

// Top examines the warehouse's own folder.
func Top(ctx context.Context, root store.Store) (top Place, err error) {
	if kind, _, _ := byMetadata(ctx, root, ""); kind == Table {
		return top, fault.Usagef("%s is itself a table: leave out -r, or name the folder above it", root.URI(""))
	}
	top.Kind = Folder
	top.children, err = root.List(ctx, "")
	return top, err
}

// Examine says what is at a path, whose parent must be a Folder.
func Examine(ctx context.Context, root store.Store, path string) Place {
	info := store.Info{IsDir: true}
	if root.Capabilities().Flat { // it has no links, and Stat could answer from an old listing
		return examine(ctx, root, path, info)
	}
	info, err := root.Stat(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return Place{Entry: Entry{Path: path, Location: root.URI(path)}}
	}
	if err != nil {
		return Place{Entry: Entry{Path: path, Location: root.URI(path), Err: err}, Kind: Table}
	}
	return examine(ctx, root, path, info)
}

func examine(ctx context.Context, root store.Store, path string, info store.Info) Place {
	p := Place{Entry: Entry{Path: path, Location: root.URI(path)}, Kind: Other}
	_, name := store.Split(path)
	switch {
	case table.IsHidden(name):
	case info.IsLink && info.IsDir: // it could lead in a circle, so it counts only if it is a table itself
		if kind, _, _ := byMetadata(ctx, root, path); kind == Table {
			p.Kind = Table
		}
	case info.IsLink && info.Version == "":
		p.Err = ErrBadLink
	case info.IsDir:
		p.Err = p.examineFolder(ctx, root)
	}
	if p.Err != nil {
		p.Kind = Table
	}
	p.Staged = p.Kind == Staged
	return p
}

func (p *Place) examineFolder(ctx context.Context, root store.Store) (err error) {
	var onlyManifests bool
	p.Kind, onlyManifests, err = byMetadata(ctx, root, p.Path)
	switch {
	case err != nil:
		return err
	case onlyManifests: // a staged table's first commit writes them just before its metadata file
		return p.examineMarker(ctx, root)
	case p.Kind != Folder:
		return nil
	case strings.Count(p.Path, "/") >= maxDepth:
		return errTooDeep
	}
	p.children, err = root.List(ctx, p.Path)
	if fault.Of(err) == fault.Missing {
		p.Kind = Nothing
		return nil
	}
	ownDir, _ := store.Split(table.StagedMarker)
	if err != nil || !slices.ContainsFunc(p.children, func(child store.Info) bool { return child.Name == ownDir }) {
		return err
	}
	if err := p.examineMarker(ctx, root); err != nil || p.Staged {
		return err
	}
	p.Kind, _, err = byMetadata(ctx, root, p.Path) // the table may have come since, and its marker gone
	return err
}

func (p *Place) examineMarker(ctx context.Context, root store.Store) error {
	marker, err := root.Open(ctx, join(p.Path, table.StagedMarker))
	if fault.Of(err) == fault.Missing {
		return nil
	}
	if err != nil {
		return err
	}
	p.Kind, p.Staged = Staged, true
	return marker.Close()
}

// Children examines the folders and links in a Folder, several at once.
func (p Place) Children(ctx context.Context, root store.Store) ([]Place, error) {
	places := make([]Place, len(p.children))
	indexes := make([]int, len(places))
	for i := range indexes {
		indexes[i] = i
	}
	err := walk(ctx, indexes, func(i int) []int {
		places[i] = examine(ctx, root, join(p.Path, p.children[i].Name), p.children[i])
		return nil
	})
	return places, err
}

// IsEmpty reports whether a Folder holds nothing.
func (p Place) IsEmpty() bool { return len(p.children) == 0 }

// LeadsToTable reports whether a search of a Folder finds anything. It stops at the first find.
func (p Place) LeadsToTable(ctx context.Context, root store.Store) bool {
	searching, stop := context.WithCancel(ctx)
	defer stop()
	var found atomic.Bool
	_ = p.search(searching, root, func(Entry) { // it fails only when it is stopped
		found.Store(true)
		stop()
	})
	return found.Load()
}

// search finds the tables beneath a Folder.
func (p Place) search(ctx context.Context, root store.Store, found func(Entry)) error {
	type child struct {
		parent string
		info   store.Info
	}
	childrenOf := func(p Place) (children []child) {
		for _, info := range p.children {
			if p.Kind == Folder && (info.IsDir || info.IsLink) {
				children = append(children, child{p.Path, info})
			}
		}
		return children
	}
	return walk(ctx, childrenOf(p), func(c child) []child {
		place := examine(ctx, root, join(c.parent, c.info.Name), c.info)
		if place.Kind == Table || place.Kind == Staged {
			found(place.Entry)
		}
		return childrenOf(place)
	})
}

// byMetadata tells a Table and a view from a Folder. It also recognises a table that has lost its metadata files, by its manifests.
func byMetadata(ctx context.Context, root store.Store, dir string) (_ Kind, onlyManifests bool, _ error) {
	infos, err := root.List(ctx, join(dir, "metadata"))
	if fault.Of(err) == fault.Missing {
		return Folder, false, nil
	}
	hasMetadata, hasManifests := false, false
	for _, info := range infos {
		hasManifests = hasManifests || !info.IsDir && strings.HasSuffix(info.Name, ".avro")
		hasMetadata = hasMetadata || !info.IsDir && tablemeta.IsMetadataName(info.Name)
	}
	switch {
	case hasManifests:
		return Table, !hasMetadata, err
	case !hasMetadata:
		return Folder, false, err
	case holdsOnlyViews(ctx, root, join(dir, "metadata"), infos):
		return Other, false, err
	}
	return Table, false, err
}

// holdsOnlyViews tells a view from a table that has no snapshot yet. In any doubt it is a table, and opening it says more.
func holdsOnlyViews(ctx context.Context, root store.Store, dir string, infos []store.Info) (found bool) {
	for _, info := range infos {
		if info.IsDir || !tablemeta.IsMetadataName(info.Name) || info.Name == tablemeta.HintFile {
			continue
		}
		if _, err := tablemeta.Load(ctx, root, join(dir, info.Name)); !errors.Is(err, tablemeta.ErrView) {
			return false
		}
		found = true
	}
	return found
}
