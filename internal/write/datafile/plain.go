package datafile

import (
	"bytes"
	"cmp"
	"io"
	"runtime"

	"icefs/internal/base/task"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
)

// plainGroupBytes is the size of a plain file's row groups before they are encoded.
const plainGroupBytes = 8 << 20

// A plainGroup is a row group before and after its encoding. Its memory is used again.
type plainGroup struct {
	rows    *parquetrows.Buffer
	encoded bytes.Buffer
}

// WritePlain writes one file that belongs to no table, with Snappy. add copies the rows of a buffer, and read must return its error.
// The file is complete, even if it has no rows, when WritePlain returns nil.
func WritePlain(dst io.Writer, schema *parquetrows.Schema, read func(add func(*parquetrows.Buffer) error) error) error {
	file := parquetrows.NewJoiner(dst)
	var spare []*plainGroup
	next := func() *plainGroup {
		if len(spare) == 0 {
			return &plainGroup{rows: schema.NewBuffer()}
		}
		g := spare[0]
		spare = spare[1:]
		return g
	}
	var readErr error
	groups := func(yield func(*plainGroup) bool) {
		g := next()
		readErr = read(func(rows *parquetrows.Buffer) error {
			if g.rows.Size >= plainGroupBytes {
				if !yield(g) {
					return errStopped
				}
				g = next()
			}
			g.rows.Append(rows)
			return nil
		})
		if readErr == nil {
			yield(g)
		}
	}
	encode := func(g *plainGroup) (*bytes.Reader, error) {
		var buffers []*parquetrows.Buffer
		if g.rows.Rows > 0 {
			buffers = append(buffers, g.rows)
		}
		g.encoded.Reset()
		err := encodeGroup(&g.encoded, schema, parquet.Snappy, buffers...)
		g.rows.Truncate(0)
		return bytes.NewReader(g.encoded.Bytes()), err
	}
	err := task.Ordered(groups, min(runtime.GOMAXPROCS(0)+1, maxEncoders), encode, func(g *plainGroup, encoded *bytes.Reader, err error) error {
		if err != nil {
			return err
		}
		spare = append(spare, g)
		return file.Append(encoded, encoded.Size())
	})
	if err := cmp.Or(err, readErr); err != nil {
		return err
	}
	_, err = file.Close()
	return err
}
