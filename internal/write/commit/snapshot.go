package commit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

type snapshot struct {
	SequenceNumber int64             `json:"sequence-number"`
	ID             int64             `json:"snapshot-id"`
	ParentID       *int64            `json:"parent-snapshot-id,omitempty"`
	TimestampMS    int64             `json:"timestamp-ms"`
	Summary        *tablemeta.Object `json:"summary"`
	ManifestList   string            `json:"manifest-list"`
	SchemaID       int               `json:"schema-id"`
	FirstRowID     int64             `json:"first-row-id"`
	AddedRows      int64             `json:"added-rows"`
	KeyID          string            `json:"key-id"`
}

// newSnapshot follows the current one. Each attempt has an id, a sequence number and row ids of its own.
func (c *Commit) newSnapshot(operation string) (*snapshot, error) {
	meta := c.Table.Meta()
	base, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	s := &snapshot{
		ID: 1 + rand.Int64N(math.MaxInt64), SchemaID: meta.CurrentSchemaID, Summary: new(tablemeta.Object),
		TimestampMS: c.nowMS(),
	}
	if parent := meta.Current(); parent != nil {
		s.ParentID = &parent.ID
	}
	for key, into := range map[string]*int64{"last-sequence-number": &s.SequenceNumber, "next-row-id": &s.FirstRowID} {
		if !base.Has(key) || !base.Get(key, into) || *into < 0 || *into > math.MaxInt64/2 {
			return nil, fmt.Errorf("%s has no valid %s, which format version 3 requires: restore it", c.Table.Source().URI(), key)
		}
	}
	s.SequenceNumber++
	s.note("operation", operation) // first, as Java has it
	s.note("engine-name", "icefs")
	return s, nil
}

func (s *snapshot) note(name string, value any) { s.Summary.Set(name, fmt.Sprint(value)) }

func (s *snapshot) noteManifests(created, kept, replaced int) {
	s.note("manifests-created", created)
	s.note("manifests-kept", kept)
	s.note("manifests-replaced", replaced)
}

// removedNames are what summaries call the removals from each total.
var removedNames = map[string]string{"data-files": "deleted-data-files", "records": "deleted-records"}

// noteTotals records what the snapshot adds or removes, and the new totals.
func (s *snapshot) noteTotals(parent *tablemeta.Snapshot, change map[string]int64) {
	for _, name := range []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"} {
		if change[name] > 0 {
			s.note("added-"+name, change[name])
		} else if change[name] < 0 {
			s.note(cmp.Or(removedNames[name], "removed-"+name), -change[name])
		}
		before := "0"
		if parent != nil {
			before = parent.Summary["total-"+name]
		}
		if total, err := strconv.ParseInt(before, 10, 64); err == nil && total+change[name] >= 0 { // a total that was lost stays unknown
			s.note("total-"+name, total+change[name])
		}
	}
}

// addSnapshot writes a snapshot's list, and seals its key under a KEK of t.
func (c *Commit) addSnapshot(ctx context.Context, t *table.Table, s *snapshot, manifests []manifest.File) (*Edit, error) {
	list, err := c.writeList(ctx, s, manifests)
	if err != nil {
		return nil, err
	}
	ring := t.Keys().Ring().WithEntries(t.Meta().Keys) // --history may have added KEKs that the table no longer has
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
