package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/testkit/testlake"
)

func TestAppendDetached(t *testing.T) {
	tb := testlake.Copy(t, "deletes")
	data := tb.Live("data")[0].Location
	rows := writeTestFile(t, filepath.Join(t.TempDir(), "rows.parquet"), runIcefs(t, 0, tableArgs("cat", tb, tb.Path(data))...).stdout)

	before := testlake.Fingerprint(t, tb.Lake)
	assert.Contains(t, runIcefs(t, exitFailed, tableArgs("append", tb, rows)...).stderr, "--detached")
	assert.Contains(t, runIcefs(t, exitFailed, tableArgs("append", tb, rows, tb.Stored(data), "--detached")...).stderr, "an Iceberg table")
	assert.Contains(t, runIcefs(t, exitUsage, tableArgs("append", tb, rows, "--detached", "--key-id", "other")...).stderr, testlake.MasterKeyID)
	assert.Equal(t, before, testlake.Fingerprint(t, tb.Lake))

	done := runIcefs(t, 0, tableArgs("append", tb, rows, "--detached")...)
	metadata := strings.TrimSpace(done.stdout)
	assert.Contains(t, done.stderr, "icefs register DB.NAME "+tb.Expected.Location+"/detached/"+filepath.Base(metadata))
	runIcefs(t, 0, append([]string{"verify", metadata}, tb.Flags()...)...)
}
