package lake

import (
	"context"
	"fmt"
	"sync"

	"icefs/internal/catalog"
	"icefs/internal/connect"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/tree"
	"icefs/internal/tree/warehouse"
	"icefs/internal/write/commit/update"
)

// names say which tables a warehouse has. Only the mount's own record of paths is ever cached.
type names interface {
	Namespaces(ctx context.Context, parent namespace) ([]string, error)
	LoadNamespace(ctx context.Context, n namespace) (map[string]string, error)
	Tables(ctx context.Context, n namespace) ([]string, error)
	addNamespace(ctx context.Context, n namespace, properties map[string]string) (map[string]string, error)
	// find returns the table that has a name. Unless fresh is set, it may have gone since.
	find(ctx context.Context, id identifier, fresh bool) (warehouse.Entry, error)
	// place returns where a new table would go, unless its name is taken.
	place(ctx context.Context, id identifier) (warehouse.Entry, error)
	// staged finds the folders of staged tables, whichever mount staged them.
	staged(ctx context.Context) ([]warehouse.Entry, error)
}

// many is the catalog of a warehouse.
type many struct {
	names
	mount *connect.Warehouse
	// turns has a *sync.Mutex for the path of each table that has been committed to.
	turns sync.Map
}

// OfWarehouse returns the catalog of a warehouse. If that creates tables, it also removes staged ones that never came, until w is closed.
func OfWarehouse(w *connect.Warehouse) restcatalog.Catalog {
	m := newMany(w)
	if m.mount.Options().CreatesTables() {
		go m.keepClean(w.Lifetime())
	}
	return m
}

func newMany(w *connect.Warehouse) *many {
	if upstream, scope := w.Catalog(); upstream != nil {
		return &many{mount: w, names: catalogNames{mount: w, catalog: upstream, scope: scope}}
	}
	return &many{mount: w, names: folderNames{mount: w, root: w.Folder()}}
}

func (m *many) CreateNamespace(ctx context.Context, n namespace, properties map[string]string) (map[string]string, error) {
	if _, err := m.LoadNamespace(ctx, n); err == nil {
		return nil, fmt.Errorf("%s: %w", n, catalog.ErrNamespaceExists)
	}
	if !m.mount.Options().CreatesTables() {
		return nil, errCannotCreate
	}
	if _, chosen := properties[catalog.LocationProperty]; chosen {
		return nil, errLocation
	}
	if err := checkNewName(n[len(n)-1]); err != nil {
		return nil, err
	}
	return m.addNamespace(ctx, n, properties)
}

// withTable calls use with the tree of the table that has a name.
func (m *many) withTable(ctx context.Context, id identifier, use func(path string, t *tree.Tree, latest tree.Load) (restcatalog.Table, error)) (shown restcatalog.Table, _ error) {
	entry, err := m.find(ctx, id, false)
	if err != nil {
		return shown, err
	}
	opened := false
	try := func() error {
		return m.mount.WithLatest(ctx, entry, func(t *tree.Tree, latest tree.Load) (err error) {
			opened = true
			if latest.Table.IsStaged() {
				return noTable(id)
			}
			shown, err = use(entry.Path, t, latest)
			return err
		})
	}
	failure := try()
	if failure == nil || opened {
		return shown, failure
	}
	// Only the store's or the catalog's own word makes a table absent, which an engine may then create. Any other is damaged.
	failed := entry.Path
	entry, err = m.find(ctx, id, true)
	if isAbsent(err) || err == nil && entry.Path != failed {
		m.forgetUnlessStaged(ctx, failed)
	}
	if err != nil {
		return shown, err
	}
	if entry.Path != failed {
		failure = try()
	}
	return shown, failure
}

func (m *many) forgetUnlessStaged(ctx context.Context, path string) {
	if known, _ := m.mount.Known(ctx, path); known.Kind == warehouse.Table {
		m.mount.Forget(path)
	}
}

func (m *many) LoadTable(ctx context.Context, id identifier) (restcatalog.Table, error) {
	return m.withTable(ctx, id, func(_ string, _ *tree.Tree, latest tree.Load) (restcatalog.Table, error) { return show(ctx, latest) })
}

func (m *many) CommitTable(ctx context.Context, id identifier, tx *update.Transaction) (restcatalog.Table, error) {
	if tx.Creates() {
		return m.commitCreate(ctx, id, tx)
	}
	return m.withTable(ctx, id, func(path string, t *tree.Tree, latest tree.Load) (restcatalog.Table, error) {
		turn, _ := m.turns.LoadOrStore(path, new(sync.Mutex))
		return commitTo(ctx, t, latest.Table, turn.(*sync.Mutex), tx)
	})
}
