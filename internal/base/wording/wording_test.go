package wording

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyFlagsAreReworded(t *testing.T) {
	for message, want := range map[string]string{
		"--key-file: no such file":                    "Options.KeyFile: no such file",
		"it expired (try --history)":                  "it expired (try Options.History)",
		"use --catalog, or add --accept x, or --map.": "use Options.Catalog, or add Options.Accept x, or Options.Mappings.",
		"leave out -r, or name the folder above it":   "use Open, or name the folder above it",
		"run `icefs verify --history`":                "",
		`there is no ref "a --map b"`:                 "",
		"data/--map, --map.avro, --map/x and --maps":  "",
	} {
		cause := errors.New(message)
		assert.Same(t, cause, Command.Reword(cause))
		if want == "" {
			assert.Same(t, cause, Program.Reword(cause))
		} else {
			assert.EqualError(t, Program.Reword(cause), want)
			assert.ErrorIs(t, Program.Reword(cause), cause)
		}
	}
}
