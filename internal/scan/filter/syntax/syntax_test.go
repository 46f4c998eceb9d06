package syntax

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
)

func TestAnErrorPointsAtItsPlace(t *testing.T) {
	for before, after := range map[string]string{
		"a = 1 and ": "", "(a = 1": "", "a in (1, ": ")", "a = ": "'open", "a not ": "null", "a is ": "nil", "a = 1 ": "b = 2",
		"a between 1 ": "or 2", "a like 'x' escape ": "'ab'", "são = ": "‘x’", "a = 1": ")", "a.": "=1", "a = '1'::": "int",
	} {
		_, err := Parse(before + after)
		require.ErrorAs(t, err, new(fault.UsageError), before)
		assert.Equal(t, []string{"| " + before + after, "| " + strings.Repeat(" ", len([]rune(before))) + "^"}, strings.Split(err.Error(), "\n")[1:])
	}
}

func TestLimits(t *testing.T) {
	for _, source := range []string{
		strings.Repeat("(", 100_000), strings.Repeat("not ", MaxDepth) + "a", strings.Repeat("a or ", MaxComparisons) + "a", strings.Repeat(" ", MaxBytes) + "a",
	} {
		_, err := Parse(source)
		require.ErrorContains(t, err, "limit")
		assert.Less(t, len(err.Error()), 400)
	}
	list, err := Parse("a in (" + strings.Repeat("1,", 10*MaxComparisons) + "2)")
	require.NoError(t, err)
	assert.Len(t, list.Right, 10*MaxComparisons+1)
}

// Any text is read or refused, and what a message offers in its place is SQL that means what it says.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`not (a.b."c""d" between -1.5e3 and date '2026-03-01') or 'x''y' <> m.1`, "a not in (1, null) and b is not true", "a ilike '%x!_' escape '!'",
		"region=são paulo", "a=eu or b=3 && c", "name=O'Brien", "a~%x%", "a!=[x, y]", "order date is null", "a=‘x’", "a=NULL",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := Parse(source); err != nil {
			require.ErrorAs(t, err, new(fault.UsageError))
		}
		if err := RefuseSlips([]string{source, "a=1"}); err != nil {
			require.ErrorAs(t, err, new(fault.UsageError))
		}
		for _, short := range Shorts(source) {
			if short.Op == NotNull {
				continue
			}
			literal, err := Parse(short.Literally())
			require.NoError(t, err)
			require.Equal(t, []string{short.Name, string(short.Op), short.Value}, []string{literal.Left.Text, string(literal.Op), literal.Right[0].Text})
			if other, _ := short.OtherMeaning(func(name string) bool { return name == "c" }); other != "" {
				_, err := Parse(other)
				require.NoError(t, err)
			}
		}
	})
}
