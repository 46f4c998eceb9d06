package filter

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table/model"
)

// This file compares one column with another.

func isNumber(k column.Kind) bool {
	return k == column.Int || k == column.Long || k == column.Decimal || k.InFloats()
}

func isMoment(k column.Kind) bool { return k == column.Date || k == column.Timestamp }

func (b *binder) bindColumns(c *comparison, lefts []target, right syntax.Operand) (*node, error) {
	rights, err := b.lookUp(right)
	if err == nil && len(rights) == 0 {
		b.lacksQuotes = true
		err = fmt.Errorf("there is no column %q: text takes single quotes", right.Text)
	}
	if err != nil {
		return nil, b.errorAt(right, err)
	}
	if _, isOrder := mirrors[c.op]; !isOrder {
		return nil, b.errorAt(right, errors.New("expected text in single quotes"))
	}
	for _, l := range lefts {
		for _, r := range rights {
			if !b.isSingle(l) || !b.isSingle(r) || !areComparable(l.Type, r.Type) {
				return nil, b.errorAt(right, errors.New("two columns compare only if they are of like types, and outside lists, maps and variants"))
			}
		}
	}
	c.other = &comparison{}
	for side, targets := range map[*comparison][]target{c: lefts, c.other: rights} {
		for _, t := range targets {
			side.add(&test{target: t, predicate: &predicate{fold: b.fold}})
		}
	}
	return &node{comparison: c}, nil
}

// isSingle reports whether a row has just one primitive for a target.
func (b *binder) isSingle(t target) bool {
	for i := 1; i < len(t.Path); i++ {
		if slices.ContainsFunc(b.typesOf(t.Path[:i]), func(outer *column.Type) bool { return outer.Kind != column.Struct }) {
			return false
		}
	}
	return t.Type.Kind < column.Variant
}

func areComparable(a, b *column.Type) bool {
	return isNumber(a.Kind) && isNumber(b.Kind) || isMoment(a.Kind) && isMoment(b.Kind) && a.Zoned == b.Zoned || a.Kind == b.Kind && !isMoment(a.Kind)
}

// comparePairs sets the rows in which a comparison of two columns is true.
func (c *comparison) comparePairs(left, right *test, want *column.Type, root *column.Vector, truth []bool) {
	vectorOf := func(path []int) *column.Vector {
		t, v := want, root
		for _, id := range path {
			i := model.ChildIndex(t, id)
			t, v = t.Children[i], fieldOf(v, i, len(truth))
		}
		return v.LookUp()
	}
	lefts, rights := vectorOf(left.Path), vectorOf(right.Path)
	for i := range truth {
		a, b := column.ValueAt(left.Type.Kind, lefts, i), column.ValueAt(right.Type.Kind, rights, i)
		if left.Type.Kind == column.String && left.fold != nil {
			a.Bytes, b.Bytes = bytes.Map(left.fold, a.Bytes), bytes.Map(left.fold, b.Bytes)
		}
		if a.Present && b.Present && c.op.Accepts(compareAcross(left.Type, right.Type, a, b)) != c.negated {
			truth[i] = true
		}
	}
}

// compareAcross is exact, save that a float makes a double of the other side, as in SQL.
func compareAcross(aType, bType *column.Type, a, b column.Value) int {
	switch {
	case model.SameKind(aType, bType) || model.Promotes(aType, bType) && !isMoment(aType.Kind):
		return column.Compare(aType.Kind, a, b)
	case aType.Kind.InFloats() || bType.Kind.InFloats():
		if !aType.Kind.InFloats() {
			a.Float, _ = fractionOf(aType, a).Float64()
		}
		if !bType.Kind.InFloats() {
			b.Float, _ = fractionOf(bType, b).Float64()
		}
		return column.Compare(column.Double, a, b)
	}
	return fractionOf(aType, a).Cmp(fractionOf(bType, b))
}

// fractionOf returns a number, or a time in seconds.
func fractionOf(t *column.Type, v column.Value) *big.Rat {
	switch t.Kind {
	case column.Decimal:
		return new(big.Rat).SetFrac(column.Unscaled(v.Bytes), column.PowerOfTen(t.Scale))
	case column.Date:
		return big.NewRat(v.Int*spell.SecondsPerDay, 1)
	case column.Time, column.Timestamp:
		return big.NewRat(v.Int, int64(t.Unit))
	}
	return big.NewRat(v.Int, 1)
}
