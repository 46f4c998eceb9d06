package icefs_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/apache/arrow-go/v18/arrow/array"
	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"icefs"
	"icefs/fusefs"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
	"icefs/kms"
)

func optionsFor(tb *testlake.Table) icefs.Options {
	return icefs.Options{KeyFile: tb.KeyFile, Mappings: []icefs.Mapping{{Recorded: testlake.Bucket, Actual: tb.Lake}}}
}

func open(t *testing.T, tb *testlake.Table, options icefs.Options) *icefs.Table {
	t.Helper()
	table, err := icefs.Open(t.Context(), tb.Folder, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, table.Close()) })
	return table
}

func TestFSKeepsTheContractOfTheStandardLibrary(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	files := open(t, tb, optionsFor(tb)).FS()
	var paths []string
	for _, file := range tb.Files {
		paths = append(paths, tb.Path(file.Location))
	}
	require.NoError(t, fstest.TestFS(files, paths...))
	plain, err := fs.Sub(files, ".icefs/table")
	require.NoError(t, err)
	require.NoError(t, fstest.TestFS(plain, "metadata/version-hint.text"))
}

func TestFSGivesJavasBytes(t *testing.T) {
	for _, name := range []string{"avro_data", "parquet_rich", "parquet_in_ags1", "history"} {
		tb := testlake.Load(t, name)
		files := open(t, tb, optionsFor(tb)).FS()
		require.NotEmpty(t, tb.Files)
		for _, file := range tb.Files {
			data, err := fs.ReadFile(files, tb.Path(file.Location))
			require.NoError(t, err)
			testlake.AssertPlaintext(t, data, file)
		}
	}
}

func TestFSFollowsLinksAndReadsStreams(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	files := open(t, tb, optionsFor(tb)).FS()
	target, err := fs.ReadLink(files, ".icefs/current")
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprint("snapshots/", tb.Current.ID), target)
	list, err := fs.ReadFile(files, ".icefs/current/manifest-list.avro")
	require.NoError(t, err)
	testlake.AssertPlaintext(t, list, tb.Live("manifest-list")[0])

	lines, err := fs.ReadFile(files, ".icefs/files.jsonl")
	require.NoError(t, err)
	assert.Contains(t, string(lines), tb.Path(tb.Live("data")[0].Location))
	stream, err := files.Open(".icefs/files.jsonl")
	require.NoError(t, err)
	tail := make([]byte, 100)
	n, err := stream.(io.ReaderAt).ReadAt(tail, int64(len(lines)-10))
	assert.Equal(t, io.EOF, err)
	assert.Equal(t, lines[len(lines)-10:], tail[:n])
	require.NoError(t, stream.Close())
	_, err = stream.Read(tail)
	assert.ErrorIs(t, err, fs.ErrClosed)

	for _, absent := range []string{"absent", "data/absent/file", ".icefs/current/absent", ".icefs/refs/absent/data"} {
		_, err = files.Open(absent)
		assert.ErrorIs(t, err, fs.ErrNotExist, absent)
	}
}

func TestFSFailsOnDamage(t *testing.T) {
	tb := testlake.Copy(t, "avro_data")
	location := tb.Live("data")[0].Location
	stored := testlake.ReadFile(t, tb.Stored(location))
	stored[len(stored)-1] ^= 1
	require.NoError(t, os.WriteFile(tb.Stored(location), stored, 0o600))
	_, err := fs.ReadFile(open(t, tb, optionsFor(tb)).FS(), tb.Path(location))
	assert.ErrorContains(t, err, tb.Path(location))
	assert.NotErrorIs(t, err, fs.ErrNotExist)
}

func scanIDs(t *testing.T, table *icefs.Table, snapshot int64) (ids []int64) {
	t.Helper()
	files := func(context.Context) (iceio.IO, error) { return table.IO(), nil }
	plain, err := icetable.NewFromLocation(t.Context(), []string{"t"}, table.MetadataLocation(), files, nil)
	require.NoError(t, err)
	rows, err := plain.Scan(icetable.WithSnapshotID(snapshot), icetable.WithSelectedFields("id")).ToArrowTable(t.Context())
	require.NoError(t, err)
	defer rows.Release()
	for _, chunk := range rows.Column(0).Data().Chunks() {
		ids = append(ids, chunk.(*array.Int64).Int64Values()...)
	}
	return ids
}

func TestIcebergGoScansJavasRows(t *testing.T) {
	for name, location := range map[string]string{"parquet_basic": "", "deletes": "file:///data", "history": "s3://elsewhere/t/"} {
		tb := testlake.Load(t, name)
		options := optionsFor(tb)
		options.Location = location
		table := open(t, tb, options)
		require.NotEmpty(t, tb.Snapshots)
		for _, snapshot := range tb.Snapshots {
			assert.Equal(t, snapshot.IDSHA256, testlake.IDDigest(scanIDs(t, table, snapshot.ID)), name)
		}
		assert.ErrorIs(t, table.IO().Remove(table.MetadataLocation()), fs.ErrPermission)
	}
}

func TestAMountedTableIsStillScanned(t *testing.T) {
	testlake.RequireFUSE(t)
	tb, dir := testlake.Load(t, "parquet_basic"), t.TempDir()
	table := open(t, tb, optionsFor(tb))
	server, err := fusefs.Mount(dir, table, fusefs.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, server.Unmount()) }()
	assert.FileExists(t, table.MetadataLocation())
	assert.Equal(t, tb.Current.IDSHA256, testlake.IDDigest(scanIDs(t, table, tb.Current.ID)))
}

func TestAMountMayNotCoverItsTable(t *testing.T) {
	testlake.RequireFUSE(t)
	tb := testlake.Copy(t, "parquet_basic")
	_, err := fusefs.Mount(tb.Lake, open(t, tb, optionsFor(tb)), fusefs.Options{})
	assert.ErrorContains(t, err, "mount somewhere else")
}

func TestRefreshShowsANewCommit(t *testing.T) {
	tb := testlake.Copy(t, "parquet_basic")
	table := open(t, tb, optionsFor(tb))
	changed, err := table.Refresh(t.Context())
	require.NoError(t, err)
	assert.False(t, changed)
	require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, "metadata/v4.metadata.json"), testlake.ReadFile(t, tb.Metadata), 0o600))
	changed, err = table.Refresh(t.Context())
	require.NoError(t, err)
	assert.True(t, changed)
	assert.Equal(t, "/.icefs/table/metadata/v4.metadata.json", table.MetadataLocation())
}

func TestKeySources(t *testing.T) {
	tb := testlake.Load(t, "parquet_basic")
	client, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	open(t, tb, icefs.Options{KMS: client})

	_, err = icefs.Open(t.Context(), tb.Folder, icefs.Options{})
	assert.ErrorIs(t, err, keymeta.ErrNoKeySource)
	wrong := filepath.Join(t.TempDir(), "keys.json")
	require.NoError(t, os.WriteFile(wrong, fmt.Appendf(nil, `{%q: "AAAAAAAAAAAAAAAAAAAAAA=="}`, testlake.MasterKeyID), 0o600))
	_, err = icefs.Open(t.Context(), tb.Folder, icefs.Options{KeyFile: wrong})
	assert.ErrorAs(t, err, new(*keymeta.MasterKeyError))
	_, err = icefs.Open(t.Context(), tb.Folder, icefs.Options{KMS: client, Writable: true})
	assert.ErrorContains(t, err, "needs Options.KeyID")
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	tb := testlake.Load(t, "history")
	var descriptors []int
	for range 5 {
		table, err := icefs.Open(t.Context(), tb.Folder, optionsFor(tb))
		require.NoError(t, err)
		_, err = fs.ReadFile(table.FS(), ".icefs/files.jsonl")
		require.NoError(t, err)
		require.NoError(t, table.Close())
		open, _ := os.ReadDir("/dev/fd")
		descriptors = append(descriptors, len(open))
	}
	assert.LessOrEqual(t, descriptors[4], descriptors[0])
}
