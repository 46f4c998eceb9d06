package parquetrows

import (
	"bytes"
	"io"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// A Writer writes a plain Parquet file. The same rows always give the same bytes.
//
// arrow-go describes the schema, but does not encode the pages: a Buffer holds values as pages do,
// and unpacking them for its writer took longer than all of DuckDB's work on the same rows.
type Writer struct {
	schema *Schema
	codec  int
	dst    io.Writer
	size   int64
	footer thrift.Struct
	rows   int64
	groups []thrift.Value
}

// NewWriter begins a file, with one of package parquet's codecs.
func NewWriter(dst io.Writer, s *Schema, codec int, properties []parquet.Property) (*Writer, error) {
	footer, err := s.emptyFooter(properties)
	if err != nil {
		return nil, err
	}
	w := &Writer{schema: s, codec: codec, dst: dst, footer: footer}
	return w, w.write([]byte(parquet.Magic))
}

func (s *Schema) emptyFooter(properties []parquet.Property) (thrift.Struct, error) {
	var empty bytes.Buffer
	options := arrowpq.NewWriterProperties(arrowpq.WithRootName(s.stored.Root().Name()))
	w, err := file.NewParquetWriterWithError(&empty, s.stored.Root(), file.WithWriterProps(options))
	if err != nil {
		return nil, err
	}
	for _, p := range properties {
		if err := w.AppendKeyValueMetadata(p.Key, p.Value); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	footer, _, err := thrift.Parse(empty.Bytes()[parquet.MagicSize:])
	return footer, err
}

func (w *Writer) write(data []byte) error {
	w.size += int64(len(data))
	_, err := w.dst.Write(data)
	return err
}

// WriteGroup writes the rows of some buffers as one row group.
func (w *Writer) WriteGroup(buffers ...*Buffer) error {
	encoder := chunkEncoders.Get().(*chunkEncoder)
	defer chunkEncoders.Put(encoder)
	start := w.size
	var chunks []thrift.Value
	var rows, plainSize int64
	for i := range w.schema.leaves {
		metadata, err := encoder.writeChunk(w, i, encoder.join(buffers, 2*i), encoder.join(buffers, 2*i+1))
		if err != nil {
			return err
		}
		plainSize += metadata.Int(parquet.ColumnPlainSize)
		chunks = append(chunks, thrift.Struct{{ID: parquet.ChunkFileOffset, Value: thrift.I64(0)}, {ID: parquet.ChunkMetadata, Value: metadata.Value()}}.Value())
	}
	for _, b := range buffers {
		rows += int64(b.Rows)
	}
	w.rows += rows
	w.groups = append(w.groups, thrift.Struct{
		{ID: parquet.GroupColumns, Value: thrift.List(thrift.TypeStruct, chunks)},
		{ID: parquet.GroupPlainSize, Value: thrift.I64(plainSize)},
		{ID: parquet.GroupRows, Value: thrift.I64(rows)},
		{ID: parquet.GroupOffset, Value: thrift.I64(start)},
		{ID: parquet.GroupStoredSize, Value: thrift.I64(w.size - start)},
	}.Value())
	return nil
}

// join returns one of the parts of several buffers. It is valid until the next leaf's.
func (e *chunkEncoder) join(buffers []*Buffer, part int) []byte {
	if len(buffers) == 1 {
		return buffers[0].parts[part]
	}
	joined := e.joined[part%2][:0]
	for _, b := range buffers {
		joined = append(withRoom(joined, len(b.parts[part])), b.parts[part]...)
	}
	e.joined[part%2] = joined
	return joined
}

// Close writes the footer. It does not close the destination.
func (w *Writer) Close() error {
	w.footer.Set(parquet.FileRows, thrift.I64(w.rows))
	w.footer.Set(parquet.FileRowGroups, thrift.List(thrift.TypeStruct, w.groups))
	return w.write(parquet.AppendTrailer(w.footer.Append(nil), parquet.Magic))
}
