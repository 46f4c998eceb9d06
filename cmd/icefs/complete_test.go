package main

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/testkit/testlake"
)

// completions returns what Tab offers for the last word, without descriptions.
func completions(t *testing.T, args ...string) (words []string) {
	t.Helper()
	lines := runLines(t, append([]string{"__complete"}, args...)...)
	for _, line := range lines[:len(lines)-1] { // the last tells the shell what to do
		word, _, _ := strings.Cut(line, "\t")
		words = append(words, word)
	}
	return words
}

func TestCompletionOfSnapshotsAndRefs(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_rich")
	document := tb.ReadMetadata(t)
	document["refs"].(map[string]any)["forged\nline"] = map[string]any{"snapshot-id": tb.Current.ID, "type": "tag"}
	tb.WriteMetadata(t, document)
	want := []string{"audit", "first-load", "main"}
	for _, s := range tb.Snapshots {
		want = append(want, fmt.Sprint(s.ID))
	}
	assert.ElementsMatch(t, want, completions(t, "ls", tb.Folder, "--snapshot", ""))
	assert.Empty(t, completions(t, "ls", t.TempDir(), "--snapshot", ""))

	called := filepath.Join(t.TempDir(), "called")
	kms := writeTestFile(t, filepath.Join(t.TempDir(), "kms"), "#!/bin/sh\ntouch "+called)
	assert.NoError(t, os.Chmod(kms, 0o700))
	assert.Equal(t, []string{"first-load"},
		completions(t, "verify", tb.Folder, "--conf", "encryption.kms-type=exec", "--conf", "kms.exec.command="+kms, "--snapshot", "fi"))
	assert.NoFileExists(t, called)
}

func TestCompletionOfPaths(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	file := tb.Path(tb.Live("data")[0].Location)
	assert.Equal(t, []string{"data/"}, completions(t, "explain", tb.Folder, "d"))
	assert.Contains(t, completions(t, "cat", tb.Folder, file, "data/"), file)
	assert.Equal(t, []string{".icefs/current/"}, completions(t, "cat", tb.Folder, ".icefs/cu"))
	assert.Contains(t, completions(t, "cat", tb.Folder, "--key-file", tb.KeyFile, ".icefs/current/data/"), ".icefs/current/data/"+path.Base(file))
	assert.Empty(t, completions(t, "explain", tb.Folder, file, ""))
}

func TestCompletionOfColumns(t *testing.T) {
	t.Parallel()
	folder := testlake.Load(t, "parquet_rich").Folder
	assert.Equal(t, []string{"id,price"}, completions(t, "rows", folder, "--columns", "id,pr"))
	assert.Equal(t, []string{"place.lat="}, completions(t, "rows", folder, "--where", "place.l"))
	assert.Equal(t, []string{"region="}, completions(t, "find", folder, "id=1", "reg"))
}
