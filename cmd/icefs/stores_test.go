package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

func TestCommandsOnGCS(t *testing.T) {
	t.Parallel()
	testCommandsOnObjects(t, "gs://lake/t", testserver.GCSProperties(testserver.GCS(t, "lake")))
}

func TestCommandsOnAzure(t *testing.T) {
	t.Parallel()
	testCommandsOnObjects(t, "abfss://lake@"+testserver.AzureHost+"/t", testserver.AzureProperties(testserver.Azurite(t, "lake")))
}

// moveThrough copies a table into a store and out again, and returns the flags that open it there.
func moveThrough(t *testing.T, tb *testlake.Table, location string, properties map[string]string) (flags []string) {
	flags, plain := append(testserver.ConfFlags(properties), "--key-file", tb.KeyFile), exportDest(t)
	result := runIcefs(t, 0, slices.Concat([]string{"encrypt", tb.Folder, location, "--key-id", testlake.MasterKeyID}, flags)...)
	assert.NotContains(t, result.stderr, "unknown")
	runIcefs(t, 0, append([]string{"verify", "--strict", location}, flags...)...)
	runIcefs(t, 0, append([]string{"export", location, plain, "--all-snapshots"}, flags...)...)
	assertScans(t, tb, plain, tb.Snapshots...)
	return flags
}

func testCommandsOnObjects(t *testing.T, location string, properties map[string]string) {
	tb := testlake.Load(t, "deletes")
	flags := moveThrough(t, tb, location, properties)
	m := mountDaemon(t, location, append(flags, "--rw")...)
	require.NoError(t, os.Mkdir(filepath.Join(m.dir, "notes"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, "notes/draft"), []byte("written"), 0o600))
	require.NoError(t, os.Rename(filepath.Join(m.dir, "notes/draft"), filepath.Join(m.dir, "notes/final")))
	assert.Equal(t, "written", runIcefs(t, 0, append([]string{"cat", location, "notes/final"}, flags...)...).stdout)
	require.NoError(t, os.RemoveAll(filepath.Join(m.dir, "notes")))
	assert.NoDirExists(t, filepath.Join(m.dir, "notes"))
	assertIsKept(t, location+"-kept", testserver.ConfFlags(properties))
}
