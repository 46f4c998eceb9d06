package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testserver"
)

// assertIsKept takes a new table through its life, and counts what is stored at the end.
func assertIsKept(t *testing.T, table string, flags []string, createFlags ...string) {
	run := func(args ...string) string {
		t.Helper()
		return runIcefs(t, 0, slices.Concat(args, flags, testKeyFlags())...).stdout
	}
	runIcefs(t, 0, createArgs(t, table, slices.Concat(flags, createFlags)...)...)
	run("append", table, idFile(t, 3))
	run("compact", table, "--apply")
	assert.Empty(t, run("diff", table, "main~1", "--json"))
	run("expire", table, "--older-than", "0s", "--apply")
	assert.Equal(t, 1, strings.Count(run("ls", table, "--json"), `"kind":"data"`))
	run("erase", table, "id=3", "--apply")
	assert.Empty(t, run("find", table, "id=3", "--json"))
	assert.Equal(t, oneAndTwo, sortedRows(t, table, flags...))
	assert.Equal(t, 1, strings.Count(run("ls", table, "--json"), `"kind":"data"`))
	run("verify", table, "--rows", "--strict")
}

func TestUpkeepInS3(t *testing.T) {
	t.Parallel()
	assertIsKept(t, "s3://lake/t", testserver.ConfFlags(testserver.S3Properties(testserver.FakeS3(t, "lake").URL)))
}

func TestUpkeepInHive(t *testing.T) {
	t.Parallel()
	_, flags := emptyHive(t)
	assertIsKept(t, catalogtest.Name, flags, "--location", filepath.Join(t.TempDir(), "t"))
}
