package load

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/testkit/catalogtest"
)

// A restFixture is a table in a REST catalog that applies commits.
type restFixture struct {
	*fixture
	server *catalogtest.Catalog

	mu       sync.Mutex
	document object
	actions  []string
	commits  int
	// after may change the metadata of a commit, and gives the status to answer with.
	after func(commit int, document object) int
}

func newRESTFixture(t *testing.T, name string) *restFixture {
	t.Helper()
	f := &restFixture{fixture: newFixture(t, name)}
	f.document, f.server = f.ReadMetadata(t), catalogtest.REST(t, f.Expected.CurrentMetadata)
	f.document["location"] = f.Folder // a commit through a catalog is refused on a copy
	f.WriteMetadata(t, f.document)
	f.server.With(func(s *catalogtest.State) { s.Intercept = f.serveCommit })
	rest, err := catalog.New("rest", f.server.Properties)
	require.NoError(t, err)
	f.options.Catalog, err = rest.Table(catalogtest.Name)
	require.NoError(t, err)
	return f
}

func (f *restFixture) serveCommit(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	request := parsed[struct{ Requirements, Updates []object }](f.t, body)
	document, status := parsed[object](f.t, marshal(f.document)), http.StatusOK
	for _, requirement := range request.Requirements {
		if requirement["type"] == "assert-ref-snapshot-id" && requirement["snapshot-id"] != document["current-snapshot-id"] {
			status = http.StatusConflict
		}
	}
	for _, update := range request.Updates {
		if status == http.StatusOK {
			f.actions, status = append(f.actions, update["action"].(string)), applyUpdate(document, update)
		}
	}
	location := fmt.Sprintf("%s/metadata/%05d-rest.metadata.json", f.Expected.Location, 100+f.commits)
	if status == http.StatusOK {
		if f.commits++; f.after != nil {
			status = f.after(f.commits, document)
		}
		f.document = document
		assert.NoError(f.t, os.WriteFile(f.Stored(location), marshal(document), 0o600))
		f.server.Point(location)
	}
	answer := object{"metadata-location": location, "metadata": object{}}
	if w.WriteHeader(status); status != http.StatusOK {
		answer = object{"error": object{"code": status, "type": "Refused", "message": "no"}}
	}
	_ = json.NewEncoder(w).Encode(answer)
	return true
}

func applyUpdate(document, update object) (status int) {
	list := func(key string) []any { items, _ := document[key].([]any); return items }
	remove := func(key, member string, value any) {
		document[key] = slices.DeleteFunc(list(key), func(item any) bool { return item.(object)[member] == value })
	}
	number := func(value any) int64 { n, _ := value.(json.Number).Int64(); return n }
	switch update["action"] {
	case "add-encryption-key":
		document["encryption-keys"] = append(list("encryption-keys"), update["encryption-key"])
	case "remove-encryption-key":
		remove("encryption-keys", "key-id", update["key-id"])
	case "add-snapshot":
		s := update["snapshot"].(object)
		if number(s["sequence-number"]) <= number(document["last-sequence-number"]) {
			return http.StatusBadRequest
		}
		document["snapshots"], document["last-sequence-number"] = append(list("snapshots"), s), s["sequence-number"]
		document["next-row-id"] = number(s["first-row-id"]) + number(s["added-rows"])
	case "remove-snapshots":
		remove("snapshots", "snapshot-id", update["snapshot-ids"].([]any)[0])
	case "set-snapshot-ref":
		document["current-snapshot-id"] = update["snapshot-id"]
		document["refs"].(object)[update["ref-name"].(string)] = object{"snapshot-id": update["snapshot-id"], "type": update["type"]}
	default:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

func TestREST(t *testing.T) {
	f := newRESTFixture(t, "empty")
	result := f.append(underMasterKey, threeRows(t))
	assert.Equal(t, []string{"add-encryption-key", "add-encryption-key", "add-snapshot", "set-snapshot-ref"}, f.actions)
	assert.Equal(t, f.server.State().Parameters["metadata_location"], result.Metadata)

	var group sync.WaitGroup
	for range 4 {
		opened, file := f.open(), threeRows(t)
		group.Go(func() {
			_, err := Append(t.Context(), opened, []string{file}, underMasterKey)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	after := f.open()
	assert.Len(t, dataFiles(t, after, manifests(t, after)...), 5)
	assert.Len(t, after.Meta().Snapshots, 5)
	assert.Empty(t, f.verify())
}

func TestACatalogThatDropsKeys(t *testing.T) {
	dropKeyID := func(document object, at int) {
		snapshots := document["snapshots"].([]any)
		delete(snapshots[len(snapshots)-at].(object), "key-id")
	}
	for _, c := range []struct {
		message   string
		commit    int
		drop      func(object)
		mainMoves bool
	}{
		{"main has not moved", 1, func(document object) { dropKeyID(document, 1) }, false},
		{"main has not moved", 1, func(document object) {
			keys := document["encryption-keys"].([]any)
			document["encryption-keys"] = keys[:len(keys)-1]
		}, false},
		{"main was rolled back", 2, func(document object) { dropKeyID(document, 1) }, true},
		{"OLDER SNAPSHOTS", 1, func(document object) { dropKeyID(document, 2) }, false},
	} {
		f := newRESTFixture(t, "deletes")
		f.after = func(commit int, document object) int {
			if commit == c.commit {
				c.drop(document)
			}
			return http.StatusOK
		}
		_, err := Append(t.Context(), f.open(), []string{threeRows(t)}, underMasterKey)
		require.ErrorContains(t, err, c.message)
		assert.Equal(t, c.mainMoves, slices.Contains(f.actions, "set-snapshot-ref"))
		after := f.open()
		assert.Equal(t, f.Current.ID, after.Meta().CurrentSnapshotID)
		assert.Len(t, after.Meta().Snapshots, len(f.Snapshots))
	}
}

func TestAnUnknownOutcomeDeletesNothing(t *testing.T) {
	for lost, message := range map[int]string{1: "on no branch", 2: "may or may not"} {
		f := newRESTFixture(t, "deletes")
		f.after = func(commit int, _ object) int {
			if commit == lost {
				return http.StatusBadGateway
			}
			return http.StatusOK
		}
		_, err := Append(t.Context(), f.open(), []string{threeRows(t)}, underMasterKey)
		require.ErrorContains(t, err, message)
		assert.Len(t, f.open().Meta().Snapshots, len(f.Snapshots)+1)
		assert.Empty(t, f.verify())
	}
}

// A proxy sends the first step twice, and the catalog then cannot be asked what it has.
func TestARefusalThatCannotBeCheckedDeletesNothing(t *testing.T) {
	f := newRESTFixture(t, "deletes")
	var down atomic.Bool
	f.after = func(int, object) int {
		down.Store(true)
		return http.StatusBadRequest
	}
	f.server.With(func(s *catalogtest.State) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if down.Load() {
				w.WriteHeader(http.StatusForbidden)
				return true
			}
			return f.serveCommit(w, r)
		}
	})
	_, err := Append(t.Context(), f.open(), []string{threeRows(t)}, underMasterKey)
	require.Error(t, err)
	down.Store(false)
	assert.Len(t, f.open().Meta().Snapshots, len(f.Snapshots)+1)
	assert.Empty(t, f.verify())
}
