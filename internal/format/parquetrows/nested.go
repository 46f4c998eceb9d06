package parquetrows

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/avrofile"
)

// An encoder appends one value of a column as Avro. Like the arrays that it
// reads, it panics at a value that makes no sense, and so runs under guard.
type encoder func(dst []byte, column arrow.Array, row int) []byte

// An object is a part of an Avro schema. JSON sorts its keys.
type object map[string]any

// A translator gives each Parquet type its Avro schema and its encoder.
type translator struct {
	leaves    *schema.Schema
	originals []leafColumn
	types     names
	fixeds    map[string]string // the name under which each was defined
	// namesVariant knows the variants that the file does not mark. path leads to the field in hand.
	namesVariant func(id int, path []string) bool
	path         []string
}

// translate returns the schema of a file's rows, and an encoder for each column.
func translate(f *File, namesVariant func(int, []string) bool) (any, []encoder) {
	t := &translator{leaves: f.meta.Schema, originals: f.footer.leaves, types: names{}, fixeds: map[string]string{}, namesVariant: namesVariant}
	for _, reserved := range strings.Fields("null boolean int long float double bytes string record enum array map union fixed error") {
		t.types.claim(reserved)
	}
	return t.record(sanitize(f.meta.Schema.Root().Name()), f.fields)
}

// names hands out each name once: a file need not have distinct ids or column names.
type names map[string]int

func (n names) claim(name string) string {
	unique := name
	for n[unique] > 0 {
		n[name]++
		unique = name + "_" + strconv.Itoa(n[name])
	}
	n[unique]++
	return unique
}

// sanitize escapes as Iceberg does. Java keeps letters beyond ASCII, but most Avro readers refuse them.
func sanitize(name string) string {
	if name == "" {
		return "_"
	}
	var out []byte
	for i, c := range utf16.Encode([]rune(name)) {
		switch digit := c >= '0' && c <= '9'; {
		case digit && i == 0:
			out = append(out, '_', byte(c))
		case digit, c == '_', c >= 'a' && c <= 'z', c >= 'A' && c <= 'Z':
			out = append(out, byte(c))
		default:
			out = fmt.Appendf(out, "_x%X", c)
		}
	}
	return string(out)
}

// fieldID returns a field's id, or -1.
func fieldID(field pqarrow.SchemaField) int {
	text, _ := field.Field.Metadata.GetValue("PARQUET:field_id")
	if id, err := strconv.Atoi(text); err == nil && id >= 0 {
		return id
	}
	return -1
}

func (o object) withID(key string, field pqarrow.SchemaField) object {
	if id := fieldID(field); id >= 0 {
		o[key] = id
	}
	return o
}

// idName returns a name such as r102.
func idName(prefix string, field pqarrow.SchemaField) string {
	if id := fieldID(field); id >= 0 {
		return prefix + strconv.Itoa(id)
	}
	return prefix
}

func (t *translator) record(name string, children []pqarrow.SchemaField) (object, []encoder) {
	name = t.types.claim(name)
	fields, encoders, taken := make([]object, len(children)), make([]encoder, len(children)), names{}
	for i, child := range children {
		avroName := taken.claim(sanitize(child.Field.Name))
		fields[i], encoders[i] = t.field(avroName, child.Field.Name, child)
		if avroName != child.Field.Name {
			fields[i]["iceberg-field-name"] = child.Field.Name
		}
	}
	return object{"type": "record", "name": name, "fields": fields}, encoders
}

func (t *translator) field(name, step string, field pqarrow.SchemaField) (object, encoder) {
	avroType, encode := t.optional(step, field)
	out := object{"name": name, "type": avroType}.withID("field-id", field)
	if field.Field.Nullable {
		out["default"] = nil
	}
	return out, encode
}

// optional translates a field's type, as a union with null if the field may be null. step is its part of the path.
func (t *translator) optional(step string, field pqarrow.SchemaField) (any, encoder) {
	t.path = append(t.path, step)
	avroType, encode := t.required(field)
	t.path = t.path[:len(t.path)-1]
	if !field.Field.Nullable || field.Field.Type.ID() == arrow.NULL {
		return avroType, encode
	}
	return []any{"null", avroType}, func(dst []byte, column arrow.Array, row int) []byte {
		if column.IsNull(row) {
			return avrofile.AppendLong(dst, 0)
		}
		return encode(avrofile.AppendLong(dst, 1), column, row)
	}
}

func (t *translator) required(field pqarrow.SchemaField) (any, encoder) {
	switch field.Field.Type.(type) {
	case *arrow.StructType:
		if t.isVariant(field) {
			return t.variant(field)
		}
		record, encoders := t.record(idName("r", field), field.Children)
		return record, encodeStruct(encoders...)
	case *arrow.MapType:
		return t.mapOf(field.Children[0].Children[0], field.Children[0].Children[1])
	case *arrow.ListType:
		if pairs := field.Children[0]; pairs.Field.Name == pairsName && len(pairs.Children) == 2 {
			return t.mapOf(pairs.Children[0], pairs.Children[1])
		}
		items, encode := t.optional("element", field.Children[0])
		return object{"type": "array", "items": items}.withID("element-id", field.Children[0]), encodeList(encode)
	}
	if t.originals[field.ColIndex].isINT96 { // which Iceberg reads as timestamptz
		return object{"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": true}, encodeINT96
	}
	return t.primitive(field.Field.Type, t.leaves.Column(field.ColIndex))
}

func (t *translator) mapOf(key, value pqarrow.SchemaField) (any, encoder) {
	if key.Field.Type.ID() == arrow.STRING && !key.Field.Nullable {
		_, encodeKey := t.required(key)
		values, encodeValue := t.optional("value", value)
		return object{"type": "map", "values": values}.withID("key-id", key).withID("value-id", value), encodeList(encodeStruct(encodeKey, encodeValue))
	}
	name := t.types.claim(idName("k", key) + idName("_v", value))
	keyField, encodeKey := t.field("key", "key", key)
	valueField, encodeValue := t.field("value", "value", value)
	pair := object{"type": "record", "name": name, "fields": []object{keyField, valueField}}
	return object{"type": "array", "logicalType": "map", "items": pair}, encodeList(encodeStruct(encodeKey, encodeValue))
}

func encodeStruct(fields ...encoder) encoder {
	return func(dst []byte, column arrow.Array, row int) []byte {
		parent := column.(*array.Struct)
		for i, encode := range fields {
			dst = encode(dst, parent.Field(i), row)
		}
		return dst
	}
}

// encodeList also serves maps, which both Arrow and Avro hold as lists of pairs.
func encodeList(encodeItem encoder) encoder {
	return func(dst []byte, column arrow.Array, row int) []byte {
		list := column.(array.ListLike)
		if start, end := list.ValueOffsets(row); start < end {
			dst = avrofile.AppendLong(dst, end-start)
			for items := list.ListValues(); start < end; start++ {
				dst = encodeItem(dst, items, int(start))
			}
		}
		return avrofile.AppendLong(dst, 0)
	}
}
