package parquetrows

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"icefs/internal/format/parquet"
)

// Batches start small and grow while they stay light, since a footer does not say how large rows unpack.
const (
	firstBatchRows = 16
	maxBatchRows   = 4096
	batchBytes     = 8 << 20
)

// A cursor reads a file's batches, one row group at a time.
type cursor struct {
	file    *File
	columns []int
	schema  *arrow.Schema
	groups  []parquet.RowGroup // not yet begun

	pages     *pageSource
	memory    *budget
	readers   []*pqarrow.ColumnReader
	rowsLeft  int64 // in this row group
	batchRows int64
	batch     arrow.RecordBatch
}

func (f *File) newCursor(columns []int) *cursor {
	if len(columns) == 0 {
		columns = make([]int, len(f.fields))
		for i := range columns {
			columns[i] = i
		}
	}
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = f.schema.Field(column)
	}
	return &cursor{file: f, columns: columns, schema: arrow.NewSchema(fields, nil), groups: f.footer.Groups, batchRows: firstBatchRows}
}

// next returns a batch that is valid until the next call. It must not be called after an error.
func (c *cursor) next() (batch arrow.RecordBatch, done bool, err error) {
	if c.rowsLeft == 0 && len(c.groups) == 0 {
		return nil, true, nil
	}
	err = guard(c.advance)
	if c.pages != nil && c.pages.err != nil {
		err = c.pages.err
	}
	return c.batch, false, err
}

func (c *cursor) advance() error {
	if c.batch != nil {
		c.batch.Release()
		c.batch = nil
	}
	if c.rowsLeft == 0 {
		if err := c.beginRowGroup(); err != nil {
			return err
		}
	}
	// Asking for more rows than are left shows whether a column has too many.
	rows, asked := min(c.batchRows, c.rowsLeft), c.batchRows
	if rows == c.rowsLeft {
		asked = rows + 1
	}
	before := c.memory.taken
	arrays := make([]arrow.Array, len(c.readers))
	for i, reader := range c.readers {
		column, err := c.readColumn(reader, asked)
		if err != nil {
			return err
		}
		defer column.Release()
		if !hasLength(column.Data(), int(rows)) {
			return parquet.Corrupt("the column %.80q does not have the number of rows that the footer claims", c.schema.Field(i).Name)
		}
		arrays[i] = column
	}
	c.batch, c.rowsLeft = array.NewRecordBatch(c.schema, arrays, rows), c.rowsLeft-rows
	if taken := c.memory.taken - before; taken > batchBytes {
		c.batchRows = max(c.batchRows/2, 1)
	} else if taken < batchBytes/2 {
		c.batchRows = min(c.batchRows*2, maxBatchRows)
	}
	return nil
}

func (c *cursor) readColumn(reader *pqarrow.ColumnReader, rows int64) (arrow.Array, error) {
	chunked, err := reader.NextBatch(rows)
	if err != nil {
		return nil, err
	}
	defer chunked.Release()
	if chunks := chunked.Chunks(); len(chunks) == 1 {
		chunks[0].Retain()
		return chunks[0], nil
	}
	return array.Concatenate(chunked.Chunks(), c.memory)
}

// hasLength also checks that nested columns agree, which arrow-go takes on trust.
func hasLength(data arrow.ArrayData, length int) bool {
	if data.Len() != length {
		return false
	}
	if _, isList := data.DataType().(arrow.ListLikeType); isList && length > 0 {
		length = int(arrow.Int32Traits.CastFromBytes(data.Buffers()[1].Bytes())[length])
	}
	for _, child := range data.Children() {
		if !hasLength(child, length) {
			return false
		}
	}
	return true
}

func (c *cursor) beginRowGroup() error {
	group := c.groups[0]
	c.groups, c.rowsLeft, c.readers = c.groups[1:], group.Rows, nil
	c.memory, c.pages = &budget{meter: c.file.meter}, &pageSource{columns: make([]columnPages, len(group.Chunks))}
	readAhead := int64(min(max(16<<20/len(group.Chunks), 4<<10), 256<<10))
	leaves := make(map[int]bool, len(group.Chunks))
	for i, chunk := range group.Chunks {
		c.pages.columns[i] = columnPages{Chunk: chunk, dataEnd: c.file.footer.Start, src: c.file.src, column: c.file.meta.Schema.Column(i), memory: c.memory, readAhead: readAhead}
		leaves[i] = true
	}

	properties := arrowpq.NewReaderProperties(c.memory)
	properties.BufferedStreamEnabled, properties.MaxCompressedPageSize = true, maxPage
	pages, err := file.NewParquetReader(c.pages, file.WithMetadata(c.file.meta), file.WithReadProps(properties))
	if err != nil {
		return err
	}
	// Parallel stays off: guard cannot catch a panic in another goroutine.
	rows, err := pqarrow.NewFileReader(pages, pqarrow.ArrowReadProperties{}, c.memory)
	if err != nil {
		return err
	}
	for _, column := range c.columns {
		reader, err := rows.GetFieldReader(context.Background(), column, leaves, []int{0})
		if err != nil {
			return err
		}
		c.readers = append(c.readers, reader)
	}
	return nil
}
