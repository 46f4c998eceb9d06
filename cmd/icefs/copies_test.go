package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/avrofile"
	"icefs/internal/testkit/testlake"
)

func oddSource(name string) string { return filepath.Join(testlake.Dir(), "..", "odd", name) }

func exportOf(t *testing.T, source string, flags ...string) string {
	t.Helper()
	dest := exportDest(t)
	runIcefs(t, 0, append([]string{"export", source, dest, "--all-snapshots"}, flags...)...)
	return dest
}

// exportThroughEncryption returns the plain copy of a table's encrypted copy.
func exportThroughEncryption(t *testing.T, source string) string {
	t.Helper()
	secret, keys := exportDest(t), filepath.Join(testlake.Dir(), "keys.json")
	runIcefs(t, 0, "encrypt", source, secret, "--key-id", testlake.MasterKeyID, "--key-file", keys)
	runIcefs(t, 0, "verify", secret, "--strict", "--key-file", keys)
	return exportOf(t, secret, "--key-file", keys)
}

func currentIDs(t *testing.T, folder string) []int64 {
	t.Helper()
	current, err := plainMetadata(t, folder)["current-snapshot-id"].(json.Number).Int64()
	require.NoError(t, err)
	ids, err := scanPlain(t, folder, current)
	require.NoError(t, err)
	slices.Sort(ids)
	return ids
}

func TestCopiesOfOtherWritersTables(t *testing.T) {
	t.Parallel()
	usual, five := []int64{0, 2, 3, 4, 5, 6, 7}, []int64{0, 1, 2, 3, 4}
	for name, want := range map[string][]int64{
		"control": usual, "no_field_ids": usual, "manifest_length_large": usual, "file_size_large": {0, 1, 2, 3, 4, 5, 6, 7},
		"delete_other_scheme": five, "duckdb_copy": five, "empty_delete": five,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, copied := range []string{exportOf(t, oddSource(name)), exportThroughEncryption(t, oddSource(name))} {
				assert.Equal(t, want, currentIDs(t, copied))
				runIcefs(t, 0, "verify", copied, "--strict")
			}
		})
	}
}

func TestEncryptFindsRoomForKeysInNullableManifests(t *testing.T) {
	t.Parallel()
	copied := exportThroughEncryption(t, oddSource("all_nullable"))
	assert.Equal(t, []int64{0, 1, 2, 3, 4}, testlake.ParquetIDs(t, testlake.ReadFile(t, copied+"/data/d1.parquet")))
}

func TestCopiesKeepAVectorOutsidePuffin(t *testing.T) {
	t.Parallel()
	const name = "/deletion_vector_1.bin"
	source := oddSource("delta_dv")
	for _, copied := range []string{exportOf(t, source), exportThroughEncryption(t, source)} {
		assert.Equal(t, testlake.ReadFile(t, source+name), testlake.ReadFile(t, copied+name))
		assert.Contains(t, runIcefs(t, 0, "cat", copied, ".icefs/json/metadata/m2-1.avro.jsonl").stdout, copied+"/Xy/part-0.parquet")
	}
}

func TestAnEmptyDeleteFileKeepsARowGroup(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob(exportThroughEncryption(t, oddSource("empty_delete")) + "/data/*.parquet")
	require.Len(t, files, 2)
	for _, path := range files {
		reader, err := file.NewParquetReader(bytes.NewReader(testlake.ReadFile(t, path)))
		require.NoError(t, err)
		assert.Equal(t, 1, reader.NumRowGroups(), path)
	}
}

func TestCopiesGiveManifestsTheSpecsFieldIDs(t *testing.T) {
	t.Parallel()
	copied := exportOf(t, oddSource("no_field_ids"))
	for _, name := range []string{"/metadata/m1-0.avro", "/metadata/snap-1001.avro"} {
		_, want := avroRecords(t, testlake.ReadFile(t, oddSource("control")+name))
		_, got := avroRecords(t, testlake.ReadFile(t, copied+name))
		assert.JSONEq(t, string(want["avro.schema"]), string(got["avro.schema"]))
	}
}

// editDataFiles changes the entries of a plain manifest. It grows, so that it does not look cut short.
func editDataFiles(t *testing.T, path string, change func(*avrofile.Fields)) {
	t.Helper()
	reader, err := avrofile.NewReader(bytes.NewReader(testlake.ReadFile(t, path)))
	require.NoError(t, err)
	var out bytes.Buffer
	writer, err := avrofile.NewWriter(&out, reader.Header, avrofile.Uncompressed)
	require.NoError(t, err)
	require.NoError(t, reader.Each(func(d *avrofile.Decoder) error {
		entry := d.Fields(reader.Schema)
		entry.Edit("data_file", change)
		return writer.Append(entry.Append(nil))
	}))
	require.NoError(t, writer.Flush())
	require.NoError(t, os.WriteFile(path, out.Bytes(), 0o600))
}

func TestCopiesKeepSpellingsApart(t *testing.T) {
	t.Parallel()
	edited := func(name, manifest string, change func(*avrofile.Fields)) string {
		folder := t.TempDir()
		require.NoError(t, os.CopyFS(folder, os.DirFS(oddSource(name))))
		editDataFiles(t, folder+"/metadata/"+manifest, change)
		return folder
	}
	respell := func(fields *avrofile.Fields, name string) {
		fields.SetBytes(name, bytes.Replace(fields.Bytes(name), []byte("s3:"), []byte("s3a:"), 1))
	}

	data := edited("control", "m1-0.avro", func(f *avrofile.Fields) { respell(f, "file_path") })
	assert.Contains(t, currentIDs(t, exportOf(t, data)), int64(1))

	vector := exportOf(t, edited("delta_dv", "m2-1.avro", func(f *avrofile.Fields) { respell(f, "referenced_data_file") }))
	assert.Contains(t, runIcefs(t, 0, "cat", vector, ".icefs/json/metadata/m2-1.avro.jsonl").stdout, "part-0.parquet.unmatched-")

	bounded := testlake.Copy(t, "plain")
	for _, manifest := range bounded.Live("manifest") {
		editDataFiles(t, bounded.Stored(manifest.Location), func(f *avrofile.Fields) {
			for _, name := range []string{"lower_bounds", "upper_bounds"} {
				f.Filter(name, func(bound *avrofile.Fields) bool { respell(bound, "value"); return true })
			}
		})
	}
	assert.Greater(t, len(currentIDs(t, exportOf(t, bounded.Folder))), int(bounded.Current.RowCount))

	twice := edited("control", "m2-0.avro", func(f *avrofile.Fields) { f.SetBytes("file_path", []byte("s3a://lake/t/data/d1.parquet")) })
	dest := exportDest(t)
	assert.Contains(t, runIcefs(t, 1, "export", twice, dest, "--all-snapshots").stderr, "cannot keep their deletes apart")
	assertNothingExported(t, dest)
}

func TestCopiesCompleteTheMetadata(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain_v1", "plain", "plain_v3"} {
		tb := testlake.Copy(t, name)
		want, document := tb.ReadMetadata(t), tb.ReadMetadata(t)
		lost := strings.Fields("last-sequence-number last-column-id current-schema-id default-spec-id default-sort-order-id next-row-id")
		for _, key := range append(lost, "last-partition-id", "last-updated-ms") {
			delete(document, key)
		}
		document["sort-orders"], document["statistics"], document["properties"] = []any{}, nil, map[string]any{"a": 1, "b": nil}
		snapshotEntry(document, tb.Snapshots[0].ID)["parent-snapshot-id"] = nil
		tb.WriteMetadata(t, document)
		for _, copied := range []string{exportOf(t, tb.Folder), exportThroughEncryption(t, tb.Folder)} {
			got := plainMetadata(t, copied)
			for _, key := range append(lost, "sort-orders") {
				if want[key] != nil {
					assert.Equal(t, want[key], got[key], "%s of %s", key, name)
				}
			}
			assert.Equal(t, map[string]any{"a": "1"}, got["properties"])
			assert.NotContains(t, got, "statistics")
			assert.Contains(t, got, "last-updated-ms")
			assert.NotContains(t, snapshotEntry(got, tb.Snapshots[0].ID), "parent-snapshot-id")
			assertScans(t, tb, copied, *tb.Current)
		}
	}
}

func TestTheSchemaOfOneSnapshot(t *testing.T) {
	t.Parallel()
	// After the last commit, one column is dropped, and a new one partitions and sorts the table.
	tb := testlake.Copy(t, "plain")
	document := tb.ReadMetadata(t)
	add := func(list, current, item string) {
		document[list], document[current] = append(document[list].([]any), json.RawMessage(item)), 9
	}
	add("schemas", "current-schema-id", `{"type":"struct","schema-id":9,"fields":[{"id":1,"name":"id","required":true,"type":"long"},{"id":99,"name":"new","required":false,"type":"int"}]}`)
	add("partition-specs", "default-spec-id", `{"spec-id":9,"fields":[{"name":"new","transform":"identity","source-id":99,"field-id":1009}]}`)
	add("sort-orders", "default-sort-order-id", `{"order-id":9,"fields":[{"transform":"identity","source-id":99,"direction":"asc","null-order":"nulls-first"}]}`)
	document["refs"].(map[string]any)["old"] = map[string]any{"snapshot-id": tb.Snapshots[0].ID, "type": "branch"}
	document["refs"].(map[string]any)["mark"] = map[string]any{"snapshot-id": tb.Current.ID, "type": "tag"}
	tb.WriteMetadata(t, document)
	for snapshot, want := range map[string]json.Number{"main": "9", "old": "9", "mark": "0", fmt.Sprint(tb.Current.ID): "0"} {
		dest := exportDest(t)
		said := runIcefs(t, 0, "export", tb.Folder, dest, "--snapshot", snapshot, "--all-snapshots").stderr
		assert.Equal(t, want == "9", strings.Contains(said, "dropped columns"), snapshot)
		got := plainMetadata(t, dest)
		for _, key := range []string{"current-schema-id", "default-spec-id", "default-sort-order-id"} {
			assert.Equal(t, want, got[key], "%s at %s", key, snapshot)
		}
		_, err := icebergIDs(t, dest)
		assert.NoError(t, err, snapshot)
	}
}

func TestExportWarnsOfDeletedRows(t *testing.T) {
	t.Parallel()
	said := func(name string, flags ...string) string {
		return runIcefs(t, 0, append(tableArgs("export", testlake.Load(t, name), exportDest(t), "--all-snapshots"), flags...)...).stderr
	}
	assert.NotContains(t, said("parquet_basic"), "hold")
	all, current := said("deletes"), said("deletes", "--snapshot", "main")
	assert.Contains(t, all, "only other snapshots use")
	assert.NotContains(t, current, "only other snapshots use")
	assert.Contains(t, current, "still hold deleted rows")
}

func TestTheViewRecordsALocationAndTrueSizes(t *testing.T) {
	t.Parallel()
	const location = "file:///data"
	runIcefs(t, 2, "mount", oddSource("control"), t.TempDir(), "--location", "relative")
	deletes := testlake.Load(t, "deletes")
	for _, m := range []*testMount{
		mountTable(t, deletes, "--location", location), mountDaemon(t, oddSource("file_size_large"), "--location", location),
	} {
		assert.Equal(t, location+"/"+plainView, plainMetadata(t, m.path(plainView))["location"])
		found := runIcefs(t, 0, "verify", m.path(plainView), "--strict", "--map", location+"="+m.path())
		assert.NotContains(t, found.stdout, "size")
	}
}
