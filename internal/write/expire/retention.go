package expire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"icefs/internal/table"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
)

// A retention is the rule of Java's RemoveSnapshots, for one version of a table. Ages are in milliseconds.
type retention struct {
	table *table.Table
	now   time.Time
	// These are for the refs that have none of their own.
	maxSnapshotAge, minSnapshots, maxRefAge int64
	refs                                    map[string]update.SetRef
	// wasCurrent has the snapshots in snapshot-log.
	wasCurrent map[int64]bool
}

func retentionOf(t *table.Table, options Options) (*retention, error) {
	r := &retention{
		table: t, now: options.Now, refs: map[string]update.SetRef{}, wasCurrent: map[int64]bool{},
		maxSnapshotAge: (5 * day).Milliseconds(), minSnapshots: 1, maxRefAge: math.MaxInt64,
	}
	for name, value := range map[string]*int64{"max-snapshot-age-ms": &r.maxSnapshotAge, "min-snapshots-to-keep": &r.minSnapshots, "max-ref-age-ms": &r.maxRefAge} {
		text, isSet := t.Meta().Properties["history.expire."+name]
		if !isSet {
			continue
		}
		number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil || number < 0 {
			return nil, fmt.Errorf("the table property history.expire.%s is %.40q: set it to a whole number that is not negative", name, text)
		}
		*value = number
	}
	if options.OlderThan != nil {
		r.maxSnapshotAge = options.OlderThan.Milliseconds()
	}
	r.minSnapshots = cmp.Or(int64(options.Keep), r.minSnapshots)
	var stored struct {
		Refs map[string]update.SetRef
		Log  []struct {
			ID int64 `json:"snapshot-id"`
		} `json:"snapshot-log"`
	}
	if err := json.Unmarshal(t.Meta().Raw, &stored); err != nil {
		return nil, fmt.Errorf("%s has malformed refs or a malformed snapshot-log: %w", t.Source().URI(), err)
	}
	for name, ref := range t.Meta().Refs {
		limits := stored.Refs[name]
		limits.SnapshotID = ref.SnapshotID
		r.refs[name] = limits
	}
	for _, entry := range stored.Log {
		r.wasCurrent[entry.ID] = true
	}
	return r, nil
}

func (r *retention) isWithin(timestampMS int64, maxAge int64) bool {
	return r.now.UnixMilli()-max(timestampMS, 0) <= maxAge
}

func or(own *int64, fallback int64) int64 {
	if own == nil {
		return fallback
	}
	return *own
}

// oldRefs returns the branches and tags that are past their age, or whose snapshot is gone.
func (r *retention) oldRefs() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(r.refs)) {
		head := r.table.Meta().ByID(r.refs[name].SnapshotID)
		if name != update.Main && (head == nil || !r.isWithin(head.TimestampMS, or(r.refs[name].MaxRefAgeMS, r.maxRefAge))) {
			names = append(names, name)
		}
	}
	return names
}

// heads returns, by snapshot, a ref that is within its age.
func (r *retention) heads() map[int64]string {
	heads, old := map[int64]string{}, r.oldRefs()
	for _, name := range slices.Sorted(maps.Keys(r.refs)) {
		if !slices.Contains(old, name) {
			heads[r.refs[name].SnapshotID] = name
		}
	}
	if current := r.table.Meta().Current(); current != nil {
		heads[current.ID] = update.Main
	}
	return heads
}

// oldSnapshots returns the ids of those that nothing retains.
func (r *retention) oldSnapshots() map[int64]bool {
	retained, referenced, old := map[int64]bool{}, map[int64]bool{}, r.oldRefs()
	for id := range r.heads() {
		retained[id] = true
	}
	for name, ref := range r.refs {
		if slices.Contains(old, name) || name != update.Main && strings.EqualFold(ref.Type, update.Tag) {
			continue
		}
		count, isKeeping := int64(0), true
		for s := range r.table.History().Ancestors(ref.SnapshotID) {
			isKeeping = isKeeping && (count < or(ref.MinSnapshots, r.minSnapshots) || r.isWithin(s.TimestampMS, or(ref.MaxSnapshotAgeMS, r.maxSnapshotAge)))
			retained[s.ID] = retained[s.ID] || isKeeping
			referenced[s.ID] = true
			count++
		}
	}
	ids := map[int64]bool{}
	for _, s := range r.table.Meta().Snapshots {
		isYoung := r.isWithin(s.TimestampMS, r.maxSnapshotAge) || !r.wasCurrent[s.ID] && sweep.MayBeStaged(r.table, s, r.now)
		if !retained[s.ID] && (referenced[s.ID] || !isYoung) {
			ids[s.ID] = true
		}
	}
	return ids
}

// Due returns how many snapshots the table's own retention no longer keeps. It reads no file.
func Due(t *table.Table, now time.Time) int {
	r, err := retentionOf(t, Options{Now: now})
	if err != nil || sweep.Allowed(t.Meta()) != nil {
		return 0
	}
	return len(r.oldSnapshots())
}
