package avrofile

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"icefs/internal/fault"
)

// An inflater decompresses blocks, and keeps its buffers from one file to the next.
type inflater struct {
	flate io.ReadCloser
	zstd  *zstd.Decoder
	out   bytes.Buffer
}

var inflaters = sync.Pool{New: func() any { return &inflater{flate: flate.NewReader(nil)} }}

func getInflater() *inflater { return inflaters.Get().(*inflater) }

func (f *inflater) release() {
	if f.out.Cap() <= 4<<20 {
		inflaters.Put(f)
	}
}

var errBlockTooLarge = fmt.Errorf("it holds over %d bytes, which is the limit", maxBlock)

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
		data, err = inflateSnappy(stored)
	default:
		return nil, fault.New(fault.Corrupt, "the Avro codec %.40q is not supported: icefs reads deflate, snappy, zstandard and bzip2", codec)
	}
	if err != nil {
		return nil, corrupt("an Avro block does not decompress as %s: %v", codec, err)
	}
	return data, nil
}

func (f *inflater) drain(src io.Reader) ([]byte, error) {
	f.out.Reset()
	if _, err := f.out.ReadFrom(io.LimitReader(src, maxBlock-bytes.MinRead)); err != nil {
		return nil, err
	}
	if f.out.Len() == maxBlock-bytes.MinRead { // stopping just short spares the buffer a last doubling
		return nil, errBlockTooLarge
	}
	return f.out.Bytes(), nil
}

func (f *inflater) inflateZstd(stored []byte) (data []byte, err error) {
	if f.zstd == nil {
		// With a concurrency of 1 the decoder starts no goroutine, and so needs no Close.
		if f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBlock/2)); err != nil {
			return nil, err
		}
	}
	if err := f.zstd.Reset(bytes.NewReader(stored)); err != nil {
		return nil, err
	}
	return f.drain(f.zstd)
}

func inflateSnappy(stored []byte) ([]byte, error) {
	const maxRatio = 32 // above what the format can reach
	if len(stored) < crc32.Size {
		return nil, io.ErrUnexpectedEOF
	}
	body, sum := stored[:len(stored)-crc32.Size], stored[len(stored)-crc32.Size:]
	if size, err := snappy.DecodedLen(body); err != nil || size > maxRatio*len(body) {
		return nil, snappy.ErrCorrupt
	} else if size > maxBlock {
		return nil, errBlockTooLarge
	}
	data, err := snappy.Decode(nil, body)
	if err == nil && crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(sum) {
		err = errors.New("its checksum is wrong")
	}
	return data, err
}
