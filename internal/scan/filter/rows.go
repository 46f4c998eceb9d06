package filter

import (
	"bytes"
	"math"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table/model"
)

// A Pass is a part of a filter, with the columns that it needs. Rows match if they get through all passes.
// It is not safe for concurrent use.
type Pass struct {
	// Columns is the type of the batches that it judges.
	Columns *column.Type
	root    *node
	tests   map[*comparison][]*test
	work
}

// work is the memory that judging reuses.
type work struct {
	verdicts      spare[verdict]
	truths        spare[bool]
	folded, shown []byte
	// onEntries has each test's verdicts on the entries of a dictionary.
	onEntries map[judged][]verdict
}

type judged struct {
	*test
	dictionary *column.Vector
}

// A spare hands out cleared slices, and takes them back.
type spare[T any] [][]T

func (s *spare[T]) take(length int) []T {
	var taken []T
	if last := len(*s) - 1; last >= 0 {
		taken, *s = (*s)[last], (*s)[:last]
	}
	taken = slices.Grow(taken[:0], length)[:length]
	clear(taken)
	return taken
}

func (s *spare[T]) give(used []T) { *s = append(*s, used) }

// A verdict is a value of SQL's logic. That on several values is the greatest of theirs, and also the union of their bits.
type verdict uint8

const unknown, no, yes verdict = 0b00, 0b01, 0b11

func verdictOf(truth bool) verdict { return no | verdict(oneIf(truth))<<1 }

// oneIf compiles to no branch, which unsorted values would mispredict.
func oneIf(truth bool) (n int) {
	if truth {
		n = 1
	}
	return n
}

// placeOf returns 0, 1 or 2 for a value that is less, equal or greater. NaN is greater.
func placeOf[T int64 | float64](value, wanted T) int {
	return 2 - oneIf(value < wanted) - oneIf(value <= wanted)
}

// Passes splits the filter at its outer ands, so that a column is read only if rows are left.
// A column that the schema lacks is null.
func (f *Filter) Passes(schema *column.Type) (passes []*Pass) {
	if f == nil {
		return nil
	}
	var lastPaths [][]int
	for _, part := range f.root.parts {
		var paths [][]int
		p := &Pass{root: &node{}, tests: map[*comparison][]*test{}, work: work{onEntries: map[judged][]verdict{}}}
		for _, c := range part.comparisons() {
			p.tests[c] = c.testsIn(schema)
			for _, t := range p.tests[c] {
				paths = append(paths, t.Path)
			}
		}
		if len(passes) > 0 && slices.EqualFunc(paths, lastPaths, slices.Equal) { // as with between
			for c, tests := range p.tests {
				passes[len(passes)-1].tests[c] = tests
			}
		} else {
			p.Columns = model.Narrow(schema, paths...)
			passes, lastPaths = append(passes, p), paths
		}
		passes[len(passes)-1].root.join(part)
	}
	return passes
}

// Judge tells which of a batch's rows match. The result is valid until the next call.
func (p *Pass) Judge(root *column.Vector, rows int) ([]bool, error) {
	truth, err := p.judgeNode(p.root, root, rows)
	p.truths.give(truth)
	return truth, err
}

func (p *Pass) judgeNode(n *node, root *column.Vector, rows int) ([]bool, error) {
	if n.comparison != nil {
		truth := p.truths.take(rows)
		return truth, p.judgeComparison(n.comparison, root, truth)
	}
	if len(n.parts) == 0 {
		truth := p.truths.take(rows)
		for i := range truth {
			truth[i] = !n.either
		}
		return truth, nil
	}
	truth, err := p.judgeNode(n.parts[0], root, rows)
	for _, part := range n.parts[1:] {
		if err != nil {
			break
		}
		var partly []bool
		partly, err = p.judgeNode(part, root, rows)
		needed := 2 - oneIf(n.either)
		for i, holds := range partly[:len(truth)] {
			truth[i] = oneIf(truth[i])+oneIf(holds) >= needed
		}
		p.truths.give(partly)
	}
	return truth, err
}

func (p *Pass) judgeComparison(c *comparison, root *column.Vector, truth []bool) error {
	if c.other != nil {
		for _, left := range p.tests[c] {
			for _, right := range p.tests[c.other] {
				c.comparePairs(left, right, p.Columns, root, truth)
			}
		}
		return nil
	}
	verdicts := p.verdicts.take(len(truth))
	defer p.verdicts.give(verdicts)
	place := -1
	for _, t := range p.tests[c] {
		if place+1 < len(p.Columns.Children) && p.Columns.Children[place+1].ID == t.Path[0] {
			place++ // a search of all columns meets them in order
		} else {
			place = model.ChildIndex(p.Columns, t.Path[0])
		}
		if err := p.judgeAlong(t, t.Path[1:], p.Columns.Children[place], fieldOf(root, place, len(truth)), verdicts); err != nil {
			return err
		}
	}
	isTrue := [...]bool{unknown: c.negated && c.op == syntax.NotNull, no: c.negated, yes: !c.negated}
	for i, v := range verdicts[:len(truth)] {
		truth[i] = isTrue[v&yes]
	}
	return nil
}

// fieldOf returns a struct's field, which is null wherever the struct is.
func fieldOf(v *column.Vector, place, count int) *column.Vector {
	if len(v.Nulls) == 0 || !slices.Contains(v.Nulls[:count], true) {
		return v.Children[place]
	}
	field := *v.Children[place]
	field.Nulls = make([]bool, count)
	for i := range field.Nulls {
		field.Nulls[i] = v.Nulls[i] || v.Children[place].IsNull(i)
	}
	return &field
}

// judgeAlong raises each verdict to the test's on the leaves that a path leads to from that value.
func (w *work) judgeAlong(t *test, path []int, outer *column.Type, v *column.Vector, verdicts []verdict) error {
	if len(verdicts) == 0 {
		return nil
	}
	if len(path) == 0 {
		return w.judgeLeaves(t, outer, v, verdicts)
	}
	place := model.ChildIndex(outer, path[0])
	if outer.Kind == column.Struct {
		return w.judgeAlong(t, path[1:], outer.Children[place], fieldOf(v, place, len(verdicts)), verdicts)
	}
	items := w.verdicts.take(int(v.Offsets[len(verdicts)]))
	defer w.verdicts.give(items)
	if err := w.judgeAlong(t, path[1:], outer.Children[place], v.Children[place], items); err != nil {
		return err
	}
	byKey, keyKind := t.mapKey.Present && len(path) == 1, outer.Children[0].Kind
	for i := range verdicts {
		if v.IsNull(i) {
			continue
		}
		if !byKey {
			verdicts[i] = max(verdicts[i], no)
		}
		for item, end := v.Items(i); item < end; item++ {
			if !byKey || items[item] > verdicts[i] && column.Compare(keyKind, column.ValueAt(keyKind, v.Children[0].LookUp(), item), t.mapKey) == 0 {
				verdicts[i] = max(verdicts[i], items[item])
			}
		}
	}
	return nil
}

// raise applies a question to the values that are not null. It is small enough to be inlined, with its question.
func raise[T any](verdicts []verdict, nulls []bool, values []T, holds func(T) bool) {
	for i := range verdicts {
		if len(nulls) == 0 || !nulls[i] {
			verdicts[i] |= verdictOf(holds(values[i]))
		}
	}
}

// judgeCodes judges each entry of a dictionary only once.
func (w *work) judgeCodes(t *test, leaf *column.Type, v *column.Vector, verdicts []verdict) error {
	onEntries, isKnown := w.onEntries[judged{t, v.Dictionary}]
	if !isKnown {
		onEntries = make([]verdict, v.Dictionary.Len())
		if err := w.judgeLeaves(t, leaf, v.Dictionary, onEntries); err != nil {
			return err
		}
		w.onEntries[judged{t, v.Dictionary}] = onEntries
	}
	nulls := v.Nulls
	for i, code := range v.Codes[:len(verdicts)] {
		if len(nulls) == 0 || !nulls[i] {
			verdicts[i] |= onEntries[code]
		}
	}
	return nil
}

func (w *work) judgeLeaves(t *test, leaf *column.Type, v *column.Vector, verdicts []verdict) error {
	switch kind := leaf.Kind; {
	case kind == column.Null:
	case t.op == syntax.NotNull && t.members == nil:
		raise(verdicts, v.Nulls, verdicts, func(verdict) bool { return true })
	case v.Dictionary != nil:
		return w.judgeCodes(t, leaf, v, verdicts)
	case kind == column.Variant:
		return w.judgeVariants(t, v, verdicts)
	case kind == column.String && t.op == syntax.Equal && len(t.values) == 1:
		wanted := t.values[0].Bytes
		raise(verdicts, v.Nulls, v.Bytes, func(text []byte) bool { return bytes.Equal(text, wanted) })
	case kind == column.String && t.fold == nil && t.needle != nil:
		needle := t.needle
		raise(verdicts, v.Nulls, v.Bytes, func(text []byte) bool { return len(text) >= len(needle) && bytes.Contains(text, needle) })
	case kind == column.String && t.fold == nil:
		raise(verdicts, v.Nulls, v.Bytes, t.inText)
	case t.inText != nil:
		w.judgeAsText(t, leaf, v, verdicts)
	default:
		t.judgeValues(kind, v, verdicts)
	}
	return nil
}

// judgeAsText takes text and bytes as they are, and other types as rows show them. Bytes count in hex too.
func (w *work) judgeAsText(t *test, leaf *column.Type, v *column.Vector, verdicts []verdict) {
	if leaf.Kind == column.String || leaf.Kind == column.Binary {
		raise(verdicts, v.Nulls, v.Bytes, func(text []byte) bool { return t.inText(t.fold.apply(&w.folded, text)) })
	}
	if leaf.Kind == column.String || t.op == anyOp {
		return
	}
	appendJSON := column.JSON(leaf)
	for i := range verdicts {
		if !v.IsNull(i) {
			w.shown, _ = appendJSON(w.shown[:0], v, i) // no primitive fails
			verdicts[i] = max(verdicts[i], verdictOf(t.inText(t.fold.apply(&w.folded, bytes.Trim(w.shown, `"`)))))
		}
	}
}

func (p *predicate) judgeValues(kind column.Kind, v *column.Vector, verdicts []verdict) {
	switch isList := len(p.values) > 1; {
	case len(p.values) == 0:
		always := p.op == syntax.Unequal
		raise(verdicts, v.Nulls, verdicts, func(verdict) bool { return always })
		return
	case isList && kind.InInts():
		raise(verdicts, v.Nulls, v.Ints, func(n int64) bool { return p.numbers.has(n) })
		return
	case isList && kind.InFloats():
		raise(verdicts, v.Nulls, v.Floats, func(f float64) bool { return p.numbers.has(floatKey(f)) })
		return
	case isList && kind == column.Decimal:
		raise(verdicts, v.Nulls, v.Bytes, p.hasDecimal)
		return
	case isList:
		raise(verdicts, v.Nulls, v.Bytes, p.texts.has)
		return
	}
	wanted, accepted := p.values[0], acceptedBy(p.op)
	switch {
	case kind.InInts():
		raise(verdicts, v.Nulls, v.Ints, func(n int64) bool { return accepted[placeOf(n, wanted.Int)] })
	case kind.InFloats() && wanted.IsNaN():
		raise(verdicts, v.Nulls, v.Floats, func(f float64) bool { return accepted[oneIf(math.IsNaN(f))] })
	case kind.InFloats():
		raise(verdicts, v.Nulls, v.Floats, func(f float64) bool { return accepted[placeOf(f, wanted.Float)] })
	case kind == column.Decimal:
		small := spell.Unscaled(wanted.Bytes[:min(len(wanted.Bytes), 8)])
		raise(verdicts, v.Nulls, v.Bytes, func(number []byte) bool {
			if len(number) <= 8 && len(wanted.Bytes) <= 8 {
				return accepted[placeOf(spell.Unscaled(number), small)]
			}
			return accepted[column.CompareDecimals(number, wanted.Bytes)+1]
		})
	default:
		raise(verdicts, v.Nulls, v.Bytes, func(data []byte) bool { return accepted[bytes.Compare(data, wanted.Bytes)+1] })
	}
}
