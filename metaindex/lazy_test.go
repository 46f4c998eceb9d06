package metaindex

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/keymeta"
)

// commits makes lists l0 (the current one), l1 and so on. Each names the manifests c0 to c7, which
// all share, and one of its own. Manifest M names the file d/M.
func commits(count int) (*source, []string) {
	src := &source{files: map[string][]byte{}}
	var lists []string
	var shared []row
	add := func(name string) row {
		src.files[name] = manifestOf(row{path: "d/" + name, key: "key of " + name})
		return row{path: name, key: "k"}
	}
	for i := range 8 {
		shared = append(shared, add(fmt.Sprint("c", i)))
	}
	for i := range count {
		lists = append(lists, fmt.Sprint("l", i))
		src.files[lists[i]] = list(append(slices.Clone(shared), add(fmt.Sprint("m", i)))...)
	}
	return src, lists
}

func (s *source) lazy(t *testing.T, budget *memory.Budget, previous *Index, lists ...string) *Index {
	config := Config{Source: s, Encrypted: true, Workers: 16, Lazy: true, Previous: previous}
	for _, location := range lists {
		config.Roots = append(config.Roots, File{Location: location, Kind: ManifestList, KeyRef: keymeta.Ref{KeyID: "k"}, Needed: true})
	}
	x := newIndex(config, budget)
	t.Cleanup(x.Close)
	return x
}

// newlyOpened returns what has been opened since the last call, once all reading has ended.
func (s *source) newlyOpened() []string {
	synctest.Wait()
	opened := slices.Sorted(slices.Values(s.opened))
	s.opened = nil
	return opened
}

func TestALazyIndexReadsOnlyWhatIsAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, lists := commits(20)
		x := src.lazy(t, memory.Process(), nil, lists...)
		_, _, err := x.Lookup(task.NoWait, "d/c0")
		assert.ErrorIs(t, err, context.Canceled)
		require.NoError(t, x.Retry(t.Context()))
		assert.Empty(t, src.newlyOpened())

		lookup(t, x, "d/c0")
		assert.Equal(t, []string{"c0", "l0"}, src.newlyOpened())
		lookup(t, x, "d/m0")
		assert.Equal(t, strings.Fields("c1 c2 c3 c4 c5 c6 c7 m0"), src.newlyOpened())
		lookup(t, x, "d/m1")
		assert.Equal(t, []string{"l1", "m1"}, src.newlyOpened())

		_, manifests, _, err := x.Entries(t.Context(), "l17")
		require.NoError(t, err)
		assert.Len(t, manifests, 9)
		assert.Equal(t, []string{"l17"}, src.newlyOpened())
		lookup(t, x, "d/m17")
		assert.Equal(t, []string{"m17"}, src.newlyOpened())

		assert.False(t, x.Progress().Complete)
		_, found, err := x.Lookup(t.Context(), "orphan")
		assert.Equal(t, []any{false, nil, true}, []any{found, err, x.Progress().Complete})
		assert.Len(t, src.newlyOpened(), 2*17)
	})
}

func TestTheCurrentSnapshotsKeysWinWhateverIsAskedFirst(t *testing.T) {
	src := &source{files: map[string][]byte{
		"current": list(row{path: "m1", key: "k"}), "m1": manifestOf(row{path: "a", key: "true"}),
		"forged": list(row{path: "m2", key: "k"}, row{path: "m1", key: "false"}), "m2": manifestOf(row{path: "a", key: "false"}),
	}}
	x := src.lazy(t, memory.Process(), nil, "current", "forged")
	for _, path := range []string{"forged", "m2"} {
		_, _, _, err := x.Entries(t.Context(), path)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"k", "true"}, []string{lookup(t, x, "m1").KeyMetadata, lookup(t, x, "a").KeyMetadata})
}

func TestALazyRetryStopsAfterWhatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, lists := commits(3)
		x := src.lazy(t, memory.Process(), nil, lists...)
		src.before = func(_ context.Context, file File) error {
			if file.Path == "c0" {
				return errors.New("throttled")
			}
			return nil
		}
		failed, _, _, err := x.Entries(t.Context(), "c0")
		require.NoError(t, err)
		require.Error(t, failed.Err)
		src.newlyOpened()
		src.before = nil
		require.NoError(t, x.Retry(t.Context()))
		lookup(t, x, "d/c0")
		assert.Equal(t, []string{"c0", "c1"}, src.newlyOpened(), "c1 is read ahead")
	})
}

func TestConcurrentCallersShareEachReading(t *testing.T) {
	src, lists := commits(40)
	x := src.lazy(t, memory.Process(), nil, lists...)
	var callers sync.WaitGroup
	for i, list := range lists {
		callers.Go(func() {
			if i%2 == 0 {
				_, manifests, _, err := x.Entries(t.Context(), list)
				assert.Equal(t, []any{9, nil}, []any{len(manifests), err})
			}
			file, _, err := x.Lookup(t.Context(), fmt.Sprint("d/m", i))
			assert.Equal(t, []any{fmt.Sprint("key of m", i), nil}, []any{file.KeyMetadata, err})
		})
	}
	callers.Wait()
	assert.Len(t, src.opened, len(src.files))
}

func TestAClosedIndexDoesNotCallAFileAbsent(t *testing.T) {
	src, lists := commits(1)
	x := src.lazy(t, memory.Process(), nil, lists...)
	x.Close()
	_, _, err := x.Lookup(t.Context(), "d/m0")
	assert.ErrorIs(t, err, errClosed)
}

func TestCatchUpReadsOnlyWhatIsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, lists := commits(6)
		old := src.lazy(t, memory.Process(), nil, lists[2:]...)
		lookup(t, old, "d/m3")
		src.newlyOpened()
		x := src.lazy(t, memory.Process(), old, lists...)
		require.NoError(t, x.CatchUp(t.Context()))
		old.Retire()
		lookup(t, x, "d/m3")
		assert.Equal(t, strings.Fields("l0 l1 m0 m1"), src.newlyOpened())
		assert.Nil(t, x.previous)
		assert.Equal(t, "key of m5", lookup(t, old, "d/m5").KeyMetadata, "a call on the old version still gets its answer")
	})
}

func TestARefreshSharesTheText(t *testing.T) {
	files := make([]row, 5000)
	for i := range files {
		files[i] = row{path: fmt.Sprintf("%0400d", i), key: fmt.Sprint("key ", i)}
	}
	src := &source{files: map[string][]byte{}}
	for m := range 10 {
		src.files[fmt.Sprint("m", m)] = manifestOf(files[m*500 : (m+1)*500]...)
		src.files[fmt.Sprint("rewritten", m)] = src.files[fmt.Sprint("m", m)]
	}
	for _, name := range []string{"m", "rewritten"} {
		var manifests []row
		for m := range 10 {
			manifests = append(manifests, row{path: fmt.Sprint(name, m), key: "k"})
		}
		src.files[name] = list(manifests...)
	}
	const oneIndex = 5000 * (400 + entryCost + 16)
	budget := memory.NewBudget(oneIndex * 3 / 2)
	x := src.lazy(t, budget, nil, "m")
	require.NoError(t, x.Wait(t.Context()))
	for _, list := range []string{"m", "rewritten", "m"} {
		old := x
		x = src.lazy(t, budget, old, list)
		require.NoError(t, x.CatchUp(t.Context()))
		old.Retire()
		require.Zero(t, x.Progress().Failed)
		assert.InEpsilon(t, oneIndex, budget.Used(), 0.05)
		assert.Equal(t, "key 4999", lookup(t, x, files[4999].path).KeyMetadata)
	}
	x.Close()
	assert.Zero(t, budget.Used())
}

func TestAFullIndexRecoversWhenMemoryIsFreed(t *testing.T) {
	src, lists := commits(2)
	budget := memory.NewBudget(1 << 20)
	other := budget.Open("another table", "")
	require.NoError(t, other.Charge(1<<20))
	x := src.lazy(t, budget, nil, lists...)
	require.NoError(t, x.Wait(t.Context()))
	assert.ErrorIs(t, lookup(t, x, "l0").Err, memory.ErrFull)
	other.Close()
	require.NoError(t, x.Retry(t.Context()))
	assert.Equal(t, Progress{Complete: true, Files: 22, Found: 12, Read: 12}, x.Progress())
}
