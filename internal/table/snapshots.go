package table

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// A Snapshot is a retained snapshot, or an expired one that an older metadata file has.
type Snapshot struct {
	tablemeta.Snapshot
	Expired bool
	// MetadataName is the newest metadata file that has it, in the Source's store.
	MetadataName string
}

// Time returns when the snapshot was committed, within the years that JSON can spell.
func (s Snapshot) Time() time.Time {
	const endOfYear9999 = 253402300799999
	return time.UnixMilli(min(max(s.TimestampMS, 0), endOfYear9999)).UTC()
}

func (t *Table) addSnapshots(meta *tablemeta.Metadata, name string) {
	for _, snapshot := range meta.Snapshots {
		t.Snapshots = append(t.Snapshots, Snapshot{snapshot, meta != t.Meta, name})
	}
}

// orderSnapshots sorts them as the Snapshots field says, and applies Options.Snapshot.
func (t *Table) orderSnapshots() error {
	rank := func(s Snapshot) int {
		switch {
		case s.Expired:
			return 2
		case s.ID == t.Meta.CurrentSnapshotID:
			return 0
		}
		return 1
	}
	slices.Reverse(t.Snapshots) // version 1 has no sequence numbers, and commits can share a millisecond
	slices.SortStableFunc(t.Snapshots, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.SequenceNumber, a.SequenceNumber), cmp.Compare(b.TimestampMS, a.TimestampMS))
	})
	if t.Snapshot == "" {
		return nil
	}
	candidates := tablemeta.Metadata{Refs: t.Meta.Refs} // with the expired snapshots, if there are any
	for _, snapshot := range t.Snapshots {
		candidates.Snapshots = append(candidates.Snapshots, snapshot.Snapshot)
	}
	chosen, err := candidates.Snapshot(t.Snapshot)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(t.Snapshots, func(s Snapshot) bool { return s.ID == chosen.ID })
	t.Snapshots = []Snapshot{t.Snapshots[at]}
	return chosen.Err()
}

func (t *Table) roots(statistics []tablemeta.Statistics) (roots []metaindex.File) {
	needed := map[int64]bool{}
	for _, s := range t.Snapshots {
		needed[s.ID] = !s.Expired || t.Snapshot != ""
		if s.ManifestList != "" {
			roots = append(roots, metaindex.File{Location: s.ManifestList, Kind: metaindex.ManifestList, KeyRef: s.Key, Needed: needed[s.ID]})
			continue
		}
		for _, manifest := range s.Manifests {
			roots = append(roots, metaindex.File{Location: manifest, Kind: metaindex.Manifest, Needed: needed[s.ID]})
		}
	}
	for _, s := range statistics {
		if t.Snapshot == "" || needed[s.SnapshotID] {
			roots = append(roots, metaindex.File{
				Location: s.Path, Kind: metaindex.Statistics, Size: s.Size, KeyRef: s.Key,
				IsParquet: strings.HasSuffix(s.Path, ".parquet"), Needed: needed[s.SnapshotID],
			})
		}
	}
	return roots
}
