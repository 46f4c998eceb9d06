package convert

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table/model"
	"icefs/internal/write/datafile"
)

// layoutOf takes a schema's fields, as metadata.json has them.
func layoutOf(t testing.TB, fields string, properties map[string]string) *datafile.Layout {
	t.Helper()
	schema, err := model.ParseSchema([]byte(`{"fields":[` + fields + `]}`))
	require.NoError(t, err)
	layout, err := datafile.NewLayout(schema, &model.Spec{}, nil, properties)
	require.NoError(t, err)
	return layout
}

func optional(name string, kind arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: kind, Nullable: true}
}

// fileOf has arrow-go write JSON rows, two in each row group and without statistics.
func fileOf(t testing.TB, rows string, fields ...arrow.Field) []byte {
	t.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	require.NoError(t, err)
	var file bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithMaxRowGroupLength(2), parquet.WithStats(false))
	writer, err := pqarrow.NewFileWriter(batch.Schema(), &file, properties, pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, writer.Write(batch))
	require.NoError(t, writer.Close())
	return file.Bytes()
}

func check(t *testing.T, layout *datafile.Layout, data []byte) *AsIs {
	t.Helper()
	file, err := Open(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	binding, err := Bind(layout, file, "", nil)
	require.NoError(t, err)
	checked, err := binding.Check()
	require.NoError(t, err)
	return checked
}

func metricsOf(t *testing.T, layout *datafile.Layout, file []byte) manifest.DataFile {
	t.Helper()
	checked := check(t, layout, file)
	require.NotNil(t, checked)
	return checked.File
}

func TestFormsThatEnginesMisreadAreConverted(t *testing.T) {
	types := arrow.PrimitiveTypes
	for _, c := range []struct {
		name, kind, value string
		stored            arrow.DataType
	}{
		{"V", "int", "1", types.Int32},
		{"v", "int", "1", types.Int64},
		{"v", "long", "1", types.Uint32},
		{"v", "decimal(20, 0)", "1", types.Uint64},
		{"v", "float", "1", arrow.FixedWidthTypes.Float16},
		{"v", "time", "1", arrow.FixedWidthTypes.Time32ms},
		{"v", "timestamptz", "1", arrow.FixedWidthTypes.Timestamp_ms},
		{"v", "string", `"YQ=="`, arrow.BinaryTypes.Binary},
		{"v", "unknown", "null", arrow.Null},
	} {
		file := fileOf(t, fmt.Sprintf(`[{%q:%s}]`, c.name, c.value), optional(c.name, c.stored))
		assert.Nil(t, check(t, layoutOf(t, `{"id":1,"name":"v","type":"`+c.kind+`"}`, nil), file), c)
	}
}

func TestFormsOfNames(t *testing.T) {
	assert.Equal(t, "_1é_x20_xD83D_xDE00_2", escapedName("1é 😀_2"))
	assert.Equal(t, foldedName("ΣΟΦΟΣ k"), foldedName("σοφος \u212A"))
	assert.NotEqual(t, foldedName("ı"), foldedName("i"))
}

// Bounds that are too narrow make engines skip rows, so each type's order and encoding is spelt out here.
func TestBoundsOfEachType(t *testing.T) {
	const minusOne = "\xff\xff\xff\xff"
	types := arrow.PrimitiveTypes
	for _, c := range []struct {
		kind         string
		stored       arrow.DataType
		values       [3]string
		lower, upper string
	}{
		{"boolean", arrow.FixedWidthTypes.Boolean, [3]string{"true", "true", "false"}, "\x00", "\x01"},
		{"int", types.Int32, [3]string{"0", "256", "-1"}, minusOne, "\x00\x01\x00\x00"},
		{"int", types.Uint16, [3]string{"65535", "2", "1"}, "\x01\x00\x00\x00", "\xff\xff\x00\x00"},
		{"long", types.Int32, [3]string{"0", "-1", "2"}, minusOne + minusOne, "\x02\x00\x00\x00\x00\x00\x00\x00"},
		{"float", types.Float32, [3]string{"-1", "1", "-2"}, "\x00\x00\x00\xc0", "\x00\x00\x80\x3f"},
		{"double", types.Float32, [3]string{"1", "1", "2"}, "\x00\x00\x00\x00\x00\x00\xf0\x3f", "\x00\x00\x00\x00\x00\x00\x00\x40"},
		{"date", arrow.FixedWidthTypes.Date32, [3]string{"1", "0", "-1"}, minusOne, "\x01\x00\x00\x00"},
		{"time", arrow.FixedWidthTypes.Time64us, [3]string{"2", "3", "1"}, "\x01\x00\x00\x00\x00\x00\x00\x00", "\x03\x00\x00\x00\x00\x00\x00\x00"},
		{"timestamptz", arrow.FixedWidthTypes.Timestamp_us, [3]string{"0", "-1", "1"}, minusOne + minusOne, "\x01\x00\x00\x00\x00\x00\x00\x00"},
		{"decimal(9, 2)", &arrow.Decimal128Type{Precision: 9, Scale: 2}, [3]string{`"1.28"`, `"0"`, `"-1.29"`}, "\xff\x7f", "\x00\x80"},
		{"decimal(38, 0)", &arrow.Decimal128Type{Precision: 30}, [3]string{`"-1"`, `"1"`, `"18446744073709551616"`}, "\xff", "\x01\x00\x00\x00\x00\x00\x00\x00\x00"},
		{"string", arrow.BinaryTypes.String, [3]string{`"z"`, `"é"`, `""`}, "", "é"},
		{"string", arrow.BinaryTypes.String, [3]string{`"\uffff"`, `"😀"`, `"aaaaaaaaaaaaaaaab"`}, "aaaaaaaaaaaaaaaa", "😀"},
		{"binary", arrow.BinaryTypes.Binary, [3]string{`"gA=="`, `"fw=="`, `"gAA="`}, "\x7f", "\x80\x00"},
	} {
		rows := `[{"v":` + c.values[0] + `},{"v":null},{"v":` + c.values[1] + `},{"v":null},{"v":` + c.values[2] + `}]`
		m := metricsOf(t, layoutOf(t, `{"id":7,"name":"v","required":false,"type":"`+c.kind+`"}`, nil), fileOf(t, rows, optional("v", c.stored)))
		assert.Equal(t, map[int][]byte{7: []byte(c.lower)}, m.Lower, c.kind)
		assert.Equal(t, map[int][]byte{7: []byte(c.upper)}, m.Upper, c.kind)
		assert.Equal(t, map[int]int64{7: 5}, m.Values, c.kind)
		assert.Equal(t, map[int]int64{7: 2}, m.Nulls, c.kind)
		assert.Positive(t, m.Sizes[7], c.kind)
	}
}

func TestCountsOfNestedColumns(t *testing.T) {
	const fields = `{"id":1,"name":"s","required":false,"type":{"type":"struct","fields":[{"id":4,"name":"x","required":false,"type":"double"}]}},
		{"id":2,"name":"l","required":false,"type":{"type":"list","element-id":5,"element-required":false,"element":"long"}},
		{"id":3,"name":"nan","required":false,"type":"double"}`
	double := arrow.PrimitiveTypes.Float64
	file := fileOf(t, `[{"s":null,"l":[1,2],"nan":"NaN"},{"s":{"x":null},"l":[]},{"s":{"x":"NaN"}},{"s":{"x":"-Inf"},"l":[null]}]`,
		optional("s", arrow.StructOf(optional("x", double))), optional("l", arrow.ListOf(arrow.PrimitiveTypes.Int64)), optional("nan", double))

	m := metricsOf(t, layoutOf(t, fields, nil), file)
	assert.Equal(t, map[int]int64{3: 4, 4: 4}, m.Values, "a list's items have no counts")
	assert.Equal(t, map[int]int64{3: 3, 4: 2}, m.Nulls, "a null struct is a null in its field")
	assert.Equal(t, map[int]int64{3: 1, 4: 1}, m.NaNs)
	assert.Equal(t, map[int][]byte{4: column.Encode(&column.Type{Kind: column.Double}, column.Value{Present: true, Float: math.Inf(-1)})}, m.Upper, "NaN is no bound")
	assert.Len(t, m.Sizes, 3)

	m = metricsOf(t, layoutOf(t, fields, map[string]string{"write.metadata.metrics.default": "none", "write.metadata.metrics.column.s.x": "counts"}), file)
	assert.Equal(t, map[int]int64{4: 4}, m.Values)
	assert.Empty(t, m.Lower)
	assert.Empty(t, m.Upper)
}
