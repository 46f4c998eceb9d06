package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// liveTable is a copy of parquet_basic that records its own folder, as a catalog's table must. Its older files need tb.Flags.
func liveTable(t *testing.T, properties map[string]string) *testlake.Table {
	tb := testlake.Copy(t, "parquet_basic")
	rewriteMetadata(t, tb.Metadata, tb.Metadata, tb.Folder, properties)
	return tb
}

// rewriteMetadata copies a metadata file with more properties and, unless it is "", another location.
func rewriteMetadata(t *testing.T, from, to, location string, properties map[string]string) string {
	document, err := tablemeta.ParseObject(testlake.ReadFile(t, from))
	require.NoError(t, err)
	if location != "" {
		document.Set("location", location)
	}
	for name, value := range properties {
		document.Edit("properties", func(o *tablemeta.Object) { o.Set(name, value) })
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o700))
	return writeTestFile(t, to, []byte(tablemeta.JSON(document)))
}

// assertRefused wants a failure that changes nothing under a folder.
func assertRefused(t *testing.T, folder, says string, flags []string, args ...string) {
	t.Helper()
	before := testlake.Fingerprint(t, folder)
	assert.Contains(t, runIcefs(t, exitFailed, slices.Concat(args, flags)...).stderr, says)
	assert.Equal(t, before, testlake.Fingerprint(t, folder))
}

// A site is a folder with a vN table, which lies where it is recorded and has two snapshots.
type site struct {
	t                         *testing.T
	root, folder, keyFile, v2 string
	keys                      []string
	first                     string
	rows                      int
}

func newSite(t *testing.T) *site {
	s, source := &site{t: t, root: t.TempDir()}, testlake.Load(t, "parquet_basic")
	s.folder, s.keyFile = filepath.Join(s.root, "lake/t"), filepath.Join(t.TempDir(), "keys.json")
	s.keys = []string{"--key-file", s.keyFile}
	writeTestFile(t, s.keyFile, testlake.ReadFile(t, source.KeyFile))
	runIcefs(t, 0, "keygen", "--key-id", "new", s.keyFile)
	require.NoError(t, os.Mkdir(filepath.Dir(s.folder), 0o700))
	v1, err := tablemeta.Parse(testlake.ReadFile(t, s.run(nil, "encrypt", source.Folder, s.folder, "--key-id", testlake.MasterKeyID)))
	require.NoError(t, err)
	s.first, s.rows = fmt.Sprint(v1.CurrentSnapshotID), int(source.Current.RowCount)+1
	s.v2 = s.run(nil, "append", s.folder, idFile(t, 1000))
	return s
}

func (s *site) run(flags []string, args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(runIcefs(s.t, 0, slices.Concat(args, flags, s.keys)...).stdout)
}

func (s *site) count(flags []string, name string) int {
	s.t.Helper()
	return strings.Count(s.run(flags, "rows", name), "\n") + 1
}

func (s *site) copyTo(name string) string {
	copied := filepath.Join(s.root, name)
	require.NoError(s.t, os.CopyFS(copied, os.DirFS(s.folder)))
	return copied
}

// refusesEveryCommit tries the commands that have something to commit on a sound table.
func (s *site) refusesEveryCommit(says string, flags []string, name string) {
	s.t.Helper()
	flags = slices.Concat(flags, s.keys)
	assertRefused(s.t, s.root, says, flags, "append", name, idFile(s.t, 1))
	assertRefused(s.t, s.root, says, flags, "rollback", name, s.first, "--apply")
	assertRefused(s.t, s.root, says, flags, "rekey", name, "--to-key-id", "new", "--apply")
}

func inFakeHive(t *testing.T, metadata string, more ...string) []string {
	return catalogFlags("hive", catalogtest.Hive(t, metadata).Properties, more...)
}

func TestACommitIsRefusedUnderAMapToACopy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	copied := s.copyTo("copy")
	toCopy := []string{"--map", s.folder + "=" + copied}
	s.refusesEveryCommit("engines look for", inFakeHive(t, s.v2, toCopy...), catalogtest.Name)
	s.refusesEveryCommit("engines look for", catalogFlags("rest", catalogtest.REST(t, s.v2).Properties, toCopy...), catalogtest.Name)
	s.refusesEveryCommit("name that folder as TABLE", toCopy, s.folder)
	assertRefused(t, s.root, "engines look for", inFakeHive(t, s.v2, append(s.keys, "--map", s.folder+"/metadata="+copied+"/metadata")...),
		"rollback", catalogtest.Name, s.first, "--apply")

	original := testlake.Fingerprint(t, s.folder)
	detached := s.run(catalogFlags("glue", catalogtest.Glue(t, s.v2).Properties, toCopy...), "append", catalogtest.Name, idFile(t, 1), "--detached")
	assert.Equal(t, s.rows+1, s.count(nil, detached))
	s.run(nil, "append", copied, idFile(t, 1))
	assert.Equal(t, s.rows+1, s.count(nil, copied))
	assert.Equal(t, original, testlake.Fingerprint(t, s.folder))
}

func TestACatalogsTableIsWhereItIsRecorded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	restored := s.copyTo("restored")
	untouched, metadata := testlake.Fingerprint(t, restored), filepath.Join(restored, "metadata", filepath.Base(s.v2))
	flags := inFakeHive(t, "file:"+metadata)
	committed := s.run(flags, "append", catalogtest.Name, idFile(t, 1))
	assert.Equal(t, s.folder+"/metadata", filepath.Dir(strings.TrimPrefix(committed, "file://")))
	assert.Equal(t, s.rows+1, s.count(flags, catalogtest.Name))
	assert.Equal(t, untouched, testlake.Fingerprint(t, restored))

	require.NoError(t, os.RemoveAll(s.folder))
	flags = inFakeHive(t, metadata, s.keys...)
	assert.Contains(t, runIcefs(t, exitTable, append(flags, "append", catalogtest.Name, idFile(t, 1))...).stderr, "--map "+s.folder+"=FOLDER")
	assert.Equal(t, s.rows, s.count(inFakeHive(t, metadata, "--map", s.folder+"="+restored), catalogtest.Name))

	require.NoError(t, os.Symlink(restored, s.folder))
	for _, flags := range [][]string{inFakeHive(t, metadata), inFakeHive(t, "file://"+s.v2, "--map", "file:"+s.folder+"="+restored)} {
		s.run(flags, "append", catalogtest.Name, idFile(t, 1))
		assert.Equal(t, s.rows+1, s.count(flags, catalogtest.Name))
	}
}

func TestACatalogsTableInABucket(t *testing.T) {
	t.Parallel()
	tb, s3 := testlake.Load(t, "parquet_basic"), testserver.FakeS3(t, "lake")
	s3.Upload(t, tb.Folder, tb.Expected.Location)
	register := func(location string) []string {
		edited := rewriteMetadata(t, tb.Metadata, filepath.Join(t.TempDir(), "m.json"), location, nil)
		s3.Put(t, "s3://lake/restored/metadata/00009-a.metadata.json", testlake.ReadFile(t, edited))
		return inFakeHive(t, "s3n://lake/restored/metadata/00009-a.metadata.json", append(testserver.ConfFlags(testserver.S3Properties(s3.URL)), "--key-file", tb.KeyFile)...)
	}
	location := strings.Replace(tb.Expected.Location, "s3:", "s3a:", 1)
	flags := register(location)
	assert.Contains(t, runIcefs(t, 0, append(flags, "append", catalogtest.Name, idFile(t, 1))...).stdout, location+"/metadata/00010-")
	assert.Len(t, runLines(t, append(flags, "rows", catalogtest.Name)...), int(tb.Current.RowCount)+1)
	assert.Len(t, s3.Keys(t, "s3://lake/restored/"), 1)

	assert.Contains(t, runIcefs(t, exitTable, append(register(t.TempDir()), "ls", catalogtest.Name)...).stderr, "another kind of store")
}

func TestDataPathsLeadWhereTheyAreRecorded(t *testing.T) {
	t.Parallel()
	for _, property := range []string{"write.data.path", "write.folder-storage.path"} {
		t.Run(property, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			data, other := filepath.Join(s.root, "data"), filepath.Join(s.root, "other")
			require.NoError(t, os.Mkdir(data, 0o700))
			require.NoError(t, os.Mkdir(other, 0o700))
			rewriteMetadata(t, s.v2, s.v2, "", map[string]string{property: "file:" + data})
			toOther, flags := append([]string{"--map", data + "=" + other}, s.keys...), inFakeHive(t, s.v2)
			assertRefused(t, s.root, "engines look for", toOther, "append", s.folder, idFile(t, 1))
			assertRefused(t, s.root, "engines look for", slices.Concat(flags, toOther), "append", catalogtest.Name, idFile(t, 1))

			s.run(flags, "append", catalogtest.Name, idFile(t, 1))
			assert.Contains(t, fmt.Sprint(testlake.Fingerprint(t, data)), ".parquet")
			assertRefused(t, s.root, "leave out that --map", slices.Concat(flags, toOther), "repair", catalogtest.Name, "--drop-unreadable", "--apply")
			assert.Equal(t, s.rows+1, s.count(flags, catalogtest.Name))
		})
	}
}

func TestMetadataApartDoesNotLoseTheData(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"apart/t", "apart/metadata", "lake/t/deep/er"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			apart := filepath.Join(s.root, name)
			flags := inFakeHive(t, rewriteMetadata(t, s.v2, apart+"/00002-a.metadata.json", "", map[string]string{"write.metadata.path": apart}))
			metadata := s.run(flags, "append", catalogtest.Name, idFile(t, 1))
			assert.Equal(t, apart, filepath.Dir(metadata))
			assert.Contains(t, s.run(flags, "repair", catalogtest.Name, "--drop-unreadable"), "nothing to repair")

			assert.Contains(t, s.run(nil, "repair", metadata, "--drop-unreadable"), "nothing to repair")
			assert.Equal(t, s.rows+1, s.count(nil, metadata))
			s.refusesEveryCommit("the table keeps its metadata apart", []string{"--detached"}, metadata)
			for code, more := range map[int]string{exitFailed: "--apply", 0: "--apply=false"} {
				said := runIcefs(t, code, slices.Concat([]string{"rollback", metadata, s.first, "--detached", more}, s.keys)...).stderr
				assert.Equal(t, 1, strings.Count(said, "keeps its metadata apart"), said)
			}
			s.run(nil, "rollback", metadata, s.first, "--apply", "--detached", "--map", s.folder+"="+s.folder)
			if filepath.Base(apart) != "metadata" {
				return
			}
			assert.Equal(t, s.rows+1, s.count(nil, filepath.Dir(apart)))
			gathered := s.copyTo("gathered")
			require.NoError(t, os.CopyFS(gathered+"/metadata", os.DirFS(apart)))
			require.NoError(t, os.RemoveAll(apart))
			require.NoError(t, os.RemoveAll(s.folder))
			assert.Equal(t, s.rows+1, s.count(nil, filepath.Join(gathered, "metadata", filepath.Base(metadata))))
		})
	}
}

// The metastore cannot compare, so these commits rest on its lock alone.
func TestJavaFindsWhatIsCommittedThroughHive(t *testing.T) {
	t.Parallel()
	server := catalogtest.RealHive(t, "JAVA_TOOL_OPTIONS=-Dmetastore.try.direct.sql=false")
	h := realHive{server, t, catalogFlags("hive", map[string]string{"uri": server.URI}, "--key-file", server.KeyFile)}
	metadata, root := strings.TrimPrefix(h.Location, "file:"), t.TempDir()
	folder, first := filepath.Dir(filepath.Dir(metadata)), fmt.Sprint(h.metadata(metadata).CurrentSnapshotID)
	assertRefused(t, folder, "metastore.try.direct.sql", h.flags, "append", "db.events", idFile(t, 1), "--conf", "iceberg.engine.hive.lock-enabled=false")

	require.NoError(t, os.CopyFS(root+"/restored", os.DirFS(folder)))
	h.Register(t, "restored", filepath.Join(root, "restored/metadata", filepath.Base(metadata)))
	h.commit("append", "restored", idFile(t, 1000))
	h.assertJavaGoesOn("restored", "11 1045")

	h.Register(t, "apart", rewriteMetadata(t, metadata, root+"/apart/00001-a.metadata.json", "",
		map[string]string{"write.metadata.path": "file:" + root + "/apart", "write.data.path": "file:" + root + "/data"}))
	assert.Contains(t, h.Ask(t, "append apart 1"), root+"/apart/")
	_, said := h.commit("repair", "apart", "--drop-unreadable", "--apply")
	assert.Contains(t, said, "nothing to repair")
	h.commit("append", "apart", idFile(t, 1000))
	h.assertJavaGoesOn("apart", "21 1190")
	assertRefused(t, root, "engines look for", h.flags, "rollback", "db.apart", first, "--apply", "--map", folder+"="+root+"/restored")
	h.commit("rollback", "apart", first, "--apply")
	h.assertJavaGoesOn("apart", "10 45")
}
