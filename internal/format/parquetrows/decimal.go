package parquetrows

import (
	"math/big"

	"icefs/internal/format/parquet"
)

// decimalSize returns how many bytes hold any number of so many digits, with its sign.
func decimalSize(precision int) int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(precision)), nil).BitLen()/8 + 1
}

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
