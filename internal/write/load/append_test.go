package load

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store/stores"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

type lineage struct {
	NextRowID int64 `json:"next-row-id"`
	Snapshots []struct {
		SequenceNumber int64  `json:"sequence-number"`
		ParentID       *int64 `json:"parent-snapshot-id"`
		FirstRowID     int64  `json:"first-row-id"`
		AddedRows      int64  `json:"added-rows"`
		Summary        map[string]string
	}
}

func TestMetadataAfterAnAppend(t *testing.T) {
	f := newFolderFixture(t, "deletes", func(document object) {
		document["from-the-future"] = json.Number("12345678901234567890")
		document["properties"].(object)["write.metadata.previous-versions-max"] = "2"
		document["refs"].(object)["main"].(object)["min-snapshots-to-keep"] = 5
	})
	before := f.open()
	result := f.append(underMasterKey, threeRows(t), threeRows(t))
	assert.Equal(t, "s3://lake/warehouse/deletes/metadata/v2.metadata.json", result.Recorded)
	assert.Equal(t, "2", string(testlake.ReadFile(t, filepath.Join(f.Folder, "metadata/version-hint.text"))))

	after := f.open()
	assert.Equal(t, result.Metadata, after.Source().URI())
	assert.Equal(t, before.Meta().Snapshots, after.Meta().Snapshots[:len(before.Meta().Snapshots)])
	assert.Equal(t, before.Meta().Keys, after.Meta().Keys[:len(after.Meta().Keys)-1], "the KEK is reused")
	assert.Equal(t, []string{before.Meta().MetadataLog[len(before.Meta().MetadataLog)-1], "s3://lake/warehouse/deletes/metadata/v1.metadata.json"}, after.Meta().MetadataLog)
	assert.Contains(t, string(after.Meta().Raw), `"from-the-future":12345678901234567890`)
	assert.Contains(t, string(after.Meta().Raw), fmt.Sprintf(`"main":{"min-snapshots-to-keep":5,"snapshot-id":%d,`, result.SnapshotID))

	was, is := parsed[lineage](t, before.Meta().Raw), parsed[lineage](t, after.Meta().Raw)
	added, parent := is.Snapshots[len(is.Snapshots)-1], before.Meta().Current()
	assert.Equal(t, []int64{was.NextRowID, 6, was.NextRowID + 6}, []int64{added.FirstRowID, added.AddedRows, is.NextRowID})
	assert.Equal(t, []int64{parent.ID, parent.SequenceNumber + 1}, []int64{*added.ParentID, added.SequenceNumber})
	assert.Equal(t, fmt.Sprint(parsed[int](t, []byte(parent.Summary["total-records"]))+6), added.Summary["total-records"])
	assert.Equal(t, parent.Summary["total-position-deletes"], added.Summary["total-position-deletes"])
	assert.Equal(t, manifests(t, before), manifests(t, after)[1:])
	assert.Equal(t, was.NextRowID, *manifests(t, after)[0].FirstRowID())
	assert.Empty(t, f.verify())
}

func TestAnUpgradedTableGetsRowIDs(t *testing.T) {
	for _, name := range []string{"plain_v1", "plain"} {
		f := newFolderFixture(t, name, func(document object) {
			document["format-version"], document["next-row-id"], document["last-sequence-number"] = 3, 0, 50
			document["properties"].(object)["encryption.key-id"] = testlake.MasterKeyID
		})
		f.options.Accept = []fault.DoubtKind{fault.PlaintextSnapshot}
		before := f.open()
		old := manifests(t, before)
		f.append(underMasterKey, threeRows(t))
		after := f.open()
		list := manifests(t, after)
		require.Len(t, list, len(old)+1)
		var next int64
		for i, manifest := range list {
			if i > 0 {
				assert.Equal(t, old[i-1].FilePath(), manifest.FilePath())
				assert.Equal(t, old[i-1].AddedDataFiles(), manifest.AddedDataFiles())
			}
			if manifest.ManifestContent() != iceberg.ManifestContentData {
				assert.Nil(t, manifest.FirstRowID())
				continue
			}
			assert.Equal(t, next, *manifest.FirstRowID())
			next += manifest.AddedRows() + manifest.ExistingRows()
		}
		assert.Greater(t, next, int64(3))
		assert.Equal(t, next, parsed[lineage](t, after.Meta().Raw).NextRowID)
	}
}

func TestKEKRotation(t *testing.T) {
	f, options := newFolderFixture(t, "empty", nil), underMasterKey
	var keks []string
	start := time.Now()
	for _, days := range []int{0, 729, 731, 732} {
		options.Now = func() time.Time { return start.Add(time.Duration(days) * 24 * time.Hour) }
		f.append(options, threeRows(t))
		after := f.open()
		keks = append(keks, after.Keys().Ring().Chain(after.Meta().Current().Key)[0].KeyID)
	}
	assert.Equal(t, []string{keks[0], keks[0], keks[2], keks[2]}, keks)
	assert.NotEqual(t, keks[0], keks[2])
	assert.Empty(t, f.verify())
}

func TestConcurrentAppends(t *testing.T) {
	const writers = 6
	f := newFolderFixture(t, "empty", nil)
	f.options.Name = f.Metadata // a named file must not keep a retry from finding the next
	var group sync.WaitGroup
	var checked sync.WaitGroup
	checked.Add(writers)
	for range writers {
		opened, file, options := f.open(), threeRows(t), underMasterKey
		arrive := sync.OnceFunc(checked.Done)
		options.Now = func() time.Time { arrive(); checked.Wait(); return time.Now() } // all build on version 1
		group.Go(func() {
			defer arrive()
			_, err := Append(t.Context(), opened, []string{file}, options)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	f.refuse(underMasterKey, "not the table's newest", threeRows(t))
	f.options.Name = f.Folder
	after := f.open()
	assert.Len(t, dataFiles(t, after, manifests(t, after)...), writers)
	assert.Len(t, after.Meta().Keys, writers+1)
	for i, s := range parsed[lineage](t, after.Meta().Raw).Snapshots {
		assert.Equal(t, []int64{int64(i + 1), int64(3 * i)}, []int64{s.SequenceNumber, s.FirstRowID})
	}
	assert.Empty(t, f.verify())
	lists, _ := filepath.Glob(filepath.Join(f.Folder, "metadata/*.avro"))
	assert.Len(t, lists, 2*writers, "the files of lost attempts are removed")
}

func TestARivalCommitIsCheckedAgain(t *testing.T) {
	for message, edit := range map[string]func(object){
		"another table": func(document object) { document["table-uuid"] = "00000000-0000-0000-0000-000000000001" },
		"partition spec changed": func(document object) {
			document["default-spec-id"], document["partition-specs"] = 1, []object{{"spec-id": 1, "fields": []any{}}}
		},
	} {
		f, options := newFolderFixture(t, "deletes", nil), underMasterKey
		rival, name := f.ReadMetadata(t), filepath.Join(f.Folder, "metadata/v2.metadata.json")
		edit(rival)
		options.Now = func() time.Time {
			assert.NoError(t, os.WriteFile(name, marshal(rival), 0o600))
			return time.Now()
		}
		before := testlake.Fingerprint(t, f.Lake)
		_, err := Append(t.Context(), f.open(), []string{threeRows(t)}, options)
		require.ErrorContains(t, err, message)
		require.NoError(t, os.Remove(name))
		assert.Equal(t, before, testlake.Fingerprint(t, f.Lake))
	}
}

// rewriting changes a file once it has been checked.
type rewriting struct {
	path        string
	total, done int64
}

func (r *rewriting) Expect(n int64) { r.total += n }

func (r *rewriting) Advance(n int64) {
	if r.done += n; r.done > r.total/2 {
		_ = os.Chtimes(r.path, time.Time{}, time.Unix(1, 0))
	}
}

func TestRefusals(t *testing.T) {
	rows := threeRows(t)
	newFolderFixture(t, "plain_v3", nil).refuse(underMasterKey, "not encrypted", rows)
	newFolderFixture(t, "v4", nil).refuse(underMasterKey, "format version 4", rows)
	newFixture(t, "deletes").refuse(underMasterKey, "--detached", rows)

	f, options := newFolderFixture(t, "deletes", nil), underMasterKey
	options.Progress = &rewriting{path: rows}
	f.refuse(options, "changed while it was being read", rows)
	testlake.Flip(t, f.Stored(f.open().Meta().Current().ManifestList), -1)
	f.refuse(underMasterKey, "cannot be read whole", rows)
}

func TestDetached(t *testing.T) {
	f, options := newFixture(t, "deletes"), underMasterKey
	options.Detached = true
	first := f.append(options, threeRows(t))
	assert.Regexp(t, `^s3://lake/warehouse/deletes/detached/00010-[-0-9a-f]{36}\.metadata\.json$`, first.Recorded)
	assert.Equal(t, f.Current.ID, f.open().Meta().CurrentSnapshotID)
	f.options.Name = first.Metadata
	f.options.Name = f.append(options, threeRows(t)).Metadata
	assert.Equal(t, first.SnapshotID, *f.open().Meta().Current().ParentID)
	assert.Empty(t, f.verify())
}

// Java numbers the first commit after register_table 00000, and leaves the hint alone.
func TestAFolderThatACatalogTookOver(t *testing.T) {
	f, rows, detached := newFolderFixture(t, "deletes", nil), threeRows(t), underMasterKey
	detached.Detached = true
	older, err := filepath.Glob(filepath.Join(f.Folder, "metadata/0*.metadata.json"))
	require.NoError(t, err)
	for _, path := range older {
		require.NoError(t, os.Remove(path))
	}
	document := f.ReadMetadata(t)
	catalogCommit := func(version int) string {
		document["last-updated-ms"] = f.open().Meta().LastUpdatedMS + 1
		path := filepath.Join(f.Folder, fmt.Sprintf("metadata/%05d-hive.metadata.json", version))
		require.NoError(t, os.WriteFile(path, marshal(document), 0o600))
		return path
	}
	first := catalogCommit(0)
	f.refuse(underMasterKey, "--catalog", rows)
	f.refuse(detached, "--catalog", rows)
	f.options.Name = first
	f.append(detached, rows)
	catalogCommit(1)
	f.refuse(detached, "00001-hive", rows)
}

const s3Folder = "s3://lake/warehouse/deletes"

func newS3Fixture(t *testing.T) (*fixture, *testserver.S3, *testserver.Proxy) {
	f, server := newFolderFixture(t, "deletes", nil), testserver.FakeS3(t, "lake")
	server.Upload(t, f.Folder, s3Folder)
	proxy := testserver.NewProxy(t, server.URL)
	properties := testserver.S3Properties(proxy.URL)
	properties["s3.retry.num-retries"], properties["s3.retry.min-wait-ms"] = "1", "1"
	f.options.Name, f.options.Mappings, f.options.Dialer = s3Folder, nil, stores.NewDialer(properties)
	return f, server, proxy
}

func TestACommitThatConflictsWithItselfKeepsItsFiles(t *testing.T) {
	f, _, proxy := newS3Fixture(t)
	proxy.Inject(testserver.On("PUT", "v2.metadata.json"), 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		proxy.Inject(testserver.On("GET", "v2.metadata.json"), testserver.Always, testserver.S3Error(500, "InternalError"))
		testserver.S3Error(412, "PreconditionFailed")(w, r, next)
	})
	_, err := Append(t.Context(), f.open(), []string{threeRows(t)}, underMasterKey)
	assert.ErrorContains(t, err, "may or may not")
	proxy.Heal()
	assert.Len(t, f.open().Meta().Snapshots, len(f.Snapshots)+1)
	assert.Empty(t, f.verify())
}

func TestS3(t *testing.T) {
	f, server, proxy := newS3Fixture(t)
	stale, rows := f.open(), threeRows(t)
	proxy.Inject(testserver.On("PUT", "v2.metadata.json"), 1, testserver.LoseAnswer)
	assert.Equal(t, s3Folder+"/metadata/v2.metadata.json", f.append(underMasterKey, rows).Metadata)
	options, rival := underMasterKey, sync.OnceFunc(func() { f.append(underMasterKey, rows) })
	options.Now = func() time.Time { rival(); return time.Now() }
	result, err := Append(t.Context(), stale, []string{rows}, options)
	require.NoError(t, err)
	assert.Equal(t, s3Folder+"/metadata/v4.metadata.json", result.Metadata)
	assert.Empty(t, f.verify())

	keys := server.Keys(t, s3Folder)
	proxy.Inject(testserver.On("PUT", "/snap-"), testserver.Always, testserver.S3Error(403, "AccessDenied"))
	_, err = Append(t.Context(), f.open(), []string{rows}, underMasterKey)
	require.Error(t, err)
	assert.Equal(t, keys, server.Keys(t, s3Folder))

	proxy.Heal()
	proxy.Inject(testserver.On("PUT", "v5.metadata.json"), testserver.Always, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		proxy.Inject(testserver.On("HEAD", "v5.metadata.json"), testserver.Always, testserver.S3Error(500, "InternalError"))
		testserver.LoseAnswer(w, r, next)
	})
	_, err = Append(t.Context(), f.open(), []string{rows}, underMasterKey)
	require.ErrorContains(t, err, "may or may not")
	proxy.Heal()
	assert.True(t, strings.HasSuffix(f.open().Source().Name, "v5.metadata.json"))
	assert.Empty(t, f.verify())
}
