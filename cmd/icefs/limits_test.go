//go:build linux && !race

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/puffin"
	"icefs/internal/format/thrift"
	"icefs/internal/testkit/testlake"
)

const (
	hostileMetadata       = "metadata/v1.metadata.json"
	hostileManifestSchema = `{"type":"record","name":"e","fields":[{"name":"data_file","type":
		{"type":"record","name":"f","fields":[{"name":"file_path","type":"string"}]}}]}`
	sparseSize = 100 << 30
)

// icefsCapped runs a command in 1.5 GiB, with as many workers as a large machine has, and returns all that it said.
func icefsCapped(t *testing.T, code int, args ...string) string {
	t.Helper()
	return icefsWithin(t, 1536, code, args...)
}

func icefsWithin(t *testing.T, mebibytes, code int, args ...string) string {
	t.Helper()
	p := newIcefs(t, args...)
	p.Path, p.Args = "/bin/sh", append([]string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, mebibytes<<10), "sh"}, p.Args...)
	p.Env = append(p.Env, "GOMAXPROCS=8")
	result := p.finish(code)
	return result.stdout + result.stderr
}

// tableOfManifests writes a plain table whose one snapshot names metadata/m0.avro and so on.
func tableOfManifests(t *testing.T, extension string, manifests ...[]byte) string {
	folder := t.TempDir()
	var names []byte
	for i, manifest := range manifests {
		name := fmt.Sprint("metadata/m", i, extension)
		writeTestFile(t, filepath.Join(folder, name), manifest)
		names = avrofile.AppendBytes(names, "/t/"+name)
	}
	writeTestFile(t, filepath.Join(folder, "metadata/list.avro"),
		oneBlockAvro(`{"type":"record","name":"l","fields":[{"name":"manifest_path","type":"string"}]}`, "null", len(manifests), names))
	writeTestFile(t, filepath.Join(folder, hostileMetadata),
		`{"format-version":2,"location":"/t","current-snapshot-id":1,"snapshots":[{"snapshot-id":1,"manifest-list":"/t/metadata/list.avro"}]}`)
	return folder
}

// oneBlockAvro makes a container whose sync marker is zeros.
func oneBlockAvro(schema, codec string, records int, block []byte) []byte {
	out := avrofile.AppendLong([]byte(avrofile.Magic), 2)
	for _, text := range []string{"avro.schema", schema, "avro.codec", codec} {
		out = avrofile.AppendBytes(out, text)
	}
	out = append(out, make([]byte, 1+16)...)
	return append(avrofile.AppendBytes(avrofile.AppendLong(out, int64(records)), block), make([]byte, 16)...)
}

// writeSparse writes a huge file that has a hole between head and tail.
func writeSparse(t *testing.T, path string, head, tail []byte) {
	file, err := os.OpenFile(writeTestFile(t, path, head), os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	require.NoError(t, file.Truncate(sparseSize))
	require.NoError(t, errorOf(file.WriteAt(tail, sparseSize-int64(len(tail)))))
}

func TestLimitsOfMetadata(t *testing.T) {
	var member bytes.Buffer
	zipper := gzip.NewWriter(&member)
	require.NoError(t, errorOf(zipper.Write(make([]byte, 1<<20))))
	require.NoError(t, zipper.Close())
	many := func(field, item string, count int) string {
		return `{"format-version":3,"location":"/t","` + field + `":[` + strings.Repeat(item+",", count) + item + `]}`
	}
	for name, c := range map[string]struct{ text, says string }{
		"gzip bomb": {strings.Repeat(member.String(), 4096), "over 268435456 bytes"},
		"nesting":   {strings.Repeat(`{"a":`, 1e6), "over 1000 deep"},
		"snapshots": {many("snapshots", "{}", 1e7), "the limit is 1000000"},
		"keys":      {many("encryption-keys", "{}", 1e7), "the limit is 1000000"},
		"schemas":   {many("schemas", "0", 1e7), "the limit is 1000000"},
		"sparse":    {"", "the limit is 268435456"},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeTestFile(t, filepath.Join(t.TempDir(), hostileMetadata), c.text)
			if name == "sparse" {
				writeSparse(t, path, nil, nil)
			}
			said := icefsCapped(t, exitTable, "ls", path)
			assert.Contains(t, said, hostileMetadata)
			assert.Contains(t, said, c.says)
		})
	}
}

// parquetWithHugePage has one row, in a page that claims size bytes.
func parquetWithHugePage(size int64) []byte {
	number := func(id int16, n int64) thrift.Field {
		return thrift.Field{ID: id, Value: thrift.Int(thrift.TypeI32, n)}
	}
	page := thrift.Struct{
		number(1, 0), number(2, size), number(3, 1),
		{ID: 5, Value: thrift.Struct{number(1, 1), number(2, 0), number(3, 3), number(4, 3)}.Value()},
	}.Append(nil)
	page = append(page, 0)
	// In the compact protocol: a schema of the int32 data_file.c, and one row group whose one chunk starts at byte 4.
	footer := slices.Concat(
		[]byte("\x15\x02\x19\x3c\x48\x01r\x15\x02\x00\x35\x00\x18\x09data_file\x15\x02\x00\x15\x02\x25\x00\x18\x01c\x00\x16\x02\x19\x1c\x19\x1c\x26\x08\x1c"),
		[]byte("\x15\x02\x19\x15\x00\x19\x28\x09data_file\x01c\x15\x0c\x16\x02\x16\x02\x16"), avrofile.AppendLong(nil, int64(len(page))),
		[]byte("\x26\x08\x00\x00\x16\x02\x16\x02\x00\x00"))
	return slices.Concat([]byte("PAR1"), page, footer, littleEndian32(len(footer)), []byte("PAR1"))
}

func littleEndian32(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }

func TestLimitsOfManifestsReadAtOnce(t *testing.T) {
	zeros := make([]byte, 1<<20)
	var deflated bytes.Buffer
	deflater, err := flate.NewWriter(&deflated, 5)
	require.NoError(t, err)
	require.NoError(t, errorOf(deflater.Write(zeros)))
	require.NoError(t, deflater.Flush())
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	bomb := func(codec string, mebibyte []byte) []byte {
		return oneBlockAvro(hostileManifestSchema, codec, 1, bytes.Repeat(mebibyte, 1024))
	}
	for name, c := range map[string]struct {
		extension string
		manifest  []byte
		says      string
	}{
		"deflate":      {".avro", bomb("deflate", deflated.Bytes()), "over 268435456 bytes"},
		"zstandard":    {".avro", bomb("zstandard", encoder.EncodeAll(zeros, nil)), "over 268435456 bytes"},
		"schema":       {".avro", oneBlockAvro("["+strings.Repeat("{},", 5e6)+"{}]", "null", 0, nil), "the limit is 1000000"},
		"Parquet page": {".parquet", parquetWithHugePage(1<<31 - 1), "the limit is 268435456"},
		"false page":   {".parquet", parquetWithHugePage(256 << 20), "does not decompress"},
	} {
		t.Run(name, func(t *testing.T) {
			said := icefsCapped(t, exitFailed, "verify", tableOfManifests(t, c.extension, slices.Repeat([][]byte{c.manifest}, 6)...))
			assert.Contains(t, said, "m5"+c.extension)
			assert.Contains(t, said, c.says)
		})
	}
}

func TestLimitOfTheIndex(t *testing.T) {
	const entries = 50_000
	manifests := make([][]byte, 100)
	for m := range manifests {
		var block []byte
		for i := range entries {
			n := m*entries + i
			block = avrofile.AppendBytes(block, []byte{byte('0' + n&63), byte('0' + n>>6&63), byte('0' + n>>12&63), byte('0' + n>>18)})
		}
		manifests[m] = oneBlockAvro(hostileManifestSchema, "null", entries, block)
	}
	said := icefsWithin(t, 512, anyExit, "explain", tableOfManifests(t, ".avro", manifests...), "metadata/m99.avro")
	assert.Contains(t, said, "m99.avro")
	assert.Contains(t, said, "index is too large")
}

func TestAppendConvertsMoreRowsThanFitInMemory(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Uint32}, {Name: "name", Type: arrow.BinaryTypes.String}}, nil)
	row := fmt.Sprintf(`{"id":1,"name":%q}`, strings.Repeat("x", 1<<10))
	mebibyte, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+strings.Repeat(row+",", 1023)+row+"]"))
	require.NoError(t, err)
	var data bytes.Buffer
	rows := array.NewTableFromRecords(schema, slices.Repeat([]arrow.RecordBatch{mebibyte}, 600))
	require.NoError(t, pqarrow.WriteTable(rows, &data, 100<<10, nil, pqarrow.DefaultWriterProps()))
	input := writeTestFile(t, filepath.Join(t.TempDir(), "rows.parquet"), data.Bytes())

	said := icefsWithin(t, 512, 0, tableArgs("append", testlake.Copy(t, "parquet_basic"), input, "--detached")...)
	assert.Contains(t, said, "614400 rows")
}

func TestLimitsOfSparseFiles(t *testing.T) {
	puffinFooter := func(payload string) []byte { return puffin.AppendFooter(nil, []byte(payload)) }
	for name, c := range map[string]struct {
		head, tail []byte
		says       string
	}{
		"metadata/m0.avro": {nil, nil, "not an Avro file"},
		"blocks.avro":      {oneBlockAvro(hostileManifestSchema, "null", 0, nil), nil, "over 65536 empty blocks"},
		"footer.parquet":   {[]byte("PAR1"), append(littleEndian32(1<<31-1), "PAR1"...), "over 268435456 bytes, which is the limit"},
		"footer.puffin":    {[]byte("PFA1"), append(littleEndian32(1<<31-1), "\x00\x00\x00\x00PFA1"...), "the limit is 67108864"},
		"fields.puffin":    {[]byte("PFA1"), puffinFooter(`{"blobs":[{"fields":[` + strings.Repeat("0,", 2e6) + `0]}]}`), "the limit is 1000000"},
		"vector.puffin":    {[]byte("PFA1"), puffinFooter(`{"blobs":[{"type":"deletion-vector-v1","offset":4,"length":50000000000}]}`), "268435456"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := tableOfManifests(t, ".avro", oneBlockAvro(hostileManifestSchema, "null", 0, nil))
			writeSparse(t, filepath.Join(folder, name), c.head, c.tail)
			said := icefsCapped(t, exitFailed, "cat", folder, ".icefs/json/"+name+".jsonl")
			assert.Contains(t, said, name)
			assert.Contains(t, said, c.says)
		})
	}
}

func TestLimitOfAnAGS1Block(t *testing.T) {
	tb := testlake.Copy(t, "parquet_in_ags1")
	location := tb.Live("manifest")[0].Location
	writeSparse(t, tb.Stored(location), append([]byte("AGS1"), littleEndian32(1<<31-1)...), nil)
	said := icefsCapped(t, exitFailed, tableArgs("cat", tb, tb.Path(location))...)
	assert.Contains(t, said, tb.Path(location))
	assert.Contains(t, said, "67108864")
}
