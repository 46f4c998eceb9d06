package puffin

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/testkit/testlake"
)

func javaFile(t testing.TB) ([]byte, []testlake.Vector) {
	table := testlake.Load(t, "plain_v3")
	file := table.Live("deletion-vector")[0]
	return testlake.ReadFile(t, table.Stored(file.Location)), file.Vectors
}

func readFooter(file []byte) (*Footer, error) {
	return ReadFooter(bytes.NewReader(file), int64(len(file)))
}

func withFooter(payload string) []byte { return AppendFooter([]byte(Magic+"blob"), []byte(payload)) }

func withLZ4Footer(t testing.TB, blobs, payload []byte) []byte {
	var frame bytes.Buffer
	writer := lz4.NewWriter(&frame)
	_, err := writer.Write(payload)
	require.NoError(t, errors.Join(err, writer.Close()))
	file := AppendFooter(slices.Clone(blobs), frame.Bytes())
	file[len(file)-8] = flagCompressed
	return file
}

// readAsVector reads a vector that holds the bitmaps under a true length and checksum.
func readAsVector(bitmaps []byte) (func(func(int64) bool), error) {
	body := append([]byte(vectorMagic), bitmaps...)
	data := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(body))
	return ReadVector(bytes.NewReader(data), Blob{Length: int64(len(data))})
}

func portable(t testing.TB, positions ...uint64) []byte {
	data, err := roaring64.BitmapOf(positions...).ToBytes()
	require.NoError(t, err)
	return data
}

func TestJavasFile(t *testing.T) {
	file, vectors := javaFile(t)
	footer, err := readFooter(file)
	require.NoError(t, err)
	var got []testlake.Vector
	for _, blob := range footer.Blobs {
		positions, err := ReadVector(bytes.NewReader(file), blob)
		require.NoError(t, err)
		got = append(got, testlake.Vector{
			ReferencedDataFile: blob.Properties[ReferencedDataFile], ContentOffset: blob.Offset,
			ContentSize: blob.Length, Cardinality: int64(len(slices.Collect(positions))),
		})
	}
	require.NotEmpty(t, vectors)
	assert.ElementsMatch(t, vectors, got)
	assert.Equal(t, file, AppendFooter(slices.Clone(file[:footer.Offset]), footer.Payload))

	compressed, err := readFooter(withLZ4Footer(t, file[:footer.Offset], footer.Payload))
	require.NoError(t, err)
	assert.Equal(t, footer, compressed)
}

func TestEveryByteAroundThePayloadIsChecked(t *testing.T) {
	file, _ := javaFile(t)
	sound, err := readFooter(file)
	require.NoError(t, err)
	for i := range file {
		if payloadAt := int(sound.Offset + magicSize); i >= payloadAt && i < payloadAt+len(sound.Payload) {
			continue
		}
		damaged := slices.Clone(file)
		damaged[i] ^= 1
		_, err := readFooter(damaged)
		for _, blob := range sound.Blobs {
			_, vectorErr := ReadVector(bytes.NewReader(damaged), blob)
			err = errors.Join(err, vectorErr)
		}
		assert.Equal(t, fault.Corrupt, fault.Of(err), "byte %d", i)
	}
}

func TestMalformedFooters(t *testing.T) {
	for i, file := range [][]byte{
		nil, withFooter(`{`), withFooter(`{}`), withFooter(`{"blobs":[{}]}`),
		withFooter(`{"blobs":[{"type":"t","offset":4,"length":5}]}`),
		withFooter(`{"blobs":[{"type":"t","offset":4,"length":-1}]}`),
		withFooter(`{"blobs":[{"type":"t","offset":9223372036854775807,"length":2}]}`),
	} {
		_, err := readFooter(file)
		assert.Equal(t, fault.Corrupt, fault.Of(err), "case %d", i)
	}
	_, err := readFooter(withLZ4Footer(t, []byte(Magic), fmt.Appendf(bytes.Repeat([]byte(" "), maxPayload), `{"blobs":[]}`)))
	assert.Equal(t, fault.Unsupported, fault.Of(err), "past the limit")
}

func TestBitmaps(t *testing.T) {
	positions, err := readAsVector(portable(t, 1, 70000, 5<<32|3))
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 70000, 5<<32 | 3}, slices.Collect(positions))

	sound := portable(t, 1, 2)
	for name, bitmaps := range map[string][]byte{
		"cut short":   sound[:len(sound)-1],
		"false count": slices.Concat(bytes.Repeat([]byte{0xff}, 8), sound[8:]),
		"trailing":    append(slices.Clone(sound), 0),
		"unsorted":    slices.Concat(sound[:len(sound)-2], []byte{0, 0}),
		"repeated":    slices.Concat([]byte{2}, sound[1:], sound[8:]),
		"negative":    portable(t, 1<<63),
	} {
		_, err := readAsVector(bitmaps)
		assert.Equal(t, fault.Corrupt, fault.Of(err), name)
	}
}

type failingSource struct{}

func (failingSource) ReadAt([]byte, int64) (int, error) { return 0, io.ErrUnexpectedEOF }

func TestAFailingSourceIsNotDamage(t *testing.T) {
	_, err := ReadFooter(failingSource{}, 100)
	assert.Equal(t, io.ErrUnexpectedEOF, err)
	_, err = ReadVector(failingSource{}, Blob{Length: 100})
	assert.Equal(t, io.ErrUnexpectedEOF, err)
}

// FuzzPuffin takes its input both as a file and as bitmaps, which a checksum would otherwise shield.
func FuzzPuffin(f *testing.F) {
	file, _ := javaFile(f)
	f.Add(file)
	f.Add(withLZ4Footer(f, []byte(Magic), []byte(`{"blobs":[]}`)))
	f.Add(portable(f, 1, 70000, 5<<32|3))
	runs := roaring64.New()
	runs.AddRange(10, 100000)
	runs.RunOptimize()
	data, err := runs.ToBytes()
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		check := func(positions func(func(int64) bool), err error) {
			if err != nil {
				require.Equal(t, fault.Corrupt, fault.Of(err), err)
				return
			}
			previous, left := int64(-1), 1<<17
			for position := range positions {
				if position <= previous {
					t.Fatalf("%d follows %d", position, previous)
				}
				if previous, left = position, left-1; left == 0 {
					break
				}
			}
		}
		check(readAsVector(data))
		footer, err := readFooter(data)
		if err != nil {
			check(nil, err)
			return
		}
		for _, blob := range footer.Blobs {
			check(ReadVector(bytes.NewReader(data), blob))
		}
	})
}
