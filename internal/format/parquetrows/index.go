package parquetrows

import (
	"sort"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// This file reads a chunk's page indexes. They are used only where Options.Authentic rules out
// damage, since a changed bit in one would shift or hide rows. One that cannot be read is left alone.

const (
	// minIndexedChunk is the size below which a chunk is read about as fast as its index.
	minIndexedChunk = 32 << 10
	maxIndex        = 16 << 20
)

// A pageIndex has each data page of a chunk, and then the chunk's end.
type pageIndex []pagePlace

type pagePlace struct{ offset, firstRow int64 }

// pageOf returns the page that has a row.
func (x pageIndex) pageOf(row int64) int {
	return sort.Search(len(x), func(i int) bool { return x[i].firstRow > row }) - 1
}

// boundFrom returns the first place from an offset on where no page is cut.
func (x pageIndex) boundFrom(offset int64) int64 {
	return x[sort.Search(len(x)-1, func(i int) bool { return x[i].offset >= offset })].offset
}

func (f *File) hasIndex(chunk parquet.Chunk) bool {
	return f.authentic && chunk.Size >= minIndexedChunk && chunk.OffsetIndex.Size > 0
}

// readIndex returns nil if it fails.
func (f *File) readIndex(at parquet.Extent) thrift.Struct {
	if at.Start <= 0 || at.Size <= 0 || at.Size > min(maxIndex, f.Footer.Start-at.Start) {
		return nil
	}
	encoded := make([]byte, at.Size)
	if parquet.ReadAt(f.src, encoded, at.Start) != nil {
		return nil
	}
	index, _, _ := thrift.Parse(encoded)
	return index
}

// pageIndexOf returns nil unless the pages tile the chunk and its rows.
func (f *File) pageIndexOf(group parquet.RowGroup, leaf *field) (x pageIndex) {
	chunk := group.Chunks[leaf.node.Leaf]
	if !f.hasIndex(chunk) || leaf.repetition == 0 && chunk.Values != group.Rows {
		return nil
	}
	end := chunk.Start
	for location := range f.readIndex(chunk.OffsetIndex).Get(parquet.IndexLocations).Structs() {
		page, size := pagePlace{location.Int(parquet.LocationOffset), location.IntOr(parquet.LocationFirstRow, -1)}, location.Int(parquet.LocationSize)
		follows := page.offset >= end && page.firstRow == 0 // after any dictionary
		if len(x) > 0 {
			follows = page.offset == end && page.firstRow > x[len(x)-1].firstRow
		}
		if !follows || page.firstRow >= group.Rows || size <= 0 || size > chunk.Start+chunk.Size-page.offset {
			return nil
		}
		x, end = append(x, page), page.offset+size
	}
	if end != chunk.Start+chunk.Size {
		return nil
	}
	return append(x, pagePlace{end, group.Rows})
}

// CanSeek reports whether reading can start anywhere in a group, at the cost of about a page for each column.
func (f *File) CanSeek(group column.Group) bool {
	const largePage = 4 << 20
	for _, chunk := range f.Footer.Groups[group.Index].Chunks {
		const leastEntrySize = 16 // of an offset index
		pages := max(chunk.OffsetIndex.Size/leastEntrySize, 1)
		if chunk.Size >= minIndexedChunk && !f.hasIndex(chunk) || chunk.PlainSize/pages > largePage {
			return false
		}
	}
	return f.authentic
}

// PageStats returns the runs of a group's rows that make up the pages of a leaf, with their statistics of that
// leaf alone. Their First counts from the group's start, and they cannot be read. Without an index there are none.
func (f *File) PageStats(group column.Group, t *column.Type) (pages []column.Group) {
	stored, leaf := f.Footer.Groups[group.Index], f.byType[t]
	if leaf == nil || leaf.repetition > 0 || leaf.Kind == column.Null || !f.hasTypeOrder(leaf) {
		return nil
	}
	places := f.pageIndexOf(stored, leaf)
	if places == nil {
		return nil
	}
	index := f.readIndex(stored.Chunks[leaf.node.Leaf].ColumnIndex)
	var lists [3][]thrift.Value
	for i, id := range []int16{parquet.IndexNullPages, parquet.IndexLowers, parquet.IndexUppers} {
		for _, item := range index.Get(id).Items() {
			if len(lists[i]) < len(places) {
				lists[i] = append(lists[i], item)
			}
		}
		if len(lists[i]) != len(places)-1 {
			return nil
		}
	}
	for i, isNull := range lists[0] {
		stats := func(asked *column.Type) column.Stats {
			known := column.Stats{Nulls: -1}
			lower, upper := lists[1][i].Bytes(), lists[2][i].Bytes()
			// Writers also call a page null, or leave its bounds empty, if they have no statistics of it.
			if asked == t && !isNull.True() && len(upper) > 0 {
				known.Bounds = leaf.bounds(lower, upper)
			}
			return known
		}
		pages = append(pages, column.Group{First: places[i].firstRow, Rows: places[i+1].firstRow - places[i].firstRow, Stats: stats})
	}
	return pages
}
