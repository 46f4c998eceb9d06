// Package manifest reads, writes and edits Iceberg's manifests and manifest lists.
// It is the one place that knows their fields.
package manifest

import (
	"fmt"
	"math"
	"slices"

	"icefs/internal/format/avrofile"
)

// Absent stands for a number that is null, or that a file's version lacks.
const Absent = math.MinInt64

// The ids that Iceberg reserves for the columns of position deletes and for metadata columns.
const (
	FileColumn        = math.MaxInt32 - 1
	PosColumn         = math.MaxInt32 - 2
	DeletePathColumn  = math.MaxInt32 - 101
	DeletePosColumn   = math.MaxInt32 - 102
	DeleteRowColumn   = math.MaxInt32 - 103
	RowIDColumn       = math.MaxInt32 - 107
	LastUpdatedColumn = math.MaxInt32 - 108
)

// FirstPartitionID is where the ids of partition fields begin. Version 1 assigns them by position.
const FirstPartitionID = 1000

// The field ids of a manifest, and then those of a list.
const (
	idStatus, idSnapshot, idDataFile, idSequence, idFileSequence = 0, 1, 2, 3, 4
	idPath, idFormat, idPartition, idRecords, idSize, idContent  = 100, 101, 102, 103, 104, 134
	idValueCounts, idNullCounts, idNaNCounts, idLowers, idUppers = 109, 110, 137, 125, 128
	idKey, idSplitOffsets, idEqualityIDs, idFirstRowID           = 131, 132, 135, 142
	idReferenced, idContentOffset, idContentSize, idColumnSizes  = 143, 144, 145, 108

	idManifestPath, idLength, idSpec, idAddedBy, idManifestContent = 500, 501, 502, 503, 517
	idAddedFiles, idExistingFiles, idDeletedFiles                  = 504, 505, 506
	idAddedRows, idExistingRows, idDeletedRows                     = 512, 513, 514
	idSummaries, idContainsNull, idContainsNaN, idLower, idUpper   = 507, 509, 518, 510, 511
	idManifestSequence, idMinSequence, idManifestKey, idNextRowID  = 515, 516, 519, 520
)

// An object is a part of an Avro schema, as JSON.
type object = map[string]any

func required(id int, name string, avroType any) object {
	return object{"name": name, "type": avroType, "field-id": id}
}

func optional(id int, name string, avroType any) object {
	return object{"name": name, "type": []any{"null", avroType}, "default": nil, "field-id": id}
}

func recordOf(name string, fields ...any) object {
	return object{"type": "record", "name": name, "fields": append([]any{}, fields...)}
}

func listOf(id int, items any) object {
	return object{"type": "array", "items": items, "element-id": id}
}

func byColumn(keyID, valueID int, values string) object {
	pair := recordOf(fmt.Sprintf("k%d_v%d", keyID, valueID), required(keyID, "key", "int"), required(valueID, "value", values))
	return object{"type": "array", "items": pair, "logicalType": "map"}
}

func listSchema() object {
	return recordOf("manifest_file",
		required(idManifestPath, "manifest_path", "string"),
		required(idLength, "manifest_length", "long"),
		required(idSpec, "partition_spec_id", "int"),
		required(idManifestContent, "content", "int"),
		required(idManifestSequence, "sequence_number", "long"),
		required(idMinSequence, "min_sequence_number", "long"),
		required(idAddedBy, "added_snapshot_id", "long"),
		required(idAddedFiles, "added_files_count", "int"),
		required(idExistingFiles, "existing_files_count", "int"),
		required(idDeletedFiles, "deleted_files_count", "int"),
		required(idAddedRows, "added_rows_count", "long"),
		required(idExistingRows, "existing_rows_count", "long"),
		required(idDeletedRows, "deleted_rows_count", "long"),
		optional(idSummaries, "partitions", listOf(508, recordOf("r508",
			required(idContainsNull, "contains_null", "boolean"),
			optional(idContainsNaN, "contains_nan", "boolean"),
			optional(idLower, "lower_bound", "bytes"),
			optional(idUpper, "upper_bound", "bytes"),
		))),
		optional(idManifestKey, "key_metadata", "bytes"),
		optional(idNextRowID, "first_row_id", "long"),
	)
}

func manifestSchema(partition ...any) object {
	return recordOf("manifest_entry",
		required(idStatus, "status", "int"),
		optional(idSnapshot, "snapshot_id", "long"),
		optional(idSequence, "sequence_number", "long"),
		optional(idFileSequence, "file_sequence_number", "long"),
		required(idDataFile, "data_file", recordOf("r2",
			required(idContent, "content", "int"),
			required(idPath, "file_path", "string"),
			required(idFormat, "file_format", "string"),
			required(idPartition, "partition", recordOf("r102", partition...)),
			required(idRecords, "record_count", "long"),
			required(idSize, "file_size_in_bytes", "long"),
			optional(idColumnSizes, "column_sizes", byColumn(117, 118, "long")),
			optional(idValueCounts, "value_counts", byColumn(119, 120, "long")),
			optional(idNullCounts, "null_value_counts", byColumn(121, 122, "long")),
			optional(idNaNCounts, "nan_value_counts", byColumn(138, 139, "long")),
			optional(idLowers, "lower_bounds", byColumn(126, 127, "bytes")),
			optional(idUppers, "upper_bounds", byColumn(129, 130, "bytes")),
			optional(idKey, "key_metadata", "bytes"),
			optional(idSplitOffsets, "split_offsets", listOf(133, "long")),
			optional(idEqualityIDs, "equality_ids", listOf(136, "int")),
			optional(140, "sort_order_id", "int"),
			optional(idFirstRowID, "first_row_id", "long"),
			optional(idReferenced, "referenced_data_file", "string"),
			optional(idContentOffset, "content_offset", "long"),
			optional(idContentSize, "content_size_in_bytes", "long"),
		)),
	)
}

// innerRecord returns the record that a field holds, directly or in a union or list. It is nil if there is none.
func innerRecord(field object) object {
	for _, part := range typeParts(field["type"]) {
		if part["fields"] != nil {
			return part
		}
	}
	return nil
}

// typeParts returns the types within a union or a list, and the list itself.
func typeParts(avroType any) (parts []object) {
	switch t := avroType.(type) {
	case object:
		return append([]object{t}, typeParts(t["items"])...)
	case []any:
		for _, branch := range t {
			parts = append(parts, typeParts(branch)...)
		}
	}
	return parts
}

// knownFields are the fields that the specification gives one record, by every name that they have had.
type knownFields map[string]object

func fieldsOf(record object, former ...object) knownFields {
	known := knownFields{}
	fields, _ := record["fields"].([]any)
	for _, field := range fields {
		if field, ok := field.(object); ok {
			former = append(former, field)
		}
	}
	for _, field := range former {
		known[fmt.Sprint(field["name"])] = field
	}
	return known
}

var (
	listFields = fieldsOf(listSchema(), required(idAddedFiles, "added_data_files_count", "int"),
		required(idExistingFiles, "existing_data_files_count", "int"), required(idDeletedFiles, "deleted_data_files_count", "int"))
	summaryFields  = fieldsOf(innerRecord(listFields["partitions"]))
	entryFields    = fieldsOf(manifestSchema())
	dataFileFields = fieldsOf(innerRecord(entryFields["data_file"]),
		required(105, "block_size_in_bytes", "long"), optional(111, "distinct_counts", byColumn(123, 124, "long")))
)

// A layout is a record of one file's schema, with the id of each field.
type layout struct {
	*avrofile.Type
	ids []int
}

// layoutOf goes by names first, because some writers record no ids.
func (known knownFields) layoutOf(record *avrofile.Type) layout {
	l := layout{record, make([]int, len(record.Fields))}
	for i, field := range record.Fields {
		l.ids[i] = field.ID
		if spec, found := known[field.Name]; found {
			l.ids[i] = spec["field-id"].(int)
		}
	}
	return l
}

// field returns the field with an id. If there is none, it has no name and the null type.
func (l layout) field(id int) avrofile.Field {
	if i := slices.Index(l.ids, id); i >= 0 {
		return l.Fields[i]
	}
	return avrofile.Field{Type: &avrofile.Type{}}
}

func (l layout) has(id int) bool { return slices.Contains(l.ids, id) }

// IsOwnField reports whether a file that has a top-level field of this name is a manifest or a list.
func IsOwnField(name string) bool { return name == "data_file" || name == "manifest_path" }
