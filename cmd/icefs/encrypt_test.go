package main

import (
	"os"
	"path/filepath"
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
			runIcefs(t, 0, tableArgs("export", tb, plain)...)
			if tb.Expected.FormatVersion > 3 {
				assert.Contains(t, runIcefs(t, 1, encryptArgs(tb, plain, encrypted)...).stderr, "format version 4")
				assertNothingExported(t, encrypted)
				return
			}
			result := runIcefs(t, 0, encryptArgs(tb, plain, encrypted)...)
			assert.Equal(t, plainMetadataPath(t, encrypted)+"\n", result.stdout)
			assert.Contains(t, result.stderr, "metadata_file => '"+plainMetadataPath(t, encrypted)+"'")
			hasStatistics := slices.ContainsFunc(tb.Files, func(f testlake.File) bool { return f.Kind == "statistics" })
			assert.Equal(t, hasStatistics, strings.Contains(result.stderr, "statistics file"))
			before, sums := plainMetadata(t, plain), testlake.Fingerprint(t, plain)
			require.NoError(t, os.RemoveAll(plain))

			runIcefs(t, 0, "verify", "--strict", encrypted, "--key-file", tb.KeyFile)
			runIcefs(t, 0, "export", encrypted, again, "--key-file", tb.KeyFile)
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

func TestEncryptOneSnapshotToS3(t *testing.T) {
	t.Parallel()
	tb, s3, again := testlake.Load(t, "position_deletes"), testserver.FakeS3(t, "vault"), exportDest(t)
	flags := testserver.ConfFlags(testserver.S3Properties(s3.URL))
	result := runIcefs(t, 0, append(encryptArgs(tb, tb.Folder, "s3://vault/it's", "--snapshot", "main"), flags...)...)
	assert.Equal(t, "s3://vault/it's/metadata/v1.metadata.json\n", result.stdout)
	assert.Contains(t, result.stderr, `'s3://vault/it\'s/metadata/v1.metadata.json'`)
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
		{1, "already encrypted", []string{encrypted.Folder, "--key-id", "other", "--key-file", otherKeys}},
	} {
		assert.Contains(t, runIcefs(t, c.code, slices.Concat([]string{"encrypt"}, c.args, []string{dest})...).stderr, c.says)
		assertNothingExported(t, dest)
	}
}
