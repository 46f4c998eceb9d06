package catalog

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
)

func parse(t *testing.T, text string) *tablemeta.Metadata {
	t.Helper()
	m, err := tablemeta.Parse([]byte(text))
	require.NoError(t, err)
	return m
}

func committed(t *testing.T) (tb *testlake.Table, text string) {
	t.Helper()
	tb = testlake.Load(t, "parquet_basic")
	return tb, string(testlake.ReadFile(t, tb.Stored(tb.Expected.CurrentMetadata)))
}

func TestEditsAreCaught(t *testing.T) {
	_, text := committed(t)
	sum := sha256.Sum256([]byte(text))
	replace := func(old, with string) string {
		require.Contains(t, text, old)
		return strings.Replace(text, old, with, 1)
	}
	for _, e := range []entry{{metadata: []byte(text)}, {parameters: map[string]string{"metadata_hash": base64.StdEncoding.EncodeToString(sum[:])}}} {
		for _, same := range []string{text, "\n" + text, replace("{", `{"unknown":1, `)} {
			vouched, mismatch := e.check(parse(t, same))
			assert.NoError(t, mismatch)
			assert.True(t, vouched)
		}
		for name, edited := range map[string]string{
			"master key":    replace(`"encryption.key-id":"`, `"encryption.key-id":"x`),
			"no master key": replace(`"encryption.key-id":`, `"x":`),
			"a KEK's key":   replace(`"encrypted-by-id":"`, `"encrypted-by-id":"x`),
			"column":        replace(`"name":"`, `"name":"x`),
			"manifest list": replace(`"manifest-list":"`, `"manifest-list":"x`),
			"property":      replace(`"properties":{`, `"properties":{"write.data.path":"x",`),
			"tag":           replace(`"refs":{`, `"refs":{"x":{"snapshot-id":1,"type":"tag"},`),
			// Java would read these three as it reads the original, and icefs would not.
			"other case": strings.TrimSuffix(text, "}") + `,"Current-Snapshot-ID":1}`,
			"repeated":   replace("{", `{"refs":{"x":{"snapshot-id":1,"type":"tag"}},`),
			"inline key": replace(`"manifest-list":`, `"key-metadata":"AQ==","manifest-list":`),
		} {
			vouched, mismatch := e.check(parse(t, edited))
			assert.Error(t, mismatch, name)
			assert.False(t, vouched, name)
		}
	}
}

func TestAServersOwnSpellingIsNoMismatch(t *testing.T) {
	tb, text := committed(t)
	for name, edit := range map[string]func(map[string]any){
		"order":    func(d map[string]any) { slices.Reverse(d["snapshots"].([]any)) },
		"property": func(d map[string]any) { d["properties"].(map[string]any)["server.commit"] = "1" },
		"terse":    func(d map[string]any) { d["statistics"], d["metadata-log"], d["snapshot-log"] = nil, nil, nil },
		"no keys": func(d map[string]any) {
			delete(d, "encryption-keys")
			for _, snapshot := range d["snapshots"].([]any) {
				delete(snapshot.(map[string]any), "key-id")
			}
		},
	} {
		document := tb.ReadMetadata(t)
		edit(document)
		answer, err := json.Marshal(document)
		require.NoError(t, err)
		vouched, mismatch := entry{metadata: answer}.check(parse(t, text))
		assert.NoError(t, mismatch, name)
		assert.True(t, vouched, name)
	}
}

func TestAKeyIDWithoutAHash(t *testing.T) {
	_, text := committed(t)
	parameters := map[string]string{"encryption.key-id": testlake.MasterKeyID}
	vouched, mismatch := entryOf(parameters).check(parse(t, text))
	assert.NoError(t, mismatch)
	assert.True(t, vouched)
	_, mismatch = entryOf(parameters).check(parse(t, strings.Replace(text, `"encrypted-by-id":"`+testlake.MasterKeyID, `"encrypted-by-id":"theirs`, 1)))
	assert.ErrorContains(t, mismatch, "theirs")
	for name, value := range map[string]string{"encryption.key-id": "other", "encryption.data-key-length": "32"} {
		changed := maps.Clone(parameters)
		changed[name] = value
		_, mismatch := entryOf(changed).check(parse(t, text))
		assert.ErrorContains(t, mismatch, name)
	}
	vouched, mismatch = entryOf(nil).check(parse(t, text))
	assert.NoError(t, mismatch)
	assert.False(t, vouched)
}

func TestATablesOwnToken(t *testing.T) {
	fake := catalogtest.REST(t, first)
	fake.Properties["token"] = "for-the-catalog"
	acceptToken(fake, "for-the-catalog", 0)
	fake.With(func(s *catalogtest.State) {
		s.Extra = func(int) map[string]any { return map[string]any{"config": map[string]string{"token": "for-the-table"}} }
	})
	table := openFake(t, fake)
	assertLocation(t, first, table)
	assertLocation(t, first, table) // the table's token is refused, so the catalog's gets a new one

	acceptToken(fake, "for-the-table", 0)
	_, err := table.Commit(t.Context(), Change{})
	assert.NoError(t, err)
}

func TestRetryAfter(t *testing.T) {
	for _, later := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), "1"} {
		fake := catalogtest.REST(t, first)
		var requests atomic.Int32
		intercept(fake, func(w http.ResponseWriter, _ *http.Request) bool {
			refuses := requests.Add(1) == 1
			if refuses {
				w.Header().Set("Retry-After", later)
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return refuses
		})
		if start := time.Now(); later == "1" {
			assertLocation(t, first, openFake(t, fake))
			assert.GreaterOrEqual(t, time.Since(start), time.Second)
		} else {
			_ = assertFails(t, openFake(t, fake), "asks for a pause")
			assert.EqualValues(t, 1, requests.Load())
		}
	}
}

func TestGlueKnowsS3Tables(t *testing.T) {
	fake := catalogtest.Glue(t, second)
	intercept(fake, func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = w.Write([]byte(`{"Table":{"Name":"t","TableType":"customer","Parameters":{"metadata_location":"` + first + `"}}}`))
		return true
	})
	assertLocation(t, first, openFake(t, fake))
}
