package scan

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/metaindex"
)

// A manifestFile is a manifest as a list names it.
type manifestFile struct {
	manifest.File
	stored metaindex.File
}

// A dataFile is a file of rows or of deletes, with what its entry has inherited.
type dataFile struct {
	metaindex.File
	partition                        partition
	snapshotID, sequence, firstRowID int64
}

// cost is the memory that a dataFile takes, with its place in a slice or a map.
func (f *dataFile) cost() int64 {
	return int64(400 + len(f.Path) + len(f.Location) + len(f.KeyMetadata) + 64*len(f.partition.values))
}

// rows returns the number that the manifest records, or -1.
func (f *dataFile) rows() int64 {
	if !f.HasRecords {
		return -1
	}
	return f.Records
}

func (s *scanner) manifestOf(m manifest.File, listPath string) manifestFile {
	location := string(m.Location)
	stored := metaindex.File{
		Path: s.table.Files().Path(location), Location: location, Kind: metaindex.Manifest, Size: max(m.Length, 0),
		KeyMetadata: string(m.KeyMetadata), Parent: listPath, Format: metaindex.Avro,
	}
	if m.IsParquet() {
		stored.Format, stored.IsParquet = metaindex.Parquet, true
	}
	stored.Records, stored.HasRecords = m.Entries()
	return manifestFile{m, stored}
}

// readList returns a list's manifests: after a Loss, those before the damage.
func (s *scanner) readList(ctx context.Context, list metaindex.File) (manifests []manifestFile, err error) {
	src, err := withAnyKey(ctx, s.table, list, s.table.Files().OpenAvro)
	if err != nil {
		return nil, lossOf(list.Path, -1, err)
	}
	defer func() { _ = src.Close() }()
	_, listed, err := manifest.ReadList(src)
	for _, m := range listed {
		manifests = append(manifests, s.manifestOf(m, list.Path))
	}
	return manifests, lossOf(list.Path, -1, parseError(list, err))
}

// manifestsOf is readList for a snapshot, which in format version 1 may have no list.
func (s *scanner) manifestsOf(ctx context.Context, snapshot table.Snapshot) (manifests []manifestFile, err error) {
	if snapshot.ManifestList == "" {
		for _, location := range snapshot.Manifests {
			m, readErr := s.summarize(ctx, location)
			if readErr != nil {
				m.Files, m.Rows = [3]int64{-1, -1, -1}, [3]int64{-1, -1, -1} // reading its entries will fail too, and be the loss
			}
			m.Location = []byte(location)
			manifests = append(manifests, s.manifestOf(m, ""))
		}
		return manifests, lossOf(s.table.Source().Name, -1, snapshot.Err())
	}
	list := s.table.List(snapshot)
	if manifests, err = s.readList(ctx, list); err != nil {
		return manifests, err
	}
	return manifests, lossOf(list.Path, -1, s.table.CheckListWhole(ctx, snapshot))
}

// isDoubt reports whether a loss is one that Table.Doubts names too.
func isDoubt(err error) bool { return len(fault.DoubtsIn(err)) > 0 }

func (s *scanner) summarize(ctx context.Context, location string) (manifest.File, error) {
	src, err := s.table.Files().OpenAvro(ctx, s.manifestOf(manifest.File{Location: []byte(location)}, "").stored)
	if err != nil {
		return manifest.File{}, err
	}
	defer func() { _ = src.Close() }()
	return manifest.Summarize(src)
}

// total returns a number from a snapshot's summary, or -1.
func total(snapshot table.Snapshot, name string) int64 {
	n, err := strconv.ParseInt(snapshot.Summary[name], 10, 62)
	if err != nil {
		return -1
	}
	return n
}

// countDeleteFiles counts the live ones. It returns -1 if a manifest's count is not recorded.
func countDeleteFiles(manifests []manifestFile) (count int64) {
	for _, m := range manifests {
		if !m.stored.HasRecords {
			return -1
		}
		if m.Deletes {
			count += m.Files[manifest.Added] + m.Files[manifest.Existing]
		}
	}
	return count
}

// eachEntry visits a manifest's entries, complete with what they inherit. On failure it returns a Loss of the remaining rows.
func (s *scanner) eachEntry(ctx context.Context, m manifestFile, visit func(*manifest.Entry, partition) error) error {
	left := int64(-1)
	if added, existing := m.Rows[manifest.Added], m.Rows[manifest.Existing]; added >= 0 && existing >= 0 && !m.Deletes {
		left = added + existing
	}
	src, err := withAnyKey(ctx, s.table, m.stored, s.table.Files().OpenAvro)
	if err != nil {
		return lossOf(m.stored.Path, left, err)
	}
	defer func() { _ = src.Close() }()
	heir := manifest.NewHeir(&m.File)
	err = manifest.Each(src, nil, func(e *manifest.Entry) error {
		heir.Inherit(e)
		p, err := s.model.partitionOf(m.SpecID, e)
		switch isLive := e.Status != manifest.Deleted; {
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
	return lossOf(m.stored.Path, left, parseError(m.stored, err))
}

func (s *scanner) dataFileOf(e *manifest.Entry, p partition, m manifestFile) *dataFile {
	location := string(e.Location)
	f := &dataFile{partition: p, snapshotID: e.SnapshotID, sequence: e.SequenceNumber, firstRowID: e.FirstRowID, File: metaindex.File{
		Path: s.table.Files().Path(location), Location: location, Kind: metaindex.Data, Size: e.Size, Format: metaindex.ParseFormat(string(e.Format)),
		Records: e.Records, HasRecords: e.Records >= 0, KeyMetadata: string(e.KeyMetadata), Parent: m.stored.Path,
	}}
	switch f.IsParquet = f.Format == metaindex.Parquet; {
	case e.Content == manifest.EqualityDeletes:
		f.Kind = metaindex.EqualityDeletes
	case e.Content == manifest.PositionDeletes && f.Format == metaindex.Puffin:
		f.Kind, f.HasRecords = metaindex.DeletionVector, false
	case e.Content == manifest.PositionDeletes:
		f.Kind = metaindex.PositionDeletes
	}
	return f
}

// matchName returns the text by which a delete names a data file. Two spellings of one object
// are two files, as in Java, but from format version 4 on a relative location is resolved first.
func (s *scanner) matchName(location []byte) string {
	switch meta := s.table.Meta(); {
	case meta.FormatVersion < 4:
	case meta.Location == "":
		return s.table.Files().Path(string(location))
	case !bytes.Contains(location, []byte(":/")) && !bytes.HasPrefix(location, []byte("/")):
		return store.Join(strings.TrimRight(meta.Location, "/"), string(location))
	}
	return string(location)
}

// liveFiles yields the live files that may match, and a Loss for each manifest that
// cannot be read whole. It reads one manifest at first, since that may be enough.
func (s *scanner) liveFiles(ctx context.Context, manifests []manifestFile) iter.Seq2[*dataFile, error] {
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(m manifestFile) bool { return m.Deletes || !s.manifestMayMatch(&m.File) })
	read := func(m manifestFile) (files []*dataFile, err error) {
		err = s.eachEntry(ctx, m, func(e *manifest.Entry, p partition) error {
			if e.Status == manifest.Deleted || !s.fileMayMatch(e, p) {
				return nil
			}
			f := s.dataFileOf(e, p, m)
			if err := s.memory.Charge(f.cost()); err != nil {
				return err
			}
			files = append(files, f)
			return nil
		})
		return files, err
	}
	return func(yield func(*dataFile, error) bool) {
		use := func(_ manifestFile, files []*dataFile, err error) error {
			for _, f := range files {
				s.memory.Release(f.cost())
				if !yield(f, nil) {
					return errEnough
				}
			}
			if err != nil && !yield(nil, err) {
				return errEnough
			}
			return nil
		}
		first := min(len(manifests), 1)
		if task.Ordered(slices.Values(manifests[:first]), 1, read, use) == nil {
			_ = task.Ordered(slices.Values(manifests[first:]), s.table.Workers(), read, use) // it fails only with errEnough
		}
	}
}

// A state is a snapshot's manifests, with its deletes read.
type state struct {
	manifests []manifestFile
	deletes   deleteIndexes
	// isCut is set if its list is not whole.
	isCut bool
}

func (s *scanner) stateOf(ctx context.Context, snapshot table.Snapshot) (state, error) {
	manifests, listErr := s.manifestsOf(ctx, snapshot)
	if !isDoubt(listErr) {
		if err := s.tolerate(ctx, listErr); err != nil {
			return state{}, err
		}
	}
	if deletes := countDeleteFiles(manifests); listErr != nil && s.table.Meta().FormatVersion > 1 && (deletes < 0 || deletes != total(snapshot, "total-delete-files")) {
		return state{isCut: true}, nil // the rest of the list may have deletes for any row
	}
	all := newDeleteIndex()
	read := func(m manifestFile) ([]*deleteEntry, error) { return s.readDeletes(ctx, m) }
	ofDeletes := slices.DeleteFunc(slices.Clone(manifests), func(m manifestFile) bool { return !m.Deletes })
	err := task.Ordered(slices.Values(ofDeletes), s.table.Workers(), read, func(m manifestFile, entries []*deleteEntry, err error) error {
		all.add(m, entries, err)
		return s.tolerate(ctx, err)
	})
	return state{manifests, deleteIndexes{all}, listErr != nil}, err
}
