package avrofile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/klauspost/compress/flate"
)

// paddingKey begins the keys of the properties that Pad adds. A Writer leaves them out.
const paddingKey = "icefs.padding"

// paddingPiece keeps each of Pad's properties well under 1 MiB, which is the most that Go's Avro libraries take.
const paddingPiece = 256 << 10

// MaxPadded is the greatest length to pad to, so that a Reader takes the header.
const MaxPadded = maxHeader - 1<<20

// Pad brings what a Writer wrote to a length, if there is room for one more property in its header.
// Empty blocks would do too, but DuckDB repeats rows for them.
func Pad(container []byte, length int64) (padded []byte, fits bool) {
	count, width := binary.Varint(container[len(Magic):])
	rest := container[len(Magic)+width:]
	pieces := max((length-int64(len(container)))/paddingPiece-1, 0)
	start := AppendLong([]byte(Magic), count+pieces+1)
	for i := range pieces {
		start = AppendBytes(AppendBytes(start, fmt.Sprint(paddingKey, i)), spaces(paddingPiece-32)) // the rest is for its key
	}
	// Where a value's length takes one more byte to write, a total is skipped. The longer key reaches it.
	for _, key := range []string{paddingKey, paddingKey + "_"} {
		head := AppendBytes(start, key)
		room := length - int64(len(head)+len(rest))
		for size := max(room-binary.MaxVarintLen64, 0); size < room; size++ {
			if prefix := AppendLong(nil, size); int64(len(prefix))+size == room {
				return slices.Concat(head, prefix, spaces(size), rest), true
			}
		}
	}
	return nil, false
}

func spaces(count int64) []byte { return bytes.Repeat([]byte{' '}, int(count)) }

// Shrink compresses a container again, as well as deflate can.
func Shrink(container []byte) ([]byte, error) {
	const largeBlock = 16 << 20
	r, err := NewReader(bytes.NewReader(container))
	if err != nil {
		return nil, err
	}
	var shrunk bytes.Buffer
	w, err := NewWriter(&shrunk, r.Header, Deflate)
	if err != nil {
		return nil, err
	}
	best, _ := flate.NewWriter(nil, flate.BestCompression) // fails only for a bad level
	err = r.EachBlock(func(d *Decoder, records int64) error {
		w.block, w.count = append(w.block, d.data...), w.count+records
		d.pos = len(d.data)
		if len(w.block) < largeBlock {
			return nil
		}
		return w.flush(best)
	})
	if err == nil {
		err = w.flush(best)
	}
	return shrunk.Bytes(), err
}
