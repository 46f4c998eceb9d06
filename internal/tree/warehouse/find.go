package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/internal/tree"
)

const (
	// maxDepth ends a search of namespaces that contain themselves.
	maxDepth = 64
	// searchers is how many listings are under way at once.
	searchers = 16
	// unlisted stands for the tables of a namespace that cannot be listed. No table's name is escaped to it.
	unlisted = "%unlisted"
)

var errTooDeep = fmt.Errorf("it lies more than %d levels deep: name a folder or namespace nearer to it", maxDepth)

// An Entry is a table, or a folder or namespace that cannot be searched for tables.
type Entry struct {
	// Path is where a mount shows it.
	Path string
	// Location is the table's folder, unless Catalog is set.
	Location string
	Catalog  *catalog.Table
	// Err says why it cannot be searched.
	Err error
}

// A Search calls found for each entry, from several goroutines. It fails only if it cannot begin.
type Search func(ctx context.Context, found func(Entry)) error

// All returns what a search finds, sorted by path.
func (s Search) All(ctx context.Context) (entries []Entry, err error) {
	var mu sync.Mutex
	err = s(ctx, func(entry Entry) {
		mu.Lock()
		defer mu.Unlock()
		entries = append(entries, entry)
	})
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return entries, err
}

// walk visits the top nodes and all beneath them. visit returns a node's children.
func walk[T any](ctx context.Context, top []T, visit func(node T) []T) error {
	var group errgroup.Group
	group.SetLimit(searchers)
	var descend func(nodes []T)
	descend = func(nodes []T) {
		for _, node := range nodes {
			work := func() error {
				if ctx.Err() == nil {
					descend(visit(node))
				}
				return nil
			}
			if !group.TryGo(work) { // waiting for a place while holding one could deadlock
				_ = work()
			}
		}
	}
	descend(top)
	return cmp.Or(group.Wait(), ctx.Err())
}

// InFolder searches a store at any depth. Of a table's folder, it lists only metadata/.
func InFolder(root store.Store) Search {
	return func(ctx context.Context, found func(Entry)) error {
		report := func(path string, err error) { found(Entry{Path: path, Location: root.URI(path), Err: err}) }
		subfolders := func(dir string) (paths []string, err error) {
			infos, err := root.List(ctx, dir)
			for _, info := range infos {
				switch path := join(dir, info.Name); {
				case path == tree.SpecialDir:
				case info.IsLink && info.IsDir: // it could lead in a circle, so it counts only if it is a table itself
					if isTable, _ := holdsTable(ctx, root, path); isTable {
						report(path, nil)
					}
				case info.IsLink && info.Version == "":
					report(path, errors.New("it is a symlink that dangles or leads out of the warehouse: open its target by itself"))
				case info.IsDir:
					paths = append(paths, path)
				}
			}
			return paths, err
		}
		if isTable, _ := holdsTable(ctx, root, ""); isTable {
			return fault.Usagef("%s is itself a table: leave out -r, or name the folder above it", root.URI(""))
		}
		top, err := subfolders("")
		if err != nil {
			return err
		}
		return walk(ctx, top, func(dir string) (children []string) {
			isTable, err := holdsTable(ctx, root, dir)
			switch {
			case isTable || err != nil:
				report(dir, err)
			case strings.Count(dir, "/") >= maxDepth:
				report(dir, errTooDeep)
			default:
				children, err = subfolders(dir)
				if err != nil && fault.Of(err) != fault.Missing {
					report(dir, err)
				}
			}
			return children
		})
	}
}

// holdsTable also recognises a table that has lost its metadata files, by its manifests. A view is no table.
func holdsTable(ctx context.Context, root store.Store, dir string) (bool, error) {
	infos, err := root.List(ctx, join(dir, "metadata"))
	if fault.Of(err) == fault.Missing {
		return false, nil
	}
	hasMetadata := false
	for _, info := range infos {
		switch {
		case info.IsDir:
		case strings.HasSuffix(info.Name, ".avro"):
			return true, err
		case tablemeta.IsMetadataName(info.Name):
			hasMetadata = true
		}
	}
	return hasMetadata && !holdsOnlyViews(ctx, root, join(dir, "metadata"), infos), err
}

// holdsOnlyViews tells a view from a table that has no snapshot yet. In any doubt it is a table, and opening it says more.
func holdsOnlyViews(ctx context.Context, root store.Store, dir string, infos []store.Info) (found bool) {
	for _, info := range infos {
		if info.IsDir || !tablemeta.IsMetadataName(info.Name) || info.Name == "version-hint.text" {
			continue
		}
		if _, err := tablemeta.Load(ctx, root, join(dir, info.Name)); !errors.Is(err, tablemeta.ErrView) {
			return false
		}
		found = true
	}
	return found
}

// InCatalog searches a namespace and those beneath it, or with "*" the whole catalog.
func InCatalog(c *catalog.Catalog, namespace string) Search {
	return func(ctx context.Context, found func(Entry)) error {
		search := func(namespace []string) ([][]string, error) {
			if len(namespace) > maxDepth {
				return nil, errTooDeep
			}
			if namespace != nil {
				tables, err := c.Tables(ctx, namespace)
				if err != nil {
					return nil, err
				}
				for _, t := range tables {
					name := t.Identifier()[len(namespace)]
					found(Entry{Path: namespacePath(namespace) + "/" + vfs.EscapeName(name), Catalog: t})
				}
			}
			return c.Namespaces(ctx, namespace)
		}
		var start []string
		if namespace != "*" {
			start = strings.Split(namespace, ".")
		}
		top, err := search(start)
		if err != nil {
			return err
		}
		return walk(ctx, top, func(namespace []string) [][]string {
			children, err := search(namespace)
			if err != nil && !errors.Is(err, catalog.ErrNotFound) { // it has just been dropped
				found(Entry{Path: namespacePath(namespace) + "/" + unlisted, Err: err})
			}
			return children
		})
	}
}

// namespacePath gives a nested namespace one folder, a.b, since a/b may be a table.
func namespacePath(levels []string) string {
	escaped := make([]string, len(levels))
	for i, level := range levels {
		escaped[i] = strings.ReplaceAll(vfs.EscapeName(level), ".", "%2E")
	}
	return strings.Join(escaped, ".")
}

// IdentifierAt undoes the path that InCatalog gives a table. It reports whether path has that form.
func IdentifierAt(path string) (identifier []string, ok bool) {
	namespace, name, found := strings.Cut(path, "/")
	if !found || name == "" || strings.Contains(name, "/") {
		return nil, false
	}
	for _, escaped := range append(strings.Split(namespace, "."), name) {
		level, err := url.PathUnescape(escaped)
		if dots, marked := strings.CutPrefix(escaped, "%"); marked && strings.Trim(dots, ".") == "" {
			level, err = dots, nil
		}
		if err != nil || level == "" {
			return nil, false
		}
		identifier = append(identifier, level)
	}
	return identifier, true
}

func join(dir, name string) string { return strings.TrimPrefix(dir+"/"+name, "/") }
