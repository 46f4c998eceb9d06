package erase

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/write/sweep"
)

// A Receipt says what one run has done to one table. Its caller fills in Table and Condition.
type Receipt struct {
	TableUUID string    `json:"table_uuid"`
	Table     string    `json:"table"`
	Condition string    `json:"condition"`
	Time      time.Time `json:"time"`
	// RowsErased counts stored rows, as find does.
	RowsErased       int64         `json:"rows_erased"`
	FilesDeleted     []DeletedFile `json:"files_deleted"`
	SnapshotsExpired []string      `json:"snapshots_expired"`
	// Remaining counts the matches that are left. It is nil unless the last search was complete, and Error then says why.
	Remaining  *int64   `json:"remaining"`
	OutOfReach []string `json:"out_of_reach"`
	Error      string   `json:"error,omitempty"`
	// These are set only in a notice, which stays if the process is killed while it deletes.
	RowsToErase   int64         `json:"rows_to_erase,omitempty"`
	FilesToDelete []DeletedFile `json:"files_to_delete,omitempty"`

	// left has each path that still has a match, with the reason.
	left []string
}

// A DeletedFile has the hash of its stored bytes, by which a copy in a backup can be told.
type DeletedFile struct {
	Path   string `json:"path"`
	SHA256 string `json:"stored_sha256"`
}

// IsNotice reports whether another receipt of the same run is to take its place.
func (r Receipt) IsNotice() bool { return r.FilesToDelete != nil }

// neverReached returns the places that no search sees.
func neverReached(t *table.Table) []string {
	places := []string{"bucket versions", "backups, replicas and exports"}
	if sweep.IsREST(t) {
		places = append(places, "the REST catalog's own copies of older metadata")
	}
	return places
}

// receiptOf takes what a search has found after the deletions, unless there is a failure.
func (e *Erasure) receiptOf(deleted sweep.Report, after *traces, failure error) Receipt {
	r := Receipt{
		TableUUID: e.table.Meta().UUID, Time: time.Now().UTC().Truncate(time.Second),
		FilesDeleted: []DeletedFile{}, SnapshotsExpired: []string{}, OutOfReach: neverReached(e.table),
	}
	for _, id := range e.holders {
		r.SnapshotsExpired = append(r.SnapshotsExpired, fmt.Sprint(id))
	}
	for _, file := range deleted.Files {
		r.FilesDeleted = append(r.FilesDeleted, DeletedFile{file.Path, file.SHA256})
		if p := e.found.places[file.Path]; p != nil {
			r.RowsErased += p.rows
		}
	}
	if failure != nil {
		r.Error = failure.Error()
		return r
	}
	// A search no longer finds a file outside the table's folders, once no snapshot names it.
	remaining, reasons := maps.Clone(after.places), map[string]string{}
	for _, left := range deleted.Left {
		reasons[left.Path] = left.Why
		if p := e.found.places[left.Path]; p != nil && remaining[left.Path] == nil {
			remaining[left.Path] = p
		}
	}
	r.Remaining = new(int64)
	for _, path := range slices.Sorted(maps.Keys(remaining)) {
		p := remaining[path]
		*r.Remaining += p.hits
		r.left = append(r.left, path+": "+cmp.Or(p.beyond, reasons[path], e.whyLeft(p)))
	}
	for _, location := range e.earlier {
		*r.Remaining++
		r.left = append(r.left, location+": "+whyEarlier)
	}
	r.OutOfReach = append(r.OutOfReach, r.left...)
	return r
}

// noticeOf is the receipt of a run that is about to delete. Nothing could tell the hashes afterwards.
func (e *Erasure) noticeOf(doomed sweep.Report) Receipt {
	r := e.receiptOf(doomed, nil, errors.New("the run was stopped while it deleted files_to_delete: run it again"))
	r.RowsToErase, r.RowsErased = r.RowsErased, 0
	r.FilesToDelete, r.FilesDeleted = r.FilesDeleted, []DeletedFile{}
	return r
}

const whyUnderWay = "a commit under way may need a file there that nothing names yet: remove that if none does, or run erase again in three days"

func (e *Erasure) whyLeft(p *place) string {
	switch {
	case p.isFolder() && slices.ContainsFunc(e.underWay, func(file string) bool { return strings.HasPrefix(file, p.Path) }):
		return whyUnderWay
	case e.found.places[p.Path] == nil:
		return "it was written meanwhile: run erase again"
	case p.Uncommitted:
		return "an engine's commit, whose outcome is not known yet, may need it: run erase again, at the latest in three days"
	}
	return "it is still there: `icefs find` shows what it holds"
}

func (r Receipt) errRemaining() error {
	const mostNamed = 10
	var parts []error
	for _, left := range r.left[:min(len(r.left), mostNamed)] {
		parts = append(parts, fmt.Errorf("out of reach: %s", left))
	}
	return errors.Join(append(parts, fmt.Errorf("erased %s, but not everything: a match remains in %s", text.Count(r.RowsErased, "stored row"), text.Count(len(r.left), "place")))...)
}
