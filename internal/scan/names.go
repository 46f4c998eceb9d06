package scan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table"
)

// names has, for each dotted name, the paths of ids of the columns that have or had it.
type names map[string][][]int

// maxNameBytes bounds the dotted names of one schema, each of which repeats its parent's.
const maxNameBytes = 32 << 20

func namesOf(schemas ...*column.Type) names {
	n, left := names{}, 0
	var add func(prefix string, path []int, t *column.Type)
	note := func(name string, path []int) {
		if !slices.ContainsFunc(n[name], func(known []int) bool { return slices.Equal(known, path) }) {
			n[name] = append(n[name], path)
		}
	}
	add = func(prefix string, path []int, t *column.Type) {
		for _, child := range t.Children {
			name, childPath := prefix+child.Name, append(slices.Clip(path), child.ID)
			if left -= len(name); left < 0 {
				return
			}
			note(name, childPath)
			add(name+".", childPath, child)
			if t.Kind == column.List && child.Kind == column.Struct { // items.sku for items.element.sku
				add(prefix, childPath, child)
			}
		}
	}
	for _, schema := range schemas {
		left = maxNameBytes
		add("", nil, schema)
	}
	return n
}

func (n names) unknown(name string) error {
	distance := func(known string) int {
		return levenshtein.ComputeDistance(strings.ToLower(known), strings.ToLower(name))
	}
	nearest := slices.MinFunc(slices.Sorted(maps.Keys(n)), func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	return fault.Usagef("there is no column %q: the nearest is %q, and `icefs info` lists them all", name, nearest)
}

// ColumnNames returns the dotted names of a table's current columns, sorted.
func ColumnNames(t *table.Table) ([]string, error) {
	m, err := newModel(t.Meta())
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(namesOf(m.current))), nil
}
