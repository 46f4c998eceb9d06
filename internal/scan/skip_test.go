package scan

import (
	"bytes"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/table"
)

// twinColumns returns a file whose two columns count from 0 to 999, in pages of ten.
func twinColumns(t *testing.T) []byte {
	required := parquet.Repetitions.Required
	root := schema.MustGroup(schema.NewGroupNode("table", required, schema.FieldList{schema.NewInt64Node("id", required, 1), schema.NewInt64Node("twin", required, 2)}, -1))
	numbers := make([]int64, 1000)
	for i := range numbers {
		numbers[i] = int64(i)
	}
	var data bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithDictionaryDefault(false), parquet.WithStats(false), parquet.WithBatchSize(10), parquet.WithDataPageSize(80))
	w := file.NewParquetWriter(&data, root, file.WithWriterProps(properties))
	group, err := w.AppendBufferedRowGroupChecked()
	require.NoError(t, err)
	for i := range 2 {
		chunk, err := group.Column(i)
		require.NoError(t, err)
		_, err = chunk.(*file.Int64ColumnChunkWriter).WriteBatch(numbers, nil, nil)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return data.Bytes()
}

func TestASkippedPageThatMiscountsShiftsNoRow(t *testing.T) {
	choose := func(data []byte) ([]string, error) {
		s := newSynthetic(t, []string{`{"id":1,"name":"id","type":"long","required":true},{"id":2,"name":"twin","type":"long","required":true}`})
		s.add(0, nil, entry{location: s.store("data/%d.parquet", data), size: int64(len(data)), rows: 1000})
		s.commit()
		tb := s.open()
		return tryRows(t, tb, table.Selection{Snapshot: tb.History().Snapshots()[0]}, Query{Where: []string{"id in (5, 500)"}})
	}
	data := twinColumns(t)
	rows, err := choose(data)
	require.NoError(t, err)
	require.Equal(t, []string{`{"id":5,"twin":5}`, `{"id":500,"twin":500}`}, rows)

	twinsPage := bytes.LastIndex(data, []byte{200, 0, 0, 0, 0, 0, 0, 0, 201})
	count := bytes.LastIndex(data[:twinsPage], []byte{0x2c, 0x15, 2 * 10}) + 2 // in the header, as a zigzag number
	data[count] = 2 * 11
	rows, err = choose(data)
	require.Equal(t, fault.Corrupt, fault.Of(err), err)
	require.Equal(t, []string{`{"id":5,"twin":5}`}, rows)
}
