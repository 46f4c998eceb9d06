package expire

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
	"icefs/metaindex"
)

func TestOrphans(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	going := []string{"data/old.parquet", "data/.old.parquet.crc", "data/_a=1/b=2/old.parquet", "metadata/old.avro", "metadata/" + store.TempPrefix + "x"}
	staying := []string{"_SUCCESS", ".git/config", "_icefs/files/x", "a/metadata/v1.metadata.json", "a/data/x.parquet", "data/b/_delta_log/0.json", "data/b/x.parquet", "c/00001-x.metadata.json", "c/x.avro"}
	for _, name := range slices.Concat(going, staying) {
		f.write(name, "PARE")
	}
	f.write("note", "AGS1, as an earlier release left it for a mount")
	moved, linked := f.Path(f.Live("data")[0].Location), f.Path(f.Live("data")[1].Location)
	require.NoError(t, os.Rename(f.at(moved), f.at(path.Base(moved))))
	require.NoError(t, os.Rename(f.at(linked), f.at("data/blob")))
	require.NoError(t, os.Symlink("blob", f.at(linked)))
	f.age()
	f.write("data/under-way.parquet", "PARE")
	before := slices.DeleteFunc(f.paths(), func(name string) bool { return slices.Contains(going, name) || strings.HasPrefix(name, "metadata/v") })

	assert.False(t, f.plan(Options{OlderThan: withOrphans.OlderThan}).Changes())
	f.expire(withOrphans)
	assert.ElementsMatch(t, append(append(before, f.usableMetadata()...), f.open().Source().Name, "metadata/version-hint.text"), f.paths())
	assert.NoDirExists(t, f.at("data/_a=1"))
}

func TestAFolderThatAnotherTableSharesHasNoOrphans(t *testing.T) {
	t.Parallel()
	f, other := inFolder(t, "parquet_basic"), testlake.Load(t, "plain")
	document := other.ReadMetadata(t)
	document["last-updated-ms"] = 1
	other.Metadata = f.at("metadata/00001-other.metadata.json")
	f.write("metadata/00001-other.metadata.json", "")
	other.WriteMetadata(t, document)
	f.write("data/theirs.parquet", "PAR1")
	f.age()
	f.refuse(withOrphans, "belongs to another table")
	f.expire(onlyHeads)
	f.requireOnlyNeeded("metadata/00001-other.metadata.json", "data/theirs.parquet")
}

func TestExpiredFilesThatAreNotOursStay(t *testing.T) {
	t.Parallel()
	for name, disown := range map[string]func(f *fixture, dir string){
		"another table": func(f *fixture, dir string) { f.write(dir+"/metadata/v1.metadata.json", "{}") },
		"symlink": func(f *fixture, dir string) {
			require.NoError(f.t, os.Rename(f.at(dir), f.at(dir+".real")))
			require.NoError(f.t, os.Symlink(path.Base(dir)+".real", f.at(dir)))
		},
	} {
		f := inFolder(t, "plain_v1")
		dead := f.onlyOld("data")
		disown(f, path.Dir(dead))
		assert.Contains(t, f.expire(onlyHeads), name)
		assert.FileExists(t, f.at(dead))
	}
}

func TestACopyDeletesNothingOutsideItsFolder(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "history")
	f.options.Mappings = []store.Mapping{store.NewMapping(testlake.Bucket, f.Lake)}
	external := filepath.Join(f.Lake, "warehouse/history_external")
	before := testlake.Fingerprint(t, external)
	f.commit(commit.Options{}, update.SetRef{Name: update.Main, Type: update.Branch, SnapshotID: f.Snapshots[0].ID})
	assert.Contains(t, f.expire(onlyHeads), "outside the table's folders")
	assert.Equal(t, before, testlake.Fingerprint(t, external))
}

func (f *fixture) sweep(options sweep.Options) sweep.Report {
	f.t.Helper()
	c, err := commit.Begin(f.t.Context(), f.open(), commit.Options{})
	require.NoError(f.t, err)
	report, err := sweep.Run(f.t.Context(), c, options)
	require.NoError(f.t, err)
	return report
}

func TestLeftoversGoAtOnceUnlessTheyAreNeeded(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	detached := f.commit(commit.Options{Detached: true}, update.SetProperties{Updates: map[string]string{"a": "b"}})
	f.write("data/k=v/young.parquet", "PARE")
	f.write("data/k=v/.young.parquet.crc", "crc")
	f.write("_icefs/x", "")
	hashes, options := map[string]string{}, sweep.Options{AllMetadata: true, Hash: true}
	for _, name := range f.paths() {
		hashes[name] = testlake.SHA256(testlake.ReadFile(t, f.at(name)))
		options.Leftovers = append(options.Leftovers, metaindex.File{Path: name})
	}
	require.NoError(t, os.MkdirAll(f.at("data/a=1/b=2"), 0o700))
	options.Leftovers = append(options.Leftovers, metaindex.File{Path: "data/a=1/b=2/"}, metaindex.File{Path: "metadata/"})
	var announced []sweep.File
	options.BeforeDelete = func(r sweep.Report) error {
		announced = r.Files
		assert.Len(t, f.paths(), len(hashes))
		return nil
	}
	deleted := f.sweep(options).Files
	assert.ElementsMatch(t, announced, deleted)
	assert.NoDirExists(t, f.at("data/a=1"))
	for _, file := range deleted {
		assert.Equal(t, hashes[file.Path], file.SHA256, file.Path)
		delete(hashes, file.Path)
	}
	f.requireOnlyNeeded("_icefs/x")
	assert.Len(t, hashes, len(f.paths()), "every deleted file is reported")
	assert.NoFileExists(t, detached.Metadata)
	assert.NoDirExists(t, f.at("data/k=v"))
}

func TestAFoldersMarkerGoesIfItIsNamed(t *testing.T) {
	t.Parallel()
	f := inHive(t, "parquet_basic")
	folder := f.open().Files().Folder()
	require.NoError(t, store.MakeDir(t.Context(), folder, "data/k=v"))
	f.sweep(sweep.Options{Leftovers: []metaindex.File{{Path: "data/k=v/"}}})
	infos, err := f.open().Files().Folder().List(t.Context(), "data")
	require.NoError(t, err)
	assert.Len(t, infos, len(f.Live("data")))
}

func TestMetadataFilesThatFallOffTheLog(t *testing.T) {
	t.Parallel()
	for gc, want := range map[string]int{"true": 3, "false": 7} {
		f := inFolder(t, "empty")
		f.setProperty("write.metadata.delete-after-commit.enabled", "TRUE")
		f.setProperty(update.LogLimitProperty, "2")
		f.setProperty("gc.enabled", gc)
		for i := range 6 {
			c, err := commit.Begin(t.Context(), f.open(), commit.Options{})
			require.NoError(t, err)
			f.commit(commit.Options{}, update.SetProperties{Updates: map[string]string{"a": strings.Repeat("b", i)}})
			require.NoError(t, sweep.Unlogged(t.Context(), c))
		}
		assert.Len(t, f.paths(), want+1)
	}
}
