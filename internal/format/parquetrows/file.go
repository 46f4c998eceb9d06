// Package parquetrows reads and writes the rows of plain Parquet files, as column vectors.
//
// arrow-go decodes the rarer encodings, but it allocates whatever a file claims and can
// take a failure for the end of the data. So it never sees the file itself:
// it gets the values of one page at a time, which has been checked and decompressed here.
//
// The source's own errors are returned unchanged. Anything malformed has the status
// fault.Corrupt. An unknown codec or encoding, a huge page that the footer vouches
// for, and rows that need too much memory have fault.Unsupported.
package parquetrows

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// Options may be left empty.
type Options struct {
	// IsVariant knows the variants that a file does not mark. It is asked about each group
	// that is laid out as one, with its field id (or -1) and the names that lead to it.
	IsVariant func(id int, path []string) bool
	// RawINT96 keeps the nanoseconds of such timestamps: they come as a Binary that is declared INT96, for INT96Time.
	RawINT96 bool
	// Authentic says that the source gives no byte but as it was written, and so lets page indexes be used.
	Authentic bool
	// Meter is shared by the files that are read at once.
	Meter bound.Meter
}

// A File is an open Parquet file. It holds nothing that needs closing, and is
// safe for concurrent use if its source is.
type File struct {
	Footer *parquet.Footer

	src       io.ReaderAt
	authentic bool
	meter     bound.Meter
	root      *field
	leaves    []*field
	byType    map[*column.Type]*field
}

// Open reads and checks a file's footer.
func Open(src io.ReaderAt, size int64, options Options) (*File, error) {
	footer, err := parquet.ReadFooter(src, size, options.Meter)
	if err != nil {
		return nil, err
	}
	b := schemaBuilder{isVariant: options.IsVariant}
	root := b.structOf(footer.Nodes[0], place{})
	if b.err != nil {
		return nil, b.err
	}
	root.Name, root.ID, root.Required = footer.Nodes[0].Name(), -1, true
	for _, leaf := range b.leaves {
		if options.RawINT96 && leaf.storage == asINT96 {
			leaf.Kind, leaf.Declared, leaf.storage = column.Binary, INT96, asUnordered
		}
	}
	f := &File{Footer: footer, src: src, authentic: options.Authentic, meter: options.Meter, root: root, leaves: b.leaves, byType: make(map[*column.Type]*field, len(b.leaves))}
	for _, leaf := range f.leaves {
		f.byType[&leaf.Type] = leaf
	}
	return f, nil
}

// Type follows from the Parquet types alone: an ARROW:schema in the footer is ignored. Older forms of lists
// and maps come as the present ones, an INT96 and a time in milliseconds as microseconds, and a UINT64 as a decimal.
func (f *File) Type() *column.Type { return &f.root.Type }

// Groups yields the row groups that have rows.
func (f *File) Groups() iter.Seq[column.Group] {
	return func(yield func(column.Group) bool) {
		first := int64(0)
		for i, group := range f.Footer.Groups {
			stats := func(leaf *column.Type) column.Stats { return f.stats(group, f.byType[leaf]) }
			read := func(want *column.Type, visit func(int, *column.Vector) error) error {
				return f.read(group, want, visit)
			}
			if !yield(column.Group{First: first, Rows: group.Rows, Index: i, Stats: stats, Read: read}) {
				return
			}
			first += group.Rows
		}
	}
}

// Read reads every group in turn.
func (f *File) Read(want *column.Type, visit func(rows int, root *column.Vector) error) error {
	for _, group := range f.Footer.Groups {
		if err := f.read(group, want, visit); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) read(group parquet.RowGroup, want *column.Type, visit func(int, *column.Vector) error) error {
	c := f.newCursor(group, want)
	defer c.release()
	for c.rowsLeft > 0 {
		rows, err := c.next()
		if err != nil {
			return err
		}
		if err := visit(rows, c.root.vector); err != nil {
			return err
		}
	}
	return nil
}

// CheckPages checks each page's header and checksum, and that it decompresses.
// It decodes no values, and passes over a column that it could not decode.
func (f *File) CheckPages() error {
	for _, group := range f.Footer.Groups {
		for i, chunk := range group.Chunks {
			pages := f.newPages(group, f.leaves[i], &budget{}, 256<<10)
			err := guard(pages.checkAll)
			pages.release()
			if fault.Of(err) == fault.Corrupt {
				return fmt.Errorf("column %.80q, whose pages begin at offset %d: %w", f.leaves[i].path, chunk.Start, err)
			} else if err != nil && !errors.Is(err, errUnsupported) {
				return err
			}
		}
	}
	return nil
}
