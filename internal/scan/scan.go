// Package scan reads a table's rows: the live ones of a snapshot, those that
// differ between two, or all that any snapshot has left behind. Its results are JSON lines.
//
// It reads manifests itself, and not through the index, because it needs their
// statistics and must be able to skip them. Whatever it cannot read is a Loss:
// a row is never shown unless all the deletes that may cover it were read.
// An answer that is in doubt is written all the same, and then ends with a fault.Doubt.
package scan

import (
	"context"
	"errors"
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/text"
	"icefs/internal/format/column"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// A Loss is a file, or a part of one, that could not be read.
type Loss struct {
	Path string
	// First and Rows are the position and the number of the rows that are lost with it, deleted ones
	// included. First is -1 if they are not one stretch of a file, and Rows if that is not known.
	First, Rows int64
	Err         error
}

func (l *Loss) Error() string {
	switch {
	case l.Rows <= 0:
		return fmt.Sprintf("%s: %v", l.Path, l.Err)
	case l.First < 0:
		return fmt.Sprintf("%s (%s): %v", l.Path, text.Count(l.Rows, "row"), l.Err)
	}
	return fmt.Sprintf("%s (%s from position %d): %v", l.Path, text.Count(l.Rows, "row"), l.First, l.Err)
}

func (l *Loss) Unwrap() error { return l.Err }

// lossOf returns nil for a nil error.
func lossOf(path string, rows int64, err error) error {
	if err == nil {
		return nil
	}
	return &Loss{path, -1, max(rows, -1), err}
}

// A scanner holds what one command shares between the files that it reads.
type scanner struct {
	table     *table.Table
	model     *model
	isVariant func(id int, path []string) bool
	// pruneBy are the conditions by which manifests, files and row groups may be skipped.
	pruneBy []condition
	// onLoss hears of each loss, in order. If it is nil, the first one ends the scan.
	onLoss  func(*Loss)
	memory  *memory.Account
	deletes deleteCache
}

// newScanner returns a scanner that knows the schemas and specs of some snapshots, even expired ones.
func newScanner(ctx context.Context, t *table.Table, snapshots ...table.Snapshot) (*scanner, error) {
	m, err := newModel(t.Meta())
	if err != nil {
		return nil, err
	}
	loaded := map[string]bool{}
	for _, snapshot := range snapshots {
		if snapshot.Expired && !loaded[snapshot.MetadataName] {
			older, err := tablemeta.Load(ctx, t.Source().Store, snapshot.MetadataName)
			if err != nil {
				return nil, err
			}
			m.add(older)
			loaded[snapshot.MetadataName] = true
		}
	}
	s := &scanner{table: t, model: m, isVariant: table.VariantColumns(t.Meta())}
	s.memory = memory.Process().Open("the set of files and deletes to remember", "narrow the question, or have the table's engine compact its deletes")
	s.deletes.schema = m.current
	return s, nil
}

func (s *scanner) close() { s.memory.Close() }

// schemaOf returns the columns that a chosen snapshot is shown with.
func (s *scanner) schemaOf(chosen table.Selection) (*column.Type, error) {
	if !chosen.OwnSchema || chosen.SchemaID == nil {
		return s.model.current, nil
	}
	if schema := s.model.schemas[*chosen.SchemaID]; schema != nil {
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

// parseError corrects the status of an error from parsing a file: one whose tags verify is not corrupt.
func parseError(file metaindex.File, err error) error {
	if file.HasKey() {
		return fault.OfKeyed(err)
	}
	return err
}

// withAnyKey opens a file with the key that its parent records, or else with one that another entry has.
func withAnyKey[T any](ctx context.Context, t *table.Table, file metaindex.File, open func(context.Context, metaindex.File) (T, error)) (T, error) {
	opened, err := open(ctx, file)
	if fault.Of(err) != fault.NoKey || file.HasKey() {
		return opened, err
	}
	known, lookupErr := t.Files().Lookup(ctx, file.Path)
	if lookupErr != nil || !known.HasKey() {
		return opened, err
	}
	return open(ctx, known)
}
