package table

import (
	"context"

	"icefs/internal/base/fault"
	"icefs/metaindex"
)

// Problems returns, by path, why files that the table names cannot be read, as
// far as is known without reading their data.
func (t *Table) Problems(ctx context.Context) (map[string]error, error) {
	problems := map[string]error{}
	err := t.walk(ctx, func(r Record) error {
		switch {
		case r.Location == nil || r.Status == fault.OK:
		case r.Status == fault.Missing && !IsExternal(r.Path):
			problems[r.Path] = errMissing // shared, since a whole table's data can be missing
		default:
			problems[r.Path] = r.Err()
		}
		return nil
	})
	return problems, err
}

// Manifests returns a snapshot's manifests, and its list if it has one. If the
// list's Err is set, the manifests are those before the damage.
func (t *Table) Manifests(ctx context.Context, s Snapshot) (list metaindex.File, manifests []metaindex.File, err error) {
	if s.ManifestList != "" {
		list, manifests, _, err = t.Index.Entries(ctx, t.Path(s.ManifestList))
		return list, manifests, err
	}
	if err := s.Err(); err != nil {
		return list, nil, err
	}
	for _, location := range s.Manifests { // format version 1 can name them in metadata.json
		manifest, err := t.Lookup(ctx, t.Path(location))
		if err != nil {
			return list, nil, err
		}
		manifests = append(manifests, manifest)
	}
	return list, manifests, nil
}

// A Tally counts the files of a snapshot that a test picks out.
type Tally struct {
	// Count is the number of entries that name such a file, and First the first of them.
	Count int
	First string
	// Whole says that the snapshot's list and all its manifests could be read.
	Whole bool
}

func (t *Tally) add(other Tally) {
	if t.Count == 0 {
		t.First = other.First
	}
	t.Count, t.Whole = t.Count+other.Count, t.Whole && other.Whole
}

// Tally counts, for each snapshot by id, its list, manifests and live files
// whose paths match. It looks at each manifest once.
func (t *Table) Tally(ctx context.Context, matches func(path string) bool) (map[int64]Tally, error) {
	count := func(parent metaindex.File, err error, files []metaindex.File) Tally {
		tally := Tally{Whole: err == nil && parent.Err == nil}
		for _, file := range append([]metaindex.File{parent}, files...) {
			if file.Path != "" && matches(file.Path) {
				tally.add(Tally{1, file.Path, true})
			}
		}
		return tally
	}
	bySnapshot, byManifest := map[int64]Tally{}, map[string]Tally{}
	for _, snapshot := range t.Snapshots {
		list, manifests, err := t.Manifests(ctx, snapshot)
		total := count(list, err, nil)
		for _, manifest := range manifests {
			tally, known := byManifest[manifest.Path]
			if !known {
				parent, live, _, err := t.Index.Entries(ctx, manifest.Path)
				tally = count(parent, err, live)
				byManifest[manifest.Path] = tally
			}
			total.add(tally)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		bySnapshot[snapshot.ID] = total
	}
	return bySnapshot, nil
}

// NewestWhole returns the newest retained snapshot that has none of the
// problems, preferring the current one's ancestors to other branches.
func (t *Table) NewestWhole(broken map[int64]Tally) (Snapshot, bool) {
	uncommitted := t.Uncommitted()
	whole := func(s Snapshot) bool { return broken[s.ID].Count == 0 && broken[s.ID].Whole && !uncommitted[s.ID] }
	byID := map[int64]Snapshot{}
	for _, s := range t.Snapshots {
		byID[s.ID] = s
	}
	for id := t.Meta.CurrentSnapshotID; ; {
		s, found := byID[id]
		if found && whole(s) {
			return s, true
		}
		if !found || s.ParentID == nil {
			break
		}
		delete(byID, id) // parents could form a circle
		id = *s.ParentID
	}
	for _, s := range t.Snapshots {
		if whole(s) {
			return s, true
		}
	}
	return Snapshot{}, false
}

// IsPlaintext reports whether none of the table's files is encrypted, whatever
// its properties say. The index must be complete.
func (t *Table) IsPlaintext() bool {
	marked := t.Meta.Encrypted()
	if marked && (len(t.Meta.Snapshots) == 0 || t.Snapshot != "") {
		return false
	}
	for file := range t.Index.Files("") {
		if file.Needed && (file.HasKey() || file.Err != nil && (marked || fault.Of(file.Err) == fault.NoKey)) {
			return false
		}
	}
	return true
}
