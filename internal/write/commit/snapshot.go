package commit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

const mainBranch = "main"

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

// A change is one attempt's snapshot, with its files written, and the metadata that it builds on.
type change struct {
	base     *tablemeta.Object
	snapshot *snapshot
	kek      keymeta.Entry
	listKey  keymeta.Entry
	// newKeys are the list's key, after the KEK if that is new.
	newKeys []keymeta.Entry
	// main is the branch as it will be, with its retention settings.
	main map[string]json.RawMessage
}

func (a *appender) prepare(ctx context.Context, attempt int) (*change, error) {
	t := a.table
	kept, err := readList(ctx, t)
	if err != nil {
		return nil, err
	}
	c, err := a.newChange(len(kept))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Source.URI(), err)
	}
	added, err := a.writeManifest(ctx, attempt, c.snapshot)
	if err != nil {
		return nil, err
	}
	list, err := a.writeList(ctx, attempt, c.snapshot, append([]listEntry{added}, kept...))
	if err != nil {
		return nil, err
	}
	ring := t.Ring.WithEntries(t.Meta.Keys) // --history may have added KEKs that the table no longer has
	var created bool
	if c.kek, created, err = ring.KEK(ctx, a.MasterKeyID, a.keyLength, a.now()); err != nil {
		return nil, err
	} else if created {
		c.newKeys = append(c.newKeys, c.kek)
	}
	c.listKey, err = ring.Seal(ctx, c.kek, list.key)
	c.newKeys = append(c.newKeys, c.listKey)
	c.snapshot.ManifestList, c.snapshot.KeyID = list.location, c.listKey.KeyID
	return c, err
}

func (a *appender) newChange(keptManifests int) (*change, error) {
	meta := a.table.Meta
	base, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	s := &snapshot{
		ID: 1 + rand.Int64N(math.MaxInt64), SchemaID: a.layout.SchemaID, Summary: a.summary(keptManifests),
		TimestampMS: max(a.now().UnixMilli(), meta.LastUpdatedMS+1), // Java refuses logs that run backwards
	}
	if parent := meta.Current(); parent != nil {
		s.ParentID = &parent.ID
	}
	for key, into := range map[string]*int64{"last-sequence-number": &s.SequenceNumber, "next-row-id": &s.FirstRowID} {
		*into = -1
		if _, err := base.Get(key, into); err != nil || *into < 0 || *into > math.MaxInt64/2 {
			return nil, fmt.Errorf("it has no valid %s, which format version 3 requires: repair it", key)
		}
	}
	s.SequenceNumber++
	var refs map[string]map[string]json.RawMessage
	if _, err := base.Get("refs", &refs); err != nil {
		return nil, err
	}
	main := refs[mainBranch]
	if main == nil {
		main = map[string]json.RawMessage{}
	}
	main["snapshot-id"], main["type"] = marshal(s.ID), marshal("branch")
	return &change{base: base, snapshot: s, main: main}, nil
}

func (a *appender) summary(keptManifests int) map[string]string {
	var rows, size int64
	partitions := map[string]bool{}
	for _, in := range a.inputs {
		rows, size = rows+in.Rows, size+in.stored.key.FileLength
		partitions[a.layout.PartitionPath(in.Partition)] = true
	}
	summary := map[string]string{
		"operation": "append", "engine-name": "icefs", "changed-partition-count": fmt.Sprint(len(partitions)),
		"manifests-created": "1", "manifests-kept": fmt.Sprint(keptManifests), "manifests-replaced": "0",
	}
	parent := a.table.Meta.Current()
	for name, added := range map[string]int64{
		"data-files": int64(len(a.inputs)), "records": rows, "files-size": size, "delete-files": 0, "position-deletes": 0, "equality-deletes": 0,
	} {
		if added > 0 {
			summary["added-"+name] = fmt.Sprint(added)
		}
		before := "0"
		if parent != nil {
			before = parent.Summary["total-"+name]
		}
		if total, err := strconv.ParseInt(before, 10, 64); err == nil { // a total that was lost stays unknown
			summary["total-"+name] = fmt.Sprint(total + added)
		}
	}
	return summary
}

// apply returns the next metadata.json. previous is where the table records the one that it builds on.
func (c *change) apply(meta *tablemeta.Metadata, previous string) ([]byte, error) {
	s, document := c.snapshot, c.base
	extend := func(key string, limit int, added ...any) error {
		var items []json.RawMessage
		if _, err := document.Get(key, &items); err != nil {
			return err
		}
		for _, item := range added {
			items = append(items, marshal(item))
		}
		return document.Set(key, items[max(len(items)-limit, 0):])
	}
	logLimit, err := strconv.Atoi(meta.Properties["write.metadata.previous-versions-max"])
	if err != nil {
		logLimit = 100
	}
	var keys []any
	for _, key := range c.newKeys {
		keys = append(keys, key)
	}
	var refs *tablemeta.Object
	if _, err := document.Get("refs", &refs); err != nil {
		return nil, err
	}
	refs = cmp.Or(refs, new(tablemeta.Object))
	err = cmp.Or(
		document.Set("last-sequence-number", s.SequenceNumber),
		document.Set("last-updated-ms", s.TimestampMS),
		document.Set("current-snapshot-id", s.ID),
		document.Set("next-row-id", s.FirstRowID+s.AddedRows),
		refs.Set(mainBranch, c.main),
		document.Set("refs", refs),
		extend("encryption-keys", math.MaxInt, keys...),
		extend("snapshots", math.MaxInt, s),
		extend("snapshot-log", math.MaxInt, object{"timestamp-ms": s.TimestampMS, "snapshot-id": s.ID}),
		extend("metadata-log", max(logLimit, 1), object{"timestamp-ms": meta.LastUpdatedMS, "metadata-file": previous}),
	)
	if err != nil {
		return nil, err
	}
	return document.MarshalJSON()
}
