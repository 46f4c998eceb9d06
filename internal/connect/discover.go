package connect

import (
	"context"
	"errors"
	"slices"
	"strings"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree/warehouse"
)

// Folder returns the warehouse's folder, or nil if it is a catalog.
func (w *Warehouse) Folder() store.Store { return w.tables.folder }

// Catalog returns the warehouse's catalog, if it is one, and the namespace that it is limited to, or nil.
func (w *Warehouse) Catalog() (_ *catalog.Catalog, scope []string) {
	return w.tables.catalog, w.tables.scope()
}

// Options returns what the warehouse was opened with.
func (w *Warehouse) Options() Options { return w.tables.options }

// Search finds the warehouse's tables anew.
func (w *Warehouse) Search() warehouse.Search { return w.tables.search }

// Place returns the options for an entry's table, which may not exist yet. The caller closes their Dialer.
func (w *Warehouse) Place(entry warehouse.Entry) table.Options {
	options := w.tables.optionsFor(entry, w.tables.options.Options)
	options.Dialer = w.tables.dialerFor(options)
	return options
}

func (ts *Tables) scope() []string {
	if ts.name == "*" {
		return nil
	}
	return strings.Split(ts.name, ".")
}

// keepingStaged passes on staged tables only if files can be written for them.
func (ts *Tables) keepingStaged(found func(warehouse.Entry)) func(warehouse.Entry) {
	return func(entry warehouse.Entry) {
		if !entry.Staged || ts.options.CreatesTables() {
			found(entry)
		}
	}
}

// discover is warehouse.Options.Discover.
func (ts *Tables) discover(ctx context.Context, path string, found func(warehouse.Entry)) (isFolder bool, _ error) {
	if ts.folder != nil {
		return false, warehouse.Beneath(ctx, ts.folder, path, ts.keepingStaged(found))
	}
	isNamespace := !strings.Contains(path, "/")
	if isNamespace {
		path += "/table"
	}
	identifier, _ := warehouse.IdentifierAt(path)
	scope := ts.scope()
	if len(identifier) <= len(scope) || !slices.Equal(identifier[:len(scope)], scope) {
		return false, nil
	}
	named, err := ts.catalog.TableAt(identifier)
	if err != nil || warehouse.EntryOf(named).Path != path || named.Kind() != "rest" && path != strings.ToLower(path) {
		return false, nil // no table has that path
	}
	if isNamespace {
		_, err := ts.catalog.Namespace(ctx, identifier[:len(identifier)-1])
		if errors.Is(err, catalog.ErrNotFound) {
			return false, nil
		}
		return err == nil, err
	}
	return false, ts.discoverInCatalog(ctx, warehouse.EntryOf(named), found)
}

func (ts *Tables) discoverInCatalog(ctx context.Context, entry warehouse.Entry, found func(warehouse.Entry)) error {
	exists, err := entry.Catalog.Exists(ctx)
	if exists {
		found(entry)
	}
	if exists || err != nil || !ts.options.CreatesTables() || store.Climbs(strings.Join(entry.Catalog.Identifier(), "/")) {
		return err
	}
	// Without the marker, the path is absent as far as anyone can tell, also if the folder cannot be reached.
	entry.Location, _ = entry.Catalog.UsualLocation(ctx)
	if entry.Location == "" {
		return nil
	}
	dialer := ts.dialer.ForTable(nil)
	defer func() { _ = dialer.Close() }()
	folder, err := dialer.Open(ctx, store.Absolute(entry.Location))
	if err == nil {
		_, err = table.ReadStaged(ctx, folder)
	}
	if err == nil {
		entry.Staged = true
		found(entry)
	}
	return ctx.Err()
}
