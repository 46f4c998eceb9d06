package manifest

import (
	"encoding/binary"

	"icefs/internal/format/avrofile"
)

// Status says what the snapshot that wrote a manifest did to a file.
type Status int64

// The statuses.
const (
	Existing Status = iota
	Added
	Deleted
)

// Content is what a file holds.
type Content int64

// The contents. A deletion vector is PositionDeletes in the format Puffin.
const (
	Data Content = iota
	PositionDeletes
	EqualityDeletes
)

// An Entry is what a manifest says of one file. It, and every slice from it,
// is valid until the next entry is read. Any number but Size can be Absent.
type Entry struct {
	Status                                         Status
	SnapshotID, SequenceNumber, FileSequenceNumber int64

	Content                       Content
	Location, Format, KeyMetadata []byte
	Records, Size, FirstRowID     int64
	// ReferencedDataFile is the one file that the deletes apply to, if it is recorded.
	ReferencedDataFile []byte
	// ContentOffset and ContentSize place a deletion vector in its file.
	ContentOffset, ContentSize int64

	// These are most of an entry's bytes, and are decoded only on demand.
	partition, equalityIDs, sizes, splitOffsets encoded
	values, nulls, nans, lowers, uppers         encoded
}

type encoded struct {
	t    *avrofile.Type
	data []byte
}

// items calls item for each item of a list, and reports whether all were well-formed.
func (e encoded) items(item func(*avrofile.Decoder, *avrofile.Type)) bool {
	if e.t == nil {
		return true
	}
	d := avrofile.NewDecoder(e.data)
	if list := d.Branch(e.t); list.Kind == avrofile.Array {
		d.Items(list, func() { item(d, d.Branch(list.Items)) })
	}
	return d.Err() == nil
}

// find returns a column's value in a map of counts or bounds. A malformed map has none.
func find[T any](pairs encoded, column int, none T, read func(*avrofile.Decoder, *avrofile.Type) T) T {
	value := none
	wellFormed := pairs.items(func(d *avrofile.Decoder, pair *avrofile.Type) {
		switch {
		case len(pair.Fields) != 2:
			d.Fail("not a pair")
		case long(d, pair.Fields[0].Type) == int64(column):
			value = read(d, pair.Fields[1].Type)
		default:
			d.Skip(pair.Fields[1].Type)
		}
	})
	if !wellFormed {
		return none
	}
	return value
}

// Counts returns how many values of a column the file has, and how many of them are null and NaN.
func (e *Entry) Counts(column int) (values, nulls, nans int64) {
	return find(e.values, column, Absent, long), find(e.nulls, column, Absent, long), find(e.nans, column, Absent, long)
}

// Bounds returns a column's bounds in Iceberg's binary form. One that is not recorded is nil.
func (e *Entry) Bounds(column int) (lower, upper []byte) {
	read := (*avrofile.Decoder).OptionalBytes
	return find(e.lowers, column, nil, read), find(e.uppers, column, nil, read)
}

// PathBounds returns the bounds of the locations that a position delete file names. DuckDB records them under _file.
func (e *Entry) PathBounds() (lower, upper []byte) {
	if lower, upper = e.Bounds(DeletePathColumn); lower != nil || upper != nil {
		return lower, upper
	}
	return e.Bounds(FileColumn)
}

// EqualityIDs returns the columns that an equality delete file compares, or nil if they are malformed.
func (e *Entry) EqualityIDs() (ids []int) {
	wellFormed := e.equalityIDs.items(func(d *avrofile.Decoder, t *avrofile.Type) {
		if ids = append(ids, int(max(long(d, t), -1))); len(ids) > maxSummaries {
			d.Fail("too many ids")
		}
	})
	if !wellFormed {
		return nil
	}
	return ids
}

// A PartitionValue is one field of a file's partition.
type PartitionValue struct {
	// ID is the partition field's, or -1 if the manifest does not say.
	ID   int
	Name string
	// Logical is the value's logical type in Avro, which gives a time's unit.
	Logical string
	// Value has Iceberg's binary form, but that a decimal may be padded. It is nil for null.
	Value []byte
}

// Partition returns the file's partition, in the manifest's order.
func (e *Entry) Partition() []PartitionValue {
	if e.partition.t == nil {
		return nil
	}
	d := avrofile.NewDecoder(e.partition.data)
	fields := d.Branch(e.partition.t).Fields
	values := make([]PartitionValue, len(fields))
	for i, field := range fields {
		t := d.Branch(field.Type)
		values[i] = PartitionValue{ID: field.ID, Name: field.Name, Logical: t.Logical}
		switch t.Kind {
		case avrofile.Null:
		case avrofile.Int:
			values[i].Value = binary.LittleEndian.AppendUint32(nil, uint32(d.Long()))
		case avrofile.Long:
			values[i].Value = binary.LittleEndian.AppendUint64(nil, uint64(d.Long()))
		case avrofile.Bytes, avrofile.String:
			values[i].Value = d.Bytes()
		default:
			values[i].Value = d.Raw(t)
		}
	}
	return values
}

// orElse returns the first number that is not Absent.
func orElse(own, inherited int64) int64 {
	if own == Absent {
		return inherited
	}
	return own
}

// An Heir gives the entries of one manifest, in their order, what they inherit from its list.
type Heir struct {
	manifest  *File
	nextRowID int64
}

// NewHeir returns the Heir of a manifest.
func NewHeir(manifest *File) *Heir { return &Heir{manifest, manifest.FirstRowID} }

// Inherit fills in an entry's snapshot id, sequence numbers and first row id, by Java's rules.
func (h *Heir) Inherit(e *Entry) {
	e.SnapshotID = orElse(e.SnapshotID, h.manifest.AddedBy)
	if sequence := h.manifest.SequenceNumber; e.Status == Added || sequence == 0 {
		e.SequenceNumber, e.FileSequenceNumber = orElse(e.SequenceNumber, sequence), orElse(e.FileSequenceNumber, sequence)
	}
	if h.nextRowID != Absent && e.Content == Data && e.Status != Deleted && e.FirstRowID == Absent {
		e.FirstRowID = h.nextRowID
		h.nextRowID += max(e.Records, 0)
	}
}
