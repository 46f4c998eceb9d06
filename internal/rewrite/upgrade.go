package rewrite

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"icefs/internal/avrofile"
	"icefs/internal/fault"
	"icefs/internal/table"
	"icefs/internal/tablemeta"
	"icefs/metaindex"
)

// An Upgrade makes the files of an encrypted copy, which has format version 3.
// Old manifests and lists keep their form, and only gain what they lack: a
// place for keys, and the counts from which the next commit assigns row ids.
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

// An optionalField is a field of Iceberg's Avro schemas that may be null.
type optionalField struct {
	id         int
	name, kind string
}

func (f optionalField) schema() json.RawMessage {
	return fmt.Appendf(nil, `{"name":%q,"type":["null",%q],"default":null,"field-id":%d}`, f.name, f.kind, f.id)
}

var (
	fileKeyField = optionalField{131, "key_metadata", "bytes"}
	listKeyField = optionalField{519, "key_metadata", "bytes"}
	// summaryFields are optional in a version 1 list only. The counts are in the order of the entry statuses.
	summaryFields = [...]optionalField{
		{505, "existing_files_count", "int"}, {504, "added_files_count", "int"}, {506, "deleted_files_count", "int"},
		{513, "existing_rows_count", "long"}, {512, "added_rows_count", "long"}, {514, "deleted_rows_count", "long"},
		{503, "added_snapshot_id", "long"},
	}
)

// Positions in summaryFields.
const (
	statuses     = 3
	addedByField = 2 * statuses
)

// nameIn returns what a record calls the field, since writers differ; or "" if it lacks it.
func (f optionalField) nameIn(record *avrofile.Type) string {
	for _, field := range record.Fields {
		if field.ID == f.id || field.Name == f.name {
			return field.Name
		}
	}
	return ""
}

// widen changes the header and schema of a manifest's or list's reader to have
// the fields that they lack, and returns its Each for records of that schema.
func (u *Upgrade) widen(ctx context.Context, file metaindex.File, reader *avrofile.Reader) (func(func(*avrofile.Decoder) error) error, error) {
	old, isList := reader.Schema, file.Kind == metaindex.ManifestList
	record, missing := old, append(summaryFields[:len(summaryFields):len(summaryFields)], listKeyField)
	last := len(old.Fields) - 1 // the field after whose bytes the new ones go
	if !isList {
		last = slices.IndexFunc(old.Fields, func(f avrofile.Field) bool { return f.Name == "data_file" })
		if file.Kind != metaindex.Manifest || last < 0 {
			return reader.Each, nil
		}
		record, missing = old.Fields[last].Type, []optionalField{fileKeyField}
	}
	missing = slices.DeleteFunc(missing, func(f optionalField) bool { return f.nameIn(record) != "" })
	if len(missing) == 0 && !isList {
		return reader.Each, nil
	}
	if err := addFields(reader, missing, isList); err != nil {
		return nil, fault.New(fault.Corrupt, "its Avro schema cannot be given a place for keys: %v", err)
	}
	var wide []byte
	return func(use func(*avrofile.Decoder) error) error {
		return reader.Each(func(d *avrofile.Decoder) (err error) {
			wide = wide[:0]
			for i, field := range old.Fields {
				if wide = append(wide, d.Raw(field.Type)...); i == last {
					wide = append(wide, make([]byte, len(missing))...) // each is null
				}
			}
			if isList && d.Err() == nil {
				wide, err = u.withSummary(ctx, wide, reader.Schema)
			}
			if err != nil || d.Err() != nil {
				return err
			}
			widened := avrofile.NewDecoder(wide)
			if err = use(widened); widened.Err() != nil {
				return widened.Err()
			}
			return err
		})
	}, nil
}

// addFields adds fields at the end of a list's record, or of a manifest's data_file.
func addFields(reader *avrofile.Reader, added []optionalField, isList bool) error {
	if len(added) == 0 {
		return nil
	}
	object, err := tablemeta.ParseObject(reader.Property("avro.schema"))
	if err != nil {
		return err
	}
	extend := func(record document) {
		var fields []json.RawMessage
		record.get("fields", &fields)
		for _, field := range added {
			fields = append(fields, field.schema())
		}
		record.set("fields", fields)
	}
	schema := newDocument(object)
	if isList {
		extend(schema)
	} else {
		schema.filter("fields", func(field document) bool {
			if field.text("name") == "data_file" {
				field.edit("type", extend)
			}
			return true
		})
	}
	text, err := schema.marshal()
	if err != nil {
		return err
	}
	// Java's second copy of the schema is optional, and would now disagree.
	reader.Header = slices.DeleteFunc(reader.Header, func(p avrofile.Property) bool { return p.Key == "avro.schema" || p.Key == "iceberg.schema" })
	reader.Header = append(reader.Header, avrofile.Property{Key: "avro.schema", Value: text})
	reader.Schema, err = avrofile.ParseSchema(text)
	return err
}

// withSummary fills in those of a list entry's summaryFields that are null.
func (u *Upgrade) withSummary(ctx context.Context, encoded []byte, schema *avrofile.Type) ([]byte, error) {
	null := map[string]bool{}
	d := avrofile.NewDecoder(encoded)
	for _, field := range schema.Fields {
		branch := d.Branch(field.Type)
		d.Skip(branch)
		null[field.Name] = branch.Kind == avrofile.Null
	}
	d = avrofile.NewDecoder(encoded)
	entry := d.Fields(schema)
	for i, field := range summaryFields {
		if name := field.nameIn(schema); null[name] {
			s, err := u.summarize(ctx, u.table.Path(string(entry.Bytes("manifest_path"))))
			if err != nil {
				return nil, err
			}
			entry.SetLong(name, s.values[i])
		}
	}
	return entry.Append(nil), d.Err()
}

// A summary is what a list says of a manifest.
type summary struct {
	specID int64
	values [len(summaryFields)]int64
}

func (u *Upgrade) summarize(ctx context.Context, path string) (*summary, error) {
	if known, found := u.summaries.Load(path); found {
		return known.(*summary), nil
	}
	manifest, err := u.table.Lookup(ctx, path)
	if err != nil {
		return nil, err
	}
	container, err := u.table.OpenAvro(ctx, manifest)
	if err != nil {
		return nil, Blame(manifest, err)
	}
	defer func() { _ = container.Close() }()
	s, err := readSummary(container)
	if err != nil {
		return nil, Blame(manifest, err)
	}
	u.summaries.Store(path, s)
	return s, nil
}

func readSummary(manifest io.Reader) (*summary, error) {
	reader, err := avrofile.NewReader(manifest)
	if err != nil {
		return nil, err
	}
	s := &summary{}
	if id := reader.Property("partition-spec-id"); id != nil {
		if s.specID, err = strconv.ParseInt(string(id), 10, 32); err != nil {
			return nil, fault.New(fault.Corrupt, "its partition-spec-id is not a number")
		}
	}
	var writerKnown bool
	return s, reader.Each(func(d *avrofile.Decoder) error {
		entry := d.Fields(reader.Schema)
		status := entry.Long("status")
		if status < 0 || status >= statuses {
			return fault.New(fault.Corrupt, "an entry has the unknown status %d", status)
		}
		s.values[status]++
		entry.Edit("data_file", func(file *avrofile.Fields) { s.values[statuses+status] += file.Long("record_count") })
		// Only an entry that adds or deletes a file names the snapshot that wrote the manifest.
		if !writerKnown {
			s.values[addedByField], writerKnown = entry.Long("snapshot_id"), status != int64(iceberg.EntryStatusEXISTING)
		}
		return nil
	})
}

// ListOf returns a snapshot's manifest list: its own, or else the one that List makes for it.
func (u *Upgrade) ListOf(s table.Snapshot) metaindex.File {
	path := fmt.Sprintf("metadata/snap-%d-upgraded.avro", s.ID)
	if s.ManifestList != "" {
		path = u.table.Path(s.ManifestList)
	}
	return metaindex.File{Path: path, Kind: metaindex.ManifestList}
}

// List writes the plaintext of a manifest list for a version 1 snapshot that
// names its manifests itself, and so has no place for their keys.
func (u *Upgrade) List(ctx context.Context, dst io.Writer, s table.Snapshot) error {
	_, manifests, err := u.table.Manifests(ctx, s)
	if err != nil {
		return err
	}
	copies, err := u.target.Live(ctx, manifests)
	if err != nil {
		return err
	}
	fields := []string{
		`{"name":"manifest_path","type":"string","field-id":500}`,
		`{"name":"manifest_length","type":"long","field-id":501}`,
		`{"name":"partition_spec_id","type":"int","field-id":502}`,
	}
	for _, field := range summaryFields {
		fields = append(fields, string(field.schema()))
	}
	fields = append(fields, string(listKeyField.schema()))
	writer, err := avrofile.NewWriter(dst, []avrofile.Property{
		{Key: "avro.schema", Value: fmt.Appendf(nil, `{"type":"record","name":"manifest_file","fields":[%s]}`, strings.Join(fields, ","))},
		{Key: "snapshot-id", Value: strconv.AppendInt(nil, s.ID, 10)},
		{Key: "format-version", Value: []byte("1")},
	}, avrofile.Deflate)
	if err != nil {
		return err
	}
	const notNull = 1 // the branch of an optionalField
	for _, manifest := range manifests {
		summary, err := u.summarize(ctx, manifest.Path)
		if err != nil {
			return err
		}
		entry := avrofile.AppendBytes(nil, u.target.Location(manifest))
		entry = avrofile.AppendLong(avrofile.AppendLong(entry, copies[manifest.Path].Size), summary.specID)
		for _, value := range summary.values {
			entry = avrofile.AppendLong(avrofile.AppendLong(entry, notNull), value)
		}
		if err := writer.Append(avrofile.AppendBytes(avrofile.AppendLong(entry, notNull), copies[manifest.Path].KeyMetadata)); err != nil {
			return err
		}
	}
	return writer.Flush()
}
