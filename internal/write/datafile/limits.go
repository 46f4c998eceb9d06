package datafile

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
)

// A Limit refuses the values that a column's type can store, but engines refuse or file under a wrong partition.
// Its error is the cause and the remedy.
type Limit func(column.Value) error

// Limit returns that of a part of l.Row, or nil if it has none.
func (l *Layout) Limit(t *column.Type) Limit { return l.limits[t.ID] }

func (l *Layout) addLimits(t *column.Type) {
	for _, child := range t.Children {
		l.addLimits(child)
	}
	var all []Limit
	if t.Kind == column.Time {
		all = append(all, withinADay)
	}
	for _, field := range l.Partition {
		if field.source.ID != t.ID {
			continue
		}
		if fits := partitionRange(field.transform, t); fits != nil {
			refusal := fmt.Errorf("the partition field %.200q has no %s for so extreme a value, so correct it, or make it null", field.Name, field.transform)
			all = append(all, func(v column.Value) error {
				if fits(v) {
					return nil
				}
				return refusal
			})
		}
	}
	if all == nil {
		return
	}
	l.limits[t.ID] = func(v column.Value) error {
		for _, limit := range all {
			if err := limit(v); err != nil {
				return err
			}
		}
		return nil
	}
}

var errNotInADay = errors.New("engines read only times from 00:00:00 to 23:59:59.999999, so correct it first")

func withinADay(v column.Value) error {
	if v.Int < 0 || v.Int >= spell.SecondsPerDay*int64(spell.Micros) {
		return errNotInADay
	}
	return nil
}

// IsInfinite reports whether a date or a timestamp is what DuckDB and PostgreSQL write for infinity or -infinity.
func IsInfinite(kind column.Kind, n int64) bool {
	if kind == column.Date {
		return n == math.MaxInt32 || n <= -math.MaxInt32
	}
	return kind == column.Timestamp && (n == math.MaxInt64 || n <= -math.MaxInt64)
}

// partitionRange returns a test for the values whose transform neither overflows nor is meaningless, or nil if all pass.
func partitionRange(transform iceberg.Transform, t *column.Type) func(column.Value) bool {
	switch transform := transform.(type) {
	case iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform:
		return func(v column.Value) bool { return !IsInfinite(t.Kind, v.Int) }
	case iceberg.HourTransform:
		hour := 3600 * int64(t.Unit)
		return func(v column.Value) bool {
			return !IsInfinite(t.Kind, v.Int) && v.Int/hour > math.MinInt32 && v.Int/hour <= math.MaxInt32
		}
	case iceberg.TruncateTransform:
		return truncatable(t, int64(max(transform.Width, 1)))
	}
	return nil
}

// truncatable refuses the lowest numbers, which would be rounded down to one that their type cannot hold.
func truncatable(t *column.Type, width int64) func(column.Value) bool {
	switch t.Kind {
	case column.Int:
		return func(v column.Value) bool { return v.Int >= math.MinInt32/width*width }
	case column.Long:
		return func(v column.Value) bool { return v.Int >= math.MinInt64/width*width }
	case column.Decimal:
		lowest := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Precision)), nil)
		lowest.Sub(big.NewInt(1), lowest)
		lowest.Sub(lowest, new(big.Int).Rem(lowest, big.NewInt(width)))
		return func(v column.Value) bool {
			return len(v.Bytes) == 0 || int8(v.Bytes[0]) >= 0 || column.Unscaled(v.Bytes).Cmp(lowest) >= 0
		}
	}
	return nil
}

// RepeatedKey returns the first of the maps from start to end that has a primitive key twice, or -1.
func RepeatedKey(t *column.Type, maps *column.Vector, start, end int) int {
	kind, keys := t.Children[0].Kind, maps.Children[0]
	if kind.IsNested() {
		return -1
	}
	const maxRemembered = 1 << 12 // most maps share their keys, which are then copied once
	lastSeenIn := map[string]*int{}
	var key []byte
	for i := start; i < end; i++ {
		if len(lastSeenIn) > maxRemembered {
			clear(lastSeenIn)
		}
		first, last := maps.Items(i)
		for item := first; item < last && last-first > 1; item++ {
			key = column.ValueAt(kind, keys, item).AppendKey(key[:0], kind)
			switch seen := lastSeenIn[string(key)]; {
			case seen == nil:
				lastSeenIn[string(key)] = new(i)
			case *seen == i:
				return i
			default:
				*seen = i
			}
		}
	}
	return -1
}
