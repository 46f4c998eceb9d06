package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"icefs/internal/catalog"
	"icefs/internal/connect"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/store"
	"icefs/internal/write/commit/update"
)

// single is the catalog of a table that is mounted alone.
type single struct {
	tree *connect.Tree
	id   identifier
	turn sync.Mutex
}

// OfTable returns the catalog of one table.
func OfTable(t *connect.Tree) restcatalog.Catalog {
	if named := t.Table().Options().Catalog; named != nil {
		levels := named.Identifier()
		last := len(levels) - 1
		return &single{tree: t, id: identifier{Namespace: levels[:last], Name: levels[last]}}
	}
	_, name := store.Split(strings.TrimRight(t.Table().Files().Folder().URI(""), "/"))
	return &single{tree: t, id: identifier{Namespace: namespace{defaultNamespace}, Name: cmp.Or(name, "table")}}
}

func (s *single) Namespaces(ctx context.Context, parent namespace) ([]string, error) {
	if _, err := s.LoadNamespace(ctx, parent); err != nil || len(parent) == len(s.id.Namespace) {
		return nil, err
	}
	return []string{s.id.Namespace[len(parent)]}, nil
}

func (s *single) LoadNamespace(_ context.Context, n namespace) (map[string]string, error) {
	if !startsWith(s.id.Namespace, n) {
		return nil, noNamespace(n)
	}
	return nil, nil
}

func (s *single) CreateNamespace(_ context.Context, n namespace, _ map[string]string) (map[string]string, error) {
	if startsWith(s.id.Namespace, n) {
		return nil, fmt.Errorf("%s: %w", n, catalog.ErrNamespaceExists)
	}
	return nil, errCannotCreate
}

func (s *single) Tables(ctx context.Context, n namespace) ([]string, error) {
	if _, err := s.LoadNamespace(ctx, n); err != nil || len(n) < len(s.id.Namespace) {
		return nil, err
	}
	return []string{s.id.Name}, nil
}

func (s *single) is(id identifier) bool {
	return id.Name == s.id.Name && slices.Equal(id.Namespace, s.id.Namespace)
}

func (s *single) check(id identifier) error {
	if !s.is(id) {
		return fmt.Errorf("%w: this mount has only %s", noTable(id), s.id)
	}
	return nil
}

func (s *single) LoadTable(ctx context.Context, id identifier) (restcatalog.Table, error) {
	if err := s.check(id); err != nil {
		return restcatalog.Table{}, err
	}
	return showLatest(ctx, s.tree.Tree)
}

func (s *single) CreateTable(_ context.Context, id identifier, _ restcatalog.NewTable) (restcatalog.Table, error) {
	if s.is(id) {
		return restcatalog.Table{}, errExists(id)
	}
	return restcatalog.Table{}, errCannotCreate
}

func (s *single) CommitTable(ctx context.Context, id identifier, tx *update.Transaction) (restcatalog.Table, error) {
	if tx.Creates() {
		return s.CreateTable(ctx, id, restcatalog.NewTable{})
	}
	if err := s.check(id); err != nil {
		return restcatalog.Table{}, err
	}
	latest, err := s.tree.Latest(ctx)
	if err != nil {
		return restcatalog.Table{}, err
	}
	return commitTo(ctx, s.tree.Tree, latest, &s.turn, tx)
}
