package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// A verifyFinding has "" for null.
type verifyFinding struct{ Code, Severity, Path, Location, Message string }

type verifyFindings []verifyFinding

// verifyTable leaves out the notes on the table as a whole.
func verifyTable(t *testing.T, code int, tb *testlake.Table, flags ...string) verifyFindings {
	t.Helper()
	return slices.DeleteFunc(verifyWithNotes(t, code, tb, flags...), func(f verifyFinding) bool { return f.Code == "not-encrypted" || f.Code == "unused-key" })
}

// verifyWithNotes leaves out expected.json, which is no part of a table.
func verifyWithNotes(t *testing.T, code int, tb *testlake.Table, flags ...string) verifyFindings {
	t.Helper()
	result := runIcefs(t, code, tableArgs("verify", tb, append(flags, "--json")...)...)
	return slices.DeleteFunc(parseJSONLines[verifyFinding](t, result.stdout), func(f verifyFinding) bool { return f.Path == "expected.json" })
}

// brief spells each finding as its code and location.
func (findings verifyFindings) brief() (lines []string) {
	for _, f := range findings {
		lines = append(lines, f.Code+" "+f.Location)
	}
	return lines
}

// only keeps the findings that have a code or a severity.
func (findings verifyFindings) only(what string) verifyFindings {
	return slices.DeleteFunc(slices.Clone(findings), func(f verifyFinding) bool { return f.Code != what && f.Severity != what })
}

func (findings verifyFindings) paths() (paths []string) {
	for _, f := range findings {
		paths = append(paths, f.Path)
	}
	return paths
}

// backdate makes every file older than the metadata, whatever order they were copied in.
func backdate(t *testing.T, tb *testlake.Table) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(tb.Lake, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == tb.Metadata {
			return err
		}
		return os.Chtimes(path, time.Time{}, time.Unix(1e9, 0))
	}))
}

func growFile(t *testing.T, path string) {
	t.Helper()
	writeTestFile(t, path, append(testlake.ReadFile(t, path), "extra"...))
}

func TestVerifySoundTables(t *testing.T) {
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			var want []string
			for _, file := range tb.Files {
				if file.Envelope == "none" && tb.Expected.Encrypted {
					want = append(want, "plaintext "+file.Location)
				}
			}
			findings := verifyTable(t, anyExit, tb)
			assert.ElementsMatch(t, want, findings.only("plaintext").brief())
			assert.Empty(t, findings.only("size-mismatch"))
			assert.Empty(t, findings.only("no-length"))
			if name == "upgraded" { // it keeps two snapshots from before it was encrypted
				assert.Len(t, findings.only("plaintext-snapshot"), 2)
				assert.Len(t, findings.only("error"), 2)
			} else {
				assert.Empty(t, findings.only("error"))
			}
			if name == "parquet_rich" {
				require.Len(t, findings, 1)
				assert.Equal(t, []string{"unauthenticated", "note"}, []string{findings[0].Code, findings[0].Severity})
				assert.Equal(t, findings, verifyTable(t, anyExit, tb, "--strict"), "a note is no warning")
			}
		})
	}
}

func TestVerifyReportsAllDamageInOneRun(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"parquet_rich", "position_deletes"} {
		tb := testlake.Copy(t, name)
		files := slices.DeleteFunc(slices.Concat(tb.Live("data"), tb.Live("position-deletes")), func(f testlake.File) bool { return f.Format != "parquet" })
		flipped, cut, gone, grown := files[0].Location, files[1].Location, files[2].Location, files[3].Location
		testlake.Flip(t, tb.Stored(flipped), -1)
		require.NoError(t, os.Truncate(tb.Stored(cut), 500))
		require.NoError(t, os.Remove(tb.Stored(gone)))
		growFile(t, tb.Stored(grown))
		before := testlake.Fingerprint(t, tb.Lake)

		bySize := []string{"truncated " + cut, "missing " + gone, "trailing-bytes " + grown}
		findings := verifyTable(t, 1, tb)
		assert.ElementsMatch(t, append(bySize, "corrupt "+flipped), findings.only("error").brief())
		assert.True(t, slices.IsSorted(findings.paths()))
		assert.ElementsMatch(t, bySize, verifyTable(t, 1, tb, "--quick").only("error").brief())
		assert.Equal(t, before, testlake.Fingerprint(t, tb.Lake))
	}
}

func TestVerifySaysWhereAndHowMuchIsCorrupt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		table string
		flips []int64
		says  string
	}{
		{"avro_data", []int64{1<<20 + 100}, "block 1, at stored offset 1048612.*1 of 3 blocks fail"},
		{"avro_data", []int64{100, -1}, "block 0.*2 of 3 blocks fail"},
		{"avro_data", []int64{100, 1<<20 + 100, -1}, `every block fails \(3 of 3\)`},
		{"parquet_basic", []int64{1000}, `row group 0, column "\w+".* at offset .*1 of \d+ modules fail`},
		{"parquet_basic", []int64{-20}, "footer.*every page fails"},
	} {
		tb := testlake.Copy(t, c.table)
		victim := tb.Live("data")[0].Location
		for _, offset := range c.flips {
			testlake.Flip(t, tb.Stored(victim), offset)
		}
		findings := verifyTable(t, 1, tb)
		require.Equal(t, []string{"corrupt " + victim}, findings.brief())
		assert.Regexp(t, c.says, findings[0].Message)
	}
}

func TestVerifyGivesOneErrorForASwappedFile(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "avro_data")
	data := tb.Live("data")
	writeTestFile(t, tb.Stored(data[1].Location), testlake.ReadFile(t, tb.Stored(data[0].Location))) // a longer one
	writeTestFile(t, tb.Stored(data[2].Location), make([]byte, data[2].StoredSize))
	assert.ElementsMatch(t, []string{"corrupt " + data[1].Location, "corrupt " + data[2].Location}, verifyTable(t, 1, tb).brief())
}

func TestFileReplacedByItsPlaintextIsNotCalledTruncated(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"manifest-list", "manifest", "deletion-vector"} {
		tb := testlake.Copy(t, "deletes")
		location := tb.Live(kind)[0].Location
		path := tb.Path(location)
		writeTestFile(t, tb.Stored(location), runIcefs(t, 0, tableArgs("cat", tb, path)...).stdout)
		findings := verifyTable(t, 1, tb).only("error")
		require.Equal(t, []string{"corrupt " + location}, findings.brief())
		assert.Contains(t, findings[0].Message, "not encrypted")
		assert.Equal(t, "corrupt", listedByPath(t, tb)[path].Status)
	}
}

func TestVerifyParsesPlainFiles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		table, kind, format string
		offset              int64
	}{
		{"position_deletes", "position-deletes", "avro", -1},
		{"plain_v3", "deletion-vector", "puffin", -1},
		{"plain_v3", "deletion-vector", "puffin", 20},
		{"plain", "manifest", "avro", -1},
		{"plain", "data", "parquet", 100},
	} {
		tb := testlake.Copy(t, c.table)
		files := tb.Live(c.kind)
		victim := files[slices.IndexFunc(files, func(f testlake.File) bool { return f.Format == c.format })].Location
		testlake.Flip(t, tb.Stored(victim), c.offset)
		assert.Equal(t, []string{"corrupt " + victim}, verifyTable(t, 1, tb).brief(), c)
	}
}

func TestVerifyAsksForAMap(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	findings := verifyFindings(parseJSONLines[verifyFinding](t, runIcefs(t, 1, "verify", "--json", tb.Folder, "--key-file", tb.KeyFile).stdout)).only("error")
	require.NotEmpty(t, findings)
	for _, finding := range findings {
		assert.Equal(t, "unmapped", finding.Code)
		assert.Contains(t, finding.Location, "history_external")
		assert.Contains(t, finding.Message, "--map")
	}
}

func TestVerifyCallsALinkOutOfTheFolderUnreadable(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	victim, elsewhere := tb.Live("data")[0].Location, filepath.Join(tb.Lake, "moved")
	require.NoError(t, os.Rename(tb.Stored(victim), elsewhere))
	require.NoError(t, os.Symlink(elsewhere, tb.Stored(victim)))
	assert.Equal(t, []string{"unreadable " + victim}, verifyTable(t, 1, tb).brief())
}

func TestVerifyOrphans(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "history")
	backdate(t, tb)
	var want []string
	var expired testlake.File
	for _, file := range slices.Concat(tb.Expected.Orphans, tb.Expected.Files) {
		if file.Kind == "" || file.Expired {
			want, expired = append(want, tb.Path(file.Location)), file
		}
	}
	later := writeTestFile(t, filepath.Join(tb.Folder, "data/later.parquet"), "PARE")
	require.NoError(t, os.Chtimes(later, time.Time{}, time.Now().Add(time.Hour)))
	assert.ElementsMatch(t, want, verifyTable(t, 0, tb).paths())
	assert.ElementsMatch(t, want, verifyTable(t, 0, tb, "--history").only("orphan").paths())
	assert.ElementsMatch(t, want, verifyTable(t, 1, tb, "--strict").only("error").paths())
	assert.Empty(t, verifyTable(t, 0, tb, "--snapshot", "main"))

	testlake.Flip(t, tb.Stored(expired.Location), 100)
	verifyTable(t, 0, tb)
	assert.Equal(t, []string{"corrupt " + expired.Location}, verifyTable(t, 1, tb, "--history").only("error").brief())
	require.NoError(t, os.Remove(tb.Stored(expired.Location)))
	verifyTable(t, 0, tb, "--history")
}

func TestVerifyNamesNoOrphansBehindADamagedManifest(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	victim := tb.Live("manifest")[0].Location
	testlake.Flip(t, tb.Stored(victim), 100)
	writeTestFile(t, filepath.Join(tb.Folder, "notes.txt"), "hello")
	backdate(t, tb)
	findings := verifyTable(t, 1, tb, "--quick")
	assert.Equal(t, []string{"corrupt " + victim}, findings.only("error").brief())
	assert.Equal(t, []string{"notes.txt"}, findings.only("orphan").paths())
	assert.Contains(t, runIcefs(t, 1, tableArgs("verify", tb)...).stderr, "1 file could not be attributed")
}

func TestVerifyLetsADeletedFileBeAbsent(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "deletes")
	document := tb.ReadMetadata(t)
	document["snapshots"] = []any{snapshotEntry(document, tb.Current.ID)}
	tb.WriteMetadata(t, document)
	backdate(t, tb)
	deleted := tb.Files[slices.IndexFunc(tb.Files, func(f testlake.File) bool {
		return f.Kind == "data" && !slices.Contains(tb.Current.Files, f.Location)
	})].Location
	for _, history := range []string{"--history=false", "--history"} {
		assert.NotContains(t, verifyTable(t, 0, tb, history).paths(), tb.Path(deleted), "the current snapshot refers to it")
	}
	require.NoError(t, os.Remove(tb.Stored(deleted)))
	verifyTable(t, 0, tb)
}

func TestVerifyNoticesALostSnapshot(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	document["snapshots"] = []any{snapshotEntry(document, tb.Snapshots[0].ID)}
	tb.WriteMetadata(t, document)
	backdate(t, tb)
	findings := verifyTable(t, 1, tb)
	require.Equal(t, []string{"corrupt "}, findings.brief(), "its files are no orphans")
	assert.Contains(t, findings[0].Message, fmt.Sprint(tb.Current.ID))
	assert.Contains(t, runIcefs(t, 0, tableArgs("log", tb)...).stderr, findings[0].Message)
}

func TestVerifyNoticesThatMainIsNotCurrent(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	document["current-snapshot-id"] = 7
	tb.WriteMetadata(t, document)
	findings := verifyTable(t, 1, tb)
	require.Equal(t, []string{"corrupt "}, findings.brief())
	assert.Contains(t, findings[0].Message, "current-snapshot-id is 7")
}

func TestVerifyWarnsThatALaterVersionMayNeedAnOrphan(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	latest := filepath.Base(tb.Metadata)
	older, _ := filepath.Glob(filepath.Join(tb.Folder, "metadata", "00001-*.json"))
	tb.Metadata = older[0]
	backdate(t, tb)
	tb.Folder = tb.Metadata
	orphans := verifyTable(t, 0, tb).only("orphan")
	require.NotEmpty(t, orphans)
	for _, orphan := range orphans {
		assert.Contains(t, orphan.Message, latest)
	}
}

func TestMetadataFilesAreKnownInAnyFolder(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	document["metadata-log"] = []any{map[string]any{"timestamp-ms": 1, "metadata-file": tb.Expected.Location + "/before/00007-a.metadata.json"}}
	document["properties"].(map[string]any)["write.metadata.path"] = tb.Expected.Location + "/now/"
	tb.WriteMetadata(t, document)
	for _, name := range []string{"before/00007-a", "now/00008-a", "now/00009-a"} {
		require.NoError(t, os.MkdirAll(filepath.Join(tb.Folder, filepath.Dir(name)), 0o700))
		writeTestFile(t, filepath.Join(tb.Folder, name+".metadata.json"), testlake.ReadFile(t, tb.Metadata))
	}
	chosen := filepath.Join(tb.Folder, "now/00009-a.metadata.json")
	result := runIcefs(t, 0, "verify", chosen, "--key-file", tb.KeyFile)
	assert.NotContains(t, result.stdout, ".metadata.json")
	assert.NotContains(t, result.stderr, "--map")

	m := mountDaemon(t, chosen, "--key-file", tb.KeyFile, "--rw")
	assertErrno(t, syscall.EPERM, os.WriteFile(m.path("now/00010-a.metadata.json"), nil, 0o600))
}

func TestMetadataKeptApartAsksForAMap(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	document["properties"].(map[string]any)["write.metadata.path"] = testlake.Bucket + "apart/basic"
	tb.WriteMetadata(t, document)
	require.NoError(t, os.MkdirAll(filepath.Join(tb.Lake, "apart/basic"), 0o700))
	chosen := writeTestFile(t, filepath.Join(tb.Lake, "apart/basic/00009-a.metadata.json"), testlake.ReadFile(t, tb.Metadata))
	assert.Contains(t, runIcefs(t, 1, "verify", chosen, "--key-file", tb.KeyFile).stderr, "--map "+tb.Expected.Location+"=FOLDER")
	assert.NotContains(t, runIcefs(t, 0, "verify", chosen, "--key-file", tb.KeyFile, "--map", tb.Expected.Location+"="+tb.Folder).stderr, "=FOLDER")
}

func TestVerifyPassesOverHadoopsChecksums(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	writeTestFile(t, filepath.Join(tb.Folder, "metadata", "."+filepath.Base(tb.Metadata)+".crc"), "crc\x00")
	backdate(t, tb)
	assert.Empty(t, verifyTable(t, 0, tb))
}

func TestQuickVerifyTellsAGrownAvroFileFromAWrongSize(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "position_deletes")
	files := tb.Live("position-deletes")
	victim := files[slices.IndexFunc(files, func(f testlake.File) bool { return f.Format == "avro" })].Location
	growFile(t, tb.Stored(victim))
	assert.Equal(t, []string{"trailing-bytes " + victim}, verifyTable(t, 1, tb, "--quick").brief())
}

func TestVerifyForPeople(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	require.NoError(t, os.Remove(filepath.Join(tb.Folder, "expected.json")))
	result := runIcefs(t, 0, tableArgs("verify", tb, "--strict")...)
	assert.Empty(t, result.stdout)
	assert.Regexp(t, `Checked 9 files \(\d+ KiB\): 0 errors, 0 warnings, 0 notes.\n$`, result.stderr)

	victim, whole := addedByCurrent(t, tb, "data").Location, tb.Snapshots[len(tb.Snapshots)-2].ID
	require.NoError(t, os.Remove(tb.Stored(victim)))
	writeTestFile(t, filepath.Join(tb.Folder, "evil\x1b[2J\n"), "x")
	backdate(t, tb)
	result = runIcefs(t, 1, tableArgs("verify", tb)...)
	lines := strings.Split(strings.TrimSpace(result.stdout), "\n")
	require.Len(t, lines, 3)
	assert.Contains(t, lines[0], "error    missing             "+tb.Path(victim)+": ")
	assert.Contains(t, lines[1], `warning  plaintext           evil\x1b[2J\n: `)
	assert.Contains(t, result.stderr, fmt.Sprint("The newest whole snapshot is ", whole))
	assert.Contains(t, result.stderr, "Next: icefs explain "+tb.Folder+" "+tb.Path(victim)+" --key-file ")
	assert.Contains(t, runIcefs(t, 1, tableArgs("verify", tb, "--json")...).stdout, `"location":null`)
	assert.Empty(t, verifyTable(t, 0, tb, "--snapshot", fmt.Sprint(whole)))
}
