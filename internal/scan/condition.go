package scan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

type operator string

const (
	equal, unequal    operator = "=", "!="
	less, atMost      operator = "<", "<="
	greater, atLeast  operator = ">", ">="
	contains, notNull operator = "~", "is not null"
)

// accepts takes the result of comparing a column's value with a condition's.
func (op operator) accepts(order int) bool {
	switch op {
	case equal:
		return order == 0
	case unequal:
		return order != 0
	case less:
		return order < 0
	case atMost:
		return order <= 0
	case greater:
		return order > 0
	}
	return order >= 0
}

// A condition holds for a row if any of its tests does. `is null` holds if none does.
type condition struct {
	tests   []*test
	negated bool
}

// A test is a condition on one column. It never holds for null, and holds for a list or a map if it does for any item.
type test struct {
	path []int
	leaf *column.Type
	op   operator
	// text is the value as it was typed, and value that text as the leaf's type.
	text  string
	value column.Value
	// mapKey picks an item of the map that holds the leaf, if it is present.
	mapKey column.Value
	// members lead on into a variant.
	members []string
	// bounded is set if bounds and partitions tell of the leaf's values.
	bounded bool
}

// A parser reads conditions on some of a model's columns.
type parser struct {
	model *model.Model
	names model.Names
	// typesOf returns the types that the column at the end of a path has had.
	typesOf func(path []int) []*column.Type
	warn    func(message string, args ...any)
}

func (p parser) parseAll(texts []string) (conditions []condition, err error) {
	for _, text := range texts {
		c, err := p.parse(text)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

var (
	nullTest  = regexp.MustCompile(`(?is)^(.*?)\s+is\s+(not\s+)?null\s*$`)
	operators = regexp.MustCompile(`!=|<=|>=|[=<>~]`)
	// likeSQL matches a value whose writer may have meant SQL's quotes, ==, <>, AND or OR.
	likeSQL = regexp.MustCompile(`^['"].*['"]$|^[=>]|(?i) (and|or) .*[=<>]`)
)

// parse tries each way to split the text, since a column's name can hold an operator too.
func (p parser) parse(text string) (c condition, err error) {
	type split struct {
		name  string
		op    operator
		value string
	}
	var splits []split
	for _, at := range operators.FindAllStringIndex(text, -1) {
		name, rest := text[:at[0]], text[at[1]:]
		if strings.HasSuffix(name, " ") {
			rest = strings.TrimLeft(rest, " ")
		}
		splits = append(splits, split{name, operator(text[at[0]:at[1]]), rest})
	}
	nulls := nullTest.FindStringSubmatch(text)
	if nulls != nil {
		splits = append(splits, split{name: nulls[1], op: notNull})
	}
	for _, s := range splits {
		targets := p.resolve(s.name)
		if len(targets) == 0 {
			targets = p.resolve(strings.TrimSpace(s.name))
		}
		if len(targets) == 0 {
			continue
		}
		c.negated = s.op == notNull && nulls[2] == ""
		for _, target := range targets {
			target.op, target.text = s.op, s.value
			tests, targetErr := p.expand(target)
			c.tests = append(c.tests, tests...)
			err = cmp.Or(err, targetErr)
		}
		if err != nil && len(c.tests) == 0 {
			return c, fault.Usagef("column %q: %w", strings.TrimSpace(s.name), err)
		}
		if likeSQL.MatchString(s.value) {
			p.warn(fmt.Sprintf("a value is the whole rest of its condition, so this one is %q", s.value))
		}
		return c, nil
	}
	if len(splits) == 0 {
		return c, fault.Usagef("%q is not a condition: write COLUMN=VALUE, with =, !=, <, <=, >, >= or ~, or COLUMN is [not] null; "+
			"for SQL, point DuckDB at .icefs/table in a mount", text)
	}
	return c, p.names.Unknown(strings.TrimSpace(splits[0].name))
}

// resolve finds the columns with a name, which may go on to a map's key or into a variant.
func (p parser) resolve(name string) (targets []test) {
	for _, path := range p.names[name] {
		for _, t := range p.typesOf(path) {
			targets = append(targets, test{path: path, leaf: t})
		}
	}
	for dot := strings.LastIndexByte(name, '.'); dot > 0 && len(targets) == 0; dot = strings.LastIndexByte(name[:dot], '.') {
		for _, path := range p.names[name[:dot]] {
			for _, t := range p.typesOf(path) {
				if t.Kind == column.Variant {
					targets = append(targets, test{path: path, leaf: t, members: strings.Split(name[dot+1:], ".")})
				} else if t.Kind != column.Map {
					continue
				} else if key, err := column.ParseValue(t.Children[0], name[dot+1:], time.Local); err == nil {
					targets = append(targets, test{path: append(slices.Clip(path), t.Children[1].ID), leaf: t.Children[1], mapKey: key})
				}
			}
		}
	}
	return targets
}

// expand completes a test, or turns one on a nested column into tests on its parts.
func (p parser) expand(t test) (tests []*test, err error) {
	switch kind := t.leaf.Kind; {
	case kind.IsNested() && (t.op == contains || kind == column.List && t.op != notNull):
		if t.mapKey.Present {
			return nil, fmt.Errorf("a map's value that holds other values cannot be searched by key: search the whole map")
		}
		for _, id := range p.model.Field(t.leaf.ID).Children {
			part := t
			part.path = append(slices.Clip(t.path), id)
			for _, part.leaf = range p.typesOf(part.path) {
				if part.leaf != nil {
					more, partErr := p.expand(part)
					tests = append(tests, more...)
					err = cmp.Or(err, partErr)
				}
			}
		}
		return tests, err
	case t.op == contains || t.op == notNull || kind == column.Variant || kind == column.Null:
	default:
		t.value, err = column.ParseValue(t.leaf, t.text, time.Local)
		if err != nil {
			return nil, err
		}
	}
	t.bounded = isBounded(p.model, t.path, t.leaf)
	return []*test{&t}, nil
}

// isBounded reports whether a column is a primitive in nothing but structs, and every file has it as the same ordered type.
func isBounded(m *model.Model, path []int, leaf *column.Type) bool {
	for i, id := range path {
		f := m.Field(id)
		if f == nil || len(f.Types) > 1 || f.IsShape || i < len(path)-1 && f.Types[0].Kind != column.Struct {
			return false
		}
	}
	return leaf.Kind != column.Null && leaf.Kind < column.Variant
}
