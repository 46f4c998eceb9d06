package load

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"icefs/internal/inspect/verify"
	"icefs/internal/scan"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/testkit/testtable"
	"icefs/internal/write/commit"
	"icefs/kms"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

var underMasterKey = Options{Options: commit.Options{MasterKeyID: testlake.MasterKeyID}}

type object = map[string]any

var marshal = tablemeta.JSON

// A fixture is a copy of one of Java's tables.
type fixture struct {
	*testlake.Table
	t       *testing.T
	options table.Options
}

func newFixture(t *testing.T, name string) *fixture {
	t.Helper()
	f := &fixture{Table: testlake.Copy(t, name), t: t}
	keys, err := kms.OpenKeyFile(f.KeyFile)
	require.NoError(t, err)
	f.options = table.Options{Name: f.Folder, KMS: keys, Dialer: &store.Dialer{}, Mappings: []store.Mapping{{Recorded: testlake.Bucket, Actual: store.Absolute(f.Lake)}}}
	t.Cleanup(func() { _ = f.options.Dialer.Close() })
	return f
}

// newFolderFixture gives the table the layout that needs no catalog, after edit has changed its metadata.
func newFolderFixture(t *testing.T, name string, edit func(object)) *fixture {
	t.Helper()
	f := newFixture(t, name)
	document := f.ReadMetadata(t)
	document["last-updated-ms"] = parsed[int64](t, marshal(document["last-updated-ms"])) + 1 // or the catalog's file may be the newer
	if edit != nil {
		edit(document)
	}
	testtable.WriteVersion(t, f.Table, 1, marshal(document))
	return f
}

func (f *fixture) open() *table.Table {
	f.t.Helper()
	opened, err := table.Open(f.t.Context(), f.options)
	require.NoError(f.t, err)
	f.t.Cleanup(opened.Close)
	return opened
}

func (f *fixture) append(options Options, paths ...string) Result {
	f.t.Helper()
	result, err := Append(f.t.Context(), f.open(), paths, options)
	require.NoError(f.t, err)
	return result
}

// refuse requires a failure that changes no file.
func (f *fixture) refuse(options Options, message string, paths ...string) {
	f.t.Helper()
	before := testlake.Fingerprint(f.t, f.Lake)
	_, err := Append(f.t.Context(), f.open(), paths, options)
	require.ErrorContains(f.t, err, message)
	require.Equal(f.t, before, testlake.Fingerprint(f.t, f.Lake))
}

// rows returns the current snapshot's, as JSON.
func (f *fixture) rows(where ...string) []string {
	f.t.Helper()
	opened := f.open()
	current, err := opened.History().Selected()
	require.NoError(f.t, err)
	var out strings.Builder
	require.NoError(f.t, scan.Rows(f.t.Context(), &out, opened, &current, scan.Query{Where: where}))
	return strings.Split(strings.TrimSpace(out.String()), "\n")
}

// verify requires a sound table, and returns the paths of the orphans.
func (f *fixture) verify() (orphans []string) {
	f.t.Helper()
	summary, err := verify.Run(f.t.Context(), f.open(), verify.Options{}, func(finding verify.Finding) error {
		if finding.Code == verify.Orphan && filepath.Base(*finding.Path) != "expected.json" {
			orphans = append(orphans, *finding.Path)
		}
		return nil
	})
	require.NoError(f.t, err)
	require.Zero(f.t, summary.Errors)
	return orphans
}

func plaintext(t *testing.T, opened *table.Table, location string) []byte {
	t.Helper()
	file, err := opened.Files().OpenPath(t.Context(), opened.Files().Path(location))
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(file.Stream())
	require.NoError(t, err)
	return data
}

// manifests reads the current list with iceberg-go.
func manifests(t *testing.T, opened *table.Table) []iceberg.ManifestFile {
	t.Helper()
	list, err := iceberg.ReadManifestList(bytes.NewReader(plaintext(t, opened, opened.Meta().Current().ManifestList)))
	require.NoError(t, err)
	return list
}

func dataFiles(t *testing.T, opened *table.Table, list ...iceberg.ManifestFile) (files []iceberg.DataFile) {
	t.Helper()
	for _, manifest := range list {
		if manifest.ManifestContent() != iceberg.ManifestContentData {
			continue
		}
		entries, err := iceberg.ReadManifest(manifest, bytes.NewReader(plaintext(t, opened, manifest.FilePath())), true)
		require.NoError(t, err)
		for _, entry := range entries {
			files = append(files, entry.DataFile())
		}
	}
	return files
}

func parsed[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value))
	return value
}

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

var idAndZone = []arrow.Field{field("zone", arrow.BinaryTypes.String), field("id", arrow.PrimitiveTypes.Int64)}

// parquetFile writes JSON rows with no field ids, two to a row group.
func parquetFile(t *testing.T, fields []arrow.Field, rows string) string {
	t.Helper()
	schema := arrow.NewSchema(fields, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	require.NoError(t, err)
	var data bytes.Buffer
	whole := array.NewTableFromRecords(schema, []arrow.RecordBatch{batch})
	require.NoError(t, pqarrow.WriteTable(whole, &data, 2, nil, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())))
	return tempFile(t, data.Bytes())
}

func tempFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows.parquet")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func threeRows(t *testing.T) string {
	t.Helper()
	return parquetFile(t, idAndZone, `[{"id":7,"zone":"east"},{"id":-2,"zone":"east"},{"id":9,"zone":"east"}]`)
}
