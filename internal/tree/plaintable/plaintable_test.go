package plaintable

import (
	"bytes"
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
)

func open(t *testing.T, tb *testlake.Table, cacheSize int64) *Table {
	t.Helper()
	source, err := table.Open(t.Context(), table.Options{Name: tb.Folder})
	require.NoError(t, err)
	t.Cleanup(source.Close)
	return New(source, "/mnt", cache.New(cacheSize))
}

func read(t *testing.T, file *File) ([]byte, error) {
	reader := file.Open()
	defer reader.Close()
	data := make([]byte, file.Size)
	_, err := reader.ReadAt(t.Context(), data, 0)
	return data, err
}

// eachRecord visits an Avro file's records, and returns the file with the changes. It is uncompressed, so no shorter than recorded.
func eachRecord(t *testing.T, data []byte, visit func(*avrofile.Fields)) []byte {
	t.Helper()
	reader, err := avrofile.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	var out bytes.Buffer
	writer, err := avrofile.NewWriter(&out, reader.Header, avrofile.Uncompressed)
	require.NoError(t, err)
	require.NoError(t, reader.Each(func(d *avrofile.Decoder) error {
		record := d.Fields(reader.Schema)
		visit(record)
		return writer.Append(record.Append(nil))
	}))
	require.NoError(t, writer.Flush())
	return out.Bytes()
}

func editRecords(t *testing.T, path string, change func(*avrofile.Fields)) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, eachRecord(t, testlake.ReadFile(t, path), change), 0o600))
}

func TestAFileThatLeadsBackToItselfIsCorrupt(t *testing.T) {
	nameManifest := func(entry *avrofile.Fields, location string) { entry.SetBytes("manifest_path", []byte(location)) }
	nameData := func(entry *avrofile.Fields, location string) {
		entry.SetLong("status", 1)
		entry.Edit("data_file", func(file *avrofile.Fields) { file.SetBytes("file_path", []byte(location)) })
	}
	for _, c := range []struct {
		parent, child string
		name          func(*avrofile.Fields, string)
	}{
		{"manifest-list", "manifest-list", nameManifest},
		{"manifest", "manifest", nameData},
		{"manifest", "manifest-list", nameData},
	} {
		tb := testlake.Copy(t, "plain")
		parent, child := tb.Live(c.parent)[0].Location, tb.Live(c.child)[0].Location
		editRecords(t, tb.Stored(parent), func(entry *avrofile.Fields) { c.name(entry, child) })
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		_, err := open(t, tb, 1<<20).File(ctx, tb.Path(parent))
		cancel()
		assert.ErrorContains(t, err, "different kind of file", c.parent, c.child)
		assert.Equal(t, fault.Corrupt, fault.Of(err))
	}
}

func TestDuckDBsBoundsOnDeletesAreRelocated(t *testing.T) {
	eachBound := func(visit func(*avrofile.Fields)) func(*avrofile.Fields) {
		return func(entry *avrofile.Fields) {
			if entry.Long("status") == 2 {
				return
			}
			entry.Edit("data_file", func(file *avrofile.Fields) {
				for _, name := range []string{"lower_bounds", "upper_bounds"} {
					file.Filter(name, func(bound *avrofile.Fields) bool { visit(bound); return true })
				}
			})
		}
	}
	const javas, duckDBs = 2147483546, 2147483646
	tb := testlake.Copy(t, "position_deletes")
	for _, manifest := range tb.Live("manifest") {
		editRecords(t, tb.Stored(manifest.Location), eachBound(func(bound *avrofile.Fields) {
			if bound.Long("key") == javas {
				bound.SetLong("key", duckDBs)
			}
		}))
	}
	plain, bounds := open(t, tb, 1<<20), 0
	for _, manifest := range tb.Live("manifest") {
		file, err := plain.File(t.Context(), tb.Path(manifest.Location))
		require.NoError(t, err)
		data, err := read(t, file)
		require.NoError(t, err)
		eachRecord(t, data, eachBound(func(bound *avrofile.Fields) {
			if bound.Long("key") == duckDBs {
				bounds++
				assert.Regexp(t, "^/mnt/data/", string(bound.Bytes("value")))
			}
		}))
	}
	assert.Positive(t, bounds)
}

// The kernel has the size and some pages of the first making, so other bytes would be a mix of two files.
func TestAFileThatIsMadeAgainMustBeTheSame(t *testing.T) {
	tb := testlake.Copy(t, "plain")
	list := tb.Live("manifest-list")[0].Location
	plain := open(t, tb, 1)
	file, err := plain.File(t.Context(), tb.Path(list))
	require.NoError(t, err)
	first, err := read(t, file)
	require.NoError(t, err)
	assert.Equal(t, file.Digest, digest(first))

	editRecords(t, tb.Stored(list), func(entry *avrofile.Fields) { entry.SetLong("sequence_number", 63) })
	_, err = plain.File(t.Context(), HintName) // takes its place in the cache
	require.NoError(t, err)
	_, err = read(t, file)
	assert.ErrorContains(t, err, "mount it again")
}
