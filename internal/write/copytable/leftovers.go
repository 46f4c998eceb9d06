package copytable

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"icefs/internal/base/text"
	"icefs/internal/format/column"
	"icefs/internal/table"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

// warnOfLeftovers names what a plain copy's files hold although no query of it shows that.
func (c *copier) warnOfLeftovers(ctx context.Context, metadata []byte) error {
	const remedy = "to hand a table on, export it without --all-snapshots"
	meta, err := tablemeta.Parse(metadata)
	if err != nil {
		return err
	}
	deletes, data := 0, 0
	for file := range c.source.Files().Index().Files("") {
		switch {
		case !file.Needed:
		case file.Kind == metaindex.Data:
			data++
		case file.Kind == metaindex.EqualityDeletes || rewrite.NamesData(file):
			deletes++
		}
	}
	current, err := c.countCurrentData(ctx, meta.CurrentSnapshotID)
	if err != nil {
		return err
	}
	if deletes > 0 {
		c.source.Log().Warn(fmt.Sprintf("the copy's data files still hold deleted rows, which engines hide by its %s: %s", text.Count(deletes, "delete file"), remedy))
	}
	if data > current {
		c.source.Log().Warn(fmt.Sprintf("the copy has %s that only other snapshots use, and so may hold deleted rows: %s",
			text.Count(data-current, "data file"), remedy))
	}
	if dropped := droppedColumns(meta); len(dropped) > 0 {
		c.source.Log().Warn(fmt.Sprintf("the copy's older files still hold any values of the dropped columns %q: %s", dropped, remedy))
	}
	return nil
}

func (c *copier) countCurrentData(ctx context.Context, currentID int64) (int, error) {
	if len(c.source.History().Snapshots()) == 0 || c.source.History().Snapshots()[0].ID != currentID {
		return 0, nil
	}
	paths := map[string]bool{}
	err := c.source.Walk(ctx, c.source.History().Snapshots()[0], nil, func(l table.Listing) {
		for _, file := range l.Live {
			if file.Kind == metaindex.Data {
				paths[file.Path] = true
			}
		}
	})
	return len(paths), err
}

// droppedColumns names the columns that the current schema lacks, and that an earlier one or a snapshot's has.
func droppedColumns(meta *tablemeta.Metadata) []string {
	used := map[int]bool{}
	for _, snapshot := range meta.Snapshots {
		if snapshot.SchemaID != nil {
			used[*snapshot.SchemaID] = true
		}
	}
	m := model.New(meta)
	dropped := map[int]string{}
	for _, schema := range m.Schemas() {
		if schema.ID > meta.CurrentSchemaID && !used[schema.ID] {
			continue
		}
		columns, _ := schema.Columns() // if their names are too long, the first ones will do
		for _, c := range columns {
			if c.Parent.Kind == column.Struct && m.Field(c.Type.ID).Dropped && dropped[c.Type.ID] == "" {
				dropped[c.Type.ID] = c.Name
			}
		}
	}
	return slices.Compact(slices.Sorted(maps.Values(dropped)))
}
