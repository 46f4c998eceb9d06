package tablemeta

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// respell writes metadata as another writer might. Java keeps the order of
// a map's members, so those stay unless all is set.
func respell(t *testing.T, data []byte, all bool) string {
	t.Helper()
	tree, err := parseTree(data)
	require.NoError(t, err)
	var reverse func(value any, isMap bool)
	reverse = func(value any, isMap bool) {
		if list, isList := value.([]any); isList {
			for _, item := range list {
				reverse(item, false)
			}
		}
		o := asObject(value)
		for i, k := 0, len(o.names)-1; i < k && (all || !isMap); i, k = i+1, k-1 {
			o.names[i], o.names[k] = o.names[k], o.names[i]
		}
		for name, member := range o.values {
			reverse(member, name == "properties" || name == "summary" || name == "refs")
		}
	}
	reverse(tree, false)
	tree.set("from-the-future", true)
	var out bytes.Buffer
	require.NoError(t, json.Indent(&out, appendTree(nil, tree), "", " "))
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
			form, sure, err := mustParse(t, respell(t, original.Raw, false)).JavaForm()
			require.NoError(t, err)
			require.Equal(t, string(original.Raw), string(form), path)
			assert.True(t, sure || original.FormatVersion > 3 || bytes.Contains(form, []byte(`"type":"geo`)), path)

			differences, err := original.Differences(mustParse(t, respell(t, original.Raw, true)))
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
	paths, err := filepath.Glob("testdata/javaform/*.given.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		given, err := os.ReadFile(path)
		require.NoError(t, err)
		want, err := os.ReadFile(strings.Replace(path, ".given.", ".java.", 1))
		require.NoError(t, err)
		form, sure, err := mustParse(t, string(given)).JavaForm()
		require.NoError(t, err)
		assert.Equal(t, string(want), string(form), path)
		assert.Equal(t, !strings.Contains(path, "unsure"), sure, path)
	}
}

// Java's form is its own Java form, or the hash of a second commit would be wrong.
func FuzzJavaForm(f *testing.F) {
	data, err := os.ReadFile("testdata/deletes.metadata.json")
	require.NoError(f, err)
	f.Add(data)
	f.Add([]byte(v3(`"current-schema-id":0,"schemas":[{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"a","required":false,"type":"double","write-default":1e3}]}]`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parse(data, 1<<20)
		if err != nil {
			return
		}
		form, sure, err := m.JavaForm()
		if err != nil || !sure {
			return
		}
		m, err = parse(form, 1<<24)
		require.NoError(t, err)
		again, _, err := m.JavaForm()
		require.NoError(t, err)
		require.Equal(t, string(form), string(again))
	})
}
