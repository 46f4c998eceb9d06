package scan

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrorows"
	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/envelope"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// An openFile is a file whose rows can be read as any of the table's types.
type openFile struct {
	*entries.File
	model  *model.Model
	plain  *envelope.File
	stored column.File
	root   *column.Type
	// childrenByID has a map for each of its structs that storedChild was asked about.
	childrenByID *sync.Map
	// These say how fields without ids get them.
	byName, byPosition bool
	// foreign is set if its ids are not the table's.
	foreign bool
	// asStored makes its own values outrank those of its partition.
	asStored bool
}

func (s *scanner) open(ctx context.Context, file *entries.File) (*openFile, error) {
	if file.Format == metaindex.ORC {
		return nil, errORC
	}
	plain, err := entries.OpenWithAnyKey(ctx, s.table.Files(), file.File, s.table.Files().OpenToScan)
	if err != nil {
		return nil, err
	}
	f := &openFile{File: file, childrenByID: new(sync.Map), model: s.model, plain: plain}
	f.stored, err = s.openRows(ctx, f)
	if err != nil {
		f.close()
		return nil, entries.ParseError(file.File, err)
	}
	f.root = f.stored.Type()
	hasIDs := slices.ContainsFunc(f.root.Children, func(t *column.Type) bool { return t.ID >= 0 })
	hasStranger := slices.ContainsFunc(f.root.Children, func(t *column.Type) bool {
		_, known := s.model.IDOf(model.RootID, t.Name, file.SnapshotID)
		return !known
	})
	f.byName = s.model.HasMapping() || !hasIDs
	f.byPosition = !s.model.HasMapping() && !hasIDs && hasStranger && file.Kind == metaindex.Data && file.IsParquet // as in Java
	return f, nil
}

var (
	errORC     = fault.New(fault.Unsupported, "icefs does not read rows from ORC files: mount the table, and point an engine at .icefs/table")
	errNotRows = fault.New(fault.Corrupt, "it is neither Parquet nor Avro")
)

func (s *scanner) openRows(ctx context.Context, f *openFile) (column.File, error) {
	format, err := table.ReadFormat(f.File.File, f.plain)
	switch {
	case err != nil:
		return nil, err
	case format == metaindex.Avro: // groups checks that it is whole, and keeps the rows before a cut
		return avrorows.Open(f.plain, f.plain.Size(), avrorows.Options{IsVariant: s.model.IsVariant, Rows: f.Rows()})
	case format == metaindex.ORC:
		return nil, errORC
	case format != metaindex.Parquet:
		return nil, errNotRows
	}
	if err := s.table.Files().CheckWhole(ctx, f.File.File, f.plain); err != nil {
		return nil, err
	}
	return parquetrows.Open(f.plain, f.plain.Size(), parquetrows.Options{IsVariant: s.model.IsVariant})
}

func (f *openFile) close() { _ = f.plain.Close() }

// groups ends with a damaged one if the file was cut between two Avro blocks.
func (f *openFile) groups(ctx context.Context) iter.Seq[group] {
	return func(yield func(group) bool) {
		rows, damaged := int64(0), false
		for stored := range f.stored.Groups() {
			read := stored.Read
			stored.Read = func(want *column.Type, visit func(int, *column.Vector) error) error {
				return entries.ParseError(f.File.File, read(want, visit))
			}
			if !yield(group{stored, f, ctx}) {
				return
			}
			rows += stored.Rows
			damaged = damaged || stored.Rows < 0
		}
		if f.plain.Kind == envelope.None && f.plain.Size() < f.Size && rows != f.Rows() && !damaged {
			cut := func(*column.Type, func(int, *column.Vector) error) error {
				return envelope.Truncation(f.plain.Size(), f.Size)
			}
			yield(group{column.Group{First: rows, Rows: -1, Read: cut}, f, ctx})
		}
	}
}

// eachBatch reads a whole file of deletes.
func (s *scanner) eachBatch(ctx context.Context, file *entries.File, want *column.Type, visit func(*column.Vector, batch) error) error {
	f, err := s.open(ctx, file)
	if err != nil {
		return err
	}
	defer f.close()
	for g := range f.groups(ctx) {
		if err := g.read(want, visit); err != nil {
			return err
		}
	}
	return nil
}

// A group is a row group or a block, which is read in passes: one for each condition, and one for the output.
type group struct {
	column.Group
	file *openFile
	ctx  context.Context
}

func (g group) read(want *column.Type, visit func(*column.Vector, batch) error) error {
	return g.readSome(want, nil, visit)
}

// readSome may leave out the rows that are not needed, unless that is nil. Then its batches count only if it succeeds.
func (g group) readSome(want *column.Type, needed *bitset.BitSet, visit func(*column.Vector, batch) error) error {
	p, err := g.file.project(g.file.root, want)
	if err != nil {
		return err
	}
	convert := func(start int64, rows int, stored *column.Vector) error {
		b := batch{first: g.First, start: uint(start), rows: rows}
		if b.first >= 0 {
			b.first += start
		}
		root, err := p.convert(stored, b)
		if err == nil {
			err = g.ctx.Err()
		}
		if err != nil {
			return err
		}
		return visit(root, b)
	}
	if file, isParquet := g.file.stored.(*parquetrows.File); isParquet && needed != nil && g.Rows >= 0 {
		return entries.ParseError(g.file.File.File, file.ReadSome(g.Group, p.request, needed.NextSet, convert))
	}
	end := int64(0)
	return g.Read(p.request, func(rows int, stored *column.Vector) error {
		start := end
		end += int64(rows)
		return convert(start, rows, stored)
	})
}

// readBatches visits the batches that have chosen rows. It reads nothing if there are none. needed is that of readSome.
func (g group) readBatches(want *column.Type, chosen, needed *bitset.BitSet, visit func(Batch) error) error {
	if chosen.None() {
		return nil
	}
	var rows []int
	return g.readSome(want, needed, func(root *column.Vector, b batch) error {
		rows = rows[:0]
		for row, found := chosen.NextSet(b.start); found && row < b.start+uint(b.rows); row, found = chosen.NextSet(row + 1) {
			rows = append(rows, int(row-b.start))
		}
		if len(rows) == 0 {
			return nil
		}
		return visit(Batch{File: g.file.File, Root: root, Rows: rows, First: b.first, start: b.start})
	})
}

// readChosen visits the chosen rows, each with its place in its batch and in the group. They count only if it succeeds.
func (g group) readChosen(want *column.Type, chosen *bitset.BitSet, visit func(root *column.Vector, i int, row uint) error) error {
	return g.readBatches(want, chosen, chosen, func(b Batch) error {
		for _, i := range b.Rows {
			if err := visit(b.Root, i, b.start+uint(i)); err != nil {
				return err
			}
		}
		return nil
	})
}

// maxGroupRows bounds the sets of a group's rows, at 256 MiB each.
const maxGroupRows = 1 << 31

// passing returns the rows that match. schema has the columns that the file is read with.
func (g group) passing(schema *column.Type, f *filter.Filter) (*bitset.BitSet, error) {
	switch {
	case g.Rows < 0: // a damaged stretch
		return bitset.New(0), g.read(model.RowOf(), func(*column.Vector, batch) error { return nil })
	case g.Rows > maxGroupRows:
		return nil, fault.New(fault.Unsupported, "a row group claims %d rows, and the limit is %d", g.Rows, maxGroupRows)
	}
	chosen := bitset.New(uint(g.Rows)).SetAll()
	for _, pass := range f.Passes(schema) {
		if chosen.None() {
			break
		}
		passed := bitset.New(uint(g.Rows))
		err := g.readSome(pass.Columns, chosen, func(root *column.Vector, b batch) error {
			if next, found := chosen.NextSet(b.start); !found || next >= b.start+uint(b.rows) {
				return nil
			}
			matches, err := pass.Judge(root, b.rows)
			for i, isMatch := range matches {
				if isMatch {
					passed.Set(b.start + uint(i))
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		chosen.InPlaceIntersection(passed)
	}
	return chosen, nil
}
