package spell

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIntegersAreThoseOfStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []int64{math.MinInt64, math.MaxInt64}
	for _, power := range powersOfTen[:19] {
		numbers = append(numbers, int64(power)-1, int64(power), -int64(power))
	}
	for range 100_000 {
		numbers = append(numbers, int64(random.Uint64())>>random.IntN(64))
	}
	for _, n := range numbers {
		require.Equal(t, "x"+strconv.FormatInt(n, 10), string(Integer([]byte("x"), n)))
	}
}

func TestFloatsAreThoseOfStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	check := func(value float64, bits int) {
		notation := byte('f')
		if size := math.Abs(value); size != 0 && size < 1e-6 || size >= 1e21 {
			notation = 'e'
		}
		if want, got := strconv.FormatFloat(value, notation, -1, bits), string(Float(nil, value, bits)); got != want {
			t.Fatalf("%x in %d bits is %s, not %s", value, bits, got, want)
		}
	}
	for range 100_000 {
		digits := float64(int64(random.Uint64()) >> random.IntN(64))
		for _, value := range []float64{math.Ldexp(digits, -random.IntN(90)), digits / math.Pow10(random.IntN(22))} {
			for _, near := range []float64{value, math.Nextafter(value, 0), math.Nextafter(value, 2*value)} {
				check(near, 64)
				check(near, 32)
				check(float64(float32(near)), 32)
			}
		}
	}
}

func TestShortDecimalsAreLikeLongOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 50_000 {
		unscaled := binary.BigEndian.AppendUint64(nil, uint64(int64(random.Uint64())>>random.IntN(64)))[random.IntN(8):]
		scale := random.IntN(22)
		require.Equal(t, string(appendLongDecimal(nil, unscaled, scale)), string(Decimal(nil, unscaled, scale)))
	}
}
