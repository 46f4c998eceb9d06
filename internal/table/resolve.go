package table

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"icefs/internal/base/text"
	"icefs/internal/table/tablemeta"
)

// ErrEmpty says that a table has no current snapshot, as before its first commit.
var ErrEmpty = errors.New("the table has no current snapshot")

// A Selection is a snapshot that the user chose.
type Selection struct {
	Snapshot
	// OwnSchema is set if it was chosen by id, tag or time, and so has the
	// columns that it was written with. A branch has the table's current ones.
	OwnSchema bool
}

// Selected returns the snapshot that Options.Snapshot or Options.AsOf chose, or else the current one.
func (h *History) Selected() (Selection, error) {
	switch id := h.meta.CurrentSnapshotID; {
	case h.options.Snapshot != "":
		return h.Resolve(h.options.Snapshot)
	case id == -1:
		return Selection{}, ErrEmpty
	default:
		return h.selection(id, false, "current-snapshot-id")
	}
}

// Resolve finds a snapshot by its id, or else by a branch or tag, or else by a unique start of
// its id. Any of these may be followed by ~N, for the ancestor N commits back. A bare ~ is ~1.
func (h *History) Resolve(name string) (Selection, error) {
	chosen, err := h.named(name)
	if err != nil {
		return Selection{}, err
	}
	if _, isRef := h.meta.Refs[name]; !isRef && name != fmt.Sprint(chosen.ID) {
		h.options.Log.Info(fmt.Sprintf("%s is %v", name, chosen.Snapshot))
	}
	return chosen, chosen.Err()
}

// named leaves it to the caller whether the snapshot is sound, since the parent of a malformed one may be.
func (h *History) named(name string) (Selection, error) {
	id, err := strconv.ParseInt(name, 10, 64)
	isNumber := err == nil
	if snapshot, found := h.byID[id]; found && isNumber {
		return Selection{snapshot, true}, nil
	}
	if ref, found := h.meta.Refs[name]; found {
		return h.pointedAt(ref.SnapshotID, ref.Type != "branch", strconv.Quote(name))
	}
	if at := strings.LastIndexByte(name, '~'); at > 0 {
		if steps, err := strconv.ParseUint(cmp.Or(name[at+1:], "1"), 10, 64); err == nil {
			return h.ancestorOf(name[:at], steps)
		}
	}
	var begun []Snapshot
	if isNumber && !h.remembers(id) {
		begun = h.matching(func(s Snapshot) bool { return strings.HasPrefix(fmt.Sprint(s.ID), name) })
	}
	switch {
	case len(begun) == 1:
		return Selection{begun[0], true}, nil
	case len(begun) > 1:
		return Selection{}, fmt.Errorf("%q is ambiguous, so give more digits: it begins the ids of %s", name, listSome(begun, Snapshot.String))
	}
	refs := cmp.Or(listSome(slices.Sorted(maps.Keys(h.meta.Refs)), strconv.Quote), "none")
	return Selection{}, fmt.Errorf("the table has no snapshot or ref %q (its refs are %s): %s", name, refs, seeLog)
}

func (h *History) ancestorOf(name string, steps uint64) (Selection, error) {
	from, err := h.named(name)
	if err != nil || steps == 0 {
		return from, err
	}
	line := slices.Collect(h.Ancestors(from.ID))
	if steps >= uint64(len(line)) {
		return Selection{}, fmt.Errorf("the table has %s before %q, so it cannot go %d back: %s", text.Count(len(line)-1, "snapshot"), name, steps, seeLog)
	}
	return Selection{line[steps], true}, nil
}

// remembers reports whether id was a snapshot's whole id. That must not come to stand for a longer one when it expires.
func (h *History) remembers(id int64) bool {
	log, _ := SnapshotLog(h.meta)
	return slices.ContainsFunc(log, func(entry LogEntry) bool { return entry.SnapshotID == id }) ||
		len(h.matching(func(s Snapshot) bool { return s.ParentID != nil && *s.ParentID == id })) > 0
}

// matching returns snapshots newest first, also those that a limit leaves out.
func (h *History) matching(keep func(Snapshot) bool) (kept []Snapshot) {
	for _, s := range h.byID {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	slices.SortFunc(kept, func(a, b Snapshot) int { return cmp.Or(newerFirst(a, b), cmp.Compare(a.ID, b.ID)) })
	return kept
}

func listSome[T any](items []T, format func(T) string) string {
	const mostNamed = 10
	var names []string
	for _, item := range items[:min(len(items), mostNamed)] {
		names = append(names, format(item))
	}
	if len(items) > mostNamed {
		names = append(names, fmt.Sprintf("and %d more", len(items)-mostNamed))
	}
	return strings.Join(names, ", ")
}

const seeLog = "`icefs log` lists its snapshots, and --history adds the expired"

func (h *History) selection(id int64, ownSchema bool, pointer string) (Selection, error) {
	chosen, err := h.pointedAt(id, ownSchema, pointer)
	if err != nil {
		return Selection{}, err
	}
	return chosen, chosen.Err()
}

func (h *History) pointedAt(id int64, ownSchema bool, pointer string) (Selection, error) {
	snapshot, found := h.byID[id]
	if !found {
		return Selection{}, fmt.Errorf("%s points at snapshot %d, which the table no longer has: %s", pointer, id, seeLog)
	}
	return Selection{snapshot, ownSchema}, nil
}

// ResolveTime finds the snapshot that was current at a time, and logs which that is. It goes by
// the snapshot log, because a rollback makes an old snapshot current and a staged one never was.
// But the very millisecond of a commit, as `icefs log` prints it, selects that commit's snapshot.
func (h *History) ResolveTime(ctx context.Context, at time.Time) (Selection, error) {
	when := at.Format("2006-01-02 15:04:05.999 -07:00")
	log, err := SnapshotLog(h.meta)
	entry, found := currentAt(log, at)
	if made := h.matching(func(s Snapshot) bool { return s.TimestampMS > 0 && s.Time().Equal(at) }); len(made) > 0 {
		current := slices.IndexFunc(made, func(s Snapshot) bool { return found && s.ID == entry.SnapshotID })
		chosen := made[max(current, 0)]
		if len(made) > 1 {
			h.options.Log.Warn("several commits share that millisecond, and only an id tells them apart: " + listSome(made, Snapshot.String))
		}
		h.options.Log.Info(fmt.Sprintf("as of %s: using %v", when, chosen))
		return Selection{chosen, true}, chosen.Err()
	}
	if err != nil {
		return Selection{}, err
	}
	if !found && h.options.History { // expiry cuts the log short
		isUncommitted := h.uncommittedTest()
		_ = h.OtherMetadata(ctx, func(name string, older *tablemeta.Metadata) (more bool) {
			// A file written before that time cannot rule out a later commit.
			if olderLog, _ := SnapshotLog(older); !isUncommitted(name) && older.LastUpdatedMS >= at.UnixMilli() {
				entry, found = currentAt(olderLog, at)
			}
			return !found
		})
	}
	switch {
	case ctx.Err() != nil:
		return Selection{}, ctx.Err()
	case !found && len(log) == 0:
		return Selection{}, fmt.Errorf("the table has no snapshot log to say what was current at %s: choose a --snapshot from `icefs log`", when)
	case !found:
		return Selection{}, fmt.Errorf("the snapshot log begins at %s, after %s: choose a later time; --history also reads the logs of older metadata files",
			time.UnixMilli(log[0].TimestampMS).In(at.Location()).Format(time.RFC3339Nano), when)
	}
	chosen, err := h.selection(entry.SnapshotID, true, "for "+when+", the snapshot log")
	if err == nil {
		h.options.Log.Info(fmt.Sprintf("as of %s: using %v", when, chosen.Snapshot))
	}
	return chosen, err
}

// A LogEntry says when a snapshot became the current one.
type LogEntry struct {
	SnapshotID  int64 `json:"snapshot-id"`
	TimestampMS int64 `json:"timestamp-ms"`
}

// SnapshotLog is parsed only on demand, so that a table with a malformed log still opens.
func SnapshotLog(meta *tablemeta.Metadata) ([]LogEntry, error) {
	var document struct {
		Log []LogEntry `json:"snapshot-log"`
	}
	if json.Unmarshal(meta.Raw, &document) != nil {
		return nil, errors.New("the table's snapshot-log is malformed: choose a --snapshot from `icefs log`")
	}
	return document.Log, nil
}

func currentAt(log []LogEntry, at time.Time) (LogEntry, bool) {
	for _, entry := range slices.Backward(log) {
		if entry.TimestampMS <= at.UnixMilli() {
			return entry, true
		}
	}
	return LogEntry{}, false
}
