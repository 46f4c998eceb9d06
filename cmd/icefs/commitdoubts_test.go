package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
)

// forged returns the site's metadata with a plain list in its current snapshot, and that snapshot's id.
func (s *site) forged() (metadata []byte, id string) {
	meta, err := tablemeta.Parse(testlake.ReadFile(s.t, s.v2))
	require.NoError(s.t, err)
	list := runIcefs(s.t, 0, append([]string{"cat", s.folder, "metadata/" + filepath.Base(meta.Current().ManifestList)}, s.keys...)...).stdout
	document, err := tablemeta.ParseObject(meta.Raw)
	require.NoError(s.t, err)
	document.Each("snapshots", func(snapshot *tablemeta.Object) {
		if snapshot.Long("snapshot-id") == meta.CurrentSnapshotID {
			snapshot.Delete("key-id")
			snapshot.Set("manifest-list", writeTestFile(s.t, s.folder+"/metadata/forged.avro", list))
		}
	})
	return []byte(tablemeta.JSON(document)), fmt.Sprint(meta.CurrentSnapshotID)
}

func TestOnlyARollbackLeadsAwayFromAPlaintextSnapshot(t *testing.T) {
	t.Parallel()
	const doubt = "plaintext-snapshot"
	s := newSite(t)
	metadata, forged := s.forged()
	writeTestFile(t, s.v2, metadata)
	assertRefused(t, s.root, doubt, s.keys, "append", s.folder, idFile(t, 1))
	assertRefused(t, s.root, doubt, s.keys, "rekey", s.folder, "--to-key-id", "new", "--apply")
	s.run(nil, "rollback", s.folder, s.first, "--apply")
	s.run(nil, "append", s.folder, idFile(t, 1))
	assertRefused(t, s.root, doubt, s.keys, "rollback", s.folder, forged, "--apply")
	s.run(nil, "rollback", s.folder, forged, "--apply", "--accept", doubt)
	s.run(nil, "append", s.folder, idFile(t, 1), "--accept", doubt)
	assert.Equal(t, s.rows+1, s.count(nil, s.folder))
}

func TestARetryDoesNotBuildOnAPlaintextSnapshot(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	metadata, _ := s.forged()
	rival, hive := writeTestFile(t, s.folder+"/metadata/00003-rival.metadata.json", metadata), catalogtest.Hive(t, s.v2)
	var once sync.Once
	hive.With(func(state *catalogtest.State) {
		state.Parameters["encryption.key-id"] = testlake.MasterKeyID
		state.Around = func(_ string, call func() error) error {
			once.Do(func() { hive.Point(rival) })
			return call()
		}
	})
	flags := catalogFlags("hive", hive.Properties)
	assertRefused(t, s.root, "plaintext-snapshot", append(flags, s.keys...), "append", catalogtest.Name, idFile(t, 1))
	assert.Equal(t, rival, hive.State().Parameters["metadata_location"])
}

func TestACommitBesideNewerMetadata(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	accept := []string{"--accept", "newer-metadata"}
	document, err := tablemeta.ParseObject(testlake.ReadFile(t, s.v2))
	require.NoError(t, err)
	document.Set("last-updated-ms", int64(4e12))
	stray := writeTestFile(t, s.folder+"/metadata/00007-stray.metadata.json", []byte(tablemeta.JSON(document)))
	s.refusesEveryCommit("nothing was committed: newer-metadata", nil, s.folder)
	s.run(accept, "append", s.folder, idFile(t, 1))
	assert.Equal(t, s.rows+1, s.count(accept, s.folder))

	// Once v4 is there, readers go on to v5, which lacks the commit.
	require.NoError(t, os.Rename(stray, s.folder+"/metadata/v5.metadata.json"))
	s.refusesEveryCommit("would drop those in metadata/v5", accept, s.folder)
}
