// Package jsonview shows a table's manifest lists, manifests, Puffin files and rows as JSON lines.
package jsonview

import (
	"context"
	"io"
	"path"

	"icefs/internal/fault"
	"icefs/internal/table"
	"icefs/metaindex"
)

type format uint8

const (
	unsupported format = iota
	avroFormat
	parquetFormat
	puffinFormat
)

func formatOf(file metaindex.File) format {
	extension := path.Ext(file.Path)
	// What the table records outranks a name, but it records no format for these two kinds.
	goesByName := file.Kind == metaindex.Other || file.Kind == metaindex.Statistics
	switch {
	case file.Kind == metaindex.Metadata:
		return unsupported
	case file.Kind == metaindex.DeletionVector:
		return puffinFormat
	case file.IsParquet, goesByName && extension == ".parquet":
		return parquetFormat
	case extension == ".orc":
		return unsupported
	case !goesByName, extension == ".avro":
		return avroFormat
	case file.Kind == metaindex.Statistics, extension == ".puffin", extension == ".stats":
		return puffinFormat
	}
	return unsupported
}

// Supports reports whether a file has a JSON form.
func Supports(file metaindex.File) bool { return formatOf(file) != unsupported }

// Write streams a file as JSON lines. If the file is damaged, dst gets the whole
// lines that could be read, and the error has a fault.Status; the caller names the file.
//
// Each write to dst ends a line, except within the positions of a large
// deletion vector, which is checked before its line begins.
func Write(ctx context.Context, dst io.Writer, t *table.Table, file metaindex.File, showKeys bool) error {
	out := newOutput(ctx, dst)
	var err error
	switch format := formatOf(file); format {
	case unsupported:
		return fault.New(fault.Missing, "it has no JSON form: only Avro, Parquet and Puffin files do")
	case puffinFormat:
		err = writePuffinFile(ctx, out, t, file)
	default:
		file.IsParquet = format == parquetFormat
		err = writeAvroFile(ctx, out, t, file, showKeys)
	}
	return out.finish(err)
}

func writePuffinFile(ctx context.Context, out *output, t *table.Table, file metaindex.File) error {
	plain, err := t.OpenFile(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	defer context.AfterFunc(ctx, func() { _ = plain.Close() })() // ends a read that hangs
	return writeBlobs(out, plain, plain.Size())
}

func writeAvroFile(ctx context.Context, out *output, t *table.Table, file metaindex.File, showKeys bool) error {
	container, err := t.OpenAvro(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = container.Close() }()
	return writeRecords(out, container, file.Kind, t.Meta, showKeys)
}
