package adopt

import (
	"context"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/write/commit/update"
	"icefs/metaindex"
)

// check compares the snapshot, as the table is about to have it, with its parent.
func (s *step) check(ctx context.Context) error {
	for _, f := range s.after.inOrder {
		if err := s.checkEntry(f); err != nil {
			return err
		}
	}
	added := s.after.without(s.before)
	if err := s.checkAddedOnce(ctx, added); err != nil {
		return err
	}
	if err := s.checkColumns(ctx, added); err != nil {
		return err
	}
	return s.checkDeletes(ctx, deletesAmong(added), deletesAmong(s.before.without(s.after)))
}

// checkEntry refuses any change to a file that stays which would change the deletes that apply.
func (s *step) checkEntry(f *liveFile) error {
	switch old := s.before.byID[f.id()]; {
	case s.after.byID[f.id()] != f:
		return errTwice(f.Path)
	case f.Sequence < 0 || f.Sequence > s.snapshot.SequenceNumber:
		return update.Invalidf("%s has the sequence number %d, and its snapshot has %d", f.Path, f.Sequence, s.snapshot.SequenceNumber)
	case old == nil && len(f.Partition.Unknown) > 0:
		return update.Invalidf("the entry of %s lacks a field of partition spec %d", f.Path, f.specID)
	case old == nil:
		return nil
	case f.Sequence != old.Sequence:
		return update.Invalidf("it changes the sequence number of %s from %d to %d, and with it which rows are deleted", f.Path, old.Sequence, f.Sequence)
	case f.specID != old.specID || f.Partition.Key() != old.Partition.Key():
		return update.Invalidf("it moves %s to another partition, which would change which rows are found and deleted", f.Path)
	case f.Kind != old.Kind || f.Format != old.Format || f.Records != old.Records || f.deletes != nil && !slices.Equal(f.deletes.EqualityIDs, old.deletes.EqualityIDs):
		return update.Invalidf("it changes what the table records of the content of %s", f.Path)
	}
	return nil
}

func (s *step) checkAddedOnce(ctx context.Context, added []*liveFile) error {
	var paths []string
	for _, f := range added {
		switch {
		case s.firstSeen[f.Path]:
		case f.Kind != metaindex.Data:
			return update.Invalidf("two of its snapshots add the deletes in %s", f.Path)
		default:
			paths = append(paths, f.Path)
		}
	}
	if err := s.findCarried(ctx, paths); err != nil {
		return err
	}
	for _, path := range paths {
		if s.inCarried[path] != nil {
			return errTwice(path)
		}
	}
	return nil
}

// checkColumns opens each new file by its new entry, and reads its footer.
func (s *step) checkColumns(ctx context.Context, added []*liveFile) error {
	schema, err := s.model.Current()
	if err != nil {
		return err
	}
	fit := func(f *liveFile) (none struct{}, _ error) {
		switch {
		case f.Kind == metaindex.DeletionVector || !s.firstSeen[f.Path]:
			return none, nil
		case f.deletes != nil:
			return none, s.probe.Fits(ctx, f.File, schema, f.deletes.EqualityIDs)
		}
		return none, s.probe.Fits(ctx, f.File, schema, nil)
	}
	return task.Ordered(slices.Values(added), s.table.Workers(), fit, func(f *liveFile, _ struct{}, err error) error {
		return blame("the new file "+f.Path+" cannot be read as part of this table", err)
	})
}
