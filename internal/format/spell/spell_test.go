package spell

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachByteIsEscapedAlikeAtAnyPlace(t *testing.T) {
	for b := range 256 {
		alone := String(nil, []byte{byte(b)})
		for place := range 19 {
			before, after := bytes.Repeat([]byte("a"), place), bytes.Repeat([]byte("~"), 18-place)
			want := `"` + string(before) + string(alone[1:len(alone)-1]) + string(after) + `"`
			require.Equal(t, want, string(String(nil, append(append(before, byte(b)), after...))))
		}
	}
}
