package parquetcrypt

import (
	"fmt"
	"io"
)

const (
	blockSize = 1 << 20   // what a block of pages or of unstructured bytes may reach
	mergeSize = 128 << 10 // what a block of several small regions may reach
)

// Block returns the extent [start, end) that contains off, in a fixed partition
// of the view into ranges that are efficient to read and to cache. A block is
// whole modules: about 1 MiB of one column's pages, a single larger module, or
// up to 128 KiB of small neighbours.
//
// Block reads from the source only for a column chunk of more than 1 MiB, and
// leaves it to ReadAt to report damage. At or after Size it returns io.EOF.
func (r *Reader) Block(off int64) (start, end int64, err error) {
	if off < 0 {
		return 0, 0, fmt.Errorf("negative offset %d", off)
	}
	if off >= r.size {
		return 0, 0, io.EOF
	}
	i := interval(r.spans, off)
	start, end = r.spans[i], r.spans[i+1]
	if end-start <= blockSize {
		return start, end, nil
	}
	// So large a span is a gap, the footer or exactly one region.
	if i := r.regionAfter(off); i < len(r.regions) && r.regions[i].start == start && !r.regions[i].plain {
		if g := &r.regions[i]; g.paged() {
			return r.pageBlock(g, off)
		}
		return start, end, nil
	}
	start, end = evenBlock(start, end, off)
	return start, end, nil
}

func (r *Reader) pageBlock(g *region, off int64) (start, end int64, err error) {
	for reach := off; ; {
		m, err := r.findPages(g, reach)
		if err != nil {
			return 0, 0, err
		}
		if off >= m.end() { // behind a damaged header
			start, end = evenBlock(m.end(), g.end, off)
			return start, end, nil
		}
		i := interval(m.cuts, off)
		if i+1 < len(m.cuts) {
			return m.cuts[i], m.cuts[i+1], nil
		}
		if m.end() == g.end || m.damage != nil || m.end()-m.cuts[i] >= blockSize {
			return m.cuts[i], m.end(), nil
		}
		reach = m.end() // the next page may belong to this block
	}
}

// evenBlock returns the block at off when [start, end) is cut every blockSize.
func evenBlock(start, end, off int64) (int64, int64) {
	start = off - (off-start)%blockSize
	return start, start + min(blockSize, end-start)
}

// cutSpans returns the block boundaries that the footer alone determines.
func (r *Reader) cutSpans() []int64 {
	spans, last := []int64{0}, int64(0)
	add := func(end int64) {
		if start := spans[len(spans)-1]; end-start > mergeSize && last > start {
			spans = append(spans, last)
		}
		last = end
	}
	for i := range r.regions {
		add(r.regions[i].start)
		add(r.regions[i].end)
	}
	add(r.dataEnd)
	if spans[len(spans)-1] < r.dataEnd {
		spans = append(spans, r.dataEnd) // the footer reads whatever else is damaged
	}
	return append(spans, r.size)
}
