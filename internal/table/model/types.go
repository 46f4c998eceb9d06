package model

import (
	"slices"

	"icefs/internal/format/column"
)

// Promotes reports whether a column may change from one type to another. Children are judged by themselves.
func Promotes(from, to *column.Type) bool {
	switch [2]column.Kind{from.Kind, to.Kind} {
	case [2]column.Kind{column.Int, column.Long}, [2]column.Kind{column.Float, column.Double}:
		return true
	case [2]column.Kind{column.Date, column.Timestamp}:
		return !to.Zoned
	}
	return from.Kind == column.Null || SameKind(from, to)
}

// SameKind reports whether two types hold their values alike.
func SameKind(a, b *column.Type) bool {
	return a.Kind == b.Kind && a.Scale == b.Scale && a.Unit == b.Unit
}

// RowOf returns the struct of a row with some columns.
func RowOf(columns ...*column.Type) *column.Type {
	return &column.Type{Kind: column.Struct, ID: RootID, Children: columns}
}

// ChildIndex returns the place of a child by its id, or -1.
func ChildIndex(t *column.Type, id int) int {
	return slices.IndexFunc(t.Children, func(child *column.Type) bool { return child.ID == id })
}

// Descend returns the type that a path of ids leads to, or nil.
func Descend(t *column.Type, path []int) *column.Type {
	for _, id := range path {
		i := ChildIndex(t, id)
		if i < 0 {
			return nil
		}
		t = t.Children[i]
	}
	return t
}

// Narrow returns a copy of a type whose structs have only the fields on some paths of ids, in the order of those.
func Narrow(t *column.Type, paths ...[]int) *column.Type {
	if slices.ContainsFunc(paths, func(path []int) bool { return len(path) == 0 }) {
		return t
	}
	var order []int
	rests := map[int][][]int{}
	for _, path := range paths {
		if rests[path[0]] == nil {
			order = append(order, path[0])
		}
		rests[path[0]] = append(rests[path[0]], path[1:])
	}
	narrowed := *t
	narrowed.Children = nil
	if t.Kind != column.Struct {
		narrowed.Children = slices.Clone(t.Children)
	}
	places := map[int]int{}
	for i, child := range slices.Backward(t.Children) {
		if rests[child.ID] != nil {
			places[child.ID] = i
		}
	}
	for _, id := range order {
		child := Narrow(t.Children[places[id]], rests[id]...)
		if t.Kind == column.Struct {
			narrowed.Children = append(narrowed.Children, child)
		} else {
			narrowed.Children[places[id]] = child
		}
	}
	return &narrowed
}
