package convert

import (
	"fmt"
	"slices"
	"sort"

	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
)

// A Problem is the first value of a column that the table cannot take as it is.
type Problem struct {
	Column string
	Err    error
}

// Read converts one of the file's groups, and passes its rows to visit as the layout's Row.
// After a problem it visits nothing more, and reads on to find those of the other columns.
func (b *Binding) Read(group column.Group, visit func(rows int, root *column.Vector) error) ([]Problem, error) {
	return b.read(b.root, group, visit)
}

func (b *Binding) read(row *link, group column.Group, visit func(rows int, root *column.Vector) error) ([]Problem, error) {
	r := &reader{first: group.First, vectors: map[*link]*column.Vector{}}
	err := group.Read(b.File.Type(), func(rows int, root *column.Vector) error {
		converted := r.convert(row, root, nil, rows, func(i int) int { return i })
		r.first += int64(rows)
		if r.problems != nil {
			return nil
		}
		return visit(rows, converted)
	})
	return r.problems, err
}

type reader struct {
	// first is the position of the batch in the file.
	first int64
	// vectors are used again for each batch.
	vectors  map[*link]*column.Vector
	problems []Problem
}

func (r *reader) note(l *link, row int, describe func() string) {
	if !slices.ContainsFunc(r.problems, func(p Problem) bool { return p.Column == l.path }) {
		r.problems = append(r.problems, Problem{l.path, fmt.Errorf("the column %.200q, in row %d, %s", l.path, r.first+int64(row)+1, describe())})
	}
}

// convert takes count values, which belong to the struct parent if that is not nil. rowOf finds a value's row in the batch.
func (r *reader) convert(l *link, in, parent *column.Vector, count int, rowOf func(int) int) *column.Vector {
	if l.to.Required && len(in.Nulls) > 0 {
		for i := range count {
			if in.Nulls[i] && (parent == nil || !parent.IsNull(i)) {
				r.note(l, rowOf(i), func() string { return "is null, and the table requires a value: fill it in, or drop such rows" })
				break
			}
		}
	}
	if l.rule == nil && l.children == nil {
		return in
	}
	if l.rule != nil && l.keepsValues {
		r.checkRule(l, in, count, rowOf)
		return in
	}
	out := r.vectors[l]
	if out == nil {
		out = column.NewVector(l.to)
		r.vectors[l] = out
	}
	if l.rule != nil {
		r.applyRule(l, in, out, count, rowOf)
		return out
	}
	out.Nulls, out.Offsets, out.Children = in.Nulls, in.Offsets, out.Children[:0]
	if l.to.Kind != column.Struct {
		rowOfItem := func(item int) int {
			return rowOf(sort.Search(count, func(i int) bool { return int(in.Offsets[i+1]) > item }))
		}
		for i, child := range l.children {
			out.Children = append(out.Children, r.convert(child, in.Children[i], nil, int(in.Offsets[count]), rowOfItem))
		}
		if l.to.Kind == column.Map && r.problems == nil {
			if i := repeatedKey(l.to, out, 0, count); i >= 0 {
				r.note(l, rowOf(i), func() string { return "has a key twice, and engines would lose a value or refuse the map: keep one" })
			}
		}
		return out
	}
	for _, child := range l.children {
		var values *column.Vector
		if child.supply != nil {
			values = child.supply(r.first, count)
		} else {
			values = in.Children[child.from.Position]
		}
		out.Children = append(out.Children, r.convert(child, values, in, count, rowOf))
	}
	return out
}

func (r *reader) refuse(l *link, in *column.Vector, i, row int, err error) {
	r.note(l, row, func() string {
		return fmt.Sprintf("has %.100s (%s), but is %s in the table: %v", valueText(l.from, in, i), l.from, l.to, err)
	})
}

func (r *reader) checkRule(l *link, in *column.Vector, count int, rowOf func(int) int) {
	for i := range count {
		if in.IsNull(i) {
			continue
		}
		if _, err := l.rule(column.ValueAt(l.from.Kind, in, i)); err != nil {
			r.refuse(l, in, i, rowOf(i), err)
			return
		}
	}
}

func (r *reader) applyRule(l *link, in, out *column.Vector, count int, rowOf func(int) int) {
	hasNull := false
	out.Reset()
	for i := range count {
		var v column.Value
		if !in.IsNull(i) {
			var err error
			v, err = l.rule(sourceValue(l.from, in, i))
			if err != nil {
				r.refuse(l, in, i, rowOf(i), err)
				return
			}
		}
		v.AppendTo(out, l.to)
		hasNull = hasNull || !v.Present
	}
	if !hasNull {
		out.Nulls = out.Nulls[:0]
	}
}

// sourceValue has no parts if it is nested, since only the rule that refuses everything gets such a value.
func sourceValue(t *column.Type, v *column.Vector, i int) column.Value {
	if t.Kind.IsNested() {
		return column.Value{}
	}
	return column.ValueAt(t.Kind, v, i)
}

func valueText(t *column.Type, v *column.Vector, i int) string {
	if t.Declared == parquetrows.INT96 {
		return parquetrows.INT96Time(v.Bytes[i]).Format(`"2006-01-02T15:04:05.999999999"`)
	}
	text, _ := column.JSON(t)(nil, v, i) // a part is enough
	return string(text)
}

// repeatedKey returns the first of the maps from start to end that has a primitive key twice, or -1.
func repeatedKey(t *column.Type, maps *column.Vector, start, end int) int {
	kind, keys := t.Children[0].Kind, maps.Children[0]
	if kind.IsNested() {
		return -1
	}
	const maxRemembered = 1 << 12 // most maps share their keys, which are then copied once
	lastSeenIn := map[string]*int{}
	var key []byte
	for i := start; i < end; i++ {
		if len(lastSeenIn) > maxRemembered {
			clear(lastSeenIn)
		}
		first, last := maps.Items(i)
		for item := first; item < last && last-first > 1; item++ {
			key = column.ValueAt(kind, keys, item).AppendKey(key[:0], kind)
			switch seen := lastSeenIn[string(key)]; {
			case seen == nil:
				lastSeenIn[string(key)] = new(i)
			case *seen == i:
				return i
			default:
				*seen = i
			}
		}
	}
	return -1
}
