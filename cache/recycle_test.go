package cache_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
)

func TestALargeLocalFileKeepsOnlyBlocksThatAreWantedAgain(t *testing.T) {
	const block, blocks = 1 << 20, 48
	src := newSource(1, blocks*block, block, false)

	scanned := cache.New(2 * blocks * block)
	reader := open(t, scanned, "file", src)
	for off := int64(0); off < src.Size(); off += block / 4 {
		require.NoError(t, src.check(t.Context(), reader, off, block/4))
	}
	assert.Less(t, scanned.Stats().Bytes, int64(blocks*block/4))

	probed := cache.New(2 * blocks * block)
	reader = open(t, probed, "file", src)
	probe := func() {
		for i := range int64(blocks) {
			require.NoError(t, src.check(t.Context(), reader, i*7%blocks*block, 100))
		}
	}
	probe()
	assert.Less(t, probed.Stats().Bytes, int64(blocks*block/4))
	probe()
	loads := probed.Stats().Loads
	probe()
	assert.Equal(t, loads, probed.Stats().Loads, "blocks that were loaded twice stay")
}
