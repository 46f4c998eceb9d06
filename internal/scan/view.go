package scan

import (
	"context"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A view is a query, bound to a schema.
type view struct {
	// schema has all the columns that conditions may name, and shown those of the output.
	schema, shown *column.Type
	conditions    *filter.Filter
}

func (s *scanner) viewOf(schema *column.Type, q Query) (v *view, err error) {
	s.deletes.schema = schema
	lineage := slices.DeleteFunc(slices.Clone(lineageColumns), func(added *column.Type) bool {
		return slices.ContainsFunc(schema.Children, func(own *column.Type) bool { return own.Name == added.Name })
	})
	v = &view{schema: model.RowOf(slices.Concat(schema.Children, lineage)...)}
	names := model.NamesOf(v.schema)
	var paths [][]int
	for _, name := range q.Columns {
		named, err := names.Paths(name)
		if err != nil {
			return nil, err
		}
		if named == nil {
			return nil, names.Unknown(name)
		}
		paths = append(paths, named...)
	}
	for i, t := range v.schema.Children {
		if isOwn := i < len(schema.Children); isOwn && len(q.Columns) == 0 || !isOwn && q.Lineage {
			paths = append(paths, []int{t.ID})
		}
	}
	v.shown = model.Narrow(v.schema, paths...)
	if q.RowIDs {
		v.shown.Children = append(v.shown.Children, lineageColumns[2:]...)
	}
	v.conditions, err = filter.ForSchema(filter.Request{Where: q.Where}, s.model, v.schema)
	return v, err
}

// liveRows is the task that reads a file's live rows. With goneIn, it reads only those that these other deletes remove.
func (s *scanner) liveRows(v *view, file *entries.File, deletes, goneIn *entries.DeleteIndex, write groupWriter) fileTask {
	return func(ctx context.Context) (*fileScan, error) {
		var gone *mask
		dead, err := s.maskOf(ctx, file, deletes)
		if err == nil && goneIn != nil {
			gone, err = s.maskOf(ctx, file, goneIn)
		}
		var f *openFile
		if err == nil {
			f, err = s.open(ctx, file)
		}
		if err != nil {
			return nil, entries.LossOf(file.Path, file.Rows(), err)
		}
		return &fileScan{openFile: f, takesSlices: true, scan: func(g group, out *output) error {
			chosen, err := v.choose(g, dead, gone)
			if err != nil {
				return err
			}
			return write(g, v.shown, chosen, out)
		}}, nil
	}
}

// choose returns the rows of a group that match and are not dead. If gone is not nil, they must be among its rows.
func (v *view) choose(g group, dead, gone *mask) (*bitset.BitSet, error) {
	chosen, err := g.passing(v.schema, v.conditions)
	if err == nil && gone != nil {
		chosen, err = gone.deleted(g, chosen)
	}
	if err != nil {
		return nil, err
	}
	deleted, err := dead.deleted(g, chosen)
	if err != nil {
		return nil, err
	}
	chosen.InPlaceDifference(deleted)
	return chosen, nil
}
