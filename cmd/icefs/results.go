package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/scan"
)

// results passes a scan's results to stdout: as JSON lines, or as a grid.
type results struct {
	// lines counts those of either form.
	lines int64

	out  *bufio.Writer
	grid *grid
	// style, if set, is the grid's.
	style func(row []string, column int) colour
}

func newResults() *results { return newResultsTo(os.Stdout) }

// newResultsTo takes the place for all but a grid.
func newResultsTo(dst io.Writer) *results { return &results{out: bufio.NewWriterSize(dst, 64<<10)} }

// Write takes whole JSON lines.
func (r *results) Write(lines []byte) (int, error) {
	r.lines += int64(bytes.Count(lines, []byte{'\n'}))
	return r.out.Write(lines)
}

func (r *results) addJSON(appendLine func([]byte) []byte) error {
	r.lines++
	_, err := r.out.Write(appendLine(r.out.AvailableBuffer()))
	return err
}

// addRow adds to the grid, which takes its header and alignment from the first row.
func (r *results) addRow(cells []cell) error {
	r.lines++
	if r.grid == nil {
		var header []string
		align := bytes.Repeat([]byte{'l'}, len(cells))
		for i, c := range cells {
			header = append(header, c.column)
			if c.isNumber {
				align[i] = 'r'
			}
		}
		r.grid = newGrid(string(align), header...)
		r.grid.style = r.style
	}
	row := make([]string, len(cells))
	for i, c := range cells {
		row[i] = c.text
	}
	return r.grid.add(row...)
}

// finish prints what came before err. A doubt does not hide a failure to do so.
func (r *results) finish(err error) error {
	flush := r.out.Flush
	if r.grid != nil {
		flush = r.grid.flush
	}
	failure := flush()
	if failure != nil && inDoubt(err) {
		return errors.Join(failure, err)
	}
	return cmp.Or(err, failure)
}

// A cell is a value as a grid shows it.
type cell struct {
	column, text string
	isNumber     bool
}

// cellsOf takes the quotes off each string, unless it would then look like null or like nothing.
func cellsOf(values []scan.Cell) []cell {
	cells := make([]cell, len(values))
	for i, v := range values {
		first := v.JSON[0]
		cells[i] = cell{v.Column, string(v.JSON), first == '-' || first >= '0' && first <= '9'}
		var unquoted string
		if first == '"' && json.Unmarshal(v.JSON, &unquoted) == nil && unquoted != "" && unquoted != "null" {
			cells[i].text = unquoted
		}
	}
	return cells
}

// inDoubt reports whether a scan ran to its end, and err only says why its answer may be wrong or incomplete.
func inDoubt(err error) bool {
	return err != nil && !slices.ContainsFunc(partsOf(err), func(part error) bool { return len(fault.DoubtsIn(part)) == 0 })
}
