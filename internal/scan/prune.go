package scan

import (
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/scan/filter"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table/model"
)

// A valueRange is what statistics say of a column in some rows. The zero value says nothing.
type valueRange struct {
	// lower and upper bound the values other than NaN, where they are present.
	lower, upper             column.Value
	noNull, noNaN, onlyNulls bool
}

// rangeOfValue returns what a file's value for one of the spec's fields says.
func rangeOfValue(p model.Partition, i int) valueRange {
	if slices.Contains(p.Unknown, i) {
		return valueRange{}
	}
	data := p.Values[i]
	v := column.Decode(p.Spec.Fields[i].Result, data)
	return valueRange{v, v, data != nil, v.Present && !v.IsNaN(), data == nil}
}

// admits reports whether `column OP v` can hold for any of the rows.
func (s valueRange) admits(kind column.Kind, op syntax.Op, v column.Value) bool {
	switch {
	case op == filter.IsNull:
		return !s.noNull
	case s.onlyNulls:
		return false
	case op == syntax.NotNull || !v.Present:
		return true
	case kind.InFloats() && !s.noNaN && (v.IsNaN() || op.Accepts(1)):
		return true
	case !s.lower.Present || !s.upper.Present || s.lower.IsNaN() || s.upper.IsNaN():
		return true
	}
	// Java has sorted UUIDs as signed numbers, and Parquet does as bytes.
	if width := column.Compare(kind, s.upper, s.lower); width < 0 || width > 0 && kind == column.UUID {
		return true
	}
	lowest, highest := column.Compare(kind, s.lower, v), column.Compare(kind, s.upper, v)
	if op == syntax.Unequal && kind.InBytes() { // a writer may have cut both bounds to one prefix
		return true
	}
	return op.Accepts(lowest) || op.Accepts(highest) || op == syntax.Equal && lowest < 0 && highest > 0
}

// admitsSource is admits for the range of a partition field, and a question on the column that it is made from.
func (s valueRange) admitsSource(m *model.Model, f *model.PartitionField, source *column.Type, op syntax.Op, v column.Value) bool {
	switch {
	case f.SaysNothing():
		return true
	case f.IsIdentity() || !v.Present: // the transforms keep null, and only null
		return s.admits(source.Kind, op, v)
	}
	looser := syntax.NotNull
	switch isBucket := f.Transform.Kind == column.Bucket; {
	case isBucket && source.Kind == column.Timestamp && m.Field(source.ID).WasDate, f.MayHaveWrapped(s.lower, s.upper):
	case op == syntax.Equal:
		looser = syntax.Equal
	case isBucket:
	case op == syntax.Less || op == syntax.AtMost:
		looser = syntax.AtMost
	case op == syntax.Greater || op == syntax.AtLeast:
		looser = syntax.AtLeast
	}
	return s.admits(f.Result.Kind, looser, f.Apply(source, v))
}

// of returns the range as one of a column's own values.
func (s valueRange) of(t *column.Type) filter.Range {
	return func(op syntax.Op, v column.Value) bool { return s.admits(t.Kind, op, v) }
}

// partitionsMayMatch takes the range of each of a spec's fields.
func (s *scanner) partitionsMayMatch(spec *model.Spec, rangeOfField func(i int) valueRange) bool {
	return spec == nil || s.pruneBy.MayMatch(func(leaf filter.Leaf) filter.Range {
		return func(op syntax.Op, v column.Value) bool {
			for i, f := range spec.Fields {
				if f.SourceID == leaf.Type.ID && !rangeOfField(i).admitsSource(s.model, f, leaf.Type, op, v) {
					return false
				}
			}
			return true
		}
	})
}

func (s *scanner) manifestMayMatch(m *manifest.File) bool {
	spec := s.model.Spec(m.SpecID)
	if spec == nil || len(m.Partitions) != len(spec.Fields) {
		return true
	}
	return s.partitionsMayMatch(spec, func(i int) valueRange { return rangeOfSummary(m.Partitions[i], spec.Fields[i].Result) })
}

func rangeOfSummary(summary manifest.Summary, t *column.Type) valueRange {
	known := rangeOfBounds(t, column.Decode(t, summary.Lower), column.Decode(t, summary.Upper))
	if !hasSureUnit(t, known) {
		known = valueRange{}
	}
	known.noNull, known.noNaN = !summary.ContainsNull, summary.ContainsNaN != nil && !*summary.ContainsNaN
	return known
}

func (s *scanner) fileMayMatch(e *manifest.Entry, p model.Partition) bool {
	inPartition := s.partitionsMayMatch(p.Spec, func(i int) valueRange { return rangeOfValue(p, i) })
	return inPartition && s.pruneBy.MayMatch(func(leaf filter.Leaf) filter.Range {
		t := leaf.Type
		if _, isConstant := p.Identity(t); isConstant {
			return valueRange{}.of(t) // rows take it from the partition, whatever the file holds
		}
		stats := rangeOfFile(s.model, t, e)
		values, nulls, nans := e.Counts(t.ID)
		stats.noNaN = nans == 0
		if len(leaf.Path) == 1 { // writers disagree on whether a null struct counts for its fields
			stats.noNull, stats.onlyNulls = nulls == 0, values > 0 && nulls == values
		}
		return stats.of(t)
	})
}

// groupMayMatch goes by a row group's statistics.
func (s *scanner) groupMayMatch(g group) bool {
	return g.Stats == nil || g.Rows < 0 || s.pruneBy.MayMatch(func(leaf filter.Leaf) filter.Range {
		var known valueRange
		t := leaf.Type
		stored := g.file.storedLeaf(leaf.Path, t)
		if stored == nil {
			return known.of(t)
		}
		stats := g.Stats(stored)
		if convert, err := converterOf(stored, t); stats.Bounds != nil && err == nil {
			if bounds, err := convert(stats.Bounds, batch{rows: 2}); err == nil {
				known = rangeOfBounds(t, column.ValueAt(t.Kind, bounds, 0), column.ValueAt(t.Kind, bounds, 1))
			}
		}
		known.noNull, known.onlyNulls = stats.Nulls == 0, g.Rows > 0 && stats.Nulls == g.Rows
		return known.of(t)
	})
}
