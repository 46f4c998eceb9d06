package parquetrows

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/variant"

	"icefs/internal/avrofile"
)

// Shredded variants are put together here, because arrow-go lays out an
// object's fields in a different order on every run.

// The low two bits of a variant's first byte. The whole byte is 0 for null.
const variantShortString, variantObject, variantArray, variantNull = 1, 2, 3, 0

// An assembler appends the variant encoding of one value, or nothing if it is missing.
type assembler func(dst []byte, keys *variant.Metadata, column arrow.Array, row int) []byte

func childNamed(group pqarrow.SchemaField, name string) int {
	return slices.IndexFunc(group.Children, func(child pqarrow.SchemaField) bool { return child.Field.Name == name })
}

func (t *translator) variant(field pqarrow.SchemaField) (any, encoder) {
	record := object{
		"type": "record", "name": t.types.claim(idName("r", field)), "logicalType": "variant",
		"fields": []object{{"name": "metadata", "type": "bytes"}, {"name": "value", "type": "bytes"}},
	}
	metadataAt, isShredded, assemble := childNamed(field, "metadata"), childNamed(field, "typed_value") >= 0, t.shredded(field)
	var value []byte
	return record, func(dst []byte, column arrow.Array, row int) []byte {
		group := column.(array.ExtensionArray).Storage().(*array.Struct)
		metadata := group.Field(metadataAt).(*array.Binary).Value(row)
		var keys *variant.Metadata
		if isShredded {
			keys = new(must(variant.NewMetadata(metadata)))
		}
		if value = assemble(value[:0], keys, group, row); len(value) == 0 {
			value = append(value, variantNull)
		}
		return avrofile.AppendBytes(avrofile.AppendBytes(dst, metadata), value)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shredded assembles a group that holds a value encoded, or typed, or, for an object, some of each.
func (t *translator) shredded(field pqarrow.SchemaField) assembler {
	valueAt, typedAt := childNamed(field, "value"), childNamed(field, "typed_value")
	var assembleTyped assembler
	isObject := false
	if typedAt >= 0 {
		switch typed := field.Children[typedAt]; typed.Field.Type.ID() {
		case arrow.STRUCT:
			assembleTyped, isObject = t.shreddedObject(typed), true
		case arrow.LIST:
			assembleTyped = t.shreddedArray(typed)
		default:
			assembleTyped = t.shreddedPrimitive(typed)
		}
	}
	return func(dst []byte, keys *variant.Metadata, column arrow.Array, row int) []byte {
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
			return assembleTyped(dst, keys, group.Field(typedAt), row)
		case isObject:
			return mergeObjects(dst, keys, assembleTyped(nil, keys, group.Field(typedAt), row), encoded)
		}
		panic(errors.New("a variant has two values"))
	}
}

func (t *translator) shreddedArray(field pqarrow.SchemaField) assembler {
	assembleItem := t.shredded(field.Children[0])
	return func(dst []byte, keys *variant.Metadata, column arrow.Array, row int) []byte {
		list := column.(*array.List)
		var data []byte
		var offsets []int
		for i, end := list.ValueOffsets(row); i < end; i++ {
			start := len(data)
			if data = assembleItem(data, keys, list.ListValues(), int(i)); len(data) == start {
				data = append(data, variantNull)
			}
			offsets = append(offsets, start)
		}
		return appendContainer(dst, variantArray, nil, offsets, data)
	}
}

// A member is a field of a variant object.
type member struct {
	key        string
	id, offset int
}

func (t *translator) shreddedObject(field pqarrow.SchemaField) assembler {
	assemblers := make([]assembler, len(field.Children))
	for i, child := range field.Children {
		assemblers[i] = t.shredded(child)
	}
	return func(dst []byte, keys *variant.Metadata, column arrow.Array, row int) []byte {
		var data []byte
		var members []member
		for i, assemble := range assemblers {
			start, key := len(data), field.Children[i].Field.Name
			if data = assemble(data, keys, column.(*array.Struct).Field(i), row); len(data) == start {
				continue
			}
			ids := keys.IdFor(key)
			if len(ids) == 0 {
				panic(fmt.Errorf("a variant's metadata lacks the key %.40q", key))
			}
			members = append(members, member{key, int(ids[0]), start})
		}
		return appendObject(dst, members, data)
	}
}

// mergeObjects keeps each object's data as it is, since an object's values may lie in any order.
func mergeObjects(dst []byte, keys *variant.Metadata, objects ...[]byte) []byte {
	var data []byte
	var members []member
	for _, encoded := range objects {
		if encoded[0]&3 != variantObject {
			panic(errors.New("a variant is both an object and something else"))
		}
		offsetSize, idSize, countSize := int(encoded[0]>>2&3)+1, int(encoded[0]>>4&3)+1, int(encoded[0]>>6&1)*3+1
		count := unsignedAt(encoded[1:], 0, countSize)
		ids := encoded[1+countSize:]
		offsets := ids[count*idSize:]
		values := offsets[(count+1)*offsetSize:]
		for i := range count {
			id, offset := unsignedAt(ids, i, idSize), unsignedAt(offsets, i, offsetSize)
			if offset >= len(values) || count > int(keys.DictionarySize()) {
				panic(errors.New("a variant object is malformed"))
			}
			members = append(members, member{must(keys.KeyAt(uint32(id))), id, len(data) + offset})
		}
		data = append(data, values...)
	}
	return appendObject(dst, members, data)
}

func unsignedAt(table []byte, index, size int) int {
	var word [4]byte
	copy(word[:size], table[index*size:])
	return int(binary.LittleEndian.Uint32(word[:]))
}

func appendObject(dst []byte, members []member, data []byte) []byte {
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.key, b.key) })
	ids, offsets := make([]int, len(members)), make([]int, len(members))
	for i, m := range members {
		if i > 0 && m.key == members[i-1].key {
			panic(fmt.Errorf("a variant object has the key %.40q twice", m.key))
		}
		ids[i], offsets[i] = m.id, m.offset
	}
	return appendContainer(dst, variantObject, ids, offsets, data)
}

// appendContainer encodes an object or, without ids, an array.
func appendContainer(dst []byte, kind int, ids, offsets []int, data []byte) []byte {
	sizeOf := func(n int) int { return max(bits.Len(uint(n))+7, 8) / 8 }
	idSize, offsetSize, isLarge := 1, sizeOf(len(data)), min(len(offsets)>>8, 1)
	for _, id := range ids {
		idSize = max(idSize, sizeOf(id))
	}
	header := isLarge<<2 | (offsetSize - 1)
	if kind == variantObject {
		header = isLarge<<4 | (idSize-1)<<2 | (offsetSize - 1)
	}
	dst = appendLittleEndian(append(dst, byte(header<<2|kind)), uint64(len(offsets)), 1+3*isLarge)
	for _, id := range ids {
		dst = appendLittleEndian(dst, uint64(id), idSize)
	}
	for _, offset := range append(offsets, len(data)) {
		dst = appendLittleEndian(dst, uint64(offset), offsetSize)
	}
	return append(dst, data...)
}

func appendLittleEndian(dst []byte, value uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, value)[:len(dst)+size]
}
