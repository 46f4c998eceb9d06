package parquetrows

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/variant"
)

// An assembler appends the variant encoding of one value, or nothing if it is missing.
type assembler func(dst []byte, column arrow.Array, row int) []byte

// An unshredder puts the values of one variant column together. arrow-go's own
// refuses what DuckDB writes, and lays out an object differently on every run.
type unshredder struct {
	leaves *schema.Schema
	// keys are the present row's, and ids says which of them each shredded field has, or -1.
	keys variant.Dictionary
	ids  map[string]*int
}

func childNamed(group pqarrow.SchemaField, name string) int {
	return slices.IndexFunc(group.Children, func(child pqarrow.SchemaField) bool { return child.Field.Name == name })
}

func (t *translator) isVariant(group pqarrow.SchemaField) bool {
	at := childNamed(group, "metadata")
	if at < 0 || !group.Children[at].IsLeaf() {
		return false
	}
	return t.originals[group.Children[at].ColIndex].inVariant || t.namesVariant(fieldID(group), t.path)
}

func (t *translator) variant(field pqarrow.SchemaField) (any, encoder) {
	record := object{
		"type": "record", "name": t.types.claim(idName("r", field)), "logicalType": "variant",
		"fields": []object{{"name": "metadata", "type": "bytes"}, {"name": "value", "type": "bytes"}},
	}
	u := &unshredder{leaves: t.leaves, ids: map[string]*int{}}
	metadataAt, assemble := childNamed(field, "metadata"), u.group(field)
	var value []byte
	return record, func(dst []byte, column arrow.Array, row int) []byte {
		metadata := column.(*array.Struct).Field(metadataAt).(*array.Binary).Value(row)
		if len(u.ids) > 0 {
			u.readKeys(metadata)
		}
		if value = assemble(value[:0], column, row); len(value) == 0 {
			value = append(value, variant.Null)
		}
		return avrofile.AppendBytes(avrofile.AppendBytes(dst, metadata), value)
	}
}

func (u *unshredder) readKeys(metadata []byte) {
	keys, _, err := variant.ParseDictionary(metadata)
	if err != nil {
		panic(err)
	}
	for _, id := range u.ids {
		*id = -1
	}
	for i := range keys.Len {
		if id := u.ids[string(must(keys.Key(i)))]; id != nil {
			*id = i
		}
	}
	u.keys = keys
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// group assembles a group that holds a value encoded, or typed, or, for an object, some of each.
func (u *unshredder) group(field pqarrow.SchemaField) assembler {
	valueAt, typedAt := childNamed(field, "value"), childNamed(field, "typed_value")
	if valueAt < 0 && typedAt < 0 {
		panic(errors.New("a part of a variant has neither value nor typed_value"))
	}
	var assembleTyped assembler
	isObject := false
	if typedAt >= 0 {
		switch typed := field.Children[typedAt]; typed.Field.Type.ID() {
		case arrow.STRUCT:
			assembleTyped, isObject = u.object(typed), true
		case arrow.LIST:
			assembleTyped = u.array(typed)
		default:
			assembleTyped = u.primitive(typed)
		}
	}
	return func(dst []byte, column arrow.Array, row int) []byte {
		group := column.(*array.Struct)
		if group.IsNull(row) {
			return dst
		}
		var encoded []byte
		if valueAt >= 0 && group.Field(valueAt).IsValid(row) {
			encoded = group.Field(valueAt).(*array.Binary).Value(row)
		}
		switch {
		case assembleTyped == nil || group.Field(typedAt).IsNull(row):
			return append(dst, encoded...)
		case len(encoded) == 0:
			return assembleTyped(dst, group.Field(typedAt), row)
		case isObject:
			return u.mergeObjects(dst, assembleTyped(nil, group.Field(typedAt), row), encoded)
		}
		panic(errors.New("a variant has two values"))
	}
}

func (u *unshredder) array(field pqarrow.SchemaField) assembler {
	assembleItem := u.group(field.Children[0])
	return func(dst []byte, column arrow.Array, row int) []byte {
		list := column.(*array.List)
		var data []byte
		var offsets []int
		for i, end := list.ValueOffsets(row); i < end; i++ {
			start := len(data)
			if data = assembleItem(data, list.ListValues(), int(i)); len(data) == start {
				data = append(data, variant.Null)
			}
			offsets = append(offsets, start)
		}
		return variant.AppendContainer(dst, variant.Array, nil, offsets, data)
	}
}

// A member is a field of a variant object.
type member struct {
	key        []byte
	id, offset int
}

func (u *unshredder) object(field pqarrow.SchemaField) assembler {
	assemblers, ids := make([]assembler, len(field.Children)), make([]*int, len(field.Children))
	for i, child := range field.Children {
		if u.ids[child.Field.Name] == nil {
			u.ids[child.Field.Name] = new(int)
		}
		assemblers[i], ids[i] = u.group(child), u.ids[child.Field.Name]
	}
	return func(dst []byte, column arrow.Array, row int) []byte {
		var data []byte
		var members []member
		for i, assemble := range assemblers {
			start, id := len(data), *ids[i]
			if data = assemble(data, column.(*array.Struct).Field(i), row); len(data) == start {
				continue
			}
			if id < 0 {
				panic(fmt.Errorf("a variant's metadata lacks the key %.40q", field.Children[i].Field.Name))
			}
			members = append(members, member{must(u.keys.Key(id)), id, start})
		}
		return appendObject(dst, members, data)
	}
}

// mergeObjects keeps each object's data as it is, since an object's values may lie in any order.
func (u *unshredder) mergeObjects(dst []byte, objects ...[]byte) []byte {
	var data []byte
	var members []member
	for _, encoded := range objects {
		if variant.KindOf(encoded[0]) != variant.Object {
			panic(errors.New("a variant is both an object and something else"))
		}
		c := must(variant.ParseContainer(encoded))
		if c.Len > maxVariantFields {
			panic(fmt.Errorf("a shredded variant has an object of %d fields, and the limit is %d", c.Len, maxVariantFields))
		}
		for i := range c.Len {
			members = append(members, member{must(u.keys.Key(c.ID(i))), c.ID(i), len(data) + c.Offset(i)})
		}
		data = append(data, c.Data...)
	}
	return appendObject(dst, members, data)
}

func appendObject(dst []byte, members []member, data []byte) []byte {
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.key, b.key) })
	ids, offsets := make([]int, len(members)), make([]int, len(members))
	for i, m := range members {
		if i > 0 && bytes.Equal(m.key, members[i-1].key) {
			panic(fmt.Errorf("a variant object has the key %.40q twice", m.key))
		}
		ids[i], offsets[i] = m.id, m.offset
	}
	return variant.AppendContainer(dst, variant.Object, ids, offsets, data)
}
