package scan

import (
	"context"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/format/column"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A view is a query, bound to a schema.
type view struct {
	// schema has all the columns that conditions may name, and shown those of the output.
	schema, shown *column.Type
	conditions    []condition
}

func (s *scanner) viewOf(schema *column.Type, q Query) (v *view, err error) {
	s.deletes.schema = schema
	lineage := slices.DeleteFunc(slices.Clone(lineageColumns), func(added *column.Type) bool {
		return slices.ContainsFunc(schema.Children, func(own *column.Type) bool { return own.Name == added.Name })
	})
	v = &view{schema: model.RowOf(slices.Concat(schema.Children, lineage)...)}
	p := s.schemaParser(v.schema)
	var paths [][]int
	for _, name := range q.Columns {
		if p.names[name] == nil {
			return nil, p.names.Unknown(name)
		}
		paths = append(paths, p.names[name]...)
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
	v.conditions, err = p.parseAll(q.Where)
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
		return &fileScan{openFile: f, scan: func(g group, out *output) error {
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
	chosen, err := g.matching(v.schema, v.conditions)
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
