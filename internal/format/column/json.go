package column

import (
	"strconv"

	"icefs/internal/base/fault"
	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
)

// An Appender appends value i of a vector. After an error, what it appended must be discarded.
type Appender func(dst []byte, v *Vector, i int) ([]byte, error)

var errLongLine = fault.New(fault.Unsupported, "a record takes over %d bytes as JSON, which is the limit", spell.MaxLine)

// JSON returns the Appender for a type. It is safe for concurrent use.
func JSON(t *Type) Appender {
	present := presentJSON(t)
	return func(dst []byte, v *Vector, i int) ([]byte, error) {
		if v.IsNull(i) {
			return append(dst, "null"...), nil
		}
		return present(dst, v, i)
	}
}

// Members is JSON for a struct that is not null, without its braces and with a comma after each member.
func Members(t *Type) Appender {
	type member struct {
		key     string
		present Appender
	}
	members := make([]member, len(t.Children))
	for i, child := range t.Children {
		members[i] = member{spell.Key(child.Name), presentJSON(child)}
	}
	return func(dst []byte, v *Vector, row int) (_ []byte, err error) {
		limit := len(dst) + spell.MaxLine
		for i, m := range members {
			dst = append(dst, m.key...)
			if child := v.Children[i]; child.IsNull(row) {
				dst = append(dst, "null"...)
			} else if dst, err = m.present(dst, child, row); err != nil {
				return dst, err
			} else if len(dst) > limit {
				return dst, errLongLine
			}
			dst = append(dst, ',')
		}
		return dst, nil
	}
}

// presentJSON returns the Appender for values that are not null.
func presentJSON(t *Type) Appender {
	switch t.Kind {
	case Boolean:
		return func(dst []byte, v *Vector, i int) ([]byte, error) {
			return strconv.AppendBool(dst, v.Ints[i] != 0), nil
		}
	case Int, Long:
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return spell.Integer(dst, v.Ints[i]), nil }
	case Date:
		return numberJSON(spell.Date)
	case Time:
		return numberJSON(t.Unit.Time)
	case Timestamp:
		return numberJSON(t.Unit.Timestamp(t.Zoned))
	case Float:
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return spell.Float(dst, v.Floats[i], 32), nil }
	case Double:
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return spell.Float(dst, v.Floats[i], 64), nil }
	case Decimal:
		scale := t.Scale
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return spell.Decimal(dst, v.Bytes[i], scale), nil }
	case String:
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return spell.String(dst, v.Bytes[i]), nil }
	case UUID:
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return spell.UUID(dst, v.Bytes[i]), nil }
	case Binary:
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return spell.Hex(dst, v.Bytes[i]), nil }
	case Variant:
		return variantJSON
	case Struct:
		members := Members(t)
		return func(dst []byte, v *Vector, i int) ([]byte, error) {
			dst, err := members(append(dst, '{'), v, i)
			return spell.End(dst, '}'), err
		}
	case List:
		item := JSON(t.Children[0])
		return itemsJSON("[]", func(dst []byte, v *Vector, i int) ([]byte, error) { return item(dst, v.Children[0], i) })
	case Map:
		return itemsJSON("{}", pairJSON(JSON(t.Children[0]), JSON(t.Children[1])))
	}
	return func(dst []byte, _ *Vector, _ int) ([]byte, error) { return append(dst, "null"...), nil }
}

func numberJSON(format spell.Number) Appender {
	return func(dst []byte, v *Vector, i int) ([]byte, error) { return format(dst, v.Ints[i]), nil }
}

func variantJSON(dst []byte, v *Vector, i int) ([]byte, error) {
	keys, value, err := variant.ParseDictionary(v.Bytes[i])
	if err == nil {
		dst, err = spell.Variant(dst, keys, value)
	}
	return dst, fault.Mark(fault.Corrupt, err)
}

// itemsJSON calls item with the list's or the map's own vector, and a position in its children.
func itemsJSON(brackets string, item Appender) Appender {
	return func(dst []byte, v *Vector, row int) (_ []byte, err error) {
		limit := len(dst) + spell.MaxLine
		dst = append(dst, brackets[0])
		for i, end := v.Items(row); i < end; i++ {
			if dst, err = item(dst, v, i); err != nil {
				return dst, err
			} else if len(dst) > limit {
				return dst, errLongLine
			}
			dst = append(dst, ',')
		}
		return spell.End(dst, brackets[1]), nil
	}
}

func pairJSON(key, value Appender) Appender {
	return func(dst []byte, v *Vector, i int) ([]byte, error) {
		start := len(dst)
		dst, err := key(dst, v.Children[0], i)
		if err != nil {
			return dst, err
		}
		return value(append(spell.AsKey(dst, start), ':'), v.Children[1], i)
	}
}
