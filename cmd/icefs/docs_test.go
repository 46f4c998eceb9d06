package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/demo"
	"icefs/internal/host/mounts"
	"icefs/internal/testkit/testlake"
)

// A ```console block in README.md or docs/ is run if one of these stands on the line before it:
//
//	<!-- test -->                in a fresh folder with the demo's orders/ and keys.json, and start.md's sales.parquet
//	<!-- test continue -->       in the shell of the page's previous block
//	<!-- test needs jq fuse -->  with these programs, or a mount; "continue needs" works too
//
// A command follows "$ ", and goes on while its line ends in \ or |. The other lines are its stdout
// and stderr. In them, ... stands for any text within a line, or alone for any number of lines.
var docBlock = regexp.MustCompile("(?ms)^<!-- test( continue)?(?: needs ([^\n]+?))? -->\n```console\n(.*?)^```$")

type docStep struct{ command, output string }

// A docSession is the steps that share a shell.
type docSession struct {
	line  int
	needs []string
	steps []docStep
}

func parseDocSessions(t *testing.T, page string) (sessions []docSession) {
	t.Helper()
	blocks := docBlock.FindAllStringSubmatch(page, -1)
	require.Len(t, blocks, strings.Count(page, "\n<!-- test"), "a marker is misspelt, or no console block follows it")
	places := docBlock.FindAllStringIndex(page, -1)
	for i, block := range blocks {
		if block[1] == "" {
			sessions = append(sessions, docSession{line: 1 + strings.Count(page[:places[i][0]], "\n")})
		}
		require.NotEmpty(t, sessions, "the first block has nothing to continue")
		require.True(t, strings.HasPrefix(block[3], "$ "), "a block must begin with a command: %s", block[3])
		s := &sessions[len(sessions)-1]
		s.needs = append(s.needs, strings.Fields(block[2])...)
		for line := range strings.Lines(block[3]) {
			if command, found := strings.CutPrefix(line, "$ "); found {
				s.steps = append(s.steps, docStep{command: command})
			} else if step := &s.steps[len(s.steps)-1]; strings.HasSuffix(step.command, "\\\n") || strings.HasSuffix(step.command, "|\n") {
				step.command += line
			} else {
				step.output += line
			}
		}
	}
	return sessions
}

func matchesDoc(want, got string) bool {
	pattern := `\A`
	for line := range strings.Lines(want) {
		if line == "...\n" {
			pattern += `(?:.*\n)*`
		} else {
			pattern += strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, `.*`)
		}
	}
	if got != "" && !strings.HasSuffix(got, "\n") {
		got += "\n"
	}
	return regexp.MustCompile(pattern + `\z`).MatchString(got)
}

// requirePrograms skips the test if one is absent, or fails it under CI=true. "fuse" asks for a mount.
func requirePrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if name == "fuse" {
			testlake.RequireFUSE(t)
		} else if _, err := exec.LookPath(name); err != nil {
			require.NotEqual(t, "true", os.Getenv("CI"), "%s is required under CI=true", name)
			t.Skip(err)
		}
	}
}

// runInBash runs a script in dir, with icefs on the PATH.
func runInBash(t *testing.T, code int, dir, script string) icefsResult {
	t.Helper()
	requirePrograms(t, "bash")
	p, bin := newIcefs(t), t.TempDir()
	require.NoError(t, os.Symlink(p.Path, filepath.Join(bin, "icefs")))
	p.Path, _ = exec.LookPath("env")
	p.Args = []string{"env", "-C", dir, "bash", "-c", script} // dir may be in a mount: see start
	p.Env = append(p.Env, "LC_ALL=C", "BASH_ENV=", "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return p.finish(code)
}

func (s docSession) run(t *testing.T) {
	t.Parallel()
	requirePrograms(t, s.needs...)
	dir := mounts.Resolve(t.TempDir())
	_, _, err := demo.Unpack(dir)
	require.NoError(t, err)
	// DuckDB made it with the command on that page.
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sales.parquet"), testlake.ReadFile(t, "testdata/sales.parquet"), 0o600))
	t.Cleanup(func() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); isMounted(path) {
				assert.NoError(t, mounts.Unmount(path, true))
			}
		}
	})
	// The separator keeps the exit code, for a step that shows it.
	script := "exec 2>&1\nseparate() { printf '\\036'; return $1; }\n"
	for _, step := range s.steps {
		script += step.command + "separate $?\n"
	}
	outputs := strings.Split(runInBash(t, anyExit, dir, script).stdout, "\x1e")
	require.Len(t, outputs, len(s.steps)+1, "the shell ended early")
	for i, step := range s.steps {
		if !matchesDoc(step.output, outputs[i]) {
			t.Errorf("$ %sprinted:\n%s\nbut the page says:\n%s", step.command, outputs[i], step.output)
		}
	}
}

func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	return append(pages, "../../README.md", "../../CHANGELOG.md")
}

func TestDocsLinks(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^:)#]*)(?:#([^)]+))?\)`) // a URL has a colon
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for _, page := range manualPages(t) {
		for _, match := range link.FindAllStringSubmatch(string(testlake.ReadFile(t, page)), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, page) || match[2] == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(string(testlake.ReadFile(t, target)), -1) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, match[2], "%s links to %s", page, target)
		}
	}
}

func TestDocsExamples(t *testing.T) {
	t.Parallel()
	found := 0
	for _, page := range manualPages(t) {
		for _, session := range parseDocSessions(t, string(testlake.ReadFile(t, page))) {
			found++
			t.Run(fmt.Sprint(filepath.Base(page), ":", session.line), session.run)
		}
	}
	assert.NotZero(t, found)
}

func TestDocsWildcards(t *testing.T) {
	t.Parallel()
	assert.True(t, matchesDoc("a...d\n...\nz\n", "abcd\n1\n2\nz"))
	assert.True(t, matchesDoc("...\nz\n", "z\n"))
	assert.False(t, matchesDoc("a...d\n", "a\nd\n"))
	assert.False(t, matchesDoc("a.c\n", "abc\n"))
	assert.False(t, matchesDoc("", "a surprise\n"))
}

func TestDemoSuggestionsRun(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "fuse", "diff", "grep")
	p := newIcefs(t, "demo", "--dir", filepath.Join(t.TempDir(), "play ground"))
	p.start().await("the tour", func() bool { return strings.Contains(p.stdout.String(), "Ctrl-C") })
	commands := regexp.MustCompile(`(?m)^  \S.*\n`).FindAllString(p.stdout.String(), -1)
	require.Greater(t, len(commands), 5)
	cd := commands[0]
	for _, command := range commands[1:] {
		if strings.Fields(command)[0] == "duckdb" { // it would download its extensions
			continue
		}
		code := 0
		if slices.Contains(strings.Fields(command), "diff") {
			code = 1 // the snapshots differ
		}
		result := runInBash(t, code, t.TempDir(), "set -e\n"+cd+command)
		assert.NotEmpty(t, result.stdout+result.stderr, command)
		assert.NotContains(t, result.stderr, "No such file", command)
	}
	require.NoError(t, p.Process.Signal(os.Interrupt))
	p.finish(0)
}
