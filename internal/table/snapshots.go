package table

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// A Snapshot is a retained snapshot, or an expired one that an older metadata file has.
type Snapshot struct {
	tablemeta.Snapshot
	Expired bool
	// MetadataName is the newest metadata file that has it, in the Source's store.
	MetadataName string
}

// Time returns when the snapshot was committed.
func (s Snapshot) Time() time.Time { return TimeOf(s.TimestampMS) }

// TimeOf converts milliseconds from a metadata file, within the years that JSON can spell.
func TimeOf(ms int64) time.Time {
	const endOfYear9999 = 253402300799999
	return time.UnixMilli(min(max(ms, 0), endOfYear9999)).UTC()
}

// TimeLayout formats a commit's time so that --as-of takes it back: exactly, with its zone, and as one word.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// String names the snapshot in a sentence.
func (s Snapshot) String() string {
	return fmt.Sprintf("snapshot %d (%s, %s)", s.ID, cmp.Or(s.Summary["operation"], "no operation"), s.Time().Format(TimeLayout))
}

// A History is a table's snapshots: the retained ones, and under Options.History those of its other metadata files.
type History struct {
	*version
	snapshots []Snapshot
	// byID has every snapshot, also when the table is limited to one.
	byID map[int64]Snapshot
	// gaps says what could not be read.
	gaps []error
}

// Snapshots returns the current one, then the other retained ones, then the expired ones; each group newest first.
// A table that is limited to one snapshot has only that. The slice must not be changed.
func (h *History) Snapshots() []Snapshot { return h.snapshots }

// read finds the snapshots, and returns the keys and statistics of the metadata files that have them.
func (h *History) read(ctx context.Context) ([]keymeta.Entry, []tablemeta.Statistics, error) {
	keys, statistics := h.meta.Keys, h.meta.Statistics
	h.addSnapshots(h.meta, h.source.Name)
	if h.options.History {
		keys, statistics = h.readHistory(ctx)
	}
	h.orderSnapshots()
	return keys, statistics, h.keepSelected(ctx)
}

func (h *History) addSnapshots(meta *tablemeta.Metadata, name string) {
	for _, snapshot := range meta.Snapshots {
		h.snapshots = append(h.snapshots, Snapshot{snapshot, meta != h.meta, name})
	}
}

// orderSnapshots sorts them as Snapshots says.
func (h *History) orderSnapshots() {
	rank := func(s Snapshot) int {
		switch {
		case s.Expired:
			return 2
		case s.ID == h.meta.CurrentSnapshotID:
			return 0
		}
		return 1
	}
	slices.Reverse(h.snapshots) // version 1 has no sequence numbers, and commits can share a millisecond
	slices.SortStableFunc(h.snapshots, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), newerFirst(a, b))
	})
	h.byID = make(map[int64]Snapshot, len(h.snapshots))
	for _, s := range slices.Backward(h.snapshots) {
		h.byID[s.ID] = s
	}
}

func newerFirst(a, b Snapshot) int {
	return cmp.Or(cmp.Compare(b.SequenceNumber, a.SequenceNumber), cmp.Compare(b.TimestampMS, a.TimestampMS))
}

// keepSelected applies Options.Snapshot, Options.AsOf and Options.Newest.
func (h *History) keepSelected(ctx context.Context) error {
	if h.options.AsOf != nil {
		chosen, err := h.ResolveTime(ctx, *h.options.AsOf)
		if err != nil {
			return err
		}
		h.options.Snapshot = fmt.Sprint(chosen.ID)
	}
	if count := h.options.Newest; count > 0 && count < len(h.snapshots) {
		older := map[int64]bool{}
		for _, s := range slices.SortedStableFunc(slices.Values(h.snapshots), newerFirst)[count:] {
			older[s.ID] = true
		}
		h.snapshots = slices.DeleteFunc(h.snapshots, func(s Snapshot) bool { return older[s.ID] })
	} else {
		h.options.Newest = 0
	}
	if h.options.Snapshot == "" {
		return nil
	}
	chosen, err := h.Selected()
	if _, isRef := h.meta.Refs[h.options.Snapshot]; err == nil && chosen.OwnSchema && !isRef {
		h.options.Snapshot = fmt.Sprint(chosen.ID) // later commits must not change what a short name means
	}
	h.snapshots = []Snapshot{chosen.Snapshot}
	return err
}

// Ancestors yields a snapshot, then its parent, and so on while the table has them.
func (h *History) Ancestors(id int64) iter.Seq[Snapshot] {
	return func(yield func(Snapshot) bool) {
		seen := map[int64]bool{} // parents could form a circle
		for next := &id; next != nil && !seen[*next]; {
			s, found := h.byID[*next]
			if !found || !yield(s) {
				return
			}
			seen[s.ID], next = true, s.ParentID
		}
	}
}

// List returns a snapshot's manifest list, ready to be opened. It reads nothing.
func (t *Table) List(s Snapshot) metaindex.File {
	list, found, _ := t.files.index.Lookup(task.NoWait, t.files.Path(s.ManifestList)) // History may have found its key
	if !found {                                                                       // the table is limited to another snapshot
		return metaindex.File{Path: t.files.Path(s.ManifestList), Location: s.ManifestList, Kind: metaindex.ManifestList, Format: metaindex.Avro, KeyRef: s.Key}
	}
	return list
}

// Manifests returns a snapshot's manifests, and its list if it has one. If the
// list's Err is set, the manifests are those before the damage.
func (t *Table) Manifests(ctx context.Context, s Snapshot) (list metaindex.File, manifests []metaindex.File, err error) {
	if s.ManifestList != "" {
		list, manifests, _, err = t.files.index.Entries(ctx, t.files.Path(s.ManifestList))
		return list, manifests, err
	}
	for _, location := range s.Manifests { // format version 1 can name them in metadata.json
		manifest, err := t.files.Lookup(ctx, t.files.Path(location))
		if err != nil {
			return list, nil, err
		}
		manifests = append(manifests, manifest)
	}
	return list, manifests, s.Err()
}

// A Listing is a manifest list or a manifest, with the files that it names. If
// its Err is set, they are those before the damage.
type Listing struct {
	metaindex.File
	Live, Deleted []metaindex.File
}

// Walk visits a snapshot's list, if it has one, and then each of its manifests in order,
// except those that skip picks. skip may be nil. Damage is reported in each Listing's Err.
func (t *Table) Walk(ctx context.Context, s Snapshot, skip func(manifest metaindex.File) bool, visit func(Listing)) error {
	list, manifests, err := t.Manifests(ctx, s)
	if err != nil {
		return err
	}
	if list.Path != "" {
		visit(Listing{File: list, Live: manifests})
	}
	for _, manifest := range manifests {
		if skip != nil && skip(manifest) {
			continue
		}
		read, live, deleted, err := t.files.index.Entries(ctx, manifest.Path)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil { // the table also names it as another kind of file
			read = manifest
			read.Err = err
		}
		read.Kind = metaindex.Manifest // even if a forged list names another list
		visit(Listing{read, live, deleted})
	}
	return nil
}

func (t *Table) roots(statistics []tablemeta.Statistics) (roots []metaindex.File) {
	needed := map[int64]bool{}
	for _, s := range t.history.snapshots {
		needed[s.ID] = !s.Expired || t.options.Snapshot != ""
		if s.ManifestList != "" {
			roots = append(roots, metaindex.File{Location: s.ManifestList, Kind: metaindex.ManifestList, KeyRef: s.Key, Needed: needed[s.ID]})
			continue
		}
		for _, manifest := range s.Manifests {
			roots = append(roots, metaindex.File{Location: manifest, Kind: metaindex.Manifest, Needed: needed[s.ID]})
		}
	}
	for _, s := range statistics {
		if !t.options.IsLimited() || needed[s.SnapshotID] {
			roots = append(roots, metaindex.File{
				Location: s.Path, Kind: metaindex.Statistics, Size: s.Size, KeyRef: s.Key,
				IsParquet: strings.HasSuffix(s.Path, ".parquet"), Needed: needed[s.SnapshotID],
			})
		}
	}
	return roots
}
