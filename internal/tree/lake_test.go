package tree

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/format/manifest"
	"icefs/internal/format/puffin"
	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

const allCommits = 1000

func TestEnginesReadJavasTablesInTheLakeOnAnyHost(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			driver := mountOf(t, tb)
			load, meta := driver.load()
			assert.Equal(t, lakeURI, meta.Location)
			assert.Equal(t, driver.Table().Meta().UUID, meta.UUID)
			assert.NotRegexp(t, `"encryption|"key-id":"|key-metadata|statistics-path|s3://`, string(load.Metadata))
			assert.Contains(t, string(load.Metadata), `"metadata-log":[]`)

			byPath := map[string]testlake.File{}
			for _, file := range tb.Files {
				byPath[tb.Path(file.Location)] = file
			}
			engine := driver.Engine()
			files := driver.scan(meta.Snapshots, func(listed *manifest.File, e *manifest.Entry, data []byte) {
				origin, err := engine.Resolve(string(e.Location))
				require.NoError(t, err)
				require.False(t, origin.IsWritten)
				require.Contains(t, byPath, origin.Path)
				switch want := byPath[origin.Path]; want.Kind {
				case "deletion-vector":
					checkVector(t, e, data)
					at := slices.IndexFunc(want.Vectors, func(v testlake.Vector) bool { return v.ContentOffset == origin.Offset })
					require.GreaterOrEqual(t, at, 0)
					target, err := engine.Resolve(string(e.ReferencedDataFile))
					require.NoError(t, err)
					assert.Equal(t, tb.Path(want.Vectors[at].ReferencedDataFile), target.Path)
				case "data":
					testlake.AssertPlaintext(t, data, want)
					assert.Equal(t, listed.FirstRowID != manifest.Absent, e.FirstRowID != manifest.Absent, "row ids are spelled out")
				}
			})
			files[load.MetadataLocation] = load.Metadata

			// A worker gets its files' names from the driver, and reads no manifest first.
			worker := mountOf(t, tb)
			for _, location := range slices.Sorted(maps.Keys(files)) {
				require.Equal(t, files[location], worker.read(location), location)
			}
		})
	}
}

// checkVector reads it by the footer, as PyIceberg does.
func checkVector(t *testing.T, e *manifest.Entry, data []byte) {
	footer, err := puffin.ReadFooter(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	require.Len(t, footer.Blobs, 1)
	blob := footer.Blobs[0]
	assert.Equal(t, []int64{e.ContentOffset, e.ContentSize}, []int64{blob.Offset, blob.Length})
	assert.Equal(t, string(e.ReferencedDataFile), blob.Properties[puffin.ReferencedDataFile])
	positions, err := puffin.ReadBitmap(bytes.NewReader(data), blob)
	require.NoError(t, err)
	assert.EqualValues(t, e.Records, positions.GetCardinality())
}

func TestTheLakeGivesFilesTheRowIDsThatTheyInherit(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"upgraded", "deletes"} {
		h := mountOf(t, testlake.Load(t, name))
		_, meta := h.load()
		engine, checked := h.Engine(), 0
		for _, s := range h.Table().History().Snapshots() {
			want := map[string]int64{}
			manifests, err := h.Table().Listed(t.Context(), s)
			require.NoError(t, err)
			for _, m := range manifests {
				src, err := h.Table().Files().OpenAvro(t.Context(), m.Stored)
				require.NoError(t, err)
				heir := manifest.NewHeir(&m.File)
				require.NoError(t, manifest.Each(src, nil, func(e *manifest.Entry) error {
					if heir.Inherit(e); e.Status != manifest.Deleted {
						want[h.Table().Files().Path(string(e.Location))] = e.FirstRowID
					}
					return nil
				}))
				require.NoError(t, src.Close())
			}
			meta.CurrentSnapshotID = s.ID
			h.scan(currentOf(meta), func(_ *manifest.File, e *manifest.Entry, _ []byte) {
				origin, _ := engine.Resolve(string(e.Location))
				assert.Equal(t, want[origin.Path], e.FirstRowID)
				checked += int(min(max(e.FirstRowID, 0), 1))
			})
		}
		assert.Positive(t, checked, name)
	}
}

func TestTheLakeLeavesOutPropertiesThatWouldMisleadAnEngine(t *testing.T) {
	t.Parallel()
	hidden := []string{
		"write.data.path", "write.metadata.path", "write.folder-storage.path", "write.object-storage.path", "write.object-storage.enabled",
		"write.location-provider.impl", "write.py-location-provider.impl", "write.parquet.row-group-size-bytes",
	}
	for name, isPartitioned := range map[string]bool{"parquet_basic": false, "deletes": true} {
		tb := testlake.Copy(t, name)
		document := tb.ReadMetadata(t)
		for _, property := range append(hidden, "write.target-file-size-bytes", "owner") {
			document["properties"].(map[string]any)[property] = "1"
		}
		tb.WriteMetadata(t, document)
		_, meta := mountOf(t, tb).load()
		for _, property := range hidden {
			assert.NotContains(t, meta.Properties, property)
		}
		assert.Equal(t, isPartitioned, meta.Properties["write.target-file-size-bytes"] == "", name)
		assert.Equal(t, "1", meta.Properties["owner"])
	}
}

func TestACommitCostsTheLakeOnlyWhatIsNew(t *testing.T) {
	g := growingTable(t, "deletes", 2)
	h := g.watched()
	shown := h.Table()
	opened, files := map[string]bool{}, map[string][]byte{}
	var loads []Load
	var indexes []weak.Pointer[metaindex.Index]
	for version := 2; version <= len(g.documents); version++ {
		g.growTo(version)
		load, meta := h.load()
		for location, data := range h.scan(currentOf(meta), nil) {
			if before, found := files[location]; found {
				require.Equal(t, before, data, location)
			}
			files[location] = data
		}
		for _, request := range slices.Compact(slices.Sorted(slices.Values(h.asked(".avro")))) {
			assert.False(t, opened[request], "version %d: %s again", version, request)
			opened[request] = true
		}
		assert.Zero(t, load.Table.Files().Index().Progress().Read)
		indexes = append(indexes, weak.Make(load.Table.Files().Index()))
		load.Table = nil
		loads = append(loads, load)
	}
	assert.Same(t, shown, h.Table(), "the rest of the mount stays at its version")
	runtime.GC()
	for i, index := range indexes[1 : len(indexes)-1] {
		assert.True(t, index.Value() == nil, "the index of load %d is still in memory", i+1)
	}
	for location, data := range files {
		assert.Equal(t, data, h.read(location))
	}
	for _, load := range loads {
		assert.Equal(t, load.Metadata, h.read(load.MetadataLocation))
	}
	listed, err := h.List(t.Context(), LakeDir+"/metadata")
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, loads[len(loads)-1].MetadataLocation, lakeURI+"/metadata/"+listed[0].Name)
}

func TestOnlyAMissOfTheTablesFilesLooksForACommit(t *testing.T) {
	t.Parallel()
	g := growingTable(t, "deletes", 2)
	worker := g.watched()
	_, meta := worker.load()
	worker.scan(meta.Snapshots, nil)
	g.growTo(len(g.documents))
	driver := g.watched()
	load, meta := driver.load()
	files := driver.scan(meta.Snapshots, nil)

	worker.asked("")
	probes := []string{lakeURI + "/data/new.parquet", lakeURI + "/metadata/version-hint.text", lakeURI + "/metadata/v11.metadata.json"}
	for location := range files {
		dir, base := store.Split(location)
		probes = append(probes, dir+"/."+base+".crc")
	}
	for _, location := range probes {
		_, err := worker.Stat(t.Context(), pathOf(location))
		require.ErrorIs(t, err, fs.ErrNotExist, location)
	}
	assert.Empty(t, worker.asked(" metadata"))

	files[load.MetadataLocation] = load.Metadata
	var tasks sync.WaitGroup
	for location, data := range files {
		tasks.Go(func() {
			got, err := readWhole(t, worker.Tree, pathOf(location))
			assert.NoError(t, err, location)
			assert.Equal(t, data, got, location)
		})
	}
	tasks.Wait()
	assert.Len(t, worker.asked(fmt.Sprintf("open metadata/v%d.", len(g.documents))), 1)
	for _, name := range []string{"data/icefs~data~none.parquet", "metadata/00003-icefs-" + strings.Repeat("0", 32) + ".metadata.json"} {
		_, err := worker.Stat(t.Context(), LakeDir+"/"+name)
		assert.ErrorIs(t, err, fs.ErrNotExist)
	}
}

func TestAMountShowsItsOwnCommitsEverywhere(t *testing.T) {
	t.Parallel()
	g := growingTable(t, "deletes", 3)
	h, hint := g.watched(), SpecialDir+"/table/metadata/version-hint.text"
	g.growTo(4)
	h.Committed(false)
	_, meta := h.load()
	h.scan(meta.Snapshots, nil)
	assert.True(t, h.IsBehind(), "engines do not pay for it")
	version, err := readWhole(t, h.Tree, hint)
	require.NoError(t, err)
	assert.Equal(t, "4", string(version))
	assert.False(t, h.IsBehind())

	g.growTo(5)
	require.NoError(t, os.Truncate(g.Metadata, 10))
	h.Committed(false)
	_, err = readWhole(t, h.Tree, hint)
	assert.ErrorContains(t, err, "cannot show what an engine has committed")
	_, err = h.Stat(t.Context(), SpecialDir+"/status.json")
	assert.NoError(t, err)
}

func TestNoNameInTheLakeShowsAKey(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "deletes")
	h := mountOf(t, tb)
	_, meta := h.load()
	view := rewrite.NewView("/mnt/"+LakeDir, h.Table().Meta())
	for range 2 { // found in the index, and then remembered
		for _, kind := range []string{"manifest", "manifest-list", "deletion-vector"} {
			for as, vector := range map[metaindex.Kind]rewrite.Vector{metaindex.Data: {}, metaindex.DeletionVector: {Length: 100}} {
				_, err := h.Open(t.Context(), LakeDir+"/"+view.Name(rewrite.Original{Location: tb.Live(kind)[0].Location, Vector: vector}, as))
				assert.ErrorIs(t, err, fs.ErrNotExist, kind)
			}
		}
		h.scan(meta.Snapshots, nil)
	}
}

func TestTheLakeLeadsNoEngineToASnapshotThatCouldBeForged(t *testing.T) {
	t.Parallel()
	g := growingTable(t, "upgraded", allCommits)
	h := g.watched()
	_, meta := h.load()
	_, err := h.Open(t.Context(), pathOf(meta.Snapshots[0].ManifestList))
	assert.ErrorContains(t, err, "could have forged")

	document := g.ReadMetadata(t)
	document["current-snapshot-id"], document["refs"] = meta.Snapshots[0].ID, nil
	g.WriteMetadata(t, document)
	_, err = g.watched().Load(t.Context())
	assert.ErrorContains(t, err, "could have forged")
}

func TestAFileThatTheLakeCannotReadIsNotAbsent(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"deletion-vector", "manifest"} {
		tb := testlake.Copy(t, "deletes")
		sound := mountOf(t, tb)
		_, meta := sound.load()
		files := sound.scan(currentOf(meta), nil)
		for _, file := range tb.Live(kind) {
			require.NoError(t, os.Remove(tb.Stored(file.Location)))
		}
		damaged, failed := mountOf(t, tb), 0
		for location := range files {
			if _, err := damaged.Stat(t.Context(), pathOf(location)); err != nil {
				assert.NotEqual(t, fault.Missing, fault.Of(err), location)
				failed++
			}
		}
		assert.Positive(t, failed, kind)
	}
}

func TestEnginesWriteBesideTheTablesFiles(t *testing.T) {
	t.Parallel()
	h := growingTable(t, "parquet_basic", allCommits).writable()
	ctx, w := t.Context(), h.Writer()
	load, meta := h.load()
	write := func(name string) {
		file, err := w.Create(ctx, LakeDir+"/"+name, 0o644, true)
		require.NoError(t, err, name)
		defer file.Close()
		require.NoError(t, file.WriteAt(ctx, []byte(name), 0))
		require.NoError(t, file.Flush(ctx, vfs.Closing{Last: true}))
	}
	_, err := w.Mkdir(ctx, LakeDir+"/data/zone=50%252F", 0o755)
	require.NoError(t, err)
	for _, name := range []string{"data/a-deletes.puffin", "data/zone=50%252F/.a.crc", "data/icefs-part~a/b", "metadata/9-a.metadata.json", "metadata/m.avro"} {
		write(name)
		assert.Equal(t, name, string(h.read(lakeURI+"/"+name)))
		origin, err := h.Engine().Resolve("file:/mnt/" + LakeDir + "/" + name)
		require.NoError(t, err)
		assert.True(t, origin.IsWritten && origin.Path == name, name)
	}
	require.NoError(t, w.Rename(ctx, LakeDir+"/metadata/m.avro", LakeDir+"/metadata/n.avro", false))
	require.NoError(t, w.Remove(ctx, LakeDir+"/data/a-deletes.puffin", false))
	names := func(dir string) (names []string) {
		nodes, err := h.List(ctx, dir)
		require.NoError(t, err)
		for _, node := range nodes {
			names = append(names, node.Name)
		}
		return names
	}
	_, metadataName := store.Split(load.MetadataLocation)
	assert.NotContains(t, names(SpecialDir), lakeName)
	assert.ElementsMatch(t, []string{"data", "metadata"}, names(LakeDir))
	assert.ElementsMatch(t, []string{"zone=50%252F", "icefs-part~a"}, names(LakeDir+"/data"))
	assert.ElementsMatch(t, []string{"n.avro", metadataName}, names(LakeDir+"/metadata"))

	_, err = w.SetAttr(ctx, LakeDir+"/data", vfs.Change{Mode: new(uint32(0o755))})
	assert.NoError(t, err)
	_, err = w.Mkdir(ctx, LakeDir+"/metadata", 0o755)
	assert.Equal(t, syscall.EEXIST, err)
	assert.Equal(t, syscall.ENOTEMPTY, w.Remove(ctx, LakeDir+"/data", true))
	assert.Equal(t, syscall.EXDEV, w.Rename(ctx, LakeDir+"/metadata/n.avro", "n.avro", false))
	for _, location := range append(slices.Collect(maps.Keys(h.scan(meta.Snapshots, nil))), load.MetadataLocation) {
		path := pathOf(location)
		dir, base := store.Split(path)
		_, createErr := w.Create(ctx, path, 0o644, false)
		_, checksumErr := w.Create(ctx, dir+"/."+base+".crc", 0o644, false)
		_, openErr := w.OpenFile(ctx, path, true)
		_, cutErr := w.SetAttr(ctx, path, vfs.Change{Size: new(int64(0))})
		for i, err := range []error{
			createErr, checksumErr, openErr, cutErr, w.Remove(ctx, path, false),
			w.Rename(ctx, path, LakeDir+"/data/x", true), w.Rename(ctx, LakeDir+"/metadata/n.avro", path, true),
		} {
			assert.Equal(t, syscall.EPERM, err, "change %d of %s", i, path)
		}
	}
	_, err = h.Engine().Resolve(load.MetadataLocation)
	assert.ErrorContains(t, err, "neither a file of the table")
}
