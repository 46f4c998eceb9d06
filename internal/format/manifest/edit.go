package manifest

import (
	"cmp"
	"io"
	"math"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
)

// An Edit changes one entry in a copy of a manifest, and keeps its other bytes.
type Edit struct {
	// Entry is the original.
	*Entry
	decoder          *entryDecoder
	record, dataFile *avrofile.Fields
	omit             bool
}

// SetFile replaces the file's location, size and key, which is nil for none.
func (e *Edit) SetFile(location string, size int64, key []byte) {
	setFile(e.dataFile, e.decoder.dataFile, [3]int{idPath, idSize, idKey}, location, size, key)
}

func setFile(record *avrofile.Fields, l layout, ids [3]int, location string, size int64, key []byte) {
	record.SetBytes(l.field(ids[0]).Name, []byte(location))
	record.SetLong(l.field(ids[1]).Name, size)
	if key == nil {
		record.SetNull(l.field(ids[2]).Name)
	} else {
		record.SetBytes(l.field(ids[2]).Name, key)
	}
}

func (e *Edit) name(id int) string { return e.decoder.dataFile.field(id).Name }

// SetReferencedDataFile replaces the location of the file that the deletes apply to.
func (e *Edit) SetReferencedDataFile(location string) {
	e.dataFile.SetBytes(e.name(idReferenced), []byte(location))
}

// SetSplitOffsets replaces or clears the split offsets, if the manifest has the field.
func (e *Edit) SetSplitOffsets(offsets []int64) {
	if len(offsets) > 0 && e.decoder.dataFile.has(idSplitOffsets) {
		e.dataFile.SetLongs(e.name(idSplitOffsets), offsets)
	} else {
		e.dataFile.SetNull(e.name(idSplitOffsets))
	}
}

// SetPathBounds replaces what PathBounds returns. It drops a bound that is empty.
func (e *Edit) SetPathBounds(lower, upper string) {
	for id, path := range map[int]string{idLowers: lower, idUppers: upper} {
		e.dataFile.Filter(e.name(id), func(bound *avrofile.Fields) bool {
			if column := bound.Long("key"); column != DeletePathColumn && column != FileColumn {
				return true
			}
			bound.SetBytes("value", []byte(path))
			return path != ""
		})
	}
}

// CopyOptions say what a copy of a manifest needs that an old one may lack.
type CopyOptions struct {
	// Keys adds a place for each file's key.
	Keys bool
	// ZeroSequence spells out version 1's sequence numbers, which are 0. DuckDB assumes that only in a table of version 1.
	ZeroSequence bool
}

var sequenceFields = []string{"sequence_number", "file_sequence_number"}

// Copy writes a manifest again, with the field ids that it lacks, and lets edit change each entry.
func Copy(dst io.Writer, src io.Reader, options CopyOptions, edit func(*Edit) error) error {
	var wanted widening
	if options.Keys {
		wanted.inDataFile = []string{"key_metadata"}
	}
	if options.ZeroSequence {
		wanted.inEntry = sequenceFields
	}
	return splice(dst, src, wanted, func(e *Edit) error {
		if options.ZeroSequence {
			e.setLong(idSequence, orElse(e.SequenceNumber, 0))
			e.setLong(idFileSequence, orElse(e.FileSequenceNumber, 0))
		}
		return edit(e)
	})
}

func (e *Edit) setLong(id int, value int64) {
	if value != Absent {
		e.record.SetLong(e.decoder.record.field(id).Name, value)
	}
}

// Drop writes the manifest that replaces old in a snapshot that removes the files
// that drop picks. They become DELETED entries, and the others keep their
// sequence numbers and row ids. The result lacks its location, length and key.
func Drop(dst io.Writer, src io.Reader, old File, snapshotID, sequenceNumber int64, drop func(*Entry) bool) (File, error) {
	written := File{
		SpecID: old.SpecID, Deletes: old.Deletes, Partitions: old.Partitions, FirstRowID: Absent,
		AddedBy: snapshotID, SequenceNumber: sequenceNumber, MinSequenceNumber: math.MaxInt64,
	}
	var wanted widening
	if sequenceNumber > 0 {
		wanted.inEntry = sequenceFields
	}
	if old.FirstRowID != Absent {
		wanted.inDataFile = []string{"first_row_id"}
	}
	heir, read := NewHeir(&old), int64(0)
	err := splice(dst, src, wanted, func(e *Edit) error {
		read++
		if e.omit = e.Status == Deleted; e.omit {
			return nil
		}
		heir.Inherit(e.Entry)
		if drop(e.Entry) {
			e.Status, e.SnapshotID = Deleted, snapshotID
		} else {
			e.Status, written.MinSequenceNumber = Existing, min(written.MinSequenceNumber, max(e.SequenceNumber, 0))
		}
		e.setLong(idStatus, int64(e.Status))
		e.setLong(idSnapshot, e.SnapshotID)
		if sequenceNumber > 0 {
			e.setLong(idSequence, e.SequenceNumber)
			e.setLong(idFileSequence, e.FileSequenceNumber)
		}
		if e.FirstRowID != Absent {
			e.dataFile.SetLong(e.name(idFirstRowID), e.FirstRowID)
		}
		return written.count(e.Entry)
	})
	written.MinSequenceNumber = min(written.MinSequenceNumber, sequenceNumber)
	if listed, known := old.Entries(); err == nil && known && read < listed {
		err = fault.New(fault.Truncated, "it has %d entries, and its list records %d", read, listed)
	}
	return written, err
}

func splice(dst io.Writer, src io.Reader, wanted widening, edit func(*Edit) error) error {
	container, err := avrofile.NewReader(src)
	if err != nil {
		return err
	}
	widen, err := mend(container, wanted)
	if err != nil {
		return err
	}
	decoder, err := newEntryDecoder(container.Schema)
	if err != nil {
		return err
	}
	var wide, edited []byte
	return transcribe(dst, container, func(old *avrofile.Decoder) (_ []byte, err error) {
		if wide = widen(wide[:0], old); old.Err() != nil {
			return nil, old.Err()
		}
		if err := decoder.decode(avrofile.NewDecoder(wide)); err != nil {
			return nil, err
		}
		d := avrofile.NewDecoder(wide)
		e := Edit{Entry: &decoder.entry, decoder: decoder, record: d.Fields(container.Schema)}
		e.record.Edit(decoder.record.field(idDataFile).Name, func(dataFile *avrofile.Fields) {
			e.dataFile = dataFile
			err = edit(&e)
		})
		if err = cmp.Or(d.Err(), err); err != nil || e.omit {
			return nil, err
		}
		edited = e.record.Append(edited[:0])
		return edited, nil
	})
}

// CopyList writes a list again, with the field ids that it lacks. move gives each manifest's new location, length and key.
func CopyList(dst io.Writer, src io.Reader, move func(location []byte) (string, int64, []byte, error)) error {
	container, err := avrofile.NewReader(src)
	if err != nil {
		return err
	}
	decoder, err := newListDecoder(container.Schema)
	if err == nil && lacksIDs(container.Schema) {
		err = editSchema(container, func(schema object) { stampIDs(schema, listFields) })
	}
	if err != nil {
		return err
	}
	return transcribe(dst, container, func(d *avrofile.Decoder) ([]byte, error) {
		record := d.Fields(container.Schema)
		location, length, key, err := move(record.Bytes(decoder.record.field(idManifestPath).Name))
		setFile(record, decoder.record, [3]int{idManifestPath, idLength, idManifestKey}, location, length, key)
		return record.Append(nil), cmp.Or(d.Err(), err)
	})
}

// transcribe writes a container's header, and what convert makes of each record, unless that is nil.
func transcribe(dst io.Writer, container *avrofile.Reader, convert func(*avrofile.Decoder) ([]byte, error)) error {
	w, err := avrofile.NewWriter(dst, container.Header, avrofile.Deflate)
	if err != nil {
		return err
	}
	err = container.Each(func(d *avrofile.Decoder) error {
		record, err := convert(d)
		if err != nil || record == nil {
			return err
		}
		return w.Append(record)
	})
	if err != nil {
		return err
	}
	return w.Flush()
}
