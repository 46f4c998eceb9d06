package column

import (
	"math/big"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"icefs/internal/format/spell"
)

// A TransformKind is a transform without its parameter.
type TransformKind uint8

// The transforms of Iceberg's specification.
const (
	UnknownTransform TransformKind = iota
	Void
	Identity
	Bucket
	Truncate
	Year
	Month
	Day
	Hour
)

// A Transform makes a partition's value from a column's.
type Transform struct {
	Kind TransformKind
	// Size is the number of buckets, or the width to truncate to.
	Size int
}

// ParseTransform reads a transform as a partition spec or a sort order names it.
func ParseTransform(text string) Transform {
	parsed, _ := iceberg.ParseTransform(text) // nil is unknown too
	switch parsed := parsed.(type) {
	case iceberg.BucketTransform:
		return Transform{Bucket, parsed.NumBuckets}
	case iceberg.TruncateTransform:
		return Transform{Truncate, parsed.Width}
	}
	for kind := Void; kind <= Hour; kind++ {
		if t := (Transform{Kind: kind}); t.library() == parsed {
			return t
		}
	}
	return Transform{}
}

func (t Transform) library() iceberg.Transform {
	switch t.Kind {
	case Identity:
		return iceberg.IdentityTransform{}
	case Bucket:
		return iceberg.BucketTransform{NumBuckets: t.Size}
	case Truncate:
		return iceberg.TruncateTransform{Width: t.Size}
	case Year:
		return iceberg.YearTransform{}
	case Month:
		return iceberg.MonthTransform{}
	case Day:
		return iceberg.DayTransform{}
	case Hour:
		return iceberg.HourTransform{}
	}
	return iceberg.VoidTransform{}
}

// IsTime reports whether t counts years, months, days or hours.
func (t Transform) IsTime() bool { return t.Kind >= Year }

// PreservesOrder reports whether a higher value never has a lower result.
func (t Transform) PreservesOrder() bool {
	return t.Kind == Identity || t.Kind == Truncate || t.IsTime()
}

// Accepts reports whether the specification defines t for a column.
func (t Transform) Accepts(source *Type) bool {
	_, isShape := source.Shape()
	kind := source.Kind
	isOrdered := kind != Null && kind != Variant && !kind.IsNested() && !isShape
	switch t.Kind {
	case Void:
		return true
	case Identity:
		return isOrdered || kind == Null
	case Bucket:
		return isOrdered && kind != Boolean && !kind.InFloats()
	case Truncate:
		return isOrdered && (kind == Int || kind == Long || kind == Decimal || kind == String || kind == Binary && source.Size == 0)
	}
	return t.IsTime() && (kind == Timestamp || kind == Date && t.Kind != Hour)
}

// Result returns the type of t's values.
func (t Transform) Result(source *Type) *Type {
	switch {
	case t.Kind == Day:
		return &Type{Kind: Date}
	case t.Kind == Bucket || t.IsTime():
		return &Type{Kind: Int}
	}
	return source
}

// Apply returns null for null, and for what t is not defined for. The result may share v's memory.
func (t Transform) Apply(source *Type, v Value) Value {
	if !v.Present || t.Kind == Identity {
		return v
	}
	literal := literalOf(source, v)
	result := t.library().Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: literal != nil})
	if !result.Valid {
		return Value{}
	}
	switch number := result.Val.(type) {
	case iceberg.Int32Literal:
		return IntValue(int64(number))
	case iceberg.DateLiteral:
		return IntValue(int64(number))
	case iceberg.Int64Literal:
		return IntValue(int64(number))
	}
	data, _ := result.Val.MarshalBinary() // no primitive fails
	return BytesValue(data)
}

// Text returns one of t's values as a partition's folder has it, such as 2026-03 for a month.
func (t Transform) Text(result *Type, v Value) string {
	if t.IsTime() && v.Present {
		return t.library().ToHumanStrType(iceberg.PrimitiveTypes.Int32, int32(v.Int))
	}
	literal := literalOf(result, v)
	if !v.Present || literal == nil {
		return "null"
	}
	text := t.library().ToHumanStrType(nil, literal.Any()) // the type would only tell the zone
	if result.Zoned {
		return text + "+00:00"
	}
	return text
}

// decimalLimit is the least number with more digits than Iceberg allows.
var decimalLimit = new(big.Int).Exp(big.NewInt(10), big.NewInt(38), nil)

// literalOf returns nil if iceberg-go cannot hold the value.
func literalOf(t *Type, v Value) iceberg.Literal {
	switch t.Kind {
	case Boolean:
		return iceberg.BoolLiteral(v.Int != 0)
	case Int, Long:
		return iceberg.Int64Literal(v.Int)
	case Date:
		return iceberg.DateLiteral(v.Int)
	case Time:
		return iceberg.TimeLiteral(v.Int)
	case Timestamp:
		if t.Unit == spell.Nanos {
			return iceberg.TimestampNsLiteral(v.Int)
		}
		return iceberg.TimestampLiteral(v.Int)
	case Float:
		return iceberg.Float32Literal(v.Float)
	case Double:
		return iceberg.Float64Literal(v.Float)
	case Decimal:
		if unscaled := Unscaled(v.Bytes); unscaled.CmpAbs(decimalLimit) < 0 {
			return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(unscaled), Scale: t.Scale}
		}
	case String:
		return iceberg.StringLiteral(v.Bytes)
	case UUID:
		if len(v.Bytes) == 16 {
			return iceberg.UUIDLiteral(v.Bytes)
		}
	case Binary:
		return iceberg.BinaryLiteral(v.Bytes)
	}
	return nil
}
