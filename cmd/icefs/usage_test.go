package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionFlag(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `^icefs v?\d+\.\d+\.\d+\S*\n$`, runIcefs(t, 0, "--version").stdout)
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	t.Parallel()
	overview := runIcefs(t, 0, "--help").stdout
	assert.Contains(t, overview, "Exit codes:")
	for _, command := range newRootCommand(nil).Commands() {
		if command.Hidden {
			continue
		}
		assert.Contains(t, overview, "\n  "+command.Name()+" ")
		_, examples, _ := strings.Cut(runIcefs(t, 0, command.Name(), "--help").stdout, "Examples:")
		assert.Contains(t, examples, "icefs "+command.Name())
	}
}

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "zsh", "fish"} {
		assert.Contains(t, runIcefs(t, 0, "completion", shell).stdout, shell+" completion")
	}
	assert.Contains(t, runIcefs(t, 0, "__complete", "unm").stdout, "unmount")
	assert.Contains(t, runIcefs(t, 0, "__complete", "mount", "--key").stdout, "--key-file")
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	absent := filepath.Join(t.TempDir(), "absent")
	for says, args := range map[string][]string{
		"Did you mean":          {"muont"},
		"--no-such-flag":        {"mount", "--no-such-flag"},
		"MOUNTPOINT is missing": {"mount", absent},
		"one too many":          {"unmount", absent, absent},
		"is empty":              {"mount", absent, ""},
		"--snapshot is empty":   {"expire", absent, "--snapshot", "", "--apply"},
		"--snapshot is empty:":  {"export", absent, absent, "--snapshot="},
		"--columns is empty":    {"rows", absent, "--columns", ""},
		"--output is empty":     {"rows", absent, "-o", ""},
		"--receipt is empty":    {"erase", absent, "id=1", "--receipt", "", "--apply"},
		"--to-key-id is empty":  {"rekey", absent, "--to-key-id", ""},
		"256MiB":                {"mount", absent, absent, "--cache-size", "lots"},
		"PATH is missing":       {"cat", absent},
		"RECORDED=ACTUAL":       {"cat", absent, "file", "--map", "s3://lake"},
		"--key-id":              {"keygen", absent},
	} {
		result := runIcefs(t, 2, args...)
		assert.Contains(t, result.stderr, says)
		assert.Contains(t, result.stderr, "--help")
		assert.Empty(t, result.stdout)
	}
	assert.NoFileExists(t, absent)
}
