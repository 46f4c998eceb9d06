package adopt_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/store/stores"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/write/commit/update"
)

func TestMain(m *testing.M) {
	testserver.IsolateClouds()
	os.Exit(m.Run())
}

// inCatalog moves the table to the bucket that it records, and has a catalog name it.
func (f *fixture) inCatalog(kind string, server *catalogtest.Catalog) *testserver.S3 {
	s3 := testserver.FakeS3(f.t, "lake")
	s3.Upload(f.t, f.Lake, testlake.Bucket)
	f.newClient = func() *catalog.Table {
		client, err := catalog.New(kind, server.Properties)
		require.NoError(f.t, err)
		named, err := client.Table(catalogtest.Name)
		require.NoError(f.t, err)
		return named
	}
	f.options.Catalog, f.options.Dialer = f.newClient(), stores.NewDialer(testserver.S3Properties(s3.URL))
	return s3
}

// deleter has one commit ready, which rewrites a vector.
func (f *fixture) deleter() *engine {
	e := f.engine()
	e.replaceVector(same)
	return e.snapshot().onto(main)
}

func TestAMetastoreThatDoesNotSayWhatItDid(t *testing.T) {
	t.Parallel()
	f := copied(t, "deletes")
	hive := catalogtest.Hive(t, f.Expected.CurrentMetadata)
	f.inCatalog("hive", hive)
	var late atomic.Pointer[func() error]
	hive.With(func(s *catalogtest.State) {
		s.Parameters["encryption.key-id"] = testlake.MasterKeyID
		s.Around = func(method string, call func() error) error {
			if method == "alter" && late.CompareAndSwap(nil, &call) {
				return catalogtest.ErrHangUp
			}
			return call()
		}
	})
	rows, e := f.rows(main), f.deleter()
	require.ErrorIs(t, e.send(), catalog.ErrUnknownOutcome)
	assert.False(t, e.abandoned)
	assert.Empty(t, e.released)
	require.NoError(t, (*late.Load())())
	require.NoError(t, e.send())
	assert.Len(t, f.open().Meta().Snapshots, len(f.Snapshots)+1)
	assert.Equal(t, rows, f.rows(main))
	f.requireSound()
}

// inREST has a REST catalog apply commits. before hears of each, and says whether to fail it as if the network had.
func (f *fixture) inREST(before func(*update.Transaction) (isLost bool)) {
	server := catalogtest.REST(f.t, f.Expected.CurrentMetadata)
	s3 := f.inCatalog("rest", server)
	var commits sync.Mutex
	apply := func(tx *update.Transaction) (string, error) {
		commits.Lock()
		defer commits.Unlock()
		previous := server.State().Parameters["metadata_location"]
		base, err := tablemeta.Parse(s3.Get(f.t, previous))
		if err != nil {
			return "", err
		}
		data, err := tx.Apply(base, previous, time.Now().UnixMilli())
		if err != nil {
			return "", err
		}
		location := fmt.Sprintf("%s/metadata/%05d-%s.metadata.json", base.Location, len(base.MetadataLog)+1, uuid.NewString())
		s3.Put(f.t, location, data)
		server.Point(location)
		return location, nil
	}
	intercept := func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost {
			return false
		}
		tx := new(update.Transaction)
		assert.NoError(f.t, json.NewDecoder(r.Body).Decode(tx))
		if before(tx) {
			w.WriteHeader(http.StatusGatewayTimeout)
			return true
		}
		location, err := apply(tx)
		if errors.Is(err, update.ErrUnmet) {
			w.WriteHeader(http.StatusConflict)
		} else if assert.NoError(f.t, err) {
			_, _ = w.Write(tablemeta.JSON(map[string]string{"metadata-location": location}))
		}
		return true
	}
	server.With(func(s *catalogtest.State) { s.Intercept = intercept })
}

func movesARef(tx *update.Transaction) bool { return len(update.All[update.SetRef](tx)) > 0 }

func TestACommitThatReachedARESTCatalogByHalfIsFinished(t *testing.T) {
	t.Parallel()
	f := copied(t, "deletes")
	var hasFailed atomic.Bool
	f.inREST(func(tx *update.Transaction) bool { return movesARef(tx) && !hasFailed.Swap(true) })
	rows, e := f.rows(main), f.deleter()
	old := e.table.Meta().CurrentSnapshotID
	require.ErrorIs(t, e.send(), catalog.ErrUnknownOutcome)
	assert.False(t, e.abandoned)
	assert.Equal(t, old, f.open().Meta().CurrentSnapshotID)
	require.NoError(t, e.send())
	assert.Equal(t, *e.parent, f.open().Meta().CurrentSnapshotID)
	assert.Equal(t, rows, f.rows(main))

	require.NoError(t, f.engine().send(update.SetRef{Name: main, Type: update.Branch, SnapshotID: old}))
	require.NoError(t, e.send())
	assert.Equal(t, old, f.open().Meta().CurrentSnapshotID, "sending it once more undoes no rollback")
	assert.Len(t, f.open().Meta().Snapshots, len(f.Snapshots)+1)
	f.requireSound()
}

func TestAnEngineThatRequiresNothingOverwritesNoCommit(t *testing.T) {
	t.Parallel()
	f := copied(t, "deletes")
	var rival atomic.Pointer[engine]
	var hasRaced atomic.Bool
	f.inREST(func(tx *update.Transaction) bool {
		if movesARef(tx) && !hasRaced.Swap(true) {
			other := *f // a client makes one request at a time
			other.options.Catalog = f.newClient()
			rival.Store(other.deleter())
			assert.NoError(t, rival.Load().send())
		}
		return false
	})
	e := f.deleter()
	e.tx.Requirements = nil
	require.ErrorIs(t, e.send(), catalog.ErrConflict)
	assert.Equal(t, *rival.Load().parent, f.open().Meta().CurrentSnapshotID)
	assert.Len(t, f.open().Meta().Snapshots, len(f.Snapshots)+1)
	f.requireSound()
}
