package metaindex

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVectorsOfAllManifestsSurviveARefresh(t *testing.T) {
	const schema = `{"type":"record","name":"m","fields":[{"name":"status","type":"int"},
		{"name":"data_file","type":{"type":"record","name":"f","fields":[{"name":"file_path","type":"string"},
		{"name":"file_format","type":"string"},{"name":"content_offset","type":"long"},
		{"name":"content_size_in_bytes","type":"long"},{"name":"referenced_data_file","type":"string"}]}}]}`
	vectors := func(rows ...row) []byte {
		return container(schema, rows, func(r row) []byte { return avro(r.status, r.path, "PUFFIN", r.size, int64(40), "data") })
	}
	src := &source{files: map[string][]byte{
		"list": list(row{path: "m1", key: "k"}, row{path: "m2", key: "k"}),
		"m1":   vectors(row{path: "a", size: 41, status: 2}, row{path: "b", size: 5}, row{path: "a", size: 1}),
		"m2":   vectors(row{path: "a", size: 1}, row{path: "a", size: 81}),
	}}
	first := src.index(t, "list")
	delete(src.files, "m1")
	next := New(Config{Source: src, Previous: first, Roots: []File{{Location: "list", Kind: ManifestList}}})
	t.Cleanup(next.Close)
	for _, x := range []*Index{first, next} {
		found, err := x.Vectors(t.Context(), "a")
		require.NoError(t, err)
		assert.Equal(t, []Vector{{1, 40, "data"}, {41, 40, "data"}, {81, 40, "data"}}, found)
	}
}

func TestAListCountsEntriesOnlyWithAllThreeCounts(t *testing.T) {
	const schema = `{"type":"record","name":"l","fields":[{"name":"manifest_path","type":"string"},
		{"name":"added_data_files_count","type":"int"},{"name":"existing_files_count","type":"int"},{"name":"deleted_files_count","type":["null","int"]}]}`
	entries, err := parse(container(schema, []row{{size: 4}, {}}, func(r row) []byte {
		if r.size == 0 {
			return avro("m", int64(1), int64(2), int64(0))
		}
		return avro("m", int64(1), int64(2), int64(1), r.size)
	}), ManifestList)
	require.NoError(t, err)
	assert.Equal(t, []any{int64(7), true, false}, []any{entries[0].records, entries[0].hasRecords, entries[1].hasRecords})
}
