package expire

import (
	"encoding/json"
	"time"

	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
)

// Remove ends a transaction on t: it removes some snapshots, and the keys that are then unused.
// If anything goes, so do the entries of metadata-log, whose files the sweep will delete.
func Remove(t *table.Table, tx *update.Transaction, snapshotIDs []int64) error {
	if len(snapshotIDs) > 0 {
		tx.Add(update.RemoveSnapshots{IDs: snapshotIDs})
	}
	data, err := tx.Apply(t.Meta(), "", t.Meta().LastUpdatedMS)
	if err != nil {
		return err
	}
	after, err := tablemeta.Parse(data)
	if err != nil {
		return err
	}
	unused, err := survey.KeysToRemove(after)
	for _, id := range unused {
		tx.Add(update.RemoveKey{ID: id})
	}
	if len(snapshotIDs)+len(unused) > 0 && !sweep.IsREST(t) { // the protocol has no word for it
		tx.Add(update.CutMetadataLog{Keep: entriesToKeep(t)})
	}
	return err
}

// entriesToKeep is 0 in a folder, where versions show the order of commits. In Hive only the log shows which files
// were committed: to a second sweep, and to a writer whose answer was lost, which would otherwise delete its files.
func entriesToKeep(t *table.Table) int {
	if t.Options().Catalog == nil {
		return 0
	}
	var stored struct {
		Log []update.MetadataLogEntry `json:"metadata-log"`
	}
	_ = json.Unmarshal(t.Meta().Raw, &stored) // the commit refuses a malformed log
	for i, entry := range stored.Log {
		if time.Since(table.TimeOf(entry.TimestampMS)) < sweep.RetryTime {
			return len(stored.Log) - i + 1
		}
	}
	return 1
}
