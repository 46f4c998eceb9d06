package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A keyTable has the keys of all the equality delete files on one set of
// columns, so that a row is looked up once however many files apply to it.
type keyTable struct {
	// row has only the columns, and paths lead to them by position.
	row   *column.Type
	paths [][]int

	mu      sync.RWMutex
	newest  map[string]int
	holders []holder
}

// A holder is a file that has a key. next is the holder before it, or 0.
type holder struct {
	file *entries.DeleteSet
	next int
}

// keyCost is what a key takes besides its bytes.
const keyCost = 96

// keyTableFor returns the table for some columns, which may since have been dropped or promoted.
func (s *scanner) keyTableFor(ids []int) (*keyTable, error) {
	c := &s.deletes
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.tables[fmt.Sprint(ids)]; known != nil {
		return known, nil
	}
	if len(ids) == 0 {
		return nil, fault.New(fault.Corrupt, "its entry has no equality_ids")
	}
	k := &keyTable{row: model.RowOf(), newest: map[string]int{}, holders: []holder{{}}}
	for _, id := range ids {
		path, parent := s.model.PathTo(id), k.row
		var positions []int
		for depth, id := range path {
			if model.ChildIndex(parent, id) < 0 {
				declared := model.Descend(c.schema, path[:depth+1])
				if declared == nil {
					declared = s.model.Field(id).Types[0]
				}
				parent.Children = append(parent.Children, s.model.Widest(declared))
			}
			positions = append(positions, model.ChildIndex(parent, id))
			parent = parent.Children[positions[depth]]
			if parent.Kind == column.List || parent.Kind == column.Map {
				break
			}
		}
		if parent.Kind >= column.Variant {
			return nil, fault.New(fault.Corrupt, "it compares column %d, which no schema has as a primitive outside lists and maps", id)
		}
		k.paths = append(k.paths, positions)
	}
	if c.tables == nil {
		c.tables = map[string]*keyTable{}
	}
	c.tables[fmt.Sprint(ids)] = k
	return k, nil
}

// appendKey appends the key of row i. A field of a null struct is null.
func (k *keyTable) appendKey(dst []byte, root *column.Vector, i int) []byte {
	for _, path := range k.paths {
		t, v := k.row, root
		for _, child := range path {
			if !v.IsNull(i) {
				v = v.Children[child]
			}
			t = t.Children[child]
		}
		dst = column.ValueAt(t.Kind, v, i).AppendKey(dst, t.Kind)
	}
	return dst
}

// loadKeys adds an equality delete file to its table, once.
func (s *scanner) loadKeys(ctx context.Context, d *entries.Delete) (*keyTable, error) {
	set := s.deletes.load(d, func(set *loadedSet) (err error) {
		set.keys, err = s.keyTableFor(d.EqualityIDs)
		if err != nil {
			return err
		}
		return s.eachBatch(ctx, d.File, required(set.keys.row), func(root *column.Vector, b batch) error {
			return s.reader.Memory.Charge(set.keys.add(d.DeleteSet, root, b.rows))
		})
	})
	return set.keys, set.err
}

// required makes the lack of a column an error: a delete file's must not be taken for null.
func required(t *column.Type) *column.Type {
	strict := *t
	strict.Required, strict.Children = true, slices.Clone(t.Children)
	for i, child := range strict.Children {
		strict.Children[i] = required(child)
	}
	return &strict
}

func (k *keyTable) add(d *entries.DeleteSet, root *column.Vector, rows int) (cost int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var key []byte
	for i := range rows {
		key = k.appendKey(key[:0], root, i)
		if newest := k.newest[string(key)]; k.holders[newest].file != d {
			k.newest[string(key)] = len(k.holders)
			k.holders = append(k.holders, holder{d, newest})
			cost += int64(len(key)) + keyCost
		}
	}
	return cost
}
