package table

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
)

// openMetadata opens the last of some metadata files, which it writes as v1, v2 and so on.
func openMetadata(t *testing.T, options Options, files ...string) (*Table, error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "metadata")
	require.NoError(t, os.Mkdir(dir, 0o700))
	for i, members := range files {
		options.Name = filepath.Join(dir, "v"+string(rune('1'+i))+".metadata.json")
		require.NoError(t, os.WriteFile(options.Name, []byte(`{"format-version":1,"location":"/t",`+members+`}`), 0o600))
	}
	options.Dialer = &store.Dialer{}
	t.Cleanup(func() { _ = options.Dialer.Close() })
	table, err := Open(t.Context(), options)
	if err == nil {
		t.Cleanup(table.Close)
	}
	return table, err
}

// In rolledBack, 2 was current from 2000 until 3000 ms, and 3 was only staged.
const rolledBack = `"current-snapshot-id":1,
	"snapshots":[{"snapshot-id":1,"timestamp-ms":1000,"manifests":[]},
		{"snapshot-id":2,"parent-snapshot-id":1,"timestamp-ms":2000,"manifests":[]},
		{"snapshot-id":3,"parent-snapshot-id":2,"timestamp-ms":2500,"manifests":[]}],
	"refs":{"1":{"snapshot-id":2,"type":"tag"},"tag":{"snapshot-id":2,"type":"tag"},"lost":{"snapshot-id":9,"type":"branch"}},
	"snapshot-log":[{"snapshot-id":1,"timestamp-ms":1000},{"snapshot-id":2,"timestamp-ms":2000},{"snapshot-id":1,"timestamp-ms":3000}]`

func TestResolve(t *testing.T) {
	table, err := openMetadata(t, Options{Snapshot: "3"}, rolledBack)
	require.NoError(t, err)
	for name, want := range map[string][]any{"1": {1, true}, "tag": {2, true}, "main": {1, false}} {
		chosen, err := table.history.Resolve(name)
		require.NoError(t, err)
		assert.Equal(t, want, []any{int(chosen.ID), chosen.OwnSchema}, name)
	}
	_, err = table.history.Resolve("mian")
	assert.ErrorContains(t, err, `its refs are "1", "lost", "main", "tag"`)
	_, err = table.history.Resolve("lost")
	assert.ErrorContains(t, err, "snapshot 9, which the table no longer has")

	table, err = openMetadata(t, Options{}, `"snapshots":[]`)
	require.NoError(t, err)
	_, err = table.history.Selected()
	assert.ErrorIs(t, err, ErrEmpty)
}

func TestAsOfGoesByTheSnapshotLog(t *testing.T) {
	for ms, want := range map[int64]int64{1000: 1, 1999: 1, 2000: 2, 2999: 2, 3000: 1} {
		table, err := openMetadata(t, Options{AsOf: new(time.UnixMilli(ms))}, rolledBack)
		require.NoError(t, err)
		chosen, err := table.history.Selected()
		require.NoError(t, err)
		assert.Equal(t, []any{want, true, 1}, []any{chosen.ID, chosen.OwnSchema, len(table.history.snapshots)}, ms)
	}
	for members, says := range map[string]string{rolledBack: "log begins at", `"snapshots":[]`: "no snapshot log", `"snapshot-log":7`: "malformed"} {
		_, err := openMetadata(t, Options{AsOf: new(time.UnixMilli(999))}, members)
		assert.ErrorContains(t, err, says)
	}
}

func TestAsOfWithHistoryReadsOlderLogs(t *testing.T) {
	const expired = `"current-snapshot-id":4,"snapshots":[{"snapshot-id":4,"manifests":[]}],"snapshot-log":[{"snapshot-id":4,"timestamp-ms":9000}]`
	older := `"last-updated-ms":3000,` + rolledBack
	table, err := openMetadata(t, Options{History: true, AsOf: new(time.UnixMilli(2100))}, older, expired)
	require.NoError(t, err)
	assert.Equal(t, "2", table.options.Snapshot)
	_, err = openMetadata(t, Options{History: true, AsOf: new(time.UnixMilli(5000))}, older, expired)
	assert.ErrorContains(t, err, "log begins at", "a lost metadata file may have had a commit before that time")
}

func TestAncestorsEndAtACircleOrAGap(t *testing.T) {
	table, err := openMetadata(t, Options{}, `"snapshots":[{"snapshot-id":1,"parent-snapshot-id":2},
		{"snapshot-id":2,"parent-snapshot-id":1},{"snapshot-id":3,"parent-snapshot-id":9}]`)
	require.NoError(t, err)
	for start, want := range map[int64][]int64{1: {1, 2}, 3: {3}, 9: nil} {
		var ids []int64
		for s := range table.history.Ancestors(start) {
			ids = append(ids, s.ID)
		}
		assert.Equal(t, want, ids)
	}
}
