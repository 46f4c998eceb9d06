package metaindex

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPreviousSuppliesOnlyWhatWasReadWholeUnderTheSameKey(t *testing.T) {
	src := &source{files: map[string][]byte{
		"first": list(row{path: "same", key: "k"}, row{path: "rekeyed", key: "k"}, row{path: "late", key: "k"}, row{path: "keyless"}, row{path: "dropped", key: "k"}),
		"next":  list(row{path: "same", key: "k"}, row{path: "rekeyed", key: "k2"}, row{path: "late", key: "k"}, row{path: "keyless"}, row{path: "new", key: "k"}),
		"same":  manifestOf(row{path: "d/a", key: "ka", size: 9, format: "PARQUET"}, row{path: "d/gone", key: "kg", status: 2}),
	}}
	for _, name := range []string{"rekeyed", "keyless", "dropped", "new"} {
		src.files[name] = manifestOf(row{path: "d/" + name, key: "k"})
	}
	previous := src.index(t, "first")
	src.files["late"], src.opened = manifestOf(row{path: "d/late", key: "k"}), nil

	x := New(Config{Source: src, Encrypted: true, Previous: previous, Roots: []File{{Location: "next", Kind: ManifestList, Needed: true}}})
	t.Cleanup(x.Close)
	require.NoError(t, x.Wait(t.Context()))
	assert.ElementsMatch(t, []string{"next", "rekeyed", "late", "keyless", "new"}, src.opened)
	assert.Equal(t, slices.Collect(src.index(t, "next").Files("")), slices.Collect(x.Files("")), "the same as an index built afresh")
}
