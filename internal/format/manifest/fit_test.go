package manifest

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/avrofile"
	"icefs/internal/testkit/testlake"
)

const repeats = 200

// withBounds repeats an entry of Java's with one random bound of a size, which zstd would store once.
func withBounds(t *testing.T, size int) []byte {
	tb := testlake.Load(t, "plain")
	r, err := avrofile.NewReader(bytes.NewReader(testlake.ReadFile(t, tb.Stored(tb.Live("manifest")[0].Location))))
	require.NoError(t, err)
	var out bytes.Buffer
	w, err := avrofile.NewWriter(&out, r.Header, avrofile.Deflate)
	require.NoError(t, err)
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	require.Equal(t, io.EOF, r.Each(func(d *avrofile.Decoder) error {
		entry := d.Fields(r.Schema)
		for i := range repeats {
			entry.Edit("data_file", func(file *avrofile.Fields) {
				file.SetBytes("file_path", fmt.Append(nil, "data/", i))
				file.Filter("lower_bounds", func(bound *avrofile.Fields) bool {
					bound.SetBytes("value", value)
					return bound.Long("key") == 1
				})
			})
			require.NoError(t, w.Append(entry.Append(nil)))
		}
		return io.EOF
	}))
	require.NoError(t, w.Flush())
	return out.Bytes()
}

func TestFitGivesUpStatisticsLastAndEntriesNever(t *testing.T) {
	for _, c := range []struct {
		name        string
		bound       int
		length      int64
		keepsBounds bool
	}{
		{"it fits", 10, 64 << 10, true},
		{"it fits in larger blocks", 10 << 10, 64 << 10, true},
		{"entries repeat beyond deflate's reach", 40 << 10, 64 << 10, false},
	} {
		copied := withBounds(t, c.bound)
		require.Equal(t, c.bound > 10, int64(len(copied)) > c.length, c.name)
		fitted, err := Fit(copied, c.length)
		require.NoError(t, err, c.name)
		assert.EqualValues(t, c.length, len(fitted), c.name)
		entries := 0
		require.NoError(t, Copy(io.Discard, bytes.NewReader(fitted), CopyOptions{}, func(e *Edit) error {
			assert.Equal(t, fmt.Sprint("data/", entries), string(e.Location))
			hasBounds := false
			e.dataFile.Filter("lower_bounds", func(*avrofile.Fields) bool { hasBounds = true; return true })
			assert.Equal(t, c.keepsBounds, hasBounds, c.name)
			entries++
			return nil
		}))
		assert.Equal(t, repeats, entries, c.name)
	}
	_, err := Fit(withBounds(t, 10), 1000)
	assert.ErrorContains(t, err, "does not fit into the 1000 bytes")
}
