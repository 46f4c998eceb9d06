package rewrite

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/table"
	"icefs/metaindex"
)

// Positions in summaryFields.
const (
	statuses     = 3
	addedByField = 2 * statuses
)

var (
	// summaryFields are optional in a version 1 list only. The counts are in the order of the entry statuses.
	summaryFields = [...]addedField{
		{505, "existing_files_count", "int"}, {504, "added_files_count", "int"}, {506, "deleted_files_count", "int"},
		{513, "existing_rows_count", "long"}, {512, "added_rows_count", "long"}, {514, "deleted_rows_count", "long"},
		{503, "added_snapshot_id", "long"},
	}
	zeroFields = []addedField{{517, "content", "int"}, {515, "sequence_number", "long"}, {516, "min_sequence_number", "long"}}
	listFields = slices.Concat(summaryFields[:], zeroFields, []addedField{{519, "key_metadata", "bytes"}})
)

// widenList gives a list the form of version 2, if it has an older one. DuckDB
// needs its sequence numbers, and iceberg-go then refuses optional counts.
func (u *Upgrade) widenList(ctx context.Context, reader *avrofile.Reader) (eachRecord, error) {
	old := reader.Schema.Fields
	optional := map[string]int{} // by name, positions in summaryFields
	kept := slices.DeleteFunc(slices.Clone(old), func(field avrofile.Field) bool {
		at := slices.IndexFunc(summaryFields[:], func(f addedField) bool { return f.is(field) })
		if at < 0 || field.Type.Kind != avrofile.Union {
			return false
		}
		optional[field.Name] = at
		return true
	})
	added := missingFrom(kept, listFields...)
	if len(added) == 0 {
		return reader.Each, nil
	}
	dropProperties(reader, "format-version") // a list need not have one
	err := editSchema(reader, func(schema document) {
		schema.Filter("fields", func(field document) bool { _, replaced := optional[field.Text("name")]; return !replaced })
		addFields(schema, added)
	})
	return converted(reader, func(wide []byte, d *avrofile.Decoder) ([]byte, error) {
		var location []byte
		var values [len(summaryFields)]int64
		var present [len(summaryFields)]bool
		for _, field := range old {
			if at, replaced := optional[field.Name]; replaced {
				values[at], present[at] = d.OptionalLong(field.Type)
				continue
			}
			raw := d.Raw(field.Type)
			if wide = append(wide, raw...); field.Name == "manifest_path" {
				location = avrofile.NewDecoder(raw).OptionalBytes(field.Type)
			}
		}
		for _, field := range added {
			at := slices.Index(summaryFields[:], field)
			if at < 0 || d.Err() != nil {
				wide = append(wide, 0)
				continue
			}
			if !present[at] {
				s, err := u.summarize(ctx, u.table.Path(string(location)))
				if err != nil {
					return nil, err
				}
				values[at] = s.values[at]
			}
			wide = avrofile.AppendLong(wide, values[at])
		}
		return wide, nil
	}), err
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
	for _, field := range listFields {
		fields = append(fields, string(field.schema()))
	}
	writer, err := avrofile.NewWriter(dst, []avrofile.Property{
		{Key: "avro.schema", Value: fmt.Appendf(nil, `{"type":"record","name":"manifest_file","fields":[%s]}`, strings.Join(fields, ","))},
		{Key: "snapshot-id", Value: strconv.AppendInt(nil, s.ID, 10)},
	}, avrofile.Deflate)
	if err != nil {
		return err
	}
	const notNull = 1 // the branch of the key's union
	for _, manifest := range manifests {
		summary, err := u.summarize(ctx, manifest.Path)
		if err != nil {
			return err
		}
		entry := avrofile.AppendBytes(nil, u.target.Location(manifest))
		entry = avrofile.AppendLong(avrofile.AppendLong(entry, copies[manifest.Path].Size), summary.specID)
		for _, value := range summary.values {
			entry = avrofile.AppendLong(entry, value)
		}
		entry = append(entry, make([]byte, len(zeroFields))...)
		if err := writer.Append(avrofile.AppendBytes(avrofile.AppendLong(entry, notNull), copies[manifest.Path].KeyMetadata)); err != nil {
			return err
		}
	}
	return writer.Flush()
}
