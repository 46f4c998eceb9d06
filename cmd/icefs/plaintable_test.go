package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

const plainView = ".icefs/table"

func plainMetadataPath(t *testing.T, folder string) string {
	t.Helper()
	return fmt.Sprintf("%s/metadata/v%s.metadata.json", folder, testlake.ReadFile(t, folder+"/metadata/version-hint.text"))
}

func plainMetadata(t *testing.T, folder string) map[string]any {
	t.Helper()
	var line bytes.Buffer
	require.NoError(t, json.Compact(&line, testlake.ReadFile(t, plainMetadataPath(t, folder))))
	return parseJSONLines[map[string]any](t, line.Bytes())[0]
}

// assertScans compares snapshots with Java's, but for those that iceberg-go lacks a feature for.
func assertScans(t *testing.T, tb *testlake.Table, folder string, snapshots ...testlake.Snapshot) {
	t.Helper()
	for _, snapshot := range snapshots {
		hasAvroRows := slices.ContainsFunc(filesOfSnapshot(tb, snapshot), func(f testlake.File) bool {
			return f.Format == "avro" && !strings.HasPrefix(f.Kind, "manifest")
		})
		if hasAvroRows || tb.Expected.FormatVersion > 3 {
			continue
		}
		ids, err := scanPlain(t, folder, snapshot.ID)
		require.NoError(t, err, "snapshot %d", snapshot.ID)
		assert.Len(t, ids, int(snapshot.RowCount), "snapshot %d", snapshot.ID)
		assert.Equal(t, snapshot.IDSHA256, testlake.IDDigest(ids), "snapshot %d", snapshot.ID)
	}
}

// avroRecords decodes a container, with optional values unwrapped.
func avroRecords(t *testing.T, data []byte) (records []map[string]any, header map[string][]byte) {
	t.Helper()
	decoder, err := ocf.NewDecoder(bytes.NewReader(data), ocf.WithDecoderSchemaCache(&avro.SchemaCache{}))
	require.NoError(t, err)
	for decoder.HasNext() {
		var record map[string]any
		require.NoError(t, decoder.Decode(&record))
		records = append(records, record)
	}
	require.NoError(t, decoder.Error())
	maps.DeleteFunc(decoder.Metadata(), func(key string, _ []byte) bool { return key == "avro.codec" || strings.HasPrefix(key, "icefs.padding") })
	return records, decoder.Metadata()
}

func unwrapUnion(value any) any {
	if union, ok := value.(map[string]any); ok && len(union) == 1 {
		for _, inner := range union {
			return inner
		}
	}
	return value
}

// assertPlainFiles follows every snapshot to its files, and checks what is recorded about each.
func assertPlainFiles(t *testing.T, tb *testlake.Table, folder string) {
	t.Helper()
	read := func(location any) []byte {
		path, hasScheme := strings.CutPrefix(location.(string), "file://")
		require.Equal(t, tb.Expected.FormatVersion >= 4, hasScheme, "only version 4 takes %s for relative", location)
		return testlake.ReadFile(t, path)
	}
	for _, snapshot := range plainMetadata(t, folder)["snapshots"].([]any) {
		manifests, _ := avroRecords(t, read(snapshot.(map[string]any)["manifest-list"]))
		for _, manifest := range manifests {
			data := read(manifest["manifest_path"])
			assert.EqualValues(t, len(data), manifest["manifest_length"])
			assert.Nil(t, manifest["key_metadata"])
			entries, _ := avroRecords(t, data)
			for _, entry := range entries {
				file := entry["data_file"].(map[string]any)
				assert.Nil(t, file["key_metadata"])
				assert.Contains(t, file, "partition")
				if entry["status"] == 2 {
					continue
				}
				data := read(file["file_path"])
				assert.EqualValues(t, len(data), file["file_size_in_bytes"], file["file_path"])
				if file["content"] == 1 {
					for _, location := range deletedFrom(t, file, data) {
						assert.NotEmpty(t, read(location))
					}
				}
			}
		}
	}
}

// deletedFrom returns every data file location in a delete file and its entry, and checks that they agree.
func deletedFrom(t *testing.T, entry map[string]any, data []byte) (locations []string) {
	t.Helper()
	switch entry["file_format"] {
	case "PUFFIN":
		end := len(data) - 12
		var footer struct {
			Blobs []struct {
				Offset     int64
				Properties map[string]string
			}
		}
		require.NoError(t, json.Unmarshal(data[end-int(binary.LittleEndian.Uint32(data[end:])):end], &footer))
		byOffset := map[any]string{}
		for _, blob := range footer.Blobs {
			byOffset[blob.Offset] = blob.Properties["referenced-data-file"]
		}
		locations = []string{byOffset[unwrapUnion(entry["content_offset"])]}
		assert.Equal(t, locations[0], unwrapUnion(entry["referenced_data_file"]))
	case "AVRO":
		rows, _ := avroRecords(t, data)
		assert.EqualValues(t, entry["record_count"], len(rows))
		for _, row := range rows {
			locations = append(locations, row["file_path"].(string))
		}
	}
	for _, name := range []string{"lower_bounds", "upper_bounds"} {
		bounds, _ := unwrapUnion(entry[name]).([]any)
		for _, bound := range bounds {
			if bound := bound.(map[string]any); bound["key"] == 2147483546 {
				locations = append(locations, string(bound["value"].([]byte)))
			}
		}
	}
	return locations
}

// assertSameButForStorage compares the view's Avro manifests and lists with the decrypted originals.
func assertSameButForStorage(t *testing.T, tb *testlake.Table, m *testMount) {
	t.Helper()
	stripped := func(name string) ([]map[string]any, map[string][]byte) {
		records, header := avroRecords(t, m.read(name))
		for _, record := range records {
			changing := []string{"manifest_path", "manifest_length", "key_metadata", "file_path", "file_size_in_bytes", "referenced_data_file"}
			if file, ok := record["data_file"].(map[string]any); ok {
				if record = file; file["content"] == 1 {
					changing = append(changing, "lower_bounds", "upper_bounds", "split_offsets")
				}
			}
			for _, field := range changing {
				delete(record, field)
			}
		}
		return records, header
	}
	for _, file := range tb.Files {
		if strings.HasPrefix(file.Kind, "manifest") && file.Format == "avro" {
			want, wantHeader := stripped(tb.Path(file.Location))
			got, header := stripped(plainView + "/" + tb.Path(file.Location))
			assert.Equal(t, want, got, file.Location)
			assert.Equal(t, wantHeader, header, file.Location)
		}
	}
}

func TestPlainTableReadsAsJavaDoes(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			m := mountTable(t, tb, "--accept", "plaintext-snapshot")
			assertScans(t, tb, m.path(plainView), tb.Snapshots...)
			assertPlainFiles(t, tb, m.path(plainView))
			assertSameButForStorage(t, tb, m)
		})
	}
}

func TestPlainMetadataKeepsAllButKeysAndLocations(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_rich")
	want := tb.ReadMetadata(t)
	want["from-the-future"] = []any{json.Number("9007199254740993")}
	properties := want["properties"].(map[string]any)
	properties["write.data.path"] = "s3://lake/elsewhere"
	tb.WriteMetadata(t, want)
	view := mountTable(t, tb).path(plainView)
	got := plainMetadata(t, view)
	assert.NotEqual(t, want["table-uuid"], got["table-uuid"])

	want["location"], want["table-uuid"] = view, got["table-uuid"]
	delete(want, "encryption-keys")
	delete(want, "metadata-log")
	for name := range properties {
		if name == "write.data.path" || strings.HasPrefix(name, "encryption.") {
			delete(properties, name)
		}
	}
	for _, snapshot := range want["snapshots"].([]any) {
		snapshot := snapshot.(map[string]any)
		snapshot["manifest-list"] = view + "/" + tb.Path(snapshot["manifest-list"].(string))
		delete(snapshot, "key-id")
	}
	assert.Equal(t, want, got)
}

func TestPlainTableIsDeterministic(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"upgraded", "deletes", "v4"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			m := mountTable(t, tb, "--accept", "plaintext-snapshot")
			want, paths := testlake.Fingerprint(t, m.path(plainView)), pathsUnder(t, m.path(plainView))
			require.Greater(t, len(want), len(tb.Snapshots))
			m.unmount()

			runIcefs(t, 0, tableArgs("mount", tb, m.dir, "--cache-size", "1KiB", "--accept", "plaintext-snapshot")...)
			for _, path := range slices.Backward(paths) {
				if sum, isFile := want[path]; isFile {
					assert.Equal(t, sum, testlake.SHA256(m.read(plainView+"/"+path)), path)
				}
			}
			assert.Equal(t, want, testlake.Fingerprint(t, m.path(plainView)))
		})
	}
}

// firstWith returns the index of the oldest snapshot that has a kind of file, and that file.
func firstWith(t *testing.T, tb *testlake.Table, kind string) (int, testlake.File) {
	t.Helper()
	for i, snapshot := range tb.Snapshots {
		for _, file := range filesOfSnapshot(tb, snapshot) {
			if file.Kind == kind {
				return i, file
			}
		}
	}
	require.FailNow(t, "no snapshot has "+kind)
	return 0, testlake.File{}
}

func TestUnreadableDeletesFailTheirSnapshotOnly(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{"deletes", "deletion-vector"}, {"deletes", "equality-deletes"}, {"plain", "position-deletes"}, {"plain_v3", "deletion-vector"}} {
		for how, damage := range map[string]func(path string) error{
			"missing":   os.Remove,
			"truncated": func(path string) error { return os.Truncate(path, 100) },
		} {
			t.Run(c[0]+" "+c[1]+" "+how, func(t *testing.T) {
				t.Parallel()
				tb := testlake.Copy(t, c[0])
				at, deletes := firstWith(t, tb, c[1])
				require.NoError(t, damage(tb.Stored(deletes.Location)))
				view := mountTable(t, tb).path(plainView)
				assertErrno(t, syscall.EIO, errorOf(scanPlain(t, view, tb.Snapshots[at].ID)))
				assertScans(t, tb, view, tb.Snapshots[:at]...)
			})
		}
	}
}

// Had the older snapshot's scan read the deletes, the mount would not notice that they go.
func TestPlainTableIsMadeASnapshotAtATime(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "deletes")
	at, deletes := firstWith(t, tb, "deletion-vector")
	m := mountTable(t, tb)
	assertScans(t, tb, m.path(plainView), tb.Snapshots[at-1])

	stored, aside := tb.Stored(deletes.Location), filepath.Join(t.TempDir(), "aside")
	require.NoError(t, os.Rename(stored, aside))
	assertErrno(t, syscall.EIO, m.readError(plainView+"/"+tb.Path(deletes.Location)))
	require.NoError(t, os.Rename(aside, stored))
	assertScans(t, tb, m.path(plainView), tb.Snapshots[at]) // the failure is not remembered
}

func TestPlainTableRefusesSwappedDeletes(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "position_deletes")
	files := slices.DeleteFunc(tb.Live("position-deletes"), func(f testlake.File) bool { return f.Format != "parquet" })
	writeTestFile(t, tb.Stored(files[0].Location), testlake.ReadFile(t, tb.Stored(files[1].Location)))
	assertErrno(t, syscall.EIO, mountTable(t, tb).readError(plainView+"/"+tb.Path(files[0].Location)))
}
