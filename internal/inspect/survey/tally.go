package survey

import (
	"context"

	"icefs/internal/table"
	"icefs/metaindex"
)

// A Tally counts the files of a snapshot that a test picks out.
type Tally struct {
	// Count is the number of entries that name such a file, and First the first of them.
	Count int
	First string
	// Whole says that the snapshot's list and all its manifests could be read.
	Whole bool
}

// IsClear reports whether the snapshot surely has no such file.
func (t Tally) IsClear() bool { return t.Count == 0 && t.Whole }

func (t *Tally) add(other Tally) {
	if t.Count == 0 {
		t.First = other.First
	}
	t.Count += other.Count
	t.Whole = t.Whole && other.Whole
}

// Count tallies, for each snapshot by id, its list, manifests and live files
// whose paths match. It looks at each manifest once.
func Count(ctx context.Context, t *table.Table, matches func(path string) bool) (map[int64]Tally, error) {
	bySnapshot, byManifest := map[int64]Tally{}, map[string]Tally{}
	for _, snapshot := range t.History().Snapshots() {
		total := Tally{Whole: true}
		addKnown := func(manifest metaindex.File) bool {
			tally, known := byManifest[manifest.Path]
			if known {
				total.add(tally)
			}
			return known
		}
		err := t.Walk(ctx, snapshot, addKnown, func(l table.Listing) {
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
func NewestWhole(t *table.Table, broken map[int64]Tally) (table.Snapshot, bool) {
	uncommitted := t.History().Uncommitted()
	whole := func(s table.Snapshot) bool { return broken[s.ID].IsClear() && !uncommitted[s.ID] }
	for s := range t.History().Ancestors(t.Meta().CurrentSnapshotID) {
		if whole(s) {
			return s, true
		}
	}
	for _, s := range t.History().Snapshots() {
		if whole(s) {
			return s, true
		}
	}
	return table.Snapshot{}, false
}
