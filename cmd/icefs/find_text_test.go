package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFindComparesWhatAStrayTextHolds(t *testing.T) {
	t.Parallel()
	s := newPeople(t)
	writeTestFile(t, filepath.Join(s.location, "notes.csv"), "id,email\n700,zoe\n9000,yan\n")
	assert.Contains(t, s.run(0, "find", "id between 600 and 800", "--json").stdout, `"kind":"stray-file","path":"notes.csv","column":"id","value":"700"`)
	assert.Empty(t, s.run(0, "find", "id between 800 and 900", "--json").stdout)
	assert.Contains(t, s.run(exitFailed, "find", "email is null").stderr, "notes.csv")
	assert.Contains(t, s.run(exitFailed, "erase", "id>8000", "--apply").stderr, "notes.csv")
}
