package parquetrows

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
	"icefs/internal/testkit/testlake"
)

func twin(t testing.TB, name string) []byte {
	return testlake.ReadFile(t, "../../../parquetcrypt/testdata/"+name)
}

func open(data []byte) *File { return must(Open(bytes.NewReader(data), int64(len(data)), Options{})) }

func openAsAvro(src io.ReaderAt, size int, options Options) (io.Reader, error) {
	f, err := Open(src, int64(size), options)
	if err != nil {
		return nil, err
	}
	return f.AsAvro()
}

func convert(src io.ReaderAt, size int) ([]byte, error) {
	stream, err := openAsAvro(src, size, Options{})
	if err != nil {
		return nil, err
	}
	return io.ReadAll(stream)
}

func toAvro(t testing.TB, file []byte) []byte {
	t.Helper()
	container, err := convert(bytes.NewReader(file), len(file))
	require.NoError(t, err)
	return container
}

// decode reads a container with hamba/avro.
func decode(t testing.TB, container []byte) (header map[string][]byte, rows []map[string]any) {
	t.Helper()
	decoder, err := ocf.NewDecoder(bytes.NewReader(container), ocf.WithDecoderSchemaCache(&avro.SchemaCache{}))
	require.NoError(t, err)
	for decoder.HasNext() {
		var row map[string]any
		require.NoError(t, decoder.Decode(&row))
		rows = append(rows, row)
	}
	require.NoError(t, decoder.Error())
	return decoder.Metadata(), rows
}

func asJSON(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func arrowField(name, id string, arrowType arrow.DataType, nullable bool) arrow.Field {
	return arrow.Field{Name: name, Type: arrowType, Nullable: nullable, Metadata: arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{id})}
}

func batchOf(t testing.TB, rows string, fields ...arrow.Field) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	require.NoError(t, err)
	return batch
}

func write(t testing.TB, batch arrow.RecordBatch, options ...arrowpq.WriterProperty) []byte {
	return writeWith(t, batch, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()), options...)
}

func writeWith(t testing.TB, batch arrow.RecordBatch, properties pqarrow.ArrowWriterProperties, options ...arrowpq.WriterProperty) []byte {
	var file bytes.Buffer
	writer, err := pqarrow.NewFileWriter(batch.Schema(), &file, arrowpq.NewWriterProperties(options...), properties)
	require.NoError(t, err)
	require.NoError(t, writer.Write(batch))
	require.NoError(t, writer.Close())
	return file.Bytes()
}

// fields builds a Thrift struct from ids and values. An int is an i32.
func fields(pairs ...any) thrift.Struct {
	var s thrift.Struct
	for pair := range slices.Chunk(pairs, 2) {
		id := int16(pair[0].(int))
		switch value := pair[1].(type) {
		case int:
			s.Set(id, thrift.I32(int64(value)))
		case int64:
			s.Set(id, thrift.I64(value))
		case string:
			s.Set(id, thrift.Binary([]byte(value)))
		case thrift.Struct:
			s.Set(id, value.Value())
		case []thrift.Struct:
			var items []thrift.Value
			for _, item := range value {
				items = append(items, item.Value())
			}
			s.Set(id, thrift.List(thrift.TypeStruct, items))
		}
	}
	return s
}

// A handmade is a file of one column, for what no writer would write.
type handmade struct {
	schema       []thrift.Struct
	rows, values int64
	plainSize    int64
	codec        int
	pages        []byte
}

const required, optional, repeated, rleEncoding = 0, 1, 2, 3

func group(name string, repetition, children int) thrift.Struct {
	return fields(3, repetition, parquet.NodeName, name, parquet.NodeChildren, children)
}

func leaf(name string, repetition, physical int) thrift.Struct {
	return fields(parquet.NodeType, physical, 3, repetition, parquet.NodeName, name)
}

func pageHeader(values, encoding, plainSize, storedSize int) thrift.Struct {
	details := fields(parquet.PageValues, values, parquet.V1Encoding, encoding, parquet.V1DefinitionEncoding, rleEncoding, parquet.V1RepetitionEncoding, rleEncoding)
	return fields(parquet.PageType, parquet.DataPageV1, parquet.PagePlainSize, plainSize, parquet.PageStoredSize, storedSize, 5, details)
}

func page(values, encoding int, body []byte) []byte {
	return append(pageHeader(values, encoding, len(body), len(body)).Append(nil), body...)
}

var sevenAndEight = []byte{7, 0, 0, 0, 8, 0, 0, 0}

func twoInts() handmade {
	return handmade{schema: []thrift.Struct{group("table", required, 1), leaf("n", required, parquet.Int32)}, rows: 2, values: 2, pages: page(2, parquet.Plain, sevenAndEight)}
}

func (h handmade) footer() thrift.Struct {
	meta := fields(parquet.ColumnCodec, h.codec, parquet.ColumnValues, h.values, parquet.ColumnPlainSize, h.plainSize, parquet.ColumnStoredSize, int64(len(h.pages)), parquet.ColumnDataOffset, int64(4))
	rowGroup := fields(parquet.GroupColumns, []thrift.Struct{fields(parquet.ChunkMetadata, meta)}, parquet.GroupRows, h.rows)
	return fields(parquet.FileVersion, 1, parquet.FileSchema, h.schema, parquet.FileRows, h.rows, parquet.FileRowGroups, []thrift.Struct{rowGroup})
}

func (h handmade) bytes() []byte { return frame(h.pages, h.footer().Append(nil)) }

func frame(pages, footer []byte) []byte {
	return slices.Concat([]byte("PAR1"), pages, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte("PAR1"))
}
