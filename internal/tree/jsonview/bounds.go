package jsonview

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
)

// A boundFormat appends a value in Iceberg's single-value binary form. What
// does not fit the type comes out as hex.
type boundFormat func(o *output, data []byte)

var boundFormats = map[string]boundFormat{
	"boolean": booleanBound,
	// A promoted column's older files keep the shorter form, so the length decides.
	"int": numberBound(spell.Integer, spell.Integer), "long": numberBound(spell.Integer, spell.Integer),
	"float": bytesBound(spell.StoredFloat), "double": bytesBound(spell.StoredFloat),
	"date": numberBound(spell.Date, nil), "time": numberBound(nil, spell.Micros.Time),
	"timestamp": numberBound(spell.Date, spell.Micros.Timestamp(false)), "timestamptz": numberBound(nil, spell.Micros.Timestamp(true)),
	"timestamp_ns": numberBound(spell.Date, spell.Nanos.Timestamp(false)), "timestamptz_ns": numberBound(nil, spell.Nanos.Timestamp(true)),
	"string": bytesBound(spell.String), "uuid": bytesBound(spell.UUID),
	"geometry": pointBound, "geography": pointBound, "variant": variantBound,
}

// boundFormatOf takes a type as a schema spells it.
func boundFormatOf(icebergType string) boundFormat {
	name, parameters, _ := strings.Cut(strings.ToLower(icebergType), "(")
	if name == "decimal" {
		_, scaleText, _ := strings.Cut(parameters, ",")
		if scale, err := strconv.ParseUint(strings.Trim(scaleText, " )"), 10, 8); err == nil {
			return func(o *output, data []byte) { o.buf = spell.Decimal(o.buf, data, int(scale)) }
		}
	}
	if format, found := boundFormats[name]; found {
		return format
	}
	return hexBound
}

func hexBound(o *output, data []byte) { o.buf = spell.Hex(o.buf, data) }

func bytesBound(format func(dst, data []byte) []byte) boundFormat {
	return func(o *output, data []byte) { o.buf = format(o.buf, data) }
}

func booleanBound(o *output, data []byte) {
	if len(data) == 1 {
		o.buf = strconv.AppendBool(o.buf, data[0] != 0)
	} else {
		hexBound(o, data)
	}
}

func numberBound(of4Bytes, of8Bytes spell.Number) boundFormat {
	return func(o *output, data []byte) {
		switch {
		case len(data) == 4 && of4Bytes != nil:
			o.buf = of4Bytes(o.buf, spell.LittleEndian(data))
		case len(data) == 8 && of8Bytes != nil:
			o.buf = of8Bytes(o.buf, spell.LittleEndian(data))
		default:
			hexBound(o, data)
		}
	}
}

// pointBound shows a corner of a bounding box. NaN holds the place of a z that is not set.
func pointBound(o *output, data []byte) {
	if len(data) != 16 && len(data) != 24 && len(data) != 32 {
		hexBound(o, data)
		return
	}
	o.literal("{")
	for i, key := range []string{`"x":`, `"y":`, `"z":`, `"m":`}[:len(data)/8] {
		if coordinate := data[8*i:][:8]; !math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(coordinate))) {
			o.literal(key)
			o.buf = append(spell.StoredFloat(o.buf, coordinate), ',')
		}
	}
	o.end('}')
}

// variantBound takes a variant's metadata and value, joined: an object of bounds by JSON path.
func variantBound(o *output, data []byte) {
	start := len(o.buf)
	keys, value, err := variant.ParseDictionary(data)
	if err == nil {
		o.buf, err = spell.Variant(o.buf, keys, value)
	}
	if err != nil {
		o.buf = spell.Hex(o.buf[:start], data)
	}
}
