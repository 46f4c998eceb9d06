package syntax

import (
	"slices"
	"strings"

	"icefs/internal/base/fault"
)

// RefuseSlips fails for conditions that are valid, but that a slip in a shell more likely made.
// They match every row or none, and an erasure would report either as a success.
func RefuseSlips(conditions []string) error {
	equalities := map[string]Short{}
	for _, source := range conditions {
		c := readBothWays(source)
		if err := c.checkValue(); err != nil {
			return err
		}
		equality, isEquality := c.equality()
		if !isEquality {
			continue
		}
		name := strings.ToLower(equality.Name)
		if earlier, isRepeated := equalities[name]; isRepeated && earlier.Value != equality.Value {
			return twoValues(earlier, equality)
		}
		equalities[name] = equality
	}
	return nil
}

// A reading is what a condition says before its table is known.
type reading struct {
	source string
	// sql is nil unless it is SQL.
	sql *Node
	// short is split at the first operator, and is zero without one.
	short Short
}

func readBothWays(source string) reading {
	r := reading{source: source}
	r.sql, _ = Parse(source) // binding reports a condition that is of neither form
	if shorts := Shorts(source); len(shorts) > 0 {
		r.short = shorts[0]
	}
	return r
}

func (r reading) checkValue() error {
	if r.lacksValue() {
		return fault.Usagef("the condition %.200q lacks a value, as if a variable were empty. For empty text write COLUMN = '', and for any value COLUMN is not null", r.source)
	}
	if value := r.short.Value; r.sql == nil && strings.ContainsAny(value, "\r\n") && !strings.Contains(value, "'") {
		return fault.Usagef("the value %.200q has several lines: give a list with --values-from, or put one value in single quotes", value)
	}
	return nil
}

func (r reading) lacksValue() bool {
	if r.sql != nil {
		return searchesForNothing(r.sql)
	}
	return r.short.Name != "" && r.short.Op != NotNull && r.short.Value == ""
}

// equality returns the column and its value without quotes, if the condition is no more than that.
func (r reading) equality() (_ Short, isEquality bool) {
	if r.sql == nil || r.short.Op != Equal {
		return r.short, r.short.Op == Equal
	}
	if r.sql.Op != Equal {
		return Short{}, false
	}
	return Short{Name: r.short.Name, Op: Equal, Value: r.sql.Right[0].Text}, true
}

func twoValues(first, second Short) error {
	either := second.with(In, "("+quote(first.Value)+", "+quote(second.Value)+")")
	both := first.Literally() + " and " + second.Literally()
	return fault.Usagef("two conditions give %.200q a value, and a row must meet both. Write one of:%s", second.Name, ToPaste(either, both))
}

func searchesForNothing(n *Node) bool {
	switch n.Op {
	case Contains:
		return n.Right[0].Text == ""
	case Like, ILike:
		return n.Right[0].Text != "" && strings.Trim(n.Right[0].Text, "%") == ""
	}
	return slices.ContainsFunc(n.Parts, searchesForNothing)
}
