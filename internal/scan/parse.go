package scan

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

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/table"
)

// parseValue reads a primitive as rows spell it, without quotes. A time without a zone, for a column that has one, is in local.
func parseValue(t *column.Type, text string, local *time.Location) (v value, err error) {
	if t.Kind == column.String {
		return bytesValue([]byte(text)), nil
	}
	var example string
	switch text = strings.TrimSpace(text); t.Kind {
	case column.Boolean:
		example, v = "true or false", numberValue(0)
		var truth bool
		if truth, err = strconv.ParseBool(text); truth {
			v.number = 1
		}
	case column.Int, column.Long:
		example, v.present = "a whole number", true
		v.number, err = strconv.ParseInt(text, 10, 64)
	case column.Float, column.Double:
		example, v.present = "a number, NaN or Infinity", true
		v.float, err = strconv.ParseFloat(text, map[column.Kind]int{column.Float: 32, column.Double: 64}[t.Kind])
	case column.Decimal:
		example = fmt.Sprintf("a number with at most %d decimal places", t.Scale)
		v, err = parseDecimal(text, t.Scale)
	case column.Date:
		example = "a date such as 2026-03-01"
		var day time.Time
		day, err = time.Parse(time.DateOnly, text)
		v = numberValue(day.Unix() / secondsPerDay)
	case column.Time:
		example = "a time such as 14:00:00.000000"
		v, err = parseTicks("1970-01-01T"+text+"Z", t.Unit, time.UTC)
	case column.Timestamp:
		example = "a time such as 2026-03-01T14:00:00.000000, with no more digits than the column has"
		if !t.Zoned {
			local = time.UTC
		}
		v, err = parseTicks(text, t.Unit, local)
	case column.UUID:
		example = "a UUID"
		var id uuid.UUID
		id, err = uuid.Parse(text)
		v = bytesValue(id[:])
	case column.Binary:
		example, v.present = "bytes in hex", true
		v.bytes, err = hex.DecodeString(text)
	default:
		return value{}, errors.New("it holds other values: name one of its parts with a dot, or use ~ to search them all")
	}
	if err != nil {
		return value{}, fmt.Errorf("%.80q is not %s", text, example)
	}
	return v, nil
}

var errInexact = errors.New("the column cannot hold it")

func parseDecimal(text string, scale int) (value, error) {
	const size = 32 // far beyond Iceberg's 38 digits
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return value{}, errInexact
	}
	number.Mul(number, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)))
	unscaled := number.Num()
	if !number.IsInt() || unscaled.BitLen() >= 8*size {
		return value{}, errInexact
	}
	complement := new(big.Int).Mod(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*size))
	return bytesValue(shortest(complement.FillBytes(make([]byte, size)))), nil
}

func parseTicks(text string, unit spell.Unit, local *time.Location) (value, error) {
	at, err := table.ParseTime(text, local)
	if err != nil {
		return value{}, err
	}
	tick := int64(spell.Nanos / unit)
	ticks := big.NewInt(at.Unix())
	ticks.Mul(ticks, big.NewInt(int64(unit))).Add(ticks, big.NewInt(int64(at.Nanosecond())/tick))
	if !ticks.IsInt64() || int64(at.Nanosecond())%tick != 0 {
		return value{}, errInexact
	}
	return numberValue(ticks.Int64()), nil
}

// initialDefault returns what a field is in the files that were written before it was added.
func (m *model) initialDefault(t *column.Type) (value, error) {
	f := m.fields[t.ID]
	if f == nil {
		return value{}, nil
	}
	return m.parseDefault(t, f.initialDefault)
}

// parseDefault reads Iceberg's JSON form of a value.
func (m *model) parseDefault(t *column.Type, encoded json.RawMessage) (v value, err error) {
	if encoded == nil || string(encoded) == "null" {
		return value{}, nil
	}
	add := func(item value, itemErr error) { v.items, err = append(v.items, item), cmp.Or(err, itemErr) }
	switch v.present = true; t.Kind {
	case column.Struct:
		var members map[int]json.RawMessage
		err = json.Unmarshal(encoded, &members)
		for _, child := range t.Children {
			if member, found := members[child.ID]; found {
				add(m.parseDefault(child, member))
			} else {
				add(m.initialDefault(child))
			}
		}
	case column.List:
		var items []json.RawMessage
		err = json.Unmarshal(encoded, &items)
		for _, item := range items {
			add(m.parseDefault(t.Children[0], item))
		}
	case column.Map:
		var pairs struct{ Keys, Values []json.RawMessage }
		err = json.Unmarshal(encoded, &pairs)
		for i := range min(len(pairs.Keys), len(pairs.Values)) {
			add(m.parseDefault(t.Children[0], pairs.Keys[i]))
			add(m.parseDefault(t.Children[1], pairs.Values[i]))
		}
	default:
		var text string
		if json.Unmarshal(encoded, &text) != nil {
			text = string(encoded)
		}
		return parseValue(t, text, time.UTC)
	}
	return v, err
}
