package table

import (
	"context"
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/metaindex"
)

// Problems returns, by path, why files that the table names cannot be read, as
// far as is known without reading their data.
func (t *Table) Problems(ctx context.Context) (map[string]error, error) {
	problems := map[string]error{}
	err := t.files.walk(ctx, func(r Record) error {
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
	bySnapshot, byManifest := map[int64]Tally{}, map[string]Tally{}
	for _, snapshot := range t.history.snapshots {
		total := Tally{Whole: true}
		addKnown := func(manifest metaindex.File) bool {
			tally, known := byManifest[manifest.Path]
			if known {
				total.add(tally)
			}
			return known
		}
		err := t.Walk(ctx, snapshot, addKnown, func(l Listing) {
			tally := Tally{Whole: l.Err == nil}
			count := func(file metaindex.File) {
				if matches(file.Path) {
					tally.add(Tally{1, file.Path, true})
				}
			}
			count(l.File)
			if l.Kind == metaindex.Manifest {
				for _, file := range l.Live {
					count(file)
				}
				byManifest[l.Path] = tally
			}
			total.add(tally)
		})
		total.Whole = total.Whole && err == nil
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
	uncommitted := t.history.Uncommitted()
	whole := func(s Snapshot) bool { return broken[s.ID].Count == 0 && broken[s.ID].Whole && !uncommitted[s.ID] }
	for s := range t.history.Ancestors(t.meta.CurrentSnapshotID) {
		if whole(s) {
			return s, true
		}
	}
	for _, s := range t.history.snapshots {
		if whole(s) {
			return s, true
		}
	}
	return Snapshot{}, false
}

// IsPlaintext reports whether none of the table's files is encrypted, whatever
// its properties say. The index must be complete.
func (t *Table) IsPlaintext() bool {
	marked := t.meta.Encrypted()
	if marked && (len(t.meta.Snapshots) == 0 || t.options.Snapshot != "") {
		return false
	}
	for file := range t.files.index.Files("") {
		if file.Needed && (file.HasKey() || file.Err != nil && (marked || fault.Of(file.Err) == fault.NoKey)) {
			return false
		}
	}
	return true
}

// WarnOfOriginals tells when a copy of a table is not all that is read: a keyed
// file outside the table's folder is read where it is recorded. The index must be complete.
func (t *Table) WarnOfOriginals(ctx context.Context) {
	if t.meta.Location == "" || t.files.CheckFolder() != nil || store.Absolute(t.meta.Location) == store.Absolute(t.folder.URI("")) {
		return
	}
	count, common := 0, ""
	for file := range t.files.index.Files(store.ExternalDir + "/") {
		location := store.Canonical(file.Location)
		if _, _, mapped := store.Apply(t.options.Mappings, location); mapped || !file.Needed {
			continue
		}
		if _, _, err := t.files.Locate(ctx, file); err != nil {
			continue // it has a status that says so
		}
		if count++; count == 1 {
			common, _ = store.Split(location)
		}
		for common != "" {
			if _, inside := store.Within(common, location); inside {
				break
			}
			common, _ = store.Split(common)
		}
	}
	if count > 0 {
		t.options.Log.Warn(fmt.Sprintf("%s is a copy, but the table keeps %s outside its folder, and icefs reads the originals under %s/: "+
			"to read copies of them, add --map %s", t.folder.URI(""), text.Count(count, "file"), common, text.Shell(common+"/=FOLDER")))
	}
}
