package scan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// misstatement makes one flaw of all that a file's parent says wrongly of it. It shows no value, since findings end up in logs.
func misstatement(file metaindex.File, wrong []string) Flaw {
	const mostNamed = 5
	if more := len(wrong) - mostNamed; more > 0 {
		wrong = append(wrong[:mostNamed:mostNamed], fmt.Sprintf("and %d more", more))
	}
	return Flaw{Misstated, file, fmt.Errorf("%s describes it wrongly, so engines may give wrong answers: %s; have the table's engine rewrite it",
		cmp.Or(file.Parent, "metadata.json"), strings.Join(wrong, "; "))}
}

// A boundsCheck tests values against a pair of recorded bounds.
type boundsCheck struct {
	kind         column.Kind
	lower, upper column.Value
	malformed    bool
	// Java has sorted UUIDs as two signed numbers, so bounds may hold in either order.
	below, above, outsideSigned bool
}

func newBoundsCheck(t *column.Type, lower, upper []byte) boundsCheck {
	b := boundsCheck{kind: t.Kind, lower: column.Decode(t, lower), upper: column.Decode(t, upper)}
	b.malformed = lower != nil && !b.lower.Present || upper != nil && !b.upper.Present
	if b.lower.IsNaN() || b.upper.IsNaN() { // old writers let NaN spoil both, and readers then use neither
		b.lower, b.upper = column.Value{}, column.Value{}
	}
	return b
}

// add takes a value that is neither null nor NaN.
func (b *boundsCheck) add(v column.Value) {
	b.below = b.below || b.lower.Present && column.Compare(b.kind, v, b.lower) < 0
	b.above = b.above || b.upper.Present && column.Compare(b.kind, v, b.upper) > 0
	if b.kind == column.UUID {
		b.outsideSigned = b.outsideSigned || b.lower.Present && compareSigned(v.Bytes, b.lower.Bytes) < 0 || b.upper.Present && compareSigned(v.Bytes, b.upper.Bytes) > 0
	}
}

func compareSigned(a, b []byte) int {
	flip := func(id []byte) (flipped [16]byte) {
		copy(flipped[:], id)
		flipped[0], flipped[8] = flipped[0]^0x80, flipped[8]^0x80
		return flipped
	}
	first, second := flip(a), flip(b)
	return bytes.Compare(first[:], second[:])
}

func (b *boundsCheck) misstatements(subject string) (wrong []string) {
	if b.malformed {
		wrong = append(wrong, "a bound of "+subject+" is not of its type")
	}
	if b.kind == column.UUID && !b.outsideSigned {
		return wrong
	}
	if b.below {
		wrong = append(wrong, subject+" has a value below its lower bound")
	}
	if b.above {
		wrong = append(wrong, subject+" has a value above its upper bound")
	}
	return wrong
}

// A columnCheck follows one primitive column, outside lists and maps, through a file.
type columnCheck struct {
	leaf *column.Type
	name string
	// positions lead to its vector.
	positions []int
	bounds    boundsCheck
	// hidden counts the rows in which a struct around it is null.
	hidden, nulls, nans int64
	partitions          []*partitionCheck
}

// A partitionCheck tests a column's values against one field of the file's partition.
type partitionCheck struct {
	*model.PartitionField
	recorded []byte
	value    column.Value
	// last saves transforming a value that repeats.
	last  column.Value
	wrong bool
}

func (p *partitionCheck) add(source *column.Type, v column.Value) {
	switch {
	case p.wrong:
	case !v.Present || !p.value.Present:
		p.wrong = v.Present || p.recorded != nil
	case p.IsIdentity():
		p.wrong = column.Compare(source.Kind, v, p.value) != 0
	case !p.last.Present || column.Compare(source.Kind, v, p.last) != 0:
		result := p.Apply(source, v)
		if !result.Present && v.Int < 0 && p.Transform.PreservesOrder() && (source.Kind == column.Date || source.Kind == column.Timestamp) {
			p.wrong = p.value.Int > 1 // a time before 1970, which early versions of Java put one too high
		} else if result.Present && column.Compare(p.Result.Kind, result, p.value) != 0 {
			p.wrong = v.Int >= 0 || !p.MayHaveWrapped(p.value, p.value)
		}
		v.Bytes = append(p.last.Bytes[:0], v.Bytes...)
		p.last = v
	}
}

func (c *columnCheck) add(root *column.Vector, rows int) {
	var around []*column.Vector
	vector := root.Children[c.positions[0]]
	for _, position := range c.positions[1:] {
		around, vector = append(around, vector), vector.Children[position]
	}
	for i := range rows {
		var v column.Value
		if slices.ContainsFunc(around, func(parent *column.Vector) bool { return parent.IsNull(i) }) {
			c.hidden++
		} else if v = column.ValueAt(c.leaf.Kind, vector, i); !v.Present {
			c.nulls++
		} else if v.IsNaN() {
			c.nans++
		} else {
			c.bounds.add(v)
		}
		for _, p := range c.partitions {
			p.add(c.leaf, v)
		}
	}
}

func (c *columnCheck) misstatements(e *manifest.Entry, rows int64) []string {
	subject := fmt.Sprintf("column %q", c.name)
	wrong := c.bounds.misstatements(subject)
	compare := func(name string, recorded int64, right ...int64) {
		if recorded >= 0 && !slices.Contains(right, recorded) {
			wrong = append(wrong, fmt.Sprintf("the %s count of %s is %d, not %d", name, subject, right[0], recorded))
		}
	}
	// Writers disagree on whether a null struct counts for its fields.
	values, nulls, nans := e.Counts(c.leaf.ID)
	compare("value", values, rows, rows-c.hidden)
	compare("null", nulls, c.nulls+c.hidden, c.nulls)
	compare("NaN", nans, c.nans)
	for _, p := range c.partitions {
		if p.wrong {
			wrong = append(wrong, fmt.Sprintf("a row does not have its value of the partition field %q", p.Name))
		}
	}
	return wrong
}

// compareRows decodes all of a file, and returns what its entry says wrongly.
func compareRows(ctx context.Context, f *openFile, want *column.Type, e *manifest.Entry) (wrong []string, err error) {
	if f.Kind == metaindex.Data {
		want = f.withDroppedColumns(want)
	}
	recorded := f.Partition
	f.File = new(*f.File)
	f.Partition = model.Partition{} // or its values would stand in for the stored ones
	checks := f.columnChecks(want, e, columnCheck{}, nil)
	f.Partition = f.attachPartition(recorded, checks)
	var rows int64
	for g := range f.groups(ctx) {
		err := g.read(want, func(root *column.Vector, b batch) error {
			for _, check := range checks {
				check.add(root, b.rows)
			}
			rows += int64(b.rows)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if e.Records >= 0 && e.Records != rows {
		wrong = append(wrong, fmt.Sprintf("it has %d rows, not %d", rows, e.Records))
	}
	for _, check := range checks {
		wrong = append(wrong, check.misstatements(e, rows)...)
	}
	return wrong, nil
}

// withDroppedColumns adds the file's columns that only other schemas have.
func (f *openFile) withDroppedColumns(row *column.Type) *column.Type {
	columns := slices.Clone(row.Children)
	inRow := map[int]bool{}
	for _, t := range columns {
		inRow[t.ID] = true
	}
	for _, stored := range f.root.Children {
		known := f.model.Field(stored.ID)
		if stored.ID >= 0 && known != nil && known.Parent == model.RootID && len(known.Types) == 1 && !stored.Kind.IsNested() &&
			!inRow[stored.ID] && model.Promotes(stored, known.Types[0]) {
			columns = append(columns, known.Types[0])
		}
	}
	return model.RowOf(columns...)
}

// columnChecks returns a check for each primitive of a struct that the file stores. outer and ids lead to the struct.
func (f *openFile) columnChecks(parent *column.Type, e *manifest.Entry, outer columnCheck, ids []int) (checks []*columnCheck) {
	for i, t := range parent.Children {
		check := columnCheck{leaf: t, name: strings.TrimPrefix(outer.name+"."+t.Name, "."), positions: append(slices.Clip(outer.positions), i)}
		path := append(slices.Clip(ids), t.ID)
		switch {
		case t.Kind == column.Struct:
			checks = append(checks, f.columnChecks(t, e, check, path)...)
		case t.Kind != column.Null && t.Kind < column.Variant && f.storedLeaf(path, t) != nil:
			if _, isShape := t.Shape(); !isShape { // a shape's bounds are corners
				lower, upper := e.Bounds(t.ID)
				check.bounds = newBoundsCheck(t, lower, upper)
			}
			checks = append(checks, &check)
		}
	}
	return checks
}

// attachPartition gives each field of a partition to the check of its column, and returns those whose column is not stored.
func (f *openFile) attachPartition(p model.Partition, checks []*columnCheck) model.Partition {
	rest := model.Partition{Spec: &model.Spec{ID: p.Spec.ID}}
	for i, field := range p.Spec.Fields {
		at := slices.IndexFunc(checks, func(c *columnCheck) bool { return c.leaf.ID == field.SourceID })
		if slices.Contains(p.Unknown, i) {
			continue
		}
		if at < 0 {
			rest.Spec.Fields, rest.Values = append(rest.Spec.Fields, field), append(rest.Values, p.Values[i])
			continue
		}
		isBucket := field.Transform.Kind == column.Bucket
		source, known := checks[at].leaf, f.model.Field(field.SourceID)
		switch {
		case f.Kind != metaindex.Data, field.SaysNothing(), known == nil, len(known.Types) > 1:
		case isBucket && source.Kind == column.Timestamp && known.WasDate: // the two hash differently
		default:
			result := field.Result
			if field.IsIdentity() {
				result = source
			}
			checks[at].partitions = append(checks[at].partitions, &partitionCheck{PartitionField: field, recorded: p.Values[i], value: column.Decode(result, p.Values[i])})
		}
	}
	return rest
}

// manifestTotals compares a manifest's entries with what its list says of them.
type manifestTotals struct {
	listed      *manifest.File
	files, rows [3]int64
	summaries   []summaryCheck
}

type summaryCheck struct {
	manifest.Summary
	field                     *model.PartitionField
	bounds                    boundsCheck
	hasNull, hasNaN, hasOther bool
}

func (t *manifestTotals) add(e *manifest.Entry, p model.Partition) {
	if e.Status >= manifest.Existing && e.Status <= manifest.Deleted {
		t.files[e.Status]++
		t.rows[e.Status] += max(e.Records, 0)
	}
	if e.Status == manifest.Deleted || len(t.listed.Partitions) != len(p.Spec.Fields) {
		return
	}
	for i, field := range p.Spec.Fields {
		if i == len(t.summaries) {
			listed := t.listed.Partitions[i]
			t.summaries = append(t.summaries, summaryCheck{Summary: listed, field: field, bounds: newBoundsCheck(field.Result, listed.Lower, listed.Upper)})
		}
		switch s, v := &t.summaries[i], column.Decode(field.Result, p.Values[i]); {
		case slices.Contains(p.Unknown, i):
		case p.Values[i] == nil:
			s.hasNull = true
		case v.IsNaN():
			s.hasNaN = true
		case v.Present:
			s.hasOther = true
			s.bounds.add(v)
		}
	}
}

func (t *manifestTotals) misstatements() (wrong []string) {
	for status, name := range [...]string{manifest.Existing: "existing", manifest.Added: "added", manifest.Deleted: "deleted"} {
		if listed := t.listed.Files[status]; listed >= 0 && listed != t.files[status] {
			wrong = append(wrong, fmt.Sprintf("%s_files_count is %d, not %d", name, t.files[status], listed))
		}
		if listed := t.listed.Rows[status]; listed >= 0 && listed != t.rows[status] {
			wrong = append(wrong, fmt.Sprintf("%s_rows_count is %d, not %d", name, t.rows[status], listed))
		}
	}
	for _, s := range t.summaries {
		subject := fmt.Sprintf("the partition field %q", s.field.Name)
		switch {
		case s.field.SaysNothing():
			continue
		case s.hasNull && !s.ContainsNull:
			wrong = append(wrong, subject+" has a null, which its summary denies")
		case s.hasNaN && s.ContainsNaN != nil && !*s.ContainsNaN:
			wrong = append(wrong, subject+" has a NaN, which its summary denies")
		case s.hasOther && s.Lower == nil: // Java takes that to mean only nulls
			wrong = append(wrong, subject+" has values, but its summary has no bounds")
		}
		wrong = append(wrong, s.bounds.misstatements(subject)...)
	}
	return wrong
}
