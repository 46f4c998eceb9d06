// Package parquetrows reads the rows of a plain Parquet file that nobody
// vouches for, as Arrow batches or as an Avro container.
//
// arrow-go decodes the values, but it allocates whatever a file claims and can
// take a failure for the end of the data. So it never sees the file itself:
// it gets a footer rebuilt from the checked schema, and pages that have been
// checked and decompressed here.
//
// The source's own errors are returned unchanged. Anything malformed or over a
// limit has the status fault.Corrupt. An unknown codec or encoding, and a huge
// page that the footer vouches for, have fault.Unreadable.
package parquetrows

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/parquet"
)

// A File is an open Parquet file. It holds nothing that needs closing, and is
// safe for concurrent use if its source is.
type File struct {
	src    io.ReaderAt
	meter  bound.Meter
	footer *footer
	meta   *metadata.FileMetaData
	fields []pqarrow.SchemaField
	schema *arrow.Schema
}

// Open reads and checks a file's footer.
func Open(src io.ReaderAt, size int64) (*File, error) { return openMetered(src, size, nil) }

func openMetered(src io.ReaderAt, size int64, meter bound.Meter) (*File, error) {
	stored, err := parquet.ReadFooter(src, size, meter)
	if err != nil {
		return nil, err
	}
	f := &File{src: src, meter: meter, footer: &footer{Footer: stored}}
	f.footer.addNode(stored.Nodes[0], parquet.ConvertedMap, false)
	if err := guard(f.loadSchema); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) loadSchema() (err error) {
	if f.meta, err = metadata.NewFileMetaData(f.footer.standIn(), nil); err != nil {
		return err
	}
	manifest, err := pqarrow.NewSchemaManifest(f.meta.Schema, nil, nil)
	if err != nil {
		return err
	}
	f.fields = manifest.Fields
	fields := make([]arrow.Field, len(f.fields))
	for i, field := range f.fields {
		fields[i] = *field.Field
	}
	f.schema = arrow.NewSchema(fields, nil)
	return nil
}

// Schema returns the columns, with their ids under the metadata key
// PARQUET:field_id (-1 for none). It follows from the Parquet types alone: an
// ARROW:schema in the footer is ignored. A variant is a struct, and an INT96 its 12 bytes.
func (f *File) Schema() *arrow.Schema { return f.schema }

// NumRows returns the number of rows that the footer claims.
func (f *File) NumRows() int64 { return f.footer.Rows }

// Footer returns the file's metadata.
func (f *File) Footer() *parquet.Footer { return f.footer.Footer }

// Each calls visit with every row, in order and in small batches. columns are
// distinct positions in Schema, and give the batches' columns in that order;
// none means all. A batch is valid until visit returns.
//
// Each returns nil only after exactly NumRows rows. It stops at visit's first
// error, and returns it unchanged.
func (f *File) Each(columns []int, visit func(arrow.RecordBatch) error) error {
	seen := make([]bool, len(f.fields))
	for _, column := range columns {
		if column < 0 || column >= len(seen) || seen[column] {
			return fmt.Errorf("column %d is repeated, or is not one of the Parquet file's %d", column, len(seen))
		}
		seen[column] = true
	}
	for batches := f.newCursor(columns); ; {
		batch, done, err := batches.next()
		if done || err != nil {
			return err
		}
		if err := visit(batch); err != nil {
			return err
		}
	}
}

// CheckPages checks each page's header and checksum, and that it decompresses.
// It decodes no values, and passes over a column that it could not decode.
func (f *File) CheckPages() error {
	pages := columnPages{src: f.src, dataEnd: f.footer.Start, memory: &budget{}, readAhead: 256 << 10}
	for _, group := range f.footer.Groups {
		for i, chunk := range group.Chunks {
			pages.Chunk, pages.column, pages.unparsed, pages.slack = chunk, f.meta.Schema.Column(i), nil, 0
			var err error
			if panicked := guard(func() error {
				for err == nil && pages.Values > 0 {
					err = pages.nextPage()
				}
				return nil
			}); panicked != nil {
				err = panicked
			}
			if fault.Of(err) == fault.Corrupt {
				return fmt.Errorf("column %.80q, whose pages begin at offset %d: %w", pages.column.Path(), chunk.Start, err)
			} else if err != nil && !errors.Is(err, errUnsupported) {
				return err
			}
		}
	}
	return nil
}
