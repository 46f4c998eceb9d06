package explain

import (
	"cmp"
	"context"
	"slices"

	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
	"icefs/metaindex"
)

// addHistory notes the snapshots that add and remove a file, by comparing each with its parent.
func (r *Report) addHistory(ctx context.Context, t *table.Table, file metaindex.File) error {
	switch {
	case file.Kind == metaindex.Metadata:
		r.note("Metadata files are not encrypted, and only a catalog can vouch for one.")
		return nil
	case verify.IsWritten(file):
		r.note("It was written through a mount, and is part of no snapshot.")
		return nil
	case file.Location == "":
		r.note("No snapshot that can be read names it.")
		return nil
	case file.Kind == metaindex.Statistics:
		for _, statistics := range t.Meta().Statistics {
			if t.Files().Path(statistics.Path) == file.Path {
				r.note("It holds statistics of snapshot %d.", statistics.SnapshotID)
			}
		}
		return nil
	}
	holds, err := survey.Count(ctx, t, func(path string) bool { return path == file.Path })
	if err != nil {
		return err
	}
	snapshots := slices.Clone(t.History().Snapshots())
	slices.SortStableFunc(snapshots, func(a, b table.Snapshot) int {
		return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMS, b.TimestampMS))
	})
	var holders []table.Snapshot
	uncommitted := t.History().Uncommitted()
	for _, s := range snapshots {
		here, parent := holds[s.ID], survey.Tally{Whole: true}
		if s.ParentID != nil {
			parent = holds[*s.ParentID] // not Whole if it has expired
		}
		switch {
		case uncommitted[s.ID]:
			if here.Count > 0 && parent.Count == 0 {
				r.note("Named by %s in %s, a commit that failed or came later.", s, s.MetadataName)
			}
		case here.Count > 0 && parent.Count == 0 && (parent.Whole || file.Kind == metaindex.ManifestList):
			r.note("Added by %s.", s)
		case here.Count > 0 && parent.Count == 0:
			r.note("First seen in %s, whose parent has expired or cannot be read.", s)
		case file.Kind == metaindex.ManifestList:
		case here.Count == 0 && (here.Whole && parent.Count > 0 || !parent.Whole && marksDeleted(ctx, t, s, file.Path)):
			r.note("Removed by %s.", s)
		}
		if here.Count > 0 {
			holders = append(holders, s)
		}
	}
	for _, doubt := range survey.DoubtsOf(ctx, t, holders...) {
		r.note("It lies under the doubt %v.", doubt)
	}
	current := "but not in the current one"
	if tally, found := holds[t.Meta().CurrentSnapshotID]; tally.Count > 0 {
		current = "including the current one"
	} else if found && !tally.Whole && file.Kind != metaindex.ManifestList {
		current = "and may be in the current one, which cannot be read whole"
	}
	if len(holders) == 0 {
		r.note("No snapshot that can be read still needs it.")
	} else {
		r.note("It is in %d of %s, %s.", len(holders), text.Count(len(snapshots), "snapshot"), current)
	}
	return nil
}

// marksDeleted looks for a DELETED entry, which is all that shows a removal once the parent has expired.
func marksDeleted(ctx context.Context, t *table.Table, s table.Snapshot, path string) (found bool) {
	_ = t.Walk(ctx, s, nil, func(l table.Listing) {
		found = found || slices.ContainsFunc(l.Deleted, func(f metaindex.File) bool { return f.Path == path })
	})
	return found
}
