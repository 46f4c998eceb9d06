package manifest

import (
	"bytes"
	"io"

	"icefs/internal/format/avrofile"
)

// A Place is the part of an entry that differs between a table and a view of it.
type Place struct {
	Location    string
	Size        int64
	KeyMetadata []byte
	// SplitOffsets may be nil, and FirstRowID Absent.
	SplitOffsets []int64
	FirstRowID   int64
	// The rest is for deletes by position. ContentOffset and ContentSize are Absent but for a deletion vector.
	ReferencedDataFile, LowerPath, UpperPath string
	ContentOffset, ContentSize               int64
}

// Place outlasts the reading of the next entry.
func (e *Entry) Place() Place {
	p := Place{
		Location: string(e.Location), Size: e.Size, KeyMetadata: bytes.Clone(e.KeyMetadata), SplitOffsets: e.decodeSplitOffsets(), FirstRowID: e.FirstRowID,
		ReferencedDataFile: string(e.ReferencedDataFile), ContentOffset: e.ContentOffset, ContentSize: e.ContentSize,
	}
	if e.Content == PositionDeletes {
		lower, upper := e.PathBounds()
		p.LowerPath, p.UpperPath = string(lower), string(upper)
	}
	return p
}

func (e *Edit) setPlace(p Place) {
	e.SetFile(p.Location, p.Size, p.KeyMetadata)
	e.SetSplitOffsets(p.SplitOffsets)
	e.SetPathBounds(p.LowerPath, p.UpperPath)
	e.dataFile.SetNull(e.name(idReferenced))
	if p.ReferencedDataFile != "" {
		e.SetReferencedDataFile(p.ReferencedDataFile)
	}
	for id, value := range map[int]int64{idFirstRowID: p.FirstRowID, idContentOffset: p.ContentOffset, idContentSize: p.ContentSize} {
		if value == Absent {
			e.dataFile.SetNull(e.name(id))
		} else {
			e.dataFile.SetLong(e.name(id), value)
		}
	}
}

// Relist copies a manifest with its files in other places. An entry whose place is nil is left out.
// It returns what a list is to say of the copy, but for its location, length and key. The counts, the lowest sequence
// number and, where it is sure of them, the summaries come from the entries. The copy has no row ids to hand down yet.
func Relist(src io.Reader, listed File, place func(*Entry) (*Place, error)) (File, []byte, error) {
	s, err := newSplicer(src, widening{inDataFile: []string{"key_metadata", "split_offsets", "first_row_id", "referenced_data_file"}})
	if err != nil {
		return File{}, nil, err
	}
	listed.FirstRowID = Absent
	listed.Files, listed.Rows = [3]int64{}, [3]int64{}
	listed.MinSequenceNumber = listed.SequenceNumber
	heir, summaries := NewHeir(&listed), s.newSummarizer()
	var data bytes.Buffer
	err = transcribe(&data, s.container, s.editing(func(e *Edit) error {
		heir.Inherit(e.Entry)
		p, err := place(e.Entry)
		if err != nil || p == nil {
			e.omit = true
			return err
		}
		e.setPlace(*p)
		if e.Status != Deleted {
			listed.MinSequenceNumber = min(listed.MinSequenceNumber, max(e.SequenceNumber, 0))
		}
		summaries.add(e.Partition())
		return listed.count(e.Entry)
	}))
	if summaries.summaries != nil {
		listed.Partitions = summaries.summaries
	}
	return listed, data.Bytes(), err
}

func (s *splicer) newSummarizer() *summarizer {
	return newSummarizer(s.decoder.dataFile.field(idPartition).Type.NonNull(), s.container.Property("partition-spec"))
}

// decodeSplitOffsets returns nil for malformed ones.
func (e *Entry) decodeSplitOffsets() (offsets []int64) {
	if !e.splitOffsets.items(func(d *avrofile.Decoder, t *avrofile.Type) { offsets = append(offsets, long(d, t)) }) {
		return nil
	}
	return offsets
}
