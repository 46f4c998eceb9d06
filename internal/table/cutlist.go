package table

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/table/entries"
)

// fileCounts counts data files, then delete files. A count that is not known is -1.
type fileCounts [2]int64

var fileKinds = [2]string{"data", "delete"}

// A plainList is what a manifest list without a key says of its snapshot.
type plainList struct {
	// live are the snapshot's files. added and removed are those that it changed itself.
	live, added, removed fileCounts
	rows                 int64
	// counted is set if every manifest has its counts, as version 1 need not.
	counted bool
	err     error
}

// plainLists keeps a plainList for each snapshot id.
type plainLists struct{ sync.Map }

// Listed returns a snapshot's manifests, with all that its list says of them. With an *entries.Loss they are those
// before the damage. The loss is a doubt if the list reads well, but may have been cut short.
func (t *Table) Listed(ctx context.Context, s Snapshot) ([]entries.Manifest, error) {
	if s.ManifestList == "" {
		return entries.Unlisted(ctx, t.files, s.Manifests), entries.LossOf(t.source.Name, -1, s.Err())
	}
	file := t.List(s)
	list, err := entries.ReadList(ctx, entries.AnyKey(t.files), file)
	if err != nil {
		return list.Manifests, err
	}
	totals := plainList{counted: true}
	for i := range list.Manifests {
		totals.add(&list.Manifests[i].File, s.ID)
	}
	return list.Manifests, t.checkTotals(ctx, s, totals)
}

// EachListed is Listed for a snapshot that has a list, and a caller that keeps little of it. A File is valid until visit returns.
func (t *Table) EachListed(ctx context.Context, s Snapshot, visit func(*manifest.File) error) error {
	totals := plainList{counted: true}
	err := entries.EachInList(ctx, entries.AnyKey(t.files), t.List(s), func(m *manifest.File) error {
		totals.add(m, s.ID)
		return visit(m)
	})
	if err != nil {
		return err
	}
	return t.checkTotals(ctx, s, totals)
}

// checkTotals is CheckListWhole for a list that has just been read to its end, and so need not be read again.
func (t *Table) checkTotals(ctx context.Context, s Snapshot, totals plainList) error {
	file := t.List(s)
	if !file.HasKey() {
		t.plainLists.Store(s.ID, totals)
	}
	return entries.LossOf(file.Path, -1, t.CheckListWhole(ctx, s))
}

// HasAllDeletes reports whether manifests, from a list that is not whole, have all the delete files that the snapshot claims.
func (s Snapshot) HasAllDeletes(manifests []entries.Manifest) bool {
	var count int64
	for _, m := range manifests {
		if !m.Stored.HasRecords {
			return false
		}
		if m.Deletes {
			count += m.Files[manifest.Added] + m.Files[manifest.Existing]
		}
	}
	return count == summaryCount(s, "total-delete-files")
}

// CheckListWhole returns the doubt fault.Incomplete if a snapshot's list may have lost its end. Nothing records
// the length of a list without a key, and one that is cut between two blocks looks whole, so the snapshot's totals
// must tell. A list that cannot be read at all passes, since reading it says why.
func (t *Table) CheckListWhole(ctx context.Context, s Snapshot) error {
	if s.ManifestList == "" || t.List(s).HasKey() {
		return nil
	}
	list := t.plainList(ctx, s)
	if fault.Transient(list.err) {
		return fault.Doubtf(fault.Incomplete, "%s: %w", t.List(s).Path, list.err)
	}
	for kind, name := range fileKinds {
		if list.fallsShort(s, kind) && !t.totalIsWrong(ctx, s, kind) {
			return fault.Doubt{Kind: fault.Incomplete, Err: fault.New(fault.Truncated,
				"%s has %d %s files, and snapshot %d claims %d, so it may have been cut short: restore it, or roll back to an earlier snapshot",
				t.List(s).Path, list.live[kind], name, s.ID, summaryCount(s, "total-"+name+"-files"))}
		}
	}
	return nil
}

func (l plainList) fallsShort(s Snapshot, kind int) bool {
	if l.err != nil || !l.counted {
		return false
	}
	if rows := summaryCount(s, "total-records"); kind == 0 && rows > 0 && rows == l.rows {
		return false // a lost data file would have taken its rows along
	}
	return l.live[kind] < summaryCount(s, "total-"+fileKinds[kind]+"-files")
}

// totalIsWrong reports whether a list is whole though its snapshot claims more, as some writers' do. It is
// whole if it has what its commit added, and all that its parent's had and the commit did not remove.
func (t *Table) totalIsWrong(ctx context.Context, s Snapshot, kind int) bool {
	var needed int64 // the most that the list in hand can have had
	first := true
	for ancestor := range t.history.Ancestors(s.ID) {
		if ancestor.ManifestList == "" || t.List(ancestor).HasKey() {
			return false
		}
		list := t.plainList(ctx, ancestor)
		if list.err != nil || !list.counted || !first && list.live[kind] > needed {
			return false
		}
		if !list.fallsShort(ancestor, kind) {
			return true
		}
		added := summaryCount(ancestor, "added-"+fileKinds[kind]+"-files")
		if list.added[kind] < added {
			return false
		}
		removed := summaryCount(ancestor, [2]string{"deleted-data-files", "removed-delete-files"}[kind])
		needed = list.live[kind] - list.added[kind] + max(removed, list.removed[kind])
		if ancestor.ParentID == nil {
			return added > 0
		}
		// A commit that says nothing of what it added may have added what is missing.
		if summaryCount(ancestor, "added-data-files") < 0 && summaryCount(ancestor, "added-delete-files") < 0 && list.removed[kind] == 0 && removed < 0 {
			return false
		}
		first = false
	}
	return false
}

// summaryCount returns a number from a snapshot's summary, or -1.
func summaryCount(s Snapshot, name string) int64 {
	n, err := strconv.ParseInt(s.Summary[name], 10, 62)
	if err != nil {
		return -1
	}
	return n
}

func (t *Table) plainList(ctx context.Context, s Snapshot) plainList {
	if known, found := t.plainLists.Load(s.ID); found {
		return known.(plainList)
	}
	list := t.readPlainList(ctx, s)
	if !fault.Transient(list.err) {
		t.plainLists.Store(s.ID, list)
	}
	return list
}

func (t *Table) readPlainList(ctx context.Context, s Snapshot) plainList {
	list := plainList{counted: true}
	err := entries.EachInList(ctx, t.files, t.List(s), func(m *manifest.File) error {
		list.add(m, s.ID)
		return nil
	})
	list.err = errors.Unwrap(err)
	return list
}

func (l *plainList) add(m *manifest.File, snapshotID int64) {
	kind := 0
	if m.Deletes {
		kind = 1
	} else {
		l.rows += m.Rows[manifest.Added] + m.Rows[manifest.Existing]
	}
	if _, known := m.Entries(); !known {
		l.counted = false
	}
	l.live[kind] += m.Files[manifest.Added] + m.Files[manifest.Existing]
	if m.AddedBy == snapshotID {
		l.added[kind] += m.Files[manifest.Added]
		l.removed[kind] += m.Files[manifest.Deleted]
	}
}
