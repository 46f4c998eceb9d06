package copytable_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/inspect/verify"
	"icefs/internal/scan"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/copytable"
	"icefs/internal/write/liverows"
	"icefs/kms"
)

func openAt(t *testing.T, tb *testlake.Table, snapshot string) *table.Table {
	t.Helper()
	client, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	opened, err := table.Open(t.Context(), table.Options{
		Name: tb.Folder, KMS: client, Snapshot: snapshot, Mappings: []store.Mapping{store.NewMapping(testlake.Bucket, tb.Lake)},
	})
	require.NoError(t, err)
	t.Cleanup(opened.Close)
	return opened
}

func tryExport(t *testing.T, source *table.Table) (dest string, err error) {
	dest = store.Absolute(filepath.Join(t.TempDir(), "plain"))
	_, err = copytable.Export(t.Context(), source, copytable.Options{Dest: dest, Progress: task.NoProgress{}})
	return dest, err
}

var rowsPlace = regexp.MustCompile(`"_file":"[^"]*","_pos":\d+,`)

func sortedRows(t *testing.T, opened *table.Table) []string {
	t.Helper()
	chosen, err := opened.History().Selected()
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, scan.Rows(t.Context(), &out, opened, &chosen, scan.Query{Lineage: true}))
	return slices.Sorted(strings.Lines(rowsPlace.ReplaceAllString(out.String(), "")))
}

// exportLive requires a sound copy with the same rows and row ids, and with no file, entry or column besides.
func exportLive(t *testing.T, source *table.Table) string {
	t.Helper()
	dest, err := tryExport(t, source)
	require.NoError(t, err)
	copied := openWithLakeKey(t, dest)
	want, got := sortedRows(t, source), sortedRows(t, copied)
	require.Equal(t, len(want), len(got))
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
	_, err = verify.Run(t.Context(), copied, verify.Options{Strict: true, Rows: true}, func(f verify.Finding) error {
		assert.Equal(t, verify.Note, f.Severity, f.Message)
		return nil
	})
	require.NoError(t, err)
	assert.Len(t, copied.Meta().Snapshots, 1)
	assert.Len(t, copied.Meta().Schemas, 1)

	chosen, err := copied.History().Selected()
	require.NoError(t, err)
	rows, err := liverows.Open(t.Context(), copied, chosen)
	require.NoError(t, err)
	defer rows.Close()
	assert.Len(t, testlake.Fingerprint(t, dest), len(rows.Files)+len(rows.Manifests)+3)
	var stored int64
	for _, m := range rows.Manifests {
		assert.False(t, m.Deletes)
		assert.Zero(t, m.Files[manifest.Deleted])
		require.NoError(t, rows.Each(t.Context(), m, func(e *manifest.Entry, file *entries.File) error {
			stored += e.Records
			other := e.DataFile(func(id int) bool { return rows.Schema.Type(id) == nil && id < manifest.LastUpdatedColumn })
			assert.Zero(t, len(other.Lower)+len(other.Upper)+len(other.Values)+len(other.Sizes))
			hidden, err := rows.Hidden(t.Context(), scan.DataFile{File: file})
			assert.Zero(t, hidden, file.Path)
			assert.True(t, file.IsParquet)
			return err
		}))
	}
	assert.EqualValues(t, len(want), stored)
	return dest
}

func TestExportHasOnlyLiveRows(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			if tb.Current != nil {
				exportLive(t, openAt(t, tb, ""))
				return
			}
			dest, err := tryExport(t, openAt(t, tb, ""))
			require.NoError(t, err)
			assert.Empty(t, openWithLakeKey(t, dest).Meta().Snapshots)
		})
	}
	exportLive(t, openAt(t, testlake.Load(t, "parquet_rich"), "first-load"))
	for _, name := range []string{"duckdb_copy", "delta_dv", "no_field_ids", "all_nullable", "hive_map", "trino_variant", "delete_other_scheme"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			exportLive(t, openWithLakeKey(t, filepath.Join(testlake.Dir(), "../odd", name)))
		})
	}
}

func TestExportCopiesFilesThatHideNothing(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	dest := exportLive(t, openAt(t, tb, ""))
	for _, file := range tb.Live("data") {
		testlake.AssertPlaintext(t, testlake.ReadFile(t, filepath.Join(dest, tb.Path(file.Location))), file)
	}
	source := filepath.Join(testlake.Dir(), "../odd/empty_delete")
	copied := testlake.Fingerprint(t, exportLive(t, openWithLakeKey(t, source))+"/data")
	assert.Len(t, copied, 1)
	assert.Subset(t, testlake.Fingerprint(t, source+"/data"), copied)
}

func TestExportForgetsADroppedPartitionColumn(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "deletes")
	document := tb.ReadMetadata(t)
	document["schemas"] = append(document["schemas"].([]any), json.RawMessage(`{"type":"struct","schema-id":9,"fields":[{"id":1,"name":"id","required":true,"type":"long"}]}`))
	document["partition-specs"] = append(document["partition-specs"].([]any), json.RawMessage(`{"spec-id":9,"fields":[{"name":"zone","transform":"void","source-id":2,"field-id":1000}]}`))
	document["current-schema-id"], document["default-spec-id"] = 9, 9
	properties := document["properties"].(map[string]any)
	properties["schema.name-mapping.default"] = `[{"field-id":1,"names":["id"]},{"field-id":2,"names":["zone"]}]`
	properties["write.metadata.metrics.column.zone"] = "full"
	tb.WriteMetadata(t, document)
	dest := exportLive(t, openAt(t, tb, ""))
	assert.JSONEq(t, `[{"field-id":1,"names":["id"]}]`, openWithLakeKey(t, dest).Meta().Properties["schema.name-mapping.default"])
	for path := range testlake.Fingerprint(t, dest) {
		all := append(testlake.ReadFile(t, filepath.Join(dest, path)), path...)
		assert.False(t, bytes.Contains(all, []byte("zone")) || bytes.Contains(all, []byte("east")), path)
	}
}

func TestExportCopiesORCOnlyIfItCanHideNothing(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	require.NoError(t, os.CopyFS(source, os.DirFS(filepath.Join(testlake.Dir(), "../odd/orc_without_suffix"))))
	opened := openWithLakeKey(t, source)
	dest, err := tryExport(t, opened)
	require.NoError(t, err)
	assert.Equal(t, testlake.Fingerprint(t, source+"/data"), testlake.Fingerprint(t, dest+"/data"))

	oneMore := regexp.MustCompile(`"last-column-id": *`).ReplaceAll(opened.Meta().Raw, []byte(`"last-column-id":1`))
	require.NoError(t, os.WriteFile(opened.Source().URI(), oneMore, 0o600))
	dest, err = tryExport(t, openWithLakeKey(t, source))
	assert.Equal(t, fault.Unsupported, fault.Of(err))
	assert.ErrorContains(t, err, "--all-snapshots")
	assert.NoDirExists(t, dest)
}
