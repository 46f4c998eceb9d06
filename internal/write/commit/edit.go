package commit

import (
	"encoding/json"
	"strconv"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

const mainBranch = "main"

type object = map[string]any

// An Edit is what one commit changes in a table's metadata.
type Edit struct {
	// AddKeys are new entries of encryption-keys.
	AddKeys []keymeta.Entry

	// snapshot is added, and becomes the head of main. chain is its KEK and its list's key.
	snapshot *snapshot
	chain    []keymeta.Entry
}

// apply returns the next metadata.json. previous is where the table records meta, which it builds on.
func (e *Edit) apply(meta *tablemeta.Metadata, previous string) ([]byte, error) {
	d, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	for _, key := range e.AddKeys {
		d.Append("encryption-keys", key)
	}
	s := e.snapshot
	d.Append("snapshots", s)
	d.Set("last-sequence-number", s.SequenceNumber)
	d.Set("next-row-id", s.FirstRowID+s.AddedRows)
	moveMain(d, s.ID)
	d.Append("snapshot-log", object{"timestamp-ms": s.TimestampMS, "snapshot-id": s.ID})
	d.Set("last-updated-ms", s.TimestampMS)

	limit, err := strconv.Atoi(meta.Properties["write.metadata.previous-versions-max"])
	if err != nil {
		limit = 100
	}
	var log []json.RawMessage
	d.Get("metadata-log", &log)
	log = append(log, tablemeta.JSON(object{"timestamp-ms": meta.LastUpdatedMS, "metadata-file": previous}))
	d.Set("metadata-log", log[max(len(log)-max(limit, 1), 0):])
	return d.MarshalJSON()
}

// moveMain points main at a snapshot, and returns the branch, which keeps its retention settings.
func moveMain(d *tablemeta.Object, id int64) (main *tablemeta.Object) {
	main = new(tablemeta.Object)
	d.Set("current-snapshot-id", id)
	d.SetDefault("refs", object{})
	d.Edit("refs", func(refs *tablemeta.Object) {
		if refs.Has(mainBranch) {
			refs.Get(mainBranch, main)
		}
		main.Set("snapshot-id", id)
		main.Set("type", "branch")
		refs.Set(mainBranch, main)
	})
	return main
}
