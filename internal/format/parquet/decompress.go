package parquet

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// MaxPageSize bounds a page that is decompressed. Java's pages hold about 1 MB.
const MaxPageSize = 256 << 20

// ErrCodec is the error for a codec that icefs lacks.
var ErrCodec = errors.New("icefs reads only the codecs snappy, gzip, brotli, lz4 and zstd")

var errWrongSize = errors.New("its size is not the one in its header")

// DecodeAll starts no goroutine, and may be called concurrently.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxPageSize))
})

// Decompress fills plain exactly. arrow-go's Snappy and Zstandard would grow it to any size instead.
func Decompress(codec int64, plain, stored []byte) (err error) {
	if len(plain) == 0 {
		return nil
	}
	switch codec {
	case Uncompressed:
		copy(plain, stored)
		if len(stored) != len(plain) {
			err = errWrongSize
		}
	case Snappy:
		if size, _ := snappy.DecodedLen(stored); size != len(plain) {
			err = errWrongSize
		} else {
			_, err = snappy.Decode(plain, stored)
		}
	case Zstd:
		err = decompressZstd(plain, stored)
	case Gzip, Brotli, LZ4:
		err = decompressWithArrow(codec, plain, stored)
	case HadoopLZ4:
		if !decompressHadoopLZ4(plain, stored) { // some writers leave out Hadoop's frames
			err = decompressWithArrow(LZ4, plain, stored)
		}
	default:
		return ErrCodec
	}
	if err != nil {
		return Corrupt("a page does not decompress: %v", err)
	}
	return nil
}

func decompressZstd(plain, stored []byte) error {
	decoder, err := zstdDecoder()
	if err != nil {
		return err
	}
	out, err := decoder.DecodeAll(stored, plain[:0])
	if err == nil && (len(out) != len(plain) || &out[0] != &plain[0]) {
		return errWrongSize
	}
	return err
}

func decompressWithArrow(codec int64, plain, stored []byte) error {
	decoder, err := compress.GetCodec(compress.Compression(codec))
	if err != nil {
		return err
	}
	out, err := compress.Decode(decoder, plain, stored)
	if err == nil && len(out) != len(plain) {
		return errWrongSize
	}
	return err
}

// decompressHadoopLZ4 reads blocks that each follow their plain and stored sizes.
func decompressHadoopLZ4(plain, stored []byte) bool {
	for len(stored) >= 8 {
		plainSize, storedSize := int64(binary.BigEndian.Uint32(stored)), int64(binary.BigEndian.Uint32(stored[4:]))
		stored = stored[8:]
		if plainSize > int64(len(plain)) || storedSize > int64(len(stored)) ||
			decompressWithArrow(LZ4, plain[:plainSize], stored[:storedSize]) != nil {
			return false
		}
		plain, stored = plain[plainSize:], stored[storedSize:]
	}
	return len(plain) == 0 && len(stored) == 0
}
