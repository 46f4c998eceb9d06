package expire

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/load"
	"icefs/internal/write/sweep"
	"icefs/metaindex"
)

func TestInHiveWithAFolderForData(t *testing.T) {
	t.Parallel()
	f := inHive(t, "history")
	f.commit(commit.Options{}, update.SetProperties{Updates: map[string]string{"write.data.path": testlake.Bucket + "warehouse/history_external"}},
		update.SetRef{Name: update.Main, Type: update.Branch, SnapshotID: f.Snapshots[0].ID})
	failed := f.Expected.Location + "/metadata/00003-failed.metadata.json"
	f.s3.Put(t, failed, f.s3.Get(t, f.Expected.CurrentMetadata))
	f.expire(onlyHeads)
	f.requireSound()
	opened, deletedOutside := f.open(), 0
	for _, file := range f.Expected.Files {
		isNeeded := slices.ContainsFunc(f.Snapshots, func(s testlake.Snapshot) bool {
			return opened.Meta().ByID(s.ID) != nil && slices.Contains(s.Files, file.Location)
		})
		path := opened.Files().Path(file.Location)
		_, err := inventory.Stat(t.Context(), opened, metaindex.File{Path: path, Location: file.Location})
		assert.Equal(t, isNeeded, err == nil, path)
		if err != nil && table.IsExternal(path) {
			deletedOutside++
		}
	}
	assert.Positive(t, deletedOutside)
	others, err := opened.History().OtherNames(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{f.Path(failed)}, others)
	assert.NotEmpty(t, opened.Meta().MetadataLog, "a writer whose answer was lost looks there")
}

func TestCommitsThatHiveDoesNotKnowKeepTheirFiles(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"metadata/00099-set-back.metadata.json", "metadata/v9.metadata.json"} {
		f := inHive(t, "deletes")
		f.s3.Put(t, f.Expected.Location+"/"+name, f.s3.Get(t, f.Expected.CurrentMetadata))
		assert.Contains(t, f.expire(onlyHeads), name)
		f.options.Catalog, f.options.Name = nil, f.Expected.Location+"/"+name
		assert.Len(t, f.retained(), len(f.Snapshots))
		f.requireSound()
	}
}

func TestARegisteredCopyOfAMetadataFileDeletesNothing(t *testing.T) {
	t.Parallel()
	f, copied := inHive(t, "deletes"), testlake.Bucket+"copy/metadata/00001-copy.metadata.json"
	f.s3.Put(t, copied, f.s3.Get(t, f.Expected.CurrentMetadata))
	f.useCatalog("hive", catalogtest.Hive(t, copied).Properties, catalogtest.Name)
	f.options.KeyID = testlake.MasterKeyID
	require.ErrorContains(t, f.try(onlyHeads), "another table may need")
}

func TestThroughIcebergsServlet(t *testing.T) {
	t.Parallel()
	server, f := catalogtest.RealREST(t), inFolder(t, "parquet_basic")
	input := f.input()
	f.edit(func(document jsonObject) {
		document["location"] = f.Folder
		for _, member := range []string{"snapshots", "refs", "current-snapshot-id", "snapshot-log", "metadata-log", "encryption-keys"} {
			delete(document, member)
		}
	})
	for _, path := range f.paths() {
		if f.at(path) != f.Metadata {
			require.NoError(t, os.Remove(f.at(path)))
		}
	}
	first := filepath.Join(f.Folder, "metadata/00000-first.metadata.json")
	require.NoError(t, os.Rename(f.Metadata, first))
	server.Register(t, "t", first)
	f.useCatalog("rest", map[string]string{"uri": server.URI}, "db.t")
	options := commit.Options{MasterKeyID: testlake.MasterKeyID}
	for range 3 {
		_, err := load.Append(t.Context(), f.open(), []string{input}, load.Options{Options: options})
		require.NoError(t, err)
	}
	c, err := commit.Begin(t.Context(), f.open(), options)
	require.NoError(t, err)
	staged, err := c.Publish(t.Context(), func(ctx context.Context) (*update.Transaction, error) {
		tx, snapshot := new(update.Transaction), commit.OnMain(c.Table.Meta(), "append")
		snapshot.Refs = nil
		return tx, c.AddSnapshot(ctx, tx, snapshot)
	})
	require.NoError(t, err)
	list := f.open().Meta().ByID(staged.SnapshotID).ManifestList

	now := onlyHeads
	now.Now = time.Now().Add(time.Minute)
	f.expire(now)
	assert.Len(t, f.retained(), 2, "the staged snapshot stays")
	f.commit(options, update.RemoveSnapshots{IDs: []int64{staged.SnapshotID}})
	f.expire(now)
	assert.FileExists(t, list, "its writer may be trying again")

	now.Now = time.Now().Add(2 * sweep.RetryTime)
	f.expire(now)
	f.requireSound()
	assert.Len(t, f.open().Meta().Keys, 2)
	assert.Len(t, f.paths(), 3+3+1+1, "data files, manifests, a list and a metadata file")

	tagged := f.open().Meta().CurrentSnapshotID
	_, err = load.Append(t.Context(), f.open(), []string{input}, load.Options{Options: options})
	require.NoError(t, err)
	f.commit(options, update.SetRef{Name: "audit", Type: update.Tag, SnapshotID: tagged})
	removal := new(update.Transaction)
	require.NoError(t, Remove(f.open(), removal, []int64{tagged}))
	f.commit(options, removal.Updates...) // as by a writer that has not seen the tag
	require.ErrorContains(t, f.try(now), "has been put back")
	f.expire(now)
	assert.Equal(t, tagged, f.open().Meta().Refs["audit"].SnapshotID)
	f.requireSound()
}
