package table

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// openFolderOf opens a folder that has these files in metadata/.
func openFolderOf(t *testing.T, options Options, files map[string]string) (*Table, error) {
	t.Helper()
	options.Name, options.Dialer = t.TempDir(), &store.Dialer{}
	t.Cleanup(func() { _ = options.Dialer.Close() })
	require.NoError(t, os.Mkdir(filepath.Join(options.Name, "metadata"), 0o700))
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(options.Name, "metadata", name), []byte(content), 0o600))
	}
	table, err := Open(t.Context(), options)
	if err == nil {
		t.Cleanup(table.Close)
	}
	return table, err
}

func kindsOf(err error) (kinds []fault.DoubtKind) {
	for _, doubt := range fault.DoubtsIn(err) {
		kinds = append(kinds, doubt.Kind)
	}
	return kinds
}

func TestALowerVersionMayBeNewer(t *testing.T) {
	for name, c := range map[string]struct {
		// files are "VERSION TABLE TIME", and passedOver the positions of some.
		files      []string
		passedOver []int
	}{
		"one table":                      {[]string{"0 a 1", "1 a 2", "2 a 3"}, nil},
		"created again":                  {[]string{"1 b 9", "95 a 5"}, []int{0}},
		"created again, and catching up": {[]string{"0 b 7", "1 b 8", "2 b 9", "3 a 4", "4 a 5"}, []int{2, 1, 0}},
		"two tables that are both live":  {[]string{"0 b 1", "1 b 9", "2 a 4", "3 a 5"}, []int{1}},
		"an older table":                 {[]string{"0 b 1", "7 a 5"}, nil},
		"set back in its catalog":        {[]string{"0 a 1", "1 a 2", "1 a 9", "2 a 3"}, []int{2}},
		"a commit that failed":           {[]string{"0 a 1", "1 a 2", "1 a 3", "2 a 4"}, nil},
		"a clock that was ahead":         {[]string{"0 a 9", "1 a 2"}, nil},
	} {
		files, names := map[string]string{}, []string{}
		for i, file := range c.files {
			words := strings.Fields(file)
			names = append(names, fmt.Sprintf("%05s-%d.metadata.json", words[0], i))
			files[names[i]] = fmt.Sprintf(`{"format-version":2,"location":"/t","table-uuid":%q,"last-updated-ms":%s}`, words[1], words[2])
		}
		var want []string
		for _, i := range c.passedOver {
			want = append(want, "metadata/"+names[i])
		}
		table, err := openFolderOf(t, Options{}, files)
		require.NoError(t, err, name)
		assert.Equal(t, want, table.source.PassedOver, name)
		assert.Equal(t, want != nil, table.Doubts(t.Context()) != nil, name)

		table, err = openFolderOf(t, Options{Accept: []fault.DoubtKind{fault.NewerMetadata}}, files)
		require.NoError(t, err, name)
		assert.NoError(t, table.Doubts(t.Context()), name)
	}
}

func TestAViewIsNoTable(t *testing.T) {
	_, err := openFolderOf(t, Options{}, map[string]string{"v1.metadata.json": `{"view-uuid":"v","format-version":1,"location":"/t"}`})
	assert.ErrorIs(t, err, tablemeta.ErrView)
}

// listOf encodes manifests such as "data:2:1", one of two files that snapshot 1 added. A fourth number counts its DELETED entries.
func listOf(t *testing.T, manifests string) string {
	var files []manifest.File
	for i, spelt := range strings.Fields(manifests) {
		kind, numbers, _ := strings.Cut(spelt, ":")
		f := manifest.File{Location: fmt.Append(nil, "/t/metadata/m", i), Deletes: kind == "delete", FirstRowID: manifest.Absent}
		_, _ = fmt.Sscanf(numbers, "%d:%d:%d", &f.Files[manifest.Added], &f.AddedBy, &f.Files[manifest.Deleted])
		f.Rows[manifest.Added] = 10 * f.Files[manifest.Added]
		files = append(files, f)
	}
	var list bytes.Buffer
	require.NoError(t, manifest.WriteList(&list, nil, files))
	return list.String()
}

func TestAPlainListThatWasCutIsADoubt(t *testing.T) {
	type commit struct{ list, summary string }
	first := commit{"data:2:1", "added-data-files=2 total-data-files=2 total-delete-files=0"}
	second := commit{"data:2:1 delete:1:2", "added-delete-files=1 total-data-files=2 total-delete-files=1"}
	for name, c := range map[string]struct {
		commits []commit
		isCut   bool
	}{
		"whole":                     {[]commit{first, second}, false},
		"without totals":            {[]commit{{"data:2:1", ""}}, false},
		"empty":                     {[]commit{{"", first.summary}}, true},
		"lost its own deletes":      {[]commit{first, {"data:2:1", second.summary}}, true},
		"lost deletes, and unsaid":  {[]commit{first, {"data:2:1", "total-data-files=2 total-delete-files=1"}}, true},
		"lost older deletes":        {[]commit{first, second, {"data:1:3 data:2:1", "added-data-files=1 total-data-files=3 total-delete-files=1"}}, true},
		"lost older data":           {[]commit{first, {"data:1:2", "added-data-files=1 total-data-files=3"}}, true},
		"deletes make up the count": {[]commit{first, {"delete:3:2", "added-delete-files=3 total-data-files=2 total-delete-files=3"}}, true},
		"all its rows are there":    {[]commit{{"data:2:1", "total-data-files=5 total-records=20"}}, false},
		"a total that never falls":  {[]commit{first, second, {"data:2:1 delete:1:3:1", "added-delete-files=1 total-data-files=2 total-delete-files=2"}}, false},
		"and is inherited": {[]commit{
			first, second, {"data:2:1 delete:1:3:1", "added-delete-files=1 total-delete-files=2"},
			{"data:1:4 data:2:1 delete:1:3:1", "added-data-files=1 total-data-files=3 total-delete-files=2"},
		}, false},
	} {
		files := map[string]string{}
		var snapshots []map[string]any
		for i, commit := range c.commits {
			summary := map[string]string{}
			for pair := range strings.FieldsSeq(commit.summary) {
				key, value, _ := strings.Cut(pair, "=")
				summary[key] = value
			}
			files[fmt.Sprint("list", i)] = listOf(t, commit.list)
			snapshots = append(snapshots, map[string]any{"snapshot-id": i + 1, "manifest-list": fmt.Sprint("/t/metadata/list", i), "summary": summary})
			if i > 0 {
				snapshots[i]["parent-snapshot-id"] = i
			}
		}
		document, err := json.Marshal(map[string]any{"format-version": 2, "location": "/t", "current-snapshot-id": len(snapshots), "snapshots": snapshots})
		require.NoError(t, err)
		files["v1.metadata.json"] = string(document)
		table, err := openFolderOf(t, Options{}, files)
		require.NoError(t, err, name)
		var want []fault.DoubtKind
		if c.isCut {
			want = append(want, fault.Incomplete)
		}
		assert.Equal(t, want, kindsOf(table.Doubts(t.Context(), table.history.snapshots[0])), name)
	}
}

func TestASnapshotWithoutASealedKeyIsADoubt(t *testing.T) {
	doubted := []fault.DoubtKind{fault.PlaintextSnapshot}
	for name, c := range map[string]struct {
		list, members string
		accept, want  []fault.DoubtKind
	}{
		"no key":             {list: listOf(t, ""), want: doubted},
		"accepted":           {list: listOf(t, ""), accept: doubted},
		"a key in the clear": {list: "AGS1\x00\x00\x10\x00", members: `,"key-metadata":"AQ=="`, want: doubted},
		"a key that is lost": {list: "AGS1\x00\x00\x10\x00"},
		"a sealed key":       {list: listOf(t, ""), members: `,"key-id":"k"`},
	} {
		table, err := openFolderOf(t, Options{Accept: c.accept, KeyOptional: true}, map[string]string{
			"list": c.list,
			"v1.metadata.json": `{"format-version":3,"location":"/t","properties":{"encryption.key-id":"master"},"current-snapshot-id":1,
				"snapshots":[{"snapshot-id":1,"manifest-list":"/t/metadata/list"` + c.members + `}]}`,
		})
		require.NoError(t, err, name)
		assert.Equal(t, c.want, kindsOf(table.Doubts(t.Context(), table.history.snapshots...)), name)
	}
}
