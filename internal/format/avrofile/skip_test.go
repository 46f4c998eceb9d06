package avrofile

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSkippingStatisticsEndsWhereTheyDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	number := func() int64 { return random.Int64() >> random.IntN(64) }
	for value, appendValue := range map[string]func([]byte) []byte{
		"long":  func(b []byte) []byte { return AppendLong(b, number()) },
		"bytes": func(b []byte) []byte { return AppendBytes(b, string(make([]byte, random.IntN(80)))) },
	} {
		schema, err := ParseSchema([]byte(`{"type":"array","items":{"type":"record","name":"pair",
			"fields":[{"name":"key","type":"int"},{"name":"value","type":"` + value + `"}]}}`))
		require.NoError(t, err)
		for count := range int64(40) {
			encoded := AppendLong(nil, count+1)
			for range count + 1 {
				encoded = appendValue(AppendLong(encoded, random.Int64N(100)))
			}
			encoded = AppendLong(encoded, 0)
			d := NewDecoder(append(encoded, "what follows it"...))
			require.Equal(t, encoded, d.Raw(schema), value)
			require.NoError(t, d.Err())
			for size := range encoded {
				d := NewDecoder(encoded[:size])
				d.Skip(schema)
				require.Error(t, d.Err(), "%s, cut to %d bytes", value, size)
			}
		}
	}
}
