package written

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/uncommitted"
	"icefs/metaindex"
)

// A copy of the folder at each step that changes it stands for a daemon that was killed there.
func TestACrashLeavesACommittedTwinAndNothingElseForGood(t *testing.T) {
	s, data := newSite(t, false), smallParquet(t)
	e := s.mount()
	var copying sync.Mutex
	var crashes []string
	before := store.CrashPoint
	t.Cleanup(func() { store.CrashPoint = before })
	store.CrashPoint = func() {
		copying.Lock()
		defer copying.Unlock()
		crashes = append(crashes, t.TempDir())
		assert.NoError(t, os.CopyFS(crashes[len(crashes)-1], os.DirFS(s.options.Name)))
	}
	s.write(e, "data/aborted", data)
	require.NoError(t, e.Remove(t.Context(), "data/aborted", false))
	s.write(e, "data/a", data)
	batch := e.Begin()
	twin := s.twin(batch, "data/a")
	s.land(twin)
	batch.Release(t.Context(), nil)
	e.background.Wait()
	store.CrashPoint = before

	outcomes := map[bool]int{}
	for step, folder := range crashes {
		after := *s
		after.options.Name = folder
		mount := after.mount()
		require.NoError(t, store.IgnoreGone(mount.Remove(t.Context(), "data/a", false)), "the engine takes the commit for failed")
		require.NoError(t, after.cleanAfter(2*uncommitted.CleanAge))
		latest := after.latest()
		file, err := latest.Files().Lookup(t.Context(), latest.Files().Path(twin.Location))
		require.NoError(t, err)
		var want []string
		if file.Kind == metaindex.Data {
			want = []string{file.Path}
			assert.NotEmpty(t, after.plaintext(twin))
		}
		outcomes[want != nil]++
		assert.Equal(t, want, after.stored("data"), "step %d", step)
		assert.False(t, slices.ContainsFunc(after.stored(""), func(name string) bool { return strings.HasPrefix(name, keyrecord.EnginesDir) }), "step %d", step)
	}
	assert.Len(t, outcomes, 2)
}
