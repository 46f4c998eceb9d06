package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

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

// Resolve finds a snapshot by its id, or else by the name of a branch or tag.
func (h *History) Resolve(idOrRef string) (Selection, error) {
	if id, err := strconv.ParseInt(idOrRef, 10, 64); err == nil {
		if snapshot, found := h.byID[id]; found {
			return Selection{snapshot, true}, snapshot.Err()
		}
	}
	if ref, found := h.meta.Refs[idOrRef]; found {
		return h.selection(ref.SnapshotID, ref.Type != "branch", strconv.Quote(idOrRef))
	}
	const mostNamed = 10
	names, more := slices.Sorted(maps.Keys(h.meta.Refs)), ""
	if len(names) > mostNamed {
		names, more = names[:mostNamed], fmt.Sprintf(" and %d more", len(names)-mostNamed)
	}
	return Selection{}, fmt.Errorf("the table has no snapshot or ref %q (its refs are %q%s): %s", idOrRef, names, more, seeLog)
}

const seeLog = "`icefs log` lists its snapshots, and --history adds the expired"

func (h *History) selection(id int64, ownSchema bool, pointer string) (Selection, error) {
	snapshot, found := h.byID[id]
	if !found {
		return Selection{}, fmt.Errorf("%s points at snapshot %d, which the table no longer has: %s", pointer, id, seeLog)
	}
	return Selection{snapshot, ownSchema}, snapshot.Err()
}

// ResolveTime finds the snapshot that was current at a time, and logs which that is. It goes by
// the snapshot log, because a rollback makes an old snapshot current and a staged one never was.
func (h *History) ResolveTime(ctx context.Context, at time.Time) (Selection, error) {
	log, err := snapshotLog(h.meta)
	if err != nil {
		return Selection{}, err
	}
	entry, found := currentAt(log, at)
	if !found && h.options.History { // expiry cuts the log short
		isUncommitted := h.uncommittedTest()
		_ = h.OtherMetadata(ctx, func(name string, older *tablemeta.Metadata) (more bool) {
			// A file written before that time cannot rule out a later commit.
			if olderLog, _ := snapshotLog(older); !isUncommitted(name) && older.LastUpdatedMS >= at.UnixMilli() {
				entry, found = currentAt(olderLog, at)
			}
			return !found
		})
	}
	when := at.Format("2006-01-02 15:04:05.999 -07:00")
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

// A logEntry says when a snapshot became the current one.
type logEntry struct {
	SnapshotID  int64 `json:"snapshot-id"`
	TimestampMS int64 `json:"timestamp-ms"`
}

// snapshotLog is parsed only on demand, so that a table with a malformed log still opens.
func snapshotLog(meta *tablemeta.Metadata) ([]logEntry, error) {
	var document struct {
		Log []logEntry `json:"snapshot-log"`
	}
	if json.Unmarshal(meta.Raw, &document) != nil {
		return nil, errors.New("the table's snapshot-log is malformed: choose a --snapshot from `icefs log`")
	}
	return document.Log, nil
}

func currentAt(log []logEntry, at time.Time) (logEntry, bool) {
	for _, entry := range slices.Backward(log) {
		if entry.TimestampMS <= at.UnixMilli() {
			return entry, true
		}
	}
	return logEntry{}, false
}
