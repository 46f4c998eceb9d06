package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// hadoopBlock fits the buffer into which Hadoop decompresses LZ4.
const hadoopBlock = 128 << 10

// compressInto undoes Decompress. The result may use scratch's memory.
func compressInto(scratch []byte, codec int64, plain []byte) ([]byte, error) {
	switch codec {
	case Uncompressed:
		return plain, nil
	case Snappy, Gzip, Brotli, Zstd, LZ4:
		encoder, err := compress.GetCodec(compress.Compression(codec))
		if err != nil {
			return nil, err
		}
		return encoder.Encode(scratch[:0], plain), nil
	case HadoopLZ4:
		stored := scratch[:0]
		for part := range slices.Chunk(plain, hadoopBlock) {
			block, err := compressInto(nil, LZ4, part)
			if err != nil {
				return nil, err
			}
			stored = binary.BigEndian.AppendUint32(stored, uint32(len(part)))
			stored = append(binary.BigEndian.AppendUint32(stored, uint32(len(block))), block...)
		}
		return stored, nil
	}
	return nil, ErrCodec
}

// prepend puts plain bytes before size others that are compressed, and leaves those as they are:
// Snappy and Zstandard refer back by distance alone. It returns nil where it cannot.
func prepend(scratch []byte, codec int64, head, stored []byte, size int64) []byte {
	total := uint64(len(head)) + uint64(size)
	switch codec {
	case Snappy:
		claimed, start := binary.Uvarint(stored)
		if start <= 0 || claimed != uint64(size) {
			return nil
		}
		packed := snappy.Encode(nil, head)
		_, skipped := binary.Uvarint(packed)
		return append(append(binary.AppendUvarint(scratch[:0], total), packed[skipped:]...), stored[start:]...)
	case Zstd:
		var frame zstd.Header
		if frame.Decode(stored) != nil || frame.Skippable || frame.HasCheckSum || frame.DictionaryID != 0 ||
			frame.HasFCS && frame.FrameContentSize != uint64(size) || frame.WindowSize > MaxPageSize {
			return nil
		}
		if frame.HasFCS { // without one, more frames may follow
			frame.FrameContentSize = total
		}
		joined, err := frame.AppendTo(scratch[:0])
		if err != nil {
			return nil
		}
		const smallestWindow = 1 << 10 // no block may be larger than its frame's window
		for part := range slices.Chunk(head, smallestWindow) {
			rawBlock := len(part) << 3
			joined = append(append(joined, byte(rawBlock), byte(rawBlock>>8), 0), part...)
		}
		return append(joined, stored[frame.HeaderSize:]...)
	}
	return nil
}
