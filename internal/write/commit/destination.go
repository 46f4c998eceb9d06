package commit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

const (
	useDetached = "add --detached to write a metadata file that you then register"
	renamePause = 200 * time.Millisecond
)

// checkDestination refuses a commit that the table's readers would not see, or that would drop other commits.
func (c *Commit) checkDestination(ctx context.Context) error {
	t := c.Table
	if t.Options().Catalog != nil {
		if !c.options.Detached && t.Options().Catalog.Kind() == "glue" {
			return errors.New("icefs commits through a REST or Hive catalog, but not through Glue: " + useDetached)
		}
		return nil
	}
	if !c.options.Detached && t.Source().Store.Capabilities().Overwrites {
		return fmt.Errorf("%s is in a store where one commit could overwrite another: use --catalog, or %s", t.Source().URI(), useDetached)
	}
	dir, base := store.Split(t.Source().Newest())
	_, catalogStyle, versioned := tablemeta.VersionOf(base)
	if !c.options.Detached && (catalogStyle || !versioned || dir != metadataDir) {
		return fmt.Errorf("%s is not a metadata/vN.metadata.json, so it belongs to a catalog that would not see the commit: use --catalog, or %s", t.Source().URI(), useDetached)
	}
	if t.Source().Discovered {
		return nil
	}
	if !versioned {
		return nil
	}
	newest, err := discover.Current(ctx, t.Source().Store)
	if err != nil && !c.options.Detached { // with it, the user has settled a tie, or the folder cannot be listed
		return err
	}
	for _, other := range append([]string{newest.Name}, newest.PassedOver...) {
		if err := c.checkNotBehind(ctx, other); err != nil {
			return err
		}
	}
	if c.options.Detached {
		return nil
	}
	if newest.Name != t.Source().Newest() {
		return fmt.Errorf("the folder's readers take %s, not %s, so they would not see the commit: repair %s/version-hint.text, or %s",
			newest.Name, t.Source().URI(), metadataDir, useDetached)
	}
	// A retry must find the commit that won. The user has named a file, which settles what checkStillNewest does not refuse.
	c.following.Name = t.Source().Store.URI("")
	c.following.Accept = append(slices.Clip(c.following.Accept), fault.NewerMetadata)
	return c.checkNothingPassedOver(ctx, newest.PassedOver)
}

// checkNothingPassedOver refuses to commit beside metadata files that may be newer.
func (c *Commit) checkNothingPassedOver(ctx context.Context, names []string) error {
	names, err := c.lasting(ctx, slices.DeleteFunc(slices.Clone(names), c.isWaived))
	if err == nil && len(names) > 0 {
		return c.errBehind(names[0])
	}
	return err
}

// lasting returns the metadata files that are still there after a pause, since Java gives a commit's file a random name for a moment.
func (c *Commit) lasting(ctx context.Context, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	select {
	case <-time.After(renamePause):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := c.Table.Source().Store.Stat(ctx, name)
		return errors.Is(err, fs.ErrNotExist)
	}), nil
}

// isWaived reports whether --accept lets a commit pass over a metadata file. It
// cannot for a later vN, which the folder's readers would take in the commit's place.
func (c *Commit) isWaived(other string) bool {
	version, _, _ := tablemeta.VersionOf(path.Base(c.Table.Source().Newest()))
	otherVersion, catalogStyle, numbered := tablemeta.VersionOf(path.Base(other))
	return c.acceptsNewer && (c.options.Detached || catalogStyle || !numbered || otherVersion < version)
}

func (c *Commit) errBehind(other string) error {
	remedy := "name the table's folder or its catalog; if you did, repair version-hint.text, or move that file away if its commit failed"
	if _, catalogStyle, _ := tablemeta.VersionOf(path.Base(other)); catalogStyle {
		// Once a folder is registered in a catalog, its hint stays at the last vN.
		remedy = "a catalog commits to this table, so name it with --catalog"
	}
	return fmt.Errorf("%s is not the table's newest metadata file, and a commit on it would drop those in %s: %s", c.Table.Source().URI(), other, remedy)
}

// checkCommitted makes sure that the file just created is part of the table. Its name
// can have been free because a writer spells it otherwise, or deletes old metadata files.
func (c *Commit) checkCommitted(ctx context.Context, name string, updatedMS int64, tx *update.Transaction) error {
	s := c.Table.Source().Store
	newest, err := discover.Current(ctx, s)
	if err != nil {
		return err
	}
	for _, other := range append([]string{newest.Name}, newest.PassedOver...) {
		if _, _, numbered := tablemeta.VersionOf(path.Base(other)); other == name || !numbered || c.isWaived(other) {
			continue
		}
		meta, err := tablemeta.Load(ctx, s, other)
		if err == nil && !buildsOn(meta, name, updatedMS, tx) {
			err = errors.New("it has no trace of the commit")
		}
		if err != nil {
			return fmt.Errorf("%s was written, but %s may not build on it: %w", name, other, err)
		}
	}
	return nil
}

// buildsOn reports whether later has a snapshot that tx added, or logs the very file that tx went into.
func buildsOn(later *tablemeta.Metadata, name string, updatedMS int64, tx *update.Transaction) bool {
	if added := update.All[update.AddSnapshot](tx); len(added) > 0 {
		return hasSnapshot(later, added[len(added)-1].Snapshot)
	}
	var document struct {
		Log []update.MetadataLogEntry `json:"metadata-log"`
	}
	return json.Unmarshal(later.Raw, &document) == nil && slices.ContainsFunc(document.Log, func(entry update.MetadataLogEntry) bool {
		return entry.TimestampMS == updatedMS && path.Base(entry.File) == path.Base(name)
	})
}

// checkNotBehind refuses to build on the table's metadata file if the other is a later commit.
func (c *Commit) checkNotBehind(ctx context.Context, other string) error {
	if other == "" || c.isWaived(other) {
		return nil
	}
	t := c.Table
	dir, base := store.Split(t.Source().Newest())
	_, otherBase := store.Split(other)
	version, catalogStyle, _ := tablemeta.VersionOf(base)
	otherVersion, otherStyle, _ := tablemeta.VersionOf(otherBase)
	behind := otherVersion > version || otherVersion == version && dir == tablemeta.DetachedDir
	if otherStyle != catalogStyle && dir != tablemeta.DetachedDir { // each style counts for itself
		meta, err := tablemeta.Load(ctx, t.Source().Store, other)
		if fault.Transient(err) {
			return err
		}
		behind = err == nil && meta.UUID == t.Meta().UUID && meta.LastUpdatedMS > t.Meta().LastUpdatedMS
	}
	if behind {
		return c.errBehind(other)
	}
	return nil
}
