package design

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"icefs/internal/format/column"
)

// Columns gathers those of several files: all of them, each in a type that takes every file's values.
// Where that depends on the values, as with a long and a double, they are checked when they are written.
type Columns struct{ row, inFolders *column.Type }

// Add fails if a column is of another kind than in the earlier files.
func (c *Columns) Add(file File) error {
	if c.row == nil {
		c.row = file.row
		c.inFolders = file.inFolders
		return nil
	}
	for _, added := range file.inFolders.Children {
		switch known := childNamed(c.inFolders, added.Name); {
		case known == nil:
			c.inFolders.Children = append(c.inFolders.Children, added)
		case known.Kind == column.Null:
			known.Kind = added.Kind
		case added.Kind != column.Null && added.Kind != known.Kind:
			known.Kind = column.String
		}
	}
	if err := widen(c.row, file.row, ""); err != nil {
		return fmt.Errorf("%s: %w", file.name, err)
	}
	return nil
}

// childNamed goes by case only if some child has the name exactly, as append does.
func childNamed(parent *column.Type, name string) *column.Type {
	at := slices.IndexFunc(parent.Children, func(child *column.Type) bool { return child.Name == name })
	if at < 0 {
		at = slices.IndexFunc(parent.Children, func(child *column.Type) bool { return strings.EqualFold(child.Name, name) })
	}
	if at < 0 {
		return nil
	}
	return parent.Children[at]
}

func pathOf(parent string, child *column.Type) string {
	if parent == "" {
		return child.Name
	}
	return parent + "." + child.Name
}

// widen changes t so that it takes other's values too.
func widen(t, other *column.Type, path string) error {
	if t.Kind != other.Kind || !t.Kind.IsNested() {
		wider, found := common(t, other)
		if !found {
			return fmt.Errorf("the column %.200q is %s, but %s in an earlier file: cast it in one of them", path, other, t)
		}
		wider.Name = t.Name
		wider.ID = t.ID
		*t = wider
		return nil
	}
	known := &column.Type{Children: slices.Clip(t.Children)}
	for i, child := range other.Children {
		var own *column.Type
		if t.Kind != column.Struct || i < len(known.Children) && known.Children[i].Name == child.Name {
			own = known.Children[i]
		} else {
			own = childNamed(known, child.Name)
		}
		if own == nil {
			t.Children = append(t.Children, child)
		} else if err := widen(own, child, pathOf(path, own)); err != nil {
			return err
		}
	}
	return nil
}

// common returns the type for two that are not both nested alike.
func common(a, b *column.Type) (_ column.Type, found bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	isWhole := a.Kind == column.Int || a.Kind == column.Long
	isBytes := func(t *column.Type) bool {
		return t.Kind == column.String || t.Kind == column.UUID || t.Kind == column.Binary && t.Declared == ""
	}
	switch {
	case a.Kind == column.Null, a.Kind == b.Kind && a.String() == b.String(), isWhole && b.Kind == column.Long:
		return *b, true
	case (isWhole || a.Kind.InFloats()) && b.Kind.InFloats(), a.Kind.InFloats() && b.Kind == column.Decimal:
		return column.Type{Kind: column.Double}, true
	case (isWhole || a.Kind == column.Decimal) && b.Kind == column.Decimal:
		wholeDigits := map[column.Kind]int{column.Int: 10, column.Long: 19}[a.Kind]
		scale := max(a.Scale, b.Scale)
		return column.Type{Kind: column.Decimal, Scale: scale, Precision: scale + max(cmp.Or(wholeDigits, a.Precision-a.Scale), b.Precision-b.Scale)}, true
	case (a.Kind == column.Date || a.Kind == column.Timestamp) && b.Kind == column.Timestamp:
		return column.Type{Kind: column.Timestamp, Unit: max(a.Unit, b.Unit), Zoned: a.Zoned || b.Zoned}, true
	case a.Kind == column.String && b.Kind == column.UUID:
		return *a, true
	case isBytes(a) && isBytes(b):
		return column.Type{Kind: column.Binary}, true
	}
	return column.Type{}, false
}
