package main

import (
	"bufio"
	"io"
	"os"
	"strings"

	"github.com/rivo/uniseg"

	"icefs/internal/base/text"
)

const (
	// A grid measures this many rows, or bytes, before it prints any. Later rows can only widen a column.
	measuredRows  = 1000
	measuredBytes = 1 << 20
	// A cell wider than this sticks out, so that one long value does not push a column off the screen.
	widestColumn = 48
)

// A grid prints rows in aligned columns, escaped for a terminal. Its memory does not grow with the rows.
type grid struct {
	// style, if set, chooses each cell's colour.
	style func(row []string, column int) colour

	out       *bufio.Writer
	coloured  bool
	align     string
	widths    []int
	hasHeader bool

	held      [][]string
	heldBytes int
	streaming bool
}

// newGrid begins a grid on stdout. align has an l or an r for each column; a missing one is l. header may be empty.
func newGrid(align string, header ...string) *grid {
	g := &grid{out: bufio.NewWriter(os.Stdout), coloured: hasColour(os.Stdout), align: align, hasHeader: len(header) > 0}
	if g.hasHeader {
		_ = g.add(header...) // it is only held
	}
	return g
}

// add takes a row. Call flush after the last.
func (g *grid) add(cells ...string) error {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = text.Escape(cell)
		if i == len(g.widths) {
			g.widths = append(g.widths, 0)
		}
		if width := uniseg.StringWidth(row[i]); width <= widestColumn {
			g.widths[i] = max(g.widths[i], width)
		}
		g.heldBytes += len(cell)
	}
	g.held = append(g.held, row)
	if g.streaming || len(g.held) > measuredRows || g.heldBytes > measuredBytes {
		return g.flush()
	}
	return nil
}

// flush prints the rows that are held.
func (g *grid) flush() error {
	for _, row := range g.held {
		_, _ = io.WriteString(g.out, g.format(row)) // Flush reports a failure
		g.hasHeader = false
	}
	g.held, g.streaming = g.held[:0], true
	return g.out.Flush()
}

func (g *grid) format(row []string) string {
	var line strings.Builder
	gap := 0 // written only before a cell, so that no line ends in spaces
	for i, cell := range row {
		padding := max(g.widths[i]-uniseg.StringWidth(cell), 0)
		if i < len(g.align) && g.align[i] == 'r' {
			gap, padding = gap+padding, 0
		}
		if cell != "" {
			line.WriteString(strings.Repeat(" ", gap) + g.colourOf(row, i).paint(cell, g.coloured))
			gap = 0
		}
		gap += padding + 2
	}
	return line.String() + "\n"
}

func (g *grid) colourOf(row []string, column int) colour {
	switch {
	case g.hasHeader:
		return bold
	case g.style != nil:
		return g.style(row, column)
	}
	return noColour
}
