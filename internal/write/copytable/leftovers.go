package copytable

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

// warnOfLeftovers names what a plain copy's files hold although no query of it shows that.
func (c *copier) warnOfLeftovers(ctx context.Context, metadata []byte) error {
	const remedy = "before you hand it on, have an engine write its rows into a new table"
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
		c.source.Log().Warn(fmt.Sprintf("the copy has %s that only other snapshots use, and so may hold deleted rows: --snapshot main leaves those out",
			text.Count(data-current, "data file")))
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
	former, current := map[float64]string{}, map[float64]string{}
	for _, raw := range meta.Schemas {
		var schema map[string]any
		_ = json.Unmarshal(raw, &schema) // one that is no object has no columns
		switch id, _ := schema["schema-id"].(float64); {
		case int(id) == meta.CurrentSchemaID:
			addColumns(current, "", schema)
		case int(id) < meta.CurrentSchemaID || used[int(id)]:
			addColumns(former, "", schema)
		}
	}
	maps.DeleteFunc(former, func(id float64, _ string) bool { return current[id] != "" })
	return slices.Compact(slices.Sorted(maps.Values(former)))
}

// addColumns notes the dotted names of a type's fields by their ids.
func addColumns(names map[float64]string, prefix string, columnType any) {
	members, _ := columnType.(map[string]any)
	if members == nil {
		return
	}
	for _, inner := range []string{"element", "key", "value"} {
		addColumns(names, prefix, members[inner])
	}
	fields, _ := members["fields"].([]any)
	for _, item := range fields {
		field, _ := item.(map[string]any)
		id, _ := field["id"].(float64)
		names[id] = fmt.Sprint(prefix, field["name"])
		addColumns(names, names[id]+".", field["type"])
	}
}
