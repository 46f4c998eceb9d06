package parquetrows

import "icefs/internal/format/column"

// ReadSome is a group's Read for a caller that needs only some rows. nextWanted returns the first of those
// that is not before a row of the group, and visit gets the row at which each batch starts.
//
// The pages in between are read and have their checksums checked, but are not decompressed. Their headers
// say how many rows they hold, and so the batches are known to be the right rows only once it returns nil.
func (f *File) ReadSome(group column.Group, want *column.Type, nextWanted func(from uint) (uint, bool), visit func(start int64, rows int, root *column.Vector) error) error {
	c := f.newCursor(f.Footer.Groups[group.Index], want)
	defer c.release()
	for c.rowsLeft > 0 {
		position, start := c.group.Rows-c.rowsLeft, c.group.Rows
		if wanted, found := nextWanted(uint(position)); found {
			start = min(int64(wanted), start)
		}
		if err := c.skip(start - position); err != nil || c.rowsLeft == 0 {
			return err
		}
		rows, err := c.next()
		if err != nil {
			return err
		}
		if err := visit(start, rows, c.root.vector); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) skip(rows int64) error {
	if rows == 0 {
		return nil
	}
	c.rowsLeft -= rows
	return guard(func() error {
		for _, leaf := range c.leaves {
			skip := leaf.skipFlat
			if leaf.leaf.repetition > 0 {
				skip = leaf.skipRepeated
			}
			if err := skip(rows, c.rowsLeft == 0); err != nil {
				return err
			}
		}
		return nil
	})
}

// skipFlat is for a leaf that has one entry for each row. It decodes the present page to its end,
// even after the last wanted row, since damage to a value may show only there.
func (r *leafReader) skipFlat(rows int64, isLast bool) error {
	for rows > 0 && r.hasMore() {
		if r.leftInPage == 0 {
			r.releaseOldPages()
			entries, err := r.nextPage(rows)
			if err != nil {
				return err
			}
			if int64(entries) <= rows {
				rows -= int64(entries)
				continue
			}
			r.leftInPage = entries
		}
		step := int(min(rows, int64(r.leftInPage), maxBatchRows))
		if err := r.advance(step, false); err != nil {
			return err
		}
		r.values.drop()
		rows -= int64(step)
	}
	if rows != 0 || isLast && r.hasMore() {
		return r.wrongLength()
	}
	return nil
}

// skipRepeated decodes every page, since only the levels show where rows begin.
func (r *leafReader) skipRepeated(rows int64, isLast bool) error {
	for batchRows := firstBatchRows; rows > 0; {
		step := min(rows, int64(batchRows))
		rows -= step
		if err := r.advance(int(step), isLast && rows == 0); err != nil {
			return err
		}
		batchRows = nextBatchRows(batchRows, r.takeValues(&r.skipped))
	}
	return nil
}
