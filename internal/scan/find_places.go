package scan

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A place is where metadata holds values of the table's columns.
type place struct {
	kind HitKind
	path string
	// about is the location of the file that the values describe, if there is one.
	about []byte
	// valuesOf returns those of a test's column.
	valuesOf func(*test) []column.Value
}

// appendPlace adds a hit for each matching value, if every condition holds for some value there.
func (f *finder) appendPlace(dst []Hit, p place) []Hit {
	var hits []Hit
	for _, c := range f.conditions {
		if c.negated {
			return dst
		}
		matched := false
		for _, t := range c.tests {
			for _, v := range p.valuesOf(t) {
				if !f.allHoldFor(t, v) {
					continue
				}
				matched = true
				hit := f.hitIn(p, t, v)
				if !slices.ContainsFunc(hits, func(known Hit) bool { return known.Column == hit.Column && bytes.Equal(known.Value, hit.Value) }) {
					hits = append(hits, hit)
				}
			}
		}
		if !matched {
			return dst
		}
	}
	return append(dst, hits...)
}

func (f *finder) hitIn(p place, t *test, v column.Value) Hit {
	hit := Hit{Kind: p.kind, Path: p.path, Column: f.model.DottedName(t.path)}
	if p.about != nil {
		hit.File = f.table.Files().Path(string(p.about))
	}
	hit.Value, _ = v.AppendJSON(nil, t.leaf) // it has passed a test, and so is well-formed
	return hit
}

// allHoldFor reports whether a stored value passes every test on its column.
func (f *finder) allHoldFor(on *test, v column.Value) bool {
	for _, c := range f.conditions {
		for _, t := range c.tests {
			if t.leaf != on.leaf {
				continue
			}
			inBound := *t
			if t.members != nil { // a variant's bound is an object with a member for each JSON path
				inBound.members = []string{"$['" + strings.Join(t.members, "']['") + "']"}
			}
			if !inBound.holdsFor(v) {
				return false
			}
		}
	}
	return true
}

// keepsValues reports whether a partition field's values are, or begin as, those of a test's column.
func keepsValues(f *model.PartitionField, t *test) bool {
	isTruncate := f.Transform.Kind == column.Truncate
	return f.SourceID == t.leaf.ID && (f.IsIdentity() || isTruncate && (t.leaf.Kind == column.String || t.leaf.Kind == column.Binary))
}

// inPartitions takes what is stored for each of a spec's fields.
func inPartitions(s *model.Spec, stored func(i int) [][]byte) func(*test) []column.Value {
	return func(t *test) (values []column.Value) {
		for i := 0; s != nil && i < len(s.Fields); i++ {
			if keepsValues(s.Fields[i], t) {
				for _, data := range stored(i) {
					values = append(values, column.Decode(t.leaf, data))
				}
			}
		}
		return values
	}
}

func (f *finder) placesInSummaries(m entries.Manifest) []Hit {
	spec := f.model.Spec(m.SpecID)
	if spec == nil || len(spec.Fields) != len(m.Partitions) {
		return nil
	}
	bounds := func(i int) [][]byte { return [][]byte{m.Partitions[i].Lower, m.Partitions[i].Upper} }
	return f.appendPlace(nil, place{PartitionHit, m.Stored.Parent, m.Location, inPartitions(spec, bounds)})
}

func (f *finder) appendPlacesInEntry(dst []Hit, manifestPath string, e *manifest.Entry, p model.Partition) []Hit {
	dst = f.appendPlace(dst, place{PartitionHit, manifestPath, e.Location, inPartitions(p.Spec, func(i int) [][]byte { return p.Values[i : i+1] })})
	return f.appendPlace(dst, place{BoundHit, manifestPath, e.Location, func(t *test) (values []column.Value) {
		lower, upper := e.Bounds(t.leaf.ID)
		for _, data := range [...][]byte{lower, upper} {
			if t.leaf.Kind == column.Variant && data != nil {
				values = append(values, column.BytesValue(data))
			} else if !f.model.Field(t.leaf.ID).IsShape {
				values = append(values, column.Decode(t.leaf, data))
			}
		}
		return values
	}})
}

// searchStatistics looks in a file of model.Partition statistics, which has a row for each partition.
func (f *finder) searchStatistics(file metaindex.File) fileTask {
	const partitionID = 1
	return func(ctx context.Context) (*fileScan, error) {
		opened, err := f.open(ctx, &entries.File{File: file})
		if err != nil {
			return nil, unlessCleanedUp(entries.LossOf(file.Path, -1, err), file.Needed)
		}
		stored := model.Descend(opened.root, []int{partitionID})
		if stored == nil || stored.Kind != column.Struct {
			opened.close()
			return nil, nil
		}
		want := model.Narrow(opened.root, []int{partitionID})
		return &fileScan{openFile: opened, ownColumns: true, scan: func(g group, out *output) error {
			return g.Read(want, func(rows int, root *column.Vector) error {
				var hits []Hit
				for row := range rows {
					hits = f.appendPlace(hits, place{PartitionHit, file.Path, nil, func(t *test) []column.Value { return f.inTuple(t, stored, root.Children[0], row) }})
				}
				return out.send(func() error { return f.report(hits) })
			})
		}}, nil
	}
}

// inTuple returns what a struct with the fields of all specs holds of a test's column.
func (f *finder) inTuple(t *test, tuple *column.Type, v *column.Vector, row int) (values []column.Value) {
	for s := range f.model.Specs() {
		for _, field := range s.Fields {
			if i := model.ChildIndex(tuple, field.ID); i >= 0 && keepsValues(field, t) && model.Promotes(tuple.Children[i], t.leaf) && tuple.Children[i].Unit == t.leaf.Unit {
				values = append(values, column.ValueAt(tuple.Children[i].Kind, v.Children[i], row))
			}
		}
	}
	slices.SortFunc(values, func(a, b column.Value) int { return column.Compare(t.leaf.Kind, a, b) })
	return values
}
