package spell

import "time"

// A Unit is how many ticks make a second.
type Unit int64

// The units.
const (
	Millis Unit = 1e3
	Micros Unit = 1e6
	Nanos  Unit = 1e9
)

const secondsPerDay = 24 * 60 * 60

// Date takes days since 1970.
func Date(dst []byte, days int64) []byte {
	if days != int64(int32(days)) {
		return Integer(dst, days)
	}
	return append(appendDay(append(dst, '"'), days*secondsPerDay), '"')
}

// Time takes ticks since midnight. One outside the day stays a number.
func (u Unit) Time(dst []byte, ticks int64) []byte {
	if ticks < 0 || ticks >= secondsPerDay*int64(u) {
		return Integer(dst, ticks)
	}
	return append(u.appendClock(append(dst, '"'), ticks), '"')
}

// Timestamp returns the format that Iceberg's specification gives for JSON.
func (u Unit) Timestamp(hasZone bool) Number {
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
		dst = Integer(dst, int64(year))
	} else {
		dst = appendTwoDigits(appendTwoDigits(dst, year/100), year%100)
	}
	return appendTwoDigits(append(appendTwoDigits(append(dst, '-'), int(month)), '-'), day)
}

func (u Unit) appendClock(dst []byte, ticks int64) []byte {
	seconds := int(ticks / int64(u))
	dst = append(appendTwoDigits(dst, seconds/3600), ':')
	dst = append(appendTwoDigits(dst, seconds/60%60), ':')
	dst = appendTwoDigits(dst, seconds%60)
	point := len(dst)
	dst = Integer(dst, int64(u)+ticks%int64(u)) // the leading 1 keeps the zeros, and gives way to the point
	dst[point] = '.'
	return dst
}

func appendTwoDigits(dst []byte, n int) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }
