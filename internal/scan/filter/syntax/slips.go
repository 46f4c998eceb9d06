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
		tree, err := Parse(source)
		isSQL := err == nil
		var short Short
		if shorts := Shorts(source); len(shorts) > 0 {
			short = shorts[0]
		}
		switch {
		case isSQL && searchesForNothing(tree), !isSQL && short.Name != "" && short.Op != NotNull && short.Value == "":
			return fault.Usagef("the condition %.200q lacks a value, as if a variable were empty. For empty text write COLUMN = '', and for any value COLUMN is not null", source)
		case !isSQL && strings.ContainsAny(short.Value, "\r\n") && !strings.Contains(short.Value, "'"):
			return fault.Usagef("the value %.200q has several lines: give a list with --values-from, or put one value in single quotes", short.Value)
		case short.Op != Equal || isSQL && tree.Op != Equal:
			continue
		case isSQL:
			short.Value = tree.Right[0].Text
		}
		name := strings.ToLower(short.Name)
		if earlier, isRepeated := equalities[name]; isRepeated && earlier.Value != short.Value {
			either := short.with(In, "("+quote(earlier.Value)+", "+quote(short.Value)+")")
			return fault.Usagef("two conditions give %.200q a value, and a row must meet both. Write one of:%s", short.Name, ToPaste(either, earlier.Literally()+" and "+short.Literally()))
		}
		equalities[name] = short
	}
	return nil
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
