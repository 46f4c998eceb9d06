package parquetrows

import (
	"encoding/binary"
	"io"
	"math"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// entriesPerWrite is how many entries are unpacked for arrow-go at a time.
const entriesPerWrite = 4096

// A Writer writes a plain Parquet file. The same rows always give the same bytes.
type Writer struct {
	schema *Schema
	file   *file.Writer
}

// NewWriter begins a file, with one of package parquet's codecs.
func NewWriter(dst io.Writer, s *Schema, codec int, properties []parquet.Property) (*Writer, error) {
	options := []arrowpq.WriterProperty{arrowpq.WithCompression(compress.Compression(codec)), arrowpq.WithRootName(s.stored.Root().Name())}
	if codec == parquet.Zstd { // the default level would take half of all the time
		options = append(options, arrowpq.WithCompressionLevel(1))
	}
	for i, c := range s.stored.Columns() {
		// As in Java, a dictionary is dropped if it does not pay. Plain bytes may be shapes or variants, which have no order.
		isPlainBytes := s.leaves[i].size == 0 && s.leaves[i].kind != column.String
		options = append(options, arrowpq.WithDictionaryCostFallbackFor(c.Path(), true), arrowpq.WithStatsFor(c.Path(), !isPlainBytes))
	}
	// The struct hides any Close method, which arrow-go would call.
	w, err := file.NewParquetWriterWithError(struct{ io.Writer }{dst}, s.stored.Root(), file.WithWriterProps(arrowpq.NewWriterProperties(options...)))
	for _, p := range properties {
		if err == nil {
			err = w.AppendKeyValueMetadata(p.Key, p.Value)
		}
	}
	return &Writer{s, w}, err
}

// WriteGroup writes the rows of some buffers as one row group.
func (w *Writer) WriteGroup(buffers ...*Buffer) error {
	group, err := w.file.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for i, leaf := range w.schema.leaves {
		chunk, err := group.NextColumn()
		if err != nil {
			return err
		}
		write := leaf.writerTo(chunk)
		for _, b := range buffers {
			if err := write(b.parts[2*i], b.parts[2*i+1]); err != nil {
				return err
			}
		}
	}
	return group.Close()
}

// Close writes the footer. It does not close the destination.
func (w *Writer) Close() error { return w.file.Close() }

// writerTo returns a function that writes a buffer's two parts for this leaf.
func (p *leafPlan) writerTo(chunk file.ColumnChunkWriter) func(levels, values []byte) error {
	little, big, isDecimal := binary.LittleEndian, binary.BigEndian, p.kind == column.Decimal
	switch chunk := chunk.(type) {
	case *file.BooleanColumnChunkWriter:
		return writerOf(p, chunk.WriteBatch, func(data []byte) bool { return data[0] != 0 })
	case *file.Int32ColumnChunkWriter:
		if isDecimal {
			return writerOf(p, chunk.WriteBatch, func(data []byte) int32 { return int32(big.Uint32(data)) })
		}
		return writerOf(p, chunk.WriteBatch, func(data []byte) int32 { return int32(little.Uint32(data)) })
	case *file.Int64ColumnChunkWriter:
		if isDecimal {
			return writerOf(p, chunk.WriteBatch, func(data []byte) int64 { return int64(big.Uint64(data)) })
		}
		return writerOf(p, chunk.WriteBatch, func(data []byte) int64 { return int64(little.Uint64(data)) })
	case *file.Float32ColumnChunkWriter:
		return writerOf(p, chunk.WriteBatch, func(data []byte) float32 { return math.Float32frombits(little.Uint32(data)) })
	case *file.Float64ColumnChunkWriter:
		return writerOf(p, chunk.WriteBatch, func(data []byte) float64 { return math.Float64frombits(little.Uint64(data)) })
	case *file.ByteArrayColumnChunkWriter:
		return writerOf(p, chunk.WriteBatch, func(data []byte) arrowpq.ByteArray { return data })
	default:
		return writerOf(p, chunk.(*file.FixedLenByteArrayColumnChunkWriter).WriteBatch, func(data []byte) arrowpq.FixedLenByteArray { return data })
	}
}

func writerOf[T any](p *leafPlan, write func([]T, []int16, []int16) (int64, error), parse func([]byte) T) func(levels, values []byte) error {
	var batch []T
	var definitions, repetitions []int16 // they stay nil where the leaf has none
	return func(levels, values []byte) error {
		for len(levels) > 0 || len(values) > 0 {
			batch, definitions, repetitions = batch[:0], definitions[:0], repetitions[:0]
			// arrow-go ends a page only between writes, so they stay small, and end where a row does.
			for entries, size := 0, 0; len(levels) > 0 || len(values) > 0; entries++ {
				if (entries >= entriesPerWrite || size > batchBytes/4) && (p.repetition == 0 || levels[1] == 0) {
					break
				}
				definition := p.definition
				if p.definition > 0 {
					definition, definitions, levels = levels[0], append(definitions, int16(levels[0])), levels[1:]
				}
				if p.repetition > 0 {
					repetitions, levels = append(repetitions, int16(levels[0])), levels[1:]
				}
				if definition < p.definition {
					continue
				}
				var value []byte
				value, values = p.cutValue(values)
				batch = append(batch, parse(value))
				size += len(value)
			}
			if _, err := write(batch, definitions, repetitions); err != nil {
				return err
			}
		}
		return nil
	}
}
