package column

import (
	"cmp"
	"slices"
	"strconv"

	"icefs/internal/base/fault"
	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
)

// An Appender appends value i of a vector. After an error, what it appended must be discarded.
type Appender func(dst []byte, v *Vector, i int) ([]byte, error)

var errLongLine = fault.New(fault.Unsupported, "a record takes over %d bytes as JSON, which is the limit", spell.MaxLine)

// Union is the Declared of a Struct that stands for one value of several types: all its fields but one are null.
const Union = "union"

// A Style returns an Appender of its own for the values of a type that are not null, or nil for the usual one.
type Style func(t *Type) Appender

// JSON returns the Appender for a type. It is safe for concurrent use.
func JSON(t *Type) Appender { return Style(nil).JSON(t) }

// Members is JSON for a struct that is not null, without its braces and with a comma after each member.
func Members(t *Type) Appender { return Style(nil).Members(t) }

// JSON asks the style about a type and each of its parts.
func (s Style) JSON(t *Type) Appender {
	present := s.present(t)
	return func(dst []byte, v *Vector, i int) ([]byte, error) {
		if v.IsNull(i) {
			return append(dst, "null"...), nil
		}
		return present(dst, v, i)
	}
}

// Members asks the style about each part of a struct.
func (s Style) Members(t *Type) Appender { return s.members(t, false) }

// A member is what comes before a field's value, and the way to append that.
type member struct {
	key string
	// padded has the start of the key. Copying a fixed size needs no call.
	padded  [2][16]byte
	present Appender
}

func (s Style) members(t *Type, hasBraces bool) Appender {
	members := make([]member, len(t.Children))
	for i, child := range t.Children {
		m := &members[i]
		m.key, m.present = spell.Key(child.Name), s.present(child)
		copy(m.padded[1][:], m.key[copy(m.padded[0][:], m.key):])
	}
	return func(dst []byte, v *Vector, row int) (_ []byte, err error) {
		if hasBraces {
			dst = append(dst, '{')
		}
		limit := len(dst) + spell.MaxLine
		for i, child := range v.Children[:len(members)] {
			m := &members[i]
			if room := dst[len(dst):cap(dst)]; len(room) >= 32 && len(m.key) <= 32 {
				*(*[16]byte)(room) = m.padded[0]
				*(*[16]byte)(room[16:]) = m.padded[1]
				dst = dst[:len(dst)+len(m.key)]
			} else {
				dst = append(dst, m.key...)
			}
			if child.IsNull(row) {
				dst = append(dst, "null,"...)
				continue
			}
			dst, err = m.present(dst, child, row)
			if err != nil || len(dst) > limit {
				return dst, cmp.Or(err, errLongLine)
			}
			dst = append(dst, ',')
		}
		if hasBraces {
			dst = spell.End(dst, '}')
		}
		return dst, nil
	}
}

// present returns the Appender for values that are not null.
func (s Style) present(t *Type) Appender {
	if s != nil {
		if own := s(t); own != nil {
			return own
		}
	}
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
		return func(dst []byte, v *Vector, i int) ([]byte, error) { return AppendVariant(dst, v.Bytes[i]) }
	case Struct:
		if t.Declared == Union {
			return s.union(t)
		}
		return s.members(t, true)
	case List:
		return s.list(t)
	case Map:
		return Items("{}", pairJSON(s.JSON(t.Children[0]), s.JSON(t.Children[1])))
	}
	return func(dst []byte, _ *Vector, _ int) ([]byte, error) { return append(dst, "null"...), nil }
}

// list is Items without two calls for each item.
func (s Style) list(t *Type) Appender {
	present := s.present(t.Children[0])
	return func(dst []byte, v *Vector, row int) (_ []byte, err error) {
		limit, items := len(dst)+spell.MaxLine, v.Children[0]
		dst = append(dst, '[')
		for i, end := v.Items(row); i < end; i++ {
			if items.IsNull(i) {
				dst = append(dst, "null"...)
			} else {
				dst, err = present(dst, items, i)
			}
			if err != nil || len(dst) > limit {
				return dst, cmp.Or(err, errLongLine)
			}
			dst = append(dst, ',')
		}
		return spell.End(dst, ']'), nil
	}
}

func (s Style) union(t *Type) Appender {
	branches := make([]Appender, len(t.Children))
	for i, branch := range t.Children {
		branches[i] = s.present(branch)
	}
	return func(dst []byte, v *Vector, row int) ([]byte, error) {
		chosen := slices.IndexFunc(v.Children, func(branch *Vector) bool { return !branch.IsNull(row) })
		return branches[chosen](dst, v.Children[chosen], row)
	}
}

func numberJSON(format spell.Number) Appender {
	return func(dst []byte, v *Vector, i int) ([]byte, error) { return format(dst, v.Ints[i]), nil }
}

// AppendVariant takes a variant's metadata and value, joined.
func AppendVariant(dst, joined []byte) ([]byte, error) {
	keys, value, err := variant.ParseDictionary(joined)
	if err == nil {
		dst, err = spell.Variant(dst, keys, value)
	}
	return dst, fault.Mark(fault.Corrupt, err)
}

// Items joins a list's or a map's items, between brackets such as "[]".
// It calls item with the list's or the map's own vector, and a position in its children.
func Items(brackets string, item Appender) Appender {
	return func(dst []byte, v *Vector, row int) (_ []byte, err error) {
		limit := len(dst) + spell.MaxLine
		dst = append(dst, brackets[0])
		for i, end := v.Items(row); i < end; i++ {
			dst, err = item(dst, v, i)
			if err != nil || len(dst) > limit {
				return dst, cmp.Or(err, errLongLine)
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
