package parquetrows

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

func TestChunksOfSeveralPagesAgreeWithArrows(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	var rows []string
	for i := range pageEntries + 1003 {
		row := fmt.Sprintf(`{"unique":%d,"few":"k%d","runs":%d,"is":%v,"list":[%d,null]}`, i-5, random.IntN(700), i/11, i%3 == 0, i%9)
		if random.IntN(50) == 0 {
			row = "{}"
		}
		rows = append(rows, row)
	}
	types := arrow.PrimitiveTypes
	batch := batchOf(t, "["+strings.Join(rows, ",")+"]", arrowField("unique", "1", types.Int64, true), arrowField("few", "2", arrow.BinaryTypes.String, true),
		arrowField("runs", "3", types.Float32, true), arrowField("is", "4", arrow.FixedWidthTypes.Boolean, true), arrowField("list", "5", arrow.ListOf(types.Int32), true))
	theirs := open(write(t, batch))
	data := rewritten(t, theirs)
	table := must(pqarrow.ReadTable(t.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
	ours := open(data)
	for i, want := range batch.Columns() {
		require.True(t, asJSON(t, want) == asJSON(t, must(array.Concatenate(table.Column(i).Data().Chunks(), memory.DefaultAllocator))), i)
		stats := func(f *File) (all []column.Stats) {
			for group := range f.Groups() {
				all = append(all, group.Stats(f.Type().Children[i]))
			}
			return all
		}
		assert.Equal(t, stats(theirs), stats(ours), i)
		hasDictionary := ours.Footer.Groups[0].Chunks[i].Metadata.Struct().Get(parquet.ColumnDictionaryOffset).Present()
		assert.Equal(t, i != 0 && i != 3, hasDictionary, i)
	}
}

func TestARowThatFailsLeavesTheBufferAsItWas(t *testing.T) {
	t.Parallel()
	schema := must(NewSchema(&column.Type{Children: []*column.Type{{Kind: column.String, Name: "s"}, {Kind: column.Int, Name: "n"}}}))
	root := &column.Vector{Children: []*column.Vector{{Bytes: [][]byte{{'a'}, {'b'}}}, {Ints: []int64{1, 1 << 40}}}}
	b := schema.NewBuffer()
	require.NoError(t, b.Add(root, []int32{0}))
	before := b.Pack()
	require.ErrorIs(t, b.Add(root, []int32{0, 1}), errWideInt)
	assert.Equal(t, before, b.Pack())
}
