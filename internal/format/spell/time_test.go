package spell

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseTime(t *testing.T) {
	local := time.FixedZone("", 2*3600)
	for text, want := range map[string]string{
		"2026-03-01":                    "2026-02-28T22:00:00Z",
		"2026-03-01 14:00":              "2026-03-01T12:00:00Z",
		"2026-03-01 14:00:05 UTC":       "2026-03-01T14:00:05Z",
		"2026-03-01T14:00Z":             "2026-03-01T14:00:00Z",
		"2026-03-01 14:00 -0500":        "2026-03-01T19:00:00Z",
		"2026-03-01T14:00:05.123+01:00": "2026-03-01T13:00:05.123Z",
	} {
		at, err := ParseTime(text, local)
		require.NoError(t, err, text)
		assert.Equal(t, want, at.UTC().Format(time.RFC3339Nano), text)
	}
	for _, text := range []string{"", "yesterday", "2026-02-30", "2026-03-01 14:00 CET"} {
		_, err := ParseTime(text, local)
		assert.Error(t, err, text)
	}
}
