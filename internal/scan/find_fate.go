package scan

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/bits-and-blooms/bitset"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/metaindex"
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
		if !v.unnamed && !uncommitted[v.ID] {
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

// fates tells what became of the rows of one data file. It works on sets of versions, so that
// its cost does not multiply the snapshots by their deletes.
type fates struct {
	*lineage
	// addedBy and removedBy are the snapshots that the file's entries name, or nil.
	addedBy, removedBy *int64
	// holders are the versions that have the file, and unsure those whose files or deletes could not all be read.
	holders, unsure *roaring.Bitmap
	mask            *mask
	// numbers gives each of the mask's files a place in a set, in uses and in failures.
	numbers  map[*entries.DeleteSet]uint
	uses     [][]deleteUse
	failures []error
}

// A deleteUse is an entry of deletes. It applies to the data file in the versions that are in both sets.
type deleteUse struct {
	*entries.Delete
	listedIn, scope *roaring.Bitmap
}

func (f *finder) newFates() *fates {
	return &fates{lineage: &f.lineage, holders: roaring.New(), unsure: f.partial.Clone(), mask: newMask(), numbers: map[*entries.DeleteSet]uint{}}
}

// A holding is a data file, with the versions whose entries say the same of it.
type holding struct {
	*entries.File
	versions *roaring.Bitmap
}

func (t *trail) holdings() (all []holding) {
	for _, e := range t.entries {
		if e.deleted {
			continue
		}
		at := slices.IndexFunc(all, func(h holding) bool {
			return h.Sequence == e.Sequence && h.Location == e.Location && h.Partition.Key() == e.Partition.Key()
		})
		if at < 0 {
			all = append(all, holding{e.File, e.in.versions.Clone()})
		} else {
			all[at].versions.Or(&e.in.versions)
		}
	}
	return all
}

var errTwoVectors = fault.New(fault.Corrupt, "a snapshot has several deletion vectors for it, and Iceberg allows one")

func (f *finder) fatesOf(ctx context.Context, t *trail) (*fates, error) {
	fs := f.newFates()
	for _, e := range t.entries {
		if e.SnapshotID != manifest.Absent && e.deleted {
			fs.removedBy = cmp.Or(fs.removedBy, &e.SnapshotID)
		} else if e.SnapshotID != manifest.Absent {
			fs.addedBy = cmp.Or(fs.addedBy, &e.SnapshotID)
		}
	}
	for _, h := range t.holdings() {
		fs.holders.Or(h.versions)
		uses, withTwoVectors := f.usesOfDeletes(h)
		if !withTwoVectors.IsEmpty() {
			fs.unsure.Or(withTwoVectors)
			_ = f.noteLate(h.Path, errTwoVectors) // only a lack of memory ends the search
		}
		for _, use := range uses {
			if err := f.addUse(ctx, fs, h.File, use); err != nil {
				return nil, err
			}
		}
	}
	return fs, nil
}

// usesOfDeletes is Reader.DeletesOf for all of a holding's versions at once.
func (f *finder) usesOfDeletes(h holding) (uses []deleteUse, withTwoVectors *roaring.Bitmap) {
	covering := f.reader.Covering(h.File, f.everyDelete.index)
	withVector, withTwoVectors := roaring.New(), roaring.New()
	for _, d := range covering {
		if d.Kind == metaindex.DeletionVector {
			in := roaring.And(h.versions, f.everyDelete.listedIn[d])
			withTwoVectors.Or(roaring.And(withVector, in))
			withVector.Or(in)
		}
	}
	sound, withoutVector := roaring.AndNot(h.versions, withTwoVectors), roaring.AndNot(h.versions, withVector)
	for _, d := range covering {
		use := deleteUse{d, f.everyDelete.listedIn[d], sound}
		if d.Kind == metaindex.PositionDeletes {
			use.scope = withoutVector
		}
		if use.scope.Intersects(use.listedIn) {
			uses = append(uses, use)
		}
	}
	return uses, withTwoVectors
}

// addUse reads the deletes, unless another entry has named them.
func (f *finder) addUse(ctx context.Context, fs *fates, data *entries.File, use deleteUse) error {
	number, known := fs.numbers[use.DeleteSet]
	if !known {
		number = uint(len(fs.uses))
		fs.numbers[use.DeleteSet], fs.uses = number, append(fs.uses, nil)
		fs.failures = append(fs.failures, f.addToMask(ctx, fs.mask, data, use.Delete))
	}
	fs.uses[number] = append(fs.uses[number], use)
	failure := fs.failures[number]
	if failure == nil {
		return nil
	}
	in := roaring.And(use.scope, use.listedIn)
	fs.unsure.Or(in)
	return f.noteLate(use.Path, unlessCleanedUp(failure, in.Intersects(&f.retained)))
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
			known[key] = fs.fateOf(files)
		}
		return known[key]
	}, err
}

// fateOf takes the numbers of the files that delete the row. A snapshot whose deletes are in doubt counts as having it.
func (fs *fates) fateOf(deleting *bitset.BitSet) *Fate {
	live := fs.holders.Clone()
	var removing []*entries.Delete
	for number := range deleting.EachSet() {
		for _, use := range fs.uses[number] {
			if live.Intersects(use.listedIn) {
				live.AndNot(roaring.And(use.scope, use.listedIn))
			}
			if use.SnapshotID != manifest.Absent {
				removing = append(removing, use.Delete)
			}
		}
	}
	isLive := func(v *version) bool { return v != nil && live.Contains(v.number) }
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
		fate.DeletedBy = fs.deletedBy(isLive, removing)
	}
	fate.members = fate.appendMembers(nil)
	return fate
}

// deletedBy returns the snapshot that lacks a row which its parent has: the latest on main, or else the
// earliest elsewhere. Where expiry has removed the two, it goes by what the entries record.
func (fs *fates) deletedBy(isLive func(*version) bool, removing []*entries.Delete) (id *int64) {
	for _, v := range fs.snapshots {
		if isLive(v) || !fs.holders.Contains(v.number) && fs.unsure.Contains(v.number) || v.ParentID == nil {
			continue
		}
		if parent := fs.byID[*v.ParentID]; isLive(parent) && !fs.unsure.Contains(parent.number) && (id == nil || fs.onMain[v.ID]) {
			id = &v.ID
		}
	}
	if id != nil {
		return id
	}
	if len(removing) == 0 {
		return fs.removedBy
	}
	return &slices.MinFunc(removing, func(a, b *entries.Delete) int {
		return cmp.Or(cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.SnapshotID, b.SnapshotID))
	}).SnapshotID
}
