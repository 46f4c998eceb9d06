package metaindex

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
)

func TestFullIndexRefusesTheSameManifestsWhateverTheWorkers(t *testing.T) {
	s := &source{files: map[string][]byte{}}
	var manifests []row
	for m := range 10 {
		files := make([]row, 2000)
		for i := range files {
			files[i].path = fmt.Sprintf("%d/%04d", m, i)
		}
		manifests = append(manifests, row{path: fmt.Sprint("m", m)})
		s.files[manifests[m].path] = manifestOf(files...)
	}
	s.files["list"] = list(manifests...)
	for _, workers := range []int{1, 3, 16} {
		x := newIndex(Config{Source: s, Workers: workers, Roots: []File{{Location: "list", Kind: ManifestList}}}, memory.NewBudget(1200<<10))
		require.NoError(t, x.Wait(t.Context()))
		require.NoError(t, x.Retry(t.Context()))
		assert.Equal(t, 1+10+3*2000, x.Progress().Files)
		assert.Equal(t, 7, x.Progress().Failed)
		assert.NoError(t, lookup(t, x, "m2").Err)
		assert.ErrorContains(t, lookup(t, x, "m3").Err, "over 1 MiB")
		assert.Equal(t, fault.Unreadable, fault.Of(lookup(t, x, "m9").Err), "a lack of memory is not damage")
		x.Close()
	}
}

func TestLargeReadingWaitsForItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newReadAhead(100)
		first, second := b.issue(), b.issue()
		second.take(100)
		first.take(1000)
		done := make(chan bool, 1)
		go func() {
			second.take(1000)
			done <- true
		}()
		synctest.Wait()
		assert.Empty(t, done)
		first.end()
		<-done
	})
}
