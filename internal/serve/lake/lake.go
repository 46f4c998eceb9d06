// Package lake is the catalog that a mount serves: it gives the mount's tables their names, loads them, passes
// engines' commits on, and creates tables.
package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"icefs/internal/catalog"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/internal/write/adopt"
	"icefs/internal/write/commit/update"
)

type (
	namespace  = restcatalog.Namespace
	identifier = restcatalog.Identifier
)

// defaultNamespace has the tables that are in no other.
const defaultNamespace = "default"

func noNamespace(n namespace) error { return fmt.Errorf("%w %s", restcatalog.ErrNoNamespace, n) }
func noTable(id identifier) error   { return fmt.Errorf("%w %s", restcatalog.ErrNoTable, id) }

func forbidden(format string, args ...any) error {
	return fmt.Errorf("%w: %w", restcatalog.ErrForbidden, fmt.Errorf(format, args...))
}

func startsWith(n, prefix namespace) bool {
	return len(n) >= len(prefix) && slices.Equal(n[:len(prefix)], prefix)
}

// show returns a version of a table. The protocol has no warnings, so one that is in doubt is not served.
func show(ctx context.Context, version tree.Load) (restcatalog.Table, error) {
	var current []table.Snapshot
	for s := range version.Table.History().Ancestors(version.Table.Meta().CurrentSnapshotID) {
		current = append(current, s)
		break
	}
	if err := version.Table.Doubts(ctx, current...); err != nil {
		return restcatalog.Table{}, err
	}
	return restcatalog.Table{MetadataLocation: version.MetadataLocation, Metadata: version.Metadata}, nil
}

func showLatest(ctx context.Context, t *tree.Tree) (restcatalog.Table, error) {
	latest, err := t.Load(ctx)
	if err != nil {
		return restcatalog.Table{}, err
	}
	return show(ctx, latest)
}

// commitTo takes an engine's commit to a table. turn keeps this mount's commits from racing each other.
func commitTo(ctx context.Context, t *tree.Tree, latest *table.Table, turn *sync.Mutex, tx *update.Transaction) (restcatalog.Table, error) {
	if err := checkWritable(t, latest); err != nil {
		return restcatalog.Table{}, err
	}
	turn.Lock()
	defer turn.Unlock()
	outcome, err := adopt.Commit(ctx, latest, t.Engine(), tx)
	if err == nil || errors.Is(err, catalog.ErrUnknownOutcome) {
		t.Committed(outcome.Expired)
	}
	if err != nil {
		return restcatalog.Table{}, err
	}
	return committed(showLatest(ctx, t))
}

// committed fails only in a way that makes no engine take its commit for refused.
func committed(shown restcatalog.Table, err error) (restcatalog.Table, error) {
	if err != nil {
		return shown, catalog.UnknownOutcome(fmt.Errorf("it was accepted, but the table cannot be read back: %v", err))
	}
	return shown, nil
}

func checkWritable(t *tree.Tree, shown *table.Table) error {
	switch {
	case !shown.Meta().Encrypted() || shown.Meta().FormatVersion < 3:
		return forbidden("engines write only encrypted tables of format version 3 through a mount: make such a copy with `icefs encrypt`, or write this table without icefs")
	case shown.Options().IsLimited() || shown.Options().AsOf != nil:
		return forbidden("the mount shows only some of the table's snapshots: mount it without --snapshot or --as-of")
	case shown.Options().Catalog == nil && !shown.Source().Discovered:
		return forbidden("the mount shows one metadata file, and would not show a commit: mount the table's folder, or use --catalog")
	case t.Writer() != nil:
		return nil
	}
	if _, err := shown.Keys().ForWriting(); err != nil {
		return forbidden("the table is read-only: %v", err)
	}
	return forbidden("the table is read-only: mount it with --rw, or if you did, see the mount's log")
}
