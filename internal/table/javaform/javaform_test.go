package javaform

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
)

// respell writes metadata as another writer might. Java keeps the order of
// a map's members, so those stay unless all is set.
func respell(t *testing.T, data []byte, all bool) string {
	t.Helper()
	tree, err := tablemeta.ParseTree(data)
	require.NoError(t, err)
	var reverse func(value any, isMap bool)
	reverse = func(value any, isMap bool) {
		if list, isList := value.([]any); isList {
			for _, item := range list {
				reverse(item, false)
			}
		}
		o := asObject(value)
		names := o.Keys()
		if all || !isMap {
			o.SortKeys(func(a, b string) int { return slices.Index(names, b) - slices.Index(names, a) })
		}
		for _, name := range names {
			reverse(o.Value(name), name == "properties" || name == "summary" || name == "refs")
		}
	}
	reverse(tree, false)
	tree.Put("from-the-future", true)
	var out bytes.Buffer
	require.NoError(t, json.Indent(&out, tablemeta.AppendTree(nil, tree), "", " "))
	return out.String()
}

func TestJavaFormOfWhatJavaWrote(t *testing.T) {
	count := 0
	for _, lake := range []string{"../../../testdata/lake", "../../../testdata/spark", "../../base/demo/lake"} {
		require.NoError(t, filepath.WalkDir(lake, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".metadata.json") {
				return err
			}
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			original := mustParse(t, string(data))
			form, sure, err := Of(mustParse(t, respell(t, original.Raw, false)))
			require.NoError(t, err)
			require.Equal(t, string(original.Raw), string(form), path)
			assert.True(t, sure || original.FormatVersion > 3 || bytes.Contains(form, []byte(`"type":"geo`)), path)

			differences, err := Differences(original, mustParse(t, respell(t, original.Raw, true)))
			require.NoError(t, err)
			assert.Empty(t, differences, path)
			count++
			return nil
		}))
	}
	t.Log(count, "files")
	assert.Greater(t, count, 100)
}

// Each NAME.java.json is what TableMetadataParser.toJson of Iceberg 1.12.0 made of NAME.given.json.
func TestJavaFormOfOtherSpellings(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.given.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		given, err := os.ReadFile(path)
		require.NoError(t, err)
		want, err := os.ReadFile(strings.Replace(path, ".given.", ".java.", 1))
		require.NoError(t, err)
		form, sure, err := Of(mustParse(t, string(given)))
		require.NoError(t, err)
		assert.Equal(t, string(want), string(form), path)
		assert.Equal(t, !strings.Contains(path, "unsure"), sure, path)
	}
}

// Java's form is its own Java form, or the hash of a second commit would be wrong.
func FuzzJavaForm(f *testing.F) {
	data, err := os.ReadFile("../tablemeta/testdata/deletes.metadata.json")
	require.NoError(f, err)
	f.Add(data)
	f.Add([]byte(v3(`"current-schema-id":0,"schemas":[{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"a","required":false,"type":"double","write-default":1e3}]}]`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := tablemeta.Parse(data)
		if err != nil {
			return
		}
		form, sure, err := Of(m)
		if err != nil || !sure {
			return
		}
		m, err = tablemeta.Parse(form)
		require.NoError(t, err)
		again, _, err := Of(m)
		require.NoError(t, err)
		require.Equal(t, string(form), string(again))
	})
}

func v3(fields string) string { return `{"format-version":3,"location":"/t",` + fields + `}` }

func mustParse(t *testing.T, text string) *tablemeta.Metadata {
	t.Helper()
	m, err := tablemeta.Parse([]byte(text))
	require.NoError(t, err)
	return m
}
