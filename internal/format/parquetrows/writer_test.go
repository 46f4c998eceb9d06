package parquetrows

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

func linesOf(t *testing.T, f *File, want *column.Type) string {
	var text []byte
	appendRow := column.JSON(want)
	assert.NoError(t, f.Read(want, func(rows int, root *column.Vector) error {
		for row := range rows {
			text = append(must(appendRow(text, root, row)), '\n')
		}
		return nil
	}))
	return string(text)
}

// rewritten copies a file through a Writer, a buffer for each batch.
func rewritten(t *testing.T, f *File) []byte {
	schema := must(NewSchema(f.Type()))
	var buffers []*Buffer
	require.NoError(t, f.Read(f.Type(), func(count int, root *column.Vector) error {
		buffer := schema.NewBuffer()
		for row := range int32(count) {
			require.NoError(t, buffer.Add(root, []int32{row}))
		}
		buffers = append(buffers, schema.Unpack(buffer.Pack()))
		return nil
	}))
	var out bytes.Buffer
	w := must(NewWriter(&out, schema, parquet.Zstd, nil))
	require.NoError(t, w.WriteGroup(buffers...))
	require.NoError(t, w.Close())
	return out.Bytes()
}

// randomValue returns JSON that Arrow and icefs spell alike.
func randomValue(random *rand.Rand, field arrow.Field) string {
	if field.Nullable && random.IntN(4) == 0 {
		return "null"
	}
	var parts []string
	switch kind := field.Type.(type) {
	case *arrow.StructType:
		for _, child := range kind.Fields() {
			parts = append(parts, fmt.Sprintf("%q:%s", child.Name, randomValue(random, child)))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case *arrow.ListType:
		for range random.IntN(4) * random.IntN(3) {
			parts = append(parts, randomValue(random, kind.ElemField()))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case *arrow.StringType:
		return `"` + strings.Repeat("é", random.IntN(30)) + `"`
	case *arrow.BooleanType:
		return fmt.Sprint(random.IntN(2) == 0)
	}
	return fmt.Sprint(random.IntN(2000) - 1000)
}

func randomField(random *rand.Rand, name string, depth int) arrow.Field {
	kinds := []arrow.DataType{arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Float64, arrow.FixedWidthTypes.Boolean}
	field := arrow.Field{Name: name, Type: kinds[random.IntN(len(kinds))], Nullable: random.IntN(3) > 0}
	if shape := random.IntN(5); depth > 0 && shape < 2 {
		field.Type = arrow.ListOfField(randomField(random, "element", depth-1))
	} else if depth > 0 && shape < 4 {
		field.Type = arrow.StructOf(randomField(random, "a", depth-1), randomField(random, "b", depth-1))
	}
	return field
}

// arrow-go's own reader and writer stand on the other side, with pages so small that rows and batches cross them.
func TestRandomNestedRowsInBothDirections(t *testing.T) {
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		fields := []arrow.Field{randomField(random, "x", 4), randomField(random, "y", 1)}
		var rows []string
		for range 300 {
			rows = append(rows, randomValue(random, arrow.Field{Type: arrow.StructOf(fields...)}))
		}
		batch := batchOf(t, "["+strings.Join(rows, ",")+"]", fields...)
		f := open(write(t, batch, arrowpq.WithDataPageSize(50), arrowpq.WithBatchSize(7), arrowpq.WithMaxRowGroupLength(200),
			arrowpq.WithDictionaryDefault(seed%2 == 0), arrowpq.WithDataPageVersion(arrowpq.DataPageVersion(seed/2%2))))
		var readers sync.WaitGroup
		for range 2 {
			readers.Go(func() { assert.Equal(t, strings.Join(rows, "\n")+"\n", linesOf(t, f, f.Type()), "seed %d", seed) })
		}
		readers.Wait()

		table := must(pqarrow.ReadTable(t.Context(), bytes.NewReader(rewritten(t, f)), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
		for i, want := range batch.Columns() {
			got := must(array.Concatenate(table.Column(i).Data().Chunks(), memory.DefaultAllocator))
			require.Equal(t, asJSON(t, want), asJSON(t, got), "seed %d", seed)
		}
	}
}

func TestEveryTypeSurvivesWriting(t *testing.T) {
	decimal := func(precision int32) arrow.DataType { return &arrow.Decimal128Type{Precision: precision, Scale: 1} }
	typed := write(t, batchOf(t, `[{},{"d4":"-1.5","d8":"-1.5","d16":"-1.5","u":"01000000-0000-0000-0000-000000000002","f":0.1,"t":1,"ts":1,"day":-1,"b":""}]`,
		arrowField("d4", "1", decimal(9), true), arrowField("d8", "2", decimal(18), true), arrowField("d16", "3", decimal(38), true),
		arrowField("u", "4", extensions.NewUUIDType(), true), arrowField("f", "5", arrow.PrimitiveTypes.Float32, true),
		arrowField("t", "6", arrow.FixedWidthTypes.Time64us, true), arrowField("ts", "7", arrow.FixedWidthTypes.Timestamp_ns, true),
		arrowField("day", "8", arrow.FixedWidthTypes.Date32, true), arrowField("b", "9", arrow.BinaryTypes.Binary, true)))
	assert.Contains(t, linesOf(t, open(typed), open(typed).Type()), `{"d4":"-1.5","d8":"-1.5","d16":"-1.5","u":"01000000-0000-0000-0000-000000000002","f":0.1,`+
		`"t":"00:00:00.000001","ts":"1970-01-01T00:00:00.000000001+00:00","day":"1969-12-31","b":""}`)
	for _, data := range [][]byte{typed, nestedFile(t), variantFile(t, shreddedType, `{"text":"a","z":[1]}`, `null`)} {
		before, after := open(data), open(rewritten(t, open(data)))
		assert.Equal(t, before.Type().Children, after.Type().Children)
		assert.Equal(t, linesOf(t, before, before.Type()), linesOf(t, after, after.Type()))
	}
}

func TestAStructWithoutWantedFieldsKeepsItsNulls(t *testing.T) {
	f := open(nestedFile(t))
	empty := *f.Type().Children[0]
	empty.Children = nil
	assert.Equal(t, "{\"1 é\":{}}\n{\"1 é\":null}\n", linesOf(t, f, &column.Type{Kind: column.Struct, Children: []*column.Type{&empty}}))
	assert.Equal(t, "{}\n{}\n", linesOf(t, f, &column.Type{Kind: column.Struct}))
}

func TestStats(t *testing.T) {
	types := arrow.PrimitiveTypes
	f := open(write(t, batchOf(t, `[{"n":-1,"u":4294967295,"x":0,"s":"é","l":[1],"d":"1"},{"n":5,"u":1,"x":"NaN","s":"z"},{"n":9},{}]`,
		arrowField("n", "1", types.Int32, true), arrowField("u", "2", types.Uint32, true), arrowField("x", "3", types.Float64, true),
		arrowField("s", "4", arrow.BinaryTypes.String, true), arrowField("l", "5", arrow.ListOf(types.Int32), true),
		arrowField("d", "6", &arrow.Decimal128Type{Precision: 30}, true)), arrowpq.WithMaxRowGroupLength(2)))
	var groups []column.Group
	for group := range f.Groups() {
		groups = append(groups, group)
	}
	columns, first := f.Type().Children, groups[0].Stats
	assert.Equal(t, column.Stats{Bounds: &column.Vector{Ints: []int64{-1, 5}}}, first(columns[0]))
	assert.Equal(t, []int64{1, math.MaxUint32}, first(columns[1]).Bounds.Ints)
	assert.Equal(t, "[-0 0]", fmt.Sprint(first(columns[2]).Bounds.Floats))
	assert.Equal(t, [][]byte{[]byte("z"), []byte("é")}, first(columns[3]).Bounds.Bytes)
	assert.Equal(t, column.Stats{Nulls: -1}, first(columns[4].Children[0]))
	assert.Equal(t, column.Stats{Nulls: 1}, first(columns[5]))
	assert.EqualValues(t, 2, groups[1].First)
	assert.Equal(t, column.Stats{Nulls: 2}, groups[1].Stats(columns[3]))

	f.Footer.Delete(parquet.FileColumnOrders)
	assert.Nil(t, first(columns[3]).Bounds, "bounds mean nothing without an order")
}
