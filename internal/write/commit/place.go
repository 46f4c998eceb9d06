package commit

import (
	"cmp"
	"context"
	"fmt"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
)

// DataFolder returns the recorded location under which new data files go.
func (c *Commit) DataFolder() string { return dataFolder(c.Table) }

func dataFolder(t *table.Table) string {
	return cmp.Or(t.Files().DataPath(), store.Join(t.Meta().Location, "data"))
}

func (c *Commit) metadataLocation(name string) string { return metadataLocation(c.Table.Meta(), name) }

func metadataLocation(meta *tablemeta.Metadata, name string) string {
	return store.Join(cmp.Or(meta.Properties["write.metadata.path"], store.Join(meta.Location, metadataDir)), name)
}

// isLive reports whether the commit's readers look for files where they are recorded. Those of a copy relocate them, as icefs has.
func (c *Commit) isLive() bool {
	t := c.Table
	return t.Options().Catalog != nil && !c.options.Detached || store.SamePlace(t.Meta().Location, t.Files().Folder().URI(""))
}

// checkFolder refuses a commit that would go to one table, while its files and the grounds for it are another's.
func (c *Commit) checkFolder(ctx context.Context) error {
	t := c.Table
	if err := t.Files().CheckFolder(); err != nil {
		return fmt.Errorf("nothing was committed: %w", err)
	}
	switch folder := t.Files().Folder().URI(""); {
	case c.options.Detached:
		return nil
	case t.Options().Catalog == nil && !store.SamePlace(t.Source().Store.URI(""), folder):
		return fmt.Errorf("nothing was committed, because the commit would go to %s while --map puts the table's files in %s: name that folder as TABLE, or leave out the --map",
			t.Source().Store.URI(""), folder)
	case t.Options().Catalog == nil:
		return nil
	case !store.SamePlace(t.Meta().Location, folder):
		return errElsewhere(t.Meta().Location, folder)
	case t.Options().Catalog.Kind() == "hive":
		return c.checkWritable(ctx, c.metadataLocation(""))
	}
	return nil
}

// checkWritable finds out, without writing, whether new files can go under a recorded location.
func (c *Commit) checkWritable(ctx context.Context, folder string) error {
	_, _, err := c.locate(ctx, store.Join(folder, c.ID))
	return err
}

// locate says where a new file goes. metadata.json is not authenticated, so
// outside the table's folder icefs writes only where a --map or a catalog's table leads.
func (c *Commit) locate(ctx context.Context, location string) (store.Store, string, error) {
	s, name, err := c.Table.Files().Locate(ctx, c.Table.Files().At(location))
	if err != nil {
		folder, _ := store.Split(location)
		return nil, "", fmt.Errorf("cannot write into %s: %w", folder, err)
	}
	return s, name, c.checkPlace(location, s.URI(name))
}

// checkLoss refuses to drop a file from a live table because it was not found in some other place.
func (c *Commit) checkLoss(ctx context.Context, location string) error {
	s, name, err := c.Table.Files().Locate(ctx, c.Table.Files().At(location))
	if err != nil {
		return nil // no --map covers it, so it was looked for where it is recorded
	}
	return c.checkPlace(location, s.URI(name))
}

func (c *Commit) checkPlace(recorded, actual string) error {
	if !c.isLive() || store.SamePlace(recorded, actual) {
		return nil
	}
	recorded, _ = store.Split(recorded)
	actual, _ = store.Split(actual)
	return errElsewhere(recorded, actual)
}

func errElsewhere(recorded, actual string) error {
	return fmt.Errorf("nothing was committed, because engines look for the table's files in %q and icefs uses %s: "+
		"leave out any --map that leads there; to change a copy, name its folder as TABLE, or add --detached", recorded, actual)
}
