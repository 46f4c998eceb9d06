package update

import (
	"encoding/json"

	"icefs/internal/table/tablemeta"
)

type (
	// SetStatistics replaces the statistics file of the snapshot that it names.
	SetStatistics struct {
		File json.RawMessage `json:"statistics"`
	}
	// SetPartitionStatistics replaces the partition statistics file of the snapshot that it names.
	SetPartitionStatistics struct {
		File json.RawMessage `json:"partition-statistics"`
	}
	// RemoveStatistics deletes no file.
	RemoveStatistics struct {
		SnapshotID int64 `json:"snapshot-id"`
	}
	// RemovePartitionStatistics deletes no file.
	RemovePartitionStatistics struct {
		SnapshotID int64 `json:"snapshot-id"`
	}
)

func (u SetStatistics) apply(d *document) error {
	return d.setStatistics("statistics", u.File, "file-footer-size-in-bytes", "blob-metadata")
}

func (u SetPartitionStatistics) apply(d *document) error {
	return d.setStatistics("partition-statistics", u.File)
}

func (u RemoveStatistics) apply(d *document) error {
	d.removeStatistics("statistics", u.SnapshotID)
	return nil
}

func (u RemovePartitionStatistics) apply(d *document) error {
	d.removeStatistics("partition-statistics", u.SnapshotID)
	return nil
}

func (d *document) setStatistics(list string, encoded json.RawMessage, alsoRequired ...string) error {
	file, err := tablemeta.ParseObject(encoded)
	if err != nil {
		return Invalidf("%s: %v", list, err)
	}
	for _, member := range append(alsoRequired, "snapshot-id", "statistics-path", "file-size-in-bytes") {
		if !file.Has(member) {
			return Invalidf("%s lacks %s", list, member)
		}
	}
	id := file.Long("snapshot-id")
	if file.Text("statistics-path") == "" || file.Long("file-size-in-bytes") < 0 || file.Err() != nil {
		return Invalidf("%s has a malformed snapshot-id, path or size", list)
	}
	d.removeStatistics(list, id)
	d.Append(list, file)
	return nil
}

func (d *document) removeStatistics(list string, snapshotID int64) {
	d.Filter(list, func(file *tablemeta.Object) bool { return file.Long("snapshot-id") != snapshotID })
}
