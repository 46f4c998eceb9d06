package scan

import (
	"cmp"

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

// A Part holds rows of one row group, in whatever form a Sink wants them.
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
		filler := partFiller[P]{sink: sink, out: out}
		err := g.readBatches(want, chosen, filler.add)
		return cmp.Or(err, filler.flush()) // the rows before a failure count
	}
}

type partFiller[P Part] struct {
	sink Sink[P]
	out  *output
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
			f.out.done = int64(b.start) + int64(b.Rows[added-1]) + 1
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
	return f.out.send(func() error { return f.sink.Use(part, rows) })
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
