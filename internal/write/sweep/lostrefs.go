package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// A REST commit cannot require that no ref is new, and removing a snapshot removes its refs.
// This file finds such refs in the older metadata files, so every run finds them until they are back.

// A LostRef is a branch or a tag that went with its snapshot, soon after it was made.
type LostRef struct {
	update.SetRef
	// Before is the last version of the table that had it.
	Before *tablemeta.Metadata

	removed time.Time
}

// LostRefs is the error of a sweep that would delete their files.
type LostRefs []LostRef

func (l LostRefs) Error() string {
	var parts []string
	for _, ref := range l {
		parts = append(parts, fmt.Sprintf("the %s %q was made while its snapshot %d was being removed, and went with it", ref.Type, ref.Name, ref.SnapshotID))
	}
	return strings.Join(parts, "; ")
}

// A refWatch sees a table's versions, the newest first.
type refWatch struct {
	newer *tablemeta.Metadata
	// followed has the metadata files that the unbroken part of the chain leads to.
	followed map[string]bool
	// gap is a metadata file that was not seen, though an older one was, and gapEnd the time of the one after it.
	gap    string
	gapEnd time.Time
	// known has the refs of newer versions, whose older states no longer count.
	known map[string]bool
	lost  []LostRef
}

func previousOf(meta *tablemeta.Metadata) string {
	if len(meta.MetadataLog) == 0 {
		return ""
	}
	return path.Base(store.Recorded(meta.MetadataLog[len(meta.MetadataLog)-1]))
}

func newRefWatch(t *table.Table) *refWatch {
	w := &refWatch{followed: map[string]bool{path.Base(t.Source().Name): true}, known: map[string]bool{}}
	w.pass(t.Meta())
	return w
}

func (w *refWatch) pass(meta *tablemeta.Metadata) {
	w.newer = meta
	w.followed[previousOf(meta)] = w.gap == ""
	for name := range meta.Refs {
		w.known[name] = true
	}
}

func (w *refWatch) see(name string, meta *tablemeta.Metadata) {
	removed := table.TimeOf(w.newer.LastUpdatedMS)
	isGone := func(s tablemeta.Snapshot) bool { return w.newer.ByID(s.ID) == nil }
	if previous := previousOf(w.newer); previous != path.Base(name) && w.gap == "" && slices.ContainsFunc(meta.Snapshots, isGone) {
		w.gap, w.gapEnd = previous, removed
	}
	// The writer that removed an older ref has seen it.
	w.lost = slices.DeleteFunc(w.lost, func(ref LostRef) bool {
		return meta.Refs[ref.Name].SnapshotID == ref.SnapshotID && ref.removed.Sub(table.TimeOf(meta.LastUpdatedMS)) > RetryTime
	})
	for _, name := range slices.Sorted(maps.Keys(meta.Refs)) {
		s := meta.ByID(meta.Refs[name].SnapshotID)
		if w.known[name] || name == update.Main || s == nil || !isGone(*s) || removed.Sub(table.TimeOf(meta.LastUpdatedMS)) > RetryTime {
			continue
		}
		ref, _ := update.MoveRef(meta, name, s.ID) // the name, the type and the snapshot are right in any case
		w.lost = append(w.lost, LostRef{ref, meta, removed})
	}
	w.pass(meta)
}

// isPastItsAge reports whether an expiry removes the ref on purpose.
func (r LostRef) isPastItsAge(now time.Time) bool {
	maxAge, err := strconv.ParseInt(strings.TrimSpace(r.Before.Properties["history.expire.max-ref-age-ms"]), 10, 64)
	if r.MaxRefAgeMS != nil {
		maxAge, err = *r.MaxRefAgeMS, nil
	}
	return err == nil && now.UnixMilli()-r.Before.ByID(r.SnapshotID).TimestampMS > maxAge
}

// Snapshot returns the one that the ref pointed at, as it was stored.
func (r LostRef) Snapshot() (update.Snapshot, error) {
	var stored struct{ Snapshots []update.Snapshot }
	if err := json.Unmarshal(r.Before.Raw, &stored); err != nil {
		return update.Snapshot{}, err
	}
	return stored.Snapshots[slices.IndexFunc(stored.Snapshots, func(s update.Snapshot) bool { return s.ID == r.SnapshotID })], nil
}

func (s *search) checkNoRefIsLost(ctx context.Context) error {
	w := s.past.refs
	if w == nil {
		return nil
	}
	var lost LostRefs
	for _, ref := range w.lost {
		list := ref.Before.ByID(ref.SnapshotID).ManifestList
		_, err := inventory.Stat(ctx, s.table, s.table.Files().At(list))
		if fault.Of(err) != fault.Missing && !ref.isPastItsAge(s.Now) {
			lost = append(lost, ref)
		}
	}
	const unknown = "so it is not known whether a new branch or tag went with its snapshot, and no file is deleted"
	switch {
	case len(lost) > 0:
		return lost
	case w.gap != "" && s.Now.Sub(w.gapEnd) < OrphanAge:
		return fmt.Errorf("the commit in %s cannot be read, %s for three days: restore that file, or ask the table's writers", w.gap, unknown)
	case s.BuiltOn != "" && !w.followed[path.Base(s.BuiltOn)]:
		return fmt.Errorf("the catalog's metadata-log does not lead back to %s, %s: ask the table's writers", s.BuiltOn, unknown)
	}
	return nil
}
