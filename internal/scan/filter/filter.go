// Package filter decides which rows and values a request is about. It binds conditions to a table's
// columns, and answers for batches of rows, for statistics, for values in metadata and for raw text.
package filter

import (
	"errors"
	"slices"
	"unicode"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table/model"
)

// A Request has parts that must all hold.
type Request struct {
	// Where has conditions, as SQL or in the short form.
	Where []string
	// Values, if there are any, ask for a row with one of them. Column must equal it. Without a Column,
	// any text at any depth may contain it, and any number, time or UUID may equal it.
	Values []string
	Column string
	// IgnoreCase makes all text match in any case.
	IgnoreCase bool
	// AllowLacking takes a column that the table lacks for one that never matches, if others still can.
	AllowLacking bool
}

// ErrNoColumn is in the error for a request that names a column which the table lacks.
var ErrNoColumn = errors.New("no such column")

// A Filter is a Request that is bound to a table. It is safe for concurrent use. A nil Filter passes everything.
type Filter struct {
	root   *node
	leaves []Leaf
	// anyColumn is set if it also asks for columns that the table never had.
	anyColumn bool
}

// A Leaf is a column that a Filter looks at, in one of the types that it has had.
type Leaf struct {
	// Path has the field ids that lead to it from a row.
	Path []int
	Type *column.Type
}

// A node joins its parts, or is a comparison. Every "not" has been moved down to the
// comparisons, so a node need only tell whether it is true, and never null from false.
type node struct {
	*comparison
	parts []*node
	// either makes it an "or", which without parts is never true. An "and" without parts always is.
	either bool
}

func constant(truth bool) *node { return &node{either: !truth} }

// A comparison has a test for each column that its name stands for. It is
// true if any test is, and otherwise false unless all of them met only nulls.
type comparison struct {
	op      syntax.Op
	negated bool
	tests   []*test
	// byID has the tests by their leaves' ids, and an entry for every field above those.
	byID map[int][]*test
	// other is the column on the right, if it has one in place of constants.
	other *comparison
	// sought has the constants that it looks for, if a match must hold one of them.
	sought *constants
	inText lazyForms
}

func (c *comparison) add(t *test) {
	if c.byID == nil {
		c.byID = map[int][]*test{}
	}
	for _, id := range t.Path {
		c.byID[id] = slices.Clip(c.byID[id])
	}
	c.tests, c.byID[t.Type.ID] = append(c.tests, t), append(c.byID[t.Type.ID], t)
}

// testsIn returns the tests whose columns a schema has, in the types that they were made for.
func (c *comparison) testsIn(schema *column.Type) (tests []*test) {
	var walk func(t *column.Type, path []int)
	walk = func(t *column.Type, path []int) {
		for _, child := range t.Children {
			candidates, isOnPath := c.byID[child.ID]
			if !isOnPath {
				continue
			}
			childPath := append(slices.Clip(path), child.ID)
			for _, candidate := range candidates {
				if model.SameKind(child, candidate.Type) && slices.Equal(candidate.Path, childPath) {
					tests = append(tests, candidate)
				}
			}
			walk(child, childPath)
		}
	}
	walk(schema, nil)
	return tests
}

// holds judges the tree by a verdict on each comparison.
func (n *node) holds(verdict func(*comparison) bool) bool {
	if n.comparison != nil {
		return verdict(n.comparison)
	}
	for _, part := range n.parts {
		if part.holds(verdict) == n.either {
			return n.either
		}
	}
	return !n.either
}

// comparisons returns those of the tree, with the right sides that are columns.
func (n *node) comparisons() (all []*comparison) {
	for c := n.comparison; c != nil; c = c.other {
		all = append(all, c)
	}
	for _, part := range n.parts {
		all = append(all, part.comparisons()...)
	}
	return all
}

// ForSchema binds a request to the columns of one row type. Its errors are usage errors.
func ForSchema(r Request, m *model.Model, schema *column.Type) (*Filter, error) {
	if len(r.Where)+len(r.Values) == 0 {
		return nil, nil
	}
	typesOf := func(path []int) []*column.Type {
		if t := model.Descend(schema, path); t != nil {
			return []*column.Type{t}
		}
		return nil
	}
	return newFilter(r, &binder{model: m, names: model.NamesOf(schema), typesOf: typesOf})
}

// ForHistory binds a request to every column that a table ever had, by any of its names.
func ForHistory(r Request, m *model.Model) (*Filter, error) {
	var rows []*column.Type
	for _, schema := range m.Schemas() {
		rows = append(rows, schema.Row)
	}
	typesOf := func(path []int) []*column.Type { return m.Field(path[len(path)-1]).Types }
	return newFilter(r, &binder{model: m, names: model.NamesOf(rows...), typesOf: typesOf})
}

func newFilter(r Request, b *binder) (*Filter, error) {
	b.allowLacking = r.AllowLacking
	if r.IgnoreCase {
		b.fold = func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) } // so that ς meets σ
	}
	f := &Filter{root: &node{}, anyColumn: len(r.Values) > 0 && r.Column == ""}
	for _, source := range r.Where {
		part, err := b.condition(source)
		if err != nil {
			return nil, err
		}
		f.root.join(part)
	}
	if len(r.Values) > 0 {
		part, err := b.values(r.Column, r.Values)
		if err != nil {
			return nil, err
		}
		f.root.join(part)
	}
	if b.lacking != nil && !f.root.holds(func(*comparison) bool { return true }) {
		return nil, b.lacking
	}
	seen := map[*column.Type]bool{}
	for _, c := range f.root.comparisons() {
		for _, t := range c.tests {
			if !seen[t.Type] {
				seen[t.Type], f.leaves = true, append(f.leaves, t.Leaf)
			}
		}
	}
	return f, nil
}

// join adds a part, or its own parts if it joins them in the same way.
func (n *node) join(part *node) {
	if part.comparison == nil && part.either == n.either {
		n.parts = append(n.parts, part.parts...)
	} else {
		n.parts = append(n.parts, part)
	}
}

// Leaves returns each column that the filter looks at.
func (f *Filter) Leaves() []Leaf { return f.leaves }

// CanMatch reports whether a schema has the columns for some way to match.
func (f *Filter) CanMatch(schema *column.Type) bool {
	return f.root.holds(func(c *comparison) bool { return len(c.testsIn(schema)) > 0 })
}

// HasAllColumns reports whether a schema has a column for every comparison. None has for a search in any column.
func (f *Filter) HasAllColumns(schema *column.Type) bool {
	return !f.anyColumn && !slices.ContainsFunc(f.root.comparisons(), func(c *comparison) bool { return len(c.testsIn(schema)) == 0 })
}
