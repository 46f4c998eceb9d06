package sweep

import (
	"context"
	"path"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

// Named says which of some last names, such as x.parquet, the table's latest commit has for a file in any folder.
// It fails wherever Run would delete nothing: under a doubt, or if a list or a manifest cannot be read.
func Named(ctx context.Context, t *table.Table, names []string) (map[string]bool, error) {
	c, err := commit.Begin(ctx, t, commit.Options{})
	if err != nil {
		return nil, err
	}
	if err := c.MoveToLatest(ctx); err != nil {
		return nil, err
	}
	if err := checkNotACopy(c.Table); err != nil {
		return nil, err
	}
	latest, err := commit.Preview(ctx, c.Table, new(update.Transaction))
	if err != nil {
		return nil, err
	}
	needs, err := needsOf(ctx, latest)
	if err != nil {
		return nil, err
	}
	defer needs.close()
	named := map[string]bool{}
	for _, name := range names {
		named[name] = false
	}
	for file := range latest.Files().Index().Files("") {
		if _, isAsked := named[path.Base(file.Path)]; isAsked {
			named[path.Base(file.Path)] = true
		}
	}
	return named, nil
}

// Hash returns what Options.Hash gives for a file that another deleter is about to delete.
func Hash(ctx context.Context, s store.Store, name string) (string, error) {
	return place{s, name}.hash(ctx)
}
