package liverows

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/internal/write/commit"
	"icefs/metaindex"
)

var (
	// ErrChanged says that new files no longer hold what the old ones do.
	ErrChanged = errors.New("another writer changed the table meanwhile, so nothing was committed")
	// ErrRowIDs is an ErrChanged that does not recur: a table's first commit in format version 3 has given its rows their ids.
	ErrRowIDs = fmt.Errorf("%w: its rows got their ids", ErrChanged)
)

// An entryID tells a live entry from others, through any rewriting of its manifest.
type entryID struct {
	location                     string
	sequence, firstRowID, offset int64
}

func idOfFile(f *entries.File) entryID { return entryID{f.Location, f.Sequence, f.FirstRowID, 0} }

func idOfDelete(d *entries.Delete) entryID {
	return entryID{d.Location, d.Sequence, d.FirstRowID, max(d.Offset, 0)}
}

func idOfEntry(e *manifest.Entry) entryID {
	id := entryID{string(e.Location), e.SequenceNumber, e.FirstRowID, 0}
	if e.Content == manifest.PositionDeletes {
		id.offset = max(e.ContentOffset, 0)
	}
	return id
}

// Unneeded returns the deletes that apply to none of Files but some that are settled: they are rewritten, or lose no row.
func (c *Contents) Unneeded(settled []scan.DataFile) []*entries.Delete {
	isSettled := map[*entries.File]bool{}
	for _, file := range settled {
		isSettled[file.File] = true
	}
	needed := map[entryID]bool{}
	for _, file := range c.Files {
		if !isSettled[file.File] {
			for _, d := range file.Deletes {
				needed[idOfDelete(d)] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Deletes), func(d *entries.Delete) bool { return needed[idOfDelete(d)] })
}

// Replace returns the snapshot that puts a result's files in the place of the old ones, and drops the deletes that are then
// unneeded. It follows head, of the table as it is now, which may have moved on. untouched are files in which Hidden found
// no deleted row. The caller sets the snapshot's Operation and Refs. The error is an ErrChanged if it would alter any other row.
func (r *Rewriter) Replace(ctx context.Context, now *table.Table, head table.Selection, result *Result, untouched []scan.DataFile) (commit.NewSnapshot, error) {
	s := commit.NewSnapshot{Parent: &head.ID}
	if head.OwnSchema {
		s.SchemaID = &r.Schema.ID
	} else if err := r.checkSchema(now); err != nil {
		return s, err
	}
	current := r.Contents
	if head.ID != r.chosen.ID {
		var err error
		current, err = readContents(ctx, now, now.Model(), head.Snapshot)
		if err != nil {
			return s, err
		}
		defer current.reader.Close()
	}
	replaced, err := r.findUnchanged(current, result)
	if err != nil {
		return s, err
	}
	dropped, parents := map[entryID]bool{}, map[string]bool{}
	for _, file := range replaced {
		dropped[idOfFile(file.File)] = true
		parents[file.Parent] = true
	}
	known := idsOf(r.Deletes) // later ones may apply to the new files
	for _, d := range current.Unneeded(slices.Concat(replaced, current.withSameDeletes(untouched))) {
		if known[idOfDelete(d)] {
			dropped[idOfDelete(d)] = true
			parents[d.Parent] = true
		}
	}
	s.Remove = commit.Removal{Rewritten: parents, Drop: func(e *manifest.Entry) bool { return dropped[idOfEntry(e)] }}
	// With the old snapshot's number, its own deletes pass the new files by, and all later equality deletes apply to them.
	s.Add = result.Added
	for _, added := range s.Add {
		for i := range added.Files {
			added.Files[i].SequenceNumber = &r.chosen.SequenceNumber
		}
	}
	return s, nil
}

// checkSchema refuses a current schema that has brought back a column which the new files lack.
func (r *Rewriter) checkSchema(now *table.Table) error {
	schema, err := now.Model().Current()
	if err != nil {
		return err
	}
	columns, err := schema.Columns()
	last := lastColumnID(r.table)
	at := slices.IndexFunc(columns, func(c model.Column) bool { return int64(c.Type.ID) <= last && r.Schema.Type(c.Type.ID) == nil })
	if at >= 0 {
		return fmt.Errorf("%w: it has the dropped column %q again", ErrChanged, columns[at].Name)
	}
	return err
}

func idsOf(deletes []*entries.Delete) map[entryID]bool {
	ids := map[entryID]bool{}
	for _, d := range deletes {
		ids[idOfDelete(d)] = true
	}
	return ids
}

// byID may have several files for an id: a writer can list one twice, and its rows then count twice.
func byID(files []scan.DataFile) map[entryID][]scan.DataFile {
	found := map[entryID][]scan.DataFile{}
	for _, file := range files {
		found[idOfFile(file.File)] = append(found[idOfFile(file.File)], file)
	}
	return found
}

// findUnchanged returns the entries that a result replaces. It goes by what the two snapshots hold,
// and not by the commits in between, which a rollback leaves out and an expiry removes.
func (r *Rewriter) findUnchanged(current *Contents, result *Result) (found []scan.DataFile, err error) {
	before := byID(result.replaced)
	for _, file := range current.Files {
		if before[idOfFile(file.File)] != nil {
			found = append(found, file)
		}
	}
	after := byID(found)
	for _, old := range result.replaced {
		id := idOfFile(old.File)
		switch {
		case len(after[id]) == 0 && old.FirstRowID == manifest.Absent:
			return nil, ErrRowIDs
		case len(after[id]) != len(before[id]):
			return nil, fmt.Errorf("%w: %s is no longer listed as it was", ErrChanged, old.Path)
		case !r.deletesCarryOver(old.Deletes, after[id][0].Deletes):
			return nil, fmt.Errorf("%w: the deletes for %s are no longer the same", ErrChanged, old.Path)
		}
	}
	known := idsOf(r.Deletes)
	for _, d := range current.Deletes {
		if result.hasMoved && !known[idOfDelete(d)] && d.Kind == metaindex.EqualityDeletes && !d.Partition.Spec.IsUnpartitioned() {
			return nil, fmt.Errorf("%w: %s has deletes for one partition, and rows were to move to another", ErrChanged, d.Path)
		}
	}
	return found, nil
}

// deletesCarryOver reports whether a file still has the deletes that were applied, and besides only such as will apply to its successor.
func (r *Rewriter) deletesCarryOver(applied, now []*entries.Delete) bool {
	was, is := idsOf(applied), idsOf(now)
	return !slices.ContainsFunc(applied, func(d *entries.Delete) bool { return !is[idOfDelete(d)] }) &&
		!slices.ContainsFunc(now, func(d *entries.Delete) bool {
			return !was[idOfDelete(d)] && (d.Kind != metaindex.EqualityDeletes || d.Sequence <= r.chosen.SequenceNumber)
		})
}

// withSameDeletes returns the entries of some files of another snapshot, unless these have gained a delete.
func (c *Contents) withSameDeletes(files []scan.DataFile) (same []scan.DataFile) {
	before := byID(files)
	for _, file := range c.Files {
		old := before[idOfFile(file.File)]
		if old == nil {
			continue
		}
		checked := idsOf(old[0].Deletes)
		if !slices.ContainsFunc(file.Deletes, func(d *entries.Delete) bool { return !checked[idOfDelete(d)] }) {
			same = append(same, file)
		}
	}
	return same
}
