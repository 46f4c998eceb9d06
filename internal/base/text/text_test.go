package text

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEscape(t *testing.T) {
	for name, want := range map[string]string{
		"zone=é 東/a%2F": "zone=é 東/a%2F",
		"a\nb\x1b[2J":   `a\nb\x1b[2J`,
		"\xff\x00":      `\xff\x00`,
		"\u202e\u009b":  `\u202e\u009b`,
	} {
		assert.Equal(t, want, Escape(name))
	}
}

func TestShellWordsSurviveBash(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("bash is not installed")
	}
	words := []string{"", "a b", "it's", "$HOME", "$(echo x)", "`echo x`", "~", "a=~", "*", "{a,b}", "#x", "東京", "\n'\\1", "\x017"}
	for b := 1; b < 256; b++ {
		words = append(words, string([]byte{byte(b)}), string([]byte{'a', byte(b), 'b'}))
	}
	line := Shell(append([]string{"printf", `%s\0`}, words...)...)
	assert.Equal(t, line, Escape(line), "the command is safe to print")
	command := exec.CommandContext(t.Context(), bash, "-c", line)
	command.Dir = t.TempDir()
	out, err := command.Output()
	require.NoError(t, err)
	assert.Equal(t, append(words, ""), strings.Split(string(out), "\x00"))
}

func TestShellLeavesPlainWordsBare(t *testing.T) {
	assert.Equal(t, "icefs --map s3://b/t=/copy 'a b'", Shell("icefs", "--map", "s3://b/t=/copy", "a b"))
}

func TestCount(t *testing.T) {
	assert.Equal(t, []string{"0 files", "1 file", "2 files"}, []string{Count(0, "file"), Count(1, "file"), Count(2, "file")})
}
