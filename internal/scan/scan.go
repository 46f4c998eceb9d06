// Package scan reads a table's rows: the live ones of a snapshot, those that
// differ between two, or all that any snapshot has left behind.
//
// A Scan hands typed batches to a Sink, which works on many row groups at once and
// gets its results back in order. JSON lines are one sink, and Arrow records another.
//
// Whatever it cannot read is a Loss: a row is never shown unless all the deletes that may cover
// it were read. An answer that is in doubt is given all the same, and then ends with a fault.Doubt.
//
// It uses neither library's reader. On a million rows arrow-go's pqarrow took twice the time, and over 2,839 one-byte
// changes it panicked 25 times and miscounted rows silently 5 times. iceberg-go's scanner adds 13 MB and reads no Avro.
package scan

import (
	"context"
	"errors"
	"iter"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A Loss is a file, or a part of one, that could not be read.
type Loss = entries.Loss

// A scanner holds what one command shares between the files that it reads.
type scanner struct {
	table   *table.Table
	model   *model.Model
	reader  *entries.Reader
	current *model.Schema
	// pruneBy, if it is not nil, skips the manifests, files and row groups that cannot match.
	pruneBy *filter.Filter
	// onLoss hears of each loss, in order. If it is nil, the first one ends the scan.
	onLoss  func(*Loss)
	deletes deleteCache
}

// newScanner returns a scanner that knows the schemas and specs of some snapshots, even expired ones.
func newScanner(ctx context.Context, t *table.Table, snapshots ...table.Snapshot) (*scanner, error) {
	m, err := t.ModelOf(ctx, snapshots...)
	if err != nil {
		return nil, err
	}
	current, err := m.Current()
	if err != nil {
		return nil, err
	}
	if len(current.Row.Children) == 0 {
		return nil, fault.New(fault.Corrupt, "the metadata file's current schema, %d, has no columns: use an older metadata file", current.ID)
	}
	s := &scanner{table: t, model: m, current: current, reader: entries.NewReader(t, t.Files(), m)}
	s.deletes.schema = current.Row
	return s, nil
}

func (s *scanner) close() { s.reader.Close() }

// schemaOf returns the columns that a chosen snapshot is shown with.
func (s *scanner) schemaOf(chosen table.Selection) (*model.Schema, error) {
	if !chosen.OwnSchema || chosen.SchemaID == nil {
		return s.current, nil
	}
	if schema := s.model.Schema(*chosen.SchemaID); schema != nil {
		return schema, nil
	}
	return nil, fault.New(fault.Corrupt, "the metadata file lacks schema %d, which snapshot %d has: use an older metadata file", *chosen.SchemaID, chosen.ID)
}

// tolerate passes a loss to onLoss, and returns any error that must end the scan.
func (s *scanner) tolerate(ctx context.Context, err error) error {
	loss, isLoss := errors.AsType[*Loss](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, memory.ErrFull) && isLoss:
		return loss.Err // the file is not at fault
	case !isLoss || s.onLoss == nil:
		return err
	}
	s.onLoss(loss)
	return nil
}

// withDoubts ends a scan of some snapshots: it adds to err why the answer may be wrong, even if it is complete.
func withDoubts(ctx context.Context, t *table.Table, err error, snapshots ...table.Snapshot) error {
	if _, isUsage := errors.AsType[fault.UsageError](err); isUsage || ctx.Err() != nil {
		return err
	}
	if doubts := t.Doubts(ctx, snapshots...); doubts != nil {
		return errors.Join(err, doubts)
	}
	return err
}

// isDoubt reports whether a loss is one that Table.Doubts names too.
func isDoubt(err error) bool { return len(fault.DoubtsIn(err)) > 0 }

// A state is a snapshot's manifests, with its deletes read.
type state struct {
	manifests []entries.Manifest
	deletes   *entries.DeleteIndex
	// isCut is set if its list is not whole.
	isCut bool
}

func (s *scanner) stateOf(ctx context.Context, snapshot table.Snapshot) (state, error) {
	manifests, listErr := s.table.Listed(ctx, snapshot)
	if !isDoubt(listErr) {
		if err := s.tolerate(ctx, listErr); err != nil {
			return state{}, err
		}
	}
	isCut := listErr != nil
	if isCut && s.table.Meta().FormatVersion > 1 && !snapshot.HasAllDeletes(manifests) {
		return state{isCut: true}, nil // the rest of the list may have deletes for any row
	}
	deletes, err := s.reader.ReadDeletes(ctx, manifests, func(loss error) error { return s.tolerate(ctx, loss) })
	return state{manifests, deletes, isCut}, err
}

// liveFiles yields the live data files that may match, and a Loss for each manifest that cannot be read whole.
func (s *scanner) liveFiles(ctx context.Context, manifests []entries.Manifest) iter.Seq2[*entries.File, error] {
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(m entries.Manifest) bool { return !s.manifestMayMatch(&m.File) })
	return s.reader.DataFiles(ctx, manifests, s.fileMayMatch)
}
