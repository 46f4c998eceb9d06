package adopt

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/scan"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/internal/write/commit/update"
	"icefs/metaindex"
)

func deletesAmong(files []*liveFile) (deletes []*entries.Delete) {
	for _, f := range files {
		if f.deletes != nil {
			deletes = append(deletes, f.deletes)
		}
	}
	return deletes
}

// checkDeletes refuses a snapshot in which a row that was deleted is back, or whose new vectors Java would refuse.
func (s *step) checkDeletes(ctx context.Context, added, removed []*entries.Delete) error {
	affected, err := s.affectedBy(ctx, added, removed)
	if err != nil || len(affected) == 0 {
		return err
	}
	oldest := slices.MinFunc(affected, bySequence).Sequence
	carried, err := s.readFiles(ctx, s.carriedNear(affected, func(m entries.Manifest) bool { return m.Deletes && m.SequenceNumber >= oldest }))
	if err != nil {
		return err
	}
	now := deletesAmong(slices.Concat(carried.inOrder, s.after.inOrder))
	c := deleteCheck{
		step: s, before: entries.NewDeleteIndex(deletesAmong(slices.Concat(carried.inOrder, s.before.inOrder))), after: entries.NewDeleteIndex(now),
		byTarget: map[string][]*entries.Delete{},
	}
	for _, d := range now {
		c.byTarget[d.Target] = append(c.byTarget[d.Target], d)
	}
	check := func(data *entries.File) (struct{}, error) { return struct{}{}, c.checkFile(ctx, data) }
	return task.Ordered(slices.Values(affected), s.table.Workers(), check, func(_ *entries.File, _ struct{}, err error) error { return err })
}

func bySequence(a, b *entries.File) int { return cmp.Compare(a.Sequence, b.Sequence) }

// carriedNear returns those of the carried manifests that are wanted, and may have the partition of any of some files.
func (s *step) carriedNear(files []*entries.File, isWanted func(entries.Manifest) bool) (near []entries.Manifest) {
	byKey := map[string]model.Partition{}
	for _, f := range files {
		byKey[f.Partition.Key()] = f.Partition
	}
	partitions := slices.Collect(maps.Values(byKey))
	for _, m := range s.carried {
		if isWanted(m) && slices.ContainsFunc(partitions, func(p model.Partition) bool { return scan.MayHave(&m.File, p) }) {
			near = append(near, m)
		}
	}
	return near
}

// affectedBy returns the data files that gain a vector, and those that stay and lose a file of deletes.
func (s *step) affectedBy(ctx context.Context, added, removed []*entries.Delete) ([]*entries.File, error) {
	var carried []string
	for _, d := range slices.Concat(added, removed) {
		if path := s.files.Path(d.Target); d.Target != "" && s.dataFile(path, s.after, s.before) == nil {
			carried = append(carried, path)
		}
	}
	if err := s.findCarried(ctx, carried); err != nil {
		return nil, err
	}
	affected := map[string]*entries.File{}
	for _, d := range added {
		if d.Kind != metaindex.DeletionVector {
			continue
		}
		data := s.dataFile(s.files.Path(d.Target), s.after, s.before)
		if data == nil {
			return nil, errNoTarget(d.Target)
		}
		affected[data.Path] = data
	}
	var broad []*entries.Delete
	for _, d := range removed {
		if d.Target == "" {
			broad = append(broad, d)
		} else if data := s.dataFile(s.files.Path(d.Target), s.after); data != nil {
			affected[data.Path] = data
		}
	}
	if err := s.addCovered(ctx, affected, broad); err != nil {
		return nil, err
	}
	var files []*entries.File
	for _, path := range slices.Sorted(maps.Keys(affected)) {
		files = append(files, affected[path])
	}
	return files, nil
}

// addCovered adds the data files that stay, and that some deletes applied to which name no single one.
func (s *step) addCovered(ctx context.Context, affected map[string]*entries.File, broad []*entries.Delete) error {
	if len(broad) == 0 {
		return nil
	}
	index := entries.NewDeleteIndex(broad)
	note := func(data *entries.File) error {
		if len(s.reader.Covering(data, index)) == 0 {
			return nil
		}
		affected[data.Path] = data
		return s.reader.Memory.Charge(data.Cost())
	}
	for _, f := range s.after.inOrder {
		if f.Kind == metaindex.Data && s.before.byID[f.id()] != nil {
			if err := note(f.File); err != nil {
				return err
			}
		}
	}
	var files []*entries.File
	for _, d := range broad {
		files = append(files, d.File)
	}
	newest := slices.MaxFunc(files, bySequence).Sequence
	older := s.carriedNear(files, func(m entries.Manifest) bool { return !m.Deletes && m.MinSequenceNumber <= newest })
	for data, err := range s.reader.DataFiles(ctx, older, nil) {
		if err != nil {
			return err
		}
		if err := note(data); err != nil {
			return err
		}
	}
	return nil
}

// A deleteCheck has all the deletes that can apply to the affected files, in the parent and in the snapshot.
type deleteCheck struct {
	*step
	before, after *entries.DeleteIndex
	byTarget      map[string][]*entries.Delete
}

func (c deleteCheck) checkFile(ctx context.Context, data *entries.File) error {
	if why := scan.Contradiction(c.byTarget[c.reader.MatchName([]byte(data.Location))], data); why != "" {
		return update.Invalidf("it deletes from %s, %s", data.Path, why)
	}
	now, err := c.reader.DeletesOf(data, c.after)
	if err != nil {
		return update.Invalidf("%s: %v", data.Path, err)
	}
	former, err := c.reader.DeletesOf(data, c.before)
	if err != nil { // the parent has two vectors for it, and the snapshot may be mending that
		former = c.reader.Covering(data, c.before)
	}
	gone := slices.DeleteFunc(former, func(d *entries.Delete) bool {
		return slices.ContainsFunc(now, func(other *entries.Delete) bool { return other.DeleteSet == d.DeleteSet })
	})
	if i := slices.IndexFunc(gone, func(d *entries.Delete) bool { return d.Kind == metaindex.EqualityDeletes }); i >= 0 {
		return update.Invalidf("it drops the equality deletes in %s, which still apply to %s, so deleted rows would come back", gone[i].Path, data.Path)
	}
	deleted, err := c.probe.Positions(ctx, data, now...)
	if err != nil {
		return err
	}
	fresh := deleted.Clone()
	for _, d := range gone {
		positions, err := c.probe.Positions(ctx, data, d)
		if err != nil {
			return err
		}
		if back := roaring64.AndNot(positions, deleted); !back.IsEmpty() {
			return update.Invalidf("it drops or replaces the deletes in %s, so %s of %s would come back: no new deletion vector for that file has them",
				d.Path, text.Count(int64(back.GetCardinality()), "deleted row"), data.Path)
		}
		fresh.AndNot(positions)
	}
	if data.HasRecords && !fresh.IsEmpty() && fresh.Maximum() >= uint64(data.Records) {
		return update.Invalidf("it deletes position %d of %s, which has %s", fresh.Maximum(), data.Path, text.Count(data.Records, "row"))
	}
	return nil
}
