package adopt

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/write/commit/update"
	"icefs/metaindex"
)

// A newcomer is a live entry of the engine's whose file the dropped manifests do not have.
type newcomer struct {
	origin Origin
	// Place is as the engine has it.
	manifest.Place
	content manifest.Content
	format  string
	records int64
}

// originOf tells apart the vectors of a Puffin file that the engine wrote.
func (a *adoption) originOf(e *manifest.Entry) (Origin, error) {
	origin, err := a.resolve(string(e.Location))
	if origin.IsWritten {
		origin.Offset = max(e.ContentOffset, 0)
	}
	return origin, err
}

// placeOf returns where the table has an entry's file. An entry that only repeats an earlier removal has no place.
func (s *step) placeOf(e *manifest.Entry) (*manifest.Place, error) {
	id, err := s.originOf(e)
	if err != nil {
		return nil, err
	}
	place, isPlaced := s.places[id]
	if isPlaced {
		id = Origin{Path: s.files.Path(place.Location), Offset: max(place.ContentOffset, 0)}
	}
	switch old := s.before.byID[id]; {
	case old != nil:
		return &old.place, nil
	case e.Status == manifest.Deleted:
		return nil, nil
	}
	return &place, nil
}

// placeNewFiles gives a place in the table to every file that the engine's manifests add.
func (s *step) placeNewFiles(ctx context.Context) error {
	newcomers, err := s.findNewcomers()
	if err != nil {
		return err
	}
	var twinned, vectors, borrowed []newcomer
	for _, n := range newcomers {
		switch {
		case !n.origin.IsWritten:
			borrowed = append(borrowed, n)
		case n.content != manifest.PositionDeletes:
			twinned = append(twinned, n)
		case strings.EqualFold(n.format, "puffin"):
			vectors = append(vectors, n)
		default:
			return update.Invalidf("%.500s is a position delete file, and format version 3 takes only deletion vectors: use an engine that writes those", n.Location)
		}
	}
	if err := s.placeTwins(ctx, twinned); err != nil {
		return err
	}
	if err := s.placeBorrowed(ctx, borrowed); err != nil {
		return err
	}
	return s.placeVectors(ctx, vectors)
}

func (s *step) findNewcomers() (all []newcomer, _ error) {
	read := func(m *writtenManifest) (found []newcomer, _ error) {
		err := manifest.Each(bytes.NewReader(m.data), nil, func(e *manifest.Entry) error {
			origin, err := s.originOf(e)
			if _, isPlaced := s.places[origin]; err != nil || isPlaced || e.Status == manifest.Deleted || s.before.byID[origin] != nil {
				return err
			}
			found = append(found, newcomer{origin, e.Place(), e.Content, string(e.Format), e.Records})
			return s.reader.Memory.Charge(int64(400 + 4*len(e.Location)))
		})
		return found, blame(string(m.Location), err)
	}
	err := task.Ordered(slices.Values(s.written), s.table.Workers(), read, func(_ *writtenManifest, found []newcomer, err error) error {
		all = append(all, found...)
		return err
	})
	seen := map[Origin]bool{}
	for _, n := range all {
		if err == nil && seen[n.origin] {
			return nil, errTwice(n.Location)
		}
		seen[n.origin] = true
	}
	return all, err
}

func errTwice(location string) error {
	return update.Invalidf("the snapshot would have %.500s twice, which would double its rows", location)
}

// placeOfRows is the place of a file that is not a deletion vector, and has no row ids yet.
func placeOfRows(location string, size int64, key []byte) manifest.Place {
	return manifest.Place{Location: location, Size: size, KeyMetadata: key, FirstRowID: manifest.Absent, ContentOffset: manifest.Absent, ContentSize: manifest.Absent}
}

func (s *step) placeTwins(ctx context.Context, files []newcomer) error {
	get := func(n newcomer) (Twin, error) { return s.twinOf(ctx, n.origin.Path) }
	return task.Ordered(slices.Values(files), s.table.Workers(), get, func(n newcomer, twin Twin, err error) error {
		switch {
		case err != nil:
			return blame(n.Location, err)
		case !strings.EqualFold(twin.Format, n.format):
			return update.Invalidf("%.500s is %s, and its manifest says %.20q", n.Location, twin.Format, n.format)
		case twin.PlainSize != n.Size:
			return update.Invalidf("%.500s has %d bytes, and its manifest records %d: it is not whole, or was written again", n.Location, twin.PlainSize, n.Size)
		case twin.Rows != n.records:
			return update.Invalidf("%.500s has %d rows, and its manifest records %d", n.Location, twin.Rows, n.records)
		}
		place := placeOfRows(twin.Location, twin.Key.FileLength, twin.Key.Marshal())
		place.SplitOffsets = twin.SplitOffsets
		s.places[n.origin] = place
		s.firstSeen[s.files.Path(twin.Location)] = true
		return nil
	})
}

// twinOf asks only once in all attempts.
func (a *adoption) twinOf(ctx context.Context, path string) (Twin, error) {
	if known, found := a.twins.Load(path); found {
		return known.(Twin), nil
	}
	twin, err := a.Files.Twin(ctx, path)
	if err == nil {
		a.twins.Store(path, twin)
	}
	return twin, err
}

// placeBorrowed finds the data files that come from another snapshot than the parent, as in a cherry-pick.
// They must be retained, or an expiry may be deleting them. Only this has to read all of the table's manifests.
func (s *step) placeBorrowed(ctx context.Context, files []newcomer) error {
	if len(files) == 0 {
		return nil
	}
	if s.snapshot.ParentID == nil && s.table.Meta().Current() != nil {
		return update.Invalidf("a snapshot without a parent has %.500s of the table, and would lack its deletes", files[0].Location)
	}
	t, err := s.table.WithMetadata(ctx, s.table.Meta().Raw) // for an index that is in use
	if err != nil {
		return err
	}
	defer t.Close()
	if err := t.Files().Index().Wait(ctx); err != nil {
		return err
	}
	for _, n := range files {
		file, _, _ := t.Files().Index().Lookup(task.NoWait, n.origin.Path)
		switch {
		case !file.Needed:
			return update.Invalidf("%.500s is not new, and no retained snapshot has it: it was never written, or has expired", n.Location)
		case file.Kind != metaindex.Data || n.content != manifest.Data:
			return update.Invalidf("%.500s (%s) is the table's already, and only data files can be added again", n.Location, file.Kind)
		case file.HasRecords && file.Records != n.records:
			return update.Invalidf("%.500s has %d rows, and its manifest records %d", n.Location, file.Records, n.records)
		}
		var key []byte
		if file.KeyMetadata != "" {
			key = []byte(file.KeyMetadata)
		}
		s.places[n.origin] = placeOfRows(file.Location, file.Size, key)
	}
	return nil
}
