package avrofile

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"icefs/internal/base/bound"
)

// An inflater decompresses blocks, and keeps its buffers from one file to the next.
type inflater struct {
	flate io.ReadCloser
	zstd  *zstd.Decoder
	out   []byte
	meter bound.Meter
}

var inflaters = sync.Pool{New: func() any { return &inflater{flate: flate.NewReader(nil)} }}

func getInflater(meter bound.Meter) *inflater {
	f := inflaters.Get().(*inflater)
	f.meter = meter
	return f
}

func (f *inflater) release() {
	if f.meter = nil; cap(f.out) <= 4<<20 {
		inflaters.Put(f)
	}
}

var errBlockTooLarge = unsupported("an Avro block holds over %d bytes, which is the limit", maxBlock)

func (f *inflater) inflate(codec string, stored []byte) (data []byte, err error) {
	switch codec {
	case "", "null":
		return stored, nil
	case "deflate":
		if err = f.flate.(flate.Resetter).Reset(bytes.NewReader(stored), nil); err == nil {
			data, err = f.drain(f.flate)
		}
	case "bzip2":
		data, err = f.drain(bzip2.NewReader(bytes.NewReader(stored)))
	case "zstandard":
		data, err = f.inflateZstd(stored)
	case "snappy":
		data, err = f.inflateSnappy(stored)
	default:
		return nil, unsupported("the Avro codec %.40q is not supported: icefs reads deflate, snappy, zstandard and bzip2", codec)
	}
	switch {
	case errors.Is(err, errBlockTooLarge), errors.Is(err, zstd.ErrWindowSizeExceeded):
		return nil, errBlockTooLarge
	case err != nil:
		return nil, corrupt("an Avro block does not decompress as %s: %v", codec, err)
	}
	return data, nil
}

// grow makes the buffer larger, and keeps what it holds. Large steps leave little garbage.
func (f *inflater) grow() error {
	if cap(f.out) >= maxBlock {
		return errBlockTooLarge
	}
	size := min(max(4*cap(f.out), 256<<10), maxBlock)
	f.meter.Take(size)
	f.out = append(make([]byte, 0, size), f.out...)
	return nil
}

func (f *inflater) drain(src io.Reader) ([]byte, error) {
	for f.out = f.out[:0]; ; {
		if len(f.out) == cap(f.out) {
			if err := f.grow(); err != nil {
				return nil, err
			}
		}
		n, err := src.Read(f.out[len(f.out):cap(f.out)])
		if f.out = f.out[:len(f.out)+n]; err == io.EOF {
			return f.out, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// inflateZstd starts again when the buffer is too small: a streaming decoder
// would allocate whatever window a frame claims.
func (f *inflater) inflateZstd(stored []byte) (data []byte, err error) {
	if f.zstd == nil {
		// With a concurrency of 1 the decoder starts no goroutine, and so needs no Close.
		f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBlock/2), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return nil, err
		}
	}
	const largestZstdBlock = 128 << 10
	for f.out = f.out[:0]; ; {
		data, err = f.zstd.DecodeAll(stored, f.out)
		// The library has no one error for a block that meets the buffer's end.
		if err == nil || !errors.Is(err, zstd.ErrDecoderSizeExceeded) && len(data)+largestZstdBlock < cap(f.out) {
			return data, err
		}
		if err := f.grow(); err != nil {
			return nil, err
		}
	}
}

func (f *inflater) inflateSnappy(stored []byte) ([]byte, error) {
	const maxRatio = 32 // above what the format can reach
	if len(stored) < crc32.Size {
		return nil, io.ErrUnexpectedEOF
	}
	body, sum := stored[:len(stored)-crc32.Size], stored[len(stored)-crc32.Size:]
	size, err := snappy.DecodedLen(body)
	if err != nil || size > maxRatio*len(body) {
		return nil, snappy.ErrCorrupt
	} else if size > maxBlock {
		return nil, errBlockTooLarge
	}
	for f.out = f.out[:0]; cap(f.out) < size; {
		if err := f.grow(); err != nil {
			return nil, err
		}
	}
	data, err := snappy.Decode(f.out[:size], body)
	if err == nil && crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(sum) {
		err = errors.New("its checksum is wrong")
	}
	return data, err
}
