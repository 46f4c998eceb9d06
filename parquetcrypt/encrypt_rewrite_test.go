package parquetcrypt

import (
	"bytes"
	"fmt"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/parquet"
)

// withLevels has arrow-go write several pages of RLE booleans with nulls, lists, only nulls and required numbers.
func withLevels(options ...arrowpq.WriterProperty) []byte {
	const entries = 700
	kinds := arrowpq.Repetitions
	root := must(schema.NewGroupNode("schema", kinds.Required, schema.FieldList{
		schema.NewBooleanNode("flag", kinds.Optional, -1), schema.NewInt64Node("list", kinds.Repeated, -1),
		schema.NewInt64Node("none", kinds.Optional, -1), schema.NewInt64Node("id", kinds.Required, -1),
	}, -1))
	var flags []bool
	var numbers []int64
	var someNull, inPairs, allPresent []int16
	for i := range 2 * entries {
		flags, numbers = append(flags, i%3 == 0 || i%200 > 130), append(numbers, int64(i%50))
		someNull, inPairs, allPresent = append(someNull, int16(min(i%7, 1))), append(inPairs, int16(i%2)), append(allPresent, 1)
	}
	options = append(options, arrowpq.WithDictionaryDefault(false), arrowpq.WithDictionaryFor("list", true), arrowpq.WithEncodingFor("flag", arrowpq.Encodings.RLE),
		arrowpq.WithPageIndexEnabled(true), arrowpq.WithBatchSize(300), arrowpq.WithDataPageSize(16))
	var data bytes.Buffer
	w := file.NewParquetWriter(&data, root, file.WithWriterProps(arrowpq.NewWriterProperties(options...)))
	group := must(w.AppendRowGroupChecked())
	nextNumbers := func() *file.Int64ColumnChunkWriter { return must(group.NextColumn()).(*file.Int64ColumnChunkWriter) }
	must(must(group.NextColumn()).(*file.BooleanColumnChunkWriter).WriteBatch(flags[:entries], someNull[:entries], nil))
	must(nextNumbers().WriteBatch(numbers, allPresent, inPairs))
	must(nextNumbers().WriteBatch(nil, make([]int16, entries), nil))
	must(nextNumbers().WriteBatch(numbers[:entries], nil, nil))
	check(group.Close())
	check(w.Close())
	return data.Bytes()
}

// pagesOf describes each data page by its entries, its first row and its bounds.
func pagesOf(r *file.Reader, visit func(file.DataPage)) (described []string) {
	indexes := must(r.GetPageIndexReader().RowGroup(0))
	for column := range r.MetaData().Schema.NumColumns() {
		for pages := must(r.RowGroup(0).GetColumnPageReader(column)); pages.Next(); {
			if page, isData := pages.Page().(file.DataPage); isData {
				visit(page)
				described = append(described, fmt.Sprint(page.NumValues(), page.Statistics()))
			}
		}
		for _, location := range must(indexes.GetOffsetIndex(column)).GetPageLocations() {
			described = append(described, fmt.Sprint(location.FirstRowIndex))
		}
		described = append(described, fmt.Sprint(must(indexes.GetColumnIndex(column)).GetMaxValues()))
	}
	return described
}

func TestEncryptLeavesNoLevelsInTheClearAndNoRLEBooleans(t *testing.T) {
	for _, codec := range []compress.Compression{parquet.Uncompressed, parquet.Snappy, parquet.Gzip, parquet.Brotli, parquet.Zstd, parquet.LZ4} {
		for _, version := range []arrowpq.DataPageVersion{arrowpq.DataPageV1, arrowpq.DataPageV2} {
			t.Run(fmt.Sprint(codec, version), func(t *testing.T) {
				t.Parallel()
				plain := withLevels(arrowpq.WithCompression(codec), arrowpq.WithDataPageVersion(version))
				view := viewOf(encrypted(plain), testOptions)
				require.Equal(t, columnsOf(t, bytes.NewReader(plain)), columnsOf(t, bytes.NewReader(view)))
				before := pagesOf(must(file.NewParquetReader(bytes.NewReader(plain))), func(file.DataPage) {})
				after := pagesOf(must(file.NewParquetReader(bytes.NewReader(view))), func(page file.DataPage) {
					assert.IsType(t, &file.DataPageV1{}, page)
					assert.NotEqualValues(t, parquet.RLE, page.Encoding())
				})
				assert.Equal(t, before, after)
			})
		}
	}
}
