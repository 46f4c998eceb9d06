package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// A tagRace is a table in a REST catalog, where another writer tags the second of three snapshots just before its removal.
type tagRace struct {
	*writeSite
	folder string
	// refusesSnapshots fails the commits that add one, once the tag is made. losesFile deletes the tag's metadata file.
	refusesSnapshots, losesFile atomic.Bool
}

func newTagRace(t *testing.T) *tagRace {
	people := newPeople(t)
	_, tagged := people.newestMetadata()
	people.run(0, "append", peopleFile(t, 4, "new", "eu"))
	people.run(0, "compact", "--apply")
	current, _ := people.newestMetadata()
	rest := catalogtest.REST(t, current)
	serveCommits(t, rest, people.location)
	r := &tagRace{writeSite: people, folder: people.location}
	r.location, r.flags = catalogtest.Name, slices.Concat(r.flags, testserver.ConfFlags(rest.Properties), []string{"--catalog", "rest"})

	commit := rest.State().Intercept
	var isTagged atomic.Bool
	intercept := func(w http.ResponseWriter, request *http.Request) bool {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if isTagged.Load() && r.refusesSnapshots.Load() && bytes.Contains(body, []byte("add-snapshot")) {
			http.Error(w, "no", http.StatusForbidden)
			return true
		}
		if !bytes.Contains(body, []byte("remove-snapshots")) || isTagged.Swap(true) {
			return commit(w, request)
		}
		tag := fmt.Sprintf(`{"requirements":[],"updates":[{"action":"set-snapshot-ref","ref-name":"audit","type":"tag","snapshot-id":%d}]}`, tagged.CurrentSnapshotID)
		commit(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(tag)))
		if r.losesFile.Load() {
			assert.NoError(t, os.Remove(rest.State().Parameters["metadata_location"]))
		}
		return commit(w, request)
	}
	rest.With(func(state *catalogtest.State) { state.Intercept = intercept })
	return r
}

func (r *tagRace) dataFiles() []string {
	files, err := filepath.Glob(filepath.Join(r.folder, "data/*"))
	require.NoError(r.t, err)
	return files
}

var expireAll = []string{"--older-than", "0s", "--apply"}

func TestATagMadeDuringAnExpiryIsPutBack(t *testing.T) {
	t.Parallel()
	r := newTagRace(t)
	before := r.dataFiles()
	assert.Contains(t, r.run(exitFailed, "expire", expireAll...).stderr, `"audit"`)
	assert.Equal(t, before, r.dataFiles())
	r.run(0, "expire", expireAll...)
	assert.Len(t, r.dataFiles(), len(before)-1)
	assert.Len(t, r.identities("--snapshot", "audit"), 3)
	r.run(0, "verify", "--rows", "--strict")
	r.run(0, "append", peopleFile(t, 5, "later", "eu"))
	assert.Len(t, r.identities(), 5)
}

func TestATagMadeDuringAnErasureIsPutBackAndErasedNext(t *testing.T) {
	t.Parallel()
	r := newTagRace(t)
	r.flags = append(r.flags, "--key-id", testlake.MasterKeyID)
	before := r.dataFiles()
	assert.Contains(t, r.run(exitFailed, "erase", isErased, "--apply").stderr, `"audit"`)
	assert.Subset(t, r.dataFiles(), before)
	r.run(0, "erase", isErased, "--apply")
	r.flags = r.flags[:len(r.flags)-2]
	assert.Len(t, r.identities("--snapshot", "audit"), 2)
}

func TestALostTagOutlivesAFailureToPutItBack(t *testing.T) {
	t.Parallel()
	r := newTagRace(t)
	r.refusesSnapshots.Store(true)
	before := r.dataFiles()
	r.run(exitFailed, "expire", expireAll...)
	r.run(exitFailed, "expire", expireAll...)
	r.run(exitFailed, "erase", "id=4", "--apply")
	assert.Equal(t, before, r.dataFiles())
	r.refusesSnapshots.Store(false)
	r.run(exitFailed, "expire", expireAll...)
	assert.Len(t, r.identities("--snapshot", "audit"), 3)
}

func TestNothingIsDeletedIfACommitInBetweenCannotBeRead(t *testing.T) {
	t.Parallel()
	r := newTagRace(t)
	r.losesFile.Store(true)
	before := r.dataFiles()
	for range 2 {
		assert.Contains(t, r.run(exitFailed, "expire", expireAll...).stderr, "branch or tag")
		assert.Equal(t, before, r.dataFiles())
	}
}
