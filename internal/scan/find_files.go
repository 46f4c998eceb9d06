package scan

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"sync"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/scan/filter"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

func (f *finder) searchTrail(t *trail) fileTask {
	return func(ctx context.Context) (*fileScan, error) {
		file := t.entries[0].File
		opened, err := f.open(ctx, file)
		if err != nil {
			needed := slices.ContainsFunc(t.entries, func(e trailEntry) bool { return !e.deleted && f.isNeeded(e.in) })
			return nil, unlessCleanedUp(entries.LossOf(file.Path, -1, err), needed)
		}
		t.wasSearched = true
		switch file.Kind {
		case metaindex.EqualityDeletes:
			return f.searchStored(opened, EqualityDeleteHit, nil), nil
		case metaindex.PositionDeletes:
			return f.searchDeletedRows(opened), nil
		}
		fates := sync.OnceValues(func() (*fates, error) { return f.fatesOf(ctx, t) })
		return f.searchRows(opened, RowHit, opened.typeToFind(opened.root, model.RootID, true), fates), nil
	}
}

// noFates is for the rows that no snapshot ever had.
func (f *finder) noFates() (*fates, error) { return f.newFates(), nil }

// searchDeletedRows looks in the copy of each deleted row that a position delete may hold.
func (f *finder) searchDeletedRows(opened *openFile) *fileScan {
	i := model.ChildIndex(opened.root, manifest.DeleteRowColumn)
	if i < 0 || opened.root.Children[i].Kind != column.Struct {
		opened.close()
		return nil
	}
	opened.root = opened.root.Children[i]
	opened.stored = innerRows{opened.stored, opened.root}
	return f.searchStored(opened, PositionDeleteHit, nil)
}

// innerRows presents a struct column as a file's rows.
type innerRows struct {
	outer column.File
	row   *column.Type
}

func (r innerRows) Type() *column.Type { return r.row }

func (r innerRows) Groups() iter.Seq[column.Group] {
	return func(yield func(column.Group) bool) {
		for g := range r.outer.Groups() {
			read := g.Read
			g.Read = func(want *column.Type, visit func(int, *column.Vector) error) error {
				outer := *r.outer.Type()
				outer.Children = []*column.Type{want}
				return read(&outer, func(rows int, root *column.Vector) error { return visit(rows, root.Children[0]) })
			}
			if !yield(g) {
				return
			}
		}
	}
}

// searchStored looks in a file that need not have all of a row's columns. It matches only if it has those of the conditions.
func (f *finder) searchStored(opened *openFile, kind HitKind, fates func() (*fates, error)) *fileScan {
	schema := opened.typeToFind(opened.root, model.RootID, false)
	if !f.filter.CanMatch(schema) {
		opened.close()
		return nil
	}
	return f.searchRows(opened, kind, schema, fates)
}

// searchRows takes nil for fatesOf if the rows are not the table's own.
func (f *finder) searchRows(opened *openFile, kind HitKind, schema *column.Type, fatesOf func() (*fates, error)) *fileScan {
	reported := *schema
	if f.placesOnly && kind == RowHit {
		reported.Children = nil
	}
	appendRow := column.JSON(&reported)
	// write reports the chosen rows with the values that shown has.
	write := func(g, shown group, chosen *bitset.BitSet, out *output) error {
		if chosen.None() {
			return nil
		}
		fateOf := func(uint) *Fate { return nil }
		if fatesOf != nil {
			fates, err := fatesOf()
			if err != nil {
				return err
			}
			fateOf, err = fates.inGroup(g, chosen)
			if err != nil {
				return err
			}
		}
		return writerTo(Sink[*rowHits]{
			New: func() *rowHits { return &rowHits{kind: kind, appendRow: appendRow, fateOf: fateOf} },
			Use: func(part *rowHits, _ int) error { return f.report(part.hits) },
		})(shown, &reported, chosen, out)
	}
	asStored := *opened
	asStored.asStored = true
	mayDiffer := !f.quick && slices.ContainsFunc(f.filter.Leaves(), opened.takesFromPartition)
	return &fileScan{openFile: opened, takesSlices: true, scan: func(g group, out *output) error {
		chosen, err := g.passing(schema, f.filter)
		if err == nil {
			err = write(g, g, chosen, out)
		}
		if err != nil || !mayDiffer {
			return err
		}
		// Engines show the partition's value, but if that is wrong, the file still holds its own.
		own := g
		own.file = &asStored
		hidden, err := own.passing(schema, f.filter)
		if err != nil {
			return err
		}
		return write(g, own, hidden.Difference(chosen), out)
	}}
}

// takesFromPartition reports whether rows take a column from the partition.
func (f *openFile) takesFromPartition(leaf filter.Leaf) bool {
	_, isConstant := f.Partition.Identity(leaf.Type)
	return isConstant
}

// typeToFind returns the type in which Find reads a file's column: the newest that fits, with the newest
// names, and with the dropped fields that the file has. With whole, it has the current fields that the file lacks too.
func (f *openFile) typeToFind(stored *column.Type, id int, whole bool) *column.Type {
	known := f.model.Field(id)
	fits := func(t *column.Type) bool {
		return stored == nil || stored.Kind == t.Kind && t.Kind.IsNested() || converts(stored, t)
	}
	at := slices.IndexFunc(known.Types, func(t *column.Type) bool { return stored != nil && model.Promotes(stored, t) })
	if at < 0 {
		at = max(slices.IndexFunc(known.Types, fits), 0)
	}
	t := *known.Types[at]
	t.Name, t.Required = known.Types[0].Name, false
	parts := t.Children
	t.Children = nil
	if t.Kind != column.Struct {
		for i, part := range parts {
			var storedPart *column.Type
			if stored != nil && stored.Kind == t.Kind {
				storedPart = stored.Children[i]
			}
			t.Children = append(t.Children, f.typeToFind(storedPart, part.ID, whole))
		}
		return &t
	}
	taken := map[string]bool{}
	for _, childID := range known.Children {
		var storedChild *column.Type
		if stored != nil {
			storedChild = f.storedChild(id, stored, childID)
		}
		_, isConstant := f.Partition.Identity(f.model.Field(childID).Types[0])
		if storedChild == nil && !isConstant && (!whole || f.model.Field(childID).Dropped) {
			continue
		}
		child := f.typeToFind(storedChild, childID, whole)
		if taken[child.Name] { // a dropped column, whose name another has now
			child.Name += "#" + strconv.Itoa(childID)
		}
		t.Children = append(t.Children, child)
		taken[child.Name] = true
	}
	return &t
}
