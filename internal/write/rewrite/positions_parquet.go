package rewrite

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"icefs/internal/base/fault"
	"icefs/internal/format/parquetrows"
	"icefs/metaindex"
)

func (r rewriter) parquetPositions(ctx context.Context, dst io.Writer, file metaindex.File, plan *rowPlan) error {
	plain, err := r.openDeletes(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	rows, err := parquetrows.Open(plain, plain.Size())
	if err != nil {
		return err
	}
	fields := rows.Schema().Fields()
	column := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == "file_path" })
	if column < 0 {
		return fault.New(fault.Corrupt, "it is not a position delete file: it has no file_path column")
	}
	err = rows.Each([]int{column}, func(batch arrow.RecordBatch) error {
		return eachPath(batch.Column(0), func(_ int, location []byte) error { return plan.add(location) })
	})
	if err != nil {
		return err
	}
	fields[column].Type = arrow.BinaryTypes.String
	schema := arrow.NewSchema(fields, nil)
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithMaxRowGroupLength(1<<20))
	// The struct hides any Close method, which the writer would call.
	writer, err := pqarrow.NewFileWriter(schema, struct{ io.Writer }{dst}, properties, pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	for _, property := range rows.Footer().Properties {
		if property.Key == "ARROW:schema" { // it may give file_path another type
			continue
		}
		if err := writer.AppendKeyValueMetadata(property.Key, property.Value); err != nil {
			return err
		}
	}
	for pass := range plan.passes() {
		err := rows.Each(nil, func(batch arrow.RecordBatch) error {
			return cmp.Or(ctx.Err(), writeRelocated(writer, schema, batch, column, plan, pass))
		})
		if err != nil {
			return err
		}
	}
	if len(plan.order) == 0 { // DuckDB crashes on a delete file without a row group
		if err := writer.Write(array.NewRecordBuilder(memory.DefaultAllocator, schema).NewRecordBatch()); err != nil {
			return err
		}
	}
	return writer.Close()
}

func eachPath(column arrow.Array, visit func(row int, location []byte) error) error {
	var location []byte
	for row := range column.Len() {
		switch column := column.(type) {
		case *array.String:
			location = append(location[:0], column.Value(row)...)
		case *array.Binary:
			location = column.Value(row)
		}
		if column.IsNull(row) {
			location = nil
		}
		if err := visit(row, location); err != nil {
			return err
		}
	}
	return nil
}

// writeRelocated writes those of a batch's rows that belong to a pass.
func writeRelocated(writer *pqarrow.FileWriter, schema *arrow.Schema, batch arrow.RecordBatch, column int, plan *rowPlan, pass int) error {
	paths := array.NewStringBuilder(memory.DefaultAllocator)
	var stretches [][2]int64
	err := eachPath(batch.Column(column), func(row int, location []byte) error {
		run, err := plan.find(location)
		paths.Append(run.relocated)
		if last := len(stretches) - 1; run.pass == pass && last >= 0 && stretches[last][1] == int64(row) {
			stretches[last][1]++
		} else if run.pass == pass {
			stretches = append(stretches, [2]int64{int64(row), int64(row) + 1})
		}
		return err
	})
	if err != nil {
		return err
	}
	columns := slices.Clone(batch.Columns())
	columns[column] = paths.NewArray()
	relocated := array.NewRecordBatch(schema, columns, batch.NumRows())
	defer relocated.Release() // the other columns count against the reader's memory limit
	for _, stretch := range stretches {
		slice := relocated.NewSlice(stretch[0], stretch[1])
		err := writer.WriteBuffered(slice)
		if slice.Release(); err != nil {
			return err
		}
	}
	return nil
}
