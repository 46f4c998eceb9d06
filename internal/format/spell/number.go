package spell

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

var powersOfTen = func() (powers [20]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

// Integer appends a bare number.
func Integer(dst []byte, n int64) []byte {
	if uint64(n) < 1e8 {
		return appendFewDigits(dst, uint32(n), digitCount(uint64(n)))
	}
	dst, size := appendSign(dst, n)
	return appendDigits(dst, size, digitCount(size))
}

func appendSign(dst []byte, n int64) (_ []byte, size uint64) {
	if n < 0 {
		return append(dst, '-'), -uint64(n)
	}
	return dst, uint64(n)
}

// digitsOfPower returns how many digits 2 to a power of at most 64 has.
func digitsOfPower(exponent int) int { return exponent*1233>>12 + 1 }

func digitCount(n uint64) int {
	count := digitsOfPower(bits.Len64(n | 1))
	if n|1 < powersOfTen[count-1] {
		count--
	}
	return count
}

// fourDigits has the text of each number below 10,000, as a little-endian word.
var fourDigits = func() (table [1e4]uint32) {
	for n := range uint32(len(table)) {
		table[n] = n/1000 | n/100%10<<8 | n/10%10<<16 | n%10<<24 | 0x30303030
	}
	return table
}()

// appendDigits fills a width that n must fit, with zeros on the left.
func appendDigits(dst []byte, n uint64, width int) []byte {
	if width > 8 {
		dst, n, width = appendDigits(dst, n/1e8, width-8), n%1e8, 8
	}
	return appendFewDigits(dst, uint32(n), width)
}

// appendFewDigits takes a width of 1 to 8.
func appendFewDigits(dst []byte, n uint32, width int) []byte {
	digits := uint64(fourDigits[n/1e4]) | uint64(fourDigits[n%1e4])<<32
	return binary.LittleEndian.AppendUint64(dst, digits>>(-8*width&63))[:len(dst)+width]
}

const leastWithoutExponent = 1e-6

// Float appends the shortest text that gives back a float of 32 or 64 bits. NaN and the infinities are strings.
func Float(dst []byte, value float64, bits int) []byte {
	if longer, isDone := appendMiddling(dst, value, bits); isDone {
		return longer
	}
	notation := byte('f')
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return append(dst, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && size < leastWithoutExponent, size >= 1e21:
		notation = 'e'
	}
	return strconv.AppendFloat(dst, value, notation, -1, bits)
}

// appendMiddling gives strconv's text for the floats of everyday sizes, whose fraction it can scale exactly in 128 bits.
//
// With just enough decimal places that neighbouring floats are more than one unit apart, the numbers that
// round to this float include at most one that ends in 0. That one is the shortest, or else the nearest is.
func appendMiddling(dst []byte, value float64, size int) (_ []byte, isDone bool) {
	stored := math.Float64bits(value)
	mantissa, shift := stored&(1<<52-1)|1<<52, 1075-int(stored>>52&0x7ff) // the value is mantissa / 2^shift
	if size == 32 {
		if mantissa&(1<<29-1) != 0 || math.Abs(value) < leastWithoutExponent {
			return dst, false
		}
		mantissa, shift = mantissa>>29, shift-29
	}
	isPowerOfTwo := mantissa&(mantissa-1) == 0 // whose lower neighbour is nearer than its upper
	if shift < 1 || shift > 59 || isPowerOfTwo {
		return dst, false
	}
	places := digitsOfPower(shift)
	unit, gap := uint64(1)<<shift, powersOfTen[places] // the last place, and the way to a neighbour, in one scale
	fraction, rest := bits.Mul64(mantissa<<(64-shift), gap)
	rest >>= 64 - shift
	lastDigit := fraction % 10
	switch aboveTen := lastDigit*unit + rest; {
	case 2*aboveTen < gap:
		fraction -= lastDigit
	case 2*(10*unit-aboveTen) < gap:
		fraction += 10 - lastDigit
	case 2*rest == unit:
		return dst, false
	default:
		fraction += 2 * rest >> shift
	}
	if value < 0 {
		dst = append(dst, '-')
	}
	whole := mantissa >> shift
	dst = appendDigits(dst, whole, digitCount(whole))
	if fraction == 0 {
		return dst, true
	}
	if fraction%1e8 == 0 {
		fraction, places = fraction/1e8, places-8
	}
	dst = appendDigits(append(dst, '.'), fraction, places)
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst, true
}
