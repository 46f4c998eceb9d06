package main

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/testkit/testlake"
)

// editChainOf changes the entries of the i-th retained snapshot's keys. An entry that is cleared is removed.
func editChainOf(t *testing.T, tb *testlake.Table, i int, edit func(kek, listKey map[string]any)) {
	t.Helper()
	document := tb.ReadMetadata(t)
	find := func(list, field string, value any) map[string]any {
		items := document[list].([]any)
		return items[slices.IndexFunc(items, func(item any) bool { return fmt.Sprint(item.(map[string]any)[field]) == fmt.Sprint(value) })].(map[string]any)
	}
	listKey := find("encryption-keys", "key-id", find("snapshots", "snapshot-id", tb.Snapshots[i].ID)["key-id"])
	edit(find("encryption-keys", "key-id", listKey["encrypted-by-id"]), listKey)
	document["encryption-keys"] = slices.DeleteFunc(document["encryption-keys"].([]any), func(item any) bool { return len(item.(map[string]any)) == 0 })
	tb.WriteMetadata(t, document)
}

func TestExplainNamesTheLinkThatFails(t *testing.T) {
	t.Parallel()
	flip := func(kind string) func(*testing.T, *testlake.Table) string {
		return func(t *testing.T, tb *testlake.Table) string {
			testlake.Flip(t, tb.Stored(fileAddedBy(t, tb, 2, kind).Location), 100)
			return fileAddedBy(t, tb, 2, "data").Location
		}
	}
	edit := func(change func(kek, listKey map[string]any)) func(*testing.T, *testlake.Table) string {
		return func(t *testing.T, tb *testlake.Table) string {
			editChainOf(t, tb, 0, change)
			return fileAddedBy(t, tb, 0, "manifest-list").Location
		}
	}
	orphan := func(_ *testing.T, tb *testlake.Table) string { return tb.Expected.Orphans[0].Location }
	for name, c := range map[string]struct {
		table              string
		damage             func(*testing.T, *testlake.Table) string
		status, link, next string
	}{
		"KEK lost":          {"history", edit(func(kek, _ map[string]any) { clear(kek) }), "no-key", "KEK", "explain"},
		"list key lost":     {"history", edit(func(_, listKey map[string]any) { clear(listKey) }), "no-key", "list key", "explain"},
		"absent master key": {"history", edit(func(kek, _ map[string]any) { kek["encrypted-by-id"] = "retired" }), "no-key", "master key", "log"},
		"damaged list":      {"parquet_basic", flip("manifest-list"), "corrupt", "manifest list", "log"},
		"damaged manifest":  {"parquet_basic", flip("manifest"), "corrupt", "manifest", "log"},
		"damaged data":      {"parquet_basic", flip("data"), "corrupt", "data file", "log"},
		"orphan":            {"history", orphan, "no-key", "file", "explain"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, c.table)
			result := runIcefs(t, 1, tableArgs("explain", tb, c.damage(t, tb))...)
			assert.Regexp(t, "(?m)^"+c.status+" +"+c.link+"  ", result.stdout)
			assert.Contains(t, result.stdout, "The chain fails at the "+c.link+" ")
			assert.Contains(t, result.stderr, "Next: icefs "+c.next)
		})
	}
}

func TestExplainUnmappedFile(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	outside := tb.Files[slices.IndexFunc(tb.Files, func(f testlake.File) bool { return tb.Path(f.Location)[0] == '.' })].Location
	assert.Regexp(t, `(?s)\nunmapped +data file.*--map s3://lake/`, runIcefs(t, 1, "explain", tb.Folder, outside, "--key-file", tb.KeyFile).stdout)
	runIcefs(t, 0, tableArgs("explain", tb, outside)...)
}

func TestExplainSaysWhoAddsAndRemoves(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "deletes")
	changes, removals := regexp.MustCompile(`(Added|Removed) by snapshot \d+`), 0
	for _, file := range tb.Files {
		var want []string
		had := false
		for _, s := range tb.Snapshots {
			has := slices.Contains(s.Files, file.Location)
			if has && !had {
				want = append(want, fmt.Sprint("Added by snapshot ", s.ID))
			} else if had && !has && file.Kind != "manifest-list" {
				want, removals = append(want, fmt.Sprint("Removed by snapshot ", s.ID)), removals+1
			}
			had = has
		}
		assert.Equal(t, want, changes.FindAllString(runIcefs(t, 0, tableArgs("explain", tb, file.Location)...).stdout, -1), file.Location)
	}
	assert.NotZero(t, removals)
}

func TestExplainOtherPaths(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	for path, says := range map[string]string{"data": "it is a folder", ".": "it is a folder", ".icefs/status.json": "icefs makes this file", "nothing": "no such file"} {
		assert.Contains(t, runIcefs(t, 1, tableArgs("explain", tb, path)...).stderr, says)
	}
	path := tb.Path(tb.Live("data")[0].Location)
	assert.Equal(t, runIcefs(t, 0, tableArgs("explain", tb, path)...), runIcefs(t, 0, tableArgs("explain", tb, ".icefs/json/"+path+".jsonl")...))
}
