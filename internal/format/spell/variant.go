package spell

import (
	"errors"
	"fmt"
	"slices"

	"icefs/internal/format/variant"
)

const maxVariantDepth = 1024

type variantWriter struct {
	buf   []byte
	limit int // of buf's length
	keys  variant.Dictionary
	// unspent counts the bytes that no value has accounted for. Values that
	// overlap run out of them, where they could otherwise double at each level.
	unspent int
}

// Variant appends a variant's value as the JSON that it stands for.
func Variant(dst []byte, keys variant.Dictionary, value []byte) ([]byte, error) {
	if len(value) == 0 {
		return dst, errors.New("a variant has no value")
	}
	w := variantWriter{dst, len(dst) + MaxLine, keys, len(value)}
	err := w.value(value, 0)
	return w.buf, err
}

func (w *variantWriter) literal(text string) { w.buf = append(w.buf, text...) }

func (w *variantWriter) value(value []byte, depth int) error {
	switch w.unspent--; {
	case w.unspent < 0:
		return errors.New("a variant's values overlap")
	case depth > maxVariantDepth:
		return fmt.Errorf("a variant is nested over %d deep, which is the limit", maxVariantDepth)
	case len(w.buf) > w.limit: // a long key can be used any number of times
		return errors.New("a variant is too large to show as JSON")
	}
	if kind := variant.KindOf(value[0]); kind == variant.Object || kind == variant.Array {
		return w.container(value, depth)
	}
	content, err := variant.Content(value)
	if err == nil {
		w.unspent -= len(content)
		w.primitive(value[0], content)
	}
	return err
}

func (w *variantWriter) container(value []byte, depth int) error {
	c, err := variant.ParseContainer(value)
	if err != nil {
		return err
	}
	isObject, brackets := variant.KindOf(value[0]) == variant.Object, "[]"
	if isObject {
		brackets = "{}"
	}
	w.literal(brackets[:1])
	for i := range c.Len {
		if isObject {
			key, err := w.keys.Key(c.ID(i))
			if err != nil {
				return err
			}
			w.buf = append(String(w.buf, key), ':')
		}
		if err := w.value(c.Data[c.Offset(i):], depth+1); err != nil {
			return err
		}
		w.literal(",")
	}
	w.buf = End(w.buf, brackets[1])
	return nil
}

var variantNumbers = map[byte]Number{
	variant.Int8: Integer, variant.Int16: Integer, variant.Int32: Integer, variant.Int64: Integer,
	variant.Date: Date, variant.Time: Micros.Time,
	variant.Timestamp: Micros.Timestamp(true), variant.LocalTimestamp: Micros.Timestamp(false),
	variant.TimestampNanos: Nanos.Timestamp(true), variant.LocalTimestampNanos: Nanos.Timestamp(false),
}

// primitive spells a value as a column of its type would be spelt.
func (w *variantWriter) primitive(first byte, content []byte) {
	if variant.KindOf(first) == variant.ShortString {
		first = variant.String
	}
	switch first {
	case variant.Null:
		w.literal("null")
	case variant.True:
		w.literal("true")
	case variant.False:
		w.literal("false")
	case variant.Float, variant.Double:
		w.buf = StoredFloat(w.buf, content)
	case variant.Decimal4, variant.Decimal8, variant.Decimal16:
		unscaled := slices.Clone(content[1:])
		slices.Reverse(unscaled)
		w.buf = Decimal(w.buf, unscaled, int(content[0]))
	case variant.String:
		w.buf = String(w.buf, content)
	case variant.Binary:
		w.buf = Hex(w.buf, content)
	case variant.UUID:
		w.buf = UUID(w.buf, content)
	default:
		w.buf = variantNumbers[first](w.buf, LittleEndian(content))
	}
}

// LittleEndian reads a signed number of one to eight bytes.
func LittleEndian(data []byte) int64 {
	n := int64(int8(data[len(data)-1]))
	for i := len(data) - 2; i >= 0; i-- {
		n = n<<8 | int64(data[i])
	}
	return n
}
