package scan

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A Query says which of a snapshot's rows and columns to read.
type Query struct {
	// Columns are dotted names. Without any, all are read.
	Columns []string
	// Where has conditions that must all hold.
	Where []string
	// Limit, if it is not nil, is the most rows to read.
	Limit *int64
	// Lineage adds _file, _pos, _row_id and _last_updated_sequence_number, unless the table has a column of that name.
	Lineage bool
	// RowIDs adds the last two of those whatever the table has, as a rewritten file must keep them. It is not for use with Lineage.
	RowIDs bool
	// Salvage, if it is not nil, hears of what cannot be read, and the scan goes on.
	Salvage func(*Loss)

	// readAll turns pruning off, for tests.
	readAll bool
}

// A Scan is a query on one snapshot, whose list and delete manifests have been read.
type Scan struct {
	scanner *scanner
	view    *view
	state   state
	limit   *int64
	// snapshots has the one that is read, if the table has any.
	snapshots []table.Snapshot
}

// Open prepares a scan, which must be closed. A nil snapshot is that of a table before its first commit.
func Open(ctx context.Context, t *table.Table, chosen *table.Selection, q Query) (*Scan, error) {
	s := &Scan{limit: q.Limit}
	if chosen != nil {
		s.snapshots = []table.Snapshot{chosen.Snapshot}
	}
	var err error
	s.scanner, err = newScanner(ctx, t, s.snapshots...)
	if err != nil {
		return nil, withDoubts(ctx, t, err, s.snapshots...)
	}
	if err := s.prepare(ctx, chosen, q); err != nil {
		s.Close()
		return nil, s.withDoubts(ctx, err)
	}
	return s, nil
}

func (s *Scan) prepare(ctx context.Context, chosen *table.Selection, q Query) error {
	schema, err := s.scanner.schemaOf(*cmp.Or(chosen, &table.Selection{}))
	if err != nil {
		return err
	}
	s.view, err = s.scanner.viewOf(schema.Row, q)
	if err != nil || chosen == nil || q.Limit != nil && *q.Limit == 0 {
		return err
	}
	s.scanner.onLoss = q.Salvage
	if !q.readAll {
		s.scanner.pruneBy = s.view.conditions
	}
	s.state, err = s.scanner.stateOf(ctx, chosen.Snapshot)
	return err
}

func (s *Scan) withDoubts(ctx context.Context, err error) error {
	return withDoubts(ctx, s.scanner.table, err, s.snapshots...)
}

// Close lets go of the deletes that were read.
func (s *Scan) Close() { s.scanner.close() }

// Row returns the struct that each batch's Root is.
func (s *Scan) Row() *column.Type { return s.view.shown }

// A DataFile is a live file, with the deletes that apply to it.
type DataFile struct {
	*entries.File
	Deletes []*entries.Delete
}

func (s *scanner) withDeletes(f *entries.File, index *entries.DeleteIndex) (DataFile, error) {
	deletes, err := s.reader.DeletesOf(f, index)
	return DataFile{f, deletes}, entries.LossOf(f.Path, f.Rows(), err)
}

// Files yields in order the files that may hold matching rows, without opening
// them. It yields an error for each loss, whatever Salvage is, and last for any doubts.
func (s *Scan) Files(ctx context.Context) iter.Seq2[DataFile, error] {
	return func(yield func(DataFile, error) bool) {
		for f, err := range s.scanner.liveFiles(ctx, s.state.manifests) {
			var live DataFile
			if err == nil {
				live, err = s.scanner.withDeletes(f, s.state.deletes)
			}
			if !yield(live, err) {
				return
			}
		}
		if err := cmp.Or(ctx.Err(), s.withDoubts(ctx, nil)); err != nil {
			yield(DataFile{}, err)
		}
	}
}

// Read hands a sink the live rows that match, in the same order every time. Any doubts follow them, as its error.
func Read[P Part](ctx context.Context, s *Scan, sink Sink[P]) error {
	return s.read(ctx, writerOf(s, sink), func(ctx context.Context) iter.Seq2[*entries.File, error] {
		return s.scanner.liveFiles(ctx, s.state.manifests)
	})
}

// ReadFiles is Read for some of the snapshot's files, in their given order. Calls may run at once.
func ReadFiles[P Part](ctx context.Context, s *Scan, files []DataFile, sink Sink[P]) error {
	return s.read(ctx, writerOf(s, sink), func(context.Context) iter.Seq2[*entries.File, error] {
		return func(yield func(*entries.File, error) bool) {
			for _, f := range files {
				if s.state.deletes == nil || !yield(f.File, nil) { // a limit of 0 and a cut list leave nothing to read
					return
				}
			}
		}
	})
}

func writerOf[P Part](s *Scan, sink Sink[P]) groupWriter {
	if s.limit != nil {
		sink = limited(sink, *s.limit)
	}
	return writerTo(sink)
}

func (s *Scan) read(ctx context.Context, write groupWriter, files func(context.Context) iter.Seq2[*entries.File, error]) error {
	err := s.scanner.run(ctx, func(ctx context.Context) iter.Seq[fileTask] {
		return func(yield func(fileTask) bool) {
			for f, err := range files(ctx) {
				next := failed(err)
				if err == nil {
					next = s.scanner.liveRows(s.view, f, s.state.deletes, nil, write)
				}
				if !yield(next) {
					return
				}
			}
		}
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return s.withDoubts(ctx, err)
}

// ColumnNames returns the dotted names of a table's current columns, sorted.
func ColumnNames(t *table.Table) ([]string, error) {
	current, err := t.Model().Current()
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(model.NamesOf(current.Row))), nil
}
