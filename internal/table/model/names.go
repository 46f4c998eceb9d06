package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
)

// Names has, for each dotted name, the paths of ids of the columns that have or had it.
type Names map[string][][]int

// maxNameBytes bounds the dotted names of one schema, each of which repeats its parent's.
const maxNameBytes = 32 << 20

// NamesOf returns the names by which users may call the columns of some rows.
func NamesOf(rows ...*column.Type) Names {
	n := Names{}
	var left int
	var add func(prefix string, path []int, t *column.Type)
	note := func(name string, path []int) {
		if !slices.ContainsFunc(n[name], func(known []int) bool { return slices.Equal(known, path) }) {
			n[name] = append(n[name], path)
		}
	}
	add = func(prefix string, path []int, t *column.Type) {
		for _, child := range t.Children {
			name := prefix + child.Name
			childPath := append(slices.Clip(path), child.ID)
			left -= len(name)
			if left < 0 {
				return
			}
			note(name, childPath)
			add(name+".", childPath, child)
			if t.Kind == column.List && child.Kind == column.Struct { // items.sku for items.element.sku
				add(prefix, childPath, child)
			}
		}
	}
	for _, row := range rows {
		left = maxNameBytes
		add("", nil, row)
	}
	return n
}

// Paths returns those of a name, or nil. It takes another case, and lacking spaces at the ends, unless two columns then fit.
func (n Names) Paths(name string) (paths [][]int, err error) {
	if exact := n[name]; exact != nil {
		return exact, nil
	}
	var alike []string
	for known := range n {
		if strings.EqualFold(strings.TrimSpace(known), name) {
			alike = append(alike, known)
		}
	}
	slices.Sort(alike)
	for _, known := range alike {
		if paths != nil && !slices.EqualFunc(paths, n[known], slices.Equal) {
			return nil, fault.Usagef("%q could be any of the columns %q: write one of them exactly", name, alike)
		}
		paths = n[known]
	}
	return paths, nil
}

// Unknown returns the error for a name that no column has.
func (n Names) Unknown(name string) error {
	distance := func(known string) int {
		return levenshtein.ComputeDistance(strings.ToLower(known), strings.ToLower(name))
	}
	nearest := slices.MinFunc(slices.Sorted(maps.Keys(n)), func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	return fault.Usagef("there is no column %q: the nearest is %q, and `icefs info` lists them all", name, nearest)
}

// DottedName returns the newest name of the column that a path of ids leads to.
func (m *Model) DottedName(path []int) string {
	var names []string
	for _, id := range path {
		names = append(names, m.fields[id].Names[0])
	}
	return strings.Join(names, ".")
}
