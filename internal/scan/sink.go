package scan

import (
	"cmp"
	"errors"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/format/column"
	"icefs/internal/table/entries"
)

// A Batch is some rows of one data file, as vectors.
type Batch struct {
	File *entries.File
	// Root is a struct with a child for each of the scan's columns. It also holds rows that are deleted or do not match.
	Root *column.Vector
	// Rows are the places in Root of the rows that count, in order. There is at least one.
	Rows []int
	// First is the position in the file of Root's first value, or -1 if damage hides it.
	First int64

	// start is the same in its group.
	start uint
}

// Position returns the position in the file of one of Rows, or -1 if damage hides it.
func (b Batch) Position(i int) int64 {
	if b.First < 0 {
		return -1
	}
	return b.First + int64(i)
}

// A Part holds rows of one row group, in whatever form a Sink wants them. One may be dropped, and its rows added to another.
type Part interface {
	// Add takes a batch's rows from the first, until it is Full or one fails, and returns how many
	// it took. It must copy what it keeps. Its error is a Loss of the rest of the group.
	Add(Batch) (added int, err error)
	// Full reports whether it holds about PartSize bytes. An empty Part is not full.
	Full() bool
}

// A Sink takes a scan's rows. Many of its parts are filled at once, each by one goroutine.
type Sink[P Part] struct {
	// New returns an empty part. It is called concurrently.
	New func() P
	// Use gets the parts in the order of their rows, on the goroutine that called Read. Only the first
	// rows of the part count, which is all of them unless the query has a limit. Its error ends the scan.
	Use func(part P, rows int) error
}

// A groupWriter reads the chosen rows of a group as a type, and sends them on.
type groupWriter func(g group, want *column.Type, chosen *bitset.BitSet, out *output) error

func writerTo[P Part](sink Sink[P]) groupWriter {
	return func(g group, want *column.Type, chosen *bitset.BitSet, out *output) error {
		if count := chosen.Count(); count <= maxHeldRows && int64(count) < g.Rows/2 {
			if isDone, err := writeFew(sink, g, want, chosen, out); isDone {
				return err
			}
		}
		if read := g.Read; read != nil && g.Rows >= 2*sliceRows { // it could not be sliced, and its output is too long to wait its turn
			g.Read = func(want *column.Type, visit func(int, *column.Vector) error) error {
				return entries.ParseError(g.file.File.File, column.Overlap(read, 0)(want, visit))
			}
		}
		filler := partFiller[P]{sink: sink, send: out.send, done: &out.done}
		err := g.readBatches(want, chosen, nil, filler.add)
		return cmp.Or(err, filler.flush()) // the rows before a failure count
	}
}

// These bound what writeFew holds back.
const maxHeldRows, maxHeldParts = 16 << 10, 32

var errManyParts = errors.New("the chosen rows are too large to hold back")

// writeFew skips the pages without a chosen row. Damage to one of those could shift the rows after it, so it sends
// nothing before the group's end. If anything fails, it leaves the group to a whole read, which tells what is lost.
func writeFew[P Part](sink Sink[P], g group, want *column.Type, chosen *bitset.BitSet, out *output) (isDone bool, err error) {
	var held []func() error
	filler := partFiller[P]{sink: sink, done: new(int64), send: func(deliver func() error) error {
		held = append(held, deliver)
		if len(held) > maxHeldParts {
			return errManyParts
		}
		return nil
	}}
	if g.readBatches(want, chosen, chosen, filler.add) != nil || filler.flush() != nil {
		return false, nil
	}
	out.done = max(out.done, *filler.done)
	for _, deliver := range held {
		if err := out.send(deliver); err != nil {
			return true, err
		}
	}
	return true, nil
}

type partFiller[P Part] struct {
	sink Sink[P]
	// send and done are those of an output.
	send func(deliver func() error) error
	done *int64
	// part is valid if rows is not 0.
	part P
	rows int
}

func (f *partFiller[P]) add(b Batch) error {
	for len(b.Rows) > 0 {
		if f.rows == 0 {
			f.part = f.sink.New()
		}
		added, err := f.part.Add(b)
		if added > 0 {
			f.rows += added
			*f.done = int64(b.start) + int64(b.Rows[added-1]) + 1
			b.Rows = b.Rows[added:]
		}
		if err == nil && f.part.Full() {
			err = f.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *partFiller[P]) flush() error {
	part, rows := f.part, f.rows
	if rows == 0 {
		return nil
	}
	f.rows = 0
	return f.send(func() error { return f.sink.Use(part, rows) })
}

// limited returns a sink that ends with errEnough after so many rows.
func limited[P Part](sink Sink[P], left int64) Sink[P] {
	return Sink[P]{New: sink.New, Use: func(part P, rows int) error {
		wanted := min(int64(rows), left)
		left -= wanted
		err := sink.Use(part, int(wanted))
		if err == nil && left == 0 {
			return errEnough
		}
		return err
	}}
}
