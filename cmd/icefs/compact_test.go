package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/testkit/testlake"
)

func TestCompactAWarehouse(t *testing.T) {
	t.Parallel()
	tb, warehouse := testlake.Load(t, "deletes"), exportDest(t)
	secret := filepath.Join(warehouse, "secret")
	runIcefs(t, 0, tableArgs("encrypt", tb, secret, "--key-id", testlake.MasterKeyID)...)
	runIcefs(t, 0, tableArgs("export", tb, filepath.Join(warehouse, "plain"))...)
	compact := func(code int, args ...string) string {
		result := runIcefs(t, code, append([]string{"compact", "--key-file", tb.KeyFile}, args...)...)
		return result.stdout + result.stderr
	}
	before := testlake.Fingerprint(t, warehouse)
	assert.Contains(t, compact(0, secret), "Add --apply")
	assert.Contains(t, compact(exitFailed, warehouse+"/plain", "--apply"), "not encrypted")
	compact(exitUsage, secret, "--where", "zoen=east", "--apply")
	assert.Equal(t, before, testlake.Fingerprint(t, warehouse))

	said := compact(0, "-r", warehouse, "--apply")
	assert.Contains(t, said, "plain is passed over")
	assert.Contains(t, said, "secret/metadata/v2.metadata.json")
	assert.Empty(t, runIcefs(t, 0, "diff", "--json", secret, "main~1", "--key-file", tb.KeyFile).stdout)
	assert.Contains(t, compact(0, secret, "--apply"), "nothing to compact")
}
