package convert

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"

	"icefs/internal/format/column"
)

// A float counts as the shortest decimal that gives it back, which is how its owner sees it: 19.99 fits a decimal(9, 2).

func numberRule(from, to *column.Type) rule {
	switch {
	case to.Kind.InFloats():
		return floatRule(from, to)
	case from.Kind == column.Int && to.Kind != column.Decimal, from.Kind == column.Long && to.Kind == column.Long:
		return nil
	case from.Kind == column.Decimal && to.Kind == column.Decimal && from.Scale == to.Scale:
		return digitsRule(to.Precision)
	}
	return func(v column.Value) (column.Value, error) {
		if digits, isSmall := smallDigits(from, v, to.Scale); isSmall {
			return fromDigits(digits, to)
		}
		number, isFinite := exact(from, v)
		if !isFinite || !number.Mul(number, new(big.Rat).SetInt(power(to.Scale))).IsInt() {
			return v, errChanges
		} else if number.Num().IsInt64() {
			return fromDigits(number.Num().Int64(), to)
		}
		return unless(to.Kind != column.Decimal || number.Num().CmpAbs(power(to.Precision)) >= 0, column.DecimalValue(number.Num()))
	}
}

// digitsRule refuses a decimal that has too many digits.
func digitsRule(precision int) rule {
	above := column.DecimalValue(power(precision)).Bytes
	below := column.DecimalValue(new(big.Int).Neg(power(precision))).Bytes
	return func(v column.Value) (column.Value, error) {
		v.Bytes = column.Shortest(v.Bytes)
		return unless(column.CompareDecimals(v.Bytes, above) >= 0 || column.CompareDecimals(v.Bytes, below) <= 0, v)
	}
}

func floatRule(from, to *column.Type) rule {
	if from.Kind == column.Float || from.Kind == to.Kind {
		return nil
	}
	nearest := func(f float64) column.Value {
		if to.Kind == column.Float {
			f = float64(float32(f))
		}
		return column.Value{Present: true, Float: f}
	}
	return func(v column.Value) (column.Value, error) {
		switch from.Kind {
		case column.Double:
			result := nearest(v.Float)
			return unless(result.Float != v.Float && !v.IsNaN(), result)
		case column.Decimal:
			number, _ := exact(from, v)
			f, _ := number.Float64()
			back, isFinite := exact(to, nearest(f))
			return unless(!isFinite || back.Cmp(number) != 0, nearest(f))
		}
		result := nearest(float64(v.Int))
		return unless(result.Float >= 1<<63 || int64(result.Float) != v.Int, result)
	}
}

func power(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

func exact(t *column.Type, v column.Value) (number *big.Rat, isFinite bool) {
	switch t.Kind {
	case column.Decimal:
		return new(big.Rat).SetFrac(column.Unscaled(v.Bytes), power(t.Scale)), true
	case column.Float:
		return new(big.Rat).SetString(strconv.FormatFloat(v.Float, 'e', -1, 32))
	case column.Double:
		return new(big.Rat).SetString(strconv.FormatFloat(v.Float, 'e', -1, 64))
	}
	return big.NewRat(v.Int, 1), true
}

// maxSmall is the most digits that an int64 always holds.
const maxSmall = 18

// smallDigits returns a number times ten to the scale, in the usual cases that need no big numbers.
func smallDigits(t *column.Type, v column.Value, scale int) (digits int64, ok bool) {
	digits, shift := v.Int, scale-t.Scale
	if max(shift, -shift) > maxSmall {
		return 0, false
	}
	factor := math.Pow10(max(shift, -shift))
	switch {
	case t.Kind.InFloats() && v.Float == math.Trunc(v.Float) && math.Abs(v.Float) < 1<<63:
		digits = int64(v.Float)
	case t.Kind.InFloats(): // a double keeps any 15 digits
		rounded := math.Round(v.Float * factor)
		return int64(rounded), t.Kind == column.Double && math.Abs(rounded) < 1e15 && rounded/factor == v.Float
	case t.Kind == column.Decimal:
		stored := column.Shortest(v.Bytes)
		if len(stored) > 8 {
			return 0, false
		}
		digits = int64(int8(stored[0]))
		for _, b := range stored[1:] {
			digits = digits<<8 | int64(b)
		}
	}
	if shift < 0 {
		return digits / int64(factor), digits%int64(factor) == 0
	}
	return column.Multiply(digits, int64(factor))
}

func fromDigits(digits int64, to *column.Type) (column.Value, error) {
	if to.Kind != column.Decimal {
		return unless(to.Kind == column.Int && digits != int64(int32(digits)), column.IntValue(digits))
	}
	limit := int64(math.Pow10(min(to.Precision, maxSmall)))
	isTooLong := to.Precision <= maxSmall && (digits >= limit || digits <= -limit)
	return unless(isTooLong, column.BytesValue(binary.BigEndian.AppendUint64(make([]byte, 0, 8), uint64(digits))))
}
