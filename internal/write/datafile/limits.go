package datafile

import (
	"errors"
	"fmt"
	"math"
	"math/big"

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
	for i, s := range l.sources {
		if s.Type.ID != t.ID {
			continue
		}
		if fits := partitionRange(s.transform, t); fits != nil {
			field := l.Spec.Fields[i]
			refusal := fmt.Errorf("the partition field %.200q has no %s for so extreme a value, so correct it, or make it null", field.Name, field.Declared)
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
func partitionRange(transform column.Transform, t *column.Type) func(column.Value) bool {
	switch transform.Kind {
	case column.Year, column.Month, column.Day:
		return func(v column.Value) bool { return !IsInfinite(t.Kind, v.Int) }
	case column.Hour:
		hour := 3600 * int64(t.Unit)
		return func(v column.Value) bool {
			return !IsInfinite(t.Kind, v.Int) && v.Int/hour > math.MinInt32 && v.Int/hour <= math.MaxInt32
		}
	case column.Truncate:
		return truncatable(t, int64(max(transform.Size, 1)))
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
