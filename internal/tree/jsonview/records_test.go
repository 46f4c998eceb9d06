package jsonview

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

func unhex(text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return data
}

func packed(values ...any) (data []byte) {
	for _, value := range values {
		data, _ = binary.Append(data, binary.LittleEndian, value)
	}
	return data
}

const (
	variantType = `{"type":"record","name":"v","logicalType":"variant","fields":[{"name":"metadata","type":"bytes"},{"name":"value","type":"bytes"}]}`
	noKeys      = "\x01\x00\x00"
	keyA        = "\x01\x01\x00\x01a"
)

func decimalType(scale string) string {
	return `{"type":"bytes","logicalType":"decimal","scale":` + scale + `}`
}

func pairsType(key, value string) string {
	return `{"type":"array","logicalType":"map","items":{"type":"record","name":"p","fields":[{"name":"key","type":` + key + `},{"name":"value","type":` + value + `}]}}`
}

var valueCases = []struct {
	avroType string
	encoded  []byte
	want     string
}{
	{`"string"`, encode("<é&松>\"\\\n\x1b\x7f\u009b\xff"), `"<é&松>\"\\\n\u001b\u007f\u009b\ufffd"`},
	{`"long"`, encode(math.MinInt64), `-9223372036854775808`},
	{`"bytes"`, encode("\x00\xff"), `"00ff"`},
	{`"float"`, packed(float32(0.1)), `0.1`},
	{`"float"`, packed(float32(math.Inf(-1))), `"-Infinity"`},
	{`"double"`, packed(math.Inf(1)), `"Infinity"`},
	{`"double"`, packed(math.NaN()), `"NaN"`},
	{`"double"`, packed(1e300), `1e+300`},
	{decimalType("2"), encode("\xfb"), `"-0.05"`},
	{decimalType("2"), encode("\x00"), `"0.00"`},
	{decimalType("2"), encode("\x0c"), `"0.12"`},
	{decimalType("0"), encode(string(unhex("00 8000000000000000"))), `"9223372036854775808"`},
	{decimalType("1"), encode(string(unhex("ff 7fffffffffffffff"))), `"-922337203685477580.9"`},
	{decimalType("2000000000"), encode("\x01"), `"01"`},
	{`{"type":"int","logicalType":"date"}`, encode(-1), `"1969-12-31"`},
	{`{"type":"int","logicalType":"date"}`, encode(2932897), `"+10000-01-01"`},
	{`{"type":"int","logicalType":"date"}`, encode(-719529), `"-0001-12-31"`},
	{`{"type":"long","logicalType":"time-micros"}`, encode(3723000004), `"01:02:03.000004"`},
	{`{"type":"long","logicalType":"time-micros"}`, encode(-1), `-1`},
	{`{"type":"long","logicalType":"timestamp-micros"}`, encode(-1), `"1969-12-31T23:59:59.999999"`},
	{`{"type":"long","logicalType":"timestamp-nanos","adjust-to-utc":true}`, encode(math.MinInt64), `"1677-09-21T00:12:43.145224192+00:00"`},
	{`{"type":"fixed","name":"u","size":16,"logicalType":"uuid"}`, unhex("f79c3e09677c4bbda4793f349cb785e7"), `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`},
	{`{"type":"enum","name":"e","symbols":["a","b"]}`, encode(1), `"b"`},
	{`{"type":"record","name":"s","fields":[{"name":"a_x20b","iceberg-field-name":"a b","type":"null"}]}`, nil, `{"a b":null}`},
	{`{"type":"record","name":"s","fields":[{"name":"snapshot_id","type":"long"},{"name":"key_metadata","type":"bytes"}]}`, encode(1, "k"), `{"snapshot_id":1,"key_metadata":"6b"}`},
	{`{"type":"array","items":["null","int"]}`, encode(2, 0, 1, 7, 0), `[null,7]`},
	{`{"type":"array","items":["int","null",{"type":"array","items":"string"}]}`, encode(4, 0, 7, 1, 2, 1, "a", 0, 0, 8, 0), `[7,null,["a"],8]`},
	{pairsType(`"int"`, `"boolean"`), encode(1, 7, []byte{1}, 0), `{"7":true}`},
	{pairsType(`{"type":"array","items":"string"}`, `"int"`), encode(1, 1, "k", 0, 7, 0), `{"[\"k\"]":7}`},
	{variantType, encode(keyA, string(unhex("02 01 00 00 0a  03 03 00 01 02 04  00 04 0cff"))), `{"a":[null,true,-1]}`},
	{variantType, encode("\x01\x02\x00\x01\x02za", string(unhex("02 02 00 01 00 01 02  04 00"))), `{"z":true,"a":null}`}, // not sorted, as DuckDB writes
	{variantType, encode("\x01\x00", "\x08"), `false`},
	{variantType, encode(noKeys, string(unhex("20 02 2efbffff"))), `"-12.34"`},
	{variantType, encode(noKeys, string(unhex("2c 01000000"))), `"1970-01-02"`},
	{variantType, encode(noKeys, string(unhex("30 0100000000000000"))), `"1970-01-01T00:00:00.000001+00:00"`},
	{variantType, encode(noKeys, string(unhex("3c 01000000 ab"))), `"ab"`},
	{variantType, encode(noKeys, string(unhex("40 01000000 1b"))), `"\u001b"`},
}

func column1(avroType string) string { return `{"name":"c","type":` + avroType + `}` }

func TestValues(t *testing.T) {
	for _, c := range valueCases {
		got, err := render(t, container(t, column1(c.avroType), "", c.encoded), metaindex.Data, nil)
		assert.NoError(t, err, c.want)
		assert.Equal(t, `{"_pos":0,"c":`+c.want+"}\n", got)
	}
}

func TestEscapedNamesAreShownAsTheTableHasThem(t *testing.T) {
	meta := &tablemeta.Metadata{Schemas: []json.RawMessage{
		[]byte(`{"fields":[{"id":1,"name":"renamed"},{"id":3,"name":"as_x20is"}]}`),
		[]byte(`{"fields":[{"id":1,"name":"1st order"},{"id":9,"name":"l","type":{"type":"list","element-id":10,"element":{"type":"struct","fields":[{"id":2,"name":"😀-😀"}]}}}]}`),
	}}
	for _, c := range []struct {
		id           int
		stored, want string
	}{
		{1, "_1st_x20order", "1st order"}, {2, "_xD83D_xDE00_x2D_x1F600", "😀-😀"}, {3, "as_x20is", "as_x20is"}, {4, "_1st_x20order", "_1st_x20order"},
	} {
		field := fmt.Sprintf(`{"name":%q,"field-id":%d,"type":"int"}`, c.stored, c.id)
		got, err := render(t, container(t, field, "", encode(7)), metaindex.Data, meta)
		assert.NoError(t, err)
		assert.Equal(t, `{"_pos":0,"`+c.want+`":7}`+"\n", got)
	}
}

func TestEveryValueOfEachByteOfAVariant(t *testing.T) {
	sound := append([]byte(keyA), unhex("02 01 00 00 13  03 03 00 06 0b 0d  40 01000000 78  14 01000000  05 79")...)
	render := func(data []byte) []byte { return variantBound(nil, data) }
	require.Equal(t, `{"a":["x",1,"y"]}`, string(render(sound)))
	for i := range sound {
		damaged := bytes.Clone(sound)
		for range 255 {
			damaged[i]++
			require.True(t, json.Valid(render(damaged)), "%x", damaged)
		}
	}
}

func TestABadRowLeavesTheLinesBeforeIt(t *testing.T) {
	deep := []byte{0}
	for range 2000 {
		deep = append(packed(uint8(0x0f), uint8(1), uint32(0), uint32(len(deep))), deep...)
	}
	doubling := []byte{0}
	for range 20 {
		doubling = append([]byte{0x03, 2, 0, 0, byte(len(doubling))}, doubling...)
	}
	for name, c := range map[string]struct {
		avroType string
		bad      []byte
	}{
		"cut short":      {`"string"`, encode(100)},
		"bad variant":    {variantType, encode(noKeys, "\x02\x05")},
		"shared values":  {variantType, encode(noKeys, string(doubling))},
		"unknown key":    {variantType, encode(noKeys, string(unhex("02 01 00 00 01 00")))},
		"deep variant":   {variantType, encode(noKeys, string(deep))},
		"no such branch": {`{"type":"array","items":["int","string","null"]}`, encode(1, 3, 0)},
	} {
		got, err := render(t, container(t, column1(`["null",`+c.avroType+`]`), "", encode(0), encode(1, c.bad)), metaindex.Data, nil)
		assert.Equal(t, fault.Corrupt, fault.Of(err), name)
		assert.Equal(t, `{"_pos":0,"c":null}`+"\n", got, name)
	}
}

var (
	boundsField = `{"name":"lower_bounds","type":["null",` + pairsType(`"int"`, `"bytes"`) + `]}`
	listFields  = `{"name":"partition_spec_id","type":"int"},{"name":"partitions","type":{"type":"array","items":
		{"type":"record","name":"s","fields":[{"name":"lower_bound","type":"bytes"}]}}}`
	manifestSchema = `{"fields":[{"id":1,"name":"a","type":"long"},{"id":2,"name":"b","type":"double"},{"id":3,"name":"c","type":"novel"},
		{"id":4,"name":"d","type":{"type":"struct","fields":[{"id":5,"name":"e","type":"decimal(9, 2)"}]}},{"id":6,"name":"f","type":"string"},
		{"id":7,"name":"g","type":"geometry(srid:3857)"},{"id":8,"name":"h","type":"variant"},{"id":9,"name":"i","type":"timestamp"}]}`
	tableMeta = &tablemeta.Metadata{
		Schemas: []json.RawMessage{[]byte(`{"fields":[{"id":1,"name":"old","type":"int"},{"id":20,"name":"gone","type":"date"},{"id":21,"name":"a","type":"boolean"}]}`)},
		Raw: []byte(`{"partition-specs":[{"spec-id":3,"fields":[{"name":"p","transform":"bucket[4]","source-id":20},
			{"name":"q","transform":"identity","source-ids":[20]},{"name":"r","transform":"novel","source-id":20}]}]}`),
	}
)

var boundCases = []struct {
	id    int
	bound []byte
	want  string
}{
	{1, packed(int32(-5)), `"a":-5`},
	{1, packed(int64(1) << 40), `"a":1099511627776`},
	{1, []byte{1, 2, 3}, `"a":"010203"`},
	{2, packed(float32(0.1)), `"b":0.1`},
	{3, []byte{1}, `"c":"01"`},
	{5, []byte{0x04, 0xd2}, `"d.e":"12.34"`},
	{6, []byte("松松")[:4], `"f":"松\ufffd"`},
	{7, packed(1.5, -2.0, math.NaN(), 4.0), `"g":{"x":1.5,"y":-2,"m":4}`},
	{8, append([]byte(keyA), unhex("02 01 00 00 02 0c07")...), `"h":{"a":7}`},
	{8, []byte(keyA + "\x02"), `"h":"010100016102"`},
	{9, packed(int32(1)), `"i":"1970-01-02"`},
	{20, packed(int32(0)), `"gone":"1970-01-01"`},
	{21, []byte{1}, `"a#21":true`},
	{99, []byte{0xab}, `"99":"ab"`},
	{2147483546, []byte("s3://x"), `"file_path":"s3://x"`},
	{2147483545, packed(int64(9)), `"pos":9`},
}

func boundsManifest(t testing.TB, schema string, id int, bound []byte) []byte {
	return container(t, boundsField, schema, encode(1, 1, id, string(bound), 0))
}

func TestBounds(t *testing.T) {
	for _, c := range boundCases {
		got, err := render(t, boundsManifest(t, manifestSchema, c.id, c.bound), metaindex.Manifest, tableMeta)
		assert.NoError(t, err)
		assert.Equal(t, `{"lower_bounds":{`+c.want+"}}\n", got)
	}
	got, err := render(t, boundsManifest(t, `{"fields":[`, 1, packed(int32(5))), metaindex.Manifest, tableMeta)
	assert.NoError(t, err)
	assert.Equal(t, `{"lower_bounds":{"old":5}}`+"\n", got)
}

func summariesList(t testing.TB) []byte {
	one := string(packed(int32(1)))
	return container(t, listFields, "", encode(3, 3, one, one, one, 0), encode(4, 1, one, 0))
}

func TestPartitionSummaries(t *testing.T) {
	got, err := render(t, summariesList(t), metaindex.ManifestList, tableMeta)
	require.NoError(t, err)
	assert.Equal(t, `{"partition_spec_id":3,"partitions":[{"name":"p","lower_bound":1},{"name":"q","lower_bound":"1970-01-02"},{"name":"r","lower_bound":"01000000"}]}
{"partition_spec_id":4,"partitions":[{"lower_bound":"01000000"}]}
`, got)
}

func FuzzRecords(f *testing.F) {
	for _, c := range valueCases {
		f.Add(container(f, column1(c.avroType), "", c.encoded), false)
	}
	for _, c := range boundCases {
		f.Add(boundsManifest(f, manifestSchema, c.id, c.bound), true)
	}
	f.Add(summariesList(f), true)
	f.Fuzz(func(t *testing.T, file []byte, isManifest bool) {
		kind := metaindex.Other
		if isManifest {
			kind = metaindex.Manifest
		}
		got, err := render(t, file, kind, tableMeta)
		if err != nil {
			require.Contains(t, []fault.Status{fault.Corrupt, fault.Unsupported}, fault.Of(err), err)
		}
		parseLines(t, []byte(got))
	})
}

func TestARecordWithEndlessValuesIsRefused(t *testing.T) {
	endless := append(bytes.Repeat(encode(60000), 1000), 0)
	got, err := render(t, container(t, column1(`{"type":"array","items":"null"}`), "", encode(0), endless), metaindex.Data, nil)
	assert.Equal(t, fault.Unsupported, fault.Of(err))
	assert.Equal(t, `{"_pos":0,"c":[]}`+"\n", got)
}
