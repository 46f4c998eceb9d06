package metaindex

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/memory"
)

func TestOnlyAManifestOfTheCurrentSnapshotIsReadAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, lists := commits(3)
		x := src.lazy(t, memory.Process(), nil, lists...)
		lookup(t, x, "c6")
		require.NoError(t, x.ReadAlone(t.Context(), "c6"))
		assert.Equal(t, "key of c6", lookup(t, x, "d/c6").KeyMetadata)
		assert.Equal(t, []string{"c6", "l0"}, src.newlyOpened())

		_, _, _, err := x.Entries(t.Context(), "l2")
		require.NoError(t, err)
		require.NoError(t, x.ReadAlone(t.Context(), "m2"))
		assert.Equal(t, []string{"l2"}, src.newlyOpened(), "an older snapshot's keys must not come first")

		require.NoError(t, x.Wait(t.Context()))
		assert.Len(t, src.newlyOpened(), len(src.files)-3)
	})
}

func TestManifestsThatAreWantedAloneAreReadSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, lists := commits(1)
		x := src.lazy(t, memory.Process(), nil, lists...)
		lookup(t, x, "c0")
		src.newlyOpened()
		arrive := make(chan struct{})
		src.before = func(context.Context, File) error { <-arrive; return nil }
		var callers sync.WaitGroup
		for i := 7; i > 3; i-- {
			for range 2 {
				callers.Go(func() { assert.NoError(t, x.ReadAlone(t.Context(), fmt.Sprint("c", i))) })
			}
			assert.Equal(t, []string{fmt.Sprint("c", i)}, src.newlyOpened())
		}
		close(arrive)
		callers.Wait()
		assert.Empty(t, src.newlyOpened())
	})
}

func TestADeletedEntryThatIsReadAloneYieldsToALiveOne(t *testing.T) {
	src := &source{files: map[string][]byte{
		"current": list(row{path: "added", key: "k"}, row{path: "removed", key: "k"}),
		"added":   manifestOf(row{path: "a", key: "new", size: 2}),
		"removed": manifestOf(row{path: "a", key: "old", size: 1, status: 2}, row{path: "b", key: "gone", status: 2}),
		"forged":  list(row{path: "other", key: "k"}), "other": manifestOf(row{path: "b", key: "false"}),
	}}
	x := src.lazy(t, memory.Process(), nil, "current", "forged")
	lookup(t, x, "removed")
	require.NoError(t, x.ReadAlone(t.Context(), "removed"))
	a := lookup(t, x, "a")
	assert.Equal(t, []any{"new", int64(2), "added"}, []any{a.KeyMetadata, a.Size, a.Parent})
	require.NoError(t, x.Wait(t.Context()))
	assert.Equal(t, "gone", lookup(t, x, "b").KeyMetadata)
}
