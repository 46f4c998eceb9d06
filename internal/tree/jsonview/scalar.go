package jsonview

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"
)

const hexDigits = "0123456789abcdef"

// appendString escapes only what JSON or a terminal needs, so that grep finds
// the rest. A byte that is not UTF-8 becomes U+FFFD.
func appendString(dst, text []byte) []byte {
	const del, lastC1 = 0x7f, 0x9f
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c < del && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r > lastC1 && size > 1 {
			i += size
			continue
		}
		dst = append(dst, text[start:i]...)
		switch r {
		case '"', '\\':
			dst = append(dst, '\\', byte(r))
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', hexDigits[r>>12], hexDigits[r>>8&15], hexDigits[r>>4&15], hexDigits[r&15])
		}
		i += size
		start = i
	}
	return append(append(dst, text[start:]...), '"')
}

// keyOf returns the text that begins an object's member.
func keyOf(name string) string { return string(append(appendString(nil, []byte(name)), ':')) }

func appendHex(dst, data []byte) []byte {
	return append(hex.AppendEncode(append(dst, '"'), data), '"')
}

func appendUUID(dst, id []byte) []byte {
	if len(id) != 16 {
		return appendHex(dst, id)
	}
	dst = hex.AppendEncode(append(dst, '"'), id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), group)
	}
	return append(dst, '"')
}

func appendInteger(dst []byte, n int64) []byte { return strconv.AppendInt(dst, n, 10) }

// appendID quotes a snapshot id, which jq would round.
func appendID(dst []byte, id int64) []byte { return append(appendInteger(append(dst, '"'), id), '"') }

// appendFloat takes a little-endian float or double, by its length.
func appendFloat(dst, data []byte) []byte {
	var value float64
	switch len(data) {
	case 4:
		value = float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	case 8:
		value = math.Float64frombits(binary.LittleEndian.Uint64(data))
	default:
		return appendHex(dst, data)
	}
	notation := byte('f')
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return append(dst, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && size < 1e-6, size >= 1e21:
		notation = 'e'
	}
	return strconv.AppendFloat(dst, value, notation, -1, 8*len(data))
}

// appendDecimal takes a big-endian two's complement number.
func appendDecimal(dst, unscaled []byte, scale int) []byte {
	const maxBytes, maxScale = 64, 128 // far beyond Iceberg's 38 digits
	if len(unscaled) == 0 || len(unscaled) > maxBytes || scale > maxScale {
		return appendHex(dst, unscaled)
	}
	for len(unscaled) > 8 && unscaled[0] == byte(int8(unscaled[1])>>7) {
		unscaled = unscaled[1:]
	}
	var scratch [48]byte
	digits := scratch[:0]
	if len(unscaled) <= 8 {
		n := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			n = n<<8 | int64(b)
		}
		digits = appendInteger(digits, n)
	} else {
		n := new(big.Int).SetBytes(unscaled)
		if int8(unscaled[0]) < 0 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		digits = n.Append(digits, 10)
	}
	dst = append(dst, '"')
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	whole := len(digits) - scale
	if whole > 0 {
		dst, digits = append(dst, digits[:whole]...), digits[whole:]
	} else {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for ; whole < 0; whole++ {
		dst = append(dst, '0')
	}
	return append(append(dst, digits...), '"')
}

// A numberFormat appends an int or a long as what it stands for.
type numberFormat func(dst []byte, n int64) []byte

// A unit is how many ticks make a second.
type unit int64

const (
	millis unit = 1e3
	micros unit = 1e6
	nanos  unit = 1e9
)

const secondsPerDay = 24 * 60 * 60

func appendDate(dst []byte, days int64) []byte {
	if days != int64(int32(days)) {
		return appendInteger(dst, days)
	}
	return append(appendDay(append(dst, '"'), days*secondsPerDay), '"')
}

func (u unit) appendTime(dst []byte, ticks int64) []byte {
	if ticks < 0 || ticks >= secondsPerDay*int64(u) {
		return appendInteger(dst, ticks)
	}
	return append(u.appendClock(append(dst, '"'), ticks), '"')
}

// timestamp returns the format that Iceberg's specification gives for JSON.
func (u unit) timestamp(hasZone bool) numberFormat {
	ending, ticksPerDay := `"`, secondsPerDay*int64(u)
	if hasZone {
		ending = `+00:00"`
	}
	return func(dst []byte, ticks int64) []byte {
		days, clock := ticks/ticksPerDay, ticks%ticksPerDay
		if clock < 0 {
			days, clock = days-1, clock+ticksPerDay
		}
		dst = append(appendDay(append(dst, '"'), days*secondsPerDay), 'T')
		return append(u.appendClock(dst, clock), ending...)
	}
}

func appendDay(dst []byte, seconds int64) []byte {
	year, month, day := time.Unix(seconds, 0).UTC().Date()
	if year < 0 {
		dst, year = append(dst, '-'), -year
	} else if year > 9999 {
		dst = append(dst, '+')
	}
	if year > 9999 {
		dst = appendInteger(dst, int64(year))
	} else {
		dst = appendTwoDigits(appendTwoDigits(dst, year/100), year%100)
	}
	return appendTwoDigits(append(appendTwoDigits(append(dst, '-'), int(month)), '-'), day)
}

func (u unit) appendClock(dst []byte, ticks int64) []byte {
	seconds := int(ticks / int64(u))
	dst = append(appendTwoDigits(dst, seconds/3600), ':')
	dst = append(appendTwoDigits(dst, seconds/60%60), ':')
	dst = appendTwoDigits(dst, seconds%60)
	point := len(dst)
	dst = appendInteger(dst, int64(u)+ticks%int64(u)) // the leading 1 keeps the zeros, and gives way to the point
	dst[point] = '.'
	return dst
}

func appendTwoDigits(dst []byte, n int) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }
