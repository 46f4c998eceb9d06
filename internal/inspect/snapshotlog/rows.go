package snapshotlog

import "strconv"

// Rows are what a commit added and deleted, by its writer's summary. A row that it rewrote
// counts as both. All are nil if the summary has no counts.
type Rows struct {
	Added *int64 `json:"added_rows"`
	// Deleted counts the rows of dropped files, and those deleted by position.
	Deleted *int64 `json:"deleted_rows"`
	// EqualityDeletes counts keys, each of which deletes any number of further rows.
	EqualityDeletes *int64 `json:"equality_deletes"`
}

func rowsIn(summary map[string]string) Rows {
	hasCounts := summary["total-records"] != ""
	count := func(name string) int64 { // writers leave out a zero
		n, err := strconv.ParseUint(summary[name], 10, 62)
		if err != nil {
			return 0
		}
		hasCounts = true
		return int64(n)
	}
	added, keys := count("added-records"), count("added-equality-deletes")
	// The positions that a commit removes were deleted before it: a new vector repeats them, or their file is dropped.
	deleted := max(count("deleted-records")+count("added-position-deletes")-count("removed-position-deletes"), 0)
	if !hasCounts {
		return Rows{}
	}
	return Rows{&added, &deleted, &keys}
}
