package parquetrows

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/variant"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
	"icefs/internal/testkit/testlake"
	"icefs/parquetcrypt"
)

func TestJavaFiles(t *testing.T) {
	checked := 0
	for _, name := range testlake.Names() {
		table := testlake.Load(t, name)
		for _, file := range table.Files {
			if file.Format != "parquet" || file.Envelope != "none" {
				continue
			}
			_, rows := decode(t, toAvro(t, testlake.ReadFile(t, table.Stored(file.Location))))
			require.Len(t, rows, int(file.RecordCount), file.Location)
			if checked++; file.IDSHA256 != "" {
				var ids []int64
				for _, row := range rows {
					ids = append(ids, row["id"].(int64))
				}
				require.Equal(t, file.IDSHA256, testlake.IDDigest(ids), file.Location)
			}
		}
	}
	require.Greater(t, checked, 10)
}

// manifestSchema drops what a v4 manifest of an unpartitioned table lacks.
func manifestSchema(t *testing.T, header map[string][]byte) any {
	var prune func(node any) any
	prune = func(node any) any {
		switch node := node.(type) {
		case []any:
			node = slices.DeleteFunc(node, func(item any) bool {
				field, _ := item.(map[string]any)
				return field["name"] == "partition"
			})
			for i := range node {
				node[i] = prune(node[i])
			}
			return node
		case map[string]any:
			delete(node, "doc")
			for key := range node {
				node[key] = prune(node[key])
			}
		}
		return node
	}
	var schema any
	require.NoError(t, json.Unmarshal(header["avro.schema"], &schema))
	return prune(schema)
}

func TestManifestsLookLikeJavasAvro(t *testing.T) {
	v3, v4 := testlake.Load(t, "plain_v3"), testlake.Load(t, "v4_plain")
	want, _ := decode(t, testlake.ReadFile(t, v3.Stored(v3.Live("manifest")[0].Location)))
	sizes := map[string]int64{}
	for _, manifest := range v4.Live("manifest") {
		header, entries := decode(t, toAvro(t, testlake.ReadFile(t, v4.Stored(manifest.Location))))
		require.Equal(t, manifestSchema(t, want), manifestSchema(t, header))
		require.Equal(t, "4", string(header["format-version"]))
		require.Equal(t, "0", string(header["partition-spec-id"]))
		for _, entry := range entries {
			file := entry["data_file"].(map[string]any)
			sizes[file["file_path"].(string)] = file["file_size_in_bytes"].(int64)
		}
	}
	wantSizes := map[string]int64{}
	for _, file := range append(v4.Live("data"), v4.Live("deletion-vector")...) {
		wantSizes[file.Location] = file.StoredSize
	}
	require.Equal(t, wantSizes, sizes)
}

func TestDecryptedFilesMatchTheirTwins(t *testing.T) {
	for _, name := range []string{"java-v2", "java-zero", "arrow-cpp-v2idx", "arrow-cpp-zero"} {
		t.Run(name, func(t *testing.T) {
			stored, plain := twin(t, name+".encrypted"), twin(t, name+".parquet")
			view, err := parquetcrypt.NewReader(bytes.NewReader(stored), int64(len(stored)),
				parquetcrypt.Options{Key: []byte("0123456789012345"), AADPrefix: []byte("icefs-aad-prefix")})
			require.NoError(t, err)
			container, err := convert(view, len(stored))
			require.NoError(t, err)
			header, rows := decode(t, container)
			_, want := decode(t, toAvro(t, plain))
			require.Equal(t, want, rows)
			require.Equal(t, strings.HasSuffix(name, "zero"), len(rows) == 0)
			require.NotContains(t, header, "ARROW:schema")
			require.Equal(t, toAvro(t, plain), toAvro(t, plain))
		})
	}
}

func TestPrimitiveTypes(t *testing.T) {
	instant := time.Date(1969, 7, 20, 20, 17, 40, 123e6, time.UTC)
	timestamp := func(unit string, utc bool) string {
		return fmt.Sprintf(`{"type":"long","logicalType":"timestamp-%s","adjust-to-utc":%t}`, unit, utc)
	}
	decimal := func(precision, scale, size int) string {
		return fmt.Sprintf(`{"type":"fixed","name":"decimal_%d_%d","logicalType":"decimal","precision":%[1]d,"scale":%[2]d,"size":%d}`, precision, scale, size)
	}
	rat := func(text string) *big.Rat { r, _ := new(big.Rat).SetString(text); return r }
	const timeMicros = `{"type":"long","logicalType":"time-micros"}`
	for _, test := range []struct {
		arrowType       arrow.DataType
		value, avroType string
		want            any
	}{
		{arrow.FixedWidthTypes.Boolean, `true`, `"boolean"`, true},
		{arrow.PrimitiveTypes.Int8, `-128`, `"int"`, -128},
		{arrow.PrimitiveTypes.Uint8, `255`, `"int"`, 255},
		{arrow.PrimitiveTypes.Int16, `-32768`, `"int"`, -32768},
		{arrow.PrimitiveTypes.Uint16, `65535`, `"int"`, 65535},
		{arrow.PrimitiveTypes.Int32, `-5`, `"int"`, -5},
		{arrow.PrimitiveTypes.Uint32, `4294967295`, `"long"`, int64(4294967295)},
		{arrow.PrimitiveTypes.Int64, `-9223372036854775807`, `"long"`, int64(-9223372036854775807)},
		{arrow.PrimitiveTypes.Uint64, `18446744073709551615`, decimal(20, 0, 9), rat("18446744073709551615")},
		{arrow.FixedWidthTypes.Float16, `1.5`, `"float"`, float32(1.5)},
		{arrow.PrimitiveTypes.Float32, `0.1`, `"float"`, float32(0.1)},
		{arrow.PrimitiveTypes.Float64, `0.1`, `"double"`, 0.1},
		{arrow.BinaryTypes.String, `"東京"`, `"string"`, "東京"},
		{arrow.BinaryTypes.LargeString, `"large"`, `"string"`, "large"},
		{must(extensions.NewJSONType(arrow.BinaryTypes.String)), `"{}"`, `"string"`, "{}"},
		{arrow.BinaryTypes.Binary, `"AP8="`, `"bytes"`, []byte{0, 255}},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `"AP8="`, `{"type":"fixed","name":"fixed_2","size":2}`, [2]byte{0, 255}},
		{extensions.NewUUIDType(), `"01000000-0000-0000-0000-000000000000"`, `{"type":"fixed","name":"uuid_fixed","size":16,"logicalType":"uuid"}`, [16]byte{1}},
		{&arrow.Decimal128Type{Precision: 9, Scale: 2}, `"-1234567.89"`, decimal(9, 2, 4), rat("-1234567.89")},
		{&arrow.Decimal128Type{Precision: 7}, `"9999999"`, decimal(7, 0, 4), rat("9999999")},
		{&arrow.Decimal128Type{Precision: 38, Scale: 10}, `"-1234567890123456789012345678.5"`, decimal(38, 10, 16), rat("-1234567890123456789012345678.5")},
		{&arrow.Decimal256Type{Precision: 50, Scale: 1}, `"-2.5"`, decimal(50, 1, 21), rat("-2.5")},
		{arrow.FixedWidthTypes.Date32, `"1969-07-20"`, `{"type":"int","logicalType":"date"}`, instant.Truncate(24 * time.Hour)},
		{arrow.FixedWidthTypes.Time32ms, `"00:00:01.002"`, timeMicros, 1002 * time.Millisecond},
		{arrow.FixedWidthTypes.Time64us, `"00:00:01.000002"`, timeMicros, 1000002 * time.Microsecond},
		{arrow.FixedWidthTypes.Time64ns, `"00:00:01.000000002"`, `{"type":"long","logicalType":"time-nanos"}`, int64(1000000002)},
		{arrow.FixedWidthTypes.Timestamp_ms, fmt.Sprint(instant.UnixMilli()), timestamp("millis", true), instant},
		{&arrow.TimestampType{Unit: arrow.Microsecond}, fmt.Sprint(instant.UnixMicro()), timestamp("micros", false), instant},
		{arrow.FixedWidthTypes.Timestamp_ns, fmt.Sprint(instant.UnixNano()), timestamp("nanos", true), instant.UnixNano()},
	} {
		t.Run(test.arrowType.String(), func(t *testing.T) {
			header, rows := decode(t, toAvro(t, write(t, batchOf(t, `[{"v":`+test.value+`}]`, arrowField("v", "7", test.arrowType, false)))))
			require.JSONEq(t, `{"type":"record","name":"schema","fields":[{"name":"v","field-id":7,"type":`+test.avroType+`}]}`, string(header["avro.schema"]))
			require.Equal(t, asJSON(t, []any{map[string]any{"v": test.want}}), asJSON(t, rows))
		})
	}
}

func TestINT96BecomesMicroseconds(t *testing.T) {
	batch := batchOf(t, `[{"v":-1}]`, arrowField("v", "1", arrow.FixedWidthTypes.Timestamp_ns, false))
	_, rows := decode(t, toAvro(t, writeWith(t, batch, pqarrow.NewArrowWriterProperties(pqarrow.WithDeprecatedInt96Timestamps(true)))))
	require.Equal(t, time.UnixMicro(-1).UTC(), rows[0]["v"])
}

func TestFarTimestamps(t *testing.T) {
	file := handmade{schema: []thrift.Struct{group("table", required, 1), leaf("n", required, parquet.Int96)}, rows: 2, values: 2}
	var values []byte
	for _, julianDay := range []uint32{1721426, 5373484} {
		values = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(values, 1_000_002_000), julianDay)
	}
	file.pages = page(2, parquet.Plain, values)
	_, rows := decode(t, toAvro(t, file.bytes()))
	require.JSONEq(t, `[{"n":"0001-01-01T00:00:01.000002Z"},{"n":"9999-12-31T00:00:01.000002Z"}]`, asJSON(t, rows))

	_, rows = decode(t, toAvro(t, write(t, batchOf(t, `[{"v":10000000000000000}]`, arrowField("v", "1", arrow.FixedWidthTypes.Timestamp_ms, false)))))
	require.Equal(t, time.UnixMilli(1e16).UTC(), rows[0]["v"])
}

func TestMapWithOptionalKeys(t *testing.T) {
	byKey := group("m", required, 1)
	byKey.Set(parquet.NodeConverted, thrift.I32(parquet.ConvertedMap))
	nodes := []thrift.Struct{group("table", required, 1), byKey, group("key_value", repeated, 2), leaf("key", optional, parquet.Int32), leaf("value", optional, parquet.Int32)}
	header, _ := decode(t, toAvro(t, frame(nil, fields(parquet.FileVersion, 1, parquet.FileSchema, nodes, parquet.FileRows, int64(0)).Append(nil))))
	require.Contains(t, string(header["avro.schema"]), `"name":"key","type":["null","int"]`)
}

func TestDuckDBsVariantsAndDeltas(t *testing.T) {
	_, rows := decode(t, toAvro(t, testlake.ReadFile(t, "testdata/duckdb.parquet")))
	require.Len(t, rows, 4)
	for i, n := range []int{math.MinInt32, math.MaxInt32, -2, 7} {
		require.Equal(t, n, rows[i]["n"])
		record := rows[i]["v"].(map[string]any)["r"].(map[string]any)
		require.JSONEq(t, fmt.Sprintf(`{"z":%d,"a":[{"b":"x"}]}`, n), asJSON(t, must(variant.New(record["metadata"].([]byte), record["value"].([]byte)))))
	}
}

func nestedFile(t testing.TB, options ...arrowpq.WriterProperty) []byte {
	long, text, pair := arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String, &arrow.FixedSizeBinaryType{ByteWidth: 2}
	return write(t, batchOf(t, `[
		{"1 é": {"a": "AAE=", "b": "AAI="}, "list": [1, null], "byName": [{"key": "k", "value": 3}], "byNumber": [{"key": 4, "value": null}]},
		{"1 é": null, "list": [], "byName": [], "byNumber": []}]`,
		arrowField("1 é", "1", arrow.StructOf(arrowField("a", "2", pair, false), arrowField("b", "3", pair, false)), true),
		arrowField("list", "4", arrow.ListOfField(arrowField("element", "5", long, true)), false),
		arrowField("byName", "6", arrow.MapOfFields(arrowField("key", "7", text, false), arrowField("value", "8", long, false)), false),
		arrowField("byNumber", "9", arrow.MapOfFields(arrowField("key", "10", long, false), arrowField("value", "11", text, true)), false),
		arrowField("unknown", "12", arrow.Null, true),
	), options...)
}

func TestNestedTypes(t *testing.T) {
	header, rows := decode(t, toAvro(t, nestedFile(t)))
	require.JSONEq(t, `{"type":"record","name":"schema","fields":[
		{"name":"_1_x20_xE9","iceberg-field-name":"1 é","field-id":1,"default":null,"type":["null",{"type":"record","name":"r1","fields":[
			{"name":"a","field-id":2,"type":{"type":"fixed","name":"fixed_2","size":2}},{"name":"b","field-id":3,"type":"fixed_2"}]}]},
		{"name":"list","field-id":4,"type":{"type":"array","element-id":5,"items":["null","long"]}},
		{"name":"byName","field-id":6,"type":{"type":"map","key-id":7,"value-id":8,"values":"long"}},
		{"name":"byNumber","field-id":9,"type":{"type":"array","logicalType":"map","items":{"type":"record","name":"k10_v11","fields":[
			{"name":"key","field-id":10,"type":"long"},{"name":"value","field-id":11,"default":null,"type":["null","string"]}]}}},
		{"name":"unknown","field-id":12,"default":null,"type":"null"}]}`, string(header["avro.schema"]))
	require.JSONEq(t, `[
		{"_1_x20_xE9":{"r1":{"a":[0,1],"b":[0,2]}},"list":[1,null],"byName":{"k":3},"byNumber":[{"key":4,"value":null}],"unknown":null},
		{"_1_x20_xE9":null,"list":[],"byName":{},"byNumber":[],"unknown":null}]`, asJSON(t, rows))
}

func TestClashingNamesWithoutIDs(t *testing.T) {
	inner := arrow.StructOf(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int32})
	batch := batchOf(t, `[{"a b": {"n": 1}, "a_x20b": {"n": 2}}]`, arrow.Field{Name: "a b", Type: inner}, arrow.Field{Name: "a_x20b", Type: inner})
	header, rows := decode(t, toAvro(t, write(t, batch, arrowpq.WithRootName("int"))))
	require.JSONEq(t, `[{"a_x20b":{"n":1},"a_x20b_2":{"n":2}}]`, asJSON(t, rows))
	require.Contains(t, string(header["avro.schema"]), `"iceberg-field-name":"a_x20b"`)
	require.NotContains(t, string(header["avro.schema"]), "field-id")
}

func TestLegacyLists(t *testing.T) {
	list := group("n", required, 1)
	list.Set(parquet.NodeConverted, thrift.I32(parquet.ConvertedList))
	for name, nodes := range map[string][]thrift.Struct{
		"two levels": {list, leaf("array", repeated, parquet.Int32)},
		"bare":       {leaf("n", repeated, parquet.Int32)},
	} {
		levels := []byte{4, 0, 0, 0, 2, 0, 2, 1, 2, 0, 0, 0, 4, 1} // repetition 0, 1; definition 1, 1
		file := handmade{schema: append([]thrift.Struct{group("table", required, 1)}, nodes...), rows: 1, values: 2, pages: page(2, parquet.Plain, append(levels, sevenAndEight...))}
		header, rows := decode(t, toAvro(t, file.bytes()))
		require.JSONEq(t, `[{"n":[7,8]}]`, asJSON(t, rows), name)
		require.Contains(t, string(header["avro.schema"]), `"items":"int"`, name)
	}
}

func TestEnumsShapesAndUnknownTypes(t *testing.T) {
	const geometry, geography, future = 17, 18, 2555
	for logical, want := range map[int]any{parquet.LogicalEnum: "x", geometry: []byte("x"), geography: []byte("x"), future: []byte("x")} {
		file := handmade{schema: twoInts().schema, rows: 1, values: 1, pages: page(1, parquet.Plain, []byte{1, 0, 0, 0, 'x'})}
		file.schema[1] = fields(parquet.NodeType, parquet.Bytes, 3, required, parquet.NodeName, "n", parquet.NodeLogical, fields(logical, thrift.Struct{}))
		_, rows := decode(t, toAvro(t, file.bytes()))
		require.Equal(t, want, rows[0]["n"])
	}
}

func variantFile(t testing.TB, arrowType *extensions.VariantType, documents ...string) []byte {
	builder := extensions.NewVariantBuilder(memory.DefaultAllocator, arrowType)
	for _, document := range documents {
		builder.Append(must(variant.ParseJSON(document, false)))
	}
	builder.AppendNull()
	schema := arrow.NewSchema([]arrow.Field{arrowField("v", "3", arrowType, true)}, nil)
	return write(t, array.NewRecordBatch(schema, []arrow.Array{builder.NewArray()}, -1))
}

var shreddedType = extensions.NewShreddedVariantType(arrow.StructOf(
	arrow.Field{Name: "text", Type: arrow.BinaryTypes.String}, arrow.Field{Name: "count", Type: arrow.PrimitiveTypes.Int64},
	arrow.Field{Name: "flags", Type: arrow.ListOf(arrow.FixedWidthTypes.Boolean)},
	arrow.Field{Name: "inner", Type: arrow.StructOf(arrow.Field{Name: "small", Type: arrow.PrimitiveTypes.Int16})},
))

func TestVariants(t *testing.T) {
	documents := []string{
		`{"text":"a","count":-5000000000,"flags":[true,null,false,"other"],"inner":{"small":-300,"more":[1]},"extra":{"z":1},"a":2}`,
		`{"text":"` + strings.Repeat("long", 100) + `","flags":[` + strings.Repeat("true,", 300) + `false]}`,
		`{"count":"not a number","text":null}`, `{}`, `null`, `"no object"`,
	}
	for _, arrowType := range []*extensions.VariantType{extensions.NewDefaultVariantType(), shreddedType} {
		file := variantFile(t, arrowType, documents...)
		header, rows := decode(t, toAvro(t, file))
		require.JSONEq(t, `{"type":"record","name":"schema","fields":[{"name":"v","field-id":3,"default":null,"type":["null",
			{"type":"record","name":"r3","logicalType":"variant","fields":[{"name":"metadata","type":"bytes"},{"name":"value","type":"bytes"}]}]}]}`,
			string(header["avro.schema"]))
		for i, document := range documents {
			record := rows[i]["v"].(map[string]any)["r3"].(map[string]any)
			require.JSONEq(t, document, asJSON(t, must(variant.New(record["metadata"].([]byte), record["value"].([]byte)))))
		}
		require.Nil(t, rows[len(documents)]["v"])
		for range 10 {
			require.Equal(t, toAvro(t, file), toAvro(t, file))
		}
	}
}

func TestShreddedPrimitives(t *testing.T) {
	for _, test := range []struct {
		arrowType arrow.DataType
		value     string
		want      string
	}{
		{arrow.PrimitiveTypes.Int8, `-2`, "0cfe"},
		{arrow.PrimitiveTypes.Int32, `-2`, "14feffffff"},
		{arrow.PrimitiveTypes.Float32, `1`, "380000803f"},
		{arrow.PrimitiveTypes.Float64, `1`, "1c000000000000f03f"},
		{&arrow.Decimal128Type{Precision: 9, Scale: 1}, `"-0.2"`, "2001feffffff"},
		{&arrow.Decimal128Type{Precision: 18, Scale: 1}, `"0.2"`, "24010200000000000000"},
		{&arrow.Decimal128Type{Precision: 38, Scale: 1}, `"-0.2"`, "2801fe" + strings.Repeat("ff", 15)},
		{arrow.FixedWidthTypes.Date32, `2`, "2c02000000"},
		{arrow.FixedWidthTypes.Time64us, `2`, "440200000000000000"},
		{arrow.FixedWidthTypes.Timestamp_us, `2`, "300200000000000000"},
		{&arrow.TimestampType{Unit: arrow.Microsecond}, `2`, "340200000000000000"},
		{arrow.FixedWidthTypes.Timestamp_ns, `2`, "480200000000000000"},
		{&arrow.TimestampType{Unit: arrow.Nanosecond}, `2`, "4c0200000000000000"},
		{arrow.BinaryTypes.Binary, `"AP8="`, "3c0200000000ff"},
		{extensions.NewUUIDType(), `"01000000-0000-0000-0000-000000000000"`, "5001" + strings.Repeat("00", 15)},
	} {
		arrowType := extensions.NewShreddedVariantType(test.arrowType)
		storage := batchOf(t, `[{"v":{"metadata":"AQAA","typed_value":`+test.value+`}}]`, arrowField("v", "1", arrowType.StorageType(), false))
		batch := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{arrowField("v", "1", arrowType, false)}, nil),
			[]arrow.Array{array.NewExtensionArrayWithStorage(arrowType, storage.Column(0))}, 1)
		_, rows := decode(t, toAvro(t, write(t, batch, arrowpq.WithStoreDecimalAsInteger(true))))
		require.Equal(t, test.want, fmt.Sprintf("%x", rows[0]["v"].(map[string]any)["value"]), test.arrowType)
	}
}

func TestCodecsEncodingsAndPageVersions(t *testing.T) {
	var want []any
	for i := range 1500 {
		want = append(want, map[string]any{"n": i * i, "words": []any{fmt.Sprint("prefix", i), nil, strings.Repeat("x", i%40)}})
	}
	batch := batchOf(t, asJSON(t, want), arrowField("n", "1", arrow.PrimitiveTypes.Int64, false), arrowField("words", "2", arrow.ListOf(arrow.BinaryTypes.String), false))
	encodings := []arrowpq.Encoding{arrowpq.Encodings.Plain, arrowpq.Encodings.DeltaByteArray, arrowpq.Encodings.DeltaLengthByteArray}
	codecs := compress.Codecs
	for i, codec := range []compress.Compression{codecs.Uncompressed, codecs.Snappy, codecs.Gzip, codecs.Brotli, codecs.Zstd, codecs.Lz4Raw} {
		for _, version := range []arrowpq.DataPageVersion{arrowpq.DataPageV1, arrowpq.DataPageV2} {
			file := write(t, batch, arrowpq.WithCompression(codec), arrowpq.WithDataPageVersion(version), arrowpq.WithDictionaryDefault(i == 0),
				arrowpq.WithEncoding(encodings[i%3]), arrowpq.WithEncodingFor("n", arrowpq.Encodings.DeltaBinaryPacked),
				arrowpq.WithMaxRowGroupLength(700), arrowpq.WithDataPageSize(2000), arrowpq.WithBatchSize(300))
			_, rows := decode(t, toAvro(t, file))
			require.Equal(t, asJSON(t, want), asJSON(t, rows), "%v, page version %v", codec, version)
		}
	}
}

func TestFixedValuesWithPrefixes(t *testing.T) {
	file := testlake.ReadFile(t, "testdata/fixed-prefixes.parquet")
	_, rows := decode(t, toAvro(t, file))
	require.Len(t, rows, 300)
	for i, row := range rows {
		want := any(map[string]any{"fixed_5": [5]byte(fmt.Appendf(nil, "%05d", i*7))})
		if i%5 == 0 {
			want = nil
		}
		require.Equal(t, want, row["v"])
	}
}

func TestHadoopLZ4(t *testing.T) {
	block := append([]byte{8 << 4}, sevenAndEight...) // eight literals
	for _, stored := range [][]byte{block, append(binary.BigEndian.AppendUint64(nil, 8<<32|9), block...)} {
		file := twoInts()
		file.codec, file.pages = parquet.HadoopLZ4, append(pageHeader(2, parquet.Plain, 8, len(stored)).Append(nil), stored...)
		_, rows := decode(t, toAvro(t, file.bytes()))
		require.JSONEq(t, `[{"n":7},{"n":8}]`, asJSON(t, rows))
	}
}

func TestFooterCannotReplaceTheAvroHeader(t *testing.T) {
	file := twoInts()
	footer := append(file.footer(), fields(parquet.FileProperties, []thrift.Struct{
		fields(1, "avro.schema", 2, `"string"`), fields(1, "avro.codec", 2, "snappy"), fields(1, "ARROW:schema", 2, "junk"), fields(1, "kept", 2, "yes"),
	})...)
	header, rows := decode(t, toAvro(t, frame(file.pages, footer.Append(nil))))
	require.JSONEq(t, `[{"n":7},{"n":8}]`, asJSON(t, rows))
	require.Len(t, header, 3)
	require.Equal(t, "yes", string(header["kept"]))
}
