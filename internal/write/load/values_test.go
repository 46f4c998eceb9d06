package load

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/parquet"
)

// tableOfV returns an empty table with the one column v, partitioned by a transform unless that is "".
func tableOfV(t *testing.T, kind, transform string) *fixture {
	t.Helper()
	if kind[0] != '{' {
		kind = `"` + kind + `"`
	}
	return newFolderFixture(t, "empty", func(document object) {
		partition := []object{}
		if transform != "" {
			partition = append(partition, object{"name": "p", "transform": transform, "source-id": 1, "field-id": 1000})
		}
		document["current-schema-id"], document["default-spec-id"] = 0, 0
		document["schemas"] = []object{{"type": "struct", "schema-id": 0, "fields": []object{{"id": 1, "name": "v", "required": false, "type": parsed[any](t, []byte(kind))}}}}
		document["partition-specs"] = []object{{"spec-id": 0, "fields": partition}}
	})
}

// fileOfV has one value, and footer properties such as KEY=VALUE. Nanoseconds are stored as INT96.
func fileOfV(t *testing.T, kind arrow.DataType, value any, properties ...string) string {
	t.Helper()
	found := map[string]string{}
	for _, property := range properties {
		key, text, _ := strings.Cut(property, "=")
		found[key] = text
	}
	values, _, err := array.FromJSON(memory.DefaultAllocator, kind, strings.NewReader(fmt.Sprintf("[%v]", value)))
	require.NoError(t, err)
	schema := arrow.NewSchema([]arrow.Field{field("v", kind)}, new(arrow.MetadataFrom(found)))
	var data bytes.Buffer
	writer, err := pqarrow.NewFileWriter(schema, &data, nil, pqarrow.NewArrowWriterProperties(pqarrow.WithDeprecatedInt96Timestamps(true)))
	require.NoError(t, err)
	require.NoError(t, writer.Write(array.NewRecordBatch(schema, []arrow.Array{values}, 1)))
	require.NoError(t, writer.Close())
	return tempFile(t, data.Bytes())
}

// A valueCase either gives the JSON in want, or is refused with a message that has refusal.
type valueCase struct {
	table, transform string
	stored           arrow.DataType
	value            any
	properties       []string
	want, refusal    string
}

func runValueCases(t *testing.T, cases []valueCase) {
	for _, c := range cases {
		t.Run(fmt.Sprint(c.stored, c.value, c.transform, c.properties), func(t *testing.T) {
			t.Parallel()
			f, path := tableOfV(t, c.table, c.transform), fileOfV(t, c.stored, c.value, c.properties...)
			if c.refusal != "" {
				f.refuse(underMasterKey, c.refusal, path)
				return
			}
			f.append(underMasterKey, path)
			assert.Equal(t, []string{`{"v":` + c.want + `}`}, f.rows())
		})
	}
}

const (
	listOf = `{"type":"list","element-id":2,"element":%q,"element-required":false}`
	mapOf  = `{"type":"map","key-id":2,"key":%q,"value-id":3,"value":"int","value-required":false}`
)

var (
	days, instants = arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Timestamp_us
	clock          = arrow.FixedWidthTypes.Time64us
)

func TestTheOldCalendar(t *testing.T) {
	const spark = "org.apache.spark."
	legacy, int96 := []string{spark + "version=4.1.4", spark + "legacyDateTime="}, arrow.FixedWidthTypes.Timestamp_ns
	inUTC, spark2 := append(legacy[:2:2], spark+"timeZone=UTC"), []string{spark + "version=2.4.8"}
	runValueCases(t, []valueCase{
		{table: "date", stored: days, value: -719164, properties: legacy, want: `"0001-01-01"`},
		{table: "date", transform: "year", stored: days, value: `"1500-06-25"`, properties: spark2, want: `"1500-06-15"`},
		{table: "date", stored: days, value: `"1582-10-14"`, properties: legacy, want: `"1582-10-04"`},
		{table: "date", stored: days, value: `"1582-10-15"`, properties: legacy, want: `"1582-10-15"`},
		{table: "date", stored: days, value: `"1500-06-25"`, properties: legacy[:1], want: `"1500-06-25"`},
		{table: "date", stored: days, value: `"1500-03-10"`, properties: legacy, refusal: "29 February"},
		{table: "date", stored: days, value: `"1500-06-25"`, properties: []string{"writer.date.proleptic=false"}, refusal: "old calendar"},
		{table: fmt.Sprintf(listOf, "date"), stored: arrow.ListOf(days), value: `[-719164,null,0]`, properties: legacy, want: `["0001-01-01",null,"1970-01-01"]`},
		{table: "timestamptz", stored: instants, value: `"1500-06-25T23:00:00Z"`, properties: inUTC, want: `"1500-06-15T23:00:00.000000+00:00"`},
		{table: "timestamptz", stored: instants, value: `"1899-06-25T23:00:00Z"`, properties: legacy, refusal: "old calendar"},
		{table: "timestamptz", stored: instants, value: `"1900-01-01T00:00:00Z"`, properties: spark2, want: `"1900-01-01T00:00:00.000000+00:00"`},
		{table: "timestamp", stored: &arrow.TimestampType{Unit: arrow.Microsecond}, value: `"1500-06-25T00:00:00"`, properties: legacy, want: `"1500-06-25T00:00:00.000000"`},
		{table: "timestamptz", stored: int96, value: `"1800-01-01T00:00:00Z"`, properties: []string{spark + "version=3.0.3"}, refusal: "old calendar"},
		{table: "timestamptz", stored: int96, value: `"1800-01-01T00:00:00Z"`, properties: []string{spark + "version=3.5.0", spark + "legacyINT96="}, refusal: "old calendar"},
		{table: "timestamptz", stored: int96, value: `"2026-01-01T00:00:00Z"`, properties: spark2, want: `"2026-01-01T00:00:00.000000+00:00"`},
	})
}

func TestValuesThatJavaRefusesOrMisfiles(t *testing.T) {
	ints, cents := arrow.PrimitiveTypes.Int32, &arrow.Decimal128Type{Precision: 4, Scale: 2}
	const extreme = "so extreme a value"
	runValueCases(t, []valueCase{
		{table: "time", stored: clock, value: 86_399_999_999, want: `"23:59:59.999999"`},
		{table: "time", stored: clock, value: 86_400_000_000, refusal: "only times from"},
		{table: "time", stored: clock, value: -1, refusal: "only times from"},
		{table: "time", stored: arrow.FixedWidthTypes.Time32ms, value: 86_400_000, refusal: "only times from"},
		{table: fmt.Sprintf(listOf, "time"), stored: arrow.ListOf(clock), value: `[1,86400000000]`, refusal: `"v.element", in row 1`},
		{table: "timestamptz", transform: "hour", stored: instants, value: math.MaxInt64, refusal: extreme},
		{table: "timestamptz", transform: "hour", stored: instants, value: int64(-8e18), refusal: extreme},
		{table: "timestamptz", transform: "day", stored: instants, value: -math.MaxInt64, refusal: extreme},
		{table: "date", transform: "month", stored: days, value: math.MaxInt32, refusal: extreme},
		{table: "int", transform: "truncate[10]", stored: ints, value: -2147483641, refusal: extreme},
		{table: "int", transform: "truncate[10]", stored: ints, value: -2147483640, want: "-2147483640"},
		{table: "decimal(4, 2)", transform: "truncate[10]", stored: cents, value: `"-99.91"`, refusal: extreme},
		{table: "decimal(4, 2)", transform: "truncate[10]", stored: cents, value: `"-99.90"`, want: `"-99.90"`},
		{table: fmt.Sprintf(mapOf, "int"), stored: arrow.MapOf(ints, ints), value: `[{"key":1,"value":1},{"key":1,"value":2}]`, refusal: "a key twice"},
	})
}

func TestInfinityIsTheSameInEveryZone(t *testing.T) {
	f, options := tableOfV(t, "timestamptz", ""), underMasterKey
	options.TimeZone = time.FixedZone("", 3600)
	f.append(options, fileOfV(t, &arrow.TimestampType{Unit: arrow.Microsecond}, math.MaxInt64), fileOfV(t, instants, math.MaxInt64))
	rows := f.rows()
	assert.Equal(t, rows[0], rows[1])
}

func TestNarrowUnsignedNumbersAreStoredAsInts(t *testing.T) {
	f := tableOfV(t, "int", "")
	f.append(underMasterKey, fileOfV(t, arrow.PrimitiveTypes.Uint8, 255))
	assert.Equal(t, []string{`{"v":255}`}, f.rows())
	after := f.open()
	data := plaintext(t, after, dataFiles(t, after, manifests(t, after)...)[0].FilePath())
	footer, err := parquet.ReadFooter(bytes.NewReader(data), int64(len(data)), nil)
	require.NoError(t, err)
	annotation, _ := footer.Leaves[0].Annotation()
	assert.Zero(t, annotation)
}
