package adopt

import (
	"context"
	"slices"

	"icefs/internal/inspect/javaload"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

func mayChangeModel(u update.Update) bool {
	switch u.(type) {
	case update.AddSnapshot, update.SetRef, update.RemoveRef, update.RemoveSnapshots:
		return false
	}
	return true
}

// takeModel refuses a metadata file that Java would not load, or whose definitions do not suit the files that the table has.
func (at *attempt) takeModel(ctx context.Context, tx *update.Transaction, data []byte) error {
	before := at.table.Meta()
	after, err := tablemeta.Parse(data)
	if err != nil {
		return update.Invalidf("the new metadata file would not be readable: %v", err)
	}
	if refusals := javaload.Refusals(after); len(refusals) > 0 {
		known := javaload.Refusals(before)
		if i := slices.IndexFunc(refusals, func(r javaload.Refusal) bool { return !slices.Contains(known, r) }); i >= 0 {
			return update.Invalidf("Java would refuse the table: %s", refusals[i].Reason)
		}
	}
	at.model = model.New(after)
	if keepsRows(before, after) {
		if err := checkTypes(at.table.Model(), at.model); err != nil {
			return err
		}
	}
	for _, s := range after.Snapshots {
		if s.SchemaID != nil && at.model.Schema(*s.SchemaID) == nil && at.table.Model().Schema(*s.SchemaID) != nil {
			return update.Invalidf("schema %d cannot be removed, because snapshot %d has it", *s.SchemaID, s.ID)
		}
	}
	if slices.ContainsFunc(tx.Updates, isA[update.RemoveSpecs]) {
		return at.checkSpecs(ctx, after)
	}
	return nil
}

// keepsRows tells a change of schema from the replacement of a table, which starts again from nothing.
func keepsRows(before, after *tablemeta.Metadata) bool {
	s := after.Current()
	for range after.Snapshots { // an engine may have sent a circle
		if s == nil || before.ByID(s.ID) != nil || s.ParentID == nil {
			break
		}
		s = after.ByID(*s.ParentID)
	}
	return s != nil && before.ByID(s.ID) != nil && s.Summary["total-records"] != "0"
}

func checkTypes(before, after *model.Model) error {
	old, err := before.Current()
	if err != nil {
		return err
	}
	current, err := after.Current()
	if err != nil {
		return update.Invalidf("%v", err)
	}
	columns, err := current.Columns()
	for _, c := range columns {
		was := old.Type(c.Type.ID)
		hadParent := c.Parent == current.Row || old.Type(c.Parent.ID) != nil
		switch {
		case was == nil && hadParent && c.Type.Required && c.Type.InitialDefault == "":
			return update.Invalidf("the new column %.200q is required, and the table's rows lack it: give it a default, or let it be null", c.Name)
		case was != nil && (!model.Promotes(was, c.Type) || c.Type.Precision < was.Precision):
			return update.Invalidf("the column %.200q cannot change from %s to %s, because the table's files could not be read as that", c.Name, was, c.Type)
		}
	}
	return err
}

func (at *attempt) checkSpecs(ctx context.Context, after *tablemeta.Metadata) error {
	for _, s := range at.table.History().Snapshots() {
		if after.ByID(s.ID) == nil {
			continue
		}
		manifests, err := at.table.Listed(ctx, s)
		if err != nil {
			return err
		}
		for _, m := range manifests {
			if at.model.Spec(m.SpecID) == nil {
				return update.Invalidf("partition spec %d cannot be removed, because snapshot %d has files of it", m.SpecID, s.ID)
			}
		}
	}
	return nil
}
