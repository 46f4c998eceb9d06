package column

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"icefs/internal/format/spell"
)

// ParseValue reads a primitive as rows spell it, without quotes. A time without a zone, for a column that has one, is in local.
func ParseValue(t *Type, text string, local *time.Location) (v Value, err error) {
	if t.Kind == String {
		return BytesValue([]byte(text)), nil
	}
	var example string
	switch text = strings.TrimSpace(text); t.Kind {
	case Boolean:
		example, v = "true or false", IntValue(0)
		var truth bool
		if truth, err = strconv.ParseBool(text); truth {
			v.Int = 1
		}
	case Int, Long:
		example, v.Present = "a whole number", true
		v.Int, err = strconv.ParseInt(text, 10, 64)
	case Float, Double:
		example, v.Present = "a number, NaN or Infinity", true
		v.Float, err = strconv.ParseFloat(text, map[Kind]int{Float: 32, Double: 64}[t.Kind])
	case Decimal:
		example = fmt.Sprintf("a number with at most %d decimal places", t.Scale)
		v, err = parseDecimal(text, t.Scale)
	case Date:
		example, v.Present = "a date such as 2026-03-01", true
		v.Int, err = spell.ParseDate(text)
	case Time:
		example = "a time such as 14:00:00.000000"
		v, err = parseTicks("1970-01-01T"+text+"Z", t.Unit, time.UTC)
	case Timestamp:
		example = "a time such as 2026-03-01T14:00:00.000000, with no more digits than the column has"
		if !t.Zoned {
			local = time.UTC
		}
		v, err = parseTicks(text, t.Unit, local)
	case UUID:
		example = "a UUID"
		var id uuid.UUID
		id, err = uuid.Parse(text)
		v = BytesValue(id[:])
	case Binary:
		example, v.Present = "bytes in hex", true
		v.Bytes, err = hex.DecodeString(text)
	default:
		return Value{}, errors.New("it holds other values: name one of its parts with a dot, or use ~ to search them all")
	}
	if err != nil {
		return Value{}, fmt.Errorf("%.80q is not %s", text, example)
	}
	return v, nil
}

var errInexact = errors.New("the column cannot hold it")

func parseDecimal(text string, scale int) (Value, error) {
	const size = 32 // far beyond Iceberg's 38 digits
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return Value{}, errInexact
	}
	number.Mul(number, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)))
	unscaled := number.Num()
	if !number.IsInt() || unscaled.BitLen() >= 8*size {
		return Value{}, errInexact
	}
	return DecimalValue(unscaled), nil
}

func parseTicks(text string, unit spell.Unit, local *time.Location) (Value, error) {
	at, err := spell.ParseTime(text, local)
	if err != nil {
		return Value{}, err
	}
	tick := int64(spell.Nanos / unit)
	ticks := big.NewInt(at.Unix())
	ticks.Mul(ticks, big.NewInt(int64(unit))).Add(ticks, big.NewInt(int64(at.Nanosecond())/tick))
	if !ticks.IsInt64() || int64(at.Nanosecond())%tick != 0 {
		return Value{}, errInexact
	}
	return IntValue(ticks.Int64()), nil
}

// ParseDefault reads Iceberg's JSON form of a value, which is "" if there is none.
// A field that a struct's value leaves out gets its own default, which defaultOf picks.
func ParseDefault(t *Type, encoded string, defaultOf func(*Type) string) (v Value, err error) {
	if encoded == "" || encoded == "null" {
		return Value{}, nil
	}
	add := func(t *Type, encoded string) {
		item, itemErr := ParseDefault(t, encoded, defaultOf)
		v.Items, err = append(v.Items, item), cmp.Or(err, itemErr)
	}
	v.Present = true
	switch t.Kind {
	case Struct:
		var members map[int]json.RawMessage
		err = json.Unmarshal([]byte(encoded), &members)
		for _, child := range t.Children {
			add(child, cmp.Or(string(members[child.ID]), defaultOf(child)))
		}
	case List:
		var items []json.RawMessage
		err = json.Unmarshal([]byte(encoded), &items)
		for _, item := range items {
			add(t.Children[0], string(item))
		}
	case Map:
		var pairs struct{ Keys, Values []json.RawMessage }
		err = json.Unmarshal([]byte(encoded), &pairs)
		for i := range min(len(pairs.Keys), len(pairs.Values)) {
			add(t.Children[0], string(pairs.Keys[i]))
			add(t.Children[1], string(pairs.Values[i]))
		}
	default:
		var text string
		if json.Unmarshal([]byte(encoded), &text) != nil {
			text = encoded
		}
		return ParseValue(t, text, time.UTC)
	}
	return v, err
}
