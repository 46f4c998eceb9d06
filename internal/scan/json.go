package scan

import (
	"context"
	"encoding/json"
	"io"
	"sync"

	"icefs/internal/format/column"
	"icefs/internal/table"
)

// Rows writes a snapshot's live rows as JSON lines. Its arguments are those of Open. Each write to dst ends a line.
func Rows(ctx context.Context, dst io.Writer, t *table.Table, chosen *table.Selection, q Query) error {
	s, err := Open(ctx, t, chosen, q)
	if err != nil {
		return err
	}
	defer s.Close()
	return Read(ctx, s, jsonSink(s.Row(), false, func(part *jsonLines, rows int) error {
		_, err := dst.Write(part.text[:part.ends[rows-1]])
		return err
	}))
}

// A Line is a row as JSON.
type Line struct {
	// JSON is an object, with no line break after it.
	JSON json.RawMessage
	// Cells are its members, if they were asked for.
	Cells []Cell
}

// A Cell is a row's value in one column.
type Cell struct {
	Column string
	JSON   json.RawMessage
}

// Lines is Rows for a caller that lays out the cells itself. A line is valid until use returns.
func Lines(ctx context.Context, t *table.Table, chosen *table.Selection, q Query, use func(Line) error) error {
	s, err := Open(ctx, t, chosen, q)
	if err != nil {
		return err
	}
	defer s.Close()
	return Read(ctx, s, lineSink(s.Row(), true, use))
}

// jsonLines is the Part that formats rows as JSON.
type jsonLines struct {
	format *jsonFormat
	text   []byte
	// ends has the place in text after each line.
	ends []int
	// cells are those of all lines, if the format has any.
	cells []Cell
}

type jsonFormat struct {
	row         *column.Type
	appendRow   column.Appender
	appendCells []column.Appender
}

var spareLines = sync.Pool{New: func() any { return &jsonLines{text: newPartText()} }}

// newPartText has room for a full part, since growing to that size would leave several times as much garbage.
func newPartText() []byte { return make([]byte, 0, PartSize+PartSize/16) }

func jsonSink(row *column.Type, cells bool, use func(part *jsonLines, rows int) error) Sink[*jsonLines] {
	format := &jsonFormat{row: row, appendRow: column.JSON(row)}
	if cells {
		for _, t := range row.Children {
			format.appendCells = append(format.appendCells, column.JSON(t))
		}
	}
	return Sink[*jsonLines]{
		New: func() *jsonLines {
			spare := spareLines.Get().(*jsonLines)
			*spare = jsonLines{format: format, text: spare.text[:0], ends: spare.ends[:0]}
			return spare
		},
		Use: func(part *jsonLines, rows int) error {
			err := use(part, rows)
			if cap(part.text) <= 2*PartSize {
				spareLines.Put(part)
			}
			return err
		},
	}
}

func lineSink(row *column.Type, cells bool, use func(Line) error) Sink[*jsonLines] {
	return jsonSink(row, cells, func(part *jsonLines, rows int) error {
		width := len(part.format.appendCells)
		start := 0
		for i, end := range part.ends[:rows] {
			if err := use(Line{part.text[start : end-1], part.cells[i*width : (i+1)*width]}); err != nil {
				return err
			}
			start = end
		}
		return nil
	})
}

func (p *jsonLines) Full() bool { return p.isFullWith(p.text) }

func (p *jsonLines) isFullWith(text []byte) bool {
	const cellCost = 64
	return len(text)+cellCost*len(p.cells) >= PartSize
}

func (p *jsonLines) Add(b Batch) (added int, err error) {
	text := p.text // a local is cheaper to append to
	for _, i := range b.Rows {
		longer, rowErr := p.format.appendRow(text, b.Root, i)
		if rowErr != nil {
			err = rowErr
			break
		}
		text = append(longer, '\n')
		p.ends = append(p.ends, len(text))
		for c, appendCell := range p.format.appendCells {
			value, _ := appendCell(nil, b.Root.Children[c], i) // it has just been formatted as a part of its row
			p.cells = append(p.cells, Cell{p.format.row.Children[c].Name, value})
		}
		added++
		if p.isFullWith(text) {
			break
		}
	}
	p.text = text
	return added, err
}
