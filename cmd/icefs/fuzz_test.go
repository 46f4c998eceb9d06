package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/write/expire"
)

// A file of values means the same when a spreadsheet has saved it again. An age is never negative.
func FuzzValuesAndAge(f *testing.F) {
	for _, text := range []string{"sep=,\r\n=\"007\",,\r\n\"a \"\"b\"\"\"\r\n", "\ufeffada@example.com\n\n auth0|5f7c\u200b\r", "1.23E+15", "1d 12.5 hours ago"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if age, err := expire.ParseAge(text); err == nil {
			require.GreaterOrEqual(t, int64(age), int64(0))
		}
		values, err := parseValues(text, "")
		if err != nil {
			return
		}
		saved := "sep=,\r\n"
		for _, value := range values {
			require.NotEmpty(t, value)
			saved += `"` + strings.ReplaceAll(value, `"`, `""`) + "\",,\r\n"
		}
		again, err := parseValues(saved, "")
		require.NoError(t, err)
		require.Equal(t, values, again)
	})
}
