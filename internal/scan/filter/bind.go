package filter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table/model"
)

// A binder turns the syntax of conditions into tests on some of a model's columns.
type binder struct {
	model *model.Model
	names model.Names
	// typesOf returns the types that the column at the end of a path has had.
	typesOf func(path []int) []*column.Type
	fold    folder
	// source is the SQL that is being bound, for errors to point into. The short form has none.
	source string

	// lacksQuotes is set once a name on the right has turned out to be no column.
	lacksQuotes bool

	allowLacking bool
	// lacking is the error for the first column that allowLacking let pass.
	lacking error
}

func (b *binder) errorAt(o syntax.Operand, problem error) error {
	var err error = fault.UsageError{Err: problem}
	if b.source != "" {
		err = syntax.ErrorAt(b.source, o.At, problem)
	}
	if errors.Is(problem, ErrNoColumn) {
		return noColumnError{err}
	}
	return err
}

var (
	mirrors   = map[syntax.Op]syntax.Op{"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
	opposites = map[syntax.Op]syntax.Op{"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
)

func (b *binder) bind(n *syntax.Node, negated bool) (*node, error) {
	switch n.Op {
	case syntax.Not:
		return b.bind(n.Parts[0], !negated)
	case syntax.And, syntax.Or:
		joined := &node{either: (n.Op == syntax.Or) != negated}
		for _, part := range n.Parts {
			bound, err := b.bindPart(part, negated)
			if err != nil {
				return nil, err
			}
			joined.join(bound)
		}
		return joined, nil
	}
	isNull := func(o syntax.Operand) bool { return o.Kind == syntax.Null }
	switch {
	case n.Op == syntax.In && len(n.Right) > 1 && (!b.isName(n.Left) || slices.ContainsFunc(n.Right, isNull) || slices.ContainsFunc(n.Right, b.isName)):
		either := &syntax.Node{Op: syntax.Or}
		for _, item := range n.Right {
			either.Parts = append(either.Parts, &syntax.Node{Op: syntax.In, Left: n.Left, Right: []syntax.Operand{item}})
		}
		return b.bind(either, negated)
	case n.Op != syntax.NotNull && (isNull(n.Left) || slices.ContainsFunc(n.Right, isNull)):
		return constant(false), nil
	}
	turned := *n
	if n.Op == syntax.In {
		turned.Op = syntax.Equal
	}
	if b.isName(n.Left) {
		return b.bindColumn(&turned, negated)
	}
	if mirror, isOrder := mirrors[turned.Op]; isOrder && b.isName(n.Right[0]) {
		return b.bindColumn(&syntax.Node{Op: mirror, Left: n.Right[0], Right: []syntax.Operand{n.Left}}, negated)
	}
	return b.bindConstants(&turned, negated)
}

// bindPart lets a part pass that lacks its column, if that is allowed.
func (b *binder) bindPart(part *syntax.Node, negated bool) (*node, error) {
	bound, err := b.bind(part, negated)
	if b.allowLacking && errors.Is(err, ErrNoColumn) {
		b.lacking = cmp.Or(b.lacking, err)
		return constant(false), nil
	}
	return bound, err
}

// isName tells a column from a constant, which NaN and Infinity are unless a column has that name.
func (b *binder) isName(o syntax.Operand) bool {
	isNumber := o.Kind == syntax.Word && slices.Contains([]string{"nan", "inf", "infinity"}, strings.ToLower(o.Text))
	return o.IsName() && (!isNumber || b.isColumn(o.Text))
}

// bindConstants is for the likes of 1=1, which programs write.
func (b *binder) bindConstants(n *syntax.Node, negated bool) (*node, error) {
	left := n.Left
	switch _, isOrder := mirrors[n.Op]; {
	case b.isColumn(left.Text):
		return nil, b.errorAt(left, errors.New("this is a constant: the column of that name takes double quotes"))
	case n.Op == syntax.NotNull:
		return constant((left.Kind != syntax.Null) != negated), nil
	case n.Op == syntax.IsTrue && left.Kind == syntax.Boolean:
		return constant(strings.EqualFold(left.Text, "true") != negated), nil
	case isOrder && left.Kind == syntax.Number && n.Right[0].Kind == syntax.Number:
		return constant(n.Op.Accepts(exactly(left.Text).Cmp(exactly(n.Right[0].Text))) != negated), nil
	}
	return nil, b.errorAt(left, errors.New("expected a column"))
}

func (b *binder) bindColumn(n *syntax.Node, negated bool) (*node, error) {
	targets, err := b.resolve(n.Left)
	if err != nil {
		return nil, b.errorAt(n.Left, err)
	}
	c := &comparison{op: n.Op, negated: negated}
	wanted := &constants{fold: b.fold, escape: n.Escape}
	for _, right := range n.Right {
		if b.isName(right) {
			return b.bindColumns(c, targets, right)
		}
		if err := checkTyped(right, targets); err != nil {
			return nil, b.errorAt(right, err)
		}
		wanted.texts, wanted.isTyped = append(wanted.texts, right.Text), wanted.isTyped || right.Kind == syntax.Typed
	}
	switch {
	case n.Op == syntax.IsTrue && !slices.ContainsFunc(targets, func(t target) bool { return t.Type.Kind == column.Boolean || t.Type.Kind == column.Variant }):
		return nil, b.errorAt(n.Left, fmt.Errorf("column %q is not true or false: compare it, as in COLUMN=VALUE", n.Left.Text))
	case n.Op == syntax.IsTrue:
		c.op, wanted.texts = syntax.Equal, []string{"true"}
	case n.Op == syntax.ILike:
		c.op = syntax.Like
		if wanted.fold == nil {
			wanted.fold = unicode.ToLower
		}
	}
	if failed, err := b.addTests(c, targets, wanted); err != nil {
		place := n.Left
		if failed < len(n.Right) {
			place = n.Right[failed]
		}
		return nil, b.errorAt(place, fmt.Errorf("column %q: %w", n.Left.Text, err))
	}
	return &node{comparison: c}, nil
}

// checkTyped makes sure that a constant is of its own type, and that the column is of a like one.
func checkTyped(o syntax.Operand, targets []target) error {
	if o.Kind != syntax.Typed {
		return nil
	}
	kind := cmp.Or(map[string]column.Kind{"date": column.Date, "time": column.Time, "uuid": column.UUID}[o.Type], column.Timestamp)
	if _, _, err := column.ParseFloor(&column.Type{Kind: kind, Unit: spell.Micros}, o.Text, time.UTC); err != nil {
		return err
	}
	if !slices.ContainsFunc(targets, func(t target) bool {
		own := t.Type.Kind
		return own == kind || isMoment(own) && isMoment(kind) || own == column.List || own == column.Variant && kind != column.Timestamp
	}) {
		return fmt.Errorf("the column holds no %s: write the constant as rows show it, in single quotes alone", o.Type)
	}
	return nil
}

// values binds a list of values, for one column or for any.
func (b *binder) values(name string, texts []string) (*node, error) {
	wanted := &constants{texts: texts, fold: b.fold}
	if name == "" {
		c := &comparison{op: anyOp}
		_, err := b.addTests(c, b.partsOf(nil, model.RootID), wanted)
		return &node{comparison: c}, err
	}
	operand := syntax.Operand{Text: syntax.Trim(name)}
	if tree, err := syntax.Parse(name); err == nil && tree.Op == syntax.IsTrue && !b.isColumn(operand.Text) {
		operand = tree.Left // it may have quotes
	}
	targets, err := b.resolve(operand)
	if err != nil {
		return nil, err
	}
	c := &comparison{op: syntax.Equal}
	if _, err := b.addTests(c, targets, wanted); err != nil {
		return nil, fault.Usagef("column %q: %w", operand.Text, err)
	}
	return &node{comparison: c}, nil
}

// partsOf returns the children that a column has had.
func (b *binder) partsOf(path []int, id int) (parts []target) {
	for _, child := range b.model.Field(id).Children {
		childPath := append(slices.Clip(path), child)
		for _, t := range b.typesOf(childPath) {
			parts = append(parts, target{Leaf: Leaf{childPath, t}})
		}
	}
	return parts
}

// addTests fails with the place of a constant that suits none of the targets' types.
func (b *binder) addTests(c *comparison, targets []target, wanted *constants) (failed int, err error) {
	isSearch := c.op == syntax.Contains || c.op == anyOp
	if isSearch || c.op == syntax.Equal || c.op == syntax.Like {
		c.sought = wanted
	}
	for len(targets) > 0 {
		next := targets[0]
		targets = targets[1:]
		if kind := next.Type.Kind; kind.IsNested() && isSearch || kind == column.List && c.op != syntax.NotNull {
			if next.mapKey.Present {
				return 0, errors.New("a map's value that holds other values cannot be searched by key: search the whole map")
			}
			targets = append(targets, b.partsOf(next.Path, next.Type.ID)...)
			continue
		}
		p, err := wanted.predicate(c.op, next.Type)
		if err != nil {
			return 0, err
		}
		if p != nil {
			c.add(&test{target: next, predicate: p, bounded: isBounded(b.model, next.Leaf)})
		}
	}
	if c.op == anyOp {
		return 0, nil
	}
	return wanted.firstUnsuited()
}

// isBounded reports whether a column is a primitive in nothing but structs, and every file has it as the same ordered type.
func isBounded(m *model.Model, leaf Leaf) bool {
	for i, id := range leaf.Path {
		f := m.Field(id)
		if f == nil || len(f.Types) > 1 || f.IsShape || i < len(leaf.Path)-1 && f.Types[0].Kind != column.Struct {
			return false
		}
	}
	return leaf.Type.Kind != column.Null && leaf.Type.Kind < column.Variant
}
