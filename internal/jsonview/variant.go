package jsonview

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet/variant"
)

// variant appends a variant as the JSON that it stands for. arrow-go checks it
// first, and refuses values that overlap or nest over 1,024 deep.
func (o *output) variant(metadata, value []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("invalid variant: %v", cause)
		}
	}()
	v, err := variant.New(metadata, value)
	if err != nil {
		return err
	}
	return o.variantValue(v)
}

var errVariantTooLarge = errors.New("a variant is too large to show as JSON")

func (o *output) variantValue(v variant.Value) error {
	if o.isOverfull() { // a long key can be used any number of times
		return errVariantTooLarge
	}
	switch v.BasicType() {
	case variant.BasicObject:
		o.literal("{")
		for key, member := range v.Value().(variant.ObjectValue).Values() {
			o.buf = append(appendString(o.buf, []byte(key)), ':')
			if err := o.variantValue(member); err != nil {
				return err
			}
			o.literal(",")
		}
		o.end('}')
	case variant.BasicArray:
		o.literal("[")
		for item := range v.Value().(variant.ArrayValue).Values() {
			if err := o.variantValue(item); err != nil {
				return err
			}
			o.literal(",")
		}
		o.end(']')
	case variant.BasicShortString:
		o.buf = appendString(o.buf, v.Bytes()[1:])
	default:
		o.variantPrimitive(v)
	}
	return nil
}

var variantNumbers = map[variant.Type]numberFormat{
	variant.Int8: appendInteger, variant.Int16: appendInteger, variant.Int32: appendInteger, variant.Int64: appendInteger,
	variant.Date: appendDate, variant.Time: micros.appendTime,
	variant.TimestampMicros: micros.timestamp(true), variant.TimestampMicrosNTZ: micros.timestamp(false),
	variant.TimestampNanos: nanos.timestamp(true), variant.TimestampNanosNTZ: nanos.timestamp(false),
}

// variantPrimitive spells a value as a column of its type would be spelt.
func (o *output) variantPrimitive(v variant.Value) {
	const lengthSize = 4
	switch kind, data := v.Type(), v.Bytes()[1:]; kind {
	case variant.Null:
		o.literal("null")
	case variant.Bool:
		o.buf = strconv.AppendBool(o.buf, v.Value().(bool))
	case variant.Float, variant.Double:
		o.buf = appendFloat(o.buf, data)
	case variant.Decimal4, variant.Decimal8, variant.Decimal16:
		unscaled := slices.Clone(data[1:])
		slices.Reverse(unscaled)
		o.buf = appendDecimal(o.buf, unscaled, int(data[0]))
	case variant.String:
		o.buf = appendString(o.buf, data[lengthSize:])
	case variant.Binary:
		o.buf = appendHex(o.buf, data[lengthSize:])
	case variant.UUID:
		o.buf = appendUUID(o.buf, data)
	default:
		o.buf = variantNumbers[kind](o.buf, littleEndian(data))
	}
}

// littleEndian reads a signed number of one to eight bytes.
func littleEndian(data []byte) int64 {
	n := int64(int8(data[len(data)-1]))
	for i := len(data) - 2; i >= 0; i-- {
		n = n<<8 | int64(data[i])
	}
	return n
}
