package tree

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/adopt"
	"icefs/internal/write/commit/update"
)

// expire removes all but the current snapshot as an engine does, and returns the files that it then deletes, and those that stay.
func (h *host) expire() (dead, live map[string][]byte) {
	h.t.Helper()
	load, meta := h.load()
	dead, live = h.scan(meta.Snapshots, nil), h.scan(currentOf(meta), nil)
	maps.DeleteFunc(dead, func(location string, _ []byte) bool { return live[location] != nil })
	tx := new(update.Transaction)
	for _, s := range meta.Snapshots {
		if s.ID != meta.CurrentSnapshotID {
			tx.Add(update.RemoveSnapshots{IDs: []int64{s.ID}})
		}
	}
	_, err := adopt.Commit(h.t.Context(), load.Table, h.Engine(), tx)
	require.NoError(h.t, err)
	_, meta = h.load()
	require.Len(h.t, meta.Snapshots, 1)
	return dead, live
}

func assertOnlyCurrentFilesAreStored(t *testing.T, tb *testlake.Table) {
	for _, file := range tb.Files {
		if _, err := os.Stat(tb.Stored(file.Location)); file.Kind != "statistics" {
			assert.Equal(t, slices.Contains(tb.Current.Files, file.Location), err == nil, file.Location)
		}
	}
}

func TestAnEngineDeletesWhatItHasExpired(t *testing.T) {
	t.Parallel()
	g := growingTable(t, "deletes", allCommits)
	driver, stale := g.writable(), mountOf(t, g.Table)
	before, _ := driver.load()
	dead, live := driver.expire()
	require.NotEmpty(t, dead)
	later := new(update.Transaction)
	later.Add(update.SetProperties{Updates: map[string]string{"a": "b"}})
	_, err := adopt.Commit(t.Context(), before.Table, driver.Engine(), later)
	require.NoError(t, err)

	for _, h := range []*host{driver, stale, mountOf(t, g.Table)} {
		assert.Equal(t, before.Metadata, h.read(before.MetadataLocation))
		for location, data := range dead {
			require.Equal(t, data, h.read(location), location)
		}
	}
	stored := testlake.Fingerprint(t, g.Folder)
	for location := range live {
		require.Equal(t, syscall.EPERM, driver.Writer().Remove(t.Context(), pathOf(location), false), location)
	}
	require.Equal(t, stored, testlake.Fingerprint(t, g.Folder))

	// The unlinks may come to a mount that has seen none of it.
	for _, h := range []*host{g.writable(), driver} {
		for location := range dead {
			require.NoError(t, h.Writer().Remove(t.Context(), pathOf(location), false), location)
			_, err := h.Stat(t.Context(), pathOf(location))
			require.Equal(t, fault.Missing, fault.Of(err), "%s: %v", location, err)
		}
	}
	assertOnlyCurrentFilesAreStored(t, g.Table)
	_, meta := driver.load()
	assert.Equal(t, live, driver.scan(meta.Snapshots, nil))
}

func TestExpiredFilesThatNoEngineUnlinksGoAsTheMountEnds(t *testing.T) {
	t.Parallel()
	g := growingTable(t, "deletes", allCommits)
	h := g.writable()
	h.expire()
	h.Committed(true)
	require.NoError(t, h.Close())
	assertOnlyCurrentFilesAreStored(t, g.Table)
}

func TestAnUnlinkSettlesTheSweepThatWasDue(t *testing.T) {
	t.Parallel()
	h := growingTable(t, "deletes", allCommits).writable()
	_, meta := h.load()
	h.expire()
	h.Committed(true)
	require.NoError(t, h.Writer().Remove(t.Context(), pathOf(meta.Snapshots[0].ManifestList), false))
	assert.False(t, h.lake.Load().cancelSweep())
}

func TestAnUnlinkThatDeletesNothingFails(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*growing){
		"a manifest is unreadable": func(g *growing) { testlake.Flip(g.t, g.Stored(g.Live("manifest")[0].Location), 100) },
		"gc is off": func(g *growing) {
			document := g.ReadMetadata(g.t)
			document["properties"].(map[string]any)["gc.enabled"] = "false"
			require.NoError(g.t, os.WriteFile(g.Metadata, tablemeta.JSON(document), 0o600))
		},
	} {
		g := growingTable(t, "deletes", allCommits)
		h := g.writable()
		dead, _ := h.expire()
		g.Metadata = filepath.Join(g.Folder, "metadata/v11.metadata.json")
		harm(g)
		stored := testlake.Fingerprint(t, g.Folder)
		for location := range dead {
			err := h.Writer().Remove(t.Context(), pathOf(location), false)
			assert.True(t, err != nil && fault.Of(err) != fault.Missing, "%s: %s: %v", name, location, err)
		}
		assert.Equal(t, stored, testlake.Fingerprint(t, g.Folder), name)
	}
}
