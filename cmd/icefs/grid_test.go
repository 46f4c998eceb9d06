package main

import (
	"bufio"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func gridInto(out *strings.Builder, align string, header ...string) *grid {
	g := newGrid(align, header...)
	g.out, g.coloured = bufio.NewWriter(out), false
	return g
}

func TestGridAlignsWhatATerminalShows(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	g, long := gridInto(&out, "lr", "NAME", "N", "NOTE"), strings.Repeat("x", widestColumn+1)
	for _, row := range [][]string{{"東京", "1", ""}, {"a\x1bb", "100", "c"}, {"", "2", "d"}, {long, "3", "e"}} {
		require.NoError(t, g.add(row...))
	}
	require.NoError(t, g.flush())
	assert.Equal(t, "NAME      N  NOTE\n東京      1\na\\x1bb  100  c\n          2  d\n"+long+"    3  e\n", out.String())
}

func TestGridHoldsOnlyItsFirstRows(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	g := gridInto(&out, "", "N")
	for range 2 * measuredRows {
		require.NoError(t, g.add("row"))
	}
	assert.Equal(t, 1+2*measuredRows, strings.Count(out.String(), "\n"))
}

// It sets the environment, so it cannot run in parallel.
func TestColourOnlyOnATerminal(t *testing.T) {
	tb := testlake.Copy(t, "parquet_basic")
	testlake.Flip(t, tb.Stored(tb.Live("manifest-list")[0].Location), 100)
	t.Setenv("TERM", "xterm")
	for _, args := range [][]string{tableArgs("log", tb), tableArgs("ls", tb), tableArgs("verify", tb), tableArgs("explain", tb, ".icefs/current/manifest-list.avro")} {
		t.Setenv("NO_COLOR", "")
		piped, coloured := runIcefs(t, anyExit, args...).stdout, icefsOnTerminal(t, anyExit, args...).stdout
		assert.Contains(t, coloured, "\x1b[31m", args[0])
		assert.Equal(t, piped, escapeSequence.ReplaceAllString(coloured, ""), "colour moves no column")
		t.Setenv("NO_COLOR", "1")
		assert.Equal(t, piped, icefsOnTerminal(t, anyExit, args...).stdout)
	}
}

var escapeSequence = regexp.MustCompile("\x1b\\[\\d+m")
