package manifest

import (
	"io"
	"strconv"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
)

// Each calls use for each entry of a manifest, up to any damage.
func Each(src io.Reader, meter bound.Meter, use func(*Entry) error) error {
	container, err := avrofile.NewMeteredReader(src, meter)
	if err != nil {
		return err
	}
	return each(container, use)
}

func each(container *avrofile.Reader, use func(*Entry) error) error {
	r, err := newEntryDecoder(container.Schema)
	if err != nil {
		return err
	}
	return container.Each(func(d *avrofile.Decoder) error {
		if err := r.decode(d); err != nil {
			return err
		}
		return use(&r.entry)
	})
}

// Summarize returns what a list would say of a version 1 manifest, but for its location, length and partitions.
func Summarize(src io.Reader) (File, error) {
	f := File{FirstRowID: Absent}
	container, err := avrofile.NewReader(src)
	if err != nil {
		return f, err
	}
	if id := container.Property("partition-spec-id"); id != nil {
		if f.SpecID, err = strconv.Atoi(string(id)); err != nil {
			return f, fault.New(fault.Corrupt, "its partition-spec-id is not a number")
		}
	}
	writerKnown := false
	err = each(container, func(e *Entry) error {
		if !writerKnown { // only an entry that adds or deletes a file names the snapshot that wrote the manifest
			f.AddedBy, writerKnown = orElse(e.SnapshotID, 0), e.Status != Existing
		}
		return f.count(e)
	})
	return f, err
}

func (f *File) count(e *Entry) error {
	if e.Status < Existing || e.Status > Deleted {
		return fault.New(fault.Corrupt, "an entry has the unknown status %d", e.Status)
	}
	f.Files[e.Status]++
	f.Rows[e.Status] += max(e.Records, 0)
	return nil
}

type entryDecoder struct {
	record, dataFile layout
	entry            Entry
	count            int
}

func newEntryDecoder(schema *avrofile.Type) (*entryDecoder, error) {
	r := &entryDecoder{record: entryFields.layoutOf(schema)}
	if !r.record.has(idDataFile) {
		return nil, notA("manifest")
	}
	r.dataFile = dataFileFields.layoutOf(r.record.field(idDataFile).Type.NonNull())
	return r, nil
}

func (r *entryDecoder) decode(d *avrofile.Decoder) error {
	e := &r.entry
	*e = Entry{
		SnapshotID: Absent, SequenceNumber: Absent, FileSequenceNumber: Absent,
		Records: Absent, FirstRowID: Absent, ContentOffset: Absent, ContentSize: Absent,
	}
	for i, id := range r.record.ids {
		switch t := r.record.Fields[i].Type; id {
		case idStatus:
			e.Status = Status(orElse(long(d, t), 0))
		case idSnapshot:
			e.SnapshotID = long(d, t)
		case idSequence:
			e.SequenceNumber = long(d, t)
		case idFileSequence:
			e.FileSequenceNumber = long(d, t)
		case idDataFile:
			if d.Branch(t) != r.dataFile.Type {
				d.Fail("an entry is null")
			}
			r.decodeDataFile(d, e)
		default:
			d.Skip(t)
		}
	}
	r.count++
	return checkLocation(d, e.Location, r.count-1)
}

func (r *entryDecoder) decodeDataFile(d *avrofile.Decoder, e *Entry) {
	for i, id := range r.dataFile.ids {
		switch t := r.dataFile.Fields[i].Type; id {
		case idContent:
			if e.Content = Content(orElse(long(d, t), 0)); e.Content < Data || e.Content > EqualityDeletes {
				d.Fail("an entry has the unknown content %d", e.Content)
			}
		case idPath:
			e.Location = text(d, t, "location")
		case idFormat:
			e.Format = d.OptionalBytes(t)
		case idKey:
			e.KeyMetadata = text(d, t, "key_metadata")
		case idReferenced:
			e.ReferencedDataFile = text(d, t, "referenced_data_file")
		case idRecords:
			e.Records = long(d, t)
		case idSize:
			e.Size = max(long(d, t), 0)
		case idFirstRowID:
			e.FirstRowID = long(d, t)
		case idContentOffset:
			e.ContentOffset = long(d, t)
		case idContentSize:
			e.ContentSize = long(d, t)
		case idPartition:
			e.partition = encoded{t, d.Raw(t)}
		case idEqualityIDs:
			e.equalityIDs = encoded{t, d.Raw(t)}
		case idColumnSizes:
			e.sizes = encoded{t, d.Raw(t)}
		case idSplitOffsets:
			e.splitOffsets = encoded{t, d.Raw(t)}
		case idValueCounts:
			e.values = encoded{t, d.Raw(t)}
		case idNullCounts:
			e.nulls = encoded{t, d.Raw(t)}
		case idNaNCounts:
			e.nans = encoded{t, d.Raw(t)}
		case idLowers:
			e.lowers = encoded{t, d.Raw(t)}
		case idUppers:
			e.uppers = encoded{t, d.Raw(t)}
		default:
			d.Skip(t)
		}
	}
}
