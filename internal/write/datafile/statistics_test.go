package datafile

import (
	"bytes"
	"math"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
)

func tallyOf(values ...value) *tally {
	t := new(tally)
	for _, v := range values {
		t.add(v)
	}
	return t
}

func TestTruncatedBounds(t *testing.T) {
	text, binary := iceberg.PrimitiveTypes.String, iceberg.PrimitiveTypes.Binary
	for _, c := range []struct {
		kind         iceberg.Type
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
		{iceberg.FixedTypeOf(3), "abc", "abc", []byte("abc")},
	} {
		lower, upper := tallyOf(value{bytes: []byte(c.value)}).bounds(c.kind, 2)
		assert.Equal(t, []byte(c.lower), lower, c.value)
		assert.Equal(t, c.upper, upper, c.value)
	}
}

func TestFloatBounds(t *testing.T) {
	negativeZero := math.Copysign(0, -1)
	for _, c := range [][]float64{{negativeZero, 0}, {math.Inf(-1), -2, -1}, {-1, 0, math.Inf(1)}} {
		counted := tallyOf(floatValue(math.NaN()), floatValue(c[1]), floatValue(c[0]), floatValue(c[len(c)-1]))
		lower, upper := counted.bounds(iceberg.PrimitiveTypes.Float64, modeDefault)
		assert.Equal(t, Encode(iceberg.Float64Literal(c[0])), lower)
		assert.Equal(t, Encode(iceberg.Float64Literal(c[len(c)-1])), upper)
		assert.EqualValues(t, 1, counted.nans)
	}
}

func TestUUIDsHaveBoundsOnlyWhereEnginesAgree(t *testing.T) {
	uuid := func(b byte) value { return value{bytes: bytes.Repeat([]byte{b}, 16)} }
	lower, _ := tallyOf(uuid(0x91), uuid(0x90)).bounds(iceberg.PrimitiveTypes.UUID, modeDefault)
	assert.Equal(t, uuid(0x90).bytes, lower)
	lower, _ = tallyOf(uuid(0x10), uuid(0x90)).bounds(iceberg.PrimitiveTypes.UUID, modeDefault)
	assert.Nil(t, lower)
}

func TestMetricsModes(t *testing.T) {
	leaf := func(id int, name string) iceberg.NestedField {
		return iceberg.NestedField{ID: id, Name: name, Type: iceberg.PrimitiveTypes.String}
	}
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "s", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{leaf(4, "x")}}}, leaf(2, "a"), leaf(3, "b"))
	assert.Equal(t, map[int]mode{2: 16, 3: 16, 4: modeNone},
		metricsModes(schema, nil, map[string]string{metricsPrefix + "max-inferred-column-defaults": "2"}))
	assert.Equal(t, map[int]mode{2: 16, 3: modeCounts, 4: 4}, metricsModes(schema,
		[]transformed{{Transform: "identity", SourceID: 2}, {Transform: "bucket[2]", SourceID: 3}},
		map[string]string{metricsPrefix + "default": "Counts", metricsPrefix + "column.s.x": "truncate(4)", metricsPrefix + "column.b": "truncate(0)"}))
}
