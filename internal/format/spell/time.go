package spell

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Unit is how many ticks make a second.
type Unit int64

// The units.
const (
	Millis Unit = 1e3
	Micros Unit = 1e6
	Nanos  Unit = 1e9
)

var avroUnits = map[string]Unit{"millis": Millis, "micros": Micros, "nanos": Nanos}

// AvroUnit returns the unit of a logical type such as timestamp-millis, or 0 if it has none.
func AvroUnit(logical string) Unit { return avroUnits[logical[strings.LastIndexByte(logical, '-')+1:]] }

// Rescale converts ticks to another unit, rounding down. It reports whether the result fits.
func (u Unit) Rescale(ticks int64, to Unit) (rescaled int64, fits bool) {
	if to >= u {
		factor := int64(to / u)
		return ticks * factor, ticks*factor/factor == ticks
	}
	divisor := int64(u / to)
	if ticks%divisor < 0 {
		return ticks/divisor - 1, true
	}
	return ticks / divisor, true
}

// SecondsPerDay ignores leap seconds, as Iceberg does.
const SecondsPerDay = 24 * 60 * 60

// Date takes days since 1970.
func Date(dst []byte, days int64) []byte {
	if days != int64(int32(days)) {
		return Integer(dst, days)
	}
	return append(appendDay(append(dst, '"'), days*SecondsPerDay), '"')
}

// Time takes ticks since midnight. One outside the day stays a number.
func (u Unit) Time(dst []byte, ticks int64) []byte {
	if ticks < 0 || ticks >= SecondsPerDay*int64(u) {
		return Integer(dst, ticks)
	}
	return append(u.appendClock(append(dst, '"'), ticks), '"')
}

// Timestamp returns the format that Iceberg's specification gives for JSON.
func (u Unit) Timestamp(hasZone bool) Number {
	ticksPerDay := SecondsPerDay * int64(u)
	return func(dst []byte, ticks int64) []byte {
		days, clock := ticks/ticksPerDay, ticks%ticksPerDay
		if clock < 0 {
			days, clock = days-1, clock+ticksPerDay
		}
		dst = append(appendDay(append(dst, '"'), days*SecondsPerDay), 'T')
		dst = u.appendClock(dst, clock)
		if hasZone {
			return append(dst, `+00:00"`...)
		}
		return append(dst, '"')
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
		century, rest := twoDigits[year/100], twoDigits[year%100]
		dst = append(dst, century[0], century[1], rest[0], rest[1])
	}
	m, d := twoDigits[month], twoDigits[day]
	return append(dst, '-', m[0], m[1], '-', d[0], d[1])
}

func (u Unit) appendClock(dst []byte, ticks int64) []byte {
	seconds, fraction := uint32(ticks/int64(u)), uint32(ticks%int64(u))
	h, m, s := twoDigits[seconds/3600], twoDigits[seconds/60%60], twoDigits[seconds%60]
	dst = append(dst, h[0], h[1], ':', m[0], m[1], ':', s[0], s[1], '.')
	return appendDigits(dst, uint64(fraction), digitCount(uint64(u))-1)
}

var twoDigits = func() (table [100][2]byte) {
	for n := range table {
		table[n] = [2]byte{byte('0' + n/10), byte('0' + n%10)}
	}
	return table
}()

// ParseDate returns the days since 1970.
func ParseDate(text string) (days int64, err error) {
	at, err := parseAnyYear(time.DateOnly, text, time.UTC)
	return at.Unix() / SecondsPerDay, err
}

var farYear = regexp.MustCompile(`^([+-]\d{4,9}|\d{5,9})(-.*)$`)

// parseAnyYear also reads the years before 0 and after 9999, which Go does not.
// The calendar repeats every 400 years, so a year that Go reads stands in.
func parseAnyYear(layout, text string, local *time.Location) (time.Time, error) {
	parts := farYear.FindStringSubmatch(text)
	if parts == nil {
		return time.ParseInLocation(layout, text, local)
	}
	year, _ := strconv.Atoi(parts[1]) // it has at most nine digits
	standIn := year
	if year < 1000 {
		standIn = 1400 + (year-1400)%400
	} else if year > 9999 {
		standIn = 9600 + year%400
	}
	at, err := time.ParseInLocation(layout, strconv.Itoa(standIn)+parts[2], local)
	return at.UTC().AddDate(year-standIn, 0, 0), err
}

// ParseTime reads RFC 3339, a date and time, or a date. A time without a zone is in local.
func ParseTime(text string, local *time.Location) (time.Time, error) {
	layouts := []string{time.DateOnly}
	for _, clock := range []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04"} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"} {
			layouts = append(layouts, time.DateOnly+clock+zone)
		}
	}
	for _, layout := range layouts {
		if at, err := parseAnyYear(layout, text, local); err == nil {
			return at, nil
		}
		if at, err := parseAnyYear(layout+" UTC", text, time.UTC); err == nil { // as icefs prints times
			return at, nil
		}
	}
	return time.Time{}, errors.New(`write a time such as 2026-03-01T14:00:00Z, "2026-03-01 14:00" or 2026-03-01`)
}
