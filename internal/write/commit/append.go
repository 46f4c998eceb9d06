package commit

import (
	"context"
	"io"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/manifest"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/datafile"
)

// A DataFile is a Parquet file that WriteEncrypted has written.
type DataFile struct {
	File
	Content      *datafile.File
	SplitOffsets []int64
}

// CheckAppend finds what would fail any Append, so that a caller can fail before it writes files.
func (c *Commit) CheckAppend(ctx context.Context) error {
	if _, err := c.Table.Keys().Length(); err != nil {
		return err
	}
	for _, folder := range []string{c.DataFolder(), c.metadataLocation("")} {
		if err := c.checkWritable(ctx, folder); err != nil {
			return err
		}
	}
	_, err := currentManifests(ctx, c.Table)
	return err
}

// Append writes a manifest and a list, and returns the edit that adds files to main as one snapshot.
func (c *Commit) Append(ctx context.Context, layout *datafile.Layout, files []DataFile) (*Edit, error) {
	kept, err := currentManifests(ctx, c.Table)
	if err != nil {
		return nil, err
	}
	s, err := c.newSnapshot("append")
	if err != nil {
		return nil, err
	}
	added, err := c.writeManifest(ctx, func(dst io.Writer) (manifest.File, error) { return writeAdded(dst, layout, files, s) })
	if err != nil {
		return nil, err
	}
	var size int64
	partitions := map[string]bool{}
	for _, file := range files {
		size += file.Key.FileLength
		partitions[layout.PartitionPath(file.Content.Partition)] = true
	}
	s.note("changed-partition-count", len(partitions))
	s.noteManifests(1, len(kept), 0)
	s.noteTotals(c.Table.Meta().Current(), map[string]int64{"data-files": int64(len(files)), "records": added.Rows[manifest.Added], "files-size": size})
	return c.addSnapshot(ctx, c.Table, s, append([]manifest.File{added}, kept...))
}

func writeAdded(dst io.Writer, layout *datafile.Layout, files []DataFile, s *snapshot) (manifest.File, error) {
	var spec []manifest.PartitionField
	for _, field := range layout.Partition {
		spec = append(spec, manifest.PartitionField{ID: field.ID, Name: field.Name, Type: field.Type})
	}
	var entries []manifest.DataFile
	var partitions [][]iceberg.Literal
	for _, file := range files {
		m := file.Content.Metrics
		entry := manifest.DataFile{
			Location: file.Location, KeyMetadata: file.Key.Marshal(), Records: file.Content.Rows, Size: file.Key.FileLength, SplitOffsets: file.SplitOffsets,
			Sizes: m.Sizes, Values: m.Values, Nulls: m.Nulls, NaNs: m.NaNs, Lower: m.Lower, Upper: m.Upper,
		}
		for _, value := range file.Content.Partition {
			entry.Partition = append(entry.Partition, datafile.Encode(value))
		}
		entries, partitions = append(entries, entry), append(partitions, file.Content.Partition)
	}
	header := manifest.Header("schema", string(tablemeta.JSON(layout.SchemaJSON)), "schema-id", layout.SchemaID,
		"partition-spec", string(tablemeta.JSON(layout.SpecJSON)), "partition-spec-id", layout.SpecID, "format-version", 3, "content", "data")
	written, err := manifest.WriteAdded(dst, header, spec, s.ID, entries)
	written.SpecID, written.Partitions = layout.SpecID, layout.Summarize(partitions)
	written.SequenceNumber, written.MinSequenceNumber = s.SequenceNumber, s.SequenceNumber
	return written, err
}
