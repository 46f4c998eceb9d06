package parquetcrypt

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVerifyInParallelSaysWhatVerifySays(t *testing.T) {
	whole := stretchSize
	t.Cleanup(func() { stretchSize = whole })
	withStray := takeApart(fixture("arrow-cpp-v2idx.encrypted"))
	withStray.data = slices.Concat(withStray.data, []byte("hidden"))
	rng := rand.New(rand.NewPCG(3, 3))
	for _, sound := range [][]byte{fixture("java-v2.encrypted"), withStray.withFooter(withStray.footer)} {
		dataEnd := must(open(sound, testOptions)).dataEnd
		for round := range 40 {
			var offsets []int64
			for range round % 4 {
				offsets = append(offsets, 4+rng.Int64N(dataEnd-4))
			}
			r := must(open(flipped(sound, offsets...), testOptions))
			stretchSize = whole
			want, wantErr := r.Verify()

			stretchSize = 1 + rng.Int64N(dataEnd/4)
			var admitted, released atomic.Int64
			got, err := r.VerifyInParallel(func() func() {
				admitted.Add(1)
				return func() { released.Add(1) }
			})
			assert.Equal(t, want, got, "flips at %v", offsets)
			if wantErr == nil {
				require.NoError(t, err)
			} else {
				require.EqualError(t, err, wantErr.Error())
			}
			assert.Greater(t, admitted.Load(), int64(1))
			assert.Equal(t, admitted.Load(), released.Load())
		}
	}
}
