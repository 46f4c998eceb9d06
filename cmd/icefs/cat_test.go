package main

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
)

func TestCatPrintsWhatJavaRead(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		tb := testlake.Load(t, name)
		if len(tb.Files) == 0 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var locations []string
			for _, file := range tb.Files {
				locations = append(locations, file.Location)
			}
			rest := []byte(runIcefs(t, 0, tableArgs("cat", tb, locations...)...).stdout)
			for _, file := range tb.Files {
				size := min(int(file.Size()), len(rest))
				testlake.AssertPlaintext(t, rest[:size], file)
				rest = rest[size:]
			}
			assert.Empty(t, rest)
		})
	}
}

func TestCatNamesOfOneFile(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	file := tb.Live("manifest")[0]
	path := tb.Path(file.Location)
	for _, name := range []string{path, "./data/../" + path, tb.Stored(file.Location), strings.Replace(file.Location, "s3:", "s3a:", 1)} {
		testlake.AssertPlaintext(t, []byte(runIcefs(t, 0, tableArgs("cat", tb, name)...).stdout), file)
	}
}

func TestCatGoesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "history")
	file, orphan := tb.Live("manifest")[0], tb.Path(tb.Expected.Orphans[0].Location)
	result := runIcefs(t, 1, tableArgs("cat", tb, "absent\x1b[2J", "metadata", orphan, file.Location)...)
	testlake.AssertPlaintext(t, []byte(result.stdout), file)
	assert.Regexp(t, `absent.*: no such file`, result.stderr)
	assert.Contains(t, result.stderr, "metadata: it is a folder")
	assert.Contains(t, result.stderr, orphan+": it is encrypted")
	assert.NotContains(t, result.stderr, "\x1b")
}

func TestCatFailsWhenItCannotWrite(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	readOnly, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer func() { _ = readOnly.Close() }()
	p := newIcefs(t, tableArgs("cat", tb, tb.Files[0].Location)...)
	p.Stdout = readOnly
	assert.Contains(t, p.finish(1).stderr, "write")
}

func TestCatOnATerminal(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	writeTestFile(t, filepath.Join(tb.Folder, "text"), "Zürich\t東京\n")
	writeTestFile(t, filepath.Join(tb.Folder, "escape"), "hello \x1b[2J")
	assert.Equal(t, "Zürich\t東京\n", icefsOnTerminal(t, 0, tableArgs("cat", tb, "text")...).stdout)
	for _, name := range []string{tb.Live("data")[0].Location, "escape"} {
		result := icefsOnTerminal(t, 1, tableArgs("cat", tb, name)...)
		assert.Empty(t, result.stdout)
		assert.Contains(t, result.stderr, "binary to a terminal")
	}
}

// recordedKeyMetadata returns the bytes that Java's manifests hold for a data file.
func recordedKeyMetadata(t *testing.T, tb *testlake.Table, file testlake.File) []byte {
	t.Helper()
	for _, manifest := range tb.Live("manifest") {
		entries, err := ocf.NewDecoder(strings.NewReader(runIcefs(t, 0, tableArgs("cat", tb, manifest.Location)...).stdout))
		require.NoError(t, err)
		for entries.HasNext() {
			var entry struct {
				File struct {
					Location string  `avro:"file_path"`
					Key      *[]byte `avro:"key_metadata"`
				} `avro:"data_file"`
			}
			require.NoError(t, entries.Decode(&entry))
			if entry.File.Location == file.Location {
				return *entry.File.Key
			}
		}
	}
	t.Fatalf("no manifest has %s", file.Location)
	return nil
}

func TestCatLoneFile(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"avro_data", "parquet_basic"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			file := tb.Live("data")[0]
			raw := recordedKeyMetadata(t, tb, file)
			cat := func(code int, key string) icefsResult {
				return runIcefs(t, code, "cat", "--key-metadata-file", writeTestFile(t, filepath.Join(t.TempDir(), "km"), key), tb.Stored(file.Location))
			}
			for _, key := range []string{string(raw), base64.StdEncoding.EncodeToString(raw) + "\n"} {
				testlake.AssertPlaintext(t, []byte(cat(0, key).stdout), file)
			}
			assert.Contains(t, cat(4, "not a key!").stderr, "--key-metadata-file")

			key, err := keymeta.Parse(raw)
			require.NoError(t, err)
			if key.FileLength = 0; file.Envelope == "ags1" {
				assert.Contains(t, cat(0, string(key.Marshal())).stderr, "no file length")
			}
			key.Key[0] ^= 1
			wrong := cat(1, string(key.Marshal()))
			assert.Empty(t, wrong.stdout)
			assert.Contains(t, wrong.stderr, filepath.Base(file.Location))
		})
	}
}
