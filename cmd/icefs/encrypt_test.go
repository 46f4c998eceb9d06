package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

func encryptArgs(tb *testlake.Table, source, dest string, more ...string) []string {
	return append([]string{"encrypt", source, dest, "--key-id", testlake.MasterKeyID, "--key-file", tb.KeyFile}, more...)
}

func TestEncryptRoundTrip(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb, plain, encrypted, again := testlake.Load(t, name), exportDest(t), exportDest(t), exportDest(t)
			runIcefs(t, 0, tableArgs("export", tb, plain, "--all-snapshots", "--accept", "plaintext-snapshot")...) // upgraded has two
			if tb.Expected.FormatVersion > 3 {
				assert.Contains(t, runIcefs(t, 1, encryptArgs(tb, plain, encrypted)...).stderr, "format version 4")
				assertNothingExported(t, encrypted)
				return
			}
			result := runIcefs(t, 0, encryptArgs(tb, plain, encrypted)...)
			assert.Equal(t, plainMetadataPath(t, encrypted)+"\n", result.stdout)
			assert.Contains(t, result.stderr, "icefs register DB.NAME "+encrypted+" --catalog hive")
			hasStatistics := slices.ContainsFunc(tb.Files, func(f testlake.File) bool { return f.Kind == "statistics" })
			assert.Equal(t, hasStatistics, strings.Contains(result.stderr, "statistics file"))
			before, sums := plainMetadata(t, plain), testlake.Fingerprint(t, plain)
			require.NoError(t, os.RemoveAll(plain))

			runIcefs(t, 0, "verify", "--strict", encrypted, "--key-file", tb.KeyFile)
			runIcefs(t, 0, "export", encrypted, again, "--all-snapshots", "--key-file", tb.KeyFile)
			assertScans(t, tb, again, tb.Snapshots...)
			after, sumsAfter := plainMetadata(t, again), testlake.Fingerprint(t, again)
			for _, key := range []string{"refs", "schemas", "partition-specs", "snapshot-log", "properties"} {
				assert.Equal(t, before[key], after[key], key)
			}
			for _, file := range tb.Files {
				if path := tb.Path(file.Location); file.Kind == "data" && file.Format == "avro" {
					assert.NotEmpty(t, sums[path])
					assert.Equal(t, sums[path], sumsAfter[path], path)
				}
			}
		})
	}
}

func TestEncryptAnEncryptedTableUnderNewKeys(t *testing.T) {
	t.Parallel()
	newKeys := filepath.Join(t.TempDir(), "keys.json")
	runIcefs(t, 0, "keygen", "--key-id", "next", newKeys)
	for _, name := range []string{"deletes", "parquet_rich", "parquet_in_ags1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb, copied, plain := testlake.Load(t, name), exportDest(t), exportDest(t)
			runIcefs(t, 0, tableArgs("encrypt", tb, copied, "--key-id", "next", "--to-key-file", newKeys)...)
			runIcefs(t, 0, "verify", "--strict", copied, "--key-file", newKeys)
			runIcefs(t, 4, "verify", copied, "--key-file", tb.KeyFile)
			runIcefs(t, 0, "export", copied, plain, "--all-snapshots", "--key-file", newKeys)
			assertScans(t, tb, plain, tb.Snapshots...)

			// The manifests of both tables hold their files' keys, DELETED entries too.
			old, fresh := shownKeys(t, tb.Folder, tb.KeyFile, tb.Flags()...), shownKeys(t, copied, newKeys)
			require.NotEmpty(t, old)
			assert.False(t, slices.ContainsFunc(old, func(key string) bool { return slices.Contains(fresh, key) }))
		})
	}
}

// shownKeys returns the start of every file key in a table's manifests and lists.
func shownKeys(t *testing.T, folder, keyFile string, flags ...string) (keys []string) {
	files, err := filepath.Glob(filepath.Join(folder, "metadata", "*.avro"))
	require.NoError(t, err)
	args := append([]string{"cat", "--show-keys", "--key-file", keyFile, folder}, flags...)
	for _, file := range files {
		args = append(args, ".icefs/json/metadata/"+filepath.Base(file)+".jsonl")
	}
	return regexp.MustCompile(`"key_metadata":"[^"]{24}`).FindAllString(runIcefs(t, 0, args...).stdout, -1)
}

func TestEncryptOneSnapshotToS3(t *testing.T) {
	t.Parallel()
	tb, s3, again := testlake.Load(t, "position_deletes"), testserver.FakeS3(t, "vault"), exportDest(t)
	flags := testserver.ConfFlags(testserver.S3Properties(s3.URL))
	result := runIcefs(t, 0, append(encryptArgs(tb, tb.Folder, "s3://vault/it's", "--snapshot", "main"), flags...)...)
	assert.Equal(t, "s3://vault/it's/metadata/v1.metadata.json\n", result.stdout)
	assert.Contains(t, result.stderr, `register DB.NAME 's3://vault/it'\''s' `)
	assert.Len(t, s3.Keys(t, "s3://vault/"), len(tb.Current.Files)+2)
	flags = append(flags, "--key-file", tb.KeyFile, "s3://vault/it's")
	runIcefs(t, 0, slices.Concat([]string{"verify", "--strict"}, flags)...)
	runIcefs(t, 0, slices.Concat([]string{"export"}, flags, []string{again})...)
	assertScans(t, tb, again, *tb.Current)
}

func TestEncryptExitCodes(t *testing.T) {
	t.Parallel()
	plain, encrypted, dest := testlake.Load(t, "plain"), testlake.Load(t, "deletes"), exportDest(t)
	otherKeys := filepath.Join(t.TempDir(), "keys.json")
	runIcefs(t, 0, "keygen", "--key-id", "other", otherKeys)
	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{2, "--key-id", []string{plain.Folder, "--key-file", otherKeys}},
		{4, "--key-file", []string{plain.Folder, "--key-id", "other"}},
		{4, "absent", []string{plain.Folder, "--key-id", "absent", "--key-file", otherKeys}},
		{4, testlake.MasterKeyID, []string{encrypted.Folder, "--key-id", "other", "--key-file", otherKeys}},
		{4, "--to-key-file", []string{plain.Folder, "--key-id", "other", "--to-key-file", otherKeys + ".absent"}},
		{2, "names no KMS", []string{plain.Folder, "--key-id", "other", "--to-conf-file", os.DevNull}},
	} {
		assert.Contains(t, runIcefs(t, c.code, slices.Concat([]string{"encrypt"}, c.args, []string{dest})...).stderr, c.says)
		assertNothingExported(t, dest)
	}
}
