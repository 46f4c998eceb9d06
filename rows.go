package icefs

import (
	"context"
	"errors"
	"io/fs"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"icefs/internal/scan"
	"icefs/internal/scan/arrowsink"
	"icefs/internal/table"
)

// A Query says which rows and columns to read. The zero value is for all.
type Query struct {
	// Snapshot is an id, a branch or a tag. By default it is the one that the table shows.
	Snapshot string
	// Columns are dotted names, such as address.zip.
	Columns []string
	// Where has conditions that must all hold, as `icefs rows --where` takes them: amount>100, or note is null.
	Where []string
	// Lineage adds the columns _file, _pos, _row_id and _last_updated_sequence_number.
	Lineage bool
}

var errBreak = errors.New("the loop has ended")

// Rows yields the live rows, with deletes applied, in the same order every time. Each
// record is the caller's to keep. It is in Go's own memory, so Release is optional.
//
// An error ends the iteration. It follows the last record if the rows may be wrong or incomplete
// (see Doubts), so a loop that ends early does not learn of that. A Refresh does not affect a loop under way.
func (t *Table) Rows(ctx context.Context, q Query) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		err := t.scan(ctx, q, nil, func(ctx context.Context, s *scan.Scan) error {
			return scan.Read(ctx, s, arrowsink.New(s.Row(), func(record arrow.RecordBatch) error {
				if !yield(record, nil) {
					return errBreak
				}
				return nil
			}))
		})
		if err != nil && !errors.Is(err, errBreak) {
			yield(nil, err)
		}
	}
}

// Schema returns that of the records which Rows yields for a query, even if there are none. Each field has its Iceberg id under
// PARQUET:field_id. A uuid and a variant are Arrow's extension types of those names, and a geometry or a geography is binary WKB.
func (t *Table) Schema(ctx context.Context, q Query) (schema *arrow.Schema, err error) {
	err = t.scan(ctx, q, new(int64(0)), func(_ context.Context, s *scan.Scan) error {
		schema = arrowsink.Schema(s.Row())
		return nil
	})
	return schema, err
}

// scan calls use with an open scan, and a context that also ends when the table is closed.
func (t *Table) scan(ctx context.Context, q Query, limit *int64, use func(context.Context, *scan.Scan) error) error {
	lifetime := t.tree.Lifetime()
	if lifetime.Err() != nil {
		return fs.ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lifetime, cancel)()

	version := t.tree.Table()
	chosen, err := choose(version.History(), q.Snapshot)
	if err != nil {
		return reword(err)
	}
	s, err := scan.Open(ctx, version, chosen, scan.Query{Columns: q.Columns, Where: q.Where, Lineage: q.Lineage, Limit: limit})
	if err != nil {
		return reword(err)
	}
	defer s.Close()
	return reword(use(ctx, s))
}

// choose returns nil for a table before its first commit.
func choose(history *table.History, snapshot string) (*table.Selection, error) {
	if snapshot != "" {
		chosen, err := history.Resolve(snapshot)
		return &chosen, err
	}
	chosen, err := history.Selected()
	if errors.Is(err, table.ErrEmpty) {
		return nil, nil
	}
	return &chosen, err
}
