package parquetcrypt

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"icefs/internal/format/parquet"
)

const (
	// A walk reads a block at a time among pages of up to smallPageSize. Among
	// larger ones that would find few headers, so it reads only probeSize.
	smallPageSize = 256 << 10
	probeSize     = 16 << 10
	// indexReadSize is how far to either side of an offset index others are read with it.
	indexReadSize = 128 << 10
)

// pageMap says where the pages of a chunk are, as far as that is known. Once
// published it never changes: a longer map only appends to its slices.
type pageMap struct {
	bounds []int64 // page i is stored in [bounds[i], bounds[i+1])
	cuts   []int64 // the bounds at which blocks start
	first  int     // the ordinal of the page at bounds[0]
	damage error   // why nothing can be found beyond the last bound
}

func newPageMap(g *region) *pageMap {
	return &pageMap{bounds: []int64{g.start}, cuts: []int64{g.start}}
}

func (m *pageMap) end() int64 { return m.bounds[len(m.bounds)-1] }

// add appends a page that ends at end.
func (m *pageMap) add(end int64) {
	if cut := m.cuts[len(m.cuts)-1]; end-cut > blockSize && m.end() > cut {
		m.cuts = append(m.cuts, m.end())
	}
	m.bounds = append(m.bounds, end)
}

// interval returns the position of the last of bounds that is at most off.
func interval(bounds []int64, off int64) int {
	i, _ := slices.BinarySearch(bounds, off+1)
	return i - 1
}

// pageFinder holds the newest map of a chunk. Readers of known pages take no
// lock; only those who need the same next source read wait for each other.
type pageFinder struct {
	known  atomic.Pointer[pageMap]
	search sync.Mutex
}

func (r *Reader) finder(g *region) *pageFinder {
	f, ok := r.finders.Load(g)
	if !ok {
		f, _ = r.finders.LoadOrStore(g, new(pageFinder))
	}
	return f.(*pageFinder)
}

// findPages returns a map of g that reaches beyond off, or as far as it ever
// will. Damage is part of the map; the error is the source's.
func (r *Reader) findPages(g *region, off int64) (*pageMap, error) {
	f := r.finder(g)
	for {
		m := f.known.Load()
		if m != nil && (m.end() > off || m.end() == g.end || m.damage != nil) {
			return m, nil
		}
		if err := r.extend(g, f, m); err != nil {
			return nil, err
		}
	}
}

// extend takes one step beyond seen, unless someone else just has.
func (r *Reader) extend(g *region, f *pageFinder, seen *pageMap) error {
	f.search.Lock()
	defer f.search.Unlock()
	if f.known.Load() != seen {
		return nil
	}
	d := newDecoder(r, r.src)
	defer d.release()
	if seen == nil {
		if err := d.loadIndexes(g); err != nil {
			return err
		}
		f.known.CompareAndSwap(nil, newPageMap(g)) // no usable index: walk
		return nil
	}
	m := *seen
	if err := d.walk(g, &m); errors.Is(err, ErrCorrupt) {
		m.damage = err
	} else if err != nil {
		return err
	}
	f.known.Store(&m)
	return nil
}

// walk adds the pages whose headers one source read brings in.
func (d *decoder) walk(g *region, m *pageMap) error {
	var p page
	d.window.limit = min(g.end, m.end()+probeSize)
	if n := len(m.bounds); n > 1 {
		p = page{start: m.bounds[n-2], end: m.end(), ordinal: m.first + n - 2}
		if p.end-p.start <= smallPageSize {
			d.window.limit = min(g.end, p.end+blockSize+probeSize)
		}
	}
	for {
		var err error
		if p, err = d.nextHeader(g, p); err != nil {
			return err
		}
		if p.start == g.start {
			m.first = p.ordinal
		}
		m.add(p.end)
		if !d.window.holds(p.end, p.end+p.body-p.start) { // guess that the next header is as long
			return nil
		}
	}
}

// peerOf returns a chunk's offset index or the reverse, or nil.
func (r *Reader) peerOf(g *region) *region {
	if i := r.regionAfter(g.peer); i < len(r.regions) {
		// A footer can place an empty offset index at its chunk's start, which must not make the chunk its own index.
		if p := &r.regions[i]; p.kind != g.kind && p.start == g.peer && p.group == g.group && p.column == g.column && p.peer == g.start {
			return p
		}
	}
	return nil
}

// loadIndexes maps chunk from its offset index, if that is sound. The same read
// maps the chunks of neighbouring indexes, if Block will need them.
func (d *decoder) loadIndexes(chunk *region) error {
	own := d.peerOf(chunk)
	if own == nil {
		return nil
	}
	var indexes []*region
	for i := d.regionAfter(own.start - indexReadSize); i < len(d.regions) && d.regions[i].start < own.end+indexReadSize; i++ {
		g := &d.regions[i]
		if g.kind == regionChunk { // never read across a column's data
			if g.start > own.start {
				break
			}
			indexes = indexes[:0]
		} else if g == own || g.size() <= indexReadSize && d.needsIndex(g) {
			indexes = append(indexes, g)
		}
	}
	d.window.limit = indexes[len(indexes)-1].end
	for _, index := range indexes {
		g := d.peerOf(index)
		_, err := d.readStruct(index, index.module(moduleOffsetIndex), index.start, index.end)
		if err == nil {
			if m := d.mapFromIndex(g); m != nil {
				d.finder(g).known.CompareAndSwap(nil, m)
			}
		} else if index == own && !errors.Is(err, ErrCorrupt) {
			return err
		}
	}
	return nil
}

// needsIndex reports whether g is the offset index of a large, unmapped chunk.
func (r *Reader) needsIndex(g *region) bool {
	if g.kind != regionOffsetIndex || g.plain {
		return false
	}
	chunk := r.peerOf(g)
	return chunk != nil && chunk.size() > blockSize && r.finder(chunk).known.Load() == nil
}

// mapFromIndex returns nil unless the OffsetIndex in d.fields tiles the chunk g.
func (d *decoder) mapFromIndex(g *region) *pageMap {
	m := newPageMap(g)
	for i, location := range d.fields.Get(parquet.IndexLocations).Items() {
		d.nested = location.StructInto(d.nested)
		start, size := d.nested.Int(parquet.LocationOffset), d.nested.Int(parquet.LocationSize)
		if i == 0 && start > g.start && start-g.start <= maxModuleSize {
			m.first = dictionaryOrdinal
			m.add(start)
		}
		if i > maxOrdinal || start != m.end() || size <= 0 || size > min(g.end-start, maxModuleSize) {
			return nil
		}
		m.add(start + size)
	}
	if m.end() != g.end {
		return nil
	}
	return m
}
