package entries

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// CutLength is where writers cut the bounds of text, or just before, so as to keep a character whole.
const CutLength = 16

// A Delete is a live entry of a delete manifest.
type Delete struct {
	*File
	*DeleteSet
}

// A DeleteSet is the content of a file of deletes, or one vector in a Puffin file.
// A Reader has one for all the entries that name it, so its address tells it from others.
type DeleteSet struct {
	// Target is the MatchName of the only data file that it can apply to, if there is one.
	Target string
	// Offset and Length are those of a vector.
	Offset, Length int64
	// EqualityIDs are sorted.
	EqualityIDs []int
}

type deleteID struct {
	path, target, columns string
	offset                int64
}

// DeleteOf completes the file of a delete manifest's entry, and charges the Reader for it.
func (r *Reader) DeleteOf(e *manifest.Entry, file *File) (*Delete, error) {
	set := &DeleteSet{}
	switch lower, upper := e.PathBounds(); {
	case file.Kind == metaindex.EqualityDeletes:
		set.EqualityIDs = e.EqualityIDs()
		slices.Sort(set.EqualityIDs)
	case len(e.ReferencedDataFile) > 0:
		set.Target = r.MatchName(e.ReferencedDataFile)
	case file.Kind == metaindex.DeletionVector:
		return nil, fault.New(fault.Corrupt, "the entry of a deletion vector in %s names no data file", file.Path)
	case len(lower) > 0 && bytes.Equal(lower, upper) && !mayBeCut(string(lower)):
		set.Target = r.MatchName(lower)
	}
	if file.Kind == metaindex.DeletionVector {
		set.Offset, set.Length = e.ContentOffset, e.ContentSize
	}
	shared, _ := r.deleteSets.LoadOrStore(deleteID{file.Path, set.Target, fmt.Sprint(set.EqualityIDs), set.Offset}, set)
	return &Delete{file, shared.(*DeleteSet)}, r.Memory.Charge(file.Cost() + int64(len(set.Target)))
}

// mayBeCut reports whether a bound may be only the start of the locations that a position delete file names.
func mayBeCut(bound string) bool {
	return utf8.RuneCountInString(bound) <= CutLength && metaindex.FormatByName(bound) == metaindex.UnknownFormat
}

// ReadDeletes reads those of some manifests that hold deletes. onLoss hears of each that cannot be
// read whole, and ends the reading unless it returns nil. If it is nil itself, the first loss does.
func (r *Reader) ReadDeletes(ctx context.Context, manifests []Manifest, onLoss func(error) error) (*DeleteIndex, error) {
	read := func(m Manifest) (deletes []*Delete, err error) {
		err = r.Each(ctx, m, func(e *manifest.Entry, p model.Partition) error {
			if e.Status == manifest.Deleted {
				return nil
			}
			d, err := r.DeleteOf(e, r.FileOf(e, p, m))
			if err == nil {
				deletes = append(deletes, d)
			}
			return err
		})
		return deletes, err
	}
	index := NewDeleteIndex(nil)
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(m Manifest) bool { return !m.Deletes })
	err := task.Ordered(slices.Values(manifests), r.table.Workers(), read, func(m Manifest, deletes []*Delete, err error) error {
		index.Add(deletes...)
		if err == nil || onLoss == nil {
			return err
		}
		index.unreadable = append(index.unreadable, m)
		return onLoss(err)
	})
	return index, err
}

// A DeleteIndex finds the deletes of some manifests that may apply to a data file.
type DeleteIndex struct {
	// byPartition goes by Partition.Key.
	byTarget, byPartition map[string][]*Delete
	// global are the equality deletes of unpartitioned specs.
	global     []*Delete
	unreadable []Manifest
}

// NewDeleteIndex indexes deletes that the caller has read.
func NewDeleteIndex(deletes []*Delete) *DeleteIndex {
	x := &DeleteIndex{byTarget: map[string][]*Delete{}, byPartition: map[string][]*Delete{}}
	x.Add(deletes...)
	return x
}

// Add takes more deletes.
func (x *DeleteIndex) Add(deletes ...*Delete) {
	for _, d := range deletes {
		switch {
		case d.Target != "":
			x.byTarget[d.Target] = append(x.byTarget[d.Target], d)
		case d.Kind == metaindex.EqualityDeletes && d.Partition.Spec.IsUnpartitioned():
			x.global = append(x.global, d)
		default:
			key := d.Partition.Key()
			x.byPartition[key] = append(x.byPartition[key], d)
		}
	}
}

// Covering returns the deletes that are in a data file's partition or name it, and are not older than it.
// In any one snapshot, a vector among them replaces the position deletes.
func (r *Reader) Covering(f *File, x *DeleteIndex) (found []*Delete) {
	for _, deletes := range [...][]*Delete{x.byTarget[r.MatchName([]byte(f.Location))], x.byPartition[f.Partition.Key()], x.global} {
		for _, d := range deletes {
			if d.Sequence > f.Sequence || d.Sequence == f.Sequence && d.Kind != metaindex.EqualityDeletes {
				found = append(found, d)
			}
		}
	}
	return found
}

// DeletesOf returns the deletes that apply to a data file, by the rules of Iceberg's specification.
// The index must have all of a snapshot's. It fails if any that could apply were lost.
func (r *Reader) DeletesOf(f *File, x *DeleteIndex) ([]*Delete, error) {
	for _, m := range x.unreadable {
		if m.SequenceNumber >= f.Sequence { // none of its entries is newer than the manifest
			return nil, fault.New(fault.Corrupt, "deletes for it may be in %s, which cannot be read", m.Stored.Path)
		}
	}
	found, vectors := r.Covering(f, x), 0
	for _, d := range found {
		if d.Kind == metaindex.DeletionVector {
			vectors++
		}
	}
	switch {
	case vectors > 1:
		return nil, fault.New(fault.Corrupt, "the snapshot has %d deletion vectors for it, and Iceberg allows one: use an earlier snapshot", vectors)
	case vectors == 1: // it replaces the position deletes
		found = slices.DeleteFunc(found, func(d *Delete) bool { return d.Kind == metaindex.PositionDeletes })
	}
	return found, nil
}
