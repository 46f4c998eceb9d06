package update

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
)

const twoSnapshots = `{"format-version":3,"table-uuid":"31e9f0ae-51a1-47fc-8e4f-6b14f8309c85","location":"/t","last-updated-ms":2,
"last-sequence-number":2,"next-row-id":5,"last-column-id":1,"last-partition-id":999,"current-snapshot-id":2,
"current-schema-id":0,"schemas":[{"schema-id":0,"type":"struct","fields":[{"id":1,"name":"a","type":"int","required":false}]}],
"default-spec-id":0,"partition-specs":[{"spec-id":0,"fields":[]}],"default-sort-order-id":0,"sort-orders":[{"order-id":0,"fields":[]}],
"snapshots":[{"snapshot-id":1,"sequence-number":1,"timestamp-ms":1,"manifest-list":"/t/1"},
{"snapshot-id":2,"parent-snapshot-id":1,"sequence-number":2,"timestamp-ms":2,"manifest-list":"/t/2"}],
"refs":{"main":{"snapshot-id":2,"type":"branch"},"old":{"snapshot-id":1,"type":"tag"}},
"snapshot-log":[{"snapshot-id":1,"timestamp-ms":1},{"snapshot-id":2,"timestamp-ms":2}],
"encryption-keys":[{"key-id":"k","encrypted-key-metadata":"AA==","encrypted-by-id":"m"}]}`

// A request is refused as the protocol says, or gives a sound metadata file. It means the same when it is sent on to a catalog.
func FuzzApply(f *testing.F) {
	for _, updates := range []string{
		`{"action":"add-snapshot","snapshot":{"snapshot-id":3,"parent-snapshot-id":2,"sequence-number":3,"timestamp-ms":3,"manifest-list":"/t/3",
			"first-row-id":5,"added-rows":1,"summary":{"operation":"append"}}},{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":3}`,
		`{"action":"remove-snapshots","snapshot-ids":[1]},{"action":"remove-snapshot-ref","ref-name":"main"}`,
		`{"action":"set-snapshot-ref","ref-name":"b","type":"branch","snapshot-id":1,"min-snapshots-to-keep":2},{"action":"remove-snapshots","snapshot-ids":[2]}`,
		`{"action":"add-schema","schema":{"fields":[{"id":2,"name":"b","type":"date"}]}},{"action":"set-current-schema","schema-id":-1},{"action":"remove-schemas","schema-ids":[0]}`,
		`{"action":"add-spec","spec":{"fields":[{"name":"p","transform":"bucket[2]","source-id":1}]}},{"action":"set-default-spec","spec-id":-1},{"action":"remove-partition-specs","spec-ids":[0]}`,
		`{"action":"add-sort-order","sort-order":{"fields":[{"transform":"identity","source-id":1,"direction":"asc","null-order":"nulls-last"}]}},{"action":"set-default-sort-order","sort-order-id":1}`,
		`{"action":"set-properties","updates":{"a":"1"}},{"action":"remove-properties","removals":["a"]},{"action":"set-location","location":"/u"},{"action":"upgrade-format-version","format-version":3}`,
		`{"action":"set-partition-statistics","partition-statistics":{"snapshot-id":1,"statistics-path":"/t/s","file-size-in-bytes":1}},{"action":"remove-statistics","snapshot-id":1}`,
		`{"action":"remove-encryption-key","key-id":"k"},{"action":"add-encryption-key","encryption-key":{"key-id":"k","encrypted-key-metadata":"AQ=="}}`,
	} {
		f.Add(`{"updates":[` + updates + `]}`)
	}
	f.Add(`{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":2},{"type":"assert-current-schema-id","current-schema-id":0},{"type":"assert-create"}]}`)
	base, err := tablemeta.Parse([]byte(twoSnapshots))
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, body string) {
		var tx, sentOn Transaction
		if err := tx.UnmarshalJSON([]byte(body)); err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		data, err := tx.Apply(base, "/t/v1.metadata.json", 10)
		if errors.Is(err, ErrUnmet) || errors.Is(err, ErrInvalid) {
			return
		}
		require.NoError(t, err)
		next, err := tablemeta.Parse(data)
		require.NoError(t, err)
		require.Empty(t, next.Inconsistencies())
		_, err = CountersOf(next)
		require.NoError(t, err)

		encoded, err := json.Marshal(&tx)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(encoded, &sentOn))
		again, err := sentOn.Apply(base, "/t/v1.metadata.json", 10)
		require.NoError(t, err)
		require.JSONEq(t, string(data), string(again))
	})
}
