package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"slices"

	"icefs/internal/base/fault"
)

// results passes a scan's JSON lines to stdout: as they are, or as a grid.
type results struct {
	json  bool
	lines int64

	out     *bufio.Writer
	grid    *grid
	cellsOf func(members) (header []string, cells []cell)
	style   func(row []string, column int) colour
}

// newResults takes the grid's style, which may be nil.
func newResults(asJSON bool, cellsOf func(members) ([]string, []cell), style func([]string, int) colour) *results {
	return &results{json: asJSON, out: bufio.NewWriterSize(os.Stdout, 64<<10), cellsOf: cellsOf, style: style}
}

// Write takes whole lines.
func (r *results) Write(lines []byte) (int, error) {
	r.lines += int64(bytes.Count(lines, []byte{'\n'}))
	if r.json {
		return r.out.Write(lines)
	}
	for line := range bytes.Lines(lines) {
		header, cells := r.cellsOf(membersOf(line))
		row, align := make([]string, len(cells)), bytes.Repeat([]byte{'l'}, len(cells))
		for i, c := range cells {
			if row[i] = c.String(); c.isNumber() {
				align[i] = 'r'
			}
		}
		if r.grid == nil {
			r.grid = newGrid(string(align), header...)
			r.grid.style = r.style
		}
		if err := r.grid.add(row...); err != nil {
			return 0, err
		}
	}
	return len(lines), nil
}

// finish prints what came before err.
func (r *results) finish(err error) error {
	if r.grid != nil {
		return cmp.Or(err, r.grid.flush())
	}
	return cmp.Or(err, r.out.Flush())
}

// inDoubt reports whether a scan ran to its end, and err only says why its answer may be wrong or incomplete.
func inDoubt(err error) bool {
	return err != nil && !slices.ContainsFunc(partsOf(err), func(part error) bool { return len(fault.DoubtsIn(part)) == 0 })
}

// A cell is a JSON value.
type cell string

func (c cell) isNumber() bool { return c != "" && (c[0] == '-' || c[0] >= '0' && c[0] <= '9') }

// String takes the quotes off a string, unless it would then look like null or like nothing.
func (c cell) String() string {
	var unquoted string
	if c == "" || c[0] != '"' || json.Unmarshal([]byte(c), &unquoted) != nil || unquoted == "" || unquoted == "null" {
		return string(c)
	}
	return unquoted
}

// members are those of a JSON object, in order.
type members []member

type member struct {
	name string
	cell
}

func membersOf(object []byte) (all members) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	for _, err := decoder.Token(); err == nil && decoder.More(); {
		token, _ := decoder.Token() // Decode then fails too
		name, _ := token.(string)
		var value json.RawMessage
		err = decoder.Decode(&value)
		all = append(all, member{name, cell(value)})
	}
	return all
}

func (all members) get(name string) cell {
	for _, m := range all {
		if m.name == name {
			return m.cell
		}
	}
	return ""
}
