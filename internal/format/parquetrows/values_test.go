package parquetrows

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"
)

func TestEveryEncodingGivesThePlainRowsDespiteNulls(t *testing.T) {
	split, deltas, prefixes := arrowpq.Encodings.ByteStreamSplit, arrowpq.Encodings.DeltaBinaryPacked, arrowpq.Encodings.DeltaByteArray
	for _, c := range []struct {
		kind      arrow.DataType
		format    string
		encodings []arrowpq.Encoding
	}{
		{arrow.PrimitiveTypes.Int32, "%d", []arrowpq.Encoding{split, deltas}},
		{arrow.PrimitiveTypes.Int64, "%d", []arrowpq.Encoding{split, deltas}},
		{arrow.PrimitiveTypes.Float32, "%d.5", []arrowpq.Encoding{split}},
		{arrow.PrimitiveTypes.Float64, "%d.25", []arrowpq.Encoding{split}},
		{&arrow.Decimal128Type{Precision: 30, Scale: 2}, `"%d.75"`, []arrowpq.Encoding{split}},
		{arrow.BinaryTypes.String, `"row %d"`, []arrowpq.Encoding{prefixes, arrowpq.Encodings.DeltaLengthByteArray}},
	} {
		values := make([]string, 3000)
		for i := range values {
			values[i] = fmt.Sprintf(c.format, i)
			if i%7 == 3 {
				values[i] = "null"
			}
		}
		schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: c.kind, Nullable: true}}, nil)
		table, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{`[{"v":` + strings.Join(values, `},{"v":`) + `}]`})
		require.NoError(t, err)
		rowsIn := func(encoding arrowpq.Encoding) string {
			var file bytes.Buffer
			properties := arrowpq.NewWriterProperties(arrowpq.WithDictionaryDefault(false), arrowpq.WithEncoding(encoding))
			require.NoError(t, pqarrow.WriteTable(table, &file, table.NumRows(), properties, pqarrow.DefaultWriterProps()))
			_, rows := decode(t, toAvro(t, file.Bytes()))
			require.Len(t, rows, len(values))
			return asJSON(t, rows)
		}
		for _, encoding := range c.encodings {
			require.Equal(t, rowsIn(arrowpq.Encodings.Plain), rowsIn(encoding), "%s in %s", c.kind, encoding)
		}
	}
}
