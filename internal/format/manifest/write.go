package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
)

// Header makes an Avro header of keys, each followed by its value.
func Header(pairs ...any) (header []avrofile.Property) {
	for pair := range slices.Chunk(pairs, 2) {
		header = append(header, avrofile.Property{Key: fmt.Sprint(pair[0]), Value: fmt.Append(nil, pair[1])})
	}
	return header
}

// withSchema replaces a header's schema. Java's second copy of it is optional, and would now disagree.
func withSchema(header []avrofile.Property, schema object) []avrofile.Property {
	text, _ := json.Marshal(schema) // it holds only what JSON can spell
	header = slices.DeleteFunc(slices.Clone(header), func(p avrofile.Property) bool { return p.Key == "avro.schema" || p.Key == "iceberg.schema" })
	return append(header, avrofile.Property{Key: "avro.schema", Value: text})
}

// WriteList writes a list that readers of version 2 and 3 accept. Each manifest must be complete.
func WriteList(dst io.Writer, header []avrofile.Property, manifests []File) error {
	schema := listSchema()
	hasRowIDs := slices.ContainsFunc(header, func(p avrofile.Property) bool { return p.Key == "format-version" && string(p.Value) >= "3" }) ||
		slices.ContainsFunc(manifests, func(f File) bool { return f.FirstRowID != Absent })
	if fields := schema["fields"].([]any); !hasRowIDs { // iceberg-go refuses the field in an older list
		schema["fields"] = fields[:len(fields)-1]
	}
	w, err := avrofile.NewWriter(dst, withSchema(header, schema), avrofile.Deflate)
	if err != nil {
		return err
	}
	for _, f := range manifests {
		if !f.IsComplete() {
			return fmt.Errorf("the list has no valid counts for %s: rewrite the table's manifests with an engine first", f.Location)
		}
		if err := w.Append(f.encode(hasRowIDs)); err != nil {
			return err
		}
	}
	return w.Flush()
}

// AssignRowIDs gives the data manifests that lack row ids those from first on, and returns how many it used.
func AssignRowIDs(manifests []File, first int64) (used int64) {
	for i := range manifests {
		if f := &manifests[i]; !f.Deletes && f.FirstRowID == Absent {
			f.FirstRowID = first + used
			used += f.Rows[Added] + f.Rows[Existing]
		}
	}
	return used
}

func (f *File) encode(withRowID bool) []byte {
	r := new(record)
	r.bytes(f.Location)
	r.long(f.Length, int64(f.SpecID))
	if f.Deletes {
		r.long(1)
	} else {
		r.long(0)
	}
	r.long(f.SequenceNumber, f.MinSequenceNumber, f.AddedBy)
	r.long(f.Files[Added], f.Files[Existing], f.Files[Deleted], f.Rows[Added], f.Rows[Existing], f.Rows[Deleted])
	optionalList(r, f.Partitions, func(s Summary) {
		r.boolean(s.ContainsNull)
		if r.present(s.ContainsNaN != nil) {
			r.boolean(*s.ContainsNaN)
		}
		r.optionalBytes(s.Lower)
		r.optionalBytes(s.Upper)
	})
	r.optionalBytes(f.KeyMetadata)
	if withRowID && r.present(f.FirstRowID != Absent) {
		r.long(f.FirstRowID)
	}
	return *r
}

// A PartitionField is one field of a partition spec.
type PartitionField struct {
	ID   int
	Name string
	// Type is that of the field's values.
	Type *column.Type
}

// A DataFile is a file that a snapshot adds.
type DataFile struct {
	// Format is PARQUET if it is empty.
	Format      string
	Location    string
	KeyMetadata []byte
	// Partition has each field's value in Iceberg's binary form, or nil for null.
	Partition                  [][]byte
	Records, Size              int64
	Sizes, Values, Nulls, NaNs map[int]int64
	Lower, Upper               map[int][]byte
	SplitOffsets               []int64
	// SequenceNumber is that of the rows, or nil for the snapshot's.
	SequenceNumber *int64
	// FirstRowID is nil for one from the list.
	FirstRowID *int64
}

// WriteAdded writes a version 3 manifest of the files that a snapshot adds. Their
// sequence numbers and row ids come from the list. The result has AddedBy, the counts and the summaries.
func WriteAdded(dst io.Writer, header []avrofile.Property, spec []PartitionField, snapshotID int64, files []DataFile) (File, error) {
	written := File{AddedBy: snapshotID, FirstRowID: Absent}
	var partition []any
	for _, field := range spec {
		avroField := optional(field.ID, avroName(field.Name), partitionType(field))
		if avroField["name"] != field.Name {
			avroField["iceberg-field-name"] = field.Name
		}
		partition = append(partition, avroField)
	}
	partitionJSON, _ := json.Marshal(recordOf("partition", partition...)) // it holds only what JSON can spell
	partitionRecord, err := avrofile.ParseSchema(partitionJSON)
	if err != nil {
		return written, err
	}
	summaries := summarizerOf(partitionRecord)
	w, err := avrofile.NewWriter(dst, withSchema(header, manifestSchema(partition...)), avrofile.Deflate)
	if err != nil {
		return written, err
	}
	for _, file := range files {
		written.Files[Added]++
		written.Rows[Added] += file.Records
		entry, err := file.encode(spec, snapshotID)
		if err != nil {
			return written, fmt.Errorf("%s: %w", file.Location, err)
		}
		if err := w.Append(entry); err != nil {
			return written, err
		}
		values := make([]PartitionValue, len(spec))
		for i := range values {
			values[i].Value = file.Partition[i]
		}
		summaries.add(values)
	}
	written.Partitions = summaries.summaries
	return written, w.Flush()
}

func (f *DataFile) encode(spec []PartitionField, snapshotID int64) ([]byte, error) {
	r := new(record)
	r.long(int64(Added))
	r.present(true)
	r.long(snapshotID)
	if r.present(f.SequenceNumber != nil) {
		r.long(*f.SequenceNumber)
	}
	r.nulls(1) // the file's own sequence number
	r.long(int64(Data))
	r.bytes([]byte(f.Location))
	r.bytes([]byte(cmp.Or(f.Format, "PARQUET")))
	for i, field := range spec {
		if err := r.partitionValue(field.Type, f.Partition[i]); err != nil {
			return nil, err
		}
	}
	r.long(f.Records, f.Size)
	long := func(n int64) { r.long(n) }
	for _, counts := range []map[int]int64{f.Sizes, f.Values, f.Nulls, f.NaNs} {
		optionalMap(r, counts, long)
	}
	optionalMap(r, f.Lower, r.bytes)
	optionalMap(r, f.Upper, r.bytes)
	r.optionalBytes(f.KeyMetadata)
	optionalList(r, f.SplitOffsets, long)
	r.nulls(1) // equality ids
	r.present(true)
	r.long(0) // the sort order that promises nothing
	if r.present(f.FirstRowID != nil) {
		r.long(*f.FirstRowID)
	}
	r.nulls(3) // the fields of deletes
	return *r, nil
}
