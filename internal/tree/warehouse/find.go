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

	"icefs/internal/base/vfs"
	"icefs/internal/catalog"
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
	// Staged marks a table that an engine has yet to create. Location is then set also with Catalog.
	Staged bool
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
					found(EntryOf(t))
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

// EntryOf returns the entry of a catalog's table.
func EntryOf(t *catalog.Table) Entry {
	identifier := t.Identifier()
	last := len(identifier) - 1
	return Entry{Path: namespacePath(identifier[:last]) + "/" + vfs.EscapeName(identifier[last]), Catalog: t}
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
