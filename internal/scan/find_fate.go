package scan

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/bits-and-blooms/bitset"

	"icefs/internal/base/text"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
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
			l.snapshots, l.byID[v.ID] = append(l.snapshots, v), v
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
	holders map[*version][]*deleteEntry
	// unsure are the holders whose deletes could not all be read.
	unsure map[*version]bool
	mask   *mask
	// numbers gives each of the mask's files a place in a set.
	numbers map[*deleteFile]uint
}

func (f *finder) fatesOf(ctx context.Context, t *trail) (*fates, error) {
	fs := &fates{lineage: &f.lineage, holders: map[*version][]*deleteEntry{}, unsure: map[*version]bool{}, mask: newMask(), numbers: map[*deleteFile]uint{}}
	failures := map[*deleteFile]error{}
	for _, e := range t.entries {
		if e.snapshotID != manifest.Absent && e.deleted && fs.removedBy == nil {
			fs.removedBy = &e.snapshotID
		} else if e.snapshotID != manifest.Absent && !e.deleted {
			fs.addedBy = cmp.Or(fs.addedBy, &e.snapshotID)
		}
		if e.deleted {
			continue
		}
		for _, v := range e.in.versions {
			var indexes deleteIndexes
			for _, l := range v.deletes {
				indexes = append(indexes, l.deletes)
			}
			deletes, err := f.deletesOf(indexes, e.dataFile)
			fs.holders[v], fs.unsure[v] = deletes, v.partial || err != nil
			err = f.noteLate(e.Path, err)
			for _, d := range deletes {
				if _, tried := fs.numbers[d.deleteFile]; !tried {
					fs.numbers[d.deleteFile] = uint(len(fs.numbers))
					failures[d.deleteFile] = f.addToMask(ctx, fs.mask, e.dataFile, d.deleteFile)
				}
				if failure := failures[d.deleteFile]; failure != nil {
					fs.unsure[v], err = true, cmp.Or(err, f.noteLate(d.Path, unlessCleanedUp(failure, !v.Expired)))
				}
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return fs, nil
}

// inGroup returns a function that gives the members that end the line of a chosen row.
func (fs *fates) inGroup(g group, chosen *bitset.BitSet) (func(row uint) []byte, error) {
	deletedBy := map[uint]*bitset.BitSet{}
	err := fs.mask.eachDeleted(g, chosen, func(row uint, by *deleteFile) bool {
		if deletedBy[row] == nil {
			deletedBy[row] = bitset.New(0)
		}
		deletedBy[row].Set(fs.numbers[by])
		return true
	})
	known, none := map[string][]byte{}, bitset.New(0)
	return func(row uint) []byte {
		files := cmp.Or(deletedBy[row], none)
		key := files.String()
		if known[key] == nil {
			known[key] = fs.members(func(e *deleteEntry) bool { return files.Test(fs.numbers[e.deleteFile]) })
		}
		return known[key]
	}, err
}

// members takes the test for the deletes that remove the row. A snapshot whose deletes are in doubt counts as having it.
func (fs *fates) members(removes func(*deleteEntry) bool) []byte {
	isLive := func(v *version) bool {
		deletes, holds := fs.holders[v]
		return holds && !slices.ContainsFunc(deletes, removes)
	}
	fate := struct {
		AddedBy   *string  `json:"added_by"`
		DeletedBy *string  `json:"deleted_by"`
		LiveIn    []string `json:"live_in"`
		Refs      []string `json:"refs"`
	}{AddedBy: spellID(fs.addedBy), LiveIn: []string{}, Refs: []string{}}
	for _, v := range fs.snapshots {
		if !v.Expired && isLive(v) {
			fate.LiveIn = append(fate.LiveIn, *spellID(&v.ID))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fs.refs)) {
		if isLive(fs.byID[fs.refs[name]]) {
			fate.Refs = append(fate.Refs, name)
		}
	}
	if !isLive(fs.byID[fs.current]) {
		fate.DeletedBy = spellID(fs.deletedBy(isLive, removes))
	}
	var object bytes.Buffer
	_ = text.NewJSONEncoder(&object).Encode(fate) // it has only strings
	return append([]byte(","), object.Bytes()[len("{"):object.Len()-len("}\n")]...)
}

// deletedBy returns the snapshot that lacks a row which its parent has: the latest on main, or else the
// earliest elsewhere. Where expiry has removed the two, it goes by what the entries record.
func (fs *fates) deletedBy(isLive func(*version) bool, removes func(*deleteEntry) bool) (id *int64) {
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
	var removing []*deleteEntry
	for _, deletes := range fs.holders {
		for _, e := range deletes {
			if removes(e) && e.snapshotID != manifest.Absent {
				removing = append(removing, e)
			}
		}
	}
	if len(removing) == 0 {
		return fs.removedBy
	}
	return &slices.MinFunc(removing, func(a, b *deleteEntry) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.snapshotID, b.snapshotID))
	}).snapshotID
}

// spellID makes a snapshot id a string, which jq does not round.
func spellID(id *int64) *string {
	if id == nil {
		return nil
	}
	return new(strconv.FormatInt(*id, 10))
}
