package parquetrows

import "icefs/internal/format/parquet"

var errLongDecimal = parquet.Corrupt("a decimal has no digits, or more than its column allows")

// appendDecimal appends a big-endian two's complement number in exactly size bytes.
func appendDecimal(dst, unscaled []byte, size int) ([]byte, error) {
	for len(unscaled) > size && unscaled[0] == byte(int8(unscaled[1])>>7) {
		unscaled = unscaled[1:]
	}
	if len(unscaled) == 0 || len(unscaled) > size {
		return dst, errLongDecimal
	}
	for range size - len(unscaled) {
		dst = append(dst, byte(int8(unscaled[0])>>7))
	}
	return append(dst, unscaled...), nil
}
