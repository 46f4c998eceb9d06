package filter

import (
	"slices"
	"unicode/utf8"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter/syntax"
)

// IsNull is the one question to a Range that is no operator of the syntax.
const IsNull syntax.Op = "is null"

// A Range reports whether some rows may have a value for which `column op v` is true.
// op is an order, an equality, or NotNull or IsNull without a v.
type Range func(op syntax.Op, v column.Value) bool

// maxProbes is the longest list whose values are each held against statistics. Of a longer one, only the ends are.
const maxProbes = 1000

// MayMatch reports whether any of some rows can match, given what is known of their columns.
// It asks only of primitives within structs, whose type never changed but by promotion.
func (f *Filter) MayMatch(rangeOf func(Leaf) Range) bool {
	return f == nil || f.root.holds(func(c *comparison) bool {
		if c.negated && c.op == syntax.NotNull {
			return !slices.ContainsFunc(c.tests, func(t *test) bool { return t.bounded && !rangeOf(t.Leaf)(IsNull, column.Value{}) })
		}
		return slices.ContainsFunc(c.tests, func(t *test) bool { return !t.bounded || t.mayBe(!c.negated, rangeOf(t.Leaf)) })
	})
}

// mayBe reports whether the test can be true, or false, of a value in a range.
func (t *test) mayBe(truth bool, admits Range) bool {
	op := t.op
	if !truth {
		op = opposites[op]
	}
	switch {
	case t.op == syntax.Like && truth && t.prefix != "" && t.fold == nil && t.Type.Kind == column.String:
		above := []byte(t.prefix)
		above[len(above)-1]++
		return admits(syntax.AtLeast, column.BytesValue([]byte(t.prefix))) &&
			(above[len(above)-1] == 0 || !utf8.Valid(above) || admits(syntax.Less, column.BytesValue(above)))
	case len(t.values) == 0 && t.inText == nil && op == syntax.Equal:
		return false
	case len(t.values) == 0 || len(t.values) > 1 && !truth:
		return admits(syntax.NotNull, column.Value{})
	case len(t.values) > maxProbes:
		least, greatest := t.span()
		return admits(syntax.AtLeast, least) && admits(syntax.AtMost, greatest)
	}
	return slices.ContainsFunc(t.values, func(v column.Value) bool { return admits(op, v) })
}
