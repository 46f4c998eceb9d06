package jsonview

import (
	"io"
	"slices"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/avrorows"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// writeRecords writes a line for each record of an Avro container.
func writeRecords(out *output, src io.Reader, kind metaindex.Kind, tableModel func() *model.Model, showKeys bool) error {
	container, err := avrofile.NewReader(src)
	if err != nil {
		return err
	}
	if describesFiles(kind, container.Schema) {
		records, err := avrorows.NewStream(container, nil)
		if err != nil {
			return err
		}
		view := manifestView{columns: newColumns(container.Property("schema"), tableModel), showKeys: showKeys}
		return writeLines(out, records.Read, records.Type(), view.members(records.Type()))
	}
	rows, err := avrorows.NewStream(container, func(id int, _ []string) bool { return id >= 0 && tableModel().IsVariant(id, nil) })
	if err != nil {
		return err
	}
	rows.BatchRows = 2048 // so that handing a batch to another core costs little
	return writeRows(out, rows, tableModel)
}

// describesFiles tells lists, manifests and partition statistics from a user's
// rows. A file that the table does not name is told by its fields.
func describesFiles(kind metaindex.Kind, schema *avrofile.Type) bool {
	switch kind {
	case metaindex.ManifestList, metaindex.Manifest, metaindex.Statistics:
		return true
	case metaindex.Other:
		has := func(t *avrofile.Type, name string) bool { return fieldNamed(t, name) != nil }
		entry := fieldNamed(schema, "data_file")
		return has(schema, "key_metadata") || has(schema, "manifest_path") && has(schema, "partition_spec_id") ||
			entry != nil && (has(entry, "file_path") || has(entry, "key_metadata")) ||
			has(schema, "spec_id") && has(schema, "last_updated_snapshot_id")
	}
	return false
}

// fieldNamed returns the type of a record's field, or nil.
func fieldNamed(t *avrofile.Type, name string) *avrofile.Type {
	fields := t.NonNull().Fields
	if i := slices.IndexFunc(fields, func(f avrofile.Field) bool { return f.Name == name }); i >= 0 {
		return fields[i].Type
	}
	return nil
}
