package main

// These tests rebuild the states that Iceberg's bug reports describe, and check
// what verify says of each and what can still be read.

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/ags1"
	"icefs/internal/format/avrofile"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
	"icefs/kms"
)

// A stateBuilder changes files in a copy of a table, and then every file above them.
type stateBuilder struct {
	t  *testing.T
	tb *testlake.Table
	// original gives the keys, which it has read before any change.
	original *table.Table
	// plain holds each file's present plaintext, by location.
	plain map[string][]byte
}

func newStateBuilder(t *testing.T, name string) *stateBuilder {
	t.Helper()
	b := &stateBuilder{t: t, tb: testlake.Copy(t, name), plain: map[string][]byte{}}
	keys, err := kms.OpenKeyFile(b.tb.KeyFile)
	require.NoError(t, err)
	var dialer store.Dialer
	b.original, err = table.Open(t.Context(), table.Options{Name: b.tb.Folder, KMS: keys, Dialer: &dialer})
	require.NoError(t, err)
	t.Cleanup(func() { b.original.Close(); _ = dialer.Close() })
	for _, file := range b.tb.Files {
		f, err := b.original.Files().OpenPath(t.Context(), b.tb.Path(file.Location))
		require.NoError(t, err)
		b.plain[file.Location], err = io.ReadAll(f.Stream())
		require.NoError(t, err)
		require.NoError(t, f.Close())
	}
	return b
}

// encrypt stores a file's plaintext under a fresh key, which nothing records yet.
func (b *stateBuilder) encrypt(location string) *keymeta.Metadata {
	key, err := keymeta.Generate(16)
	require.NoError(b.t, err)
	var stored bytes.Buffer
	writer, err := ags1.NewWriter(&stored, key.Key, key.AADPrefix)
	require.NoError(b.t, err)
	require.NoError(b.t, errorOf(writer.Write(b.plain[location])))
	require.NoError(b.t, writer.Close())
	writeTestFile(b.t, b.tb.Stored(location), stored.Bytes())
	key.FileLength = int64(stored.Len())
	return &key
}

// decrypt stores a file as its plaintext, with no key.
func (b *stateBuilder) decrypt(location string) {
	writeTestFile(b.t, b.tb.Stored(location), b.plain[location])
	b.record(location, nil, int64(len(b.plain[location])))
}

// record makes whatever names a file give it this key, or none, and this size.
func (b *stateBuilder) record(location string, key *keymeta.Metadata, size int64) {
	for _, s := range b.original.History().Snapshots() {
		if s.ManifestList == location {
			b.recordListKey(s, key)
		}
	}
	for _, parent := range b.tb.Files {
		if !strings.HasPrefix(parent.Kind, "manifest") {
			continue
		}
		if changed, found := b.splice(b.plain[parent.Location], location, key, size); found {
			b.plain[parent.Location] = changed
			parentKey := b.encrypt(parent.Location)
			b.record(parent.Location, parentKey, parentKey.FileLength)
		}
	}
}

func (b *stateBuilder) recordListKey(s table.Snapshot, key *keymeta.Metadata) {
	document := b.tb.ReadMetadata(b.t)
	snapshot := snapshotEntry(document, s.ID)
	delete(snapshot, "key-id")
	if key != nil {
		entry, err := b.original.Keys().Ring().Seal(b.t.Context(), b.original.Keys().Ring().Chain(s.Key)[0], *key)
		require.NoError(b.t, err)
		snapshot["key-id"], document["encryption-keys"] = entry.KeyID, append(document["encryption-keys"].([]any), entry)
	}
	b.tb.WriteMetadata(b.t, document)
}

// splice changes the entries of a list or manifest that name a location.
func (b *stateBuilder) splice(container []byte, location string, key *keymeta.Metadata, size int64) (changed []byte, found bool) {
	reader, err := avrofile.NewReader(bytes.NewReader(container))
	require.NoError(b.t, err)
	var out bytes.Buffer
	writer, err := avrofile.NewWriter(&out, reader.Header, avrofile.Deflate)
	require.NoError(b.t, err)
	encodedKey := avrofile.AppendLong(nil, 0) // the union's null
	if key != nil {
		encodedKey = avrofile.AppendBytes(avrofile.AppendLong(nil, 1), key.Marshal())
	}
	var copyRecord func(*avrofile.Decoder, *avrofile.Type) []byte
	copyRecord = func(d *avrofile.Decoder, record *avrofile.Type) (encoded []byte) {
		matches := false
		for _, field := range record.Fields {
			if field.Name == "data_file" {
				encoded = append(encoded, copyRecord(d, field.Type)...)
				continue
			}
			value := d.Raw(field.Type)
			switch name := field.Name; {
			case name == "file_path" || name == "manifest_path":
				matches = bytes.Equal(value, avrofile.AppendBytes(nil, location))
			case matches && (name == "file_size_in_bytes" || name == "manifest_length"):
				value = avrofile.AppendLong(nil, size)
			case matches && name == "key_metadata":
				value, found = encodedKey, true
			}
			encoded = append(encoded, value...)
		}
		return encoded
	}
	require.NoError(b.t, reader.Each(func(d *avrofile.Decoder) error { return writer.Append(copyRecord(d, reader.Schema)) }))
	require.NoError(b.t, writer.Flush())
	return out.Bytes(), found
}

func snapshotEntry(document map[string]any, id int64) map[string]any {
	for _, entry := range document["snapshots"].([]any) {
		if snapshot := entry.(map[string]any); fmt.Sprint(snapshot["snapshot-id"]) == fmt.Sprint(id) {
			return snapshot
		}
	}
	return nil
}

// dropListKey removes a snapshot's entry from encryption-keys, and returns its id.
func dropListKey(t *testing.T, tb *testlake.Table, snapshotID int64) string {
	document := tb.ReadMetadata(t)
	id := snapshotEntry(document, snapshotID)["key-id"].(string)
	document["encryption-keys"] = slices.DeleteFunc(document["encryption-keys"].([]any), func(entry any) bool { return entry.(map[string]any)["key-id"] == id })
	tb.WriteMetadata(t, document)
	return id
}

// addedByCurrent returns a file of one kind that only the current snapshot has.
func addedByCurrent(t *testing.T, tb *testlake.Table, kind string) testlake.File {
	t.Helper()
	files, previous := tb.Live(kind), tb.Snapshots[len(tb.Snapshots)-2]
	at := slices.IndexFunc(files, func(f testlake.File) bool { return !slices.Contains(previous.Files, f.Location) })
	require.GreaterOrEqual(t, at, 0)
	return files[at]
}

// assertCatServes checks that cat shows files as Java read them.
func assertCatServes(t *testing.T, tb *testlake.Table, files []testlake.File, flags ...string) {
	t.Helper()
	require.NotEmpty(t, files)
	for _, file := range files {
		testlake.AssertPlaintext(t, []byte(runIcefs(t, 0, tableArgs("cat", tb, append(flags, file.Location)...)...).stdout), file)
	}
}

// apache/iceberg#17990, #17989
func TestStateConcurrentCommitLostAKey(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	lost := dropListKey(t, tb, tb.Current.ID)
	backdate(t, tb)
	findings, previous := verifyTable(t, 1, tb), tb.Snapshots[len(tb.Snapshots)-2]
	require.Equal(t, []string{"no-key " + tb.Live("manifest-list")[0].Location}, findings.brief())
	assert.Contains(t, findings[0].Message, lost)
	said := runIcefs(t, 1, tableArgs("verify", tb)...).stderr
	assert.Contains(t, said, "2 files could not be attributed")
	assert.Contains(t, said, fmt.Sprint("The newest whole snapshot is ", previous.ID))

	m := mountTable(t, tb)
	for _, file := range tb.Files {
		if slices.Contains(previous.Files, file.Location) {
			m.assertFiles(tb, file)
		}
	}
	assertErrno(t, syscall.ENOKEY, m.readError(tb.Path(addedByCurrent(t, tb, "data").Location)))
	assertNotRepaired(t, tb, fmt.Sprint("icefs rollback ", tb.Folder, " ", previous.ID))
}

// apache/iceberg#16157
func TestStateDeletionVectorKeyNeverRecorded(t *testing.T) {
	t.Parallel()
	lake := filepath.Join(testlake.Dir(), "../lost-dv-key")
	args := []string{filepath.Join(lake, "warehouse/deletes"), "--key-file", filepath.Join(lake, "keys.json")}
	command := func(code int, words ...string) icefsResult {
		return runIcefs(t, code, slices.Concat(words[:1], args, words[1:])...)
	}
	findings := verifyFindings(parseJSONLines[verifyFinding](t, command(1, "verify", "--json").stdout)).only("error")
	require.Len(t, findings, 1)
	assert.Equal(t, []string{"no-key", ".puffin"}, []string{findings[0].Code, filepath.Ext(findings[0].Path)})
	assert.Empty(t, command(1, "cat", findings[0].Path).stdout)
	data := "data/zone=north/00000-0-3396e6be-ea2e-4c1e-9a62-3e8915b4aa03-00001.parquet"
	assert.NotEmpty(t, testlake.ParquetIDs(t, []byte(command(0, "cat", data).stdout)))
	assert.Contains(t, command(1, "repair", "--drop-unreadable").stderr, "lost deletes cannot be dropped")
}

// apache/iceberg#17992
func TestStateRewrittenPathsUnderAnotherKey(t *testing.T) {
	t.Parallel()
	b := newStateBuilder(t, "parquet_basic")
	list := b.tb.Live("manifest-list")[0].Location
	b.encrypt(list)
	findings := verifyTable(t, 1, b.tb)
	require.Equal(t, []string{"corrupt " + list}, findings.brief())
	assert.Contains(t, findings[0].Message, "every block fails")
	assert.Empty(t, runIcefs(t, 1, tableArgs("cat", b.tb, list)...).stdout)
	newest := addedByCurrent(t, b.tb, "data").Location
	assertCatServes(t, b.tb, slices.DeleteFunc(b.tb.Live("data"), func(f testlake.File) bool { return f.Location == newest }))
	assertNotRepaired(t, b.tb, "cannot be mended without its manifest list")
}

// apache/iceberg#17991
func TestStatePlaintextManifestHoldsKeys(t *testing.T) {
	t.Parallel()
	b := newStateBuilder(t, "parquet_basic")
	manifest := addedByCurrent(t, b.tb, "manifest").Location
	b.decrypt(manifest)
	assert.Equal(t, []string{"exposed-keys " + manifest, "plaintext " + manifest}, verifyTable(t, 1, b.tb).brief())
	assertCatServes(t, b.tb, b.tb.Live("data"))
	assertNotRepaired(t, b.tb, "The keys have been exposed")
}

// apache/iceberg#16672
func TestStateCatalogIgnoredTheKeyProperty(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "plain_v3")
	document := tb.ReadMetadata(t)
	document["properties"].(map[string]any)["encryption.key-id"] = testlake.MasterKeyID
	tb.WriteMetadata(t, document)
	var want []string
	for _, file := range tb.Files {
		if want = append(want, "plaintext "+file.Location); file.Kind == "manifest-list" {
			want = append(want, "plaintext-snapshot "+file.Location)
		}
	}
	findings := verifyTable(t, 1, tb)
	assert.ElementsMatch(t, want, findings.brief())
	assert.Len(t, findings.only("error"), len(tb.Snapshots))
	assertCatServes(t, tb, tb.Live("data"))
	assertNotRepaired(t, tb, "plaintext-snapshot")
	assert.Contains(t, runIcefs(t, 0, tableArgs("repair", tb, "--accept", "plaintext-snapshot")...).stdout, "Not mended: plaintext")
}

// apache/iceberg#16352
func TestStateKeysFillTheMetadata(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	kek := document["encryption-keys"].([]any)[0].(map[string]any)["key-id"].(string)
	stale := make([]any, testlake.Sample(10_000, 200_000))
	sealed := base64.StdEncoding.EncodeToString(make([]byte, 72)) // unwrapping one would fail
	for i := range stale {
		stale[i] = keymeta.Entry{KeyID: fmt.Sprintf("%024d", i), EncryptedKeyMetadata: sealed, EncryptedByID: kek}
	}
	document["encryption-keys"] = slices.Concat(stale, document["encryption-keys"].([]any))
	tb.WriteMetadata(t, document)
	info, err := os.Stat(tb.Metadata)
	require.NoError(t, err)
	require.Greater(t, info.Size(), int64(200*len(stale)))
	assert.Empty(t, verifyTable(t, 0, tb))
	assertCatServes(t, tb, tb.Live("data")[:1])
	assert.Less(t, len(testlake.ReadFile(t, assertRepaired(t, tb, tb.Current.RowCount, fmt.Sprintf("Remove %d keys", len(stale)), "--prune-keys"))), 40_000)
}

// apache/iceberg#16353
func TestStateKeysSurviveOnlyInOlderMetadata(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	first := tb.Snapshots[0]
	list := slices.DeleteFunc(slices.Clone(tb.Files), func(f testlake.File) bool {
		return f.Kind != "manifest-list" || !slices.Contains(first.Files, f.Location)
	})
	dropListKey(t, tb, first.ID)
	findings := verifyTable(t, 1, tb)
	require.Equal(t, []string{"no-key " + list[0].Location}, findings.brief())
	assert.Contains(t, findings[0].Message, "--history")
	assertCatServes(t, tb, tb.Live("data"))
	assert.Equal(t, []string{"borrowed-key " + list[0].Location}, verifyTable(t, 0, tb, "--history").brief())
	assertCatServes(t, tb, list, "--history")
	runIcefs(t, 0, append([]string{"verify", assertRepaired(t, tb, tb.Current.RowCount, "Restore")}, tb.Flags()...)...)
}

// apache/iceberg#14645
func TestStatePuffinSizeIsThatOfItsPlaintext(t *testing.T) {
	t.Parallel()
	b := newStateBuilder(t, "deletes")
	vectors := b.tb.Live("deletion-vector")[0]
	b.record(vectors.Location, b.encrypt(vectors.Location), vectors.PlaintextSize)
	for _, quick := range []string{"--quick", "--quick=false"} {
		assert.Equal(t, []string{"size-mismatch " + vectors.Location}, verifyTable(t, 0, b.tb, quick).only("size-mismatch").brief())
	}
	assertCatServes(t, b.tb, []testlake.File{vectors})
	assertNotRepaired(t, b.tb, "Not mended: size-mismatch")
}

// apache/iceberg-rust#3236
func TestStateNoFileLength(t *testing.T) {
	t.Parallel()
	b := newStateBuilder(t, "avro_data")
	manifest := addedByCurrent(t, b.tb, "manifest")
	key := b.encrypt(manifest.Location)
	key.FileLength = 0
	b.record(manifest.Location, key, manifest.PlaintextSize)
	assert.Equal(t, []string{"no-length " + manifest.Location}, verifyTable(t, 0, b.tb).brief())
	assert.Equal(t, []string{"no-length " + manifest.Location}, verifyTable(t, 1, b.tb, "--strict", "--quick").only("error").brief())
	assertCatServes(t, b.tb, append(b.tb.Live("data"), manifest))
	assertNotRepaired(t, b.tb, "Not mended: no-length")
}

func TestStateSnapshotLostItsKeyID(t *testing.T) {
	t.Parallel()
	b := newStateBuilder(t, "parquet_basic")
	list := b.tb.Live("manifest-list")[0].Location
	b.record(list, nil, 0)
	assert.Equal(t, []string{"no-key " + list}, verifyTable(t, 1, b.tb).brief())
	b.decrypt(list)
	assert.Equal(t, []string{"plaintext-snapshot " + list, "exposed-keys " + list, "plaintext " + list}, verifyTable(t, 1, b.tb).brief())
}
