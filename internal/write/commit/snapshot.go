package commit

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"icefs/internal/table/tablemeta"
	"icefs/internal/write/datafile"
	"icefs/keymeta"
)

type snapshot struct {
	SequenceNumber int64             `json:"sequence-number"`
	ID             int64             `json:"snapshot-id"`
	ParentID       *int64            `json:"parent-snapshot-id,omitempty"`
	TimestampMS    int64             `json:"timestamp-ms"`
	Summary        map[string]string `json:"summary"`
	ManifestList   string            `json:"manifest-list"`
	SchemaID       int               `json:"schema-id"`
	FirstRowID     int64             `json:"first-row-id"`
	AddedRows      int64             `json:"added-rows"`
	KeyID          string            `json:"key-id"`
}

// A DataFile is a Parquet file that WriteEncrypted has written.
type DataFile struct {
	File
	Content      *datafile.File
	SplitOffsets []int64
}

// CheckAppend finds what would fail any Append, so that a caller can fail before it writes files.
func (c *Commit) CheckAppend(ctx context.Context) error {
	if _, err := c.Table.KeyLength(); err != nil {
		return err
	}
	_, err := readList(ctx, c.Table)
	return err
}

// Append writes a manifest and a list, and returns the edit that adds files to main as one snapshot.
func (c *Commit) Append(ctx context.Context, layout *datafile.Layout, files []DataFile) (*Edit, error) {
	kept, err := readList(ctx, c.Table)
	if err != nil {
		return nil, err
	}
	s, err := c.newSnapshot()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Table.Source.URI(), err)
	}
	added, err := c.writeManifest(ctx, layout, files, s)
	if err != nil {
		return nil, err
	}
	var rows, size int64
	partitions := map[string]bool{}
	for _, file := range files {
		rows, size = rows+file.Content.Rows, size+file.Key.FileLength
		partitions[layout.PartitionPath(file.Content.Partition)] = true
	}
	s.Summary = map[string]string{
		"operation": "append", "engine-name": "icefs", "changed-partition-count": fmt.Sprint(len(partitions)),
		"manifests-created": "1", "manifests-kept": fmt.Sprint(len(kept)), "manifests-replaced": "0",
	}
	c.count(s, map[string]int64{"data-files": int64(len(files)), "records": rows, "files-size": size})
	return c.addSnapshot(ctx, s, append([]listEntry{added}, kept...))
}

// newSnapshot follows the current one. Each attempt has an id, a sequence number and row ids of its own.
func (c *Commit) newSnapshot() (*snapshot, error) {
	meta := c.Table.Meta
	base, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	s := &snapshot{
		ID: 1 + rand.Int64N(math.MaxInt64), SchemaID: meta.CurrentSchemaID,
		TimestampMS: max(c.options.Now().UnixMilli(), meta.LastUpdatedMS+1), // Java refuses logs that run backwards
	}
	if parent := meta.Current(); parent != nil {
		s.ParentID = &parent.ID
	}
	for key, into := range map[string]*int64{"last-sequence-number": &s.SequenceNumber, "next-row-id": &s.FirstRowID} {
		if !base.Has(key) || !base.Get(key, into) || *into < 0 || *into > math.MaxInt64/2 {
			return nil, fmt.Errorf("it has no valid %s, which format version 3 requires: repair it", key)
		}
	}
	s.SequenceNumber++
	return s, nil
}

// count records in a snapshot's summary what it adds, and the new totals.
func (c *Commit) count(s *snapshot, added map[string]int64) {
	parent := c.Table.Meta.Current()
	for _, name := range []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"} {
		if added[name] > 0 {
			s.Summary["added-"+name] = fmt.Sprint(added[name])
		}
		before := "0"
		if parent != nil {
			before = parent.Summary["total-"+name]
		}
		if total, err := strconv.ParseInt(before, 10, 64); err == nil { // a total that was lost stays unknown
			s.Summary["total-"+name] = fmt.Sprint(total + added[name])
		}
	}
}

// addSnapshot writes a snapshot's list, and seals its key.
func (c *Commit) addSnapshot(ctx context.Context, s *snapshot, manifests []listEntry) (*Edit, error) {
	list, err := c.writeList(ctx, s, manifests)
	if err != nil {
		return nil, err
	}
	ring := c.Table.Ring.WithEntries(c.Table.Meta.Keys) // --history may have added KEKs that the table no longer has
	kek, created, err := ring.KEK(ctx, c.options.MasterKeyID, len(list.Key.Key), c.options.Now())
	if err != nil {
		return nil, err
	}
	listKey, err := ring.Seal(ctx, kek, list.Key)
	s.ManifestList, s.KeyID = list.Location, listKey.KeyID
	edit := &Edit{snapshot: s, chain: []keymeta.Entry{kek, listKey}, AddKeys: []keymeta.Entry{listKey}}
	if created {
		edit.AddKeys = edit.chain
	}
	return edit, err
}
