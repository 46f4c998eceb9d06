package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
)

// idFile writes a Parquet file with one row.
func idFile(t *testing.T, id int64) string {
	return oneValueFile(t, arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64}, id)
}

// narrowIDFile is idFile with a column that has to be converted.
func narrowIDFile(t *testing.T, id int64) string {
	return oneValueFile(t, arrow.Field{Name: "ID", Type: arrow.PrimitiveTypes.Uint32}, id)
}

func oneValueFile(t *testing.T, column arrow.Field, value int64) string {
	rows, err := array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{column}, nil), []string{fmt.Sprintf(`[{%q:%d}]`, column.Name, value)})
	require.NoError(t, err)
	var data bytes.Buffer
	require.NoError(t, pqarrow.WriteTable(rows, &data, 1, nil, pqarrow.DefaultWriterProps()))
	return writeTestFile(t, filepath.Join(t.TempDir(), "row.parquet"), data.Bytes())
}

// revokeAllBut leaves only one master key in a key file.
func revokeAllBut(t *testing.T, keyFile, id string) {
	var keys map[string]string
	require.NoError(t, json.Unmarshal(testlake.ReadFile(t, keyFile), &keys))
	writeTestFile(t, keyFile, []byte(tablemeta.JSON(map[string]string{id: keys[id]})))
}

// A realHive is a metastore with locks, and Java beside it.
type realHive struct {
	*catalogtest.Server
	t     *testing.T
	flags []string
}

// commit runs a command that commits to db.NAME, and returns the new metadata file.
func (h realHive) commit(command, name string, args ...string) (path, said string) {
	h.t.Helper()
	done := runIcefs(h.t, 0, slices.Concat([]string{command, "db." + name}, args, h.flags)...)
	return strings.TrimPrefix(strings.TrimSpace(done.stdout), "file:"), done.stderr
}

func (h realHive) metadata(path string) *tablemeta.Metadata {
	meta, err := tablemeta.Parse(testlake.ReadFile(h.t, strings.TrimPrefix(path, "file:")))
	require.NoError(h.t, err)
	return meta
}

// assertHashed checks that the commit left a hash, and that Java checks it: Java refuses the file once it is edited.
func (h realHive) assertHashed(name, path string) {
	h.t.Helper()
	original := testlake.ReadFile(h.t, path)
	writeTestFile(h.t, path, bytes.Replace(original, []byte(`"properties":{`), []byte(`"properties":{"forged":"yes",`), 1))
	assert.Contains(h.t, h.Ask(h.t, "read "+name), "might have been modified", name)
	writeTestFile(h.t, path, original)
}

// assertJavaGoesOn has Java read a table, commit on top, and read it again. rows is their number and the sum of their ids.
func (h realHive) assertJavaGoesOn(name, rows string) {
	h.t.Helper()
	assert.Equal(h.t, rows, h.Ask(h.t, "read "+name), name)
	assert.NotContains(h.t, h.Ask(h.t, "touch "+name), "error:", name)
	assert.Equal(h.t, rows, h.Ask(h.t, "read "+name), name)
}

// assertJavaBuildsOnEachCommand starts where db.events has the ids 0 to 19.
func assertJavaBuildsOnEachCommand(t *testing.T, server *catalogtest.Server, flags []string) {
	h := realHive{server, t, flags}
	const events = "events"
	h.Location = h.Ask(t, "touch events")
	twenty := fmt.Sprint(h.metadata(h.Location).CurrentSnapshotID)
	step := func(rows, command string, args ...string) string {
		t.Helper()
		path, said := h.commit(command, events, args...)
		assert.NotContains(t, said, "warning")
		h.assertHashed(events, path)
		h.assertJavaGoesOn(events, rows)
		return path
	}
	step("21 1190", "append", idFile(t, 1000))
	step("20 190", "rollback", twenty, "--apply")

	step("21 2190", "append", narrowIDFile(t, 2000))
	loaded, err := filepath.Glob(filepath.Join(strings.TrimPrefix(h.Location, "file:"), "../../data/*.parquet"))
	require.NoError(t, err)
	for _, file := range loaded {
		require.NoError(t, os.Remove(file))
	}
	assert.Contains(t, h.Ask(t, "read events"), "error:")
	step("20 190", "repair", "--drop-unreadable", "--apply")

	writeTestFile(t, strings.TrimPrefix(h.Ask(t, "touch events"), "file:"), `{"format-ver`)
	assert.Contains(t, h.Ask(t, "read events"), "error:")
	_, said := h.commit("repair", events, "--apply")
	assert.Contains(t, said, "removes the metastore's metadata_hash", "nothing vouches for the file before")
	h.assertJavaGoesOn(events, "20 190")

	assertNoCommitIsLost(h)
	assertRegisteredTablesKeepTheirHash(h)

	runIcefs(t, 0, "keygen", "--key-id", "next", h.KeyFile)
	path, _ := h.commit("rekey", events, "--to-key-id", "next", "--apply")
	revokeAllBut(t, h.KeyFile, "next")
	h.assertHashed(events, path)
	h.assertJavaGoesOn(events, "128 887140")
	step("129 887141", "append", idFile(t, 1))
}

func assertNoCommitIsLost(h realHive) {
	var writers []*icefsProcess
	for i := range int64(8) {
		writers = append(writers, newIcefs(h.t, slices.Concat([]string{"append", "db.events", idFile(h.t, 110_000)}, h.flags)...))
		writers[i].start()
	}
	assert.NotContains(h.t, h.Ask(h.t, "append events 10"), "error:") // the ids 20 to 119
	for _, writer := range writers {
		writer.finish(0)
	}
	h.assertJavaGoesOn("events", "128 887140")
}

// assertRegisteredTablesKeepTheirHash covers metadata that Java did not write, and so hashes in another form.
func assertRegisteredTablesKeepTheirHash(h realHive) {
	t := h.t
	for _, name := range []string{"parquet_rich", "deletes", "history", "upgraded", "plain_v1"} {
		tb, copied := testlake.Load(t, name), name+"_mended"
		metadata, _ := encryptedCopy(t, name, h.KeyFile)
		document, err := tablemeta.ParseObject(testlake.ReadFile(t, metadata))
		require.NoError(t, err)
		document.Append("encryption-keys", map[string]string{"key-id": "unused", "encrypted-key-metadata": "AAAA", "encrypted-by-id": "gone"})
		document.Edit("properties", func(properties *tablemeta.Object) { properties.Delete("write.metadata.compression-codec") })
		writeTestFile(t, metadata, []byte(tablemeta.JSON(document)))
		h.Register(t, copied, metadata)

		path, _ := h.commit("repair", copied, "--prune-keys", "--apply")
		h.assertHashed(copied, path)
		h.assertJavaGoesOn(copied, fmt.Sprint(tb.Current.RowCount, tb.Current.IDSum))
	}
}
