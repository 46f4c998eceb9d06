package load

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

// newPlace returns a fixture whose table does not exist, two folders beneath its Lake.
func newPlace(t *testing.T) *fixture {
	t.Helper()
	keys, err := kms.OpenKeyFile(filepath.Join(testlake.Dir(), "keys.json"))
	require.NoError(t, err)
	f := &fixture{Table: &testlake.Table{Lake: t.TempDir()}, t: t}
	f.Folder = filepath.Join(f.Lake, "db/t")
	f.options = table.Options{Name: f.Folder, KMS: keys, Dialer: &store.Dialer{}, Log: slog.New(slog.DiscardHandler)}
	t.Cleanup(func() { _ = f.options.Dialer.Close() })
	return f
}

func (f *fixture) create(ctx context.Context, options Options, wanted NewTable, paths ...string) error {
	where := f.options
	where.Dialer = &store.Dialer{} // it would remember a folder that a failure has removed
	defer func() { _ = where.Dialer.Close() }()
	options.Dialer = where.Dialer
	_, err := Create(ctx, where, wanted, paths, options)
	return err
}

func (f *fixture) columns() (columns []string) {
	schema, err := f.open().Model().Current()
	require.NoError(f.t, err)
	for _, t := range schema.Row.Children {
		columns = append(columns, t.Name+" "+t.String())
	}
	return columns
}

func TestCreateChoosesATypeThatChangesNoValue(t *testing.T) {
	t.Parallel()
	ints, nanos := arrow.PrimitiveTypes, &arrow.TimestampType{Unit: arrow.Nanosecond}
	type file struct {
		kind arrow.DataType
		json string
	}
	for _, c := range []struct {
		files  []file
		kind   string
		values []string
	}{
		{[]file{{nanos, `1000`}}, "timestamp", []string{`"1970-01-01T00:00:00.000001"`}},
		{[]file{{nanos, `1000`}, {nanos, `1`}}, "timestamp_ns", []string{`"1970-01-01T00:00:00.000001000"`, `"1970-01-01T00:00:00.000000001"`}},
		{[]file{{arrow.ListOf(nanos), `[null,1]`}}, "list<timestamp_ns>", []string{`[null,"1970-01-01T00:00:00.000000001"]`}},
		{[]file{{arrow.FixedWidthTypes.Timestamp_ms, `1`}}, "timestamptz", []string{`"1970-01-01T00:00:00.001000+00:00"`}},
		{[]file{{arrow.FixedWidthTypes.Time64ns, `1000`}}, "time", []string{`"00:00:00.000001"`}},
		{[]file{{ints.Int8, `1`}, {ints.Uint32, `4294967295`}}, "long", []string{`1`, `4294967295`}},
		{[]file{{ints.Int64, `1`}, {ints.Float64, `1.5`}}, "double", []string{`1`, `1.5`}},
		{[]file{{&arrow.Decimal128Type{Precision: 3, Scale: 2}, `"1.25"`}, {ints.Int32, `100`}}, "decimal(12, 2)", []string{`"1.25"`, `"100.00"`}},
		{[]file{{&arrow.Decimal256Type{Precision: 50, Scale: 1}, `"1.5"`}}, "decimal(38, 1)", []string{`"1.5"`}},
		{[]file{{arrow.Null, `null`}, {arrow.ListOf(ints.Int32), `[1]`}}, "list<int>", []string{`null`, `[1]`}},
		{[]file{{arrow.Null, `null`}}, "string", []string{`null`}},
		{[]file{{arrow.StructOf(field("a", ints.Int32)), `{"a":1}`}, {arrow.StructOf(field("b", ints.Int32), field("A", ints.Int64)), `{"b":2,"A":3}`}},
			"struct", []string{`{"a":1,"b":null}`, `{"a":3,"b":2}`}},
	} {
		f := newPlace(t)
		var paths, want []string
		for i, file := range c.files {
			paths = append(paths, parquetFile(t, []arrow.Field{field("v", file.kind)}, `[{"v":`+file.json+`}]`))
			want = append(want, `{"v":`+c.values[i]+`}`)
		}
		require.NoError(t, f.create(t.Context(), underMasterKey, NewTable{}, paths...), c.kind)
		assert.Equal(t, []string{"v " + c.kind}, f.columns())
		assert.ElementsMatch(t, want, f.rows(), c.kind)
		assert.Empty(t, f.verify())
	}
}

func TestCreateMakesColumnsOfFolders(t *testing.T) {
	t.Parallel()
	f, drop := newPlace(t), filepath.Join(t.TempDir(), "run=1/drop")
	for _, folder := range []string{"code=7/n=__HIVE_DEFAULT_PARTITION__/day=2026-03-01", "code=007/n=5/day=2026-03-02"} {
		require.NoError(t, os.MkdirAll(filepath.Join(drop, folder), 0o700))
		require.NoError(t, os.Rename(parquetFile(t, idAndZone[1:], `[{"id":1}]`), filepath.Join(drop, folder, "a.parquet")))
	}
	require.NoError(t, f.create(t.Context(), underMasterKey, NewTable{PartitionBy: "month(day)"}, drop))
	assert.ElementsMatch(t, []string{`{"id":1,"code":"7","n":null,"day":"2026-03-01"}`, `{"id":1,"code":"007","n":5,"day":"2026-03-02"}`}, f.rows())
}

func TestAFileWithoutRowsMakesAnEmptyTableThatKeepsItsFieldIDs(t *testing.T) {
	t.Parallel()
	f, fields := newPlace(t), slices.Clone(idAndZone)
	fields[1].Metadata = arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{"40"})
	require.NoError(t, f.create(t.Context(), underMasterKey, NewTable{}, parquetFile(t, fields, `[]`)))
	assert.Empty(t, f.open().Meta().Snapshots)
	f.append(underMasterKey, parquetFile(t, fields, `[{"id":1}]`))
	assert.Equal(t, []string{`{"zone":null,"id":1}`}, f.rows())
}

func TestPartitioningAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	text := arrow.BinaryTypes.String
	rows := parquetFile(t, []arrow.Field{
		field("id", arrow.PrimitiveTypes.Int64), field("ts", arrow.FixedWidthTypes.Timestamp_us), field("a, (b)", text),
		field("Ship", arrow.StructOf(field("to city", text))), field("ts_hour", text), field("tags", arrow.ListOf(text)),
	}, `[{"id":1}]`)
	for typed, want := range map[string]string{
		" DAYS ( TS ) ,":                       "ts_day day",
		"bucket(id, 8), truncate(2,ts_hour)":   "id_bucket bucket[8], ts_hour_trunc truncate[2]",
		"(identity(ID), bucket[4](id))":        "id identity, id_bucket bucket[4]",
		"\"a, (b)\", `ship`.`to city`":         "a, (b) identity, Ship.to city identity",
		"truncate('a, (b)', 3), date_hour(ts)": "a, (b)_trunc truncate[3], ts_hour_2 hour",
		"year(ts), day(ts)":                    "error: keep one",
		"bucket(0, id)":                        "error: bucket(N, COL)",
		"week(ts)":                             "error: bucket(N, COL)",
		"day(ts":                               "error: bucket(N, COL)",
		"day(id)":                              `error: "id" is long`,
		"tags.element":                         "error: outside lists",
		"nope":                                 "error: columns are id, ts",
	} {
		f := newPlace(t)
		err := f.create(t.Context(), underMasterKey, NewTable{PartitionBy: typed}, rows)
		if message, fails := strings.CutPrefix(want, "error: "); fails {
			assert.ErrorContains(t, err, message, typed)
			continue
		}
		require.NoError(t, err, typed)
		var fields []string
		for _, field := range f.open().Model().DefaultSpec().Fields {
			fields = append(fields, field.Name+" "+field.Declared)
		}
		assert.Equal(t, want, strings.Join(fields, ", "))
	}
}

// cancelling interrupts a create once it has stored a data file.
type cancelling struct {
	folder string
	cancel func()
}

func (cancelling) Expect(int64) {}

func (c cancelling) Advance(int64) {
	if stored, _ := filepath.Glob(c.folder + "/data/*/*.parquet"); stored != nil {
		c.cancel()
	}
}

func TestAFailedCreateLeavesNothing(t *testing.T) {
	t.Parallel()
	f, rows := newPlace(t), threeRows(t)
	refuse := func(ctx context.Context, options Options, wanted NewTable, message string, paths ...string) {
		t.Helper()
		assert.ErrorContains(t, f.create(ctx, options, wanted, paths...), message)
		left, err := os.ReadDir(f.Lake)
		require.NoError(t, err)
		assert.Empty(t, left, message)
	}
	wrongKey := underMasterKey
	wrongKey.MasterKeyID = "absent"
	refuse(t.Context(), wrongKey, NewTable{}, `no key "absent"`, rows)
	refuse(t.Context(), underMasterKey, NewTable{}, "in an earlier file", rows, parquetFile(t, []arrow.Field{field("id", arrow.BinaryTypes.String)}, `[{"id":"a"}]`))
	refuse(t.Context(), underMasterKey, NewTable{}, "would change the value", parquetFile(t, []arrow.Field{field("at", arrow.FixedWidthTypes.Time64ns)}, `[{"at":1}]`))
	refuse(t.Context(), underMasterKey, NewTable{Properties: map[string]string{"write.target-file-size-bytes": "1MB"}}, "whole number", rows)
	csv := filepath.Join(t.TempDir(), "it's*.CSV")
	require.NoError(t, os.WriteFile(csv, []byte("id\n1\n"), 0o600))
	refuse(t.Context(), underMasterKey, NewTable{}, `/it'\'''\''s[*].CSV'\'', sample_size = -1)) TO `, csv)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	interrupted := underMasterKey
	interrupted.Progress = cancelling{f.Folder, cancel}
	refuse(ctx, interrupted, NewTable{PartitionBy: "zone"}, "canceled", rows)

	require.NoError(t, f.create(t.Context(), underMasterKey, NewTable{}, rows))
	f.refuse(underMasterKey, "duckdb -c", csv)
	before := testlake.Fingerprint(t, f.Lake)
	assert.ErrorContains(t, f.create(t.Context(), underMasterKey, NewTable{}, rows), "there is a table already")
	f.options.Name = f.Lake
	assert.ErrorContains(t, f.create(t.Context(), underMasterKey, NewTable{}, rows), "is not empty")
	assert.Equal(t, before, testlake.Fingerprint(t, f.Lake))
}

func TestOfSeveralCreatesAtOnceOneLeavesFiles(t *testing.T) {
	t.Parallel()
	f, rows := newPlace(t), threeRows(t)
	failures := make([]error, 4)
	var group sync.WaitGroup
	for i := range failures {
		group.Go(func() { failures[i] = f.create(t.Context(), underMasterKey, NewTable{}, rows) })
	}
	group.Wait()
	require.Len(t, slices.DeleteFunc(failures, func(err error) bool { return err != nil }), 1)
	assert.Len(t, f.rows(), 3)
	assert.Empty(t, f.verify())
}

func TestAppendMergesManifestsAsThePropertiesSay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		value string
		want  int
	}{"commit.manifest-merge.enabled": {"false", 3}, "commit.manifest.target-size-bytes": {"100", 3}, "comment": {"", 2}} {
		f := newPlace(t)
		properties := map[string]string{"commit.manifest.min-count-to-merge": "3", name: c.value}
		require.NoError(t, f.create(t.Context(), underMasterKey, NewTable{Properties: properties}, threeRows(t)))
		f.append(underMasterKey, threeRows(t))
		f.append(underMasterKey, threeRows(t))
		assert.Len(t, manifests(t, f.open()), c.want, name)
		assert.Len(t, f.rows(), 9)
	}
}

func TestAppendDeletesOldMetadataAsThePropertiesSay(t *testing.T) {
	t.Parallel()
	for enabled, want := range map[string]int{"true": 2, "false": 4} {
		f := newPlace(t)
		properties := map[string]string{"write.metadata.delete-after-commit.enabled": enabled, "write.metadata.previous-versions-max": "1"}
		require.NoError(t, f.create(t.Context(), underMasterKey, NewTable{Properties: properties}, threeRows(t)))
		for range 3 {
			f.append(underMasterKey, threeRows(t))
		}
		left, err := filepath.Glob(filepath.Join(f.Folder, "metadata/*.metadata.json"))
		require.NoError(t, err)
		assert.Len(t, left, want)
		assert.Len(t, f.rows(), 12)
	}
}
