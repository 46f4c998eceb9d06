package entries

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// A Table is what a Reader needs of one besides its files.
type Table interface {
	Meta() *tablemeta.Metadata
	Workers() int
}

// A Reader reads the entries of manifests, for any number of snapshots. It is safe for concurrent use.
type Reader struct {
	// Memory is charged for what the Reader keeps. Its user may charge it too.
	Memory *memory.Account

	table Table
	files Files
	model *model.Model
	// deleteSets has a *DeleteSet for each deleteID.
	deleteSets sync.Map
}

// NewReader takes a model that has the specs of all the manifests to be read. The Reader must be closed.
func NewReader(t Table, files Files, m *model.Model) *Reader {
	account := memory.Process().Open("the set of files and deletes to remember", "narrow the question, or have the table's engine compact its deletes")
	return &Reader{Memory: account, table: t, files: AnyKey(files), model: m}
}

// Close gives the Reader's memory back.
func (r *Reader) Close() { r.Memory.Close() }

// A File is a file of rows or of deletes, with what its entry has inherited.
type File struct {
	metaindex.File
	Partition model.Partition
	// Each of these may be manifest.Absent, except a live file's Sequence.
	SnapshotID, Sequence, FirstRowID int64
}

// Cost is the memory that a File takes, with its place in a slice or a map.
func (f *File) Cost() int64 {
	return int64(400 + len(f.Path) + len(f.Location) + len(f.KeyMetadata) + 64*len(f.Partition.Values))
}

// Rows returns the number that the manifest records, or -1.
func (f *File) Rows() int64 {
	if !f.HasRecords {
		return -1
	}
	return f.Records
}

// Each visits a manifest's entries, deleted ones too, complete with what they inherit. An entry
// is valid until visit returns. On failure, visit's too, Each returns a Loss of the remaining rows.
func (r *Reader) Each(ctx context.Context, m Manifest, visit func(*manifest.Entry, model.Partition) error) error {
	left := m.LiveRows()
	src, err := r.files.OpenAvro(ctx, m.Stored)
	if err != nil {
		return LossOf(m.Stored.Path, left, err)
	}
	defer func() { _ = src.Close() }()
	heir := manifest.NewHeir(&m.File)
	err = manifest.Each(src, bound.MeterOf(ctx), func(e *manifest.Entry) error {
		heir.Inherit(e)
		p, err := r.model.PartitionOf(m.SpecID, e)
		isLive := e.Status != manifest.Deleted
		switch {
		case err != nil:
			return err
		case (e.Content != manifest.Data) != m.Deletes:
			return fault.New(fault.Corrupt, "it mixes data files and delete files, or its list takes it for the other kind")
		case isLive && e.SequenceNumber == manifest.Absent:
			return fault.New(fault.Corrupt, "an entry has no sequence number, so no delete can be placed before or after it")
		case isLive:
			left -= max(e.Records, 0)
		}
		return visit(e, p)
	})
	return LossOf(m.Stored.Path, left, ParseError(m.Stored, err))
}

// FileOf copies what outlasts the visit of an entry.
func (r *Reader) FileOf(e *manifest.Entry, p model.Partition, m Manifest) *File {
	f := &File{File: metaindex.FileOfEntry(e), Partition: p, SnapshotID: e.SnapshotID, Sequence: e.SequenceNumber, FirstRowID: e.FirstRowID}
	f.Path = r.files.Path(f.Location)
	f.Parent = m.Stored.Path
	switch e.Content { // the index takes any Puffin file for vectors, but no rows or deletes may be passed over as such
	case manifest.Data:
		f.Kind = metaindex.Data
	case manifest.EqualityDeletes:
		f.Kind = metaindex.EqualityDeletes
	}
	return f
}

// MatchName returns the text by which a delete names a data file. Two spellings of one object
// are two files, as in Java, but from format version 4 on a relative location is resolved first.
func (r *Reader) MatchName(location []byte) string {
	switch meta := r.table.Meta(); {
	case meta.FormatVersion < 4:
	case meta.Location == "":
		return r.files.Path(string(location))
	case !bytes.Contains(location, []byte(":/")) && !bytes.HasPrefix(location, []byte("/")):
		return store.Join(strings.TrimRight(meta.Location, "/"), string(location))
	}
	return string(location)
}

var errStopped = errors.New("no more files are wanted")

// DataFiles yields in order the live data files that keep accepts, or all if that is nil, and a Loss for
// each manifest that cannot be read whole. It reads one manifest at first, since that may be enough.
func (r *Reader) DataFiles(ctx context.Context, manifests []Manifest, keep func(*manifest.Entry, model.Partition) bool) iter.Seq2[*File, error] {
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(m Manifest) bool { return m.Deletes })
	read := func(m Manifest) (files []*File, err error) {
		err = r.Each(ctx, m, func(e *manifest.Entry, p model.Partition) error {
			if e.Status == manifest.Deleted || keep != nil && !keep(e, p) {
				return nil
			}
			f := r.FileOf(e, p, m)
			if err := r.Memory.Charge(f.Cost()); err != nil {
				return err
			}
			files = append(files, f)
			return nil
		})
		return files, err
	}
	return func(yield func(*File, error) bool) {
		use := func(_ Manifest, files []*File, err error) error {
			for _, f := range files {
				r.Memory.Release(f.Cost())
				if !yield(f, nil) {
					return errStopped
				}
			}
			if err != nil && !yield(nil, err) {
				return errStopped
			}
			return nil
		}
		first := min(len(manifests), 1)
		if task.Ordered(slices.Values(manifests[:first]), 1, read, use) == nil {
			_ = task.Ordered(slices.Values(manifests[first:]), r.table.Workers(), read, use) // it fails only with errStopped
		}
	}
}
