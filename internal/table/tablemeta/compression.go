package tablemeta

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"icefs/internal/store"
)

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
	// maxWindow is the most history that zstd's own tools accept by default.
	maxWindow = 128 << 20
)

func isCompressed(start []byte) bool {
	return bytes.HasPrefix(start, []byte(gzipMagic)) || bytes.HasPrefix(start, []byte(zstdMagic))
}

// decompressing goes by the first bytes, since writers do not agree on names.
func decompressing(stored io.Reader) (io.ReadCloser, error) {
	r := bufio.NewReaderSize(stored, 64<<10)
	switch start, _ := r.Peek(len(zstdMagic)); {
	case !isCompressed(start):
		return io.NopCloser(r), nil
	case string(start) != zstdMagic:
		return gzip.NewReader(r)
	}
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

// decompress measures before it allocates, so that a bomb costs little memory.
func decompress(data []byte, limit int64) ([]byte, error) {
	if !isCompressed(data) {
		return data, nil
	}
	copyTo := func(w io.Writer) (int64, error) {
		r, err := decompressing(bytes.NewReader(data))
		if err != nil {
			return 0, err
		}
		defer func() { _ = r.Close() }()
		return io.Copy(w, io.LimitReader(r, limit+1))
	}
	size, err := copyTo(io.Discard)
	if size > limit {
		return nil, fmt.Errorf("%w: it holds over %d bytes, which is the limit", store.ErrTooLarge, limit)
	}
	if err != nil {
		return nil, err
	}
	plain := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = copyTo(plain)
	return plain.Bytes(), err
}
