package convert

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"

	"icefs/internal/format/column"
)

// A nameIndex has the positions of a struct's fields by each form of their names.
type nameIndex struct{ exact, escaped, folded map[string][]int }

// named returns the positions of the fields that a name may stand for. Case counts only if some field has the name exactly.
func (b *binder) named(parent *column.Type, name string) []int {
	index := b.names[parent]
	if index == nil {
		index = &nameIndex{map[string][]int{}, map[string][]int{}, map[string][]int{}}
		for i, field := range parent.Children {
			escaped, folded := escapedName(field.Name), foldedName(field.Name)
			index.exact[field.Name] = append(index.exact[field.Name], i)
			index.escaped[escaped] = append(index.escaped[escaped], i)
			index.folded[folded] = append(index.folded[folded], i)
		}
		b.names[parent] = index
	}
	if found := index.exact[name]; found != nil {
		return found
	}
	if found := index.escaped[name]; found != nil {
		return found
	}
	return index.folded[foldedName(name)]
}

// foldedName is equal for the names that strings.EqualFold takes for equal.
func foldedName(name string) string {
	return strings.Map(func(letter rune) rune {
		lowest := letter
		for other := unicode.SimpleFold(letter); other != letter; other = unicode.SimpleFold(other) {
			lowest = min(lowest, other)
		}
		return lowest
	}, name)
}

// escapedName returns a name as Java writes it in Parquet, where it must be valid in Avro too.
func escapedName(name string) string {
	var escaped []byte
	for i, unit := range utf16.Encode([]rune(name)) {
		switch letter := rune(unit); {
		case i == 0 && unicode.IsDigit(letter):
			escaped = append(escaped, "_"+string(letter)...)
		case letter == '_' || unicode.IsLetter(letter) || unicode.IsDigit(letter):
			escaped = append(escaped, string(letter)...)
		default:
			escaped = fmt.Appendf(escaped, "_x%X", unit)
		}
	}
	return string(escaped)
}
