package commit

import (
	"context"
	"io"

	"icefs/internal/format/manifest"
	"icefs/internal/write/datafile"
)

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
func (c *Commit) Append(ctx context.Context, layout *datafile.Layout, files []manifest.DataFile) (*Edit, error) {
	kept, err := currentManifests(ctx, c.Table)
	if err != nil {
		return nil, err
	}
	s, err := c.newSnapshot("append")
	if err != nil {
		return nil, err
	}
	added, err := c.writeManifest(ctx, func(dst io.Writer) (manifest.File, error) { return layout.WriteManifest(dst, s.ID, files) })
	if err != nil {
		return nil, err
	}
	added.SequenceNumber, added.MinSequenceNumber = s.SequenceNumber, s.SequenceNumber
	var size int64
	partitions := map[string]bool{}
	for _, file := range files {
		size += file.Size
		partitions[layout.PartitionPath(file.Partition)] = true
	}
	s.note("changed-partition-count", len(partitions))
	s.noteManifests(1, len(kept), 0)
	s.noteTotals(c.Table.Meta().Current(), map[string]int64{"data-files": int64(len(files)), "records": added.Rows[manifest.Added], "files-size": size})
	return c.addSnapshot(ctx, c.Table, s, append([]manifest.File{added}, kept...))
}
