package expire

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/mend"
	"icefs/internal/write/sweep"
	"icefs/metaindex"
)

func (e *expiry) describe(plan *mend.Plan, found sweep.Report) {
	r, meta := e.planned, e.table.Meta()
	if len(r.refs) > 0 {
		plan.Say("Remove the branches and tags that are past their age:")
		plan.List(len(r.refs), func(i int) string { return r.refs[i] })
	}
	if len(r.snapshots) > 0 {
		plan.Say("Expire %s, and keep %d:", text.Count(len(r.snapshots), "snapshot"), len(meta.Snapshots)-len(r.snapshots))
		plan.List(len(r.snapshots), func(i int) string { return table.Snapshot{Snapshot: *meta.ByID(r.snapshots[i])}.String() })
	} else if e.goesByAge() {
		plan.Say("No snapshot is past its retention. One expires only if it is older than --older-than (by default 5 days) and not among the last --keep.")
	} else {
		plan.Say("There is no snapshot to expire.")
	}
	if keys := update.All[update.RemoveKey](r.tx); len(keys) > 0 {
		plan.Say("Remove %s that no retained snapshot uses, of %d.", text.Count(len(keys), "key"), len(meta.Keys))
	}
	Describe(plan, found)
	if paths := e.abandoned.Paths(); len(paths) > 0 {
		plan.Say("Delete %s that engines wrote through a mount over three days ago, and left uncommitted:", text.Count(len(paths), "file"))
		plan.List(len(paths), func(i int) string { return paths[i] })
	}
	if e.table.Options().Catalog == nil && !found.IsEmpty() {
		plan.Say("If an engine has registered one of these snapshots in a catalog that is not configured here, add --catalog.")
	}
	if sweep.IsREST(e.table) && !found.IsEmpty() {
		plan.Say("A REST catalog cannot cut metadata-log, so that goes on naming the deleted metadata files.")
	}
	switch {
	case e.Detached && !r.tx.IsEmpty():
		plan.Say("With --detached no file is deleted. Once the new metadata file is registered, run expire with --catalog.")
	case len(r.snapshots) > 0:
		plan.Say("Beware: this cannot be undone. No query, rollback or --history reaches those snapshots again, and a query that is reading one fails.")
	case !found.IsEmpty():
		plan.Say("Beware: this cannot be undone. Not even --history reads the deleted files again.")
	}
}

// Describe adds to a plan what a sweep would delete, and what it would leave.
func Describe(plan *mend.Plan, found sweep.Report) {
	var dead, metadata, orphans []sweep.File
	for _, file := range found.Files {
		switch {
		case file.IsOrphan:
			orphans = append(orphans, file)
		case file.Kind == metaindex.Metadata:
			metadata = append(metadata, file)
		default:
			dead = append(dead, file)
		}
	}
	if len(dead) > 0 {
		plan.Say("Delete %s that no retained snapshot needs.", sizeOf(dead, "file"))
	}
	if len(metadata) > 0 {
		plan.Say("Delete %s.", sizeOf(metadata, "older metadata file"))
	}
	if len(orphans) > 0 {
		plan.Say("Delete %s older than three days that nothing names:", sizeOf(orphans, "file"))
		plan.List(len(orphans), func(i int) string { return orphans[i].Path })
	}
	byReason := map[string][]string{}
	for _, left := range found.Left {
		byReason[left.Why] = append(byReason[left.Why], left.Path)
	}
	for _, why := range slices.Sorted(maps.Keys(byReason)) {
		plan.Say("Left, because %s:", why)
		plan.List(len(byReason[why]), func(i int) string { return byReason[why][i] })
	}
}

func sizeOf(files []sweep.File, noun string) string {
	var size int64
	for _, file := range files {
		size += file.Size
	}
	return fmt.Sprintf("%s (%s)", text.Count(len(files), noun), humanize.IBytes(uint64(size)))
}
