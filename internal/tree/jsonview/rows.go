package jsonview

import (
	"context"

	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/spell"
	"icefs/internal/table"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// holdsRows reports whether the table says that a file has a user's rows or deletes.
func holdsRows(kind metaindex.Kind) bool {
	return kind == metaindex.Data || kind == metaindex.PositionDeletes || kind == metaindex.EqualityDeletes
}

func writeParquetFile(ctx context.Context, out *output, t *table.Table, file metaindex.File) error {
	plain, err := t.Files().OpenToScan(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	if err := t.Files().CheckWhole(ctx, file, plain); err != nil {
		return err
	}
	isVariant := func(id int, path []string) bool { return t.Model().IsVariant(id, path) }
	rows, err := parquetrows.Open(plain, plain.Size(), parquetrows.Options{IsVariant: isVariant})
	if err != nil {
		return err
	}
	return writeRows(out, rows, t.Model)
}

// A source is an open Parquet or Avro file.
type source interface {
	Type() *column.Type
	Read(want *column.Type, visit func(rows int, root *column.Vector) error) error
}

// writeRows writes a user's rows, each with its position.
func writeRows(out *output, rows source, tableModel func() *model.Model) error {
	members := column.Members(unescaped(rows.Type(), tableModel))
	var position int64
	const valuesAlone = 16 << 10
	return writeLines(out, column.Overlap(rows.Read, valuesAlone), rows.Type(), func(dst []byte, root *column.Vector, row int) ([]byte, error) {
		dst = spell.Integer(append(dst, `"_pos":`...), position)
		position++
		return members(append(dst, ','), root, row)
	})
}

func writeLines(out *output, read column.Reader, record *column.Type, members column.Appender) error {
	return read(record, func(count int, root *column.Vector) error {
		for row := range count {
			line, err := members(append(out.buf, '{'), root, row)
			if err != nil {
				return err
			}
			out.buf = append(spell.End(line, '}'), '\n')
			if err := out.flushIfFull(); err != nil {
				return err
			}
		}
		return nil
	})
}
