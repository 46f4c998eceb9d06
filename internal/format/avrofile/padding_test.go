package avrofile

import (
	"bytes"
	"testing"

	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/require"
)

func TestPadReachesEveryLengthAndAWriterDropsIt(t *testing.T) {
	write := func(header []Property) []byte {
		var out bytes.Buffer
		w, err := NewWriter(&out, header, Uncompressed)
		require.NoError(t, err)
		require.NoError(t, w.Append(AppendLong(nil, 7)))
		require.NoError(t, w.Flush())
		return out.Bytes()
	}
	container := write([]Property{{"avro.schema", []byte(`"long"`)}})
	least := len(container) + len(paddingKey) + 2
	_, fits := Pad(container, int64(least-1))
	require.False(t, fits)
	lengths := []int{MaxPadded}
	for _, around := range []int{5, 1 << 6, 1 << 13, 2 * paddingPiece, 1 << 20} { // where a length takes one more byte, or the padding one more piece
		for extra := around - 5; extra < around+5; extra++ {
			lengths = append(lengths, least+extra)
		}
	}
	for _, length := range lengths {
		padded, fits := Pad(container, int64(length))
		require.True(t, fits, length)
		require.Equal(t, length, len(padded))
		records, err := Count(bytes.NewReader(padded), nil)
		require.Equal(t, []any{int64(1), nil}, []any{records, err})
		_, err = ocf.NewDecoder(bytes.NewReader(padded))
		require.NoError(t, err, length)
		r, err := NewReader(bytes.NewReader(padded))
		require.NoError(t, err)
		require.Equal(t, container, write(r.Header))
	}
}
