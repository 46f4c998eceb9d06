package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/demo"
)

func TestValuesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for _, saved := range []string{
		"a-1\nb 2", "a-1\r\n\r\nb 2 \r\n", "a-1\rb 2\r", "\"a-1\"\n=\"b 2\"\n\"\"\n", "Customer ID\na-1\nb 2\n",
		"sep=;\na-1;;\n;b 2;\n;;\n", "\u00a0a-1\u200b\n\ufeffb 2\t\n",
	} {
		values, err := parseValues(saved, "customer_id")
		require.NoError(t, err, saved)
		assert.Equal(t, []string{"a-1", "b 2"}, values, saved)
	}
	values, err := parseValues("\"Doe, \"\"J\"\"\"\nO'Brien\nauth0|5f7c\n", "")
	require.NoError(t, err)
	assert.Equal(t, []string{`Doe, "J"`, "O'Brien", "auth0|5f7c"}, values)

	for saved, message := range map[string]string{
		"":                "no values",
		" \r\n,\r\n":      "no values",
		"a\nb,c":          `line 2 has ","`,
		"\n\"a\";\"b\"":   `line 2 has ";"`,
		"a\tb":            `line 1 has "\t"`,
		"'007":            "line 1 begins with the quote '",
		"a\n\"b\nc\"":     "line 2 begins with the quote",
		"a\ns\xe3o":       "line 2 is not UTF-8",
		"1.23457E+11":     "rounded",
		"E-Mail\na@b.org": `line 1, "E-Mail", looks like a heading`,
	} {
		_, err := parseValues(saved, "")
		assert.ErrorContains(t, err, message, saved)
	}
}

func TestFindAcrossAWarehouse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, _, err := demo.Unpack(dir)
	require.NoError(t, err)
	run := func(code int, script string) icefsResult {
		return runInBash(t, code, dir, "export ICEFS_KEY_FILE=keys.json; "+script)
	}
	writeTestFile(t, filepath.Join(dir, "bare.json"), `{"format-version":2,"table-uuid":"9c12d441-03fe-4693-9a96-a0705ddf69c1","location":"s3://b/bare","last-updated-ms":1,
		"current-schema-id":0,"schemas":[{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"n","type":"long","required":false}]}],"partition-specs":[{"spec-id":0,"fields":[]}]}`)
	run(0, "mkdir -p w/bare/metadata && cp bare.json w/bare/metadata/v1.metadata.json && cp -r orders w/")

	found := run(5, "echo customer-0042 | icefs find -r w customer --values-from - --json --fail-if-found")
	assert.Contains(t, found.stderr, "w/bare is passed over")
	lines := parseJSONLines[struct{ Table string }](t, found.stdout)
	require.Len(t, lines, 12)
	assert.Equal(t, "orders", lines[11].Table)
	run(0, "icefs find -r w --any nobody --fail-if-found")
	assert.Contains(t, run(2, "icefs find -r w custmer=x").stderr, "no table has the column")
	run(2, `icefs find -r w "customer = 'x"`)
	assert.Contains(t, run(2, "printf 'Item\nx' | icefs find orders --values-from -").stderr, "heading")
	assert.NotContains(t, run(2, "icefs find orders customer --values-from - </dev/null").stderr, "Found")

	failing := run(1, "cp -r orders w/damaged && rm w/damaged/data/region=asia/* && icefs find -r w --any CUSTOMER-0042 -i --fail-if-found")
	assert.Contains(t, failing.stderr, "w/damaged/data/region=asia/")
	assert.Contains(t, failing.stdout, "\nw/orders:\nrow ")
	for line := range strings.Lines(failing.stdout) {
		assert.LessOrEqual(t, len(line), hitWidth+1, line)
	}
}

func TestAWideHitIsBrokenBetweenValuesAndEscaped(t *testing.T) {
	t.Parallel()
	long := `"a":"` + strings.Repeat("x,", 54) + `",`
	assert.Equal(t, []string{"{" + long, `"b":"\u009b"}`}, fillLines(jsonPiece.FindAllString("{"+long+"\"b\":\"\u009b\"}", -1)))
}
