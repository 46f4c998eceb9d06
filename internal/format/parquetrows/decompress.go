package parquetrows

import (
	"errors"

	"icefs/internal/format/parquet"
)

// decompress fills plain exactly.
func decompress(codec int64, plain, stored []byte) error {
	err := parquet.Decompress(codec, plain, stored)
	if errors.Is(err, parquet.ErrCodec) {
		return unsupported("codec %d (it reads snappy, gzip, brotli, lz4 and zstd)", codec)
	}
	return err
}
