package mend

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/inspect/survey"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

var pruning = RepairOptions{PruneKeys: true}

func (f *fixture) keyIDs() (ids []string) {
	for _, key := range f.open().Meta().Keys {
		ids = append(ids, key.KeyID)
	}
	return ids
}

func withoutKeys(document jsonObject, gone func(key jsonObject) bool) {
	document["encryption-keys"] = slices.DeleteFunc(document["encryption-keys"].([]any), func(key any) bool { return gone(key.(jsonObject)) })
}

func TestLostKeysComeBack(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(document, current jsonObject){
		"a list's key": func(d, s jsonObject) { withoutKeys(d, func(k jsonObject) bool { return k["key-id"] == s["key-id"] }) },
		"the KEK": func(d, _ jsonObject) {
			withoutKeys(d, func(k jsonObject) bool { return k["encrypted-by-id"] == testlake.MasterKeyID })
		},
		"the key's id": func(_, s jsonObject) { delete(s, "key-id") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "parquet_basic")
			document := f.ReadMetadata(t)
			lose(document, snapshotIn(document, f.Current.ID))
			f.writeVersion(2, document)
			victim := f.newest("data")
			f.remove(victim)
			assert.Contains(t, f.repair(RepairOptions{DropUnreadable: true, PruneKeys: true}), "Restore the keys")
			assert.Len(t, f.rows(), int(f.Current.RowCount-victim.RecordCount))
		})
	}
}

func TestAKeyThatNoFileHasGetsARollback(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	document := f.ReadMetadata(t)
	id := snapshotIn(document, f.Current.ID)["key-id"]
	withoutKeys(document, func(key jsonObject) bool { return key["key-id"] == id })
	f.WriteMetadata(t, document)
	plan := f.refuse(dropping, "without its manifest list")
	assert.Contains(t, wordsOf(plan), "No metadata file has a key")
	assert.Equal(t, "rollback", plan.Next[0])

	f.writeVersion(2, document)
	f.toS3().proxy.Inject(testserver.On("GET", "v1.metadata.json"), testserver.Always, testserver.InternalError)
	f.options.Name += "/metadata/v2.metadata.json"
	assert.Nil(t, f.refuse(dropping, "could not be finished").Next)
}

func TestPruningKeepsEveryKeyInUse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "history")
	before := f.keyIDs()
	f.repair(pruning)
	assert.Less(t, len(f.keyIDs()), len(before))
	problems, err := survey.Problems(t.Context(), f.open())
	require.NoError(t, err)
	for _, file := range f.Files {
		assert.NoError(t, problems[f.Path(file.Location)])
	}
	assert.Contains(t, wordsOf(f.plan(pruning)), "No key is unused")
}

func TestPruningKeepsAKeyThatASnapshotNoLongerNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	document := f.ReadMetadata(t)
	snapshot := snapshotIn(document, f.previous().ID)
	id := snapshot["key-id"]
	delete(snapshot, "key-id")
	f.WriteMetadata(t, document)
	f.toS3().proxy.Inject(testserver.On("GET", path.Base(snapshot["manifest-list"].(string))), testserver.Always, testserver.InternalError)
	f.refuse(pruning, "no key is removed")
	f.proxy.Heal()
	assert.Contains(t, f.repair(pruning), "the unused key")
	assert.Contains(t, f.keyIDs(), id)
}

func TestAHalfWrittenMetadataFileIsPassedOver(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	f.write(f.versionPath(2), []byte(`{"format-ver`))
	assert.Contains(t, f.repair(RepairOptions{}), "v2.metadata.json, which is half written")
	assert.Equal(t, "v3.metadata.json", path.Base(f.Metadata))
	assert.Len(t, f.rows(), int(f.Current.RowCount))
}

// inHive registers the table with the hash of one of its metadata files, which Java wrote.
func (f *fixture) inHive(hashed string) *catalogtest.Catalog {
	files := f.Expected.MetadataFiles
	hive, sum := catalogtest.Hive(f.t, f.Expected.CurrentMetadata), sha256.Sum256(f.s3.Get(f.t, hashed))
	hive.With(func(s *catalogtest.State) {
		s.Parameters["previous_metadata_location"] = files[len(files)-2]
		s.Parameters["encryption.key-id"] = testlake.MasterKeyID
		s.Parameters["metadata_hash"] = base64.StdEncoding.EncodeToString(sum[:])
	})
	client, err := catalog.New("hive", hive.Properties)
	require.NoError(f.t, err)
	f.options.Catalog, err = client.Table(catalogtest.Name)
	require.NoError(f.t, err)
	return hive
}

func TestAMetadataFileThatHiveDisownsIsPassedOver(t *testing.T) {
	t.Parallel()
	replacing := func(old, changed string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(changed), 1) }
	}
	for name, change := range map[string]func([]byte) []byte{
		"a value":        replacing(`"operation":"append"`, `"operation":"delete"`),
		"the master key": replacing(`"encryption.key-id":"test`, `"encryption.key-id":"best`),
		"no table":       func([]byte) []byte { return []byte("{}") },
		"cut":            func(data []byte) []byte { return data[:100] },
		"lost":           nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newCatalogFixture(t, "parquet_basic").toS3()
			current := f.Expected.CurrentMetadata
			hive := f.inHive(current)
			f.requireNothingToDo()
			if change == nil {
				f.s3.Delete(t, current)
			} else {
				f.s3.Put(t, current, change(f.s3.Get(t, current)))
			}
			assert.Contains(t, f.repair(RepairOptions{}), "Whatever was committed after it is lost")
			assert.Equal(t, f.Metadata, hive.State().Parameters["metadata_location"])
			f.options.AllowDamage = false
			assert.Len(t, f.rows(), int(f.previous().RowCount))
		})
	}
}

func TestAMetadataFileThatMayBeSoundIsNotPassedOver(t *testing.T) {
	t.Parallel()
	t.Run("it is only formatted anew", func(t *testing.T) {
		f := newCatalogFixture(t, "parquet_basic").toS3()
		f.inHive(f.Expected.CurrentMetadata)
		f.s3.Put(t, f.Expected.CurrentMetadata, append(f.s3.Get(t, f.Expected.CurrentMetadata), '\n'))
		f.requireNothingToDo()
	})
	t.Run("its writer kept no hash", func(t *testing.T) {
		f := newCatalogFixture(t, "parquet_basic").toS3()
		f.inHive(f.Expected.MetadataFiles[len(f.Expected.MetadataFiles)-2])
		_, err := f.tryOpen()
		assert.ErrorContains(t, err, "remove the table parameter metadata_hash")
	})
	t.Run("it has a later format", func(t *testing.T) {
		f := newCatalogFixture(t, "parquet_basic").toS3()
		f.inHive(f.Expected.CurrentMetadata)
		document := f.ReadMetadata(t)
		document["format-version"] = 99
		f.s3.Put(t, f.Expected.CurrentMetadata, tablemeta.JSON(document))
		_, err := f.tryOpen()
		assert.ErrorContains(t, err, fmt.Sprint("format-version ", 99))
	})
}
