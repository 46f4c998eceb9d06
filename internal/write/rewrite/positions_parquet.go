package rewrite

import (
	"context"
	"io"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
	"icefs/metaindex"
)

// deleteGroupSize is how many bytes of values make a row group.
const deleteGroupSize = 32 << 20

func (r rewriter) parquetPositions(ctx context.Context, dst io.Writer, file metaindex.File, plan *rowPlan) error {
	plain, err := r.openDeletes(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	rows, err := parquetrows.Open(plain, plain.Size(), parquetrows.Options{})
	if err != nil {
		return err
	}
	columns := slices.Clone(rows.Type().Children)
	at := slices.IndexFunc(columns, func(c *column.Type) bool { return c.Name == "file_path" && c.Kind.InBytes() })
	if at < 0 {
		return fault.New(fault.Corrupt, "it is not a position delete file: it has no file_path column")
	}
	err = rows.Read(&column.Type{Children: columns[at : at+1]}, func(_ int, root *column.Vector) error {
		for _, location := range root.Children[0].Bytes {
			if err := plan.add(location); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	columns[at] = &column.Type{Kind: column.String, Name: "file_path", ID: columns[at].ID, Required: columns[at].Required}
	schema, err := parquetrows.NewSchema(&column.Type{Children: columns})
	if err != nil {
		return err
	}
	// Arrow's schema may give file_path another type.
	properties := slices.DeleteFunc(rows.Footer.Properties, func(p parquet.Property) bool { return p.Key == "ARROW:schema" })
	writer, err := parquetrows.NewWriter(dst, schema, parquet.Snappy, properties)
	if err != nil {
		return err
	}
	group := schema.NewBuffer()
	for pass := range plan.passes() {
		err := rows.Read(rows.Type(), func(_ int, root *column.Vector) error {
			if group.Size > deleteGroupSize {
				if err := writer.WriteGroup(group); err != nil {
					return err
				}
				group = schema.NewBuffer()
			}
			if err := addRelocated(group, root, at, plan, pass); err != nil {
				return err
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	// It is written even if it is empty: DuckDB crashes on a delete file without a row group.
	if err := writer.WriteGroup(group); err != nil {
		return err
	}
	return writer.Close()
}

// addRelocated adds those of a batch's rows that belong to a pass. Their locations are in the column at.
func addRelocated(group *parquetrows.Buffer, root *column.Vector, at int, plan *rowPlan, pass int) error {
	var rows []int32
	var relocated []byte
	locations := root.Children[at].Bytes
	for row, location := range locations {
		run, err := plan.find(location)
		if err != nil {
			return err
		}
		if string(relocated) != run.relocated {
			relocated = []byte(run.relocated)
		}
		if run.pass == pass {
			rows, locations[row] = append(rows, int32(row)), relocated
		}
	}
	return group.Add(root, rows)
}
