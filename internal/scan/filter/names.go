package filter

import (
	"slices"
	"strings"
	"time"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter/syntax"
)

// A target is a column, or a part of a map or a variant.
type target struct {
	Leaf
	// mapKey picks an item of the map that holds the leaf, if it is present.
	mapKey column.Value
	// members lead on into a variant.
	members []string
}

type noColumnError struct{ error }

func (e noColumnError) Is(target error) bool { return target == ErrNoColumn }
func (e noColumnError) Unwrap() error        { return e.error }

// resolve returns at least one target for a name.
func (b *binder) resolve(name syntax.Operand) ([]target, error) {
	targets, err := b.lookUp(name)
	if err == nil && len(targets) == 0 {
		const longest = 256 // the nearest name takes time to find
		err = noColumnError{b.names.Unknown(name.Text[:min(len(name.Text), longest)])}
	}
	return targets, err
}

func (b *binder) isColumn(name string) bool {
	targets, _ := b.lookUp(syntax.Operand{Text: name})
	return len(targets) > 0
}

// lookUp finds the columns with a name, which may go on to a map's key or into a variant.
func (b *binder) lookUp(name syntax.Operand) (targets []target, err error) {
	const maxDots = 256
	end := len(name.Text)
	for dots := 0; end > 0 && len(targets) == 0 && dots < maxDots; dots++ {
		paths, err := b.names.Paths(name.Text[:end])
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			for _, t := range b.typesOf(path) {
				if end == len(name.Text) {
					targets = append(targets, target{Leaf: Leaf{path, t}})
				} else {
					targets = append(targets, partOf(Leaf{path, t}, name.Text[end+1:], name.Parts)...)
				}
			}
		}
		end = strings.LastIndexByte(name.Text[:end], '.')
	}
	return targets, nil
}

// partOf returns what the rest of a name picks in a map or a variant. A part in quotes is one member, even with dots.
func partOf(outer Leaf, rest string, parts []string) []target {
	switch t := outer.Type; t.Kind {
	case column.Variant:
		members, length := strings.Split(rest, "."), -1
		for i, part := range slices.Backward(parts) {
			length += len(part) + 1
			if length == len(rest) {
				members = parts[i:]
			}
		}
		return []target{{Leaf: outer, members: members}}
	case column.Map:
		if key, err := column.ParseValue(t.Children[0], rest, time.Local); err == nil {
			return []target{{Leaf: Leaf{append(slices.Clip(outer.Path), t.Children[1].ID), t.Children[1]}, mapKey: key}}
		}
	}
	return nil
}
