package convert

import (
	"errors"
	"time"

	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/spell"
	"icefs/internal/write/datafile"
)

var (
	errNoZone   = errors.New("only one of them has a time zone, so name that of the other with --time-zone, such as UTC or Europe/Oslo")
	errNoMoment = errors.New("the zone's clocks skipped that time or showed it twice, so write the column with a zone")
)

func clockRule(from, to *column.Type) rule {
	if from.Unit == to.Unit {
		return nil
	}
	finer := int64(from.Unit / to.Unit) // a table's time is in microseconds, and a file's in those or in nanoseconds
	return func(v column.Value) (column.Value, error) {
		return unless(v.Int%finer != 0, column.IntValue(v.Int/finer))
	}
}

// momentRule converts between dates and timestamps. A date is its midnight.
func momentRule(from, to *column.Type, zone *time.Location) rule {
	switch {
	case from.Kind == to.Kind && from.Unit == to.Unit && from.Zoned == to.Zoned:
		return nil
	case from.Zoned != to.Zoned && zone == nil:
		return refuse(errNoZone)
	}
	return func(v column.Value) (column.Value, error) {
		if from.Kind == to.Kind && from.Unit == to.Unit && datafile.IsInfinite(from.Kind, v.Int) {
			return v, nil // it is the same in every zone
		} else if datafile.IsInfinite(from.Kind, v.Int) {
			return v, errChanges
		}
		seconds, nanos := split(from, v)
		if from.Zoned != to.Zoned {
			if from.Zoned {
				seconds += offsetAt(seconds, zone)
			}
			instant, isUnique := instantOf(seconds, zone)
			if !isUnique {
				return v, errNoMoment
			} else if to.Zoned {
				seconds = instant
			}
		}
		return join(to, seconds, nanos)
	}
}

// split returns seconds since 1970, and nanoseconds that are not negative.
func split(t *column.Type, v column.Value) (seconds, nanos int64) {
	if t.Kind == column.Date {
		return v.Int * spell.SecondsPerDay, 0
	}
	var at time.Time
	if t.Declared == parquetrows.INT96 {
		at = parquetrows.INT96Time(v.Bytes)
	} else {
		at = time.Unix(v.Int/int64(t.Unit), v.Int%int64(t.Unit)*int64(spell.Nanos/t.Unit))
	}
	return at.Unix(), int64(at.Nanosecond())
}

func join(t *column.Type, seconds, nanos int64) (column.Value, error) {
	if t.Kind == column.Date {
		days := seconds / spell.SecondsPerDay
		return unless(nanos != 0 || seconds%spell.SecondsPerDay != 0 || days != int64(int32(days)), column.IntValue(days))
	}
	tick := int64(spell.Nanos / t.Unit)
	// An overflow wraps around to another second.
	result := column.IntValue(seconds*int64(t.Unit) + nanos/tick)
	backSeconds, backNanos := split(t, result)
	return unless(backSeconds != seconds || backNanos != nanos, result)
}

func offsetAt(instant int64, zone *time.Location) int64 {
	_, offset := time.Unix(instant, 0).In(zone).Zone()
	return int64(offset)
}

// instantOf returns when a zone's clocks showed a time. Around a change of the clocks they did so twice, or never.
func instantOf(wall int64, zone *time.Location) (instant int64, isUnique bool) {
	before, after := offsetAt(wall-spell.SecondsPerDay, zone), offsetAt(wall+spell.SecondsPerDay, zone)
	if before == after {
		return wall - before, true
	}
	isBefore, isAfter := offsetAt(wall-before, zone) == before, offsetAt(wall-after, zone) == after
	if isBefore {
		return wall - before, !isAfter
	}
	return wall - after, isAfter
}
