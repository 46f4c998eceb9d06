package avrofile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hamba/avro/v2/ocf"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/testkit/testlake"
)

const sampleSchema = `{"type":"record","name":"sample","fields":[
	{"name":"id","type":"long"},
	{"name":"note","type":["null","string"]},
	{"name":"flag","type":"boolean"},
	{"name":"ratio","type":"double"},
	{"name":"colour","type":{"type":"enum","name":"colour","symbols":["red","green"]}},
	{"name":"pair","type":{"type":"fixed","name":"pair","size":2}},
	{"name":"tags","type":{"type":"map","values":{"type":"array","items":"float"}}},
	{"name":"counts","type":{"type":"array","items":{"type":"record","name":"count","fields":[{"name":"key","type":"int"},{"name":"value","type":"long"}]}}}]}`

type sample struct {
	ID     int64                `avro:"id"`
	Note   *string              `avro:"note"`
	Flag   bool                 `avro:"flag"`
	Ratio  float64              `avro:"ratio"`
	Colour string               `avro:"colour"`
	Pair   [2]byte              `avro:"pair"`
	Tags   map[string][]float32 `avro:"tags"`
	Counts []sampleCount        `avro:"counts"`
}

type sampleCount struct {
	Key   int   `avro:"key"`
	Value int64 `avro:"value"`
}

func samples(count int) []sample {
	rows := make([]sample, count)
	for i := range rows {
		rows[i] = sample{math.MinInt64 + int64(i), nil, i%3 == 0, float64(i), "green", [2]byte{byte(i)}, map[string][]float32{"k": {1, 2}}, []sampleCount{{i, -1 << 40}}}
		if i%2 == 1 {
			rows[i].Note = new(fmt.Sprint("note ", i))
		}
	}
	return rows
}

var hambaCodecs = []ocf.CodecName{ocf.Null, ocf.Deflate, ocf.Snappy, ocf.ZStandard}

func writeWithHamba(t testing.TB, codec ocf.CodecName, blockLength int, rows []sample) []byte {
	var file bytes.Buffer
	encoder, err := ocf.NewEncoder(sampleSchema, &file, ocf.WithCodec(codec), ocf.WithBlockLength(blockLength), ocf.WithMetadata(map[string][]byte{"owner": []byte("test")}))
	require.NoError(t, err)
	for _, row := range rows {
		require.NoError(t, encoder.Encode(row))
	}
	require.NoError(t, encoder.Close())
	return file.Bytes()
}

func longs(values ...int64) (encoded []byte) {
	for _, value := range values {
		encoded = AppendLong(encoded, value)
	}
	return encoded
}

var testSync = []byte("0123456789abcdef")

func header(schema, codec string) []byte {
	head := append([]byte(Magic), longs(2)...)
	for _, text := range []string{"avro.schema", schema, "avro.codec", codec} {
		head = AppendBytes(head, text)
	}
	return slices.Concat(head, longs(0), testSync)
}

func container(schema, codec string, count int64, stored []byte) []byte {
	return slices.Concat(header(schema, codec), longs(count), AppendBytes(nil, stored), testSync)
}

// records returns each record's encoding.
func records(src io.Reader) (raw [][]byte, err error) {
	r, err := NewReader(src)
	if err != nil {
		return nil, err
	}
	err = r.Each(func(d *Decoder) error {
		raw = append(raw, slices.Clone(d.Raw(r.Schema)))
		return nil
	})
	return raw, err
}

func TestReadsHambasContainers(t *testing.T) {
	want := samples(250)
	for _, codec := range hambaCodecs {
		t.Run(string(codec), func(t *testing.T) {
			r, err := NewReader(iotest.DataErrReader(iotest.OneByteReader(bytes.NewReader(writeWithHamba(t, codec, 100, want)))))
			require.NoError(t, err)
			require.Equal(t, "test", string(r.Property("owner")))
			require.Nil(t, r.Property("absent"))
			fields, seen := r.Schema.Fields, 0
			require.NoError(t, r.Each(func(d *Decoder) error {
				row := want[seen]
				seen++
				id, present := d.OptionalLong(fields[0].Type)
				require.True(t, present)
				require.Equal(t, row.ID, id)
				if note := d.OptionalBytes(fields[1].Type); row.Note == nil {
					require.Nil(t, note)
				} else {
					require.Equal(t, *row.Note, string(note))
				}
				for _, field := range fields[2:7] {
					d.Skip(field.Type)
				}
				var counts []sampleCount
				d.Items(fields[7].Type, func() { counts = append(counts, sampleCount{int(d.Long()), d.Long()}) })
				require.Equal(t, row.Counts, counts)
				return nil
			}))
			require.Equal(t, len(want), seen)
		})
	}
}

func TestReadsBzip2(t *testing.T) {
	stored := []byte("\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x14\x88\xb7\xea\x00\x00\x00\x40\x00\x15\x00\x20\x00\x21\x98\x19\x84\x61\x77\x24\x53\x85\x09\x01\x48\x8b\x7e\xa0") // the bytes 2, 4, 6
	raw, err := records(bytes.NewReader(container(`"long"`, "bzip2", 3, stored)))
	require.NoError(t, err)
	require.Equal(t, [][]byte{{2}, {4}, {6}}, raw)
}

func javaManifest(t testing.TB) []byte {
	table := testlake.Load(t, "plain")
	return testlake.ReadFile(t, table.Stored(table.Live("manifest")[0].Location))
}

func decodeWithHamba[T any](t *testing.T, file []byte) (rows []T) {
	decoder, err := ocf.NewDecoder(bytes.NewReader(file))
	require.NoError(t, err)
	for decoder.HasNext() {
		var row T
		require.NoError(t, decoder.Decode(&row))
		rows = append(rows, row)
	}
	require.NoError(t, decoder.Error())
	return rows
}

func rewrite(file []byte, codec Codec) ([]byte, error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	w, err := NewWriter(&out, r.Header, codec)
	if err != nil {
		return nil, err
	}
	if err := r.Each(func(d *Decoder) error { return w.Append(d.Raw(r.Schema)) }); err != nil {
		return nil, err
	}
	err = w.Flush()
	return out.Bytes(), err
}

func TestHambaReadsWhatWriterWrites(t *testing.T) {
	for _, codec := range []Codec{Uncompressed, Deflate} {
		for _, count := range []int{0, 1, 8000} {
			want := samples(count)
			original := writeWithHamba(t, ocf.Snappy, 1000, want)
			file, err := rewrite(original, codec)
			require.NoError(t, err)
			require.Equal(t, want, append([]sample{}, decodeWithHamba[sample](t, file)...))
			require.Equal(t, count == 8000, bytes.Count(file, file[len(file)-syncSize:]) > 2, "only the large file has several blocks")
			again, err := rewrite(original, codec)
			require.NoError(t, err)
			require.Equal(t, file, again)
		}
		file, err := rewrite(javaManifest(t), codec)
		require.NoError(t, err)
		want := decodeWithHamba[any](t, javaManifest(t))
		require.NotEmpty(t, want)
		require.Equal(t, want, decodeWithHamba[any](t, file))
	}
}

func TestWriterReportsAFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	_, err := NewWriter(writer, nil, Deflate)
	require.ErrorIs(t, err, io.ErrClosedPipe)

	w, err := NewWriter(io.Discard, nil, Deflate)
	require.NoError(t, err)
	w.dst = writer
	require.NoError(t, w.Append([]byte{0}))
	require.ErrorIs(t, w.Flush(), io.ErrClosedPipe)
}

type badContainer struct {
	name, cause string
	data        []byte
}

func badContainers() []badContainer {
	value := func(schema string, data []byte) []byte { return container(schema, "null", 1, data) }
	const longList, nullList = `{"type":"array","items":"long"}`, `{"type":"array","items":"null"}`
	const pairList = `{"type":"array","items":{"type":"record","name":"p","fields":[{"name":"k","type":"int"},{"name":"v","type":"long"}]}}`
	long, tooLong := header(`"long"`, "null"), bytes.Repeat([]byte{0xff}, 11)
	return []badContainer{
		{"magic", "not an Avro file", []byte("PAR1....")},
		{"huge property", "claims", append([]byte(Magic), longs(1, 1<<40)...)},
		{"negative property", "claims", append([]byte(Magic), longs(1, -1)...)},
		{"huge property count", "ends in the middle", append([]byte(Magic), longs(math.MaxInt64, 0, 0)...)},
		{"no schema", "not JSON", slices.Concat([]byte(Magic), longs(0), testSync)},
		{"negative block", "claims -1 bytes", slices.Concat(long, longs(1, -1))},
		{"huge block", "claims", slices.Concat(long, longs(1, 1<<50))},
		{"large absent block", "ends in the middle", slices.Concat(long, longs(1, maxBlock))},
		{"long block count", "too long", slices.Concat(long, tooLong)},
		{"negative count", "claims -1 records", container(`"long"`, "null", -1, nil)},
		{"huge count", "records", container(`"null"`, "null", math.MaxInt64, nil)},
		{"too few records", "cut short", container(`"long"`, "null", 2, longs(1))},
		{"too many records", "after its last record", container(`"long"`, "null", 1, longs(1, 2))},
		{"sync", "sync marker", slices.Concat(long, longs(1, 1, 1), make([]byte, syncSize))},
		{"codec", "not supported", container(`"long"`, "xz", 1, longs(1))},
		{"deflate", "does not decompress", container(`"long"`, "deflate", 1, tooLong)},
		{"zstandard", "does not decompress", container(`"long"`, "zstandard", 1, tooLong)},
		{"bzip2", "does not decompress", container(`"long"`, "bzip2", 1, tooLong)},
		{"snappy size", "does not decompress", container(`"long"`, "snappy", 1, append(binary.AppendUvarint(nil, 200<<20), 0, 0, 0, 0))},
		{"snappy checksum", "checksum", container(`"long"`, "snappy", 1, []byte{1, 0, 2, 0, 0, 0, 0})},
		{"long number", "too long", value(`"long"`, tooLong)},
		{"overflowing number", "too long", value(`"long"`, append(tooLong[:9:9], 2))},
		{"huge string", "claims", value(`"string"`, longs(1<<40))},
		{"negative string", "claims", value(`"string"`, longs(-1))},
		{"huge fixed", "claims", value(`{"type":"fixed","name":"f","size":2000000000}`, nil)},
		{"branch", "no branch 2", value(`["null","long"]`, longs(2))},
		{"negative branch", "no branch -1", value(`["null","long"]`, longs(-1))},
		{"huge list", "a list claims", value(longList, longs(1<<40))},
		{"most negative list", "a list claims", value(longList, longs(math.MinInt64, 0))},
		{"huge list block", "claims", value(longList, longs(-1, 1<<40, 0))},
		{"huge empty list", "a list claims", value(nullList, longs(1<<40, 0))},
		{"huge map", "a list claims", value(`{"type":"map","values":"null"}`, longs(1<<40))},
		{"cut pairs", "cut short", value(pairList, longs(2, 1, 1, 1))},
	}
}

func allocated(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBadContainersAreCorruptAndCheap(t *testing.T) {
	for _, file := range badContainers() {
		t.Run(file.name, func(t *testing.T) {
			var err error
			require.Less(t, allocated(func() { _, err = records(bytes.NewReader(file.data)) }), uint64(8<<20))
			require.ErrorContains(t, err, file.cause)
			if file.name == "codec" || file.name == "huge empty list" {
				require.Equal(t, fault.Unsupported, fault.Of(err))
			} else {
				require.Equal(t, fault.Corrupt, fault.Of(err))
			}
		})
	}
}

func TestDecompressionBombs(t *testing.T) {
	const megabytes = 4096
	zeros := make([]byte, 1<<20)
	var deflated bytes.Buffer
	deflater, err := flate.NewWriter(&deflated, flate.BestCompression)
	require.NoError(t, err)
	_, err = deflater.Write(zeros)
	require.NoError(t, errors.Join(err, deflater.Flush()))
	packer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for codec, megabyte := range map[string][]byte{"deflate": deflated.Bytes(), "zstandard": packer.EncodeAll(zeros, nil)} {
		bomb := container(`"long"`, codec, 1, bytes.Repeat(megabyte, megabytes))
		require.Less(t, allocated(func() { _, err = records(bytes.NewReader(bomb)) }), uint64(5*maxBlock), codec)
		require.ErrorContains(t, err, "which is the limit", codec)
		require.Equal(t, fault.Unsupported, fault.Of(err))
	}
}

func TestASizePastTheLimitIsDamageOnlyIfTheFileLacksTheBytes(t *testing.T) {
	file := slices.Concat([]byte(Magic), longs(1, maxHeader+1), make([]byte, maxHeader+1))
	_, err := NewReader(bytes.NewReader(file))
	require.Equal(t, fault.Unsupported, fault.Of(err))
	_, err = NewReader(bytes.NewReader(file[:len(file)-1]))
	require.Equal(t, fault.Corrupt, fault.Of(err))
}

func TestCutFiles(t *testing.T) {
	file := writeWithHamba(t, ocf.Deflate, 2, samples(5))
	sync := file[len(file)-syncSize:]
	for size := range len(file) {
		raw, err := records(bytes.NewReader(file[:size]))
		if bytes.HasSuffix(file[:size], sync) { // Avro has no end mark, so this is a whole file
			require.NoError(t, err)
			require.Len(t, raw, 2*(bytes.Count(file[:size], sync)-1))
		} else {
			require.Equal(t, fault.Corrupt, fault.Of(err), "%d bytes", size)
		}
	}
}

func TestSourceErrorsComeBackUnchanged(t *testing.T) {
	file := writeWithHamba(t, ocf.Deflate, 2, samples(5))
	for size := range len(file) + 1 {
		for _, failure := range []error{errors.New("the disk failed"), io.ErrUnexpectedEOF} {
			_, err := records(io.MultiReader(bytes.NewReader(file[:size]), iotest.ErrReader(failure)))
			require.Same(t, failure, err, "after %d bytes", size)
		}
	}
}

// A failOnce returns an error with its data, and then ends cleanly.
type failOnce struct {
	data []byte
	err  error
}

func (f *failOnce) Read(p []byte) (n int, err error) {
	n = copy(p, f.data)
	if f.data = f.data[n:]; len(f.data) == 0 {
		err, f.err = f.err, io.EOF
	}
	return n, err
}

func TestErrorThatComesWithDataIsKept(t *testing.T) {
	failure := errors.New("the disk failed")
	file := container(`"bytes"`, "null", 1, AppendBytes(nil, strings.Repeat("x", 50000)))
	for _, size := range []int{10, len(file) - syncSize, len(file)} {
		_, err := records(&failOnce{file[:size], failure})
		require.Same(t, failure, err, "after %d bytes", size)
	}
}

func TestEachStopsAtTheCallersError(t *testing.T) {
	r, err := NewReader(bytes.NewReader(container(`"long"`, "null", 2, longs(1, 2))))
	require.NoError(t, err)
	stop, calls := errors.New("stop"), 0
	require.Same(t, stop, r.Each(func(*Decoder) error { calls++; return stop }))
	require.Equal(t, 1, calls)
}

func FuzzContainer(f *testing.F) {
	f.Add(javaManifest(f))
	for _, codec := range hambaCodecs {
		f.Add(writeWithHamba(f, codec, 2, samples(3)))
	}
	for _, file := range badContainers() {
		f.Add(file.data)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		want, err := records(bytes.NewReader(file))
		if err != nil {
			require.Contains(t, []fault.Status{fault.Corrupt, fault.Unsupported}, fault.Of(err), err)
			return
		}
		copied, err := rewrite(file, Uncompressed)
		require.NoError(t, err)
		got, err := records(bytes.NewReader(copied))
		require.NoError(t, err)
		require.True(t, slices.EqualFunc(want, got, bytes.Equal))
	})
}
