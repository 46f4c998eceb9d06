package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// Register puts a table that was opened without a catalog into one. A name that is taken is a catalog.ErrConflict.
func Register(ctx context.Context, t *table.Table, in *catalog.Table) (Result, error) {
	// The checks are those of a detached commit: nothing is in doubt, and no later commit is passed over.
	c, err := Begin(ctx, t, Options{Detached: true})
	if err != nil {
		return Result{}, err
	}
	defer c.Close(ctx)
	source := t.Source()
	result := Result{Metadata: source.URI(), Recorded: c.recordedSource()}
	if !store.SamePlace(result.Recorded, result.Metadata) || !c.isLive() {
		return Result{}, fmt.Errorf("engines would look for the table in %q, and it is at %s: move it there first", t.Meta().Location, result.Metadata)
	}
	meta := t.Meta()
	_, catalogStyle, numbered := tablemeta.VersionOf(path.Base(source.Name))
	takesCommits := numbered && !catalogStyle && path.Dir(source.Name) == metadataDir
	if takesCommits {
		result, meta, err = c.closeFolder(ctx)
		if err != nil {
			return Result{}, err
		}
	}
	created, err := in.Register(ctx, result.Recorded, meta, t.Log())
	if err != nil && !isUnknown(err) {
		return Result{}, err
	}
	c.newFiles.keep()
	if takesCommits {
		c.removeHint(ctx)
	}
	if err == nil && in.Kind() == "rest" {
		err = checkCopy(created, meta)
	}
	return result, err
}

// closeFolder writes the next metadata file under a catalog's kind of name, after which commits to the folder are
// refused. The catalog would not see those, and an expiry among them would delete the files that it needs.
func (c *Commit) closeFolder(ctx context.Context) (Result, *tablemeta.Metadata, error) {
	next, err := c.nextFile(new(update.Transaction))
	if err != nil {
		return Result{}, nil, err
	}
	meta, err := parseNew(next.data)
	if err != nil {
		return Result{}, nil, err
	}
	s, name := c.Table.Source().Store, path.Join(metadataDir, next.nameInCatalog())
	c.newFiles.add(s, name)
	if err := store.WriteFile(ctx, s, name, store.CreateOptions{}, next.data); err != nil {
		return Result{}, nil, err
	}
	newest, err := discover.Current(ctx, s)
	if err == nil && newest.Name != name && newest.Name != c.Table.Source().Name {
		err = fmt.Errorf("%w (%s exists), so nothing was registered: stop the folder's writers, and try again", catalog.ErrConflict, s.URI(newest.Name))
	}
	return Result{Metadata: s.URI(name), Recorded: c.recorded(s, name)}, meta, err
}

// removeHint lets the folder's readers find the catalog's commits, which update no hint.
func (c *Commit) removeHint(ctx context.Context) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	s, name := c.Table.Source().Store, path.Join(metadataDir, tablemeta.HintFile)
	if err := s.Remove(ctx, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.Table.Log().Warn("delete "+s.URI(name)+", which would keep the folder's readers from the catalog's commits", "error", err)
	}
}
