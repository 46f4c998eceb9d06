package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestHistoryAddsExpiredSnapshots(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	logged := loggedSnapshots(t, tb, "--history")
	slices.Reverse(logged)
	require.Len(t, logged, len(tb.Expected.Snapshots))
	for i, want := range tb.Expected.Snapshots {
		assert.Equal(t, []any{want.ID, want.Expired, "ok"}, []any{logged[i].ID, logged[i].Expired, logged[i].Status})
	}
	without, with := listedByPath(t, tb), listedByPath(t, tb, "--history")
	for _, file := range tb.Expected.Files {
		assert.Equal(t, "ok", with[tb.Path(file.Location)].Status)
		if file.Expired && file.Kind == "manifest-list" {
			assert.Equal(t, "no-key", without[tb.Path(file.Location)].Status)
		}
	}
}

func TestHistoryRevivesALostKey(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	editChainOf(t, tb, 0, func(_, listKey map[string]any) { clear(listKey) })
	list := fileAddedBy(t, tb, 0, "manifest-list")
	assert.Regexp(t, `Next: icefs explain .* --history`, runIcefs(t, 1, tableArgs("explain", tb, list.Location)...).stderr)
	testlake.AssertPlaintext(t, []byte(runIcefs(t, 0, tableArgs("cat", tb, list.Location, "--history")...).stdout), list)
}
