package column

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The buckets are the hashes in appendix B of Iceberg's specification.
func TestTransforms(t *testing.T) {
	const hash = "bucket[2147483647]"
	for _, c := range [][4]string{
		{hash, "int", "34", "2017239379"},
		{hash, "long", "34", "2017239379"},
		{hash, "uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "1488055340"},
		{hash, "string", "iceberg", "1210000089"},
		{hash, "decimal(9, 2)", "14.20", "1646729059"},
		{hash, "fixed[4]", "00010203", "1958800441"},
		{"truncate[10]", "int", "-1", "-10"},
		{"truncate[50]", "decimal(9, 2)", "10.65", "10.50"},
		{"truncate[2]", "string", "ééé", "éé"},
		{"truncate[2]", "string", "", ""},
		{"year", "date", "1969-12-31", "1969"},
		{"month", "timestamp_ns", "2026-03-01T14:00:00", "2026-03"},
		{"day", "timestamptz", "1969-12-31T23:59:59Z", "1969-12-31"},
		{"hour", "timestamp", "2026-03-01T14:59:00", "2026-03-01-14"},
		{"identity", "timestamptz", "2026-03-01T14:00:00Z", "2026-03-01T14:00:00+00:00"},
		{"identity", "float", "0.1", "0.1"},
		{"identity", "boolean", "true", "true"},
		{"void", "long", "1", "null"},
	} {
		transform, source := ParseTransform(c[0]), parseType(c[1])
		require.True(t, transform.Accepts(source), c)
		v, err := ParseValue(source, c[2], time.UTC)
		require.NoError(t, err)
		result := transform.Result(source)
		assert.Equal(t, c[3], transform.Text(result, Decode(result, Encode(result, transform.Apply(source, v)))), c)
	}
	for _, c := range [][2]string{{"zorder", "int"}, {"bucket[0]", "int"}, {"hour", "date"}, {"bucket[2]", "double"}, {"truncate[2]", "fixed[4]"}} {
		assert.False(t, ParseTransform(c[0]).Accepts(parseType(c[1])), c)
	}
}
