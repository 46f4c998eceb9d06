// Package parquetsink writes a scan's rows as one plain Parquet file.
package parquetsink

import (
	"context"
	"io"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquetrows"
	"icefs/internal/scan"
	"icefs/internal/write/datafile"
)

// Write returns how many rows it wrote. isWhole says whether the scan's error still lets the file
// have its footer; without one, no reader takes some of the rows for all of them.
func Write(ctx context.Context, dst io.Writer, s *scan.Scan, isWhole func(error) bool) (rows int64, err error) {
	row, err := fileType(s.Row())
	if err != nil {
		return 0, err
	}
	schema, err := parquetrows.NewSchema(row)
	if err != nil {
		return 0, err
	}
	spare := sync.Pool{New: func() any { return &part{buffer: schema.NewBuffer()} }}
	var scanErr error
	err = datafile.WritePlain(dst, schema, func(add func(*parquetrows.Buffer) error) error {
		scanErr = scan.Read(ctx, s, scan.Sink[*part]{
			New: func() *part { return spare.Get().(*part) },
			Use: func(p *part, wanted int) error {
				if wanted < p.buffer.Rows {
					p.buffer.Truncate(wanted)
				}
				rows += int64(wanted)
				err := add(p.buffer)
				p.buffer.Truncate(0)
				spare.Put(p)
				return err
			},
		})
		if isWhole(scanErr) {
			return nil
		}
		return scanErr
	})
	if err != nil {
		return rows, err
	}
	return rows, scanErr
}

// fileType leaves out the table's field ids, so that any table with such columns takes the file.
// The lineage columns keep theirs, by which append knows them.
func fileType(t *column.Type) (*column.Type, error) {
	stored := *t
	stored.Children = nil
	switch t.ID {
	case manifest.FileColumn, manifest.PosColumn, manifest.RowIDColumn, manifest.LastUpdatedColumn:
	default:
		stored.ID = -1
	}
	if t.Kind == column.Null {
		stored.Declared, stored.Required = "", false // a table's own files omit such a column
	}
	if t.Kind == column.Struct && len(t.Children) == 0 {
		return nil, fault.New(fault.Unsupported, "Parquet cannot hold %.200q, which is a struct without fields: name the other columns with --columns", t.Name)
	}
	for _, child := range t.Children {
		storedChild, err := fileType(child)
		if err != nil {
			return nil, err
		}
		stored.Children = append(stored.Children, storedChild)
	}
	return &stored, nil
}

type part struct {
	buffer *parquetrows.Buffer
	rows   []int32
}

// Full is that of scan.Part.
func (p *part) Full() bool { return p.buffer.Size >= scan.PartSize }

// Add takes about as many rows at once as are likely to fit, and one at a time to find a row that fails.
func (p *part) Add(b scan.Batch) (added int, err error) {
	const growth = 16 // the first rows may be far smaller than the next
	most := len(b.Rows)
	for added < len(b.Rows) && !p.Full() {
		fitting := (scan.PartSize - p.buffer.Size) * p.buffer.Rows / (p.buffer.Size + 1)
		count := min(fitting+1, growth*p.buffer.Rows+1, most, len(b.Rows)-added)
		p.rows = p.rows[:0]
		for _, i := range b.Rows[added:][:count] {
			p.rows = append(p.rows, int32(i))
		}
		switch err := p.buffer.Add(b.Root, p.rows); {
		case err == nil:
			added += count
		case count == 1:
			return added, err
		default:
			most = 1
		}
	}
	return added, nil
}
