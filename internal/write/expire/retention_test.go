package expire

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
)

// The snapshots 1 to 5 are on main, 6 and 7 branch off 2, and 8 and 9 were rolled back.
func TestRetentionIsJavas(t *testing.T) {
	t.Parallel()
	now, days := time.UnixMilli(2e12), func(n int64) int64 { return n * day.Milliseconds() }
	var snapshots []jsonObject
	for i, s := range [][2]int64{{0, 30}, {1, 20}, {2, 10}, {3, 5}, {4, 1}, {2, 15}, {6, 12}, {3, 9}, {4, 2}} { // parent, age
		snapshots = append(snapshots, jsonObject{"snapshot-id": i + 1, "parent-snapshot-id": s[0], "sequence-number": i + 1, "timestamp-ms": now.UnixMilli() - days(s[1]), "manifest-list": fmt.Sprint("/t/metadata/", i)})
	}
	ref := func(kind string, id int, limits ...any) jsonObject {
		r := jsonObject{"type": kind, "snapshot-id": id}
		for pair := range slices.Chunk(limits, 2) {
			r[pair[0].(string)] = pair[1]
		}
		return r
	}
	for name, c := range map[string]struct {
		options          Options
		properties, refs jsonObject
		removed          []int64
		oldRefs          []string
	}{
		"five days, to the millisecond":       {removed: []int64{1, 2, 3, 6, 7, 8}},
		"flags":                               {options: Options{OlderThan: new(time.Duration(0)), Keep: 3}, removed: []int64{1, 2, 6, 7, 8, 9}},
		"the table's age":                     {properties: jsonObject{"history.expire.max-snapshot-age-ms": fmt.Sprint(days(11))}, removed: []int64{1, 2, 6, 7}},
		"the table's count":                   {properties: jsonObject{"history.expire.min-snapshots-to-keep": "4"}, removed: []int64{1, 6, 7, 8}},
		"a flag beats a property":             {options: Options{Keep: 1}, properties: jsonObject{"history.expire.min-snapshots-to-keep": "4"}, removed: []int64{1, 2, 3, 6, 7, 8}},
		"a tag keeps no parent":               {options: Options{Keep: 2}, refs: jsonObject{"t": ref("tag", 7)}, removed: []int64{1, 2, 3, 6, 8}},
		"a branch does":                       {options: Options{Keep: 2}, refs: jsonObject{"b": ref("branch", 7)}, removed: []int64{1, 2, 3, 8}},
		"a ref beats a flag":                  {options: Options{Keep: 1}, refs: jsonObject{"b": ref("branch", 7, "min-snapshots-to-keep", 3)}, removed: []int64{1, 3, 8}},
		"a young ancestor of a strict branch": {refs: jsonObject{"main": ref("branch", 5, "max-snapshot-age-ms", 1)}, removed: []int64{1, 2, 3, 4, 6, 7, 8}},
		"refs age, but for main": {
			properties: jsonObject{"history.expire.max-ref-age-ms": "1"},
			refs:       jsonObject{"old": ref("branch", 7), "own": ref("tag", 1, "max-ref-age-ms", days(30)), "dangling": ref("tag", 99)},
			removed:    []int64{2, 3, 6, 7, 8}, oldRefs: []string{"dangling", "old"},
		},
	} {
		refs, path := jsonObject{"main": ref("branch", 5)}, filepath.Join(t.TempDir(), "v1.metadata.json")
		maps.Copy(refs, c.refs)
		require.NoError(t, os.WriteFile(path, tablemeta.JSON(jsonObject{
			"format-version": 2, "location": "/t", "properties": c.properties, "current-snapshot-id": 5, "snapshots": snapshots, "refs": refs,
		}), 0o600))
		opened, err := table.Open(t.Context(), table.Options{Name: path})
		require.NoError(t, err)
		c.options.Now = now
		rule, err := retentionOf(opened, c.options)
		require.NoError(t, err)
		assert.Equal(t, c.removed, slices.Sorted(maps.Keys(rule.oldSnapshots())), name)
		assert.Equal(t, c.oldRefs, rule.oldRefs(), name)
		if c.options.Keep == 0 {
			assert.Equal(t, len(c.removed), Due(opened, now), name)
		}
		opened.Close()
	}
}

func TestAgesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "7d": 7 * day, "7D": 7 * day, " 7 days ": 7 * day, "1 Week": 7 * day, "36h": 36 * time.Hour, "1.5d": 36 * time.Hour,
		"1d12h": 36 * time.Hour, "1 day, 12 hrs ago": 36 * time.Hour, "30m": 30 * time.Minute, "500ms": time.Second / 2, "1y": 365 * day,
	} {
		got, err := ParseAge(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "7", "-1d", "d", "6M", "6 months", "1d 7", "1,5d", "999y", "2026-03-01"} {
		_, err := ParseAge(text)
		assert.Error(t, err, text)
	}
}
