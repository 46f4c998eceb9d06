package manifest

import (
	"bytes"
	"fmt"
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
)

// A Source is a manifest whose entries a Rewriter is to carry over.
type Source struct {
	*splicer
	listed File
}

// NewSource reads a manifest's header. listed is what its list says of it.
func NewSource(src io.Reader, listed File) (*Source, error) {
	wanted := widening{inEntry: sequenceFields}
	if listed.FirstRowID != Absent {
		wanted.inDataFile = []string{"first_row_id"}
	}
	s, err := newSplicer(src, wanted)
	return &Source{s, listed}, err
}

// Form is equal for sources that can be merged. Entries are copied as bytes, to lose no field, so their Avro schemas must be the same.
func (s *Source) Form() string {
	return fmt.Sprintf("%d %t %s", s.listed.SpecID, s.listed.Deletes, s.container.Property("avro.schema"))
}

// A Rewriter makes, in memory, the manifest that replaces one or more of one Form in a new snapshot.
type Rewriter struct {
	SnapshotID, SequenceNumber int64
	// Erase leaves no DELETED entry for a file that is dropped, and so nothing of its bounds or its partition.
	Erase bool

	data      bytes.Buffer
	writer    *avrofile.Writer
	file      File
	summaries *summarizer
}

// Add carries over a source's live entries, with their sequence numbers and row ids. Those that drop picks become DELETED.
func (r *Rewriter) Add(source *Source, drop func(*Entry) bool) (err error) {
	if r.writer == nil {
		r.file = File{
			SpecID: source.listed.SpecID, Deletes: source.listed.Deletes, FirstRowID: Absent,
			AddedBy: r.SnapshotID, SequenceNumber: r.SequenceNumber, MinSequenceNumber: r.SequenceNumber,
		}
		r.summaries = source.newSummarizer()
		r.writer, err = avrofile.NewWriter(&r.data, source.container.Header, avrofile.Deflate)
		if err != nil {
			return err
		}
	}
	heir := NewHeir(&source.listed)
	var read int64
	err = appendAll(r.writer, source.container, source.editing(func(e *Edit) error {
		read++
		if e.Status == Deleted { // by an earlier snapshot
			e.omit = true
			return nil
		}
		heir.Inherit(e.Entry)
		return r.carry(e, drop(e.Entry))
	}))
	if listed, known := source.listed.Entries(); err == nil && known && read < listed {
		return fault.New(fault.Truncated, "it has %d entries, and its list records %d", read, listed)
	}
	return err
}

// carry writes out what an entry has inherited, since it would inherit something else from the new list.
func (r *Rewriter) carry(e *Edit, dropped bool) error {
	switch {
	case dropped && r.Erase:
		e.omit = true
		return nil
	case dropped:
		e.Status = Deleted
		e.SnapshotID = r.SnapshotID
	default:
		e.Status = Existing
		r.file.MinSequenceNumber = min(r.file.MinSequenceNumber, max(e.SequenceNumber, 0))
	}
	e.setLong(idStatus, int64(e.Status))
	e.setLong(idSnapshot, e.SnapshotID)
	e.setLong(idSequence, e.SequenceNumber)
	e.setLong(idFileSequence, e.FileSequenceNumber)
	if e.FirstRowID != Absent {
		e.dataFile.SetLong(e.name(idFirstRowID), e.FirstRowID)
	}
	r.summaries.add(e.Partition())
	return r.file.count(e.Entry)
}

// Size returns about how long the manifest is so far.
func (r *Rewriter) Size() int64 { return int64(r.data.Len()) }

// Finish returns the manifest, and what a list says of it, but for its location, length and key.
func (r *Rewriter) Finish() (File, []byte, error) {
	err := r.writer.Flush()
	r.file.Partitions = r.summaries.summaries
	return r.file, r.data.Bytes(), err
}
