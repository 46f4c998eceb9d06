package expire

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/mend"
)

func TestWhatStaysIsWhatJavaSaysTheHeadsNeed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"parquet_rich", "deletes", "history", "upgraded", "v4", "plain_v1", "position_deletes"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := inFolder(t, name)
			before := testlake.Fingerprint(t, f.Lake)
			assert.Contains(t, fmt.Sprint(f.plan(onlyHeads).Lines), "cannot be undone")
			require.Equal(t, before, testlake.Fingerprint(t, f.Lake))
			f.expire(onlyHeads)
			for _, s := range f.Snapshots {
				assert.Equal(t, len(s.Refs) > 0, slices.Contains(f.retained(), s.ID))
			}
			f.requireOnlyNeeded()
			assert.Empty(t, f.open().Meta().MetadataLog)
			assert.Empty(t, f.open().Keys().Unused())
		})
	}
}

func TestWhatJavasExpiryLeftGoesToo(t *testing.T) {
	t.Parallel()
	keepAll := Options{OlderThan: withOrphans.OlderThan, Now: onlyHeads.Now}
	for _, onlyKeysLeadThere := range []bool{false, true} {
		f := inFolder(t, "history")
		for _, path := range f.paths() {
			if onlyKeysLeadThere && filepath.Ext(path) == ".json" && f.at(path) != f.Metadata {
				require.NoError(t, os.Remove(f.at(path)))
			}
		}
		f.expire(keepAll)
		assert.Len(t, f.retained(), len(f.Snapshots))
		f.requireOnlyNeeded()
	}
}

func TestNothingToExpireChangesNothing(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	f.age()
	assert.False(t, f.plan(Options{OlderThan: withOrphans.OlderThan}).Changes())
}

func TestANamedSnapshotGoesAlone(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	options := Options{Snapshots: []string{"main~1"}, Now: onlyHeads.Now.Add(1000 * day)}
	f.refuse(Options{Snapshots: []string{"main"}}, "is the current one")
	f.refuse(Options{Snapshots: []string{"1234567890123456789"}}, "1234567890123456789")
	f.expire(options)
	assert.Equal(t, []int64{f.Snapshots[0].ID, f.Snapshots[2].ID}, f.retained())
	f.requireOnlyNeeded()
	inFolder(t, "parquet_rich").refuse(Options{Snapshots: []string{"first-load"}}, `the ref "first-load"`)
}

func TestDamagedNeedsProof(t *testing.T) {
	t.Parallel()
	f, damaged := inFolder(t, "deletes"), Options{Damaged: true}
	list := f.onlyOld("manifest-list")
	f.hook(func(op, name string) error {
		if op == "open" && name == list {
			return os.ErrNotExist // though it is listed
		}
		return nil
	}, nil)
	f.refuse(damaged, "may well be sound")
	f.wrap = nil
	testlake.Flip(t, f.at(list), 100)
	assert.Contains(t, f.expire(damaged), list+" is corrupt")
	assert.NotContains(t, f.retained(), f.Snapshots[0].ID)
	assert.Len(t, f.retained(), len(f.Snapshots)-1)
	f.requireSound()

	testlake.Flip(t, f.Stored(f.Live("data")[0].Location), 100)
	f.refuse(damaged, "is the current one")
}

func TestAKeyThatOnlyOlderMetadataHasStopsEverything(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	f.commit(commit.Options{}, update.RemoveKey{ID: f.open().Meta().ByID(f.Snapshots[1].ID).Key.KeyID})
	f.refuse(Options{Snapshots: []string{"main~2"}}, "no-key")
	f.refuse(Options{Damaged: true}, "run `icefs repair` first")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for says, spoil := range map[string]func(*fixture){
		"gc.enabled=false":       func(f *fixture) { f.setProperty("gc.enabled", "false") },
		"max-ref-age-ms":         func(f *fixture) { f.setProperty("history.expire.max-ref-age-ms", "7d") },
		"is corrupt":             func(f *fixture) { testlake.Flip(f.t, f.Stored(f.Live("manifest")[0].Location), 100) },
		"is missing":             func(f *fixture) { require.NoError(f.t, os.Remove(f.Stored(f.Live("manifest")[0].Location))) },
		"newer-metadata":         func(f *fixture) { f.write("metadata/v99.metadata.json", string(testlake.ReadFile(f.t, f.Metadata))) },
		"not the table's newest": func(f *fixture) { f.options.Name = f.at("metadata/v3.metadata.json") },
		"--map": func(f *fixture) {
			other := filepath.Join(f.Lake, "other")
			require.NoError(f.t, os.CopyFS(other, os.DirFS(f.Folder)))
			f.options.Mappings = []store.Mapping{store.NewMapping(f.Expected.Location, other)}
		},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			f := inFolder(t, "parquet_basic")
			spoil(f)
			f.refuse(onlyHeads, says)
		})
	}
	f := inFolder(t, "upgraded")
	f.refuse(withOrphans, string(fault.PlaintextSnapshot))
}

func TestDetachedDeletesNothingAndKeepsWhatItNeeds(t *testing.T) {
	t.Parallel()
	f, options := inFolder(t, "deletes"), onlyHeads
	before := f.paths()
	options.Detached = true
	require.NoError(t, f.try(options))
	require.Subset(t, f.paths(), before)

	detached := f.commit(commit.Options{Detached: true}, update.SetProperties{Updates: map[string]string{"a": "b"}})
	f.age()
	options.Detached, options.Orphans = false, true
	assert.Contains(t, f.expire(options), "detached/")
	assert.Len(t, f.retained(), 1)
	f.options.Name = detached.Metadata
	assert.Len(t, f.retained(), len(f.Snapshots))
	f.requireSound()
}

func TestARollbackBeforeTheCommitKeepsItsSnapshot(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "deletes")
	plan, oldest := f.plan(onlyHeads), f.Snapshots[0].ID
	f.commit(commit.Options{}, update.SetRef{Name: update.Main, Type: update.Branch, SnapshotID: oldest})
	_, err := plan.Apply(t.Context(), false)
	require.NoError(t, err)
	assert.Equal(t, []int64{oldest, f.Current.ID}, f.retained(), "the plan did not announce the old head")
	f.requireOnlyNeeded()
}

func TestARollbackAfterTheCommitFails(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "deletes")
	opened := f.open()
	rollback, err := mend.Rollback(t.Context(), opened, opened.History().Snapshots()[1])
	require.NoError(t, err)
	f.expire(onlyHeads)
	_, err = rollback.Apply(t.Context(), false)
	require.ErrorContains(t, err, "another writer")
	f.requireOnlyNeeded()
}
