package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestFindSearchesOrNamesWrittenFiles(t *testing.T) {
	t.Parallel()
	tb, other := testlake.Copy(t, "parquet_basic"), testlake.Load(t, "plain")
	m := mountTable(t, tb, "--rw")
	writeTestFile(t, m.path("complaints.csv"), "ORCID,name\n1,nobody-0042\n")
	writeTestFile(t, m.path("extract"), testlake.ReadFile(t, m.path(tb.Path(tb.Live("data")[0].Location))))
	writeTestFile(t, m.path("zones.parquet"), testlake.ReadFile(t, other.Stored(other.Live("data")[0].Location)))
	found := func(code int, condition string) (kinds map[string]string, stderr string) {
		result := runIcefs(t, code, tableArgs("find", tb, "--json", condition)...)
		kinds = map[string]string{}
		for _, line := range parseJSONLines[struct{ Kind, Path string }](t, result.stdout) {
			kinds[line.Path] = line.Kind
		}
		return kinds, result.stderr
	}

	kinds, _ := found(0, "name=nobody-0042")
	assert.Equal(t, map[string]string{"complaints.csv": "written-file"}, kinds)
	kinds, _ = found(0, "name~cedar")
	assert.Equal(t, "row", kinds["extract"])
	assert.Equal(t, "written-file", kinds["zones.parquet"], "it has the value under another name")
	kinds, _ = found(0, "id between 42 and 42")
	assert.Equal(t, "written-file", kinds["complaints.csv"])
	_, stderr := found(1, "id is null")
	assert.Contains(t, stderr, "complaints.csv", "text need not show a null")

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(bytes.Repeat([]byte("hidden-0042"), 100))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	writeTestFile(t, m.path("packed.gz"), packed.Bytes())
	_, stderr = found(1, "name=hidden-0043")
	assert.Contains(t, stderr, "packed.gz")
	require.NoError(t, os.Remove(m.path("packed.gz")))
	kinds, _ = found(0, "name=hidden-0043")
	assert.Empty(t, kinds)
}
