package scan

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/table"
)

// A Query says which of a snapshot's rows and columns to show.
type Query struct {
	// Columns are dotted names. Without any, all are shown.
	Columns []string
	// Where has conditions that must all hold.
	Where []string
	// Limit, if it is not nil, is the most rows to show.
	Limit   *int64
	Lineage bool
	// Salvage, if it is not nil, hears of what cannot be read, and the scan goes on.
	Salvage func(*Loss)

	// readAll turns pruning off, for tests.
	readAll bool
}

// Rows writes a snapshot's live rows as JSON lines, in the same order every time.
// A nil snapshot is that of a table before its first commit. Each write to dst ends a line.
func Rows(ctx context.Context, dst io.Writer, t *table.Table, chosen *table.Selection, q Query) error {
	err := writeRows(ctx, dst, t, chosen, q)
	if chosen == nil {
		return withDoubts(ctx, t, err)
	}
	return withDoubts(ctx, t, err, chosen.Snapshot)
}

func writeRows(ctx context.Context, dst io.Writer, t *table.Table, chosen *table.Selection, q Query) error {
	var selection table.Selection
	if chosen != nil {
		selection = *chosen
	}
	s, err := newScanner(ctx, t, selection.Snapshot)
	if err != nil {
		return err
	}
	defer s.close()
	schema, err := s.schemaOf(selection)
	if err != nil {
		return err
	}
	v, err := s.viewOf(schema, q)
	if err != nil || chosen == nil || q.Limit != nil && *q.Limit == 0 {
		return err
	}
	if s.onLoss = q.Salvage; !q.readAll {
		s.pruneBy = v.conditions
	}
	state, err := s.stateOf(ctx, chosen.Snapshot)
	if err != nil {
		return err
	}
	tasks := func(ctx context.Context) iter.Seq[fileTask] {
		return func(yield func(fileTask) bool) {
			for f, err := range s.liveFiles(ctx, state.manifests) {
				next := failed(err)
				if err == nil {
					next = s.liveRows(v, f, state.deletes, nil)
				}
				if !yield(next) {
					return
				}
			}
		}
	}
	if err = s.run(ctx, tasks, limited(dst, q.Limit)); errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func limited(dst io.Writer, limit *int64) func(lines []byte) error {
	var written int64
	return func(lines []byte) error {
		end := len(lines)
		if limit != nil {
			for end = 0; end < len(lines) && written < *limit; written++ {
				end += bytes.IndexByte(lines[end:], '\n') + 1
			}
		}
		_, err := dst.Write(lines[:end])
		if err == nil && limit != nil && written == *limit {
			return errEnough
		}
		return err
	}
}

// A view is a query, bound to a schema.
type view struct {
	// schema has all the columns that conditions may name, and shown those of the output.
	schema, shown *column.Type
	conditions    []condition
	appendJSON    column.Appender
}

func (s *scanner) viewOf(schema *column.Type, q Query) (v *view, err error) {
	s.deletes.schema = schema
	lineage := slices.DeleteFunc(slices.Clone(lineageColumns), func(added *column.Type) bool {
		return slices.ContainsFunc(schema.Children, func(own *column.Type) bool { return own.Name == added.Name })
	})
	v = &view{schema: rowOf(slices.Concat(schema.Children, lineage)...)}
	p := s.schemaParser(v.schema)
	var paths [][]int
	for _, name := range q.Columns {
		if p.names[name] == nil {
			return nil, p.names.unknown(name)
		}
		paths = append(paths, p.names[name]...)
	}
	for i, t := range v.schema.Children {
		if isOwn := i < len(schema.Children); isOwn && len(q.Columns) == 0 || !isOwn && q.Lineage {
			paths = append(paths, []int{t.ID})
		}
	}
	v.shown = narrow(v.schema, paths...)
	v.appendJSON = column.JSON(v.shown)
	v.conditions, err = p.parseAll(q.Where)
	return v, err
}

// liveRows is the task that shows a file's live rows. With goneIn, it shows only those that these other deletes remove.
func (s *scanner) liveRows(v *view, file *dataFile, deletes, goneIn deleteIndexes) fileTask {
	maskIn := func(ctx context.Context, indexes deleteIndexes) (*mask, error) {
		entries, err := s.deletesOf(indexes, file)
		if err != nil {
			return nil, err
		}
		return s.maskOf(ctx, file, entries)
	}
	return func(ctx context.Context) (*fileScan, error) {
		var gone *mask
		dead, err := maskIn(ctx, deletes)
		if err == nil && goneIn != nil {
			gone, err = maskIn(ctx, goneIn)
		}
		var f *openFile
		if err == nil {
			f, err = s.open(ctx, file)
		}
		if err != nil {
			return nil, lossOf(file.Path, file.rows(), err)
		}
		return &fileScan{openFile: f, lines: func(g group, out *output) error { return v.writeLive(g, dead, gone, out) }}, nil
	}
}

func (v *view) writeLive(g group, dead, gone *mask, out *output) error {
	chosen, err := g.matching(v.schema, v.conditions)
	if err == nil && gone != nil {
		chosen, err = gone.deleted(g, chosen)
	}
	if err != nil {
		return err
	}
	deleted, err := dead.deleted(g, chosen)
	if err != nil {
		return err
	}
	chosen.InPlaceDifference(deleted)
	return g.readChosen(v.shown, chosen, func(root *column.Vector, i int, row uint) error {
		return out.line(row, func(dst []byte) ([]byte, error) { return v.appendJSON(dst, root, i) })
	})
}
