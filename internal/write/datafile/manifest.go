package datafile

import (
	"io"

	"icefs/internal/format/manifest"
	"icefs/internal/table/tablemeta"
)

// WriteManifest writes the manifest of the files that a snapshot adds. The result lacks its place, key and sequence numbers.
func (l *Layout) WriteManifest(dst io.Writer, formatVersion int, snapshotID int64, files []manifest.DataFile) (manifest.File, error) {
	header := manifest.Header("schema", string(tablemeta.JSON(l.Schema.JSON)), "schema-id", l.Schema.ID,
		"partition-spec", string(tablemeta.JSON(l.Spec.JSON)), "partition-spec-id", l.Spec.ID, "format-version", formatVersion, "content", "data")
	listed, err := manifest.WriteAdded(dst, header, l.Partition, snapshotID, files)
	listed.SpecID = l.Spec.ID
	return listed, err
}
