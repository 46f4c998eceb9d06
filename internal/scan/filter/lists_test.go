package filter

import (
	"io"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter/syntax"
)

func TestTheEndOfALongListCounts(t *testing.T) {
	after := func(last ...string) (values []string) {
		for i := range 3 * maxProbes {
			values = append(values, strconv.Itoa(1000+i))
		}
		return append(values, last...)
	}
	for name, want := range map[string][]int{"id": {2}, "price": {0, 1}, "score": {2}, "": {0, 1, 2}} {
		got, err := matchesOf(t, Request{Column: name, Values: after("-2", "1.5", "2", "1e30")})
		require.NoError(t, err)
		require.Equal(t, want, got, name)
	}

	f, err := ForHistory(Request{Column: "id", Values: after("7e0")}, people)
	require.NoError(t, err)
	for only, want := range map[int64]bool{6: false, 7: true, 3999: true, 4000: false} {
		admits := func(op syntax.Op, v column.Value) bool {
			return op.Accepts(column.Compare(column.Long, column.IntValue(only), v))
		}
		require.Equal(t, want, f.MayMatch(func(Leaf) Range { return admits }), only)
	}
	search := f.NewTextSearch()
	_, err = io.WriteString(search, "id 7.")
	require.NoError(t, err)
	require.Equal(t, []Text{{[]int{1}, "7"}}, search.Found())
}
