package jsonview

import (
	"context"

	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/spell"
	"icefs/internal/table"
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
	rows, err := parquetrows.Open(plain, plain.Size(), parquetrows.Options{IsVariant: table.VariantColumns(t.Meta())})
	if err != nil {
		return err
	}
	members, position := column.Members(renamed(rows.Type(), unescapedNames(t.Meta()))), int64(0)
	return rows.Read(rows.Type(), func(count int, root *column.Vector) error {
		for row := range count {
			line, err := members(append(spell.Integer(append(out.buf, `{"_pos":`...), position), ','), root, row)
			if err != nil {
				return err
			}
			out.buf, position = append(spell.End(line, '}'), '\n'), position+1
			if err := out.flushIfFull(); err != nil {
				return err
			}
		}
		return nil
	})
}

func renamed(t *column.Type, nameOf func(id int, stored string) string) *column.Type {
	copied := *t
	copied.Name, copied.Children = nameOf(t.ID, t.Name), nil
	for _, child := range t.Children {
		copied.Children = append(copied.Children, renamed(child, nameOf))
	}
	return &copied
}
