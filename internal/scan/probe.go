package scan

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/scan/filter"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A Probe reads single files as a scan would, for a snapshot that is not committed yet. It is safe for concurrent use.
type Probe struct{ s *scanner }

// NewProbe takes the model that the table will have, and the reader that made the files' descriptions.
func NewProbe(t *table.Table, m *model.Model, reader *entries.Reader) (Probe, error) {
	current, err := m.Current()
	if err != nil {
		return Probe{}, err
	}
	s := &scanner{table: t, model: m, current: current, reader: reader}
	s.deletes.schema = current.Row
	return Probe{s}, nil
}

// Positions returns the rows of a data file that some vectors and position deletes remove.
func (p Probe) Positions(ctx context.Context, data *entries.File, deletes ...*entries.Delete) (*roaring64.Bitmap, error) {
	all := roaring64.New()
	for _, d := range deletes {
		if d.Kind == metaindex.EqualityDeletes {
			continue
		}
		positions, err := p.s.positionsIn(ctx, d, data)
		if err != nil {
			return nil, entries.LossOf(d.Path, -1, err)
		}
		if positions != nil {
			all.Or(positions)
		}
	}
	return all, nil
}

// Fits opens a data file, or equality deletes by some columns, and fits its columns to a schema's. It decodes no row.
func (p Probe) Fits(ctx context.Context, file *entries.File, schema *model.Schema, equalityIDs []int) error {
	want := schema.Row
	if file.Kind == metaindex.EqualityDeletes {
		keys, err := p.s.keyTableFor(equalityIDs)
		if err != nil {
			return err
		}
		want = keys.row
	}
	f, err := p.s.open(ctx, file)
	if err != nil {
		return err
	}
	defer f.close()
	_, err = f.project(f.root, withoutNewTypes(p.s.model, want))
	return err
}

// Contradiction says why Java would refuse the deletes that name one data file, or returns "".
func Contradiction(deletes []*entries.Delete, data *entries.File) string {
	_, why := contradictionOf(deletes, data)
	return why
}

// MayHave reports whether a manifest may have files that share deletes with a partition. Only summaries of the same spec rule that out.
func MayHave(m *manifest.File, p model.Partition) bool {
	if p.Spec.IsUnpartitioned() || m.SpecID != p.Spec.ID || len(m.Partitions) != len(p.Values) {
		return true
	}
	for i, f := range p.Spec.Fields {
		op := syntax.Equal
		if p.Values[i] == nil {
			op = filter.IsNull
		}
		isKnown := !f.SaysNothing() && !slices.Contains(p.Unknown, i)
		if isKnown && !rangeOfSummary(m.Partitions[i], f.Result).admits(f.Result.Kind, op, column.Decode(f.Result, p.Values[i])) {
			return false
		}
	}
	return true
}
