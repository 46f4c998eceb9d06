package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/write/commit/update"
)

func (s *writeSite) ageFiles() {
	for _, name := range s.names() {
		require.NoError(s.t, os.Chtimes(filepath.Join(s.location, name), time.Time{}, time.Unix(1e9, 0)))
	}
}

// peopleAt returns a new table in a folder.
func (s *writeSite) peopleAt(folder string) *writeSite {
	other := new(*s)
	other.location = folder
	other.fill()
	return other
}

// keepDataIn has a table append a row that it stores in a folder.
func (s *writeSite) keepDataIn(folder string) {
	s.flags = slices.Concat(s.flags, []string{"--map", folder + "=" + folder})
	s.amend(update.SetProperties{Updates: map[string]string{"write.data.path": folder}})
	s.run(0, "append", peopleFile(s.t, 9, "guest@example.org", "eu"))
}

// addOrphan copies one of the table's data files.
func (s *writeSite) addOrphan(name string) string {
	files, err := filepath.Glob(filepath.Join(s.location, "data/0*.parquet"))
	require.NoError(s.t, err)
	return writeTestFile(s.t, filepath.Join(s.location, name), testlake.ReadFile(s.t, files[0]))
}

func TestOrphansThatAnotherTableNeedsStay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		other           string
		isFormer, withR bool
	}{
		"a neighbour's data folder": {other: "a/db/other"},
		"its former data folder":    {other: "a/db/other", isFormer: true},
		"another namespace":         {other: "a/db2/other", isFormer: true},
		"far away in the warehouse": {other: "b/c/d/other", isFormer: true, withR: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site, warehouse := newWriteSite(t, "disk", "empty"), t.TempDir()
			s, other := site.peopleAt(filepath.Join(warehouse, "a/db/t")), site.peopleAt(filepath.Join(warehouse, c.other))
			orphan := s.addOrphan("data/orphan.parquet")
			other.keepDataIn(filepath.Join(s.location, "data"))
			if c.isFormer {
				other.amend(update.RemoveProperties{Removals: []string{"write.data.path"}})
			}
			s.ageFiles()
			args := s.args("expire", "--orphans", "--apply")
			if c.withR {
				args = append([]string{"expire", "-r", warehouse, "--orphans", "--apply"}, s.flags...)
			}
			assert.Contains(t, runIcefs(t, 0, args...).stderr, other.location)
			assert.Len(t, other.identities(), 4)
			_, err := os.Stat(orphan)
			assert.Equal(t, c.isFormer, os.IsNotExist(err), "a table that still writes there may yet commit any file")
		})
	}
}

func TestOrphansThatACopyOfTheMetadataNeedsStay(t *testing.T) {
	t.Parallel()
	site, warehouse := newWriteSite(t, "disk", "empty"), t.TempDir()
	s := site.peopleAt(filepath.Join(warehouse, "t"))
	require.NoError(t, os.CopyFS(filepath.Join(warehouse, "backup"), os.DirFS(s.location)))
	current, _ := s.newestMetadata()
	copied := writeTestFile(t, filepath.Join(warehouse, "clone/metadata/v2.metadata.json"), testlake.ReadFile(t, current))
	before := slices.DeleteFunc(s.names(), func(name string) bool { return filepath.Ext(name) == ".json" })
	s.run(0, "compact", "--apply")
	s.ageFiles()
	assert.Contains(t, s.run(0, "expire", "--older-than", "0s", "--orphans", "--apply").stderr, copied)
	assert.Subset(t, s.names(), before)

	require.NoError(t, os.Remove(copied))
	s.run(0, "expire", "--orphans", "--apply")
	assert.NotSubset(t, s.names(), before, "a whole backup needs none of them")
}

func TestOrphansThatDoNotLookLikeTheTablesStay(t *testing.T) {
	t.Parallel()
	s := newPeople(t)
	staying := []string{
		s.addOrphan("imports/a.parquet"), s.addOrphan("data/colour=red/a.parquet"), writeTestFile(t, filepath.Join(s.location, "README"), "ask Ada"),
		writeTestFile(t, filepath.Join(s.location, "data/plain.parquet"), testlake.ReadFile(t, peopleFile(t, 5, "x", "eu"))),
	}
	going := []string{s.addOrphan("data/a.parquet"), s.addOrphan("data/0101/1100/0011/10101010/a.parquet"), writeTestFile(t, filepath.Join(s.location, "imports/cut.parquet"), "PAR1 and no more")}
	s.ageFiles()
	said := s.run(0, "expire", "--orphans", "--apply").stderr
	for _, file := range staying {
		assert.FileExists(t, file)
		assert.Contains(t, said, file[len(s.location)+1:])
	}
	for _, file := range going {
		assert.NoFileExists(t, file)
	}
}

func TestEraseLeavesAFileInAnotherTablesDataFolder(t *testing.T) {
	t.Parallel()
	site, warehouse := newWriteSite(t, "disk", "empty"), t.TempDir()
	s, other := site.peopleAt(filepath.Join(warehouse, "t")), site.peopleAt(filepath.Join(warehouse, "other"))
	other.amend(update.SetProperties{Updates: map[string]string{"write.data.path": filepath.Join(s.location, "data")}})
	theirs := writeTestFile(t, filepath.Join(s.location, "data/theirs.parquet"), testlake.ReadFile(t, peopleFile(t, 5, erasedEmail, "eu")))
	for range 2 {
		assert.Contains(t, s.run(exitFailed, "erase", isErased, "--apply").stderr, other.location)
		assert.FileExists(t, theirs)
	}
}

func TestEraseRemembersAFileThatItCouldNotDelete(t *testing.T) {
	t.Parallel()
	s, outside := newPeople(t, "--partition-by", "email"), t.TempDir()
	s.keepDataIn(outside)
	s.amend(update.RemoveProperties{Removals: []string{"write.data.path"}})
	for range 2 {
		assert.Contains(t, s.run(exitFailed, "erase", "email=guest@example.org", "--apply").stderr, "email=guest%40example.org/0")
		_, meta := s.newestMetadata()
		assert.NotContains(t, string(meta.Raw), "guest")
		s.run(0, "expire", "--older-than", "0s", "--apply")
	}
	s.run(exitFailed, "erase", isErased, "--apply")
	s.run(exitFailed, "erase", "email=guest@example.org", "--apply")
	require.NoError(t, os.RemoveAll(filepath.Join(outside, "email=guest%40example.org")))
	s.erase("email=guest@example.org")
}

func TestAFolderThatAConfiguredCatalogHasLosesNothing(t *testing.T) {
	t.Parallel()
	for kind, serve := range map[string]func(testing.TB, string) *catalogtest.Catalog{"hive": catalogtest.Hive, "rest": catalogtest.REST} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newPeople(t)
			server := serve(t, filepath.Join(s.location, "metadata/v1.metadata.json"))
			s.flags = slices.Concat(s.flags, testserver.ConfFlags(server.Properties))
			before := s.names()
			assert.Contains(t, s.run(exitFailed, "expire", "--older-than", "0s", "--apply").stderr, catalogtest.Name)
			assert.Contains(t, s.run(exitFailed, "erase", isErased, "--apply").stderr, catalogtest.Name)
			assert.Equal(t, before, s.names())
			server.Point(s.location + "2/metadata/v1.metadata.json")
			s.erase(isErased)
		})
	}
}

func TestAMetadataFileThatACatalogMayHaveStays(t *testing.T) {
	t.Parallel()
	s := newPeople(t)
	registered := new(*s)
	registered.location, _ = s.newestMetadata()
	s.run(0, "expire", "--older-than", "0s", "--apply")
	assert.NoFileExists(t, filepath.Join(s.location, "metadata/v1.metadata.json"))
	assert.Len(t, registered.identities(), 3)

	s.amend(update.SetProperties{Updates: map[string]string{"write.metadata.delete-after-commit.enabled": "true"}})
	s.run(0, "expire", "--apply")
	assert.NoFileExists(t, registered.location)
}
