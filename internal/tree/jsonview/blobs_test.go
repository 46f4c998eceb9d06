package jsonview

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/puffin"
)

func TestALargeVectorStreamsPastADamagedOne(t *testing.T) {
	const count = 300_000
	bitmap := roaring64.New()
	bitmap.AddRange(0, count)
	body, err := bitmap.ToBytes()
	require.NoError(t, err)
	body = append(unhex("d1d33964"), body...)
	vector := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	vector = binary.BigEndian.AppendUint32(vector, crc32.ChecksumIEEE(body))
	blob := `{"type":"deletion-vector-v1","offset":%d,"length":%d}`
	file := puffin.AppendFooter(append([]byte(puffin.Magic), vector...),
		fmt.Appendf(nil, `{"blobs":[`+blob+`,`+blob+`]}`, 5, len(vector)-1, 4, len(vector)))

	var text []byte
	out := newOutput(t.Context(), writerFunc(func(p []byte) error {
		assert.Less(t, len(p), 1<<20)
		text = append(text, p...)
		return nil
	}))
	listed, err := puffin.ReadFooter(bytes.NewReader(file), int64(len(file)))
	require.NoError(t, err)
	err = out.finish(writeBlobs(out, bytes.NewReader(file), listed.Blobs))
	assert.Equal(t, fault.Corrupt, fault.Of(err))
	lines := parseLines(t, text)
	require.Len(t, lines, 1)
	positions := lines[0]["positions"].([]any)
	require.Equal(t, count, len(positions))
	assert.Equal(t, int64(count-1), integer(t, positions[count-1]))
}
