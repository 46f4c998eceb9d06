package load

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/parquetrows"
	"icefs/internal/testkit/testlake"
)

var regionField = field("region", arrow.BinaryTypes.String)

// Java's own files, as a mount shows them, must get the entries that Java gave them.
func TestEntriesMatchJavas(t *testing.T) {
	unbounded := map[string][]int{"parquet_rich": {4}, "types_v3": {4, 6}} // random UUIDs; a variant and a geometry
	for _, name := range []string{"parquet_basic", "parquet_rich", "deletes", "types_v3"} {
		t.Run(name, func(t *testing.T) {
			f := newFolderFixture(t, name, nil)
			before := f.open()
			var paths []string
			var javas []iceberg.DataFile
			for _, file := range dataFiles(t, before, manifests(t, before)...) {
				// Some of parquet_rich's files are from before a column was renamed and another dropped.
				// Some of types_v3's are from before it had columns with defaults.
				_, old := file.ValueCounts()[13]
				_, hasDefaulted := file.ValueCounts()[9]
				if file.FileFormat() == iceberg.ParquetFile && !old && (name != "types_v3" || hasDefaulted) {
					paths, javas = append(paths, tempFile(t, plaintext(t, before, file.FilePath()))), append(javas, file)
				}
			}
			require.NotEmpty(t, paths)
			f.append(underMasterKey, paths...)
			after := f.open()
			ours := dataFiles(t, after, manifests(t, after)[0])
			require.Len(t, ours, len(javas))
			for i, java := range javas {
				our := ours[i]
				assert.Equal(t, path.Dir(java.FilePath()), path.Dir(our.FilePath()))
				assert.Equal(t, java.Partition(), our.Partition())
				assert.Equal(t, java.Count(), our.Count())
				assert.Equal(t, java.ValueCounts(), our.ValueCounts())
				assert.Equal(t, java.NullValueCounts(), our.NullValueCounts())
				assert.Equal(t, java.NaNValueCounts(), our.NaNValueCounts())
				assert.Len(t, our.SplitOffsets(), len(java.SplitOffsets()))
				assert.ElementsMatch(t, slices.Collect(maps.Keys(java.ColumnSizes())), slices.Collect(maps.Keys(our.ColumnSizes())))
				lower, upper := java.LowerBoundValues(), java.UpperBoundValues()
				for _, id := range unbounded[name] {
					delete(lower, id)
					delete(upper, id)
				}
				assert.Equal(t, lower, our.LowerBoundValues())
				assert.Equal(t, upper, our.UpperBoundValues())
			}
			assert.Empty(t, f.verify())
		})
	}
}

func TestIDsAreStamped(t *testing.T) {
	f := newFolderFixture(t, "parquet_rich", nil)
	f.append(underMasterKey, parquetFile(t, []arrow.Field{
		field("attrs", arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32)),
		field("tags", arrow.ListOf(arrow.BinaryTypes.String)),
		field("ts", arrow.FixedWidthTypes.Timestamp_us), field("id", arrow.PrimitiveTypes.Int32), regionField,
	}, `[{"id":1,"ts":"1969-12-31T23:59:59Z","tags":["a"]}]`))
	after := f.open()
	file := dataFiles(t, after, manifests(t, after)[0])[0]
	assert.Contains(t, file.FilePath(), "s3://lake/warehouse/parquet_rich/data/region=null/ts_day=1969-12-31/0")
	assert.Equal(t, []byte{1, 0, 0, 0, 0, 0, 0, 0}, file.LowerBoundValues()[1], "a bound has the table's type")
	data := plaintext(t, after, file.FilePath())
	rows, err := parquetrows.Open(bytes.NewReader(data), int64(len(data)), parquetrows.Options{})
	require.NoError(t, err)
	assert.Empty(t, rows.Footer.Properties)
	fields := rows.Type().Children
	var ids []int
	for _, field := range slices.Concat(fields, fields[1].Children, fields[0].Children) {
		ids = append(ids, field.ID)
	}
	assert.Equal(t, []int{11, 10, 3, 1, 2, 14, 15, 16}, ids)
}

func TestAMisfitChangesNothing(t *testing.T) {
	f := newFolderFixture(t, "parquet_rich", nil)
	text, double := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Float64
	id, ts := field("id", arrow.PrimitiveTypes.Int64), field("ts", arrow.FixedWidthTypes.Timestamp_us)
	with := func(extra arrow.Field, value string) string {
		fields := []arrow.Field{id, ts, extra}
		if extra.Name != regionField.Name {
			fields = append(fields, regionField)
		}
		return parquetFile(t, fields, fmt.Sprintf(`[{"id":1,"ts":0},{"id":2,"ts":0,%q:%s}]`, extra.Name, value))
	}
	numbered := field("drift", text)
	numbered.Metadata = arrow.MetadataFrom(map[string]string{"PARQUET:field_id": "7"})
	stops := field("stops", arrow.ListOf(arrow.StructOf(field("at", arrow.FixedWidthTypes.Time64us))))
	good := with(field("place", arrow.StructOf(field("lat", double), stops)), `{"lat":1,"stops":[{"at":1}]}`)
	for message, bad := range map[string]string{
		`"extra" is not in the table`:                     with(field("extra", text), `"x"`),
		`"kind", in row 2, has 1 (double), but is string`: with(field("kind", double), `1`),
		`"drift" has the field id 7, but 8`:               with(numbered, `"x"`),
		`"place.lat" is missing`:                          with(field("place", arrow.StructOf(stops)), `null`),
		`"place.lat", in row 2, is null`:                  with(field("place", arrow.StructOf(field("lat", double))), `{"lat":null}`),
		`"place.stops.element", in row 2, is null`:        with(field("place", arrow.StructOf(field("lat", double), stops)), `{"lat":1,"stops":[null]}`),
		`"place.stops.element.at", in row 2, is null`:     with(field("place", arrow.StructOf(field("lat", double), stops)), `{"lat":1,"stops":[{"at":1},{"at":null}]}`),
		`"id" is missing`:                                 parquetFile(t, []arrow.Field{ts, regionField}, `[{"ts":0}]`),
		`"id", in row 3, is null`:                         parquetFile(t, []arrow.Field{id, ts, regionField}, `[{"id":1,"ts":0},{"id":1,"ts":0},{"ts":0}]`),
		"--time-zone":                                     parquetFile(t, []arrow.Field{id, field("ts", &arrow.TimestampType{Unit: arrow.Microsecond}), regionField}, `[{"id":1,"ts":0}]`),
		"it is encrypted":                                 tempFile(t, testlake.ReadFile(t, f.Stored(f.Live("data")[0].Location))),
		"not a Parquet file":                              tempFile(t, nil),
		"not a regular file":                              os.DevNull,
		"holds no files":                                  t.TempDir(),
		"named twice":                                     good,
	} {
		f.refuse(underMasterKey, message, good, bad)
		f.refuse(underMasterKey, bad, good, bad)
	}
	f.refuse(underMasterKey, "no rows", parquetFile(t, []arrow.Field{id, ts, regionField}, `[]`))
	f.append(underMasterKey, good)
}

func TestPartitionTransforms(t *testing.T) {
	f := newFolderFixture(t, "parquet_rich", func(document object) {
		var fields []object
		for i, transform := range []string{"bucket[16]", "truncate[10]", "truncate[2]", "year", "month", "hour", "identity", "truncate[50]", "void"} {
			source := []int{1, 1, 2, 3, 3, 3, 3, 5, 99}[i]
			fields = append(fields, object{"name": fmt.Sprint(i, " é"), "transform": transform, "source-id": source, "field-id": 1002 + i})
		}
		document["default-spec-id"] = 1
		document["partition-specs"] = append(document["partition-specs"].([]any), object{"spec-id": 1, "fields": fields})
	})
	f.append(underMasterKey, parquetFile(t, []arrow.Field{
		field("id", arrow.PrimitiveTypes.Int64), field("region", arrow.BinaryTypes.String),
		field("ts", arrow.FixedWidthTypes.Timestamp_us), field("price", &arrow.Decimal128Type{Precision: 4, Scale: 2}),
	}, `[{"id":34,"region":"é/a","ts":"2017-11-16T22:31:08Z","price":"-0.05"},{"id":34,"region":"é/b","ts":"2017-11-16T22:31:08Z","price":"-0.50"}]`))
	after := f.open()
	manifest := manifests(t, after)[0]
	file := dataFiles(t, after, manifest)[0]
	// The specification gives 2017239379 as the hash of 34.
	assert.Contains(t, file.FilePath(), "/data/0+%C3%A9=3/1+%C3%A9=30/2+%C3%A9=%C3%A9%2F/3+%C3%A9=2017/4+%C3%A9=2017-11/5+%C3%A9=2017-11-16-22/6+%C3%A9=2017-11-16T22%3A31%3A08%2B00%3A00/7+%C3%A9=-0.50/8+%C3%A9=null/")
	assert.Contains(t, string(plaintext(t, after, manifest.FilePath())), `"name":"_0_x20_xE9"`)
	assert.EqualValues(t, 30, file.Partition()[1003])
	assert.EqualValues(t, 47*12+10, file.Partition()[1006])
	assert.Equal(t, []byte{0xCE}, *manifest.Partitions()[7].UpperBound)
	assert.True(t, manifest.Partitions()[8].ContainsNull)
	assert.Empty(t, f.verify())
}

func TestALongPartitionValueFitsOnADisk(t *testing.T) {
	f, region := newFolderFixture(t, "parquet_rich", nil), strings.Repeat("東", 30)
	f.append(underMasterKey, parquetFile(t, []arrow.Field{
		field("id", arrow.PrimitiveTypes.Int64), field("region", arrow.BinaryTypes.String), field("ts", arrow.FixedWidthTypes.Timestamp_us),
	}, fmt.Sprintf(`[{"id":1,"ts":0,"region":%q}]`, region)))
	after := f.open()
	file := dataFiles(t, after, manifests(t, after)[0])[0]
	assert.Contains(t, file.FilePath(), "/region="+strings.Repeat("%E6%9D%B1", 27)+"/")
	assert.Equal(t, region, file.Partition()[1000])
}

func TestWritesStayInTheTable(t *testing.T) {
	outside := t.TempDir()
	for _, property := range []string{"write.data.path", "write.metadata.path"} {
		f := newFolderFixture(t, "deletes", func(document object) { document["properties"].(object)[property] = outside })
		f.refuse(underMasterKey, "--map", threeRows(t))
		assert.Empty(t, testlake.Fingerprint(t, outside))
	}
}
