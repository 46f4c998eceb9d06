package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
)

func metadataHash(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// assertEditIsCaught renames a column in the metadata file, and then puts the file back.
func assertEditIsCaught(t *testing.T, name, file string, flags []string) {
	t.Helper()
	original := testlake.ReadFile(t, file)
	edited := bytes.Replace(original, []byte(`"name":"id"`), []byte(`"name":"di"`), 1)
	require.NotEqual(t, original, edited)
	writeTestFile(t, file, edited)
	defer writeTestFile(t, file, original)
	assert.Contains(t, runIcefs(t, exitTable, slices.Concat([]string{"ls", name}, flags)...).stderr, "is not what the catalog committed")
	assert.Contains(t, runIcefs(t, anyExit, slices.Concat([]string{"log", name}, flags)...).stderr, "metadata-mismatch")
	assert.Contains(t, runIcefs(t, exitFailed, slices.Concat([]string{"verify", name, "--json"}, flags)...).stdout, "metadata-mismatch")
}

func TestTheCatalogOutranksTheStoredFile(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"hive", "rest"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			tb, fake := testlake.Copy(t, "parquet_basic"), fakeCatalogs[kind](t, "")
			commit := func(location string, data []byte) {
				fake.With(func(s *catalogtest.State) {
					s.Parameters["metadata_location"], s.Parameters["metadata_hash"], s.Metadata = location, metadataHash(data), data
				})
			}
			flags, older := catalogFlags(kind, fake.Properties, tb.Flags()...), tb.Expected.MetadataFiles[1]
			commit(older, testlake.ReadFile(t, tb.Stored(older)))
			assertEditIsCaught(t, catalogtest.Name, tb.Stored(older), flags)

			m := mountForeground(t, catalogtest.Name, append(flags, "--refresh", "20ms")...)
			file := tb.Stored(tb.Expected.CurrentMetadata)
			genuine := testlake.ReadFile(t, file)
			writeTestFile(t, file, testlake.ReadFile(t, tb.Stored(tb.Expected.MetadataFiles[2])))
			commit(tb.Expected.CurrentMetadata, genuine)
			m.awaitStderr("is not what the catalog committed")
			assert.Equal(t, fmt.Sprint(tb.Snapshots[0].ID), shownSnapshot(m))
			runIcefs(t, 0, append([]string{"ls", file}, tb.Flags()...)...)
			writeTestFile(t, file, genuine)
			m.await("the restored file shows", func() bool { return shownSnapshot(m) == fmt.Sprint(tb.Current.ID) })
		})
	}
}

func TestOnlyACatalogThatVouchesChoosesAmongAKMSsKeys(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "empty") // it opens without a call to the KMS
	for _, kind := range []string{"hive", "glue"} {
		fake := fakeCatalogs[kind](t, tb.Expected.CurrentMetadata)
		args := catalogFlags(kind, fake.Properties, "append", catalogtest.Name, "absent.parquet", "--detached", "--map", testlake.Bucket+"="+tb.Lake,
			"--conf", "encryption.kms-type=exec", "--conf", "kms.exec.command=false")
		assert.Contains(t, runIcefs(t, exitUsage, args...).stderr, "needs --key-id")
		fake.With(func(s *catalogtest.State) { s.Parameters["encryption.key-id"] = testlake.MasterKeyID })
		assert.Contains(t, runIcefs(t, exitFailed, args...).stderr, "absent.parquet")
		fake.With(func(s *catalogtest.State) { s.Parameters["encryption.key-id"] = "the-real-one" })
		assert.Contains(t, runIcefs(t, exitTable, args...).stderr, "the-real-one")
	}
}

// encryptedCopy returns the metadata file that encrypt makes of a table, and one of its data files in the clear.
func encryptedCopy(t *testing.T, name, keyFile string) (metadata, rows string) {
	t.Helper()
	tb, plain := testlake.Load(t, name), exportDest(t)
	runIcefs(t, 0, tableArgs("export", tb, plain, "--all-snapshots", "--accept", "plaintext-snapshot")...)
	metadata = runIcefs(t, 0, "encrypt", plain, exportDest(t), "--key-id", testlake.MasterKeyID, "--key-file", keyFile).stdout
	rows = filepath.Join(t.TempDir(), "rows.parquet")
	require.NoError(t, os.Rename(filepath.Join(plain, tb.Path(tb.Live("data")[0].Location)), rows))
	return strings.TrimSpace(metadata), rows
}

// assertHiveCatchesEdits also has Java register what encrypt and append write, and so hash it in its own form.
func assertHiveCatchesEdits(t *testing.T, hive *catalogtest.Server, flags []string) {
	t.Helper()
	assertEditIsCaught(t, "db.events", strings.TrimPrefix(hive.Location, "file:"), flags)
	for _, name := range []string{"parquet_basic", "deletes"} {
		metadata, rows := encryptedCopy(t, name, hive.KeyFile)
		hive.Register(t, name, metadata)
		runIcefs(t, 0, slices.Concat([]string{"verify", "db." + name}, flags)...)
		assertEditIsCaught(t, "db."+name, metadata, flags)

		metadata = strings.TrimSpace(runIcefs(t, 0, slices.Concat([]string{"append", "db." + name, rows, "--detached"}, flags)...).stdout)
		hive.Register(t, name+"_appended", metadata)
		runIcefs(t, 0, slices.Concat([]string{"verify", "db." + name + "_appended"}, flags)...)
	}
}

func TestCatalogOfIcebergsServlet(t *testing.T) {
	t.Parallel()
	server, keyFile := catalogtest.RealREST(t), filepath.Join(testlake.Dir(), "keys.json")
	metadata, rows := encryptedCopy(t, "parquet_basic", keyFile)
	server.Register(t, "t", metadata)
	flags := catalogFlags("rest", map[string]string{"uri": server.URI}, "--key-file", keyFile)
	run := func(args ...string) *icefsProcess { return newIcefs(t, slices.Concat(args, flags)...).start() }
	run("verify", catalogtest.Name).finish(0)
	before, err := tablemeta.Parse(testlake.ReadFile(t, metadata))
	require.NoError(t, err)

	for _, writer := range []*icefsProcess{run("append", catalogtest.Name, rows), run("append", catalogtest.Name, rows)} {
		writer.finish(0)
	}
	metadata = strings.TrimSpace(run("append", catalogtest.Name, rows).finish(0).stdout)
	after, err := tablemeta.Parse(testlake.ReadFile(t, metadata))
	require.NoError(t, err)
	assert.Len(t, after.Snapshots, len(before.Snapshots)+3)
	count := func(m *tablemeta.Metadata, name string) int64 {
		n, err := json.Number(m.Current().Summary[name]).Int64()
		require.NoError(t, err)
		return n
	}
	assert.Equal(t, count(before, "total-records")+3*count(after, "added-records"), count(after, "total-records"))
	run("verify", catalogtest.Name).finish(0)
	assert.Contains(t, run("log", "db.other").finish(exitTable).stderr, "no such table")
}

func TestMetadataThatIsPassedOverIsNamed(t *testing.T) {
	t.Parallel()
	const stray = "metadata/restored.metadata.json"
	tb := testlake.Copy(t, "parquet_basic")
	writeTestFile(t, filepath.Join(tb.Folder, "metadata/version-hint.text"), strings.TrimSuffix(filepath.Base(tb.Metadata), ".metadata.json"))
	m := mountForeground(t, tb.Folder, append(tb.Flags(), "--refresh", "20ms")...)
	document := tb.ReadMetadata(t)
	document["last-updated-ms"] = time.Now().AddDate(100, 0, 0).UnixMilli()
	data, err := json.Marshal(document)
	require.NoError(t, err)
	require.NoError(t, os.Rename(writeTestFile(t, filepath.Join(tb.Folder, "draft"), data), filepath.Join(tb.Folder, stray)))
	m.awaitStderr("newer-metadata: " + stray)
	assert.Contains(t, runIcefs(t, 0, tableArgs("ls", tb)...).stderr, "newer-metadata: "+stray)
	assert.Equal(t, 1, strings.Count(m.stderr.String(), stray))
}
