package commit

import (
	"context"
	"errors"
	"fmt"

	"icefs/internal/fault"
	"icefs/internal/store"
	"icefs/internal/tablemeta"
)

const useDetached = "add --detached to write a metadata file that you then register"

// checkDestination refuses a commit that the table's readers would not see, or that would drop other commits.
func (a *appender) checkDestination(ctx context.Context) error {
	t := a.table
	if t.Catalog != nil {
		if a.Catalog == nil && !a.Detached {
			return errors.New("icefs commits through a REST catalog, but not through Hive or Glue: " + useDetached)
		}
		return nil
	}
	dir, base := store.Split(t.Source.Name)
	_, catalogStyle, versioned := tablemeta.VersionOf(base)
	if !a.Detached && (catalogStyle || !versioned || dir != metadataDir) {
		return fmt.Errorf("%s is not a metadata/vN.metadata.json, so it belongs to a catalog that would not see the commit: use --catalog rest, or %s", t.Source.URI(), useDetached)
	}
	if !versioned {
		return nil
	}
	if !t.Source.Discovered {
		newest, err := tablemeta.Discover(ctx, t.Source.Store)
		if err == nil {
			err = a.checkNotBehind(ctx, newest.Name, "name the table's folder, or its catalog")
		} else if a.Detached { // the user has settled a tie, or the folder cannot be listed
			err = nil
		}
		if err != nil {
			return err
		}
		if !a.Detached {
			t.Name = t.Source.Store.URI("") // so that a retry finds the commit that won
		}
	}
	// Once a folder is registered in a catalog, its hint stays at the last vN.
	newest, err := tablemeta.NewestOfCatalog(ctx, t.Source.Store)
	if newest == "" {
		return err
	}
	return a.checkNotBehind(ctx, newest, "a catalog commits to this table, so name it with --catalog")
}

// checkNotBehind refuses to build on the table's metadata file if the other is a later commit.
func (a *appender) checkNotBehind(ctx context.Context, other, remedy string) error {
	t := a.table
	dir, base := store.Split(t.Source.Name)
	_, otherBase := store.Split(other)
	version, catalogStyle, _ := tablemeta.VersionOf(base)
	otherVersion, otherStyle, _ := tablemeta.VersionOf(otherBase)
	behind := otherVersion > version || otherVersion == version && dir == detachedDir
	if otherStyle != catalogStyle && dir != detachedDir { // each style counts for itself
		meta, err := tablemeta.Load(ctx, t.Source.Store, other)
		if fault.Transient(err) {
			return err
		}
		behind = err == nil && meta.UUID == t.Meta.UUID && meta.LastUpdatedMS > t.Meta.LastUpdatedMS
	}
	if behind {
		return fmt.Errorf("%s is not the table's newest metadata file, and a commit on it would drop those in %s: %s", t.Source.URI(), other, remedy)
	}
	return nil
}
