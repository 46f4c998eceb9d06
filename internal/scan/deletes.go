package scan

import (
	"bytes"
	"context"
	"slices"
	"unicode/utf8"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/metaindex"
)

// A deleteEntry is a live entry of a delete manifest.
type deleteEntry struct {
	*deleteFile
	sequence, snapshotID int64
	// scope is the partition.key of the data files that it can apply to, unless it has a target.
	scope string
}

func (s *scanner) readDeletes(ctx context.Context, m manifestFile) (entries []*deleteEntry, err error) {
	err = s.eachEntry(ctx, m, func(e *manifest.Entry, p partition) error {
		if e.Status == manifest.Deleted {
			return nil
		}
		entry, err := s.deleteEntryOf(e, s.dataFileOf(e, p, m))
		if err == nil {
			entries = append(entries, entry)
		}
		return err
	})
	return entries, err
}

func (s *scanner) deleteEntryOf(e *manifest.Entry, file *dataFile) (*deleteEntry, error) {
	d := &deleteFile{dataFile: file}
	switch lower, upper := e.PathBounds(); {
	case file.Kind == metaindex.EqualityDeletes:
		d.equalityIDs = e.EqualityIDs()
		slices.Sort(d.equalityIDs)
	case len(e.ReferencedDataFile) > 0:
		d.target = s.matchName(e.ReferencedDataFile)
	case file.Kind == metaindex.DeletionVector:
		return nil, fault.New(fault.Corrupt, "the entry of a deletion vector in %s names no data file", file.Path)
	case len(lower) > 0 && bytes.Equal(lower, upper) && !mayBeCut(string(lower)):
		d.target = s.matchName(lower)
	}
	if file.Kind == metaindex.DeletionVector {
		d.offset, d.length = e.ContentOffset, e.ContentSize
	}
	return &deleteEntry{s.deletes.intern(d), e.SequenceNumber, e.SnapshotID, file.partition.key()}, s.memory.Charge(file.cost() + int64(len(d.target)))
}

// mayBeCut reports whether a bound may be only the start of the locations that a position delete file names.
func mayBeCut(bound string) bool {
	return utf8.RuneCountInString(bound) <= cutLength && table.FormatOf(metaindex.File{Path: bound}) == metaindex.UnknownFormat
}

// A deleteIndex finds the entries of some manifests that may apply to a data file.
type deleteIndex struct {
	byTarget, byScope map[string][]*deleteEntry
	// global are the equality deletes of unpartitioned specs.
	global     []*deleteEntry
	unreadable []manifestFile
}

func newDeleteIndex() *deleteIndex {
	return &deleteIndex{byTarget: map[string][]*deleteEntry{}, byScope: map[string][]*deleteEntry{}}
}

// add takes a manifest's entries, and the error that reading them ended with.
func (x *deleteIndex) add(m manifestFile, entries []*deleteEntry, err error) {
	for _, e := range entries {
		switch {
		case e.target != "":
			x.byTarget[e.target] = append(x.byTarget[e.target], e)
		case e.scope == "" && e.Kind == metaindex.EqualityDeletes:
			x.global = append(x.global, e)
		default:
			x.byScope[e.scope] = append(x.byScope[e.scope], e)
		}
	}
	if err != nil {
		x.unreadable = append(x.unreadable, m)
	}
}

// deleteIndexes together have all the deletes of a snapshot.
type deleteIndexes []*deleteIndex

// deletesOf returns the deletes that apply to a data file, by the rules of Iceberg's specification.
func (s *scanner) deletesOf(indexes deleteIndexes, f *dataFile) (found []*deleteEntry, err error) {
	name, scope := s.matchName([]byte(f.Location)), f.partition.key()
	vectors := 0
	for _, x := range indexes {
		for _, m := range x.unreadable {
			if m.SequenceNumber >= f.sequence { // none of its entries is newer than the manifest
				return nil, fault.New(fault.Corrupt, "deletes for it may be in %s, which cannot be read", m.stored.Path)
			}
		}
		for _, entries := range [...][]*deleteEntry{x.byTarget[name], x.byScope[scope], x.global} {
			for _, e := range entries {
				if e.sequence > f.sequence || e.sequence == f.sequence && e.Kind != metaindex.EqualityDeletes {
					found = append(found, e)
					if e.Kind == metaindex.DeletionVector {
						vectors++
					}
				}
			}
		}
	}
	switch {
	case vectors > 1:
		return nil, fault.New(fault.Corrupt, "the snapshot has %d deletion vectors for it, and Iceberg allows one: use an earlier snapshot", vectors)
	case vectors == 1: // it replaces the position deletes
		found = slices.DeleteFunc(found, func(e *deleteEntry) bool { return e.Kind == metaindex.PositionDeletes })
	}
	return found, nil
}
