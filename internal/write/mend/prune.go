package mend

import (
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
	"icefs/internal/table/tablemeta"
)

func (r *repair) planPruning(meta *tablemeta.Metadata) {
	r.unused, r.Failure = survey.KeysToRemove(meta)
	if r.Failure != nil {
		return
	}
	if len(r.unused) == 0 {
		r.Say("No key is unused.")
		return
	}
	r.Say("Remove %s that no snapshot uses, of %d. Older metadata files keep them, for --history.", text.Count(len(r.unused), "key"), len(meta.Keys))
}

// objectionToPruning finds a snapshot that names no key, and whose list cannot be looked at. A key that seems unused may be its own.
func (d *damage) objectionToPruning() error {
	for _, s := range d.table.History().Snapshots() {
		list := d.table.List(s)
		if status := fault.Of(d.Problems[list.Path]); s.Key.IsZero() && (status == fault.Unreadable || status == fault.Unmapped) {
			return fmt.Errorf("no key is removed while snapshot %d, which names none, may need one: %s", s.ID, d.Why(list.Path))
		}
	}
	return nil
}
