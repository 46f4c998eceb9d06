package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestAFileOfRowsAppearsWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	dir := t.TempDir()
	file := filepath.Join(dir, "rows.CSV")
	require.NoError(t, os.WriteFile(file, []byte("old"), 0o644))
	runIcefs(t, 0, tableArgs("rows", tb, "-o", file, "--columns", `"name" , id,`)...)
	whole := string(testlake.ReadFile(t, file))
	assert.True(t, strings.HasPrefix(whole, "\uFEFFname,id\r\n"), whole[:20])
	assert.EqualValues(t, tb.Current.RowCount+1, strings.Count(whole, "\r\n"))
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	assert.Equal(t, whole, "\uFEFF"+runIcefs(t, 0, tableArgs("rows", tb, "-o", "/dev/stdout", "--format", "csv", "--columns", "name,id")...).stdout)

	before := testlake.Fingerprint(t, tb.Lake)
	for _, refused := range []string{filepath.Join(tb.Folder, "data/rows.csv"), tb.KeyFile, dir, filepath.Join(dir, "rows.xlsx")} {
		runIcefs(t, exitUsage, tableArgs("rows", tb, "-o", refused)...)
	}
	assert.Equal(t, before, testlake.Fingerprint(t, tb.Lake))
	icefsOnTerminal(t, exitUsage, tableArgs("rows", tb, "--format", "parquet")...)

	victim := tb.Live("data")[len(tb.Live("data"))-1]
	require.NoError(t, os.Remove(tb.Stored(victim.Location)))
	runIcefs(t, exitFailed, tableArgs("rows", tb, "-o", file)...)
	assert.Equal(t, whole, string(testlake.ReadFile(t, file)))
	assert.Len(t, testlake.Fingerprint(t, dir), 1, "no temporary file is left")
	assert.NotRegexp(t, `(?s).PAR1$`, runIcefs(t, exitFailed, tableArgs("rows", tb, "--format", "parquet")...).stdout, "a footer would make it look whole")
	runIcefs(t, exitFailed, tableArgs("rows", tb, "-o", file, "--format", "parquet", "--salvage")...)
	assert.Len(t, testlake.ParquetIDs(t, testlake.ReadFile(t, file)), int(tb.Current.RowCount-victim.RecordCount))
}
