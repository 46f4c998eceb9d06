package scan

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/metaindex"
)

// A place is where metadata holds values of the table's columns.
type place struct {
	kind, path string
	// about is the location of the file that the values describe, if there is one.
	about []byte
	// valuesOf returns those of a test's column.
	valuesOf func(*test) []column.Value
}

// appendPlace adds a line for each matching value, if every condition holds for some value there.
func (f *finder) appendPlace(dst []byte, p place) []byte {
	var lines [][]byte
	for _, c := range f.conditions {
		matched := false
		for _, t := range c.tests {
			if c.negated {
				break
			}
			for _, v := range p.valuesOf(t) {
				if !f.allHoldFor(t, v) {
					continue
				}
				matched = true
				if line := f.placeLine(p, t, v); !slices.ContainsFunc(lines, func(known []byte) bool { return bytes.Equal(known, line) }) {
					lines = append(lines, line)
				}
			}
		}
		if !matched {
			return dst
		}
	}
	return append(dst, slices.Concat(lines...)...)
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

func (f *finder) placeLine(p place, t *test, v column.Value) []byte {
	line := appendHead(nil, p.kind, p.path)
	if p.about != nil {
		line = spell.String(append(line, `,"file":`...), []byte(f.table.Files().Path(string(p.about))))
	}
	line = spell.String(append(line, `,"column":`...), []byte(f.model.dottedName(t.path)))
	line, _ = v.AppendJSON(append(line, `,"value":`...), t.leaf) // it has passed a test, and so is well-formed
	return append(line, "}\n"...)
}

// dottedName returns the newest name of the column that a path of ids leads to.
func (m *model) dottedName(path []int) string {
	var names []string
	for _, id := range path {
		names = append(names, m.fields[id].types[0].Name)
	}
	return strings.Join(names, ".")
}

// keepsValues reports whether a partition field's values are, or begin as, those of a test's column.
func (f *partitionField) keepsValues(t *test) bool {
	_, isTruncate := f.transform.(iceberg.TruncateTransform)
	return f.SourceID == t.leaf.ID && (f.isIdentity() || isTruncate && (t.leaf.Kind == column.String || t.leaf.Kind == column.Binary))
}

// inPartitions takes what is stored for each of a spec's fields.
func inPartitions(s *spec, stored func(i int) [][]byte) func(*test) []column.Value {
	return func(t *test) (values []column.Value) {
		for i := 0; s != nil && i < len(s.Fields); i++ {
			if s.Fields[i].keepsValues(t) {
				for _, data := range stored(i) {
					values = append(values, column.Decode(t.leaf, data))
				}
			}
		}
		return values
	}
}

func (f *finder) placesInSummaries(m manifestFile) []byte {
	spec := f.model.specs[m.SpecID]
	if spec == nil || len(spec.Fields) != len(m.Partitions) {
		return nil
	}
	bounds := func(i int) [][]byte { return [][]byte{m.Partitions[i].Lower, m.Partitions[i].Upper} }
	return f.appendPlace(nil, place{"partition", m.stored.Parent, m.Location, inPartitions(spec, bounds)})
}

func (f *finder) appendPlacesInEntry(dst []byte, manifestPath string, e *manifest.Entry, p partition) []byte {
	dst = f.appendPlace(dst, place{"partition", manifestPath, e.Location, inPartitions(p.spec, func(i int) [][]byte { return p.values[i : i+1] })})
	return f.appendPlace(dst, place{"bound", manifestPath, e.Location, func(t *test) (values []column.Value) {
		lower, upper := e.Bounds(t.leaf.ID)
		for _, data := range [...][]byte{lower, upper} {
			if t.leaf.Kind == column.Variant && data != nil {
				values = append(values, column.BytesValue(data))
			} else if !f.model.fields[t.leaf.ID].shape {
				values = append(values, column.Decode(t.leaf, data))
			}
		}
		return values
	}})
}

// searchStatistics looks in a file of partition statistics, which has a row for each partition.
func (f *finder) searchStatistics(file metaindex.File) fileTask {
	const partitionID = 1
	return func(ctx context.Context) (*fileScan, error) {
		opened, err := f.open(ctx, &dataFile{File: file})
		if err != nil {
			return nil, unlessCleanedUp(lossOf(file.Path, -1, err), file.Needed)
		}
		stored := descend(opened.root, []int{partitionID})
		if stored == nil || stored.Kind != column.Struct {
			opened.close()
			return nil, nil
		}
		want := narrow(opened.root, []int{partitionID})
		return &fileScan{openFile: opened, ownColumns: true, lines: func(g group, out *output) error {
			return g.Read(want, func(rows int, root *column.Vector) error {
				for row := range rows {
					out.buf = f.appendPlace(out.buf, place{"partition", file.Path, nil, func(t *test) []column.Value { return f.inTuple(t, stored, root.Children[0], row) }})
				}
				return out.flush()
			})
		}}, nil
	}
}

// inTuple returns what a struct with the fields of all specs holds of a test's column.
func (f *finder) inTuple(t *test, tuple *column.Type, v *column.Vector, row int) (values []column.Value) {
	for _, s := range f.model.specs {
		for _, field := range s.Fields {
			if i := childIndex(tuple, field.ID); i >= 0 && field.keepsValues(t) && promotes(tuple.Children[i], t.leaf) && tuple.Children[i].Unit == t.leaf.Unit {
				values = append(values, column.ValueAt(tuple.Children[i].Kind, v.Children[i], row))
			}
		}
	}
	slices.SortFunc(values, func(a, b column.Value) int { return column.Compare(t.leaf.Kind, a, b) })
	return values
}
