package scan

import (
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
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
func (s valueRange) admits(kind column.Kind, op operator, v column.Value) bool {
	switch {
	case s.onlyNulls:
		return false
	case op == contains || op == notNull || !v.Present:
		return true
	case kind.InFloats() && !s.noNaN && (v.IsNaN() || op.accepts(1)):
		return true
	case !s.lower.Present || !s.upper.Present || s.lower.IsNaN() || s.upper.IsNaN():
		return true
	}
	// Java has sorted UUIDs as signed numbers, and Parquet does as bytes.
	if width := column.Compare(kind, s.upper, s.lower); width < 0 || width > 0 && kind == column.UUID {
		return true
	}
	lowest, highest := column.Compare(kind, s.lower, v), column.Compare(kind, s.upper, v)
	if op == unequal && kind.InBytes() { // a writer may have cut both bounds to one prefix
		return true
	}
	return op.accepts(lowest) || op.accepts(highest) || op == equal && lowest < 0 && highest > 0
}

// admits reports whether a test, or its negation, can hold in a range of its own column.
func (t *test) admits(s valueRange, negated bool) bool {
	if negated {
		return !s.noNull
	}
	return s.admits(t.leaf.Kind, t.op, t.value)
}

// admitsPartition is admits for a range of a partition field that is made from the test's column.
func admitsPartition(m *model.Model, t *test, negated bool, f *model.PartitionField, s valueRange) bool {
	switch {
	case f.SaysNothing():
		return true
	case f.IsIdentity() || negated || !t.value.Present: // the transforms keep null, and only null
		return t.admits(s, negated)
	}
	op := notNull
	switch isBucket := f.Transform.Kind == column.Bucket; {
	case isBucket && t.leaf.Kind == column.Timestamp && m.Field(t.leaf.ID).WasDate, f.MayHaveWrapped(s.lower, s.upper):
	case t.op == equal:
		op = equal
	case isBucket:
	case t.op == less || t.op == atMost:
		op = atMost
	case t.op == greater || t.op == atLeast:
		op = atLeast
	}
	return s.admits(f.Result.Kind, op, f.Apply(t.leaf, t.value))
}

// mayHold reports whether all conditions can hold, given a judge of each test that has bounds.
func mayHold(conditions []condition, admits func(t *test, negated bool) bool) bool {
	for _, c := range conditions {
		admitted := func(t *test) bool { return !t.bounded || admits(t, c.negated) }
		refused := func(t *test) bool { return !admitted(t) }
		if c.negated && slices.ContainsFunc(c.tests, refused) || !c.negated && !slices.ContainsFunc(c.tests, admitted) {
			return false
		}
	}
	return true
}

// partitionsMayMatch takes the range of each of a spec's fields.
func (s *scanner) partitionsMayMatch(spec *model.Spec, rangeOfField func(i int) valueRange) bool {
	return spec == nil || mayHold(s.pruneBy, func(t *test, negated bool) bool {
		for i, f := range spec.Fields {
			if f.SourceID == t.leaf.ID && !admitsPartition(s.model, t, negated, f, rangeOfField(i)) {
				return false
			}
		}
		return true
	})
}

func (s *scanner) manifestMayMatch(m *manifest.File) bool {
	spec := s.model.Spec(m.SpecID)
	if spec == nil || len(m.Partitions) != len(spec.Fields) {
		return true
	}
	return s.partitionsMayMatch(spec, func(i int) valueRange {
		summary, t := m.Partitions[i], spec.Fields[i].Result
		known := rangeOfBounds(t, column.Decode(t, summary.Lower), column.Decode(t, summary.Upper))
		if !hasSureUnit(t, known) {
			known = valueRange{}
		}
		known.noNull, known.noNaN = !summary.ContainsNull, summary.ContainsNaN != nil && !*summary.ContainsNaN
		return known
	})
}

func (s *scanner) fileMayMatch(e *manifest.Entry, p model.Partition) bool {
	inPartition := s.partitionsMayMatch(p.Spec, func(i int) valueRange { return rangeOfValue(p, i) })
	return inPartition && mayHold(s.pruneBy, func(t *test, negated bool) bool {
		if _, isConstant := p.Identity(t.leaf); isConstant {
			return true // rows take it from the partition, whatever the file holds
		}
		stats := rangeOfFile(s.model, t.leaf, e)
		values, nulls, nans := e.Counts(t.leaf.ID)
		stats.noNaN = nans == 0
		if len(t.path) == 1 { // writers disagree on whether a null struct counts for its fields
			stats.noNull, stats.onlyNulls = nulls == 0, values > 0 && nulls == values
		}
		return t.admits(stats, negated)
	})
}

// groupMayMatch goes by a row group's statistics.
func (s *scanner) groupMayMatch(g group) bool {
	return g.Stats == nil || g.Rows < 0 || mayHold(s.pruneBy, func(t *test, negated bool) bool {
		stored := g.file.storedLeaf(t.path, t.leaf)
		if stored == nil {
			return true
		}
		stats := g.Stats(stored)
		var known valueRange
		if convert, err := converterOf(stored, t.leaf); stats.Bounds != nil && err == nil {
			if bounds, err := convert(stats.Bounds, batch{rows: 2}); err == nil {
				known = rangeOfBounds(t.leaf, column.ValueAt(t.leaf.Kind, bounds, 0), column.ValueAt(t.leaf.Kind, bounds, 1))
			}
		}
		known.noNull, known.onlyNulls = stats.Nulls == 0, g.Rows > 0 && stats.Nulls == g.Rows
		return t.admits(known, negated)
	})
}
