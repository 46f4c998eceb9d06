package compact

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"icefs/internal/base/text"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/datafile"
)

func (c *Compaction) describe() {
	p, w := c.Plan, &c.work
	if len(w.files) > 0 {
		p.Say("Rewrite %s (%s) in %s, into files of up to %s:", text.Count(len(w.files), "data file"), humanize.IBytes(uint64(sizeOf(w.files))),
			text.Count(w.partitions, "partition"), humanize.IBytes(uint64(fileBytes(c.table.Meta()))))
		c.sayIfAny(w.small, "  %s", "small file")
		c.sayIfAny(w.withDeletes, "  %s with deleted rows", "file")
		c.sayIfAny(w.withDropped, "  %s with dropped columns", "file")
	}
	c.sayIfAny(w.deletes, "Drop %s, which no remaining file needs.", "delete file")
	c.sayIfAny(w.manifests, "Merge %s.", "small manifest")
	if paths := slices.Sorted(maps.Keys(c.unsupported)); len(paths) > 0 {
		p.Say("Beware: compact leaves %s alone, with any deletes:", text.Count(len(paths), "file"))
		p.List(len(paths), func(i int) string { return c.unsupported[paths[i]].Error() })
	}
	if w.isEmpty() {
		p.Say("There is nothing to compact.")
		return
	}
	p.Say("No row changes, and nothing is deleted: older snapshots keep their files until `icefs expire` removes them.")
}

func (c *Compaction) sayIfAny(count int, format, noun string) {
	if count > 0 {
		c.Plan.Say(format, text.Count(count, noun))
	}
}

func fileBytes(meta *tablemeta.Metadata) int64 {
	return datafile.TargetFileBytes(meta.Properties)
}

// dueAfter is how many small files or delete files slow a query down enough to matter.
const dueAfter = 50

// Due says in a few words why a table should be compacted, or returns "". It goes by the snapshots' summaries alone.
// They do not tell how files are spread over partitions, so only those count that came after the last compaction.
func Due(meta *tablemeta.Metadata) string {
	current := meta.ByID(meta.CurrentSnapshotID)
	if current == nil {
		return ""
	}
	number := func(s *tablemeta.Snapshot, name string) int64 {
		n, _ := strconv.ParseInt(s.Summary[name], 10, 64) // one that is absent is 0
		return n
	}
	if deletes := number(current, "total-delete-files"); deletes >= dueAfter {
		return text.Count(deletes, "delete file")
	}
	var files, size, commits int64
	s := current
	for range meta.Snapshots { // no longer, though parents may form a loop
		if s == nil || s.Summary["operation"] == "replace" {
			break
		}
		files += number(s, "added-data-files")
		size += number(s, "added-files-size")
		commits++
		if s.ParentID == nil {
			break
		}
		s = meta.ByID(*s.ParentID)
	}
	if min(files, number(current, "total-data-files")) < dueAfter || commits < 2 || size/files >= fileBytes(meta)/8 {
		return ""
	}
	return fmt.Sprintf("%s of %s on average", text.Count(files, "new file"), humanize.IBytes(uint64(size/files)))
}
