package scan

import (
	"context"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table/entries"
	"icefs/internal/table/envelope"
	"icefs/internal/table/model"
)

// Hidden is what a data file stores although a scan does not show it.
type Hidden struct {
	// Columns is set for a column, or a part of one, that the scan's schema lacks.
	Columns bool
	// Rows is set if a row is deleted by any of the file's Deletes, of which the caller may have left some out.
	Rows bool
	// Unlabelled is set if only the table's schemas tell which column is which: it has no field ids, and the table no name mapping.
	Unlabelled bool
}

// Hidden reads one of the snapshot's files as far as it must: its schema, and the columns that equality deletes compare.
// The query must have no conditions. Calls may run at once.
func (s *Scan) Hidden(ctx context.Context, file DataFile) (Hidden, error) {
	return s.IfWhole(ctx, file, func(*envelope.File) {})
}

// IfWhole is Hidden, and lends the open file to use if it hides nothing.
func (s *Scan) IfWhole(ctx context.Context, file DataFile, use func(*envelope.File)) (Hidden, error) {
	f, err := s.scanner.open(ctx, file.File)
	if err != nil {
		return Hidden{}, entries.LossOf(file.Path, file.Rows(), err)
	}
	defer f.close()
	hidden, err := s.hiddenIn(ctx, f, file)
	if err == nil && hidden == (Hidden{}) {
		use(f.plain)
	}
	return hidden, entries.LossOf(file.Path, file.Rows(), err)
}

func (s *Scan) hiddenIn(ctx context.Context, f *openFile, file DataFile) (Hidden, error) {
	hidden := Hidden{Columns: f.hasOtherColumns(f.root, s.view.shown), Unlabelled: f.byName && !f.model.HasMapping()}
	if len(file.Deletes) == 0 {
		return hidden, nil
	}
	// The scan's own entries for them stand for deletes that it may have read already.
	own, err := s.scanner.reader.DeletesOf(file.File, s.state.deletes)
	if err != nil {
		return Hidden{}, err
	}
	isAsked := map[string]bool{}
	for _, d := range file.Deletes {
		isAsked[d.Location] = true
	}
	asked := slices.DeleteFunc(own, func(d *entries.Delete) bool { return !isAsked[d.Location] })
	dead, err := s.scanner.maskOf(ctx, file.File, entries.NewDeleteIndex(asked))
	if err != nil {
		return Hidden{}, err
	}
	for g := range f.groups(ctx) {
		live, err := s.view.choose(g, dead, nil)
		if err != nil {
			return Hidden{}, err
		}
		if int64(live.Count()) != g.Rows {
			hidden.Rows = true
			break
		}
	}
	return hidden, nil
}

func (f *openFile) hasOtherColumns(stored, want *column.Type) bool {
	if !stored.Kind.IsNested() || stored.Kind != want.Kind {
		return false
	}
	seen := map[int]bool{}
	for i, child := range stored.Children {
		at := i
		if stored.Kind == column.Struct {
			id := f.idOf(want.ID, i, child)
			if want.ID == model.RootID && (id == manifest.RowIDColumn || id == manifest.LastUpdatedColumn) {
				continue
			}
			at = model.ChildIndex(want, id)
		}
		if at < 0 || seen[at] || f.hasOtherColumns(child, want.Children[at]) {
			return true
		}
		seen[at] = true
	}
	return false
}
