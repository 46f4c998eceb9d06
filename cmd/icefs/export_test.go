package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/host/mounts"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/copytable"
)

func exportDest(t *testing.T) string {
	return filepath.Join(mounts.Resolve(t.TempDir()), "new", "plain")
}

// assertNothingExported checks that even the folders made for an exportDest are gone.
func assertNothingExported(t *testing.T, dest string) {
	t.Helper()
	assert.Equal(t, []string{"."}, pathsUnder(t, filepath.Dir(filepath.Dir(dest))))
}

func TestExportReadsAsJavaDoes(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb, dest := testlake.Copy(t, name), exportDest(t)
			result := runIcefs(t, 0, tableArgs("export", tb, dest, "--all-snapshots", "--accept", "plaintext-snapshot")...) // upgraded has two
			assert.Equal(t, plainMetadataPath(t, dest)+"\n", result.stdout)
			require.NoError(t, os.RemoveAll(tb.Lake))
			assertScans(t, tb, dest, tb.Snapshots...)
			assertPlainFiles(t, tb, dest)
			assert.Len(t, testlake.Fingerprint(t, dest), len(tb.Files)+2)
			for _, path := range pathsUnder(t, dest) {
				info, err := os.Stat(filepath.Join(dest, path))
				require.NoError(t, err)
				assert.Contains(t, []fs.FileMode{0o600, fs.ModeDir | 0o700}, info.Mode(), path)
			}
		})
	}
}

func TestAnotherReaderGetsTheLiveRowsOfAnExport(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain_v1", "position_deletes", "deletes", "avro_data", "v4"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb, dest := testlake.Load(t, name), exportDest(t)
			assert.NotContains(t, runIcefs(t, 0, tableArgs("export", tb, dest)...).stderr, "warning")
			assert.Equal(t, tb.Current.IDSHA256, testlake.IDDigest(currentIDs(t, dest)))
		})
	}
}

func TestExportOneSnapshot(t *testing.T) {
	t.Parallel()
	rich, history := testlake.Load(t, "parquet_rich"), testlake.Load(t, "history")
	check := func(tb *testlake.Table, snapshot testlake.Snapshot, flags ...string) map[string]any {
		dest := exportDest(t)
		runIcefs(t, 0, append(tableArgs("export", tb, dest), flags...)...)
		assertScans(t, tb, dest, snapshot)
		metadata := plainMetadata(t, dest)
		assert.Len(t, metadata["snapshots"], 1)
		assert.Equal(t, json.Number(fmt.Sprint(snapshot.ID)), metadata["current-snapshot-id"])
		return metadata
	}
	check(rich, *rich.Current, "--snapshot", fmt.Sprint(rich.Current.ID))

	tagged := rich.Snapshots[slices.IndexFunc(rich.Snapshots, func(s testlake.Snapshot) bool { return slices.Contains(s.Refs, "first-load") })]
	metadata := check(rich, tagged, "--snapshot", "first-load")
	assert.Equal(t, snapshotEntry(metadata, tagged.ID)["schema-id"], metadata["current-schema-id"])
	assert.NotEqual(t, rich.ReadMetadata(t)["current-schema-id"], metadata["current-schema-id"])
	assert.Contains(t, metadata["refs"], "first-load")
	assert.NotContains(t, metadata["refs"], "audit")

	expired := history.Expected.Snapshots[1]
	require.True(t, expired.Expired)
	assert.Contains(t, runIcefs(t, 1, tableArgs("export", history, exportDest(t), "--snapshot", fmt.Sprint(expired.ID))...).stderr, "--history")
	check(history, expired, "--snapshot", fmt.Sprint(expired.ID), "--history")
}

func TestExportRecordsAnotherLocation(t *testing.T) {
	t.Parallel()
	tb, dest, final := testlake.Load(t, "deletes"), exportDest(t), filepath.Join(t.TempDir(), "final")
	runIcefs(t, 2, tableArgs("export", tb, dest, "--location", "relative")...)
	runIcefs(t, 0, tableArgs("export", tb, dest, "--location", "file://"+final)...)
	require.NoError(t, os.Rename(dest, final))
	assert.Equal(t, "file://"+final, plainMetadata(t, final)["location"])
	assertScans(t, tb, final, *tb.Current)
}

func TestExportRefusesDest(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	file, link := writeTestFile(t, filepath.Join(tb.Lake, "used", "file"), "mine"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(tb.Folder, link))
	paths, sums := pathsUnder(t, tb.Lake), testlake.Fingerprint(t, tb.Lake)
	for dest, says := range map[string]string{
		filepath.Dir(file): "is not empty", file: "is a file", file + "/below": "not a directory",
		tb.Folder: "inside the table", tb.Folder + "/plain": "inside the table", link + "/a/b": "inside the table",
	} {
		assert.Contains(t, runIcefs(t, 1, tableArgs("export", tb, dest)...).stderr, says)
	}
	assert.Equal(t, paths, pathsUnder(t, tb.Lake))
	assert.Equal(t, sums, testlake.Fingerprint(t, tb.Lake))
}

// damageAddedBy flips a bit that only reading the data shows, in a file that a snapshot added.
func damageAddedBy(t *testing.T, tb *testlake.Table, at int) {
	t.Helper()
	for _, file := range filesOfSnapshot(tb, tb.Snapshots[at]) {
		if file.Kind == "data" && (at == 0 || !slices.Contains(tb.Snapshots[at-1].Files, file.Location)) {
			testlake.Flip(t, tb.Stored(file.Location), 60)
			return
		}
	}
	require.FailNow(t, "the snapshot added no data")
}

func TestExportNamesASnapshotThatIsComplete(t *testing.T) {
	t.Parallel()
	tb, dest := testlake.Copy(t, "parquet_basic"), exportDest(t)
	fails := func() string {
		result := runIcefs(t, 1, tableArgs("export", tb, dest)...)
		assertNothingExported(t, dest)
		assert.Empty(t, result.stdout)
		return result.stderr
	}
	advice := func(at int) string { return fmt.Sprint("add --snapshot ", tb.Snapshots[at].ID) }
	damageAddedBy(t, tb, 2)
	assert.Contains(t, fails(), advice(1))
	damageAddedBy(t, tb, 1)
	assert.Contains(t, fails(), advice(0))

	// This is known before any data is read, but the search must still find the other damage.
	missing := addedByCurrent(t, tb, "data")
	require.NoError(t, os.Remove(tb.Stored(missing.Location)))
	_, said, _ := strings.Cut(fails(), "the export has failed")
	early, late, _ := strings.Cut(said, "\n")
	assert.Contains(t, early, tb.Path(missing.Location))
	assert.Contains(t, late, advice(0))

	advised := exportDest(t)
	runIcefs(t, 0, tableArgs("export", tb, advised, "--snapshot", fmt.Sprint(tb.Snapshots[0].ID))...)
	assertScans(t, tb, advised, tb.Snapshots[0])
	damageAddedBy(t, tb, 0)
	assert.Contains(t, fails(), "no retained snapshot is complete")
}

func TestExportFailsWithoutItsDeletes(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"deletion-vector", "equality-deletes"} {
		tb, dest := testlake.Copy(t, "deletes"), exportDest(t)
		_, deletes := firstWith(t, tb, kind)
		testlake.Flip(t, tb.Stored(deletes.Location), 60)
		assert.Contains(t, runIcefs(t, 1, tableArgs("export", tb, dest)...).stderr, tb.Path(deletes.Location))
		assertNothingExported(t, dest)
	}
}

func TestExportFailsIfTheCurrentSnapshotIsLost(t *testing.T) {
	t.Parallel()
	for says, lose := range map[string]func(*testlake.Table, map[string]any){
		"which the metadata file does not have": func(tb *testlake.Table, document map[string]any) {
			document["snapshots"] = []any{snapshotEntry(document, tb.Snapshots[0].ID)}
		},
		"neither a manifest-list nor manifests": func(tb *testlake.Table, document map[string]any) {
			delete(snapshotEntry(document, tb.Current.ID), "manifest-list")
		},
	} {
		tb, dest := testlake.Copy(t, "parquet_basic"), exportDest(t)
		document := tb.ReadMetadata(t)
		lose(tb, document)
		tb.WriteMetadata(t, document)
		assert.Contains(t, runIcefs(t, 1, tableArgs("export", tb, dest)...).stderr, says)
		runIcefs(t, 1, tableArgs("export", tb, dest, "--snapshot", "main")...)
		runIcefs(t, 1, tableArgs("verify", tb, "--snapshot", "main")...)
		assertNothingExported(t, dest)
		assert.NotContains(t, runIcefs(t, 0, tableArgs("log", tb, "--json")...).stdout, "a file that is not one")
		runIcefs(t, 0, tableArgs("export", tb, dest, "--snapshot", fmt.Sprint(tb.Snapshots[0].ID))...)
	}
}

func TestExportToAFullDiskLeavesNothing(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if err := exec.Command("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk).Run(); err != nil {
		t.Skipf("a tmpfs cannot be mounted: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, 2)) }) // lazily: a child being forked may hold it
	dest := filepath.Join(disk, "new", "plain")
	result := runIcefs(t, 1, tableArgs("export", testlake.Load(t, "parquet_rich"), dest)...)
	assert.Contains(t, result.stderr, "no space left")
	assert.NotContains(t, result.stderr, "snapshot", "the table is not to blame")
	assertNothingExported(t, dest)
}

// interrupter is Ctrl-C, pressed once plaintext is on the disk.
type interrupter struct {
	dest   string
	cancel func()
}

func (interrupter) Expect(int64) {}

func (i interrupter) Advance(int64) {
	if copied, _ := filepath.Glob(i.dest + "/data/[^.]*.parquet"); len(copied) > 0 {
		i.cancel()
	}
}

func TestInterruptedExportLeavesNothing(t *testing.T) {
	t.Parallel()
	source, err := table.Open(t.Context(), table.Options{Name: testlake.Load(t, "position_deletes").Folder})
	require.NoError(t, err)
	defer source.Close()
	for _, all := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		dest := exportDest(t)
		_, err = copytable.Export(ctx, source, copytable.Options{Dest: dest, AllSnapshots: all, Progress: interrupter{dest, cancel}})
		assert.ErrorIs(t, err, context.Canceled)
		assertNothingExported(t, dest)
	}
}
