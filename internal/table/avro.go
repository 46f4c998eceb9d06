package table

import (
	"context"
	"io"

	"icefs/internal/base/bound"
	"icefs/internal/format/parquetrows"
	"icefs/metaindex"
)

// OpenAvro opens a manifest list, a manifest or a file of rows as an Avro
// container, also if it is stored as Parquet.
func (t *Table) OpenAvro(ctx context.Context, file metaindex.File) (io.ReadCloser, error) {
	plain, err := t.OpenFile(ctx, file)
	if err != nil {
		return nil, err
	}
	container := &avroStream{Reader: plain.Stream(), close: plain.Close}
	if err = t.CheckWhole(ctx, file, plain); err == nil && file.IsParquet {
		var rows *parquetrows.File
		if rows, err = parquetrows.Open(plain, plain.Size(), parquetrows.Options{IsVariant: VariantColumns(t.Meta), Meter: bound.MeterOf(ctx)}); err == nil {
			container.Reader, err = rows.AsAvro()
		}
	}
	if err != nil {
		_ = container.Close()
		return nil, err
	}
	return container, nil
}

type avroStream struct {
	io.Reader
	close func() error
}

func (s *avroStream) Close() error { return s.close() }
