package manifest

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
)

// Limits on what an entry or a list can make a reader hold.
const (
	maxText      = 16 << 10
	maxSummaries = 1 << 12
	maxListBytes = 1 << 30
)

// A File is what a list says of one manifest.
type File struct {
	Location, KeyMetadata []byte
	Length                int64
	SpecID                int
	// Deletes says that it lists delete files.
	Deletes                           bool
	SequenceNumber, MinSequenceNumber int64
	// AddedBy is the snapshot that wrote it. It and the counts can be Absent in version 1.
	AddedBy int64
	// Files and Rows count its entries by Status.
	Files, Rows [3]int64
	// Partitions has a Summary for each field of the spec, or is nil.
	Partitions []Summary
	// FirstRowID is Absent until a commit to a version 3 table assigns it.
	FirstRowID int64
}

// A Summary tells which values of a partition field a manifest has.
type Summary struct {
	ContainsNull bool
	// ContainsNaN is nil if that is not known.
	ContainsNaN  *bool
	Lower, Upper []byte
}

// Entries returns how many entries the manifest has, if the list says.
func (f *File) Entries() (count int64, known bool) {
	return f.Files[Existing] + f.Files[Added] + f.Files[Deleted], slices.Min(f.Files[:]) >= 0
}

// Clone returns a copy that outlasts the reading of its list.
func (f *File) Clone() File {
	c := *f
	c.Location, c.KeyMetadata, c.Partitions = bytes.Clone(f.Location), bytes.Clone(f.KeyMetadata), slices.Clone(f.Partitions)
	for i, s := range c.Partitions {
		c.Partitions[i].Lower, c.Partitions[i].Upper = bytes.Clone(s.Lower), bytes.Clone(s.Upper)
	}
	return c
}

// IsParquet goes by the manifest's name, as Java does: a list records no format.
func (f *File) IsParquet() bool { return bytes.HasSuffix(f.Location, []byte(".parquet")) }

// IsComplete reports whether f has all that a list requires from version 2 on. Summarize finds what it lacks.
func (f *File) IsComplete() bool {
	return f.AddedBy != Absent && min(slices.Min(f.Files[:]), slices.Min(f.Rows[:]), f.Length, f.SequenceNumber, int64(f.SpecID)) >= 0
}

func notA(kind string) error {
	return fault.New(fault.Corrupt, "its records are not those of a %s of format version 1 to 4: it was replaced, or needs a newer icefs", kind)
}

// EachInList calls use for each manifest of a list, up to any damage. The File is valid until use returns.
func EachInList(src io.Reader, meter bound.Meter, use func(*File) error) error {
	container, err := avrofile.NewMeteredReader(src, meter)
	if err != nil {
		return err
	}
	return eachInList(container, use)
}

// ReadList returns a list's header and manifests: on failure, those before the damage.
func ReadList(src io.Reader) (header []avrofile.Property, manifests []File, err error) {
	container, err := avrofile.NewReader(src)
	if err != nil {
		return nil, nil, err
	}
	held := 0
	err = eachInList(container, func(borrowed *File) error {
		f := borrowed.Clone()
		held += 384 + len(f.Location) + len(f.KeyMetadata)
		for _, s := range f.Partitions {
			held += 128 + len(s.Lower) + len(s.Upper)
		}
		if held > maxListBytes {
			return fault.New(fault.Unsupported, "its entries need over %d MiB of memory, which is the limit", maxListBytes>>20)
		}
		manifests = append(manifests, f)
		return nil
	})
	return container.Header, manifests, err
}

func eachInList(container *avrofile.Reader, use func(*File) error) error {
	r, err := newListDecoder(container.Schema)
	if err != nil {
		return err
	}
	return container.Each(func(d *avrofile.Decoder) error {
		if err := r.decode(d); err != nil {
			return err
		}
		return use(&r.file)
	})
}

type listDecoder struct {
	record, summary layout
	file            File
	summaries       []Summary
	count           int
}

func newListDecoder(schema *avrofile.Type) (*listDecoder, error) {
	r := &listDecoder{record: listFields.layoutOf(schema), summaries: []Summary{}}
	if !r.record.has(idManifestPath) {
		return nil, notA("manifest-list")
	}
	if list := r.record.field(idSummaries).Type.NonNull(); list.Kind == avrofile.Array {
		r.summary = summaryFields.layoutOf(list.Items.NonNull())
	}
	return r, nil
}

func (r *listDecoder) decode(d *avrofile.Decoder) error {
	f := &r.file
	*f = File{AddedBy: Absent, FirstRowID: Absent, Files: [3]int64{Absent, Absent, Absent}, Rows: [3]int64{Absent, Absent, Absent}}
	for i, id := range r.record.ids {
		switch t := r.record.Fields[i].Type; id {
		case idManifestPath:
			f.Location = text(d, t, "location")
		case idManifestKey:
			f.KeyMetadata = text(d, t, "key_metadata")
		case idLength:
			f.Length, _ = d.OptionalLong(t)
		case idSpec:
			f.SpecID = int(max(long(d, t), -1))
		case idManifestContent:
			f.Deletes = long(d, t) > 0
		case idManifestSequence:
			f.SequenceNumber, _ = d.OptionalLong(t)
		case idMinSequence:
			f.MinSequenceNumber, _ = d.OptionalLong(t)
		case idAddedBy:
			f.AddedBy = long(d, t)
		case idAddedFiles, idExistingFiles, idDeletedFiles:
			f.Files[countedStatus[id-idAddedFiles]] = long(d, t)
		case idAddedRows, idExistingRows, idDeletedRows:
			f.Rows[countedStatus[id-idAddedRows]] = long(d, t)
		case idNextRowID:
			f.FirstRowID = long(d, t)
		case idSummaries:
			r.decodeSummaries(d, d.Branch(t))
		default:
			d.Skip(t)
		}
	}
	r.count++
	return checkLocation(d, f.Location, r.count-1)
}

// countedStatus is the order of a list's counts.
var countedStatus = [3]Status{Added, Existing, Deleted}

func (r *listDecoder) decodeSummaries(d *avrofile.Decoder, list *avrofile.Type) {
	if list.Kind != avrofile.Array || r.summary.Type == nil {
		d.Skip(list)
		return
	}
	r.summaries = r.summaries[:0]
	d.Items(list, func() {
		if len(r.summaries) == maxSummaries {
			d.Refuse("a manifest has over %d partition summaries, which is the limit", maxSummaries)
			return
		}
		if d.Branch(list.Items) != r.summary.Type || r.summary.Kind != avrofile.Record {
			d.Fail("a partition summary is null")
			return
		}
		s := Summary{ContainsNull: true}
		for i, id := range r.summary.ids {
			switch t := r.summary.Fields[i].Type; id {
			case idContainsNull:
				s.ContainsNull = *cmp.Or(boolean(d, t), &yes)
			case idContainsNaN:
				s.ContainsNaN = boolean(d, t)
			case idLower:
				s.Lower = d.OptionalBytes(t)
			case idUpper:
				s.Upper = d.OptionalBytes(t)
			default:
				d.Skip(t)
			}
		}
		r.summaries = append(r.summaries, s)
	})
	r.file.Partitions = r.summaries
}

var yes, no = true, false

func boolean(d *avrofile.Decoder, t *avrofile.Type) *bool {
	t = d.Branch(t)
	switch raw := d.Raw(t); {
	case t.Kind != avrofile.Boolean || len(raw) != 1:
		return nil
	case raw[0] == 0:
		return &no
	}
	return &yes
}

func long(d *avrofile.Decoder, t *avrofile.Type) int64 {
	if value, present := d.OptionalLong(t); present {
		return value
	}
	return Absent
}

func text(d *avrofile.Decoder, t *avrofile.Type, name string) []byte {
	value := d.OptionalBytes(t)
	if len(value) > maxText {
		d.Refuse("an entry's %s has %d bytes, and the limit is %d", name, len(value), maxText)
	}
	return value
}

func checkLocation(d *avrofile.Decoder, location []byte, position int) error {
	if d.Err() == nil && len(location) == 0 {
		return fault.New(fault.Corrupt, "entry %d has no location", position)
	}
	return d.Err()
}
