package column

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"icefs/internal/format/spell"
)

// ParseValue reads a primitive as rows spell it, without quotes. A time without a zone, for a column that has one, is in local.
func ParseValue(t *Type, text string, local *time.Location) (Value, error) {
	v, isExact, err := ParseFloor(t, text, local)
	if err == nil && !isExact {
		return Value{}, fmt.Errorf("%.80q is out of the column's range, or has more digits than it holds", text)
	}
	return v, err
}

// ParseFloor is ParseValue for a number or a time that the type need not hold. It returns the greatest
// value that is not above it, or null if there is none. A float's nearest value counts as exact.
func ParseFloor(t *Type, text string, local *time.Location) (v Value, isExact bool, err error) {
	if t.Kind == String {
		return BytesValue([]byte(text)), true, nil
	}
	var example string
	isExact = true
	switch text = strings.TrimSpace(text); t.Kind {
	case Boolean:
		example, v = "true or false", IntValue(0)
		var truth bool
		truth, err = strconv.ParseBool(strings.ToLower(text))
		if truth {
			v.Int = 1
		}
	case Int, Long:
		example = "a whole number"
		v, isExact, err = parseInteger(text)
	case Float, Double:
		example = "a number, NaN or Infinity"
		v, isExact, err = parseFloat(text, t.Kind)
	case Decimal:
		example = "a number"
		v, isExact, err = parseDecimal(text, t.Scale)
	case Date:
		example, v.Present = "a date such as 2026-03-01", true
		v.Int, err = spell.ParseDate(text)
	case Time:
		example = "a time such as 14:00:00.000000"
		v, isExact, err = parseTicks("1970-01-01T"+text+"Z", t.Unit, time.UTC)
	case Timestamp:
		example = "a time such as 2026-03-01T14:00:00.000000"
		if !t.Zoned {
			local = time.UTC
		}
		v, isExact, err = parseTicks(text, t.Unit, local)
	case UUID:
		example = "a UUID"
		var id uuid.UUID
		id, err = uuid.Parse(text)
		v = BytesValue(id[:])
	case Binary:
		example, v.Present = "bytes in hex", true
		v.Bytes, err = hex.DecodeString(text)
	default:
		return Value{}, false, errors.New("it holds other values: name one of its parts with a dot, or use ~ to search them all")
	}
	if err != nil {
		return Value{}, false, fmt.Errorf("%.80q is not %s", text, example)
	}
	return v, isExact, nil
}

// decimalText bounds the exponent, and with it the memory that a number takes.
var decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?$`)

// PowerOfTen takes an exponent that is not negative.
func PowerOfTen(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

// parseScaled returns a number times a power of ten, rounded down.
func parseScaled(text string, scale int) (floor *big.Int, isExact bool, err error) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return new(big.Int).Mul(big.NewInt(whole), PowerOfTen(scale)), true, nil
	}
	if !decimalText.MatchString(text) {
		return nil, false, strconv.ErrSyntax
	}
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return nil, false, strconv.ErrRange
	}
	floor, rest := new(big.Int).DivMod(new(big.Int).Mul(number.Num(), PowerOfTen(scale)), number.Denom(), new(big.Int))
	return floor, rest.Sign() == 0, nil
}

// intFloor returns the greatest int64 that is not above n.
func intFloor(n *big.Int, isExact bool) (Value, bool, error) {
	switch {
	case n.IsInt64():
		return IntValue(n.Int64()), isExact, nil
	case n.Sign() > 0:
		return IntValue(math.MaxInt64), false, nil
	}
	return Value{}, false, nil
}

func parseInteger(text string) (Value, bool, error) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return IntValue(whole), true, nil
	}
	floor, isExact, err := parseScaled(text, 0)
	if err != nil {
		return Value{}, false, err
	}
	return intFloor(floor, isExact)
}

func parseFloat(text string, kind Kind) (Value, bool, error) {
	size := 64
	if kind == Float {
		size = 32
	}
	number, err := strconv.ParseFloat(text, size)
	if errors.Is(err, strconv.ErrRange) {
		return floatValue(min(number, math.MaxFloat64)), false, nil
	}
	return floatValue(number), true, err
}

// smallScaled returns a whole number times a power of ten, if that fits an int64.
func smallScaled(text string, scale int) (n int64, fits bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	fits = err == nil
	for ; fits && scale > 0; scale-- {
		n, fits = Multiply(n, 10)
	}
	return n, fits
}

func parseDecimal(text string, scale int) (Value, bool, error) {
	const maxBits = 255                                // far beyond Iceberg's 38 digits
	if small, fits := smallScaled(text, scale); fits { // a long list of values would spend most of its time in math/big
		return BytesValue(Shortest(binary.BigEndian.AppendUint64(nil, uint64(small)))), true, nil
	}
	unscaled, isExact, err := parseScaled(text, scale)
	switch {
	case err != nil:
		return Value{}, false, err
	case unscaled.BitLen() <= maxBits:
		return DecimalValue(unscaled), isExact, nil
	case unscaled.Sign() > 0:
		return DecimalValue(new(big.Int).Lsh(big.NewInt(1), maxBits)), false, nil
	}
	return Value{}, false, nil
}

func parseTicks(text string, unit spell.Unit, local *time.Location) (Value, bool, error) {
	at, err := spell.ParseTime(text, local)
	if err != nil {
		return Value{}, false, err
	}
	tick := int64(spell.Nanos / unit)
	ticks := big.NewInt(at.Unix())
	ticks.Mul(ticks, big.NewInt(int64(unit))).Add(ticks, big.NewInt(int64(at.Nanosecond())/tick))
	return intFloor(ticks, int64(at.Nanosecond())%tick == 0)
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
