package rewrite

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

func TestANameInAViewSaysWhichFileItIs(t *testing.T) {
	view := NewView("/mnt/lake", &tablemeta.Metadata{Location: "s3://b/t/", FormatVersion: 3})
	assert.Equal(t, "data/icefs~data~zone@3Deast~a.parquet", view.Name(Original{Location: "s3://b/t/data/zone=east/a.parquet"}, metaindex.Data))
	seen := map[string]bool{}
	for _, location := range []string{
		"s3://b/t/data/a.parquet", "s3a://b/t/data/a.parquet", "s3://b/t//data/a.parquet", "s3://b/t2/a.parquet", "data/a.parquet",
		"s3://b/t/data/z=50%252F/Zürich +*?[~@]/a.parquet", "s3://b/t/../../x", "s3://b/t/a.parquet/.avro", "s3://b/t/a.parquet",
		"s3://b/t/" + strings.Repeat("é/icefs/", 300) + "a.parquet", "s3://b/t/" + strings.Repeat("a", 235),
	} {
		for kind, original := range map[metaindex.Kind]Original{
			metaindex.Data:           {Location: location},
			metaindex.ManifestList:   {Location: location},
			metaindex.Manifest:       {Location: location, RowIDs: RowIDs{0, true}},
			metaindex.DeletionVector: {Location: location, Vector: Vector{4, 50, 3}},
		} {
			name := view.Name(original, kind)
			require.Regexp(t, `^(data|metadata)(/icefs[-\w.~@]{1,245})+$`, name)
			require.False(t, seen[name], name)
			seen[name] = true
			back, found := view.Original(name)
			require.True(t, found, name)
			require.Equal(t, original, back)
			dir, _ := store.Split(name)
			require.True(t, IsFolder(dir) && !IsFolder(name), name)
		}
	}
	for _, name := range []string{
		"data/a.parquet", "data/zone=east/icefs~a", "icefs~a", "data/icefs~a@2fb", "data/icefs~@", "data/icefs~a b", "data/icefs-r01~a",
		"data/icefs-at~s3@3A~~b~t~a", "data/icefs-part~icefs~a/icefs~b", "data/icefs-0-0-0~a", "data/icefs-1-99999999999999999999-1~a",
	} {
		_, found := view.Original(name)
		assert.False(t, found, name)
	}
}

func TestOnlyLocationsBeneathAViewHaveNames(t *testing.T) {
	view := NewView("/my mnt/lake", &tablemeta.Metadata{})
	for _, start := range []string{"file:///my mnt/lake/", "file:/my mnt/lake/", "/my mnt/lake/", "file://localhost/my mnt//lake//"} {
		name, err := view.NameAt(start + "data/zone=../z=50%252F/a.parquet")
		require.NoError(t, err)
		assert.Equal(t, "data/zone=../z=50%252F/a.parquet", name)
	}
	for _, location := range []string{
		"", "data/a", "/my mnt/lake", "/my mnt/lake/", "/my mnt/lake/.", "/my mnt/lake2/a", "/my mnt/lake/../a", "/my mnt/lake/data/../a", "/my mnt/lake/./a",
		"/my mnt/lake/a/", "/my mnt/lake/a\x00", "s3://my mnt/lake/a", "hdfs:/my mnt/lake/a", "file://host/my mnt/lake/a", "file:///my%20mnt/lake/a",
	} {
		_, err := view.NameAt(location)
		assert.ErrorContains(t, err, "is not a file beneath", location)
	}
}
