package commit

import (
	"cmp"
	"fmt"
	"strconv"

	"icefs/internal/format/manifest"
	"icefs/internal/table/tablemeta"
)

// Changes counts what a snapshot does, for its summary.
type Changes struct {
	// added and removed go by the names in measures.
	added, removed map[string]int64
	partitions     map[string]bool

	manifestsCreated, manifestsKept, manifestsReplaced int
}

// measures are what Java's summaries count. Most have a total too.
var measures = []struct {
	name, removedName string
	hasTotal          bool
}{
	{"data-files", "deleted-data-files", true},
	{"records", "deleted-records", true},
	{"files-size", "", true},
	{"delete-files", "", true},
	{"position-deletes", "", true},
	{"equality-deletes", "", true},
	{"dvs", "", false},
	{"position-delete-files", "", false},
	{"equality-delete-files", "", false},
}

// NewChanges begins with none.
func NewChanges() *Changes {
	return &Changes{added: map[string]int64{}, removed: map[string]int64{}, partitions: map[string]bool{}}
}

// Add counts a file that the snapshot adds.
func (c *Changes) Add(specID int, e *manifest.Entry) { c.count(c.added, specID, e) }

// Remove counts a file that the snapshot removes.
func (c *Changes) Remove(specID int, e *manifest.Entry) { c.count(c.removed, specID, e) }

func (c *Changes) count(into map[string]int64, specID int, e *manifest.Entry) {
	files, rows, size := "data-files", "records", e.Size
	switch {
	case e.Content == manifest.EqualityDeletes:
		files, rows = "equality-delete-files", "equality-deletes"
	case e.ContentSize != manifest.Absent:
		files, rows = "dvs", "position-deletes"
		size = e.ContentSize // only its own part of a file
	case e.Content == manifest.PositionDeletes:
		files, rows = "position-delete-files", "position-deletes"
	}
	if e.Content != manifest.Data {
		into["delete-files"]++
	}
	into[files]++
	into[rows] += max(e.Records, 0)
	into["files-size"] += size
	partition := strconv.Itoa(specID)
	for _, field := range e.Partition() {
		partition += fmt.Sprintf(" %t%x", field.Value == nil, field.Value)
	}
	c.partitions[partition] = true
}

func (c *Changes) countLost(m manifest.File) {
	c.removed["data-files"] += m.Files[manifest.Added] + m.Files[manifest.Existing]
	c.removed["records"] += m.Rows[manifest.Added] + m.Rows[manifest.Existing]
}

func (c *Changes) summary(s NewSnapshot, base *tablemeta.Metadata) *tablemeta.Object {
	summary := new(tablemeta.Object)
	note := func(name string, value any) { summary.Set(name, fmt.Sprint(value)) }
	note("operation", s.Operation) // first, as Java has it
	note("engine-name", "icefs")
	note("changed-partition-count", len(c.partitions))
	note("manifests-created", c.manifestsCreated)
	note("manifests-kept", c.manifestsKept)
	note("manifests-replaced", c.manifestsReplaced)
	var parent *tablemeta.Snapshot
	if s.Parent != nil {
		parent = base.ByID(*s.Parent)
	}
	c.NoteMeasures(summary, parent)
	if len(s.Remove.Lost) > 0 { // only they knew their files' sizes and partitions
		summary.Delete("removed-files-size", "total-files-size", "changed-partition-count")
	}
	return summary
}

// NoteMeasures writes the counts, sizes and totals into a summary, in place of any that it has. parent may be nil.
func (c *Changes) NoteMeasures(summary *tablemeta.Object, parent *tablemeta.Snapshot) {
	note := func(name string, value int64, isShown bool) {
		if isShown {
			summary.Set(name, fmt.Sprint(value))
		} else {
			summary.Delete(name)
		}
	}
	for _, m := range measures {
		added, removed := c.added[m.name], c.removed[m.name]
		note("added-"+m.name, added, added > 0)
		note(cmp.Or(m.removedName, "removed-"+m.name), removed, removed > 0)
		before := "0"
		if parent != nil {
			before = parent.Summary["total-"+m.name]
		}
		total, err := strconv.ParseInt(before, 10, 64)
		total += added - removed
		note("total-"+m.name, total, m.hasTotal && err == nil && total >= 0) // a total that was lost stays unknown
	}
}
