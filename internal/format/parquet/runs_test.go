package parquet

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRunsOfEveryWidth(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for width := range 33 {
		next := func() uint32 { return uint32(random.Uint64N(1 << width)) }
		var data []byte
		var want []uint32
		for range 20 {
			times, repeated := 1+random.IntN(20), next()
			data = append(binary.AppendUvarint(data, uint64(times)<<1), binary.LittleEndian.AppendUint32(nil, repeated)[:(width+7)/8]...)
			want = append(want, slices.Repeat([]uint32{repeated}, times)...)
			packed := make([]byte, times*width)
			for i := range 8 * times {
				want = append(want, next())
				for bit := range width {
					packed[(i*width+bit)/8] |= byte(want[len(want)-1]>>bit&1) << ((i*width + bit) % 8)
				}
			}
			data = append(binary.AppendUvarint(data, uint64(times)<<1|1), packed...)
		}
		runs, got := NewRuns(data, width), make([]uint32, len(want))
		var each []uint32
		require.True(t, runs.Each(len(want), func(n uint32, times int) { each = append(each, slices.Repeat([]uint32{n}, times)...) }))
		require.Equal(t, want, each, width)
		for part := range slices.Chunk(got, 13) {
			greatest, ok := ReadRuns(&runs, part)
			require.True(t, ok)
			require.Equal(t, slices.Max(part), greatest)
		}
		require.Equal(t, want, got, width)
		_, hasMore := ReadRuns(&runs, got[:1])
		require.False(t, hasMore)
	}
}
