package parquetrows

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// levelRuns encodes each level as a run of one.
func levelRuns(values ...byte) []byte {
	out := binary.LittleEndian.AppendUint32(nil, uint32(2*len(values)))
	for _, value := range values {
		out = append(out, 2, value)
	}
	return out
}

func marked(node thrift.Struct, converted int) thrift.Struct {
	node.Set(parquet.NodeConverted, thrift.I32(int64(converted)))
	return node
}

// oneRow makes a file whose columns each hold 7 and 8 in one row, at the given levels.
func oneRow(schema []thrift.Struct, repetition byte, definitions ...byte) []byte {
	var pages []byte
	var chunks []thrift.Struct
	for _, definition := range definitions {
		data := page(2, parquet.Plain, slices.Concat(levelRuns(0, repetition), levelRuns(definition, definition), sevenAndEight))
		meta := fields(parquet.ColumnCodec, 0, parquet.ColumnValues, int64(2), parquet.ColumnStoredSize, int64(len(data)), parquet.ColumnDataOffset, int64(4+len(pages)), parquet.ColumnDictionaryOffset, int64(0))
		pages, chunks = append(pages, data...), append(chunks, fields(parquet.ChunkMetadata, meta))
	}
	schema = slices.Insert(schema, 0, group("table", required, 1))
	groups := []thrift.Struct{fields(parquet.GroupColumns, chunks, parquet.GroupRows, int64(1))}
	return frame(pages, fields(parquet.FileVersion, 1, parquet.FileSchema, schema, parquet.FileRows, int64(1), parquet.FileRowGroups, groups).Append(nil))
}

func schemaOf(t *testing.T, container []byte) *avrofile.Type {
	reader, err := avrofile.NewReader(bytes.NewReader(container))
	require.NoError(t, err)
	return reader.Schema
}

func TestListsOfOlderWriters(t *testing.T) {
	list := func(repetition int, name string) thrift.Struct {
		return marked(group(name, repetition, 1), parquet.ConvertedList)
	}
	for name, test := range map[string]struct {
		file []byte
		want string
	}{
		"no annotation": {oneRow([]thrift.Struct{leaf("c", repeated, parquet.Int32)}, 1, 1), `[7,8]`},
		"two levels":    {oneRow([]thrift.Struct{list(required, "c"), leaf("array", repeated, parquet.Int32)}, 1, 1), `[7,8]`},
		"of structs": {
			oneRow([]thrift.Struct{list(required, "c"), group("c_tuple", repeated, 1), leaf("n", required, parquet.Int32)}, 1, 1),
			`[{"n":7},{"n":8}]`,
		},
		"Hive's bag": {oneRow([]thrift.Struct{list(required, "c"), group("bag", repeated, 1), leaf("array_element", required, parquet.Int32)}, 1, 1), `[7,8]`},
		"of lists":   {oneRow([]thrift.Struct{list(required, "c"), list(repeated, "array"), leaf("array", repeated, parquet.Int32)}, 2, 2), `[[7,8]]`},
	} {
		t.Run(name, func(t *testing.T) {
			_, rows := decode(t, toAvro(t, test.file))
			assert.JSONEq(t, `[{"c":`+test.want+`}]`, asJSON(t, rows))
		})
	}
}

func TestMapsOfOlderWriters(t *testing.T) {
	const logicalNull = 11
	pairs := func() thrift.Struct { return marked(group("map", repeated, 2), parquet.ConvertedMapKeyValue) }
	nullPairs := pairs()
	nullPairs.Set(parquet.NodeLogical, fields(logicalNull, thrift.Struct{}).Value())
	mapOf := func(converted int, pairs thrift.Struct, key int) []byte {
		schema := []thrift.Struct{marked(group("c", required, 1), converted), pairs, leaf("key", key, parquet.Int32), leaf("value", required, parquet.Int32)}
		return oneRow(schema, 1, byte(1+key), 1)
	}
	for name, file := range map[string][]byte{
		"marked pairs":                  mapOf(parquet.ConvertedMap, pairs(), required),
		"pairs of the type of nulls":    mapOf(parquet.ConvertedMap, nullPairs, required),
		"the pairs' mark on the map":    mapOf(parquet.ConvertedMapKeyValue, group("map", repeated, 2), required),
		"optional keys":                 mapOf(parquet.ConvertedMap, pairs(), optional),
		"optional keys, the other mark": mapOf(parquet.ConvertedMapKeyValue, pairs(), optional),
	} {
		t.Run(name, func(t *testing.T) {
			container := toAvro(t, file)
			assert.Equal(t, "map", schemaOf(t, container).Fields[0].Type.Logical)
			_, rows := decode(t, container)
			assert.JSONEq(t, `[{"c":[{"key":7,"value":7},{"key":8,"value":8}]}]`, asJSON(t, rows))
		})
	}
}

func TestAChunkMayLeaveOutItsDictionaryHeader(t *testing.T) {
	const plainDictionary = 2
	header := fields(parquet.PageType, parquet.DictionaryPage, parquet.PagePlainSize, 8, parquet.PageStoredSize, 8, 7, fields(parquet.PageValues, 2, parquet.V1Encoding, plainDictionary)).Append(nil)
	h := twoInts()
	pages := slices.Concat(header, sevenAndEight, page(2, plainDictionary, []byte{1, 2, 1, 2, 0}))
	shortBy := func(n int) []byte {
		h.pages = pages[:len(pages)-n]
		return frame(pages, h.footer().Append(nil))
	}
	file := shortBy(len(header))
	_, rows := decode(t, toAvro(t, file))
	assert.JSONEq(t, `[{"n":8},{"n":7}]`, asJSON(t, rows))
	assert.NoError(t, open(file).CheckPages())

	file = shortBy(len(header) + 1)
	_, err := convert(bytes.NewReader(file), len(file))
	assert.Equal(t, fault.Corrupt, fault.Of(err))
}

func TestVariantsThatTheFileDoesNotMark(t *testing.T) {
	pair := arrow.StructOf(arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary}, arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary})
	file := write(t, batchOf(t, `[]`,
		arrowField("by_id", "1", pair, false), arrowField("other", "2", pair, false),
		arrow.Field{Name: "list", Type: arrow.ListOfNonNullable(pair)}, arrow.Field{Name: "map", Type: arrow.MapOf(arrow.BinaryTypes.String, pair)}))
	stream, err := openAsAvro(bytes.NewReader(file), len(file), Options{IsVariant: func(id int, path []string) bool {
		return id == 1 || id < 0 && slices.Contains([]string{"list.element", "map.value"}, strings.Join(path, "."))
	}})
	require.NoError(t, err)
	columns := schemaOf(t, must(io.ReadAll(stream))).Fields
	assert.Equal(t, "variant", columns[0].Type.Logical)
	assert.Empty(t, columns[1].Type.Logical)
	assert.Equal(t, "variant", columns[2].Type.Items.Logical)
	assert.Equal(t, "variant", columns[3].Type.Items.NonNull().Logical)
}

func TestATwoLevelListOfStructsKeepsNullAndEmptyApart(t *testing.T) {
	file := handmade{
		schema: []thrift.Struct{group("table", required, 1), marked(group("c", optional, 1), parquet.ConvertedList), group("array", repeated, 1), leaf("n", optional, parquet.Int32)},
		rows:   4, values: 5, pages: page(5, parquet.Plain, slices.Concat(levelRuns(0, 0, 0, 1, 0), levelRuns(0, 1, 3, 2, 3), sevenAndEight)),
	}
	_, rows := decode(t, toAvro(t, file.bytes()))
	assert.JSONEq(t, `[{"c":null},{"c":{"array":[]}},{"c":{"array":[{"n":7},{"n":null}]}},{"c":{"array":[{"n":8}]}}]`, asJSON(t, rows))
}
