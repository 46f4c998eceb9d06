package scan

import (
	"bytes"
	"context"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/scan/filter"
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
	// valuesOf returns those of one column.
	valuesOf func(filter.Leaf) []filter.Stored
}

// appendPlace adds a hit for each matching value, if the values there satisfy the filter.
func (f *finder) appendPlace(dst []Hit, p place) []Hit {
	for _, found := range f.filter.InPlace(p.valuesOf) {
		hit := Hit{Kind: p.kind, Path: p.path, Column: f.model.DottedName(found.Path), Cut: found.Cut, found: found}
		if p.about != nil {
			hit.File = f.table.Files().Path(string(p.about))
		}
		hit.found.Value.Bytes = bytes.Clone(found.Value.Bytes) // an entry's are soon overwritten
		hit.Value, _ = found.Value.AppendJSON(nil, found.Type) // it has passed a test, and so is well-formed
		dst = append(dst, hit)
	}
	return dst
}

// keepsValues reports whether a partition field's values are, or begin as, those of a column.
func keepsValues(f *model.PartitionField, leaf *column.Type) bool {
	return f.SourceID == leaf.ID && (f.IsIdentity() || f.Transform.Kind == column.Truncate && canBeCut(leaf))
}

// inPartitions takes a function for what is stored of one of a spec's fields.
func inPartitions(s *model.Spec, stored func(i int, leaf *column.Type) []filter.Stored) func(filter.Leaf) []filter.Stored {
	return func(leaf filter.Leaf) (values []filter.Stored) {
		for i := 0; s != nil && i < len(s.Fields); i++ {
			if keepsValues(s.Fields[i], leaf.Type) {
				values = append(values, stored(i, leaf.Type)...)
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
	bounds := func(i int, leaf *column.Type) []filter.Stored {
		values := f.asBounds(leaf, m.Partitions[i].Lower, m.Partitions[i].Upper)
		for _, bound := range values {
			values = append(values, asPartition(spec.Fields[i], leaf, bound.Value))
		}
		return values
	}
	return f.appendPlace(nil, place{PartitionHit, m.Stored.Parent, m.Location, inPartitions(spec, bounds)})
}

func (f *finder) appendPlacesInEntry(dst []Hit, manifestPath string, e *manifest.Entry, p model.Partition) []Hit {
	dst = f.appendPlace(dst, place{PartitionHit, manifestPath, e.Location, inPartitions(p.Spec, func(i int, leaf *column.Type) []filter.Stored {
		return []filter.Stored{asPartition(p.Spec.Fields[i], leaf, column.Decode(leaf, p.Values[i]))}
	})})
	return f.appendPlace(dst, place{BoundHit, manifestPath, e.Location, func(leaf filter.Leaf) []filter.Stored {
		if f.model.Field(leaf.Type.ID).IsShape {
			return nil
		}
		lower, upper := e.Bounds(leaf.Type.ID)
		return f.asBounds(leaf.Type, lower, upper)
	}})
}

// searchStatistics looks in a file of partition statistics, which has a row for each partition.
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
					hits = f.appendPlace(hits, place{PartitionHit, file.Path, nil, func(leaf filter.Leaf) []filter.Stored { return f.inTuple(leaf.Type, stored, root.Children[0], row) }})
				}
				return out.send(func() error { return f.report(hits) })
			})
		}}, nil
	}
}

// inTuple returns what a struct with the fields of all specs holds of a column.
func (f *finder) inTuple(leaf, tuple *column.Type, v *column.Vector, row int) (values []filter.Stored) {
	for s := range f.model.Specs() {
		for _, field := range s.Fields {
			if i := model.ChildIndex(tuple, field.ID); i >= 0 && keepsValues(field, leaf) && model.Promotes(tuple.Children[i], leaf) && tuple.Children[i].Unit == leaf.Unit {
				values = append(values, asPartition(field, leaf, column.ValueAt(tuple.Children[i].Kind, v.Children[i], row)))
			}
		}
	}
	slices.SortFunc(values, func(a, b filter.Stored) int { return column.Compare(leaf.Kind, a.Value, b.Value) })
	return values
}
