package adopt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/table/entries"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

// maxClockLead is how far Java lets a table's logs be ahead of its clock.
const maxClockLead = time.Minute

// A parent is what a snapshot builds on. The zero parent is that of a snapshot that has none.
type parent struct {
	snapshot  *tablemeta.Snapshot
	manifests []entries.Manifest
}

// A step turns one snapshot of the engine's into the table's.
type step struct {
	*attempt
	snapshot update.Snapshot
	// listed is the new list, in the engine's order. carried are the parent's manifests among them, and written the engine's.
	listed  []*manifest.File
	carried []entries.Manifest
	written []*writtenManifest
	// before has the live files of the parent's manifests that the snapshot drops, and after those of the manifests that it adds.
	before, after fileSet
	// firstSeen has the paths of the twins and Puffin files that no earlier snapshot can have.
	firstSeen map[string]bool
	// inCarried has, by path, the data files that were looked for in the carried manifests. One that is not there is nil.
	inCarried map[string]*entries.File
}

// A writtenManifest is one of the engine's. Its File describes first that, and then the table's copy.
type writtenManifest struct {
	manifest.File
	path string
	data []byte
}

func (at *attempt) addSnapshot(ctx context.Context, tx *update.Transaction, snapshot update.Snapshot) error {
	if id := snapshot.SchemaID; id != nil && at.model.Schema(*id) == nil {
		return update.Invalidf("snapshot %d has the schema %d, which the table lacks", snapshot.ID, *id)
	}
	if latest := max(time.Now().UnixMilli(), at.table.Meta().LastUpdatedMS); snapshot.TimestampMS > latest+maxClockLead.Milliseconds() {
		return update.Invalidf("the timestamp-ms of snapshot %d lies in the future, so Java could not commit after it: check the engine's clock", snapshot.ID)
	}
	from, err := at.parentOf(ctx, snapshot)
	if err != nil {
		return err
	}
	s := &step{attempt: at, snapshot: snapshot, firstSeen: map[string]bool{}, inCarried: map[string]*entries.File{}}
	dropped, err := s.readList(ctx, from)
	if err != nil {
		return err
	}
	s.before, err = at.readFiles(ctx, dropped)
	if err != nil {
		return err
	}
	if err := s.placeNewFiles(ctx); err != nil {
		return err
	}
	if err := s.writeManifests(ctx); err != nil {
		return err
	}
	if err := s.check(ctx); err != nil {
		return err
	}
	return s.finish(ctx, tx, from)
}

func (at *attempt) parentOf(ctx context.Context, s update.Snapshot) (p parent, err error) {
	if s.ParentID == nil {
		return p, nil
	}
	if p, found := at.snapshots[*s.ParentID]; found {
		return p, nil
	}
	p.snapshot = at.table.Meta().ByID(*s.ParentID)
	if p.snapshot == nil {
		return p, update.Unmetf("it does not have snapshot %d, the parent of snapshot %d", *s.ParentID, s.ID)
	}
	p.manifests, err = at.commit.ManifestsOf(ctx, *s.ParentID)
	return p, err
}

// readList sorts the manifests of the engine's list, and returns those of the parent that it lacks.
// Of a carried one, what the parent's list says counts.
func (s *step) readList(ctx context.Context, from parent) (dropped []entries.Manifest, _ error) {
	location := s.snapshot.ManifestList
	data, err := s.readWritten(ctx, location)
	if err != nil {
		return nil, err
	}
	_, listed, err := manifest.ReadList(bytes.NewReader(data))
	if err != nil {
		return nil, blame(location, err)
	}
	inParent := make(map[string]*entries.Manifest, len(from.manifests))
	for i, m := range from.manifests {
		inParent[m.Stored.Path] = &from.manifests[i]
	}
	seen := make(map[Origin]bool, len(listed))
	for _, file := range listed {
		origin, err := s.resolve(string(file.Location))
		if err != nil {
			return nil, err
		}
		if seen[origin] {
			return nil, update.Invalidf("%.500s names %.500s twice, which would double its rows", location, file.Location)
		}
		seen[origin] = true
		path, isKnown := origin.Path, true
		if origin.IsWritten {
			path, isKnown = s.manifests[origin.Path]
		}
		switch m := inParent[path]; {
		case m != nil:
			s.carried = append(s.carried, *m)
			s.listed = append(s.listed, new(m.File))
			delete(inParent, path)
		case !origin.IsWritten:
			return nil, update.Invalidf("%.500s names %.500s, which is neither new nor a manifest of the snapshot's parent", location, file.Location)
		case !isKnown || path != "":
			written := &writtenManifest{File: file, path: origin.Path}
			s.written = append(s.written, written)
			s.listed = append(s.listed, &written.File)
		}
	}
	for _, m := range from.manifests {
		if inParent[m.Stored.Path] != nil {
			dropped = append(dropped, m)
		}
	}
	return dropped, s.readManifests(ctx)
}

func (s *step) readManifests(ctx context.Context) error {
	read := func(m *writtenManifest) ([]byte, error) { return s.readWritten(ctx, string(m.Location)) }
	return task.Ordered(slices.Values(s.written), s.table.Workers(), read, func(m *writtenManifest, data []byte, err error) error {
		m.data = data
		if m.AddedBy == manifest.Absent {
			m.AddedBy = s.snapshot.ID
		}
		switch {
		case err != nil:
			return err
		case m.Length != int64(len(data)):
			return update.Invalidf("%.500s has %d bytes, and its list records %d: it is not whole", m.Location, len(data), m.Length)
		case m.SequenceNumber < 0 || m.SequenceNumber > s.snapshot.SequenceNumber:
			return update.Invalidf("%.500s has the sequence number %d, and its snapshot has %d", m.Location, m.SequenceNumber, s.snapshot.SequenceNumber)
		case s.model.Spec(m.SpecID) == nil:
			return update.Invalidf("%.500s has the partition spec %d, which the table lacks", m.Location, m.SpecID)
		}
		return nil
	})
}

func (a *adoption) resolve(location string) (Origin, error) {
	origin, err := a.Resolve(location)
	if err != nil {
		return origin, update.Invalidf("%.500q is not a file of this table (%v): write or copy it into %s", location, err, a.Location)
	}
	if origin.IsWritten {
		a.used.Store(origin.Path, nil)
	}
	return origin, nil
}

// readWritten returns the whole of a list or a manifest that the engine wrote.
func (at *attempt) readWritten(ctx context.Context, location string) ([]byte, error) {
	origin, err := at.resolve(location)
	if err != nil {
		return nil, err
	}
	if !origin.IsWritten {
		return nil, update.Invalidf("%.500s belongs to another snapshot: a new one needs a manifest list of its own", location)
	}
	file, err := at.Files.Open(ctx, origin.Path)
	if err != nil {
		return nil, blame(location, err)
	}
	defer func() { _ = file.Close() }()
	if err := at.reader.Memory.Charge(2 * file.Size()); err != nil { // with its copy
		return nil, blame(location, err)
	}
	data := make([]byte, file.Size())
	_, err = io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data)
	return data, blame(location, err)
}

// writeManifests stores the table's copies of the engine's manifests, and reads them back as s.after.
func (s *step) writeManifests(ctx context.Context) (err error) {
	type copied struct {
		file manifest.File
		data []byte
	}
	write := func(m *writtenManifest) (c copied, err error) {
		c.file, c.data, err = manifest.Relist(bytes.NewReader(m.data), m.File, s.placeOf)
		if err != nil || isEmpty(&c.file) {
			return c, blame(string(m.Location), err)
		}
		c.file, err = s.commit.StoreManifest(ctx, c.file, c.data)
		return c, err
	}
	var added []entries.Manifest
	err = task.Ordered(slices.Values(s.written), s.table.Workers(), write, func(m *writtenManifest, c copied, err error) error {
		m.File, m.data = c.file, nil
		s.manifests[m.path] = ""
		if err == nil && !isEmpty(&c.file) {
			stored := entries.ManifestOf(s.files, c.file, "")
			s.manifests[m.path] = stored.Stored.Path
			s.files.byPath[stored.Stored.Path] = c.data
			added = append(added, stored)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.after, err = s.readFiles(ctx, added)
	return blame(fmt.Sprint("a manifest of snapshot ", s.snapshot.ID), err)
}

func isEmpty(m *manifest.File) bool { return m.Files == [3]int64{} }

// finish writes the list. The row ids are not the engine's: a file keeps those that it has, and others get the table's next.
func (s *step) finish(ctx context.Context, tx *update.Transaction, from parent) error {
	var listed []manifest.File
	for _, m := range s.listed {
		if !isEmpty(m) {
			listed = append(listed, *m)
		}
	}
	s.snapshot.Summary = s.summary(from, listed)
	s.snapshot.FirstRowID = new(s.counters.NextRowID)
	if err := s.commit.AddListed(ctx, tx, &s.snapshot, listed); err != nil {
		return err
	}
	s.counters.NextRowID += *s.snapshot.AddedRows
	done := parent{snapshot: new(tablemeta.Snapshot)}
	for _, m := range listed {
		done.manifests = append(done.manifests, entries.ManifestOf(s.files, m, ""))
	}
	s.snapshots[s.snapshot.ID] = done
	return json.Unmarshal(tablemeta.JSON(s.snapshot.Summary), &done.snapshot.Summary)
}

// summary is the engine's, with the table's own numbers, and nothing that names the view.
func (s *step) summary(from parent, listed []manifest.File) *tablemeta.Object {
	summary, engines := new(tablemeta.Object), cmp.Or(s.snapshot.Summary, new(tablemeta.Object))
	summary.Set("operation", "overwrite") // as Java reads one that names none
	for _, name := range engines.Keys() {
		if value := engines.Text(name); !s.isInView(value) {
			summary.Set(name, value)
		}
	}
	changes := commit.NewChanges()
	for _, f := range s.after.without(s.before) {
		changes.Add(f.specID, f.measured())
	}
	for _, f := range s.before.without(s.after) {
		changes.Remove(f.specID, f.measured())
	}
	changes.NoteMeasures(summary, from.snapshot)
	var dataFiles, deleteFiles, records int64
	for _, m := range listed {
		if files := m.Files[manifest.Added] + m.Files[manifest.Existing]; m.Deletes {
			deleteFiles += files
		} else {
			dataFiles += files
			records += m.Rows[manifest.Added] + m.Rows[manifest.Existing]
		}
	}
	summary.Set("total-data-files", fmt.Sprint(dataFiles))
	summary.Set("total-delete-files", fmt.Sprint(deleteFiles))
	summary.Set("total-records", fmt.Sprint(records))
	return summary
}
