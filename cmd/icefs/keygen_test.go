package main

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestKeygenAddsAndNeverReplaces(t *testing.T) {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "keys.json")
	read := func() (keys map[string][]byte) {
		require.NoError(t, json.Unmarshal(testlake.ReadFile(t, keyFile), &keys))
		return keys
	}
	result := runIcefs(t, 0, "keygen", "--key-id", "first", keyFile)
	first := read()["first"]
	assert.Len(t, first, 32)
	assert.NotContains(t, result.stdout+result.stderr, base64.StdEncoding.EncodeToString(first))

	runIcefs(t, 0, "keygen", keyFile, "--key-id", "second")
	assert.Contains(t, runIcefs(t, 1, "keygen", "--key-id", "first", keyFile).stderr, `"first"`)
	assert.Equal(t, first, read()["first"])
	assert.Len(t, read()["second"], 32)
	assert.NotEqual(t, first, read()["second"])
	info, err := os.Stat(keyFile)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestKeygenLeavesOtherFilesAlone(t *testing.T) {
	t.Parallel()
	notes := writeTestFile(t, filepath.Join(t.TempDir(), "notes.txt"), "my notes")
	assert.Contains(t, runIcefs(t, 1, "keygen", "--key-id", "k", notes).stderr, notes)
	assert.Equal(t, "my notes", string(testlake.ReadFile(t, notes)))
}
