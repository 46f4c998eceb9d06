package scan

import (
	"context"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/scan/filter"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A group is a row group or a block, which is read in passes: one for each condition, and one for the output.
type group struct {
	column.Group
	file *openFile
	ctx  context.Context
	// A slice is some rows of a stored group, from offset on. Its own Read and Stats are nil.
	isSlice bool
	offset  int64
	// pruner, if it is not nil, rules out pages by their statistics.
	pruner *scanner
	kept   *parquetrows.KeptPages
}

// sliceRows is enough to pay for reading the dictionaries again, and few enough for the output to wait its turn.
const sliceRows = 256 << 10

// slices cuts a large group into parts that can be read at once, if each can go straight to its own rows.
func (g group) slices() []group {
	file, isParquet := g.file.stored.(*parquetrows.File)
	if !isParquet || g.Rows < 2*sliceRows || g.Rows > maxGroupRows || !file.CanSeek(g.Group) {
		return []group{g}
	}
	parts := make([]group, g.Rows/sliceRows)
	for i := range parts {
		from, to := g.Rows*int64(i)/int64(len(parts)), g.Rows*int64(i+1)/int64(len(parts))
		parts[i] = g
		parts[i].Group, parts[i].isSlice, parts[i].offset = column.Group{First: g.First + from, Rows: to - from, Index: g.Index}, true, from
	}
	return parts
}

func (g group) read(want *column.Type, visit func(*column.Vector, batch) error) error {
	return g.readSome(want, nil, false, visit)
}

// readSome may leave out the rows that are not needed, unless that is nil. Then its batches count only if it succeeds.
// With coded, vectors may have a Dictionary.
func (g group) readSome(want *column.Type, needed *bitset.BitSet, coded bool, visit func(*column.Vector, batch) error) error {
	p, err := g.file.project(g.file.root, want)
	if err != nil {
		return err
	}
	convert := func(start int64, rows int, stored *column.Vector) error {
		b := batch{first: g.First, start: uint(start), rows: rows}
		if b.first >= 0 {
			b.first += start
		}
		root, err := p.convert(stored, b)
		if err == nil {
			err = g.ctx.Err()
		}
		if err != nil {
			return err
		}
		return visit(root, b)
	}
	if file, isParquet := g.file.stored.(*parquetrows.File); isParquet && g.Rows >= 0 && (needed != nil || g.isSlice) {
		some := parquetrows.Some{From: g.offset, To: g.offset + g.Rows, Coded: coded, Kept: g.kept}
		if needed != nil {
			some.NextWanted = needed.NextSet
		}
		return entries.ParseError(g.file.File.File, file.ReadSome(g.Group, p.request, some, convert))
	}
	end := int64(0)
	return g.Read(p.request, func(rows int, stored *column.Vector) error {
		start := end
		end += int64(rows)
		return convert(start, rows, stored)
	})
}

// readBatches visits the batches that have chosen rows. It reads nothing if there are none. needed is that of readSome.
func (g group) readBatches(want *column.Type, chosen, needed *bitset.BitSet, visit func(Batch) error) error {
	if chosen.None() {
		return nil
	}
	var rows []int
	return g.readSome(want, needed, false, func(root *column.Vector, b batch) error {
		rows = rows[:0]
		for row, found := chosen.NextSet(b.start); found && row < b.start+uint(b.rows); row, found = chosen.NextSet(row + 1) {
			rows = append(rows, int(row-b.start))
		}
		if len(rows) == 0 {
			return nil
		}
		return visit(Batch{File: g.file.File, Root: root, Rows: rows, First: b.first, start: b.start})
	})
}

// readChosen visits the chosen rows, each with its place in its batch and in the group. They count only if it succeeds.
func (g group) readChosen(want *column.Type, chosen *bitset.BitSet, visit func(root *column.Vector, i int, row uint) error) error {
	return g.readBatches(want, chosen, chosen, func(b Batch) error {
		for _, i := range b.Rows {
			if err := visit(b.Root, i, b.start+uint(i)); err != nil {
				return err
			}
		}
		return nil
	})
}

// maxGroupRows bounds the sets of a group's rows, at 256 MiB each.
const maxGroupRows = 1 << 31

// passing returns the rows that match. schema has the columns that the file is read with.
func (g group) passing(schema *column.Type, f *filter.Filter) (*bitset.BitSet, error) {
	switch {
	case g.Rows < 0: // a damaged stretch
		return bitset.New(0), g.read(model.RowOf(), func(*column.Vector, batch) error { return nil })
	case g.Rows > maxGroupRows:
		return nil, fault.New(fault.Unsupported, "a row group claims %d rows, and the limit is %d", g.Rows, maxGroupRows)
	}
	chosen := bitset.New(uint(g.Rows)).SetAll()
	g.prunePages(chosen)
	for _, pass := range f.Passes(schema) {
		if chosen.None() {
			break
		}
		passed := bitset.New(uint(g.Rows))
		err := g.readSome(pass.Columns, chosen, true, func(root *column.Vector, b batch) error {
			if next, found := chosen.NextSet(b.start); !found || next >= b.start+uint(b.rows) {
				return nil
			}
			matches, err := pass.Judge(root, b.rows)
			for i, isMatch := range matches {
				if isMatch {
					passed.Set(b.start + uint(i))
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		chosen.InPlaceIntersection(passed)
	}
	return chosen, nil
}

// prunePages clears the rows of the pages whose statistics rule them out.
func (g group) prunePages(chosen *bitset.BitSet) {
	file, isParquet := g.file.stored.(*parquetrows.File)
	if !isParquet || g.pruner == nil || g.pruner.pruneBy == nil {
		return
	}
	for _, leaf := range g.pruner.pruneBy.Leaves() {
		ruledOut := bitset.New(0)
		for _, page := range file.PageStats(g.Group, g.file.storedLeaf(leaf.Path, leaf.Type)) {
			from, to := max(page.First-g.offset, 0), min(page.First+page.Rows-g.offset, g.Rows)
			if from < to && !g.pruner.groupMayMatch(group{Group: page, file: g.file}) {
				ruledOut.FlipRange(uint(from), uint(to))
			}
		}
		chosen.InPlaceDifference(ruledOut)
	}
}
