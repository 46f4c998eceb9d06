//go:build linux

package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/ags1"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
)

// assertMountRefused checks the exit code and the message, with a daemon and without.
func assertMountRefused(t *testing.T, code int, says, table string, flags ...string) {
	t.Helper()
	for _, mode := range [][]string{nil, {"-f"}} {
		m := newTestMount(t, table, append(mode, flags...))
		assert.Contains(t, m.finish(code).stderr, says)
		assert.False(t, isMounted(m.dir))
	}
}

func TestMountRefusesBadKeys(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	assertMountRefused(t, 4, "--key-file", tb.Folder)
	assertMountRefused(t, 4, "absent.json", tb.Folder, "--key-file", filepath.Join(t.TempDir(), "absent.json"))
	key := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("k"), 32))
	for name, c := range map[string]struct{ content, says string }{
		"wrong key":  {fmt.Sprintf(`{%q: %q}`, testlake.MasterKeyID, key), testlake.MasterKeyID},
		"another id": {fmt.Sprintf(`{"other": %q}`, key), testlake.MasterKeyID},
		"not JSON":   {key, "bad.json"},
		"cut JSON":   {fmt.Sprintf(`{"other": "%s`, key), "bad.json"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			keyFile := writeTestFile(t, filepath.Join(t.TempDir(), "bad.json"), c.content)
			assertMountRefused(t, 4, c.says, tb.Folder, "--key-file", keyFile)
			assert.NotContains(t, runIcefs(t, 4, "cat", tb.Folder, "any", "--key-file", keyFile).stderr, key[:16])
		})
	}
}

func TestMountRefusesBadMetadata(t *testing.T) {
	t.Parallel()
	assertMountRefused(t, 3, "absent", filepath.Join(t.TempDir(), "absent"))
	assertMountRefused(t, 3, "metadata", t.TempDir())
	for name, content := range map[string]string{
		"empty":       "",
		"cut":         `{"format-version": 3, "snapshots": [`,
		"no table":    `[]`,
		"wrong types": `{"format-version": 3, "location": "s3://lake/t", "snapshots": 7}`,
		"bad gzip":    "\x1f\x8b\x08nonsense",
		"deep":        `{"properties":` + strings.Repeat("[", 100_000),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, "parquet_basic")
			writeTestFile(t, tb.Metadata, content)
			assertMountRefused(t, 3, filepath.Base(tb.Metadata), tb.Folder, tb.Flags()...)
		})
	}
}

func TestDamagedFileFailsAlone(t *testing.T) {
	t.Parallel()
	type change func(own, other []byte) []byte
	put := func(off int, text string) change {
		return func(own, _ []byte) []byte {
			copy(own[(off+len(own))%len(own):], text)
			return own
		}
	}
	flip := func(off int) change {
		return func(own, _ []byte) []byte {
			own[(off+len(own))%len(own)] ^= 1
			return own
		}
	}
	keep := func(length int) change {
		return func(own, _ []byte) []byte { return own[:(length+len(own))%len(own)] }
	}
	become := func(text string) change { return func(_, _ []byte) []byte { return []byte(text) } }
	swap := func(_, other []byte) []byte { return other }
	const header, block = 8, ags1.BlockSize + 28
	reorder := func(own, _ []byte) []byte {
		return slices.Concat(own[:header], own[header+block:header+2*block], own[header:header+block], own[header+2*block:])
	}
	garbleFooter := func(own, other []byte) []byte {
		return put(-8-int(binary.LittleEndian.Uint32(own[len(own)-8:])), strings.Repeat("\x19\xfc\xff\xff\xff\x7f", 4))(own, other)
	}
	for _, c := range []struct {
		table, name string
		change      change
		status      string
		cause       string // a regular expression
	}{
		{"avro_data", "flipped bit", flip(100), "corrupt", "authenticat"},
		{"avro_data", "flipped tag", flip(-1), "corrupt", "authenticat"},
		{"avro_data", "reordered blocks", reorder, "corrupt", "authenticat"},
		{"avro_data", "cut by a byte", keep(-1), "truncated", "truncated|short|bytes of"},
		{"avro_data", "cut at a block", keep(header + block), "truncated", "truncated|short|bytes of"},
		{"avro_data", "emptied", keep(0), "truncated", "0 bytes"},
		{"avro_data", "swapped", swap, "corrupt|truncated", "authenticat|truncated|short|bytes of"},
		{"avro_data", "huge block length", put(4, "\xff\xff\xff\x7f"), "corrupt", "block length"},
		{"avro_data", "relabelled as Parquet", put(0, "PARE"), "corrupt", "PARE|Parquet"},
		{"avro_data", "replaced by plaintext", become("Obj\x01forged"), "corrupt", "not encrypted"},
		{"parquet_basic", "flipped page", flip(200), "corrupt", "authenticat"},
		{"parquet_basic", "flipped footer", flip(-20), "corrupt", "authenticat"},
		{"parquet_basic", "cut by a byte", keep(-1), "truncated", "bytes of"},
		{"parquet_basic", "swapped", swap, "corrupt|truncated", "authenticat|bytes of"},
		{"parquet_basic", "huge footer length", put(-8, "\xff\xff\xff\x7f"), "corrupt", "footer"},
		{"parquet_basic", "huge module length", put(4, "\xff\xff\xff\x7f"), "corrupt", "first page.*malformed"},
		{"parquet_basic", "malformed Thrift", garbleFooter, "corrupt", "(?i)thrift|footer|crypto"},
		{"parquet_basic", "relabelled as AGS1", put(0, "AGS1"), "corrupt", "authenticat|block|length"},
		{"parquet_basic", "relabelled as plain", func(own, _ []byte) []byte { return put(-4, "PAR1")(put(0, "PAR1")(own, nil), nil) }, "corrupt", "(?i)encrypted|footer"},
	} {
		t.Run(c.table+" "+c.name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, c.table)
			files := tb.Live("data")
			stored, path := tb.Stored(files[0].Location), tb.Path(files[0].Location)
			writeTestFile(t, stored, c.change(testlake.ReadFile(t, stored), testlake.ReadFile(t, tb.Stored(files[1].Location))))

			m := mountForeground(t, tb.Folder, tb.Flags()...)
			assertErrno(t, syscall.EIO, m.readError(path))
			m.awaitStderr(path)
			assert.Regexp(t, c.status, m.stderr.String())
			m.assertFiles(tb, files[1:]...)

			cat := runIcefs(t, 1, tableArgs("cat", tb, path)...)
			_, cause, named := strings.Cut(cat.stderr, path)
			assert.True(t, named, cat.stderr)
			assert.Regexp(t, c.cause, cause)
			intact := runIcefs(t, 0, tableArgs("cat", testlake.Load(t, c.table), path)...)
			assert.True(t, strings.HasPrefix(intact.stdout, cat.stdout), "cat printed wrong bytes before it failed")
		})
	}
}

func TestDamagedBlockSparesTheRest(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "avro_data")
	file := tb.Live("data")[0]
	want := []byte(runIcefs(t, 0, tableArgs("cat", tb, file.Location)...).stdout)
	testlake.AssertPlaintext(t, want, file)
	testlake.Flip(t, tb.Stored(file.Location), ags1.BlockSize*3/2)
	open := openUntilEnd(t, mountTable(t, tb).path(tb.Path(file.Location)))

	for range 2 { // a failure must not leave zeros in the page cache
		assertErrno(t, syscall.EIO, errorOf(open.ReadAt(make([]byte, 1), ags1.BlockSize)))
		assertErrno(t, syscall.EIO, errorOf(open.ReadAt(make([]byte, 2), 2*ags1.BlockSize-1)))
		assertErrno(t, syscall.EFAULT, readMapped(open, make([]byte, 64), ags1.BlockSize+5000))
		for off, size := range map[int]int{0: ags1.BlockSize, 2 * ags1.BlockSize: len(want) - 2*ags1.BlockSize} {
			got := make([]byte, size)
			require.NoError(t, errorOf(open.ReadAt(got, int64(off))))
			assert.True(t, bytes.Equal(want[off:off+size], got), "the block at %d", off)
		}
	}
}

func TestDamagedPageSparesTheFooter(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_rich")
	file := tb.Live("data")[0]
	want := runIcefs(t, 0, tableArgs("cat", tb, file.Location)...).stdout
	testlake.Flip(t, tb.Stored(file.Location), 20)
	open := openUntilEnd(t, mountTable(t, tb).path(tb.Path(file.Location)))
	assertErrno(t, syscall.EIO, errorOf(open.ReadAt(make([]byte, 100), 0)))
	rest := make([]byte, len(want)/2)
	require.NoError(t, errorOf(open.ReadAt(rest, int64(len(want)-len(rest)))))
	assert.True(t, strings.HasSuffix(want, string(rest)))
}

func TestTrailingBytesAreIgnored(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "deletes")
	for _, file := range tb.Files {
		if stored := tb.Stored(file.Location); file.Envelope != "none" {
			writeTestFile(t, stored, append(testlake.ReadFile(t, stored), "trailing bytes"...))
		}
	}
	mountTable(t, tb).assertFiles(tb, tb.Files...)
}

func TestDamagedManifestLosesOnlyItsKeys(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	manifest := tb.Live("manifest")[0]
	testlake.Flip(t, tb.Stored(manifest.Location), 100)
	m := mountForeground(t, tb.Folder, tb.Flags()...)
	assertErrno(t, syscall.EIO, m.readError(tb.Path(manifest.Location)))
	lost := 0
	for _, file := range tb.Live("data") {
		if err := m.readError(tb.Path(file.Location)); err != nil {
			assertErrno(t, syscall.ENOKEY, err)
			assert.Contains(t, runIcefs(t, 1, tableArgs("cat", tb, file.Location)...).stderr, tb.Path(manifest.Location))
			lost++
		} else {
			m.assertFiles(tb, file)
		}
	}
	assert.Positive(t, lost)
	assert.Less(t, lost, len(tb.Live("data")))
	assert.Equal(t, pathsUnder(t, tb.Folder), pathsUnder(t, m.dir))
}

func TestLostSnapshotKeySparesOlderSnapshots(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	document := tb.ReadMetadata(t)
	snapshots := document["snapshots"].([]any)
	snapshots[len(snapshots)-1].(map[string]any)["key-id"] = "lost-id"
	tb.WriteMetadata(t, document)
	m := mountForeground(t, tb.Folder, tb.Flags()...)
	assertErrno(t, syscall.ENOKEY, m.readError(tb.Path(tb.Live("manifest-list")[0].Location)))
	m.awaitStderr("lost-id")
	m.assertFiles(tb, filesOfSnapshot(tb, tb.Snapshots[0])...)
}

func filesOfSnapshot(tb *testlake.Table, snapshot testlake.Snapshot) []testlake.File {
	return slices.DeleteFunc(slices.Clone(tb.Files), func(f testlake.File) bool { return !slices.Contains(snapshot.Files, f.Location) })
}

func TestMalformedAvroSparesOlderSnapshots(t *testing.T) {
	t.Parallel()
	for name, body := range map[string][]byte{
		"huge block":     binary.AppendVarint([]byte{2}, 1<<60),
		"negative block": binary.AppendVarint([]byte{2}, -5),
		"huge count":     append(binary.AppendVarint(nil, 1<<60), 2, 0),
		"noise":          bytes.Repeat([]byte{0xff}, 64),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, "parquet_basic")
			list := tb.Live("manifest-list")[0].Location
			plain := []byte(runIcefs(t, 0, tableArgs("cat", tb, list)...).stdout)
			marker := plain[len(plain)-16:]
			writeTestFile(t, tb.Stored(list), slices.Concat(plain[:bytes.Index(plain, marker)], marker, body, marker))
			document := tb.ReadMetadata(t)
			snapshots := document["snapshots"].([]any)
			delete(snapshots[len(snapshots)-1].(map[string]any), "key-id") // so that no tag shields the parser
			tb.WriteMetadata(t, document)

			m := mountForeground(t, tb.Folder, tb.Flags()...)
			m.awaitStderr("plaintext-snapshot")
			m.assertFiles(tb, filesOfSnapshot(tb, tb.Snapshots[0])...)
			before := tb.Snapshots[len(tb.Snapshots)-2].Files
			newest := slices.IndexFunc(tb.Live("data"), func(f testlake.File) bool { return !slices.Contains(before, f.Location) })
			assertErrno(t, syscall.ENOKEY, m.readError(tb.Path(tb.Live("data")[newest].Location)))
			m.awaitStderr(tb.Path(list) + " (corrupt)")
		})
	}
}

func TestHugeTrustedLength(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "deletes")
	document := tb.ReadMetadata(t)
	entry := document["statistics"].([]any)[0].(map[string]any)
	location := entry["statistics-path"].(string)
	key := encryptInPlace(t, tb.Stored(location))
	claim := keymeta.Metadata{Key: key.Key, AADPrefix: key.AADPrefix, FileLength: 1 << 62}
	entry["key-metadata"] = base64.StdEncoding.EncodeToString(claim.Marshal())
	tb.WriteMetadata(t, document)

	m := mountTable(t, tb)
	open, err := os.Open(m.path(tb.Path(location))) // os.ReadFile would allocate the claimed size
	if err == nil {
		_, err = open.Read(make([]byte, 1))
		require.NoError(t, open.Close())
	}
	assertErrno(t, syscall.EIO, err)
	m.assertFiles(tb, tb.Live("data")...)
	assert.Contains(t, runIcefs(t, 1, tableArgs("cat", tb, location)...).stderr, location)
}

func TestStrayFiles(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_in_ags1")
	for i, file := range tb.Live("data") {
		writeTestFile(t, filepath.Join(tb.Folder, fmt.Sprint("stray", i)), testlake.ReadFile(t, tb.Stored(file.Location)))
	}
	writeTestFile(t, filepath.Join(tb.Folder, "note \xff\n.txt"), "as it is")
	m := mountTable(t, tb)
	for _, name := range []string{"stray0", "stray1"} {
		assert.FileExists(t, m.path(name))
		assertErrno(t, syscall.ENOKEY, errorOf(os.Open(m.path(name))))
	}
	assert.Equal(t, "as it is", string(m.read("note \xff\n.txt")))
}

func TestNothingLeadsOutOfTheTable(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "plain")
	outside := writeTestFile(t, filepath.Join(tb.Lake, "warehouse", "outside.txt"), "private")
	for name, target := range map[string]string{"absolute": outside, "relative": "../outside.txt", "up": "..", "loop": "loop"} {
		require.NoError(t, os.Symlink(target, filepath.Join(tb.Folder, name)))
	}
	locations := []string{tb.Expected.Location + "/../outside.txt", "../outside.txt", outside, "file://" + outside}
	document := tb.ReadMetadata(t)
	var statistics []any
	for _, location := range locations {
		statistics = append(statistics, map[string]any{"snapshot-id": tb.Current.ID, "statistics-path": location, "file-size-in-bytes": 7})
	}
	document["statistics"] = statistics
	tb.WriteMetadata(t, document)

	m := mountDaemon(t, tb.Folder)
	links := []string{"absolute", "relative", "up/outside.txt", "loop"}
	for _, name := range links {
		assert.Error(t, m.readError(name), name)
	}
	external := slices.DeleteFunc(pathsUnder(t, m.path(".icefs/external")), func(path string) bool { return filepath.Base(path) != "outside.txt" })
	assert.NotEmpty(t, external)
	for _, path := range external {
		assertErrno(t, syscall.EIO, m.readError(".icefs/external/"+path), path)
	}
	m.assertFiles(tb, tb.Files...)
	assert.Empty(t, runIcefs(t, 1, slices.Concat([]string{"cat", tb.Folder}, links, locations)...).stdout)
}

func TestFIFOInPlaceOfAFile(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"data", "manifest-list"} {
		tb := testlake.Copy(t, "parquet_basic")
		file := tb.Live(kind)[0]
		require.NoError(t, os.Remove(tb.Stored(file.Location)))
		require.NoError(t, syscall.Mkfifo(tb.Stored(file.Location), 0o600))
		m := mountForeground(t, tb.Folder, tb.Flags()...)
		assertErrno(t, syscall.EIO, m.readError(tb.Path(file.Location)))
		m.awaitStderr("not a regular file")
		m.assertFiles(tb, slices.DeleteFunc(filesOfSnapshot(tb, tb.Snapshots[1]), func(f testlake.File) bool { return f.Location == file.Location })...)
	}
}
