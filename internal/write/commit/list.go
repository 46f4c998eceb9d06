package commit

import (
	"context"
	"errors"
	"fmt"
	"io"

	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/metaindex"
)

var errAncient = errors.New("rewrite the table's manifests with an engine first")

// currentManifests returns those of the current snapshot: all of them, since one that was left out would lose its rows.
// checkDoubts has refused a plain list that was cut between two blocks.
func currentManifests(ctx context.Context, t *table.Table) ([]manifest.File, error) {
	current := t.Meta().Current()
	switch {
	case current == nil && t.Meta().CurrentSnapshotID == -1:
		return nil, nil
	case current == nil:
		return nil, fmt.Errorf("%s lacks its current snapshot, %d: roll the table back first", t.Source().URI(), t.Meta().CurrentSnapshotID)
	case current.ManifestList == "":
		return nil, fmt.Errorf("the current snapshot has no manifest list: %w", errAncient)
	}
	list := metaindex.File{Path: t.Files().Path(current.ManifestList), Location: current.ManifestList, Kind: metaindex.ManifestList, KeyRef: current.Key}
	manifests, err := readList(ctx, t, list)
	if err != nil {
		return nil, fmt.Errorf("no snapshot can be added while the current manifest list cannot be read whole: %s: %w", list.Path, err)
	}
	return manifests, nil
}

func readList(ctx context.Context, t *table.Table, list metaindex.File) ([]manifest.File, error) {
	src, err := t.Files().OpenAvro(ctx, list)
	if err != nil {
		return nil, err
	}
	defer func() { _ = src.Close() }()
	_, manifests, err := manifest.ReadList(src)
	if err != nil {
		return nil, err
	}
	for _, m := range manifests {
		if !m.IsComplete() {
			return nil, fmt.Errorf("it has no valid counts for %s: %w", m.Location, errAncient)
		}
	}
	return manifests, nil
}

// writeList writes a snapshot's list. Data manifests that lack row ids get the next ones, which it counts in AddedRows.
func (c *Commit) writeList(ctx context.Context, s *snapshot, manifests []manifest.File) (File, error) {
	parent := "null"
	if s.ParentID != nil {
		parent = fmt.Sprint(*s.ParentID)
	}
	s.AddedRows = manifest.AssignRowIDs(manifests, s.FirstRowID)
	header := manifest.Header("snapshot-id", s.ID, "parent-snapshot-id", parent,
		"sequence-number", s.SequenceNumber, "first-row-id", s.FirstRowID, "format-version", 3)
	return c.writeMetadata(ctx, fmt.Sprintf("snap-%d-%d-%s.avro", s.ID, c.attempt, c.ID), func(dst io.Writer) error {
		return manifest.WriteList(dst, header, manifests)
	})
}

// writeManifest returns the list's entry for what fill writes.
func (c *Commit) writeManifest(ctx context.Context, fill func(io.Writer) (manifest.File, error)) (written manifest.File, _ error) {
	c.manifests++
	file, err := c.writeMetadata(ctx, fmt.Sprintf("%s-m%d.avro", c.ID, c.manifests-1), func(dst io.Writer) (err error) {
		written, err = fill(dst)
		return err
	})
	if err == nil {
		written.Location, written.Length, written.KeyMetadata = []byte(file.Location), file.Key.FileLength, file.Key.Marshal()
	}
	return written, err
}
