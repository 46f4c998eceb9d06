package rewrite

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// An Upgrade makes the files of an encrypted copy, which has format version 3.
// Old manifests and lists only gain what they lack: a place for keys, sequence
// numbers, and the counts from which the next commit assigns row ids.
type Upgrade struct {
	table     *table.Table
	target    Target
	summaries sync.Map // a manifest's path to its *summary
}

// NewUpgrade returns the Upgrade of a table of version 1 to 3.
func NewUpgrade(t *table.Table, target Target) *Upgrade { return &Upgrade{table: t, target: target} }

// File is like the function File.
func (u *Upgrade) File(ctx context.Context, dst io.Writer, file metaindex.File) (Stored, error) {
	return rewriter{table: u.table, target: u.target, upgrade: u}.file(ctx, dst, file)
}

// An addedField is a field of Iceberg's Avro schemas that old files lack. One zero byte is its default: null for a key, and else 0.
type addedField struct {
	id         int
	name, kind string
}

func (f addedField) schema() json.RawMessage {
	if f.kind == "bytes" {
		return fmt.Appendf(nil, `{"name":%q,"type":["null","bytes"],"default":null,"field-id":%d}`, f.name, f.id)
	}
	return fmt.Appendf(nil, `{"name":%q,"type":%q,"field-id":%d}`, f.name, f.kind, f.id)
}

// is also goes by the id, since writers differ in names.
func (f addedField) is(field avrofile.Field) bool { return field.ID == f.id || field.Name == f.name }

func missingFrom(present []avrofile.Field, wanted ...addedField) []addedField {
	return slices.DeleteFunc(slices.Clone(wanted), func(f addedField) bool { return slices.ContainsFunc(present, f.is) })
}

var (
	fileKeyField = addedField{131, "key_metadata", "bytes"}
	// Version 1 lacks sequence numbers, which then count as 0. DuckDB assumes that only while the table has version 1.
	entrySequenceFields = []addedField{{3, "sequence_number", "long"}, {4, "file_sequence_number", "long"}}
)

// An eachRecord is like avrofile.Reader's Each.
type eachRecord = func(use func(*avrofile.Decoder) error) error

// widen changes the header and schema of a manifest's or list's reader to have
// the fields that they lack, and returns its Each for records of that schema.
func (u *Upgrade) widen(ctx context.Context, file metaindex.File, reader *avrofile.Reader) (eachRecord, error) {
	if file.Kind == metaindex.ManifestList {
		return u.widenList(ctx, reader)
	}
	old := reader.Schema.Fields
	dataFile := slices.IndexFunc(old, func(f avrofile.Field) bool { return f.Name == "data_file" })
	if file.Kind != metaindex.Manifest || dataFile < 0 {
		return reader.Each, nil
	}
	var inEntry []addedField
	if u.table.Meta.FormatVersion == 1 { // in a later table, entries may inherit other numbers
		inEntry = missingFrom(old, entrySequenceFields...)
	}
	inDataFile := missingFrom(old[dataFile].Type.NonNull().Fields, fileKeyField)
	if len(inEntry)+len(inDataFile) == 0 {
		return reader.Each, nil
	}
	err := editSchema(reader, func(schema document) {
		addFields(schema, inEntry)
		editDataFile(schema, func(record document) { addFields(record, inDataFile) })
	})
	return converted(reader, func(wide []byte, d *avrofile.Decoder) ([]byte, error) {
		for i, field := range old {
			if wide = append(wide, d.Raw(field.Type)...); i == dataFile {
				wide = append(wide, make([]byte, len(inDataFile))...)
			}
		}
		return append(wide, make([]byte, len(inEntry))...), nil
	}), err
}

// converted returns a reader's Each for the records that convert appends to a buffer.
func converted(reader *avrofile.Reader, convert func([]byte, *avrofile.Decoder) ([]byte, error)) eachRecord {
	var wide []byte
	return func(use func(*avrofile.Decoder) error) error {
		return reader.Each(func(d *avrofile.Decoder) (err error) {
			if wide, err = convert(wide[:0], d); err != nil || d.Err() != nil {
				return err
			}
			widened := avrofile.NewDecoder(wide)
			err = use(widened)
			return cmp.Or(widened.Err(), err)
		})
	}
}

func addFields(record document, added []addedField) {
	for _, field := range added {
		record.Append("fields", field.schema())
	}
}

// editSchema changes a reader's schema, and its header to match.
func editSchema(reader *avrofile.Reader, change func(document)) error {
	schema, err := tablemeta.ParseObject(reader.Property("avro.schema"))
	var text []byte
	if err == nil {
		change(schema)
		text, err = schema.MarshalJSON()
	}
	if err == nil {
		reader.Schema, err = avrofile.ParseSchema(text)
	}
	if err != nil {
		return fault.New(fault.Corrupt, "its Avro schema cannot be upgraded: %v", err)
	}
	dropProperties(reader, "avro.schema", "iceberg.schema") // Java's second copy is optional, and would now disagree
	reader.Header = append(reader.Header, avrofile.Property{Key: "avro.schema", Value: text})
	return nil
}

func dropProperties(reader *avrofile.Reader, keys ...string) {
	reader.Header = slices.DeleteFunc(reader.Header, func(p avrofile.Property) bool { return slices.Contains(keys, p.Key) })
}
