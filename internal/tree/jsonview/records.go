package jsonview

import (
	"io"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/spell"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// writeRecords writes a line for each record of an Avro container.
func writeRecords(out *output, src io.Reader, kind metaindex.Kind, meta *tablemeta.Metadata, showKeys bool) error {
	container, err := avrofile.NewReader(src)
	if err != nil {
		return err
	}
	schema := container.Schema
	if schema.Kind != avrofile.Record {
		return fault.New(fault.Corrupt, "the Avro file holds single values, where Iceberg writes records")
	}
	isRows := !describesFiles(kind, schema)
	compiler := newCompiler(nil)
	if isRows {
		compiler.nameOf, compiler.namesVariant = unescapedNames(meta), table.VariantColumns(meta)
	} else {
		compiler = newManifestCompiler(newColumns(container.Property("schema"), meta), showKeys)
	}
	members := compiler.members(schema)
	position := int64(0)
	return container.Each(func(d *avrofile.Decoder) error {
		start := len(out.buf)
		out.literal("{")
		if isRows {
			out.literal(`"_pos":`)
			out.buf = append(spell.Integer(out.buf, position), ',')
			position++
		}
		members(out, d)
		if d.Err() != nil {
			out.buf = out.buf[:start]
			return d.Err()
		}
		out.end('}')
		out.literal("\n")
		return out.flushIfFull()
	})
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
