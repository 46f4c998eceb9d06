package jsonview

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

func TestFilesOfOtherWriters(t *testing.T) {
	for _, test := range []struct{ table, path, want string }{
		{"delta_dv", "deletion_vector_1.bin", `"referenced_data_file":"s3://lake/t/Xy/part-0.parquet","positions":[1,3]}`},
		{"trino_variant", "data/a.parquet", `"v":"customer-0042"`},
		{"hive_map", "data/a.parquet", `"m":{"2":3}`},
		{"orc_without_suffix", "000000_0", ""},
	} {
		t.Run(test.table, func(t *testing.T) {
			var dialer store.Dialer
			defer func() { _ = dialer.Close() }()
			opened, err := table.Open(t.Context(), table.Options{Name: "../../../testdata/odd/" + test.table, Dialer: &dialer})
			require.NoError(t, err)
			defer opened.Close()
			file, err := opened.Files().Lookup(t.Context(), test.path)
			require.NoError(t, err)
			require.Equal(t, test.want != "", Supports(file))
			if test.want != "" {
				var out bytes.Buffer
				require.NoError(t, Write(t.Context(), &out, opened, file, false))
				assert.Contains(t, out.String(), test.want)
			}
		})
	}
}

// showRecord shows one record of a table whose column 1 is an int, and whose columns 2 and 4 are variants.
func showRecord(t *testing.T, kind metaindex.Kind, fields, record string) string {
	meta := &tablemeta.Metadata{Schemas: []json.RawMessage{[]byte(`{"type":"struct","fields":[{"id":1,"name":"n","type":"int"},
		{"id":2,"name":"v","type":"variant"},{"id":3,"name":"l","type":{"type":"list","element-id":4,"element":"variant"}}]}`)}}
	text, err := render(t, container(t, fields, "", []byte(record)), kind, meta)
	require.NoError(t, err)
	return text
}

func TestBoundsWhosePartsAreNullable(t *testing.T) {
	const fields = `{"name":"lower_bounds","type":["null",{"type":"array","items":["null",{"type":"record","name":"kv","fields":[
		{"name":"key","type":["null","int"]},{"name":"value","type":["null","bytes"]}]}]}]}`
	assert.JSONEq(t, `{"lower_bounds":{"n":7}}`, showRecord(t, metaindex.Manifest, fields, "\x02\x02\x02\x02\x02\x02\x08\x07\x00\x00\x00\x00"))
}

func TestAvroVariantsThatOnlyTheTableNames(t *testing.T) {
	const fields = `{"name":"v","field-id":2,"type":{"type":"record","name":"p","fields":[{"name":"metadata","type":"bytes"},{"name":"value","type":"bytes"}]}},
		{"name":"l","field-id":3,"type":{"type":"array","element-id":4,"items":"p"}}`
	const seven = "\x06\x01\x00\x00\x04\x0c\x07"
	assert.JSONEq(t, `{"_pos":0,"v":7,"l":[7]}`, showRecord(t, metaindex.Data, fields, seven+"\x02"+seven+"\x00"))
}
