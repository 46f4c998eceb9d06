package datafile

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

// tallyOf takes in the values one by one, and then all at once.
func tallyOf(kind *column.Type, values ...column.Value) *tally {
	t, v := &tally{of: kind}, column.NewVector(kind)
	for i, value := range values {
		value.AppendTo(v, kind)
		t.add(v, i, i+1)
	}
	t.add(v, 0, len(values))
	return t
}

func floatValue(f float64) column.Value { return column.Value{Present: true, Float: f} }

func TestTruncatedBounds(t *testing.T) {
	text, binary := &column.Type{Kind: column.String}, &column.Type{Kind: column.Binary}
	for _, c := range []struct {
		kind         *column.Type
		value, lower string
		upper        []byte
	}{
		{text, "", "", []byte{}},
		{text, "éé", "éé", []byte("éé")},
		{text, "ééé", "éé", []byte("éê")},
		{text, "a\uD7FFz", "a\uD7FF", []byte("a\uE000")},
		{text, "a\U0010FFFFz", "a\U0010FFFF", []byte("b")},
		{text, "\U0010FFFF\U0010FFFFz", "\U0010FFFF\U0010FFFF", nil},
		{binary, "a\xFFz", "a\xFF", []byte("b")},
		{binary, "\xFF\xFFz", "\xFF\xFF", nil},
		{&column.Type{Kind: column.Binary, Size: 3}, "abc", "abc", []byte("abc")},
	} {
		lower, upper := tallyOf(c.kind, column.BytesValue([]byte(c.value))).bounds(2)
		assert.Equal(t, []byte(c.lower), lower, c.value)
		assert.Equal(t, c.upper, upper, c.value)
	}
}

func TestFloatBounds(t *testing.T) {
	double := &column.Type{Kind: column.Double}
	negativeZero := math.Copysign(0, -1)
	for _, c := range [][]float64{{negativeZero, 0}, {math.Inf(-1), -2, -1}, {-1, 0, math.Inf(1)}} {
		counted := tallyOf(double, floatValue(math.NaN()), floatValue(c[1]), floatValue(c[0]), floatValue(c[len(c)-1]))
		lower, upper := counted.bounds(modeDefault)
		assert.Equal(t, column.Encode(double, floatValue(c[0])), lower)
		assert.Equal(t, column.Encode(double, floatValue(c[len(c)-1])), upper)
		assert.EqualValues(t, 2, counted.nans)
	}
}

func TestUUIDsHaveBoundsOnlyWhereEnginesAgree(t *testing.T) {
	uuid := func(b byte) column.Value { return column.BytesValue(bytes.Repeat([]byte{b}, 16)) }
	lower, _ := tallyOf(&column.Type{Kind: column.UUID}, uuid(0x91), uuid(0x90)).bounds(modeDefault)
	assert.Equal(t, uuid(0x90).Bytes, lower)
	lower, _ = tallyOf(&column.Type{Kind: column.UUID}, uuid(0x10), uuid(0x90)).bounds(modeDefault)
	assert.Nil(t, lower)
}

func TestMetricsModes(t *testing.T) {
	schema := schemaOf(t, `{"type":"struct","fields":[{"id":4,"name":"x","type":"string"}]}`, "string", "string")
	assert.Equal(t, map[int]mode{2: 16, 3: 16, 4: modeNone},
		metricsModes(schema, schema.Row, nil, map[string]string{metricsPrefix + "max-inferred-column-defaults": "2"}))
	assert.Equal(t, map[int]mode{2: 16, 3: modeCounts, 4: 4}, metricsModes(schema, schema.Row,
		[]model.SortField{{Transform: "identity", SourceID: 2}, {Transform: "bucket[2]", SourceID: 3}},
		map[string]string{metricsPrefix + "default": "Counts", metricsPrefix + "column.c1.x": "truncate(4)", metricsPrefix + "column.c3": "truncate(0)"}))
}
