package tablemeta

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/keymeta"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func v3(fields string) string { return `{"format-version":3,"location":"/t",` + fields + `}` }

func mustParse(t *testing.T, text string) *Metadata {
	t.Helper()
	m, err := Parse([]byte(text))
	require.NoError(t, err)
	return m
}

func TestJavaMetadata(t *testing.T) {
	s, err := store.OpenLocal("testdata")
	require.NoError(t, err)
	defer func() { _ = s.Close() }()
	m, err := Load(t.Context(), s, "history.gz.metadata.json")
	require.NoError(t, err)
	assert.Equal(t, 3, m.FormatVersion)
	assert.Equal(t, "s3://lake/warehouse/history", m.Location)
	assert.Equal(t, "test-master-key", m.MasterKeyID())
	assert.Len(t, m.UUID, 36)
	assert.Len(t, m.Snapshots, 8)
	assert.Len(t, m.MetadataLog, 15)
	assert.True(t, json.Valid(m.Raw))
	current := m.Current()
	assert.Same(t, &m.Snapshots[7], current)
	assert.Equal(t, m.Snapshots[6].ID, *current.ParentID)
	assert.EqualValues(t, 12, current.SequenceNumber)
	assert.Equal(t, "append", current.Summary["operation"])
	assert.Contains(t, current.ManifestList, fmt.Sprint("snap-", current.ID), "the id lost digits")
	chain := keymeta.NewRing(m.Keys, nil).Chain(current.Key)
	require.Len(t, chain, 2)
	assert.NotEmpty(t, chain[0].Properties["KEY_TIMESTAMP"])

	m, err = Load(t.Context(), s, "deletes.metadata.json")
	require.NoError(t, err)
	require.Len(t, m.Statistics, 2)
	for _, statistics := range m.Statistics {
		assert.Contains(t, statistics.Path, m.Location)
		assert.Positive(t, statistics.Size)
		assert.True(t, statistics.Key.IsZero())
	}
}

func TestVersionsOneAndFour(t *testing.T) {
	m := mustParse(t, "\uFEFF"+`{"format-version":1,"location":"/t","schema":{"schema-id":4},"current-snapshot-id":7,
		"properties":{"n":1.50,"b":true,"s":"\u00e9","none":null},
		"snapshots":[{"snapshot-id":7,"manifests":["/t/m.avro"],"summary":{"added":3}}]}`)
	assert.Equal(t, map[string]string{"n": "1.50", "b": "true", "s": "é"}, m.Properties)
	assert.Equal(t, []Snapshot{{ID: 7, Manifests: []string{"/t/m.avro"}, Summary: map[string]string{"added": "3"}}}, m.Snapshots)
	assert.Equal(t, map[string]Ref{"main": {7, "branch"}}, m.Refs)
	assert.Equal(t, []json.RawMessage{[]byte(`{"schema-id":4}`)}, m.Schemas)
	assert.Equal(t, 4, m.CurrentSchemaID)
	assert.False(t, m.Encrypted())

	m = mustParse(t, `{"format-version":4,"current-snapshot-id":null,"schemas":[{},{}],"current-schema-id":1}`)
	assert.EqualValues(t, -1, m.CurrentSnapshotID)
	assert.Nil(t, m.Current())
	assert.Empty(t, m.Refs)
	assert.Equal(t, 1, m.CurrentSchemaID)
}

func TestEveryFormOfKey(t *testing.T) {
	for field, want := range map[string]keymeta.Ref{
		`"key-id":"k"`:          {KeyID: "k"},
		`"key-metadata":"AQ=="`: {Raw: "AQ=="},
		`"encryption-key":{"encrypted-key-metadata":"AA==","encrypted-by-id":"kek","properties":{"n":1}}`: {
			Inline: &keymeta.Entry{EncryptedKeyMetadata: "AA==", EncryptedByID: "kek", Properties: map[string]string{"n": "1"}},
		},
	} {
		m := mustParse(t, v3(fmt.Sprintf(`"snapshots":[%s],"statistics":[%[1]s],"partition-statistics":[%[1]s]`, `{"snapshot-id":1,`+field+`}`)))
		assert.Equal(t, []keymeta.Ref{want, want, want}, []keymeta.Ref{m.Snapshots[0].Key, m.Statistics[0].Key, m.Statistics[1].Key})
		assert.True(t, m.Encrypted())
	}
	assert.True(t, mustParse(t, v3(`"encryption-keys":[{"key-id":"k"}]`)).Encrypted())
	assert.True(t, mustParse(t, v3(`"properties":{"encryption.key-id":"k"}`)).Encrypted())
}

func TestSnapshotByID(t *testing.T) {
	m := mustParse(t, v3(`"snapshots":[{"snapshot-id":9223372036854775807},{"snapshot-id":2}],
		"refs":{"main":{"snapshot-id":2},"2026":{"snapshot-id":9223372036854775807},"lost":{"snapshot-id":3}}`))
	assert.Same(t, &m.Snapshots[0], m.ByID(9223372036854775807))
	assert.Same(t, &m.Snapshots[1], m.Current())
	assert.Nil(t, m.ByID(3))
}

func TestBadMetadata(t *testing.T) {
	for text, says := range map[string]string{
		``:                                      "not valid JSON",
		`{"format-version":3,`:                  "not valid JSON, at byte 20",
		`[]`:                                    "not a JSON object",
		`null`:                                  "no format-version",
		`{"format-version":0,"location":"/"}`:   "format-version is 0",
		`{"format-version":3}`:                  "no location",
		v3(`"snapshots":[null]`):                "snapshots[0] has no snapshot-id",
		v3(`"snapshots":[{"snapshot-id":"1"}]`): "snapshot-id cannot be a JSON string",
		v3(`"properties":[]`):                   "properties cannot be a JSON array",
		gzipped(v3(`"a":1`))[:30]:               "cannot decompress",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, says)
		assert.Equal(t, fault.Corrupt, fault.Of(err))
	}
	for text, says := range map[string]string{
		strings.Repeat("[", 100_000):          "nests over 1000 deep",
		`{"format-version":5,"snapshots":{}}`: "format-version 5 is not supported",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, says)
		assert.Equal(t, fault.Unsupported, fault.Of(err))
	}
	text := v3(`"a":1`)
	_, err := parse([]byte(gzipped(text)), int64(len(text)))
	assert.NoError(t, err)
	_, err = parse([]byte(gzipped(text)), int64(len(text)-1))
	assert.ErrorIs(t, err, store.ErrTooLarge)
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"deletes.metadata.json", "history.gz.metadata.json"} {
		data, err := os.ReadFile("testdata/" + name)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Add([]byte(v3(`"schema":{},"properties":{"a":1},"snapshots":[{"snapshot-id":1,"encryption-key":{}}]`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parse(data, 1<<20)
		if err != nil {
			return
		}
		for _, snapshot := range m.Snapshots {
			require.NotNil(t, m.ByID(snapshot.ID))
		}
		object, err := ParseObject(m.Raw)
		require.NoError(t, err)
		text, err := object.MarshalJSON()
		require.NoError(t, err)
		require.True(t, json.Valid(text))
	})
}

func BenchmarkParse40MBOfKeys(b *testing.B) {
	entry := fmt.Sprintf(`{"key-id":"%024d","encrypted-key-metadata":"%092d","encrypted-by-id":"%024[1]d"}`, 0, 0)
	data := []byte(v3(`"encryption-keys":[` + strings.Repeat(entry+",", 40e6/len(entry)) + entry + `]`))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := Parse(data); err != nil {
			b.Fatal(err)
		}
	}
}

func inZstd(t *testing.T, text string) string {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	return string(encoder.EncodeAll([]byte(text), nil))
}

func TestZstdIsBounded(t *testing.T) {
	text := v3(`"table-uuid":"t"`) + strings.Repeat(" ", 1<<20)
	m, err := parse([]byte(inZstd(t, text)), int64(len(text)))
	require.NoError(t, err)
	assert.Equal(t, text, string(m.Raw))
	_, err = parse([]byte(inZstd(t, text)), int64(len(text)-1))
	assert.ErrorIs(t, err, store.ErrTooLarge)
	_, err = Parse([]byte(inZstd(t, text)[:20]))
	assert.ErrorContains(t, err, "cannot decompress")
}

func TestNames(t *testing.T) {
	for name, want := range map[string][]any{ // metadata, version, catalog style, versioned
		"v12.mj":            {true, 12, false, true},
		"v0.gz.mj":          {true, 0, false, true},
		"00012-ab-cd.mj.gz": {true, 12, true, true},
		"v+1.mj":            {true, 0, false, false},
		"-1-a.mj":           {true, 0, false, false},
		"version-hint.text": {true, 0, false, false},
		".v1.mj.crc":        {false, 0, false, false},

		"12345678-9aac-4e83-ac23-4e0e29e7f90b.mj": {true, 0, false, false},
	} {
		version, catalogStyle, ok := VersionOf(strings.ReplaceAll(name, ".mj", ".metadata.json"))
		assert.Equal(t, want, []any{IsMetadataName(strings.ReplaceAll(name, ".mj", ".metadata.json")), version, catalogStyle, ok}, name)
	}
}
