package parquetrows

import (
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// Batches start small and grow while they stay light, since a footer does not say how large rows unpack.
const (
	firstBatchRows = 16
	maxBatchRows   = 4096
	batchBytes     = 4 << 20
)

// A cursor reads the wanted columns of one row group, a batch at a time.
type cursor struct {
	file   *File
	group  parquet.RowGroup
	memory budget
	root   *assembler
	leaves []*leafReader

	rowsLeft  int64
	batchRows int
	size      int // of the values in the batch
}

// An assembler makes a field's vector from the entries of the leaves beneath it.
type assembler struct {
	*field
	vector   *column.Vector
	children []*assembler
	// leaf is the first beneath it. Any would do to find the field's nulls and lengths.
	leaf       *leafReader
	unshredder *unshredder
}

func (f *File) newCursor(group parquet.RowGroup, want *column.Type) *cursor {
	c := &cursor{file: f, group: group, memory: budget{meter: f.meter}, rowsLeft: group.Rows, batchRows: firstBatchRows}
	c.root = c.newAssembler(f.root, want)
	for _, leaf := range c.leaves {
		leaf.readAhead = int64(min(max(16<<20/len(c.leaves), 4<<10), 2<<20))
	}
	return c
}

func (c *cursor) newAssembler(f *field, want *column.Type) *assembler {
	a := &assembler{field: f, vector: new(column.Vector)}
	switch {
	case f.node != nil:
		a.leaf = &leafReader{columnPages: c.file.newPages(c.group, f, &c.memory, 0)}
		c.leaves = append(c.leaves, a.leaf)
	case f.parts != nil:
		a.children, a.unshredder = []*assembler{c.newAssembler(f.parts, &f.parts.Type)}, &unshredder{memory: &c.memory}
	case len(want.Children) == 0 && f != c.file.root: // one leaf is still needed, to say where the struct is null
		a.children = []*assembler{c.newAssembler(f.children[0], &column.Type{})}
	default:
		for _, child := range want.Children {
			assembler := c.newAssembler(f.children[child.Position], child)
			a.children, a.vector.Children = append(a.children, assembler), append(a.vector.Children, assembler.vector)
		}
	}
	if len(a.children) > 0 {
		a.leaf = a.children[0].leaf
	}
	return a
}

// next puts a batch in the root's vector. It must not be called after an error, or once no rows are left.
func (c *cursor) next() (rows int, err error) {
	rows = int(min(int64(c.batchRows), c.rowsLeft))
	c.rowsLeft, c.size = c.rowsLeft-int64(rows), 0
	err = guard(func() error {
		for _, leaf := range c.leaves {
			if err := leaf.advance(rows, c.rowsLeft == 0); err != nil {
				return err
			}
		}
		return c.assembleChildren(c.root, rows)
	})
	c.batchRows = nextBatchRows(c.batchRows, c.size)
	return rows, err
}

// nextBatchRows takes the rows and the size of the batch before.
func nextBatchRows(rows, size int) int {
	switch {
	case size > batchBytes:
		return max(rows*batchBytes/size, 1)
	case size < batchBytes/2:
		return min(rows*2, maxBatchRows)
	}
	return rows
}

func (c *cursor) assembleChildren(a *assembler, length int) error {
	for _, child := range a.children {
		if err := c.assemble(child, length); err != nil {
			return err
		}
	}
	return nil
}

// assemble fills a vector that must come to have the given length.
func (c *cursor) assemble(a *assembler, length int) error {
	if a.findValues() != length {
		return a.leaf.wrongLength()
	}
	switch {
	case a.node != nil:
		c.size += a.leaf.takeValues(a.vector)
		if a.Kind == column.Null {
			a.vector.Nulls = resized(a.vector.Nulls, length)
			for i := range length {
				a.vector.Nulls[i] = true
			}
		}
		return nil
	case a.Kind == column.List, a.Kind == column.Map:
		length = int(a.vector.Offsets[length])
	}
	if err := c.assembleChildren(a, length); err != nil || a.unshredder == nil {
		return err
	}
	c.size += a.unshredder.fill(a.vector, a.parts, a.children[0].vector, length)
	return nil
}

// findValues sets a vector's Nulls and Offsets from the levels, and returns its length.
func (a *assembler) findValues() (length int) {
	v, isCollection := a.vector, a.Kind == column.List || a.Kind == column.Map
	definitions, repetitions := a.leaf.batchLevels()
	v.Nulls, v.Offsets = v.Nulls[:0], v.Offsets[:0]
	if len(repetitions) == 0 {
		if a.leaf.hasNulls() && countBelow(definitions, a.present) > 0 {
			v.Nulls = resized(v.Nulls, len(definitions))
			for i, level := range definitions {
				v.Nulls[i] = level < a.present
			}
		}
		return a.leaf.batch
	}
	// Each entry writes the next value's slots, and moves on only if it begins one. That takes no branch.
	nulls, offsets := resized(v.Nulls, len(definitions)+1), resized(v.Offsets, len(definitions)+1)
	items, nullCount, levels := 0, 0, a.levels
	for i, repetition := range repetitions[:len(definitions)] {
		level := definitions[i]
		begins := isBelow(repetition, levels.repetition+1) &^ isBelow(level, levels.exists)
		nulls[length], offsets[length] = level < levels.present, int32(items)
		length += begins
		nullCount += begins & isBelow(level, levels.present)
		items += isBelow(repetition, levels.repetition+2) & isBelow(levels.present, level)
	}
	offsets[length] = int32(items)
	v.Nulls, v.Offsets = nulls[:0], offsets[:0]
	if isCollection {
		v.Offsets = offsets[:length+1]
	}
	if nullCount > 0 {
		v.Nulls = nulls[:length]
	}
	return length
}

// release hands back the buffers, which the last batch may point into.
func (c *cursor) release() {
	for _, leaf := range c.leaves {
		leaf.release()
	}
}
