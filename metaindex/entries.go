package metaindex

import (
	"io"
	"strings"

	"github.com/apache/iceberg-go"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/avrofile"
)

// Limits on one manifest or list, far above Iceberg's target of 8 MB. Entries
// can compress a thousandfold, so the file's size does not bound them.
const (
	maxLocation     = 16 << 10
	maxKeyMetadata  = 16 << 10
	maxEntriesBytes = 512 << 20
	// entryCost is what an entry takes besides its text, and linkCost what it takes if its file is known.
	entryCost = 160
	linkCost  = 8
	// chargeStep spares most entries the budget's lock.
	chargeStep = 256 << 10
)

// An entry is a file as one list or manifest names it.
type entry struct {
	path, location, keyMetadata string
	size, records               int64
	kind                        Kind
	format                      Format
	hasRecords, deleted         bool
	// counts is how many of a list's three counts of entries are in records.
	counts uint8
	vector Vector
	// text holds the strings of all the entries of one manifest.
	text *textSlab
}

func (e *entry) cost() int {
	return entryCost + len(e.location) + len(e.keyMetadata) + len(e.vector.DataFile)
}

var spareEntries task.Spares[entry]

// A fieldReader reads one field of a record into an entry.
type fieldReader func(*avrofile.Decoder, *avrofile.Type, *entry)

var listFields = map[string]fieldReader{
	"manifest_path": func(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
		readLocation(d, t, e)
		e.kind, e.format = Manifest, Avro
		if strings.HasSuffix(e.location, ".parquet") {
			e.format = Parquet
		}
	},
	"manifest_length": readSize,
	"key_metadata":    readKey,

	"added_files_count": readCount, "existing_files_count": readCount, "deleted_files_count": readCount,
	// Their names in older lists.
	"added_data_files_count": readCount, "existing_data_files_count": readCount, "deleted_data_files_count": readCount,
}

var dataFileFields = map[string]fieldReader{
	"file_path":          readLocation,
	"file_size_in_bytes": readSize,
	"key_metadata":       readKey,
	"content": func(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
		switch content, _ := d.OptionalLong(t); content {
		case int64(iceberg.EntryContentData):
		case int64(iceberg.EntryContentPosDeletes):
			e.kind = max(e.kind, PositionDeletes)
		case int64(iceberg.EntryContentEqDeletes):
			e.kind = EqualityDeletes
		default:
			d.Fail("an entry has the unknown content %d", content)
		}
	},
	"file_format": func(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
		e.format = parseFormat(string(d.OptionalBytes(t)))
		if e.format == Puffin {
			e.kind = DeletionVector
		}
	},
	"record_count":          func(d *avrofile.Decoder, t *avrofile.Type, e *entry) { e.records, e.hasRecords = d.OptionalLong(t) },
	"content_offset":        func(d *avrofile.Decoder, t *avrofile.Type, e *entry) { e.vector.Offset, _ = d.OptionalLong(t) },
	"content_size_in_bytes": func(d *avrofile.Decoder, t *avrofile.Type, e *entry) { e.vector.Length, _ = d.OptionalLong(t) },
	"referenced_data_file": func(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
		e.vector.DataFile = e.readText(d, t, "referenced_data_file", maxLocation)
	},
}

func readLocation(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
	e.location = e.readText(d, t, "location", maxLocation)
}

func readKey(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
	e.keyMetadata = e.readText(d, t, "key_metadata", maxKeyMetadata)
}

func (e *entry) readText(d *avrofile.Decoder, t *avrofile.Type, name string, limit int) string {
	text := d.OptionalBytes(t)
	if len(text) > limit {
		d.Fail("an entry's %s has %d bytes, and the limit is %d", name, len(text), limit)
		return ""
	}
	return e.text.get(e.text.keepBytes(text))
}

func readSize(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
	size, _ := d.OptionalLong(t)
	e.size = max(size, 0)
}

func readCount(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
	if count, present := d.OptionalLong(t); present && count >= 0 {
		e.records, e.counts = e.records+count, e.counts+1
		e.hasRecords = e.counts == 3
	}
}

func readStatus(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
	status, _ := d.OptionalLong(t)
	e.deleted = status == int64(iceberg.EntryStatusDELETED)
}

// project returns a reader of a record that skips the fields it has no reader for.
func project(record *avrofile.Type, wanted map[string]fieldReader) fieldReader {
	readers := make([]fieldReader, len(record.Fields))
	for i, field := range record.Fields {
		readers[i] = wanted[field.Name]
	}
	return func(d *avrofile.Decoder, t *avrofile.Type, e *entry) {
		if d.Branch(t) != record {
			d.Fail("an entry is null")
			return
		}
		for i, read := range readers {
			if fieldType := record.Fields[i].Type; read != nil {
				read(d, fieldType, e)
			} else {
				d.Skip(fieldType)
			}
		}
	}
}

func entryReader(schema *avrofile.Type, kind Kind) (fieldReader, error) {
	for _, field := range schema.Fields {
		switch {
		case kind == ManifestList && field.Name == "manifest_path":
			return project(schema, listFields), nil
		case kind == Manifest && field.Name == "data_file":
			dataFile := project(field.Type.NonNull(), dataFileFields)
			return project(schema, map[string]fieldReader{"status": readStatus, "data_file": dataFile}), nil
		}
	}
	return nil, fault.New(fault.Corrupt, "its records are not those of a %s of format version 1 to 4: it was replaced, or needs a newer icefs", kind)
}

// readEntries returns the entries of a list or manifest: on failure, those before the damage.
func (r *reading) readEntries(container io.Reader, kind Kind, pathOf func(string) string) (entries []entry, err error) {
	reader, err := avrofile.NewMeteredReader(container, r.take)
	if err != nil {
		return nil, err
	}
	read, err := entryReader(reader.Schema, kind)
	if err != nil {
		return nil, err
	}
	entries = spareEntries.Get()
	var e entry
	text := &textSlab{}
	held, charged := 0, 0
	err = reader.Each(func(d *avrofile.Decoder) error {
		e = entry{kind: Data, text: text}
		if read(d, reader.Schema, &e); d.Err() != nil {
			return d.Err()
		}
		if e.location == "" {
			return fault.New(fault.Corrupt, "entry %d has no location", len(entries))
		}
		if held += e.cost(); held > maxEntriesBytes {
			return fault.New(fault.Corrupt, "its entries need over %d MiB of memory, which is the limit for one %s", maxEntriesBytes>>20, kind)
		}
		if held-charged >= chargeStep {
			r.take(held - charged)
			if err := r.budget.fits(int64(held)); err != nil {
				return err
			}
			charged = held
		}
		if !e.hasRecords || e.records < 0 || e.kind == DeletionVector { // a vector's count is not its file's
			e.records, e.hasRecords = 0, false
		}
		e.path = pathOf(e.location)
		entries = append(entries, e)
		return nil
	})
	return entries, err
}
