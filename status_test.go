package icefs_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs"
	"icefs/internal/testkit/testlake"
)

func TestErrorsHaveAStatusAndNameOptions(t *testing.T) {
	tb := testlake.Copy(t, "avro_data")
	_, err := icefs.Open(t.Context(), tb.Folder, icefs.Options{KeyFile: filepath.Join(t.TempDir(), "absent")})
	assert.Equal(t, icefs.StatusNoKey, icefs.StatusOf(err))
	assert.ErrorContains(t, err, "Options.KeyFile: ")

	_, err = icefs.Open(t.Context(), tb.Folder, icefs.Options{Accept: []string{"all"}})
	assert.Equal(t, icefs.StatusUsage, icefs.StatusOf(err))
	assert.ErrorContains(t, err, "Options.Accept takes")

	_, err = icefs.OpenWarehouse(t.Context(), tb.Folder, optionsFor(tb))
	assert.ErrorContains(t, err, "is itself a table: use Open")

	data := tb.Live("data")[0]
	require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, "data/stray.avro"), testlake.ReadFile(t, tb.Stored(data.Location)), 0o600))
	testlake.Flip(t, tb.Stored(data.Location), 30)
	files := open(t, tb, optionsFor(tb)).FS()
	_, err = fs.ReadFile(files, tb.Path(data.Location))
	assert.Equal(t, icefs.StatusCorrupt, icefs.StatusOf(err))
	assert.True(t, icefs.StatusOf(err).IsDamage())

	_, err = fs.ReadFile(files, "data/stray.avro")
	assert.Equal(t, icefs.StatusNoKey, icefs.StatusOf(err))
	assert.ErrorContains(t, err, "(try Options.History)")
	assert.Equal(t, icefs.StatusOK, icefs.StatusOf(nil))
}

func TestADoubtCanBeAskedFor(t *testing.T) {
	tb := testlake.Copy(t, "parquet_basic")
	require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, "metadata/version-hint.text"), []byte("1"), 0o600))
	metadata, err := filepath.Glob(filepath.Join(tb.Folder, "metadata/*.metadata.json"))
	require.NoError(t, err)
	document := tb.ReadMetadata(t)
	for _, name := range metadata {
		require.NoError(t, os.Remove(name))
	}
	for name, updated := range map[string]int64{"v1.metadata.json": 4e12, "00009-later.metadata.json": 5e12} {
		document["last-updated-ms"] = updated
		encoded, err := json.Marshal(document)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, "metadata", name), encoded, 0o600))
	}
	var logged bytes.Buffer
	options := optionsFor(tb)
	options.Log = slog.New(slog.NewTextHandler(&logged, nil))
	_, err = fs.ReadFile(open(t, tb, options).FS(), ".icefs/rows/current.jsonl")
	assert.Equal(t, icefs.StatusInDoubt, icefs.StatusOf(err))
	assert.Equal(t, []string{"newer-metadata"}, icefs.Doubts(err))
	assert.ErrorContains(t, err, "add Options.Accept newer-metadata")
	assert.Contains(t, logged.String(), "add Options.Accept newer-metadata")
}
