package scan

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
)

// A lineage is how a table's snapshots descend from each other.
type lineage struct {
	// snapshots are the committed ones, oldest first.
	snapshots []*version
	byID      map[int64]*version
	onMain    map[int64]bool
	refs      map[string]int64
	current   int64
}

func newLineage(t *table.Table, versions []*version) lineage {
	l := lineage{byID: map[int64]*version{}, onMain: map[int64]bool{}, refs: map[string]int64{}, current: t.Meta().CurrentSnapshotID}
	uncommitted := t.History().Uncommitted()
	for _, v := range slices.Backward(versions) {
		if v.unnamed == nil && !uncommitted[v.ID] {
			l.snapshots = append(l.snapshots, v)
			l.byID[v.ID] = v
		}
	}
	slices.SortStableFunc(l.snapshots, func(a, b *version) int {
		return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMS, b.TimestampMS))
	})
	for ancestor := range t.History().Ancestors(l.current) {
		l.onMain[ancestor.ID] = true
	}
	for name, ref := range t.Meta().Refs {
		l.refs[name] = ref.SnapshotID
	}
	return l
}

// fates tells what became of the rows of one data file.
type fates struct {
	*lineage
	// addedBy and removedBy are the snapshots that the file's entries name, or nil.
	addedBy, removedBy *int64
	// holders are the versions that have the file, each with the deletes that apply to it there.
	holders map[*version][]*entries.Delete
	// unsure are the holders whose deletes could not all be read.
	unsure map[*version]bool
	mask   *mask
	// numbers gives each of the mask's files a place in a set.
	numbers map[*entries.DeleteSet]uint
}

func (f *finder) fatesOf(ctx context.Context, t *trail) (*fates, error) {
	fs := &fates{lineage: &f.lineage, holders: map[*version][]*entries.Delete{}, unsure: map[*version]bool{}, mask: newMask(), numbers: map[*entries.DeleteSet]uint{}}
	failures := map[*entries.DeleteSet]error{}
	for _, e := range t.entries {
		if e.SnapshotID != manifest.Absent && e.deleted && fs.removedBy == nil {
			fs.removedBy = &e.SnapshotID
		} else if e.SnapshotID != manifest.Absent && !e.deleted {
			fs.addedBy = cmp.Or(fs.addedBy, &e.SnapshotID)
		}
		if e.deleted {
			continue
		}
		for _, v := range e.in.versions {
			var indexes []*entries.DeleteIndex
			for _, l := range v.deletes {
				indexes = append(indexes, l.deletes)
			}
			deletes, err := f.reader.DeletesOf(e.File, indexes...)
			fs.holders[v], fs.unsure[v] = deletes, v.partial || err != nil
			err = f.noteLate(e.Path, err)
			for _, d := range deletes {
				if _, tried := fs.numbers[d.DeleteSet]; !tried {
					fs.numbers[d.DeleteSet] = uint(len(fs.numbers))
					failures[d.DeleteSet] = f.addToMask(ctx, fs.mask, e.File, d)
				}
				if failure := failures[d.DeleteSet]; failure != nil {
					fs.unsure[v] = true
					err = cmp.Or(err, f.noteLate(d.Path, unlessCleanedUp(failure, !v.Expired)))
				}
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return fs, nil
}

// inGroup returns a function that gives the fate of a chosen row.
func (fs *fates) inGroup(g group, chosen *bitset.BitSet) (func(row uint) *Fate, error) {
	deletedBy := map[uint]*bitset.BitSet{}
	err := fs.mask.eachDeleted(g, chosen, func(row uint, by *entries.DeleteSet) bool {
		if deletedBy[row] == nil {
			deletedBy[row] = bitset.New(0)
		}
		deletedBy[row].Set(fs.numbers[by])
		return true
	})
	known := map[string]*Fate{}
	none := bitset.New(0)
	return func(row uint) *Fate {
		files := cmp.Or(deletedBy[row], none)
		key := files.String()
		if known[key] == nil {
			known[key] = fs.fateOf(func(e *entries.Delete) bool { return files.Test(fs.numbers[e.DeleteSet]) })
		}
		return known[key]
	}, err
}

// fateOf takes the test for the deletes that remove the row. A snapshot whose deletes are in doubt counts as having it.
func (fs *fates) fateOf(removes func(*entries.Delete) bool) *Fate {
	isLive := func(v *version) bool {
		deletes, holds := fs.holders[v]
		return holds && !slices.ContainsFunc(deletes, removes)
	}
	fate := &Fate{AddedBy: fs.addedBy}
	for _, v := range fs.snapshots {
		if !v.Expired && isLive(v) {
			fate.LiveIn = append(fate.LiveIn, v.ID)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fs.refs)) {
		if isLive(fs.byID[fs.refs[name]]) {
			fate.Refs = append(fate.Refs, name)
		}
	}
	if !isLive(fs.byID[fs.current]) {
		fate.DeletedBy = fs.deletedBy(isLive, removes)
	}
	fate.members = fate.appendMembers(nil)
	return fate
}

// deletedBy returns the snapshot that lacks a row which its parent has: the latest on main, or else the
// earliest elsewhere. Where expiry has removed the two, it goes by what the entries record.
func (fs *fates) deletedBy(isLive func(*version) bool, removes func(*entries.Delete) bool) (id *int64) {
	for _, v := range fs.snapshots {
		_, holds := fs.holders[v]
		if isLive(v) || !holds && v.partial || v.ParentID == nil {
			continue
		}
		if parent := fs.byID[*v.ParentID]; isLive(parent) && !fs.unsure[parent] && (id == nil || fs.onMain[v.ID]) {
			id = &v.ID
		}
	}
	if id != nil {
		return id
	}
	var removing []*entries.Delete
	for _, deletes := range fs.holders {
		for _, e := range deletes {
			if removes(e) && e.SnapshotID != manifest.Absent {
				removing = append(removing, e)
			}
		}
	}
	if len(removing) == 0 {
		return fs.removedBy
	}
	return &slices.MinFunc(removing, func(a, b *entries.Delete) int {
		return cmp.Or(cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.SnapshotID, b.SnapshotID))
	}).SnapshotID
}
