package manifest

import (
	"cmp"
	"io"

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
	s, err := newSplicer(src, wanted)
	if err != nil {
		return err
	}
	return transcribe(dst, s.container, s.editing(func(e *Edit) error {
		if options.ZeroSequence {
			e.setLong(idSequence, orElse(e.SequenceNumber, 0))
			e.setLong(idFileSequence, orElse(e.FileSequenceNumber, 0))
		}
		return edit(e)
	}))
}

func (e *Edit) setLong(id int, value int64) {
	if value != Absent {
		e.record.SetLong(e.decoder.record.field(id).Name, value)
	}
}

// A splicer reads the entries of one manifest, to be edited and written again.
type splicer struct {
	container *avrofile.Reader
	widen     func(dst []byte, d *avrofile.Decoder) []byte
	decoder   *entryDecoder
}

func newSplicer(src io.Reader, wanted widening) (*splicer, error) {
	container, err := avrofile.NewReader(src)
	if err != nil {
		return nil, err
	}
	widen, err := mend(container, wanted)
	if err != nil {
		return nil, err
	}
	decoder, err := newEntryDecoder(container.Schema)
	return &splicer{container, widen, decoder}, err
}

// editing returns a function that reads an entry and returns it as edit leaves it, or nil if that omits it.
func (s *splicer) editing(edit func(*Edit) error) func(*avrofile.Decoder) ([]byte, error) {
	var wide, edited []byte
	return func(old *avrofile.Decoder) (_ []byte, err error) {
		wide = s.widen(wide[:0], old)
		if old.Err() != nil {
			return nil, old.Err()
		}
		if err := s.decoder.decode(avrofile.NewDecoder(wide)); err != nil {
			return nil, err
		}
		d := avrofile.NewDecoder(wide)
		e := Edit{Entry: &s.decoder.entry, decoder: s.decoder, record: d.Fields(s.container.Schema)}
		e.record.Edit(s.decoder.record.field(idDataFile).Name, func(dataFile *avrofile.Fields) {
			e.dataFile = dataFile
			err = edit(&e)
		})
		if err := cmp.Or(d.Err(), err); err != nil || e.omit {
			return nil, err
		}
		edited = e.record.Append(edited[:0])
		return edited, nil
	}
}

// CopyList writes a list again, with the field ids that it lacks. move gives each manifest's new location, length and key.
func CopyList(dst io.Writer, src io.Reader, move func(location []byte) (string, int64, []byte, error)) error {
	container, err := avrofile.NewReader(src)
	if err != nil {
		return err
	}
	decoder, err := newListDecoder(container.Schema)
	if err == nil {
		err = decoder.record.checkEditable()
	}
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
	if err := appendAll(w, container, convert); err != nil {
		return err
	}
	return w.Flush()
}

func appendAll(w *avrofile.Writer, container *avrofile.Reader, convert func(*avrofile.Decoder) ([]byte, error)) error {
	return container.Each(func(d *avrofile.Decoder) error {
		record, err := convert(d)
		if err != nil || record == nil {
			return err
		}
		return w.Append(record)
	})
}
