// Package jsonview shows a table's manifest lists, manifests, Puffin files and rows as JSON lines.
package jsonview

import (
	"context"
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/metaindex"
)

// Supports reports whether a file has a JSON form.
func Supports(file metaindex.File) bool {
	format := table.FormatOf(file)
	return file.Kind != metaindex.Metadata && format != metaindex.UnknownFormat && format != metaindex.ORC
}

// Write streams a file as JSON lines. If the file is damaged, dst gets the whole
// lines that could be read, and the error has a fault.Status; the caller names the file.
//
// Each write to dst ends a line, except within the positions of a large
// deletion vector, which is checked before its line begins.
func Write(ctx context.Context, dst io.Writer, t *table.Table, file metaindex.File, showKeys bool) error {
	out := newOutput(ctx, dst)
	var err error
	switch format := table.FormatOf(file); {
	case !Supports(file):
		return fault.New(fault.Missing, "it has no JSON form: only Avro, Parquet and Puffin files do")
	case format == metaindex.Puffin:
		err = writePuffinFile(ctx, out, t, file)
	case format == metaindex.Parquet && holdsRows(file.Kind):
		err = writeParquetFile(ctx, out, t, file)
	default:
		file.IsParquet = format == metaindex.Parquet
		err = writeAvroFile(ctx, out, t, file, showKeys)
	}
	return out.finish(err)
}

func writePuffinFile(ctx context.Context, out *output, t *table.Table, file metaindex.File) error {
	plain, err := t.Files().OpenFile(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	blobs, err := t.Files().Blobs(ctx, file, plain)
	if err != nil {
		return err
	}
	return writeBlobs(out, plain, blobs)
}

func writeAvroFile(ctx context.Context, out *output, t *table.Table, file metaindex.File, showKeys bool) error {
	container, err := t.Files().OpenAvro(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = container.Close() }()
	return writeRecords(out, container, file.Kind, t.Model, showKeys)
}
