package metaindex

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/testkit/testlake"
)

const (
	listSchema = `{"type":"record","name":"l","fields":[{"name":"manifest_path","type":"string"},
		{"name":"manifest_length","type":"long"},{"name":"key_metadata","type":"bytes"}]}`
	manifestSchema = `{"type":"record","name":"m","fields":[{"name":"status","type":"int"},
		{"name":"data_file","type":{"type":"record","name":"f","fields":[{"name":"file_path","type":"string"},
		{"name":"file_size_in_bytes","type":"long"},{"name":"key_metadata","type":"bytes"},
		{"name":"content","type":"int"},{"name":"file_format","type":"string"}]}}]}`
)

type row struct {
	path, key, format     string
	status, content, size int64
}

// avro encodes longs and strings.
func avro(values ...any) (out []byte) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			out = append(binary.AppendVarint(out, int64(len(text))), text...)
		} else {
			out = binary.AppendVarint(out, value.(int64))
		}
	}
	return out
}

// container puts each row in a block of its own.
func container(schema string, rows []row, encode func(row) []byte) []byte {
	const marker = "0123456789abcdef"
	out := "Obj\x01" + string(avro(int64(1), "avro.schema", schema, int64(0))) + marker
	for _, r := range rows {
		out += string(avro(int64(1), string(encode(r)))) + marker
	}
	return []byte(out)
}

func list(rows ...row) []byte {
	return container(listSchema, rows, func(r row) []byte { return avro(r.path, r.size, r.key) })
}

func manifestOf(rows ...row) []byte {
	return container(manifestSchema, rows, func(r row) []byte { return avro(r.status, r.path, r.size, r.key, r.content, r.format) })
}

func parse(data []byte, kind Kind) ([]entry, error) {
	r := &reading{ticket: newReadAhead(maxAhead).issue(), account: memory.NewBudget(1<<30).Open("", "")}
	return r.readEntries(bytes.NewReader(data), kind, func(location string) string { return location })
}

func TestEntryKinds(t *testing.T) {
	for want, r := range map[Kind]row{
		Data:            {path: "f", format: "parquet"},
		PositionDeletes: {path: "f", content: 1, format: "PARQUET"},
		EqualityDeletes: {path: "f", content: 2, format: "AVRO"},
		DeletionVector:  {path: "f", content: 1, format: "PUFFIN"},
	} {
		entries, err := parse(manifestOf(r), Manifest)
		require.NoError(t, err)
		assert.Equal(t, want, entries[0].kind)
		assert.Equal(t, want <= PositionDeletes, entries[0].format == Parquet)
	}
}

func TestBadEntries(t *testing.T) {
	for message, data := range map[string][]byte{
		"has no location":         manifestOf(row{}),
		"unknown content 9":       manifestOf(row{path: "f", content: 9}),
		"location has":            manifestOf(row{path: strings.Repeat("x", 16<<10+1)}),
		"key_metadata has":        manifestOf(row{path: "f", key: strings.Repeat("x", 16<<10+1)}),
		"not those of a manifest": list(row{path: "m"}),
	} {
		_, err := parse(data, Manifest)
		assert.ErrorContains(t, err, message)
		want := fault.Corrupt
		if strings.HasSuffix(message, " has") { // past a limit
			want = fault.Unsupported
		}
		assert.Equal(t, want, fault.Of(err), message)
	}
}

func TestEntriesAgreeWithIcebergGo(t *testing.T) {
	for _, name := range []string{"plain_v1", "plain", "plain_v3"} {
		table := testlake.Load(t, name)
		read := func(location string, kind Kind) (*bytes.Reader, []row) {
			data := testlake.ReadFile(t, table.Stored(location))
			entries, err := parse(data, kind)
			require.NoError(t, err)
			var rows []row
			for _, e := range entries {
				r := row{path: e.location, size: e.size, key: e.keyMetadata}
				if e.deleted {
					r.status = 2
				}
				rows = append(rows, r)
			}
			return bytes.NewReader(data), rows
		}
		require.NotEmpty(t, table.Live("manifest-list"))
		data, listed := read(table.Live("manifest-list")[0].Location, ManifestList)
		manifests, err := iceberg.ReadManifestList(data)
		require.NoError(t, err)
		require.Len(t, listed, len(manifests))
		for i, m := range manifests {
			assert.Equal(t, row{path: m.FilePath(), size: m.Length()}, listed[i])
			data, got := read(m.FilePath(), Manifest)
			entries, err := iceberg.ReadManifest(m, data, false)
			require.NoError(t, err)
			var want []row
			for _, e := range entries {
				want = append(want, row{path: e.DataFile().FilePath(), size: e.DataFile().FileSizeBytes(), status: int64(e.Status()) &^ 1})
			}
			assert.Equal(t, want, got)
		}
	}
}

func FuzzEntries(f *testing.F) {
	f.Add(list(row{path: "m", key: "k", size: 1}))
	f.Add(manifestOf(row{path: "f", key: "k", content: 1, format: "PUFFIN"}, row{path: "g", status: 2}))
	table := testlake.Load(f, "plain_v3")
	for _, kind := range []string{"manifest-list", "manifest"} {
		f.Add(testlake.ReadFile(f, table.Stored(table.Live(kind)[0].Location)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, kind := range []Kind{ManifestList, Manifest} {
			entries, err := parse(data, kind)
			require.False(t, fault.Transient(err), "bad bytes are damage, not a failure to retry: %v", err)
			for _, e := range entries {
				require.NotEmpty(t, e.path)
				require.GreaterOrEqual(t, e.size, int64(0))
				require.Equal(t, kind == ManifestList, e.kind.listsFiles())
			}
		}
	})
}
