package scan

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strconv"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

// A matcher tells whether a test holds for value i of a vector.
type matcher func(v *column.Vector, i int) (bool, error)

// matcher takes the type that narrow gives for path.
func (t *test) matcher(outer *column.Type, path []int) matcher {
	if len(path) == 0 {
		return t.leafMatcher(outer)
	}
	child := model.ChildIndex(outer, path[0])
	inner := t.matcher(outer.Children[child], path[1:])
	if outer.Kind == column.Struct {
		return func(v *column.Vector, i int) (bool, error) {
			if v.IsNull(i) {
				return false, nil
			}
			return inner(v.Children[child], i)
		}
	}
	byKey, keyKind := t.mapKey.Present && len(path) == 1, outer.Children[0].Kind
	return func(v *column.Vector, i int) (bool, error) {
		if v.IsNull(i) {
			return false, nil
		}
		for item, end := v.Items(i); item < end; item++ {
			if byKey && column.Compare(keyKind, column.ValueAt(keyKind, v.Children[0], item), t.mapKey) != 0 {
				continue
			}
			if holds, err := inner(v.Children[child], item); holds || err != nil {
				return holds, err
			}
		}
		return false, nil
	}
}

// leafMatcher is not safe for concurrent use.
func (t *test) leafMatcher(leaf *column.Type) matcher {
	kind := leaf.Kind
	needle := []byte(t.text)
	appendJSON := column.JSON(leaf)
	var formatted []byte
	return func(v *column.Vector, i int) (_ bool, err error) {
		switch {
		case kind == column.Null || v.IsNull(i):
			return false, nil
		case t.op == notNull && t.members == nil:
			return true, nil
		case kind == column.String && t.op == equal:
			return bytes.Equal(v.Bytes[i], needle), nil
		case kind != column.Variant && t.op != contains:
			return t.op.accepts(column.Compare(kind, column.ValueAt(kind, v, i), t.value)), nil
		case (kind == column.String || kind == column.Binary) && bytes.Contains(v.Bytes[i], needle):
			return true, nil
		case kind == column.String:
			return false, nil
		}
		formatted, err = appendJSON(formatted[:0], v, i)
		if err != nil {
			return false, err
		}
		if kind != column.Variant {
			return bytes.Contains(bytes.Trim(formatted, `"`), needle), nil
		}
		var tree any
		decoder := json.NewDecoder(bytes.NewReader(formatted))
		decoder.UseNumber()
		err = decoder.Decode(&tree)
		return t.holdsInVariant(tree, t.members), err
	}
}

// holdsFor tests a single value of the leaf's type.
func (t *test) holdsFor(v column.Value) bool {
	if v.Present && t.value.Present {
		return t.op.accepts(column.Compare(t.leaf.Kind, v, t.value))
	}
	vector := column.NewVector(t.leaf)
	v.AppendTo(vector, t.leaf)
	holds, _ := t.leafMatcher(t.leaf)(vector, 0) // only a variant can fail
	return holds
}

// holdsInVariant compares numbers as numbers, and all else as the text that rows show.
func (t *test) holdsInVariant(node any, members []string) bool {
	if len(members) == 0 && t.op == notNull {
		return node != nil
	}
	var text string
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			if t.holdsInVariant(item, members) {
				return true
			}
		}
		return false
	case map[string]any:
		if len(members) > 0 {
			return t.holdsInVariant(node[members[0]], members[1:])
		}
		for key, member := range node {
			if t.op == contains && strings.Contains(key, t.text) || (t.op == contains || t.op == equal) && t.holdsInVariant(member, nil) {
				return true
			}
		}
		return false
	case nil:
		return false
	case bool:
		text = strconv.FormatBool(node)
	case json.Number:
		text = string(node)
	case string:
		text = node
	}
	if len(members) > 0 {
		return false
	}
	if t.op == contains {
		return strings.Contains(text, t.text)
	}
	if _, isNumber := node.(json.Number); isNumber {
		number, _ := new(big.Rat).SetString(text)
		wanted, _ := new(big.Rat).SetString(strings.TrimSpace(t.text))
		if number == nil || wanted == nil {
			return t.op == unequal
		}
		return t.op.accepts(number.Cmp(wanted))
	}
	return t.op.accepts(strings.Compare(text, t.text))
}

// matching returns the rows for which all conditions hold. schema has the columns that the file is read with.
func (g group) matching(schema *column.Type, conditions []condition) (*bitset.BitSet, error) {
	switch {
	case g.Rows < 0: // a damaged stretch
		return bitset.New(0), g.read(model.RowOf(), func(*column.Vector, batch) error { return nil })
	case g.Rows > maxGroupRows:
		return nil, fault.New(fault.Unsupported, "a row group claims %d rows, and the limit is %d", g.Rows, maxGroupRows)
	}
	chosen := bitset.New(uint(g.Rows)).SetAll()
	for _, c := range conditions {
		holding := bitset.New(0)
		for _, t := range c.tests {
			if !t.appliesTo(schema) {
				continue
			}
			want := model.Narrow(schema, t.path)
			holds := t.matcher(want, t.path)
			err := g.readChosen(want, chosen, func(root *column.Vector, i int, row uint) error {
				matches, err := holds(root, i)
				if matches {
					holding.Set(row)
				}
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		if c.negated {
			chosen.InPlaceDifference(holding)
		} else {
			chosen.InPlaceIntersection(holding)
		}
	}
	return chosen, nil
}

// appliesTo reports whether a schema has the test's column, in the type that the test was made for.
func (t *test) appliesTo(schema *column.Type) bool {
	leaf := model.Descend(schema, t.path)
	return leaf != nil && model.SameKind(leaf, t.leaf)
}
