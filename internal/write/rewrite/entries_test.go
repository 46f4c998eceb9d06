package rewrite

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/puffin"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
	"icefs/metaindex"
)

// moved is a Target that puts every file under /new, with one size and key.
type moved struct{ key []byte }

const movedSize = 12345

func (moved) Location(file metaindex.File) string { return "s3://new/" + Name(file) }

func (m moved) Live(_ context.Context, files []metaindex.File) (map[string]Stored, error) {
	copies := map[string]Stored{}
	for _, file := range files {
		copies[file.Path] = Stored{Size: movedSize, KeyMetadata: m.key}
	}
	return copies, nil
}

func (m moved) Removed(ctx context.Context, files []metaindex.File) (map[string]Stored, error) {
	return m.Live(ctx, files)
}

func openTable(t *testing.T, name string) (*testlake.Table, *table.Table) {
	tb := testlake.Load(t, name)
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	source, err := table.Open(t.Context(), table.Options{Name: tb.Folder, KMS: keys, Mappings: []store.Mapping{{Recorded: testlake.Bucket, Actual: tb.Lake + "/"}}})
	require.NoError(t, err)
	t.Cleanup(source.Close)
	return tb, source
}

// readRecords decodes with hamba/avro, and merges an entry with its data_file.
func readRecords(t *testing.T, src io.Reader) (records []map[string]any) {
	decoder, err := ocf.NewDecoder(src)
	require.NoError(t, err)
	for decoder.HasNext() {
		var record map[string]any
		require.NoError(t, decoder.Decode(&record))
		file, _ := record["data_file"].(map[string]any)
		for name, value := range file {
			record[name] = value
		}
		delete(record, "data_file")
		records = append(records, record)
	}
	require.NoError(t, decoder.Error())
	return records
}

// eachCopy visits each record of a table's lists and manifests, with its copy.
func eachCopy(t *testing.T, tb *testlake.Table, source *table.Table, write func(io.Writer, metaindex.File) error, visit func(original, copied map[string]any)) {
	for _, recorded := range tb.Files {
		if recorded.Format != "avro" || !strings.HasPrefix(recorded.Kind, "manifest") {
			continue
		}
		file, err := source.Files().Lookup(t.Context(), tb.Path(recorded.Location))
		require.NoError(t, err)
		var first, second bytes.Buffer
		require.NoError(t, write(&first, file))
		require.NoError(t, write(&second, file))
		assert.Equal(t, first.Bytes(), second.Bytes(), "a copy is deterministic")
		src, err := source.Files().OpenAvro(t.Context(), file)
		require.NoError(t, err)
		originals, copies := readRecords(t, src), readRecords(t, &first)
		require.NoError(t, src.Close())
		require.Len(t, copies, len(originals))
		for i := range originals {
			visit(originals[i], copies[i])
		}
	}
}

func TestAPlainCopyChangesOnlyLocationsSizesAndKeys(t *testing.T) {
	for _, name := range []string{"deletes", "parquet_rich", "plain_v1"} {
		tb, source := openTable(t, name)
		write := func(dst io.Writer, file metaindex.File) error {
			_, err := File(t.Context(), dst, source, file, moved{})
			return err
		}
		eachCopy(t, tb, source, write, func(want, got map[string]any) {
			for field, value := range want {
				switch field {
				case "manifest_path", "file_path", "referenced_data_file":
					if value != nil {
						want[field] = "s3://new/" + tb.Path(value.(string))
					}
				case "manifest_length", "file_size_in_bytes":
					want[field] = int64(movedSize)
				case "key_metadata":
					want[field] = nil
				}
			}
			assert.Equal(t, want, got)
		})
	}
}

func TestAnUpgradeAddsKeysAndSequenceNumbers(t *testing.T) {
	tb, source := openTable(t, "plain_v1")
	upgrade := NewUpgrade(source, moved{key: []byte("key")})
	write := func(dst io.Writer, file metaindex.File) error {
		_, err := upgrade.File(t.Context(), dst, file)
		return err
	}
	eachCopy(t, tb, source, write, func(original, copied map[string]any) {
		assert.Equal(t, []byte("key"), copied["key_metadata"])
		assert.Equal(t, int64(0), copied["sequence_number"])
		for _, field := range []string{"added_rows_count", "added_snapshot_id", "snapshot_id", "status", "partition", "partitions", "lower_bounds"} {
			assert.Equal(t, fmt.Sprint(original[field]), fmt.Sprint(copied[field]), field)
		}
	})
}

func TestADeletionVectorNamesTheCopyOfItsDataFile(t *testing.T) {
	tb, source := openTable(t, "deletes")
	recorded := tb.Live("deletion-vector")[0]
	file, err := source.Files().Lookup(t.Context(), tb.Path(recorded.Location))
	require.NoError(t, err)
	var copied bytes.Buffer
	_, err = File(t.Context(), &copied, source, file, moved{})
	require.NoError(t, err)
	footer, err := puffin.ReadFooter(bytes.NewReader(copied.Bytes()), int64(copied.Len()))
	require.NoError(t, err)
	got := map[int64]string{}
	for _, blob := range footer.Blobs {
		got[blob.Offset] = blob.Properties[puffin.ReferencedDataFile]
	}
	require.NotEmpty(t, recorded.Vectors)
	for _, vector := range recorded.Vectors {
		assert.Equal(t, "s3://new/"+tb.Path(vector.ReferencedDataFile), got[vector.ContentOffset])
	}
}

func TestACopysMetadataLeadsNowhereNearTheOriginal(t *testing.T) {
	for _, name := range []string{"history", "deletes"} {
		tb, source := openTable(t, name)
		data, err := Metadata(t.Context(), source, Copy{Location: "s3://new", Target: moved{}})
		require.NoError(t, err)
		for _, trace := range []string{testlake.Bucket, source.Meta().UUID, "key-id", "encryption"} {
			assert.NotContains(t, string(data), trace)
		}
		var copied struct{ Snapshots []any }
		require.NoError(t, json.Unmarshal(data, &copied))
		assert.Len(t, copied.Snapshots, len(tb.Snapshots))
	}
}
