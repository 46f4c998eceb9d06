package rewrite

import (
	"encoding/json"
	"slices"

	"icefs/internal/format/avrofile"
	"icefs/metaindex"
)

// An idTree gives the ids that the spec has for a record's fields, by name.
type idTree map[string]fieldIDs

type fieldIDs struct {
	id int
	// element is the id of a list's items. A map, which is a list of keys and values, has none.
	element int
	fields  idTree
}

func mapIDs(id, key, value int) fieldIDs {
	return fieldIDs{id: id, fields: idTree{"key": {id: key}, "value": {id: value}}}
}

var listIDs = idTree{
	"manifest_path": {id: 500}, "manifest_length": {id: 501}, "partition_spec_id": {id: 502}, "added_snapshot_id": {id: 503},
	"added_files_count": {id: 504}, "existing_files_count": {id: 505}, "deleted_files_count": {id: 506},
	"added_data_files_count": {id: 504}, "existing_data_files_count": {id: 505}, "deleted_data_files_count": {id: 506},
	"added_rows_count": {id: 512}, "existing_rows_count": {id: 513}, "deleted_rows_count": {id: 514},
	"sequence_number": {id: 515}, "min_sequence_number": {id: 516}, "content": {id: 517}, "key_metadata": {id: 519}, "first_row_id": {id: 520},
	"partitions": {507, 508, idTree{"contains_null": {id: 509}, "lower_bound": {id: 510}, "upper_bound": {id: 511}, "contains_nan": {id: 518}}},
}

func manifestIDs(partition idTree) idTree {
	return idTree{
		"status": {id: 0}, "snapshot_id": {id: 1}, "sequence_number": {id: 3}, "file_sequence_number": {id: 4},
		"data_file": {id: 2, fields: idTree{
			"file_path": {id: 100}, "file_format": {id: 101}, "partition": {id: 102, fields: partition}, "record_count": {id: 103},
			"file_size_in_bytes": {id: 104}, "block_size_in_bytes": {id: 105}, "key_metadata": {id: 131}, "content": {id: 134},
			"column_sizes": mapIDs(108, 117, 118), "value_counts": mapIDs(109, 119, 120), "null_value_counts": mapIDs(110, 121, 122),
			"distinct_counts": mapIDs(111, 123, 124), "nan_value_counts": mapIDs(137, 138, 139),
			"lower_bounds": mapIDs(125, 126, 127), "upper_bounds": mapIDs(128, 129, 130),
			"split_offsets": {id: 132, element: 133}, "equality_ids": {id: 135, element: 136}, "sort_order_id": {id: 140},
			"first_row_id": {id: 142}, "referenced_data_file": {id: 143}, "content_offset": {id: 144}, "content_size_in_bytes": {id: 145},
		}},
	}
}

// addFieldIDs gives a manifest's or list's schema the ids that it lacks. Most
// readers need them, and Java goes by names only while there is not a single id.
func addFieldIDs(file metaindex.File, reader *avrofile.Reader) error {
	var ids idTree
	switch {
	case !slices.ContainsFunc(reader.Schema.Fields, func(f avrofile.Field) bool { return f.ID < 0 }):
		return nil
	case file.Kind == metaindex.ManifestList:
		ids = listIDs
	case file.Kind == metaindex.Manifest:
		ids = manifestIDs(partitionIDs(reader))
	default:
		return nil
	}
	return editSchema(reader, ids.stamp)
}

// partitionIDs goes by position, since Avro's rules may have changed a name.
func partitionIDs(manifest *avrofile.Reader) idTree {
	var spec []struct {
		ID int `json:"field-id"`
	}
	_ = json.Unmarshal(manifest.Property("partition-spec"), &spec) // without one, ids are assigned as in version 1
	ids := idTree{}
	for i, field := range fieldsOf(fieldsOf(manifest.Schema.Fields, "data_file"), "partition") {
		ids[field.Name] = fieldIDs{id: firstPartitionID + i}
		if i < len(spec) && spec[i].ID != 0 {
			ids[field.Name] = fieldIDs{id: spec[i].ID}
		}
	}
	return ids
}

// fieldsOf returns the fields of the record with a name, which may be optional.
func fieldsOf(fields []avrofile.Field, name string) []avrofile.Field {
	if at := slices.IndexFunc(fields, func(f avrofile.Field) bool { return f.Name == name }); at >= 0 {
		return fields[at].Type.NonNull().Fields
	}
	return nil
}

func (ids idTree) stamp(record document) {
	record.Each("fields", func(field document) {
		known, found := ids[field.Text("name")]
		if !found {
			return
		}
		field.SetDefault("field-id", known.id)
		editType(field, "type", func(fieldType document) {
			if !fieldType.Has("items") {
				known.fields.stamp(fieldType)
				return
			}
			if known.element != 0 {
				fieldType.SetDefault("element-id", known.element)
			} else {
				fieldType.SetDefault("logicalType", "map")
			}
			editType(fieldType, "items", known.fields.stamp)
		})
	})
}
