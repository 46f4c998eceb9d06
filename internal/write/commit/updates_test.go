package commit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/table/javaform"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

const (
	idColumn      = `{"id":1,"name":"id","required":true,"type":"long"}`
	oneColumn     = `{"type":"struct","fields":[` + idColumn + `]}`
	twoColumns    = `{"type":"struct","schema-id":7,"fields":[` + idColumn + `,{"id":2,"name":"tags","required":false,"type":{"type":"list","element-id":3,"element":"string","element-required":false}}]}`
	unpartitioned = `{"spec-id":0,"fields":[]}`
)

var begun = time.Now().UnixMilli()

func newTable(properties map[string]string) *update.Transaction {
	return update.NewTable(json.RawMessage(oneColumn), json.RawMessage(unpartitioned), properties)
}

// addSnapshot adds ten rows, in a snapshot whose id is its sequence number.
func addSnapshot(id, parent int) string {
	return fmt.Sprintf(`{"action":"add-snapshot","snapshot":{"sequence-number":%[1]d,"snapshot-id":%[1]d,"parent-snapshot-id":%d,"timestamp-ms":%d,
		"summary":{"operation":"append"},"manifest-list":"/list-%[1]d.avro","schema-id":0,"first-row-id":%[4]d,"added-rows":10,"key-id":"k%[1]d"}}`,
		id, parent, begun+int64(id), (id-1)*10)
}

func setMain(id int) string {
	return fmt.Sprintf(`{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":%d}`, id)
}

func addKey(id, content string) string {
	return fmt.Sprintf(`{"action":"add-encryption-key","encryption-key":{"key-id":%q,"encrypted-key-metadata":%q,"encrypted-by-id":"m"}}`, id, content)
}

func setStatistics(id int, path string) string {
	file := fmt.Sprintf(`"snapshot-id":%d,"statistics-path":%q,"file-size-in-bytes":9`, id, path)
	return `{"action":"set-statistics","statistics":{` + file + `,"file-footer-size-in-bytes":4,"blob-metadata":[]}},
		{"action":"set-partition-statistics","partition-statistics":{` + file + `}}`
}

// steps follow each other on a new table. want has some members of the result, without their times.
var steps = []struct {
	requirements, updates, want string
	failure                     error
}{
	{
		requirements: `{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":null},{"type":"assert-current-schema-id","current-schema-id":0}`,
		updates:      addKey("k1", "AAAA") + "," + addSnapshot(1, 99) + "," + setMain(1) + "," + addSnapshot(2, 1) + "," + setMain(2),
		want:         `{"current-snapshot-id":2,"last-sequence-number":2,"next-row-id":20,"snapshot-log":[{"snapshot-id":2}]}`,
	},
	{
		updates: addSnapshot(3, 2) + "," + setMain(3) + "," + addSnapshot(4, 2) + "," + setStatistics(3, "/a") + "," + setStatistics(4, "/b") + `,
			{"action":"set-snapshot-ref","ref-name":"side","type":"branch","snapshot-id":4,"min-snapshots-to-keep":2,"max-snapshot-age-ms":5},
			{"action":"set-snapshot-ref","ref-name":"v1","type":"tag","snapshot-id":3,"max-ref-age-ms":6}`,
		want: `{"current-snapshot-id":3,"snapshot-log":[{"snapshot-id":2},{"snapshot-id":3}]}`,
	},
	{updates: addSnapshot(5, 3) + "," + setMain(5) + "," + setStatistics(4, "/c"), want: `{"partition-statistics":[{"snapshot-id":3,"statistics-path":"/a","file-size-in-bytes":9},{"snapshot-id":4,"statistics-path":"/c","file-size-in-bytes":9}]}`},
	{
		updates: `{"action":"remove-snapshots","snapshot-ids":[3,77]}`,
		want: `{"snapshot-log":[{"snapshot-id":5}],"partition-statistics":[{"snapshot-id":4,"statistics-path":"/c","file-size-in-bytes":9}],
			"refs":{"main":{"snapshot-id":5,"type":"branch"},"side":{"snapshot-id":4,"type":"branch","min-snapshots-to-keep":2,"max-snapshot-age-ms":5}}}`,
	},
	{updates: setMain(2), want: `{"snapshot-log":[{"snapshot-id":5},{"snapshot-id":2}]}`},
	{updates: setMain(2) + `,{"action":"set-properties","updates":{"a":"<1>","b":"2"}}`, want: `{"snapshot-log":[{"snapshot-id":5},{"snapshot-id":2}]}`},
	{updates: `{"action":"remove-properties","removals":["b","c"]},{"action":"remove-statistics","snapshot-id":4},{"action":"remove-partition-statistics","snapshot-id":4}`, want: `{"properties":{"a":"<1>"},"statistics":[]}`},
	{updates: addKey("k1", "BBBB") + "," + addKey("k2", "CCCC") + `,{"action":"remove-encryption-key","key-id":"k2"}`, want: `{"encryption-keys":[{"key-id":"k1","encrypted-key-metadata":"AAAA","encrypted-by-id":"m"}]}`},
	{updates: `{"action":"remove-encryption-key","key-id":"k1"},` + addKey("k1", "BBBB"), want: `{"encryption-keys":[{"key-id":"k1","encrypted-key-metadata":"BBBB","encrypted-by-id":"m"}]}`},
	{
		requirements: `{"type":"assert-last-assigned-field-id","last-assigned-field-id":1},{"type":"assert-last-assigned-partition-id","last-assigned-partition-id":999},
			{"type":"assert-default-spec-id","default-spec-id":0},{"type":"assert-default-sort-order-id","default-sort-order-id":0}`,
		updates: `{"action":"add-schema","schema":` + twoColumns + `},{"action":"set-current-schema","schema-id":-1},
			{"action":"add-spec","spec":{"spec-id":9,"fields":[{"name":"b","transform":"bucket[4]","source-id":1,"field-id":1000}]}},{"action":"set-default-spec","spec-id":-1},
			{"action":"add-sort-order","sort-order":{"order-id":9,"fields":[{"transform":"identity","source-id":1,"direction":"asc","null-order":"nulls-first"}]}},
			{"action":"set-default-sort-order","sort-order-id":-1}`,
		want: `{"current-schema-id":1,"last-column-id":3,"default-spec-id":1,"last-partition-id":1000,"default-sort-order-id":1}`,
	},
	{updates: `{"action":"add-schema","schema":` + oneColumn + `},{"action":"set-current-schema","schema-id":0}`, want: `{"current-schema-id":0,"last-column-id":3}`},
	{updates: `{"action":"remove-schemas","schema-ids":[1]},{"action":"remove-partition-specs","spec-ids":[0]},{"action":"remove-snapshot-ref","ref-name":"side"}`, want: `{"refs":{"main":{"snapshot-id":2,"type":"branch"}}}`},
	{requirements: `{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":5}`, updates: setMain(1), failure: update.ErrUnmet},
	{requirements: `{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":null}`, updates: setMain(1), failure: update.ErrUnmet},
	{requirements: `{"type":"assert-table-uuid","uuid":"9c12d441-03fe-4693-9a96-a0705ddf69c1"}`, updates: setMain(1), failure: update.ErrUnmet},
	{requirements: `{"type":"assert-default-spec-id","default-spec-id":0}`, updates: setMain(1), failure: update.ErrUnmet},
	{updates: addSnapshot(3, 2), failure: update.ErrUnmet}, // its sequence number is taken
	{updates: setMain(3), failure: update.ErrInvalid},
	{updates: `{"action":"set-snapshot-ref","ref-name":"main","type":"tag","snapshot-id":1}`, failure: update.ErrInvalid},
	{updates: `{"action":"remove-schemas","schema-ids":[0]}`, failure: update.ErrInvalid},
	{updates: `{"action":"upgrade-format-version","format-version":2}`, failure: update.ErrInvalid},
	{updates: `{"action":"add-schema","schema":{"type":"struct","fields":[{"id":4,"name":"x","required":false,"type":"int"}]}},{"action":"set-current-schema","schema-id":-1}`, failure: update.ErrInvalid},
	{updates: `{"action":"remove-snapshot-ref","ref-name":"main"}`, want: `{"current-snapshot-id":null,"refs":{}}`},
}

func decode(t *testing.T, requirements, updates string) *update.Transaction {
	t.Helper()
	tx := new(update.Transaction)
	require.NoError(t, json.Unmarshal([]byte(`{"requirements":[`+requirements+`],"updates":[`+updates+`]}`), tx))
	return tx
}

func parse(t *testing.T, data []byte) *tablemeta.Metadata {
	t.Helper()
	meta, err := tablemeta.Parse(data)
	require.NoError(t, err)
	return meta
}

// withoutTimes returns metadata in Java's form, without what depends on when and where it was written.
func withoutTimes(t *testing.T, meta *tablemeta.Metadata) (members map[string]any) {
	t.Helper()
	form, sure, err := javaform.Of(meta)
	require.NoError(t, err)
	require.True(t, sure)
	require.NoError(t, json.Unmarshal(form, &members))
	for _, entry := range members["snapshot-log"].([]any) {
		delete(entry.(map[string]any), "timestamp-ms")
	}
	delete(members, "last-updated-ms")
	members["metadata-log"] = len(meta.MetadataLog)
	return members
}

func emptyTable(t *testing.T) *tablemeta.Metadata {
	t.Helper()
	tx := newTable(nil)
	tx.Add(update.SetLocation{Location: "/t"})
	data, err := tx.Apply(nil, "", begun)
	require.NoError(t, err)
	return parse(t, data)
}

func TestUpdates(t *testing.T) {
	meta := emptyTable(t)
	for _, step := range steps {
		tx := decode(t, step.requirements, step.updates)
		encoded, err := json.Marshal(tx)
		require.NoError(t, err)
		require.JSONEq(t, `{"requirements":[`+step.requirements+`],"updates":[`+step.updates+`]}`, string(encoded))

		data, err := tx.Apply(meta, "/previous", meta.LastUpdatedMS+1)
		if step.failure != nil {
			require.ErrorIs(t, err, step.failure, step.updates)
			assert.Equal(t, step.failure == update.ErrUnmet, errors.Is(err, catalog.ErrConflict))
			continue
		}
		require.NoError(t, err, step.updates)
		meta = parse(t, data)
		var want map[string]any
		require.NoError(t, json.Unmarshal([]byte(step.want), &want))
		got := withoutTimes(t, meta)
		for member, value := range want {
			assert.Equal(t, value, got[member], "%s after %s", member, step.updates)
		}
	}
	assert.Equal(t, "k2", meta.ByID(2).Key.KeyID)
}

func TestMalformedRequests(t *testing.T) {
	for request, message := range map[string]string{
		`{"updates":[{"action":"add-view-version"}]}`:                    "knows no action",
		`{"updates":[{"action":"set-current-schema"}]}`:                  "lacks schema-id",
		`{"updates":[{"action":"remove-snapshots","snapshot-ids":"1"}]}`: "remove-snapshots",
		`{"updates":[null]}`:                              "not a JSON object",
		`{"requirements":[{"type":"assert-table-uuid"}]}`: "lacks uuid",
	} {
		err := json.Unmarshal([]byte(request), new(update.Transaction))
		assert.ErrorIs(t, err, update.ErrInvalid, request)
		assert.ErrorContains(t, err, message)
	}
}

func TestOurOwnUpdates(t *testing.T) {
	data, err := decode(t, "", addSnapshot(1, 99)).Apply(emptyTable(t), "/first", begun)
	require.NoError(t, err)
	for keep, want := range [][]string{nil, {"/second"}, {"/first", "/second"}} {
		tx := &update.Transaction{Updates: []update.Update{update.CutMetadataLog{Keep: keep}, update.SetSnapshotKey{SnapshotID: 1, KeyID: "found"}}}
		next, err := tx.Apply(parse(t, data), "/second", begun)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, parse(t, next).MetadataLog)
		assert.Equal(t, "found", parse(t, next).ByID(1).Key.KeyID)
		_, err = json.Marshal(tx)
		assert.ErrorContains(t, err, "a REST catalog has no way to drop entries from metadata-log")
	}
}

func TestIcebergsServletAppliesUpdatesAlike(t *testing.T) {
	t.Parallel()
	server, s := catalogtest.RealREST(t), newSite(t)
	inFolder, err := commit.Create(t.Context(), s.options, newTable(nil))
	require.NoError(t, err)
	server.Register(t, "ready", inFolder.Recorded)
	rest, err := catalog.New("rest", map[string]string{"uri": server.URI})
	require.NoError(t, err)
	named := func(name string) *catalog.Table {
		found, err := rest.Table("db." + name)
		require.NoError(t, err)
		return found
	}
	_, err = commit.Register(t.Context(), s.open(), named("registered"))
	require.NoError(t, err)
	_, err = commit.Register(t.Context(), s.open(), named("ready"))
	require.ErrorIs(t, err, catalog.ErrConflict)

	s.options.Catalog = named("made")
	created, err := commit.Create(t.Context(), s.options, newTable(nil))
	require.NoError(t, err)
	ours := parse(t, testlake.ReadFile(t, created.Metadata))
	want := withoutTimes(t, emptyTable(t))
	want["table-uuid"], want["location"] = ours.UUID, ours.Location
	require.Equal(t, want, withoutTimes(t, ours))
	for _, step := range steps {
		tx := decode(t, step.requirements, step.updates)
		var change catalog.Change
		change.Requirements, change.Updates, err = tx.Encode()
		require.NoError(t, err)
		location, refusal := s.options.Catalog.Commit(t.Context(), change)
		if step.failure != nil {
			require.Error(t, refusal, step.updates)
			assert.Equal(t, step.failure == update.ErrUnmet, errors.Is(refusal, catalog.ErrConflict), "%s: %v", step.updates, refusal)
			continue
		}
		require.NoError(t, refusal, step.updates)
		data, err := tx.Apply(ours, "/previous", ours.LastUpdatedMS+1)
		require.NoError(t, err)
		ours = parse(t, data)
		require.Equal(t, withoutTimes(t, parse(t, testlake.ReadFile(t, location))), withoutTimes(t, ours), step.updates)
	}
	path := filepath.Join(t.TempDir(), "00001-ours.metadata.json")
	require.NoError(t, os.WriteFile(path, ours.Raw, 0o600))
	server.Register(t, "ours", path) // Java loads it

	s.options.Catalog = named("encrypted")
	_, err = commit.Create(t.Context(), s.options, newTable(encrypted))
	require.NoError(t, err)
	s.checkSeveralSnapshots()
}
