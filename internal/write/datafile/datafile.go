package datafile

import (
	"bytes"
	"crypto/sha256"
	"io"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// A File is a plain file that fits a Layout.
type File struct {
	Rows int64
	// Partition has a value for each of the Layout's fields, or nil for null.
	Partition []iceberg.Literal
	Metrics   Metrics

	layout *Layout
	// footerSum stands in for the footer, since those of many files would fill the memory.
	footerSum [sha256.Size]byte
}

// Metrics are the statistics of a file's columns, by field id.
type Metrics struct {
	Sizes, Values, Nulls, NaNs map[int]int64
	Lower, Upper               map[int][]byte
}

// Check reads all of a file's rows. An optional column may be absent. Its errors leave it to the caller to name the file.
func (l *Layout) Check(src io.ReaderAt, size int64) (*File, error) {
	rows, err := Open(src, size)
	if err != nil {
		return nil, err
	}
	footer := rows.Footer
	root, err := l.fit(footer)
	if err != nil {
		return nil, err
	}
	f := &File{Rows: footer.Rows, layout: l}
	partitioners := l.partitioners(root)
	root.walk(func(c *match) { c.limit = l.limits[c.ID] })
	err = rows.Read(rows.Type(), func(count int, batch *column.Vector) error {
		for i, c := range root.children {
			if err := c.scan(rows.Type().Children[i], batch.Children[i], 0, count); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	f.Metrics, f.footerSum = l.metrics(root, footer), sha256.Sum256(stamped(footer, root))
	for _, p := range partitioners {
		f.Partition = append(f.Partition, p.result)
	}
	return f, nil
}

func (l *Layout) metrics(root *match, footer *parquet.Footer) Metrics {
	m := Metrics{map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}}
	root.walk(func(c *match) {
		mode := l.modes[c.ID]
		if len(c.children) > 0 || mode == modeNone {
			return
		}
		if len(c.node.Children) == 0 { // a variant has several chunks, and Java gives it no size
			for _, group := range footer.Groups {
				m.Sizes[c.ID] += group.Chunks[c.node.Leaf].Size
			}
		}
		if c.inCollection {
			return
		}
		m.Values[c.ID], m.Nulls[c.ID] = footer.Rows, c.tally.nulls
		switch c.Type.(type) {
		case iceberg.Float32Type, iceberg.Float64Type:
			m.NaNs[c.ID] = c.tally.nans
		}
		lower, upper := c.tally.bounds(c.Type, mode)
		if lower != nil {
			m.Lower[c.ID] = lower
		}
		if upper != nil {
			m.Upper[c.ID] = upper
		}
	})
	return m
}

// Stamp returns the file that was checked, opened anew as src, with the table's field ids.
func (f *File) Stamp(src io.ReaderAt, size int64) (*io.SectionReader, error) {
	rows, err := Open(src, size)
	if err != nil {
		return nil, err
	}
	footer := rows.Footer
	root, err := f.layout.fit(footer)
	if err != nil {
		return nil, err
	}
	end := stamped(footer, root)
	if sha256.Sum256(end) != f.footerSum {
		return nil, ErrChanged
	}
	return io.NewSectionReader(spliced{io.NewSectionReader(src, 0, footer.Start), bytes.NewReader(end)}, 0, footer.Start+int64(len(end))), nil
}
