package syntax

import (
	"slices"
	"strings"
)

// LacksValue reports whether a condition looks as if an empty variable stood for its
// value. Such are a short form without one, and a search that every text passes.
func LacksValue(source string) bool {
	if tree, err := Parse(source); err == nil {
		return searchesForNothing(tree)
	}
	shorts := Shorts(source)
	return len(shorts) > 0 && shorts[0].Op != NotNull && shorts[0].Value == ""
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
