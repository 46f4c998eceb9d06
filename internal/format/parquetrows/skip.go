package parquetrows

import (
	"runtime"
	"slices"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/column"
)

// Some says which of a group's rows a caller needs, and in what form.
type Some struct {
	// The rows from From to To count, and are numbered from From.
	From, To int64
	// NextWanted returns the first needed row that is not before a row. If it is nil, all are needed.
	NextWanted func(from uint) (uint, bool)
	// Coded allows vectors that have a Dictionary.
	Coded bool
	// Kept, which may be nil, is shared by the reads of one group.
	Kept *KeptPages
}

// ReadSome is a group's Read for a caller that needs only some rows. visit gets the row at which each batch starts.
//
// The pages in between are not decompressed. With an index they are not read either. Without one, their headers
// say how many rows they hold, and so the batches are known to be the right rows only once it returns nil.
func (f *File) ReadSome(group column.Group, want *column.Type, some Some, visit func(start int64, rows int, root *column.Vector) error) error {
	c := f.newCursor(f.Footer.Groups[group.Index], want)
	defer c.release()
	c.allowCodes(c.root, some.Coded)
	for _, leaf := range c.leaves {
		leaf.index, leaf.kept = f.pageIndexOf(c.group, leaf.leaf), some.Kept
	}
	nextWanted := func(from int64) int64 {
		wanted, found := uint(max(from-some.From, 0)), true
		if some.NextWanted != nil {
			wanted, found = some.NextWanted(wanted)
		}
		if !found || int64(wanted) >= some.To-some.From {
			return c.group.Rows
		}
		return some.From + int64(wanted)
	}
	for c.rowsLeft > 0 {
		start := nextWanted(c.group.Rows - c.rowsLeft)
		if err := c.skipTo(start); err != nil || c.rowsLeft == 0 {
			return err
		}
		if nextWanted(start+firstBatchRows) >= start+int64(c.batchRows) {
			c.batchRows = min(c.batchRows, firstBatchRows)
		}
		c.batchRows = int(min(int64(c.batchRows), some.To-start))
		rows, err := c.next()
		if err != nil {
			return err
		}
		if err := visit(start-some.From, rows, c.root.vector); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) allowCodes(a *assembler, coded bool) {
	if a.node != nil {
		a.leaf.coded = coded && a.Kind != column.Null
	}
	for _, child := range a.children {
		c.allowCodes(child, coded && a.unshredder == nil)
	}
}

func (c *cursor) skipTo(row int64) error {
	position := c.group.Rows - c.rowsLeft
	if row == position {
		return nil
	}
	c.rowsLeft = c.group.Rows - row
	skip := func(leaf *leafReader) (struct{}, error) {
		return struct{}{}, guard(func() error { return leaf.skip(position, row, c.rowsLeft == 0) })
	}
	if position == 0 && c.rowsLeft > 0 && c.isWorthSpreading() {
		return task.Ordered(slices.Values(c.leaves), runtime.GOMAXPROCS(0)+1, skip, func(_ *leafReader, _ struct{}, err error) error { return err })
	}
	for _, leaf := range c.leaves {
		if _, err := skip(leaf); err != nil {
			return err
		}
	}
	return nil
}

// isWorthSpreading reports whether the columns should reach the first wanted row at once. That is most of the work of a look-up.
func (c *cursor) isWorthSpreading() bool {
	const leastSize = 64 << 10
	size := int64(0)
	for _, leaf := range c.leaves {
		size += leaf.PlainSize
	}
	return len(c.leaves) > 1 && size > leastSize*int64(len(c.leaves))
}

func (r *leafReader) skip(position, row int64, isLast bool) error {
	if r.index != nil && isLast {
		return nil // the index accounts for the other rows
	}
	reached, err := r.seek(position, row)
	switch {
	case err != nil:
		return err
	case r.leaf.repetition > 0:
		return r.skipRepeated(row-reached, isLast)
	}
	return r.skipFlat(row-reached, isLast)
}

// seek goes to the start of the page that has a row, if the index shows that to lie ahead, and returns the row that it is then at.
// If the page is not what the index says, it drops the index and starts the chunk again.
func (r *leafReader) seek(position, row int64) (reached int64, err error) {
	if r.index == nil {
		return position, nil
	}
	i := r.index.pageOf(row)
	page := r.index[i]
	if page.offset < r.offset() || page.firstRow <= position {
		return position, nil
	}
	r.forgetEntries()
	r.ahead = 0
	if r.offset() < r.index[0].offset {
		_, err = r.nextPage(r.Values) // the dictionary
	}
	if err == nil && r.offset() >= r.index[0].offset && r.offset() <= page.offset {
		r.jumpTo(page)
		err = r.beginNextPage()
		if err == nil && r.rowsInPage() == r.index[i+1].firstRow-page.firstRow {
			return page.firstRow, nil
		}
	}
	if err != nil && fault.Of(err) != fault.Corrupt {
		return 0, err
	}
	r.forgetEntries()
	r.rewind()
	r.values.dictionary, r.refined = nil, nil
	return 0, nil
}

func (r *leafReader) forgetEntries() {
	r.values.drop(r.values.count())
	r.definitions, r.repetitions, r.entries, r.batch, r.leftInPage = r.definitions[:0], r.repetitions[:0], 0, 0, 0
}

// rowsInPage counts the rows of a page that has just begun. It returns -1 if that starts within one.
func (r *leafReader) rowsInPage() (rows int64) {
	if r.leaf.repetition == 0 {
		return int64(r.leftInPage)
	}
	startsRow := true
	isWhole := r.repetitionRuns.Each(r.leftInPage, func(level uint32, times int) {
		if level == 0 {
			rows += int64(times)
		}
		startsRow = startsRow && rows > 0
	})
	if !isWhole || !startsRow {
		return -1
	}
	return rows
}

// skipFlat is for a leaf that has one entry for each row. It checks the present page to its end,
// even after the last wanted row, since damage to a value may show only there.
func (r *leafReader) skipFlat(rows int64, isLast bool) error {
	r.discard = true
	defer func() { r.discard = false }()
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
			if err := r.beginPage(); err != nil {
				return err
			}
		}
		step := int(min(rows, int64(r.leftInPage), maxBatchRows))
		if err := r.advance(step, false); err != nil {
			return err
		}
		r.values.drop(r.values.count())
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
		r.values.drop(r.batchValues())
		size := entrySize * r.batch
		for _, page := range r.earlier {
			size += len(page)
		}
		batchRows = nextBatchRows(batchRows, size)
	}
	return nil
}

// KeptPages holds the last page that was decompressed of each column, for the next read of the group. Some writers
// put a whole chunk in one page, and a condition's column is mostly shown too.
type KeptPages struct {
	mu       sync.Mutex
	byOffset map[int64][]byte
	size     int
}

const maxKept = 32 << 20

// keep reports whether it has taken a page. k may be nil.
func (k *KeptPages) keep(offset int64, plain []byte) bool {
	if k == nil || offset == 0 || plain == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.size+cap(plain) > maxKept || k.byOffset[offset] != nil {
		return false
	}
	if k.byOffset == nil {
		k.byOffset = map[int64][]byte{}
	}
	k.byOffset[offset], k.size = plain, k.size+cap(plain)
	return true
}

// take hands a page back, or returns nil.
func (k *KeptPages) take(offset, size int64) []byte {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if int64(len(k.byOffset[offset])) != size {
		return nil
	}
	plain := k.byOffset[offset]
	delete(k.byOffset, offset)
	k.size -= cap(plain)
	return plain
}

// Release lets go of the pages, once no read is under way.
func (k *KeptPages) Release() {
	for _, plain := range k.byOffset {
		recycle(plain)
	}
	k.byOffset, k.size = nil, 0
}
