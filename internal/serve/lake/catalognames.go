package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"icefs/internal/catalog"
	"icefs/internal/connect"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree/warehouse"
)

// catalogNames are those of another catalog, within the namespace that is mounted.
type catalogNames struct {
	mount   *connect.Warehouse
	catalog *catalog.Catalog
	// scope is nil for all of it.
	scope namespace
}

// folded gives a name the one spelling that its catalog lists, so that it has one path in every mount.
func (c catalogNames) folded(levels []string) namespace {
	levels = slices.Clone(levels)
	if c.mount.Options().CatalogKind != "rest" {
		for i := range levels {
			levels[i] = strings.ToLower(levels[i])
		}
	}
	return levels
}

func (c catalogNames) isInside(n namespace) bool { return startsWith(c.folded(n), c.folded(c.scope)) }

// isAbove reports whether a namespace only leads to the one that is mounted.
func (c catalogNames) isAbove(n namespace) bool {
	return len(n) < len(c.scope) && startsWith(c.folded(c.scope), c.folded(n))
}

func orNoNamespace(n namespace, err error) error {
	if errors.Is(err, catalog.ErrNotFound) {
		return noNamespace(n)
	}
	return err
}

func (c catalogNames) Namespaces(ctx context.Context, parent namespace) (levels []string, _ error) {
	if c.isAbove(parent) {
		return []string{c.scope[len(parent)]}, nil
	}
	if len(parent) > 0 {
		if _, err := c.LoadNamespace(ctx, parent); err != nil {
			return nil, err
		}
	}
	children, err := c.catalog.Namespaces(ctx, parent)
	for _, child := range children {
		levels = append(levels, child[len(parent)])
	}
	return levels, orNoNamespace(parent, err)
}

// LoadNamespace withholds the location, where an engine would write unencrypted files.
func (c catalogNames) LoadNamespace(ctx context.Context, n namespace) (map[string]string, error) {
	if c.isAbove(n) {
		return nil, nil
	}
	if !c.isInside(n) {
		return nil, noNamespace(n)
	}
	properties, err := c.catalog.Namespace(ctx, c.folded(n))
	maps.DeleteFunc(properties, func(name, _ string) bool { return name == catalog.LocationProperty })
	return properties, orNoNamespace(n, err)
}

func (c catalogNames) Tables(ctx context.Context, n namespace) (names []string, _ error) {
	if c.isAbove(n) {
		return nil, nil
	}
	if !c.isInside(n) {
		return nil, noNamespace(n)
	}
	tables, err := c.catalog.Tables(ctx, c.folded(n))
	for _, t := range tables {
		names = append(names, t.Identifier()[len(n)])
	}
	return names, orNoNamespace(n, err)
}

func (c catalogNames) addNamespace(ctx context.Context, n namespace, properties map[string]string) (map[string]string, error) {
	if !c.isInside(n) {
		return nil, forbidden("the mount has only the namespace %s: mount '*' to create others", c.scope)
	}
	err := c.catalog.CreateNamespace(ctx, c.folded(n), properties)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, forbidden("%v", err)
	}
	return properties, orNoNamespace(n[:len(n)-1], err)
}

func (c catalogNames) entry(id identifier) (warehouse.Entry, error) {
	named, err := c.catalog.TableAt(c.folded(append(slices.Clip(id.Namespace), id.Name)))
	if err != nil || !c.isInside(id.Namespace) {
		return warehouse.Entry{}, noTable(id)
	}
	return warehouse.EntryOf(named), nil
}

func (c catalogNames) find(ctx context.Context, id identifier, fresh bool) (warehouse.Entry, error) {
	entry, err := c.entry(id)
	if err != nil {
		return entry, err
	}
	if known, _ := c.mount.Known(ctx, entry.Path); known.Kind == warehouse.Table && !fresh {
		return known.Entry, nil
	}
	exists, err := entry.Catalog.Exists(ctx)
	if err == nil && !exists {
		err = noTable(id)
	}
	return entry, err
}

func (c catalogNames) place(ctx context.Context, id identifier) (warehouse.Entry, error) {
	if c.mount.Options().CatalogKind == "glue" {
		return warehouse.Entry{}, forbidden("icefs creates tables in a folder, in Hive and in REST catalogs, but not in Glue")
	}
	if c.isAbove(id.Namespace) {
		return warehouse.Entry{}, forbidden("the mount has only the namespace %s", c.scope)
	}
	if _, err := c.LoadNamespace(ctx, id.Namespace); err != nil {
		return warehouse.Entry{}, err
	}
	entry, err := c.find(ctx, id, true)
	if err == nil {
		return entry, errExists(id)
	}
	if !isAbsent(err) {
		return entry, err
	}
	return entry, nil
}

// staged looks in each namespace's folder, since no catalog lists a staged table.
func (c catalogNames) staged(ctx context.Context) (entries []warehouse.Entry, failure error) {
	const maxDepth = 8
	for pending := []namespace{c.scope}; len(pending) > 0; pending = pending[1:] {
		n := pending[0]
		if len(n) > 0 {
			found, err := c.stagedIn(ctx, n)
			entries, failure = append(entries, found...), errors.Join(failure, err)
		}
		if len(n) < maxDepth {
			children, err := c.catalog.Namespaces(ctx, n)
			failure = errors.Join(failure, err)
			for _, child := range children {
				pending = append(pending, child)
			}
		}
	}
	return entries, failure
}

func (c catalogNames) stagedIn(ctx context.Context, n namespace) (entries []warehouse.Entry, _ error) {
	properties, err := c.catalog.Namespace(ctx, n)
	location := strings.TrimRight(properties[catalog.LocationProperty], "/")
	if location == "" {
		return nil, err
	}
	tables, err := c.Tables(ctx, n)
	if err != nil {
		return nil, err
	}
	dialer := c.mount.Place(warehouse.Entry{}).Dialer
	defer func() { _ = dialer.Close() }()
	var children []store.Info
	folder, err := dialer.Open(ctx, store.Absolute(location))
	if err == nil {
		children, err = folder.List(ctx, "")
	}
	if err != nil && !table.IsAbsent(err) {
		return nil, fmt.Errorf("namespace %s: %w", n, err)
	}
	for _, child := range children {
		if _, listed := slices.BinarySearch(tables, child.Name); listed || !child.IsDir || child.IsLink {
			continue
		}
		entry, err := c.entry(identifier{Namespace: n, Name: child.Name})
		if _, absent := folder.Stat(ctx, path.Join(child.Name, table.StagedMarker)); err == nil && absent == nil {
			entry.Location, entry.Staged = location+"/"+child.Name, true
			entries = append(entries, entry)
		}
	}
	return entries, nil
}
