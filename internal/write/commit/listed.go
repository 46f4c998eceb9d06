package commit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table/entries"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

// ManifestsOf returns the manifests of one of the table's snapshots, for a caller that builds on it.
func (c *Commit) ManifestsOf(ctx context.Context, parentID int64) ([]entries.Manifest, error) {
	if err := c.CheckSnapshot(ctx, parentID); err != nil {
		return nil, err
	}
	return manifestsOf(ctx, c.Table, &parentID)
}

// CheckSnapshot refuses to build on, or to move a ref to, a snapshot that is in doubt.
func (c *Commit) CheckSnapshot(ctx context.Context, id int64) error {
	if id == c.Table.Meta().CurrentSnapshotID { // Publish has checked that one
		return nil
	}
	return c.checkDoubtsOn(ctx, id, false)
}

// StoreManifest writes a manifest under a new name, and gives file its location, length and key. It may be called concurrently.
// The write goes on beside that of the list, which waits for it.
func (c *Commit) StoreManifest(ctx context.Context, file manifest.File, data []byte) (manifest.File, error) {
	length, err := c.Table.Keys().Length()
	if err != nil {
		return file, err
	}
	var encrypted bytes.Buffer
	key, err := WriteUnderNewKey(&encrypted, length, AsStream(func(dst io.Writer) error {
		_, err := dst.Write(data)
		return err
	}))
	if err != nil {
		return file, err
	}
	location := c.metadataLocation(fmt.Sprintf("%s-m%d.avro", c.ID, c.newFiles.nextManifest()))
	s, name, err := c.locateNew(ctx, location)
	if err != nil {
		return file, err
	}
	c.newFiles.start(func() error { return store.WriteFile(ctx, s, name, store.CreateOptions{}, encrypted.Bytes()) })
	file.Location, file.Length, file.KeyMetadata = []byte(location), key.FileLength, key.Marshal()
	return file, nil
}

// AddListed is AddSnapshot for a caller that has the manifests, and moves the refs itself.
// It gives row ids, from the snapshot's first on, to the manifests that lack them, and sets s.AddedRows.
func (c *Commit) AddListed(ctx context.Context, tx *update.Transaction, s *update.Snapshot, manifests []manifest.File) error {
	listKey, err := c.writeList(ctx, s, manifests)
	if err != nil {
		return err
	}
	keys := slices.Clip(c.Table.Meta().Keys)
	for _, added := range update.All[update.AddKey](tx) {
		keys = append(keys, added.Key)
	}
	s.KeyID, err = c.sealKey(ctx, keys, tx, listKey)
	tx.Add(update.AddSnapshot{Snapshot: *s})
	return err
}

// writeList completes a snapshot but for its key-id, and returns its list's key.
func (c *Commit) writeList(ctx context.Context, s *update.Snapshot, manifests []manifest.File) (keymeta.Metadata, error) {
	s.AddedRows = new(manifest.AssignRowIDs(manifests, *s.FirstRowID))
	parent := "null"
	if s.ParentID != nil {
		parent = fmt.Sprint(*s.ParentID)
	}
	header := manifest.Header("snapshot-id", s.ID, "parent-snapshot-id", parent,
		"sequence-number", s.SequenceNumber, "first-row-id", *s.FirstRowID, "format-version", 3)
	s.ManifestList = c.metadataLocation(fmt.Sprintf("snap-%d-%d-%s.avro", s.ID, c.attempt, c.ID))
	list, err := c.WriteEncrypted(ctx, s.ManifestList, AsStream(func(dst io.Writer) error { return manifest.WriteList(dst, header, manifests) }))
	return list.Key, cmp.Or(c.newFiles.wait(), err)
}
