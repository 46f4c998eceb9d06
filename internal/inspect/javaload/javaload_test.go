package javaload

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
)

func TestJavaLoadsWhatJavaWrote(t *testing.T) {
	for _, name := range testlake.Names() {
		meta, err := tablemeta.Parse(testlake.ReadFile(t, testlake.Load(t, name).Metadata))
		require.NoError(t, err)
		assert.Empty(t, Refusals(meta), name)
	}
}

const sound = `{"format-version":2,"table-uuid":"u","location":"s3://b/t","last-sequence-number":2,"last-updated-ms":200000,
"last-column-id":2,"last-partition-id":999,"current-schema-id":0,"default-spec-id":0,"default-sort-order-id":0,
"schemas":[{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"a","required":true,"type":"long"},{"id":2,"name":"b","required":false,"type":"string"}]}],
"partition-specs":[{"spec-id":0,"fields":[]}],"sort-orders":[{"order-id":0,"fields":[]}]}`

func TestEachRefusal(t *testing.T) {
	const ofForm, contradiction = true, false
	const a, snapshot = `{"id":1,"name":"a","required":true,"type":"long"}`, `"snapshot-id":1,"timestamp-ms":1,"manifest-list":"l"`
	schema := func(rest string) string { return `{"schemas":[{"type":"struct","schema-id":0,` + rest + `}]}` }
	spec := func(fields string) string { return `{"partition-specs":[{"spec-id":0,"fields":[` + fields + `]}]}` }
	for _, test := range []struct {
		change, reason string
		ofForm         bool
	}{
		{change: `{}`},
		{change: `{"snapshot-log":[{"snapshot-id":1,"timestamp-ms":260000}]}`},
		{change: `{"partition-specs":[{"spec-id":0,"fields":[]},{"spec-id":1,"fields":[{"name":"p","source-id":9,"transform":"identity"}]}]}`},
		{`{"snapshot-log":[{"snapshot-id":1,"timestamp-ms":260001}]}`, "before the end of snapshot-log", contradiction},
		{`{"metadata-log":[{"metadata-file":"x","timestamp-ms":99999},{"metadata-file":"y","timestamp-ms":1}]}`, "metadata-log[1] is 99 seconds older", contradiction},
		{`{"snapshots":[{` + snapshot + `,"sequence-number":3}]}`, "sequence number 3", contradiction},
		{`{"snapshots":[{` + snapshot + `},{` + snapshot + `}]}`, "two snapshots", contradiction},
		{`{"snapshots":[{` + snapshot + `,"first-row-id":-1,"added-rows":1}]}`, "negative", contradiction},
		{`{"snapshots":[{` + snapshot + `,"first-row-id":0}]}`, "no added-rows", ofForm},
		{`{"snapshots":[{` + snapshot + `,"parent-snapshot-id":null}]}`, "snapshots[0].parent-snapshot-id is not", ofForm},
		{`{"snapshots":[{` + snapshot + `,"summary":{"added-records":1}}]}`, "summary is not an object of strings", ofForm},
		{`{"snapshots":[{` + snapshot + `,"key-id":"k"}]}`, "encryption.key-id", ofForm},
		{`{"encryption-keys":[{"key-id":"a","encrypted-key-metadata":"AA=="},{"key-id":"b"}]}`, "lacks encryption-keys[1].encrypted-key-metadata", ofForm},
		{`{"encryption-keys":[{"key-id":"a","encrypted-key-metadata":"AA==","properties":{"KEY_TIMESTAMP":1}}]}`, "properties is not", ofForm},
		{`{"format-version":3}`, "lacks next-row-id", ofForm},
		{`{"last-column-id":4294967296}`, "32-bit", ofForm},
		{`{"refs":{"t":{"snapshot-id":1,"type":"tag","min-snapshots-to-keep":1}}}`, "is a tag", ofForm},
		{`{"refs":{"t":{"snapshot-id":1,"type":"label"}}}`, "branch or tag", ofForm},
		{`{"refs":{"main":{"snapshot-id":1,"type":"branch"}}}`, "no current-snapshot-id", ofForm},
		{`{"statistics":[{"snapshot-id":1,"statistics-path":"p","file-size-in-bytes":1,"blob-metadata":[]}]}`, "file-footer-size-in-bytes", ofForm},
		{`{"current-schema-id":7}`, "current schema", contradiction},
		{`{"default-spec-id":7}`, "default-spec-id is 7", ofForm},
		{schema(`"fields":[` + a + `,{"id":1,"name":"b","required":true,"type":"long"}]`), "have the id 1", contradiction},
		{schema(`"fields":[` + a + `,{"id":2,"name":"a","required":true,"type":"long"}]`), `have the name "a"`, contradiction},
		{schema(`"fields":[{"id":1,"name":"a","type":"long"}]`), "fields[0].required", ofForm},
		{schema(`"fields":[` + a + `],"identifier-field-ids":[2]`), "identifier field 2", contradiction},
		{`{"partition-specs":[{"spec-id":0,"fields":[]},{"spec-id":0,"fields":[]}]}`, "two partition-specs", contradiction},
		{spec(`{"name":"p","source-id":9,"transform":"identity"}`), "column 9", contradiction},
		{spec(`{"name":"p","source-id":2,"transform":"day"}`), "does not allow", contradiction},
		{spec(`{"name":"a","source-id":2,"transform":"identity"}`), "name of column 1", contradiction},
		{`{"default-sort-order-id":1,"sort-orders":[{"order-id":1,"fields":[]}]}`, "without fields", ofForm},
	} {
		var document map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(sound), &document))
		require.NoError(t, json.Unmarshal([]byte(test.change), &document))
		changed, err := json.Marshal(document)
		require.NoError(t, err)
		meta, err := tablemeta.Parse(changed)
		require.NoError(t, err)
		refusals := Refusals(meta)
		if test.reason == "" {
			assert.Empty(t, refusals, test.change)
		} else if assert.Len(t, refusals, 1, test.change) {
			assert.Contains(t, refusals[0].Reason, test.reason)
			assert.Equal(t, test.ofForm, refusals[0].OfForm, test.change)
		}
	}
}
