package mend

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/inspect/survey"
	"icefs/internal/testkit/testlake"
)

func (f *fixture) planRollback(id int64) *Plan {
	f.t.Helper()
	opened := f.open()
	for _, s := range opened.History().Snapshots() {
		if s.ID == id {
			plan, err := Rollback(f.t.Context(), opened, s)
			require.NoError(f.t, err)
			return plan
		}
	}
	require.FailNow(f.t, "no such snapshot")
	return nil
}

// setProperty is another writer's commit that adds no snapshot.
func (f *fixture) setProperty(name, value string) {
	document := f.ReadMetadata(f.t)
	document["properties"].(jsonObject)[name] = value
	f.writeVersion(2, document)
}

func TestADropYieldsToAnotherSnapshot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	f.remove(f.newest("data"))
	plan := f.plan(dropping)
	f.apply(f.planRollback(f.previous().ID))
	f.requireNoCommit(plan, errOutdated)
}

func TestADropKeepsAnotherWritersProperty(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	f.remove(f.newest("data"))
	plan := f.plan(dropping)
	f.setProperty("owner", "another")
	f.apply(plan)
	f.requireNothingToDo()
	assert.Equal(t, "another", f.open().Meta().Properties["owner"])
}

func TestAPlanYieldsToAnotherMasterKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	plan, document := f.planRollback(f.previous().ID), f.ReadMetadata(t)
	delete(document["properties"].(jsonObject), "encryption.key-id")
	f.writeVersion(2, document)
	f.requireNoCommit(plan, errOutdated)
}

func TestAMetadataFileThatIsFinishedMeanwhileIsKept(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	f.write(f.versionPath(2), []byte(`{"format-ver`))
	plan := f.plan(RepairOptions{})
	f.setProperty("owner", "a slow writer")
	f.requireNoCommit(plan, errOutdated)
}

func TestPruningKeepsAKeyThatAnotherWriterBeginsToUse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "history")
	plan, before := f.plan(pruning), f.keyIDs()
	used, err := survey.KeysToKeep(f.open().Meta())
	require.NoError(t, err)
	var unused []string
	for _, id := range before {
		if !used[id] {
			unused = append(unused, id)
		}
	}
	require.Greater(t, len(unused), 1)
	f.setProperty("a use that icefs does not know", unused[0])
	f.apply(plan)
	assert.Contains(t, f.keyIDs(), unused[0])
	assert.NotContains(t, f.keyIDs(), unused[1])
}

func TestOfManyRepairsAtOnceOneCommits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	victim := f.newest("data")
	f.remove(victim)
	plans := []*Plan{f.plan(dropping), f.plan(dropping), f.plan(dropping), f.plan(dropping)}
	failures := make([]error, len(plans))
	var running sync.WaitGroup
	for i, plan := range plans {
		running.Go(func() { _, failures[i] = plan.Apply(t.Context(), false) })
	}
	running.Wait()
	assert.ElementsMatch(t, []error{nil, errOutdated, errOutdated, errOutdated}, failures)
	assert.Len(t, f.open().History().Snapshots(), len(f.Snapshots)+1)
	assert.Len(t, f.rows(), int(f.Current.RowCount-victim.RecordCount))
}

func TestRollbackAndBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "deletes")
	assert.False(t, f.planRollback(f.Current.ID).Changes())
	plan := f.planRollback(f.Snapshots[0].ID)
	assert.Contains(t, wordsOf(plan), "the rows that it deleted by position come back")
	require.NoError(t, plan.Check(t.Context(), false))
	f.apply(plan)
	assert.Len(t, f.rows(), int(f.Snapshots[0].RowCount))

	plan = f.planRollback(f.Current.ID)
	assert.Contains(t, wordsOf(plan), "not among the current snapshot's retained ancestors")
	f.apply(plan)
	assert.Len(t, f.rows(), int(f.Current.RowCount))
}

func TestRollbackNamesADamagedTarget(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	f.remove(testlake.File{Location: snapshotIn(f.ReadMetadata(t), f.previous().ID)["manifest-list"].(string)})
	assert.Contains(t, wordsOf(f.planRollback(f.previous().ID)), "damaged")
}

func TestRollbackYieldsToAnotherWriter(t *testing.T) {
	t.Parallel()
	t.Run("main has moved", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		plan := f.planRollback(f.Snapshots[0].ID)
		f.apply(f.planRollback(f.previous().ID))
		f.requireNoCommit(plan, errOutdated)
	})
	t.Run("the target has expired", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		plan, document := f.planRollback(f.Snapshots[0].ID), f.ReadMetadata(t)
		document["snapshots"] = []any{snapshotIn(document, f.Current.ID)}
		f.writeVersion(2, document)
		f.requireNoCommit(plan, errOutdated)
	})
}

func TestRollbackRefusesAnExpiredSnapshot(t *testing.T) {
	t.Parallel()
	f := newCatalogFixture(t, "history")
	f.options.History = true
	opened := f.open()
	_, err := Rollback(t.Context(), opened, opened.History().Snapshots()[len(opened.History().Snapshots())-1])
	assert.ErrorContains(t, err, "has expired")
}
