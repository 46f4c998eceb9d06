package scan

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/bits-and-blooms/bitset"

	"icefs/internal/format/column"
	"icefs/internal/table/entries"
	"icefs/metaindex"
)

// A mask is the deletes of one data file, read and ready to be applied.
type mask struct {
	positions map[*entries.DeleteSet]*roaring64.Bitmap
	equality  map[*entries.DeleteSet]bool
	tables    []*keyTable
}

func newMask() *mask {
	return &mask{positions: map[*entries.DeleteSet]*roaring64.Bitmap{}, equality: map[*entries.DeleteSet]bool{}}
}

func (s *scanner) maskOf(ctx context.Context, data *entries.File, index *entries.DeleteIndex) (*mask, error) {
	deletes, err := s.reader.DeletesOf(data, index)
	if err != nil {
		return nil, err
	}
	m := newMask()
	for _, e := range deletes {
		if err := s.addToMask(ctx, m, data, e); err != nil {
			return nil, fmt.Errorf("deletes for it are in %s, which cannot be read: %w", e.Path, err)
		}
	}
	return m, nil
}

func (s *scanner) addToMask(ctx context.Context, m *mask, data *entries.File, d *entries.Delete) error {
	if d.Kind != metaindex.EqualityDeletes {
		positions, err := s.positionsIn(ctx, d, data)
		if err == nil && positions != nil {
			m.positions[d.DeleteSet] = positions
		}
		return err
	}
	keys, err := s.loadKeys(ctx, d)
	if err != nil {
		return err
	}
	m.equality[d.DeleteSet] = true
	if !slices.Contains(m.tables, keys) {
		m.tables = append(m.tables, keys)
	}
	return nil
}

// eachDeleted calls deleted for the chosen rows of a group that a file deletes, in no fixed order.
// It may be called again for the same row and another file, but need not be once it has returned false.
func (m *mask) eachDeleted(g group, chosen *bitset.BitSet, deleted func(row uint, by *entries.DeleteSet) (more bool)) error {
	for file, positions := range m.positions {
		if g.First < 0 {
			return errNoPosition
		}
		next := positions.Iterator()
		next.AdvanceIfNeeded(uint64(g.First))
		for next.HasNext() && next.PeekNext() < uint64(g.First+g.Rows) {
			if row := uint(next.Next() - uint64(g.First)); chosen.Test(row) {
				deleted(row, file)
			}
		}
	}
	for _, k := range m.tables {
		var key []byte
		err := g.readChosen(k.row, chosen, func(root *column.Vector, i int, row uint) error {
			key = k.appendKey(key[:0], root, i)
			k.mu.RLock()
			defer k.mu.RUnlock()
			for h := k.holders[k.newest[string(key)]]; h.file != nil; h = k.holders[h.next] {
				if m.equality[h.file] && !deleted(row, h.file) {
					break
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deleted returns the chosen rows that are deleted.
func (m *mask) deleted(g group, chosen *bitset.BitSet) (*bitset.BitSet, error) {
	rows := bitset.New(0)
	return rows, m.eachDeleted(g, chosen, func(row uint, _ *entries.DeleteSet) bool {
		rows.Set(row)
		return false
	})
}
