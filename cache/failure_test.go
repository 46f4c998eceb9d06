package cache_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/base/fault"
)

// Otherwise the last of n readers would sit through n time-outs.
func TestWaitersShareOneFailedLoad(t *testing.T) {
	localAndRemote(t, func(t *testing.T, remote bool) {
		c, src, gate, outage := cache.New(mib), newSource(1, kib, kib, remote), make(chan struct{}), errors.New("outage")
		src.before = func(span) error { <-gate; return outage }
		var readers sync.WaitGroup
		for range 8 {
			r := open(t, c, "f", src)
			readers.Go(func() { assert.ErrorIs(t, src.check(t.Context(), r, 0, 10), outage) })
		}
		synctest.Wait()
		close(gate)
		readers.Wait()
		assert.Len(t, src.seen(), 1)
	})
}

// The kernel asks for a failing range again and again.
func TestRereadingOneRangeGetsNoPrefetch(t *testing.T) {
	localAndRemote(t, func(t *testing.T, remote bool) {
		src := newSource(1, 4*mib, 128*kib, remote)
		r := open(t, cache.New(256*mib), "f", src)
		for range 32 {
			require.NoError(t, src.check(t.Context(), r, 0, 128*kib))
		}
		synctest.Wait()
		assert.Equal(t, []span{{0, 128 * kib}}, src.seen())
	})
}

func TestSmallReadsInADamagedBlockFetchOnlyTheirRange(t *testing.T) {
	localAndRemote(t, func(t *testing.T, remote bool) {
		const block, page = 256 * kib, 4 * kib
		src := newSource(1, block, block, remote)
		src.before = func(s span) error {
			if s.end == block {
				return fault.New(fault.Corrupt, "bad last page")
			}
			return nil
		}
		r, want := open(t, cache.New(mib), "f", src), []span{{0, block}}
		for off := int64(0); off < block; off += page {
			err := src.check(t.Context(), r, off, page)
			assert.Equal(t, off == block-page, err != nil, "at %d: %v", off, err)
			want = append(want, span{off, off + page})
		}
		assert.Equal(t, want, src.seen())
	})
}
