package spell

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachByteIsEscapedAlikeAtAnyPlace(t *testing.T) {
	for b := range 256 {
		alone := appendEscaped(nil, []byte{byte(b)})
		for _, others := range []int{0, 1, 2, 3, 6, 7, 8, 15, 18, 25} {
			for place := range others + 1 {
				before, after := []byte("abcdefghijklmnopqrstuvwxyz"[:place]), bytes.Repeat([]byte("~"), others-place)
				want := `"` + string(before) + string(alone[1:len(alone)-1]) + string(after) + `"`
				require.Equal(t, want, string(String(nil, append(append(before, byte(b)), after...))))
			}
		}
	}
}
