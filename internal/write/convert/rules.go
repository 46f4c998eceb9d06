package convert

import (
	"errors"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/write/datafile"
)

// A rule converts a value that is not null. Its error is the remedy.
type rule func(column.Value) (column.Value, error)

var (
	errOtherKind = errors.New("cast it")
	errChanges   = errors.New("that would change the value, so round or correct it first")
	errNotUTF8   = errors.New("it is not UTF-8, so convert it first")
)

func refuse(err error) rule {
	return func(column.Value) (column.Value, error) { return column.Value{}, err }
}

// then applies next to what r gives. Either may be nil.
func (r rule) then(next rule) rule {
	if r == nil {
		return next
	} else if next == nil {
		return r
	}
	return func(v column.Value) (column.Value, error) {
		v, err := r(v)
		if err != nil {
			return v, err
		}
		return next(v)
	}
}

func within(limit datafile.Limit) rule {
	if limit == nil {
		return nil
	}
	return func(v column.Value) (column.Value, error) { return v, limit(v) }
}

// unless returns v, or fails if it is not what it was.
func unless(changed bool, v column.Value) (column.Value, error) {
	if changed {
		return v, errChanges
	}
	return v, nil
}

func isNumber(t *column.Type) bool {
	return t.Kind == column.Int || t.Kind == column.Long || t.Kind == column.Decimal || t.Kind.InFloats()
}

func isMoment(t *column.Type) bool {
	return t.Kind == column.Date || t.Kind == column.Timestamp || t.Declared == parquetrows.INT96
}

func isBytes(t *column.Type) bool {
	return (t.Kind == column.String || t.Kind == column.Binary || t.Kind == column.UUID) && !isMoment(t)
}

// ruleFor returns nil if every value can stay as it is. A column of nulls passes any rule.
func ruleFor(from, to *column.Type, zone *time.Location) rule {
	fromShape, isFromShape := from.Shape()
	toShape, isToShape := to.Shape()
	switch {
	case isNumber(from) && isNumber(to):
		return numberRule(from, to)
	case isMoment(from) && isMoment(to):
		return momentRule(from, to, zone)
	case from.Kind == column.Time && to.Kind == column.Time:
		return clockRule(from, to)
	case isFromShape != isToShape || fromShape != toShape:
	case isBytes(from) && isBytes(to):
		return bytesRule(from, to)
	case from.Kind == to.Kind && (to.Kind == column.Boolean || to.Kind == column.Variant):
		return nil
	}
	return refuse(errOtherKind)
}

const uuidSize = 16

func bytesRule(from, to *column.Type) rule {
	switch {
	case from.Kind == column.UUID && to.Kind == column.String:
		return func(v column.Value) (column.Value, error) {
			return column.BytesValue([]byte(uuid.UUID(v.Bytes).String())), nil
		}
	case from.Kind == column.String && to.Kind == column.UUID:
		return func(v column.Value) (column.Value, error) {
			id, err := uuid.ParseBytes(v.Bytes)
			return unless(err != nil, column.BytesValue(id[:]))
		}
	case to.Kind == column.String:
		return func(v column.Value) (column.Value, error) {
			if !utf8.Valid(v.Bytes) {
				return v, errNotUTF8
			}
			return v, nil
		}
	case to.Kind == column.UUID:
		return func(v column.Value) (column.Value, error) { return unless(len(v.Bytes) != uuidSize, v) }
	case to.Size > 0:
		return func(v column.Value) (column.Value, error) { return unless(len(v.Bytes) != to.Size, v) }
	}
	return nil
}
