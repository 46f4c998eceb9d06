package copytable_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/task"
	"icefs/internal/format/avrofile"
	"icefs/internal/inspect/verify"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/copytable"
	"icefs/keymeta"
	"icefs/kms"
	"icefs/metaindex"
)

func openWithLakeKey(t *testing.T, name string) *table.Table {
	t.Helper()
	client, err := kms.OpenKeyFile(filepath.Join(testlake.Dir(), "keys.json"))
	require.NoError(t, err)
	opened, err := table.Open(t.Context(), table.Options{Name: name, KMS: client})
	require.NoError(t, err)
	t.Cleanup(opened.Close)
	return opened
}

func tryEncrypt(t *testing.T, source *table.Table, keyID string) (dest string, err error) {
	dest = store.Absolute(filepath.Join(t.TempDir(), "encrypted"))
	_, err = copytable.Encrypt(t.Context(), source, copytable.MasterKey{ID: keyID}, copytable.Options{Dest: dest, Progress: task.NoProgress{}})
	return dest, err
}

// encryptAndVerify returns an encrypted copy in which a strict verify finds no fault.
func encryptAndVerify(t *testing.T, name string) *table.Table {
	t.Helper()
	dest, err := tryEncrypt(t, openWithLakeKey(t, name), testlake.MasterKeyID)
	require.NoError(t, err)
	encrypted := openWithLakeKey(t, dest)
	_, err = verify.Run(t.Context(), encrypted, verify.Options{Strict: true}, func(f verify.Finding) error {
		assert.Equal(t, verify.Note, f.Severity, f.Message)
		return nil
	})
	require.NoError(t, err)
	return encrypted
}

// dropAvroFields rewrites an Avro file as an older writer would have: without the
// fields that drop picks out, at the top or in data_file.
func dropAvroFields(t *testing.T, path string, drop func(name string) bool) {
	t.Helper()
	reader, err := avrofile.NewReader(bytes.NewReader(testlake.ReadFile(t, path)))
	require.NoError(t, err)
	var schema map[string]any
	require.NoError(t, json.Unmarshal(reader.Property("avro.schema"), &schema))
	var prune func(record map[string]any)
	prune = func(record map[string]any) {
		record["fields"] = slices.DeleteFunc(record["fields"].([]any), func(item any) bool {
			field := item.(map[string]any)
			if field["name"] == "data_file" {
				prune(field["type"].(map[string]any))
			}
			return drop(field["name"].(string))
		})
	}
	prune(schema)
	for i, property := range reader.Header {
		if property.Key == "avro.schema" {
			reader.Header[i].Value, err = json.Marshal(schema)
			require.NoError(t, err)
		}
	}
	var out bytes.Buffer
	writer, err := avrofile.NewWriter(&out, reader.Header, avrofile.Uncompressed) // no shorter than recorded
	require.NoError(t, err)
	var kept func(d *avrofile.Decoder, record *avrofile.Type) []byte
	kept = func(d *avrofile.Decoder, record *avrofile.Type) (encoded []byte) {
		for _, field := range record.Fields {
			if field.Name == "data_file" {
				encoded = append(encoded, kept(d, field.Type)...)
			} else if raw := d.Raw(field.Type); !drop(field.Name) {
				encoded = append(encoded, raw...)
			}
		}
		return encoded
	}
	require.NoError(t, reader.Each(func(d *avrofile.Decoder) error { return writer.Append(kept(d, reader.Schema)) }))
	require.NoError(t, writer.Flush())
	require.NoError(t, os.WriteFile(path, out.Bytes(), 0o600))
}

func eachEntry(t *testing.T, tb *table.Table, file metaindex.File, visit func(*avrofile.Fields)) {
	t.Helper()
	container, err := tb.Files().OpenAvro(t.Context(), file)
	require.NoError(t, err)
	defer func() { _ = container.Close() }()
	reader, err := avrofile.NewReader(container)
	require.NoError(t, err)
	require.NoError(t, reader.Each(func(d *avrofile.Decoder) error {
		visit(d.Fields(reader.Schema))
		return nil
	}))
}

// listSummaries prints what a snapshot's list says of each manifest, but for where and how it is stored.
func listSummaries(t *testing.T, tb *table.Table, snapshot table.Snapshot) (lines []string) {
	t.Helper()
	list, _, err := tb.Manifests(t.Context(), snapshot)
	require.NoError(t, err)
	eachEntry(t, tb, list, func(entry *avrofile.Fields) {
		line := filepath.Base(string(entry.Bytes("manifest_path")))
		for _, name := range strings.Fields("partition_spec_id added_snapshot_id added_files_count existing_files_count deleted_files_count " +
			"added_rows_count existing_rows_count deleted_rows_count") {
			line += fmt.Sprint(" ", entry.Has(name), entry.Long(name))
		}
		lines = append(lines, line)
	})
	return lines
}

func TestEncryptUpgradesTheOldestTables(t *testing.T) {
	t.Parallel()
	original := openWithLakeKey(t, testlake.Load(t, "plain_v1").Folder)
	tb := testlake.Copy(t, "plain_v1")
	for _, file := range tb.Files {
		if strings.HasPrefix(file.Kind, "manifest") {
			dropAvroFields(t, tb.Stored(file.Location), func(name string) bool {
				return name == "key_metadata" || file.Kind == "manifest-list" && strings.HasSuffix(name, "_count")
			})
		}
	}
	metadata := tb.ReadMetadata(t)
	restored := []string{"schemas", "current-schema-id", "partition-specs", "default-spec-id", "last-partition-id", "sort-orders", "default-sort-order-id", "refs"}
	for _, key := range append(restored, "table-uuid", "properties") {
		delete(metadata, key)
	}
	delete(metadata["schema"].(map[string]any), "schema-id")
	delete(metadata["partition-spec"].([]any)[0].(map[string]any), "field-id")
	_, manifests, err := original.Manifests(t.Context(), original.History().Snapshots()[0])
	require.NoError(t, err)
	var inline []string
	for _, manifest := range manifests {
		inline = append(inline, manifest.Location)
	}
	current := metadata["snapshots"].([]any)[1].(map[string]any)
	current["manifests"] = inline
	delete(current, "manifest-list")
	delete(current, "summary")
	tb.WriteMetadata(t, metadata)

	encrypted := encryptAndVerify(t, tb.Folder)
	require.Len(t, encrypted.History().Snapshots(), 2)
	for i, snapshot := range encrypted.History().Snapshots() {
		assert.Equal(t, listSummaries(t, original, original.History().Snapshots()[i]), listSummaries(t, encrypted, snapshot))
		assert.NotEmpty(t, snapshot.Summary["operation"])
		list, manifests, err := encrypted.Manifests(t.Context(), snapshot)
		require.NoError(t, err)
		for _, file := range append(manifests, list) {
			eachEntry(t, encrypted, file, func(entry *avrofile.Fields) {
				assert.True(t, entry.Has("sequence_number"), "DuckDB needs one in %s", file.Path)
				assert.Zero(t, entry.Long("sequence_number"))
			})
		}
	}
	var want, got map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(original.Meta().Raw, &want))
	require.NoError(t, json.Unmarshal(encrypted.Meta().Raw, &got))
	for _, key := range restored {
		assert.JSONEq(t, string(want[key]), string(got[key]), key)
	}
	for key, value := range map[string]string{"format-version": "3", "next-row-id": "0", "last-sequence-number": "0", "schema": "", "partition-spec": ""} {
		assert.Equal(t, value, string(got[key]), key)
	}
	assert.NotEmpty(t, encrypted.Meta().UUID)
}

func TestEncryptGivesEveryFileItsOwnKey(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain", "plain_v3", "position_deletes"} {
		encrypted := encryptAndVerify(t, testlake.Load(t, name).Folder)
		assert.Len(t, encrypted.Meta().Keys, 1+len(encrypted.History().Snapshots()), "one KEK, and a key for each list")
		assert.NotContains(t, string(encrypted.Meta().Raw), `"key-metadata"`)
		seen := map[string]bool{}
		for file := range encrypted.Files().Index().Files("") {
			if !file.Needed {
				continue
			}
			spec, err := encrypted.Keys().Spec(t.Context(), file)
			require.NoError(t, err)
			stored := testlake.ReadFile(t, encrypted.Files().Folder().URI(file.Path))
			assert.EqualValues(t, len(stored), spec.Key.FileLength, file.Path)
			assert.Equal(t, map[bool]string{true: "PARE", false: "AGS1"}[file.IsParquet], string(stored[:4]), file.Path)
			assert.NotEqual(t, metaindex.Statistics, file.Kind)
			for _, secret := range [][]byte{spec.Key.Key, spec.Key.AADPrefix} {
				assert.Len(t, secret, 16)
				assert.False(t, seen[string(secret)], file.Path)
				seen[string(secret)] = true
			}
		}
		assert.NotEmpty(t, seen)
	}
}

// forgetfulKMS unwraps every key to zeros.
type forgetfulKMS struct{ encryption.KeyManagementClient }

func (forgetfulKMS) UnwrapKey(context.Context, string, []byte) ([]byte, error) {
	return make([]byte, 16), nil
}

func TestEncryptRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	refused := func(source *table.Table, keyID string) error {
		dest, err := tryEncrypt(t, source, keyID)
		assert.NoDirExists(t, dest)
		return err
	}
	open := func(name string) *table.Table { return openWithLakeKey(t, testlake.Load(t, name).Folder) }
	assert.ErrorContains(t, refused(open("v4_plain"), testlake.MasterKeyID), "format version 4")
	plain := open("plain")
	assert.ErrorAs(t, refused(plain, "unknown"), new(*keymeta.MasterKeyError))
	plain, err := table.Open(t.Context(), table.Options{Name: plain.Options().Name, KMS: forgetfulKMS{plain.Options().KMS}})
	require.NoError(t, err)
	defer plain.Close()
	assert.ErrorAs(t, refused(plain, testlake.MasterKeyID), new(*keymeta.MasterKeyError))

	// The same lengths keep the manifests well-formed.
	for _, suffix := range []string{"ORC.orc", "unknown"} {
		tb := testlake.Copy(t, "plain_v1")
		for _, file := range tb.Files {
			path := tb.Stored(file.Location)
			switch file.Kind {
			case "manifest":
				dropAvroFields(t, path, func(string) bool { return false })
				edit := strings.NewReplacer("\x0ePARQUET", "\x0eORC    ", ".parquet", "."+suffix)
				require.NoError(t, os.WriteFile(path, []byte(edit.Replace(string(testlake.ReadFile(t, path)))), 0o600))
			case "data":
				require.NoError(t, os.WriteFile(strings.TrimSuffix(path, "parquet")+suffix, []byte("ORC and more"), 0o600))
			}
		}
		assert.ErrorContains(t, refused(openWithLakeKey(t, tb.Folder), testlake.MasterKeyID), "ORC files cannot be encrypted")
	}
}

func TestEncryptOfADamagedTableLeavesNothing(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "plain_v1")
	damaged := tb.Live("data")[0].Location
	testlake.Flip(t, tb.Stored(damaged), 60)
	dest, err := tryEncrypt(t, openWithLakeKey(t, tb.Folder), testlake.MasterKeyID)
	assert.ErrorContains(t, err, tb.Path(damaged))
	assert.ErrorContains(t, err, "fails its CRC")
	assert.NoDirExists(t, dest)
}
