package rewrite

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// Any location has a name that leads back to it, and no location that an engine sends leads out of the view.
func FuzzViewNames(f *testing.F) {
	for _, text := range []string{
		"s3://b/t/data/z=50%252F/Zürich +*?[~@]/a.parquet", "s3://b/t/" + strings.Repeat("icefs/", 50), "data/icefs-4-50-3~data~a@3Db.puffin",
		"metadata/icefs-at-r7~s3@3A~~c~m.parquet~.avro", "file:///mnt/lake/data/../a", "/mnt/lake//data/a",
	} {
		f.Add(text, uint32(0))
	}
	view := NewView("/mnt/lake", &tablemeta.Metadata{Location: "s3://b/t/", FormatVersion: 3})
	f.Fuzz(func(t *testing.T, text string, number uint32) {
		for kind, original := range map[metaindex.Kind]Original{
			metaindex.Data:           {Location: text},
			metaindex.Manifest:       {Location: text, RowIDs: RowIDs{int64(number), true}},
			metaindex.DeletionVector: {Location: text, Vector: Vector{4, int64(number), 3}},
		} {
			name, err := view.NameAt(view.locate(original, kind))
			require.NoError(t, err)
			back, found := view.Original(name)
			require.True(t, found, name)
			require.Equal(t, original, back)
		}
		if original, found := view.Original(text); found {
			again, _ := view.Original(DataDir + "/" + fold(view.stem(original)))
			require.Equal(t, original, again)
		}
		if name, err := view.NameAt(text); err == nil {
			require.True(t, fs.ValidPath(name), name)
			require.Contains(t, text, "lake")
		}
	})
}
