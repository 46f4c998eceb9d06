package variant

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestContainersOfEveryWidth(t *testing.T) {
	for _, count := range []int{0, 1, 255, 256, 70_000} {
		ids, offsets := make([]int, count), make([]int, count)
		for i := range count {
			ids[i], offsets[i] = 300*i, count-1-i
		}
		data := bytes.Repeat([]byte{True}, count)
		for kind, ids := range map[Kind][]int{Object: ids, Array: nil} {
			encoded := AppendContainer(nil, kind, ids, offsets, data)
			require.Equal(t, kind, KindOf(encoded[0]))
			c, err := ParseContainer(append(encoded, Null))
			require.NoError(t, err)
			require.Equal(t, count, c.Len)
			require.Equal(t, data, c.Data)
			for i := range count {
				if c.Offset(i) != offsets[i] || ids != nil && c.ID(i) != ids[i] {
					t.Fatalf("member %d of %d differs", i, count)
				}
			}
			_, err = ParseContainer(encoded[:len(encoded)-1])
			require.ErrorIs(t, err, errCut)
		}
	}
}

func TestDictionary(t *testing.T) {
	encoded := []byte("\x41\x02\x00\x00\x00\x01\x00\x03\x00zab") // two bytes to a number
	d, rest, err := ParseDictionary(append(encoded, True))
	require.NoError(t, err)
	require.Equal(t, []byte{True}, rest)
	key, err := d.Key(1)
	require.NoError(t, err)
	require.Equal(t, "ab", string(key))
	_, err = d.Key(2)
	require.Error(t, err)
	for size := range encoded {
		_, _, err := ParseDictionary(encoded[:size])
		require.Error(t, err, size)
	}
}
