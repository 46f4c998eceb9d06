package parquetrows

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
)

// An encoder appends one value of a column as Avro. It panics at a value that makes no sense, and so runs under guard.
type encoder func(dst []byte, v *column.Vector, row int) []byte

// An object is a part of an Avro schema. JSON sorts its keys.
type object map[string]any

// A translator gives each type its Avro schema and its encoder.
type translator struct {
	types  names
	fixeds map[string]string // the name under which each was defined
}

func newTranslator() *translator {
	t := &translator{types: names{}, fixeds: map[string]string{}}
	for _, reserved := range strings.Fields("null boolean int long float double bytes string record enum array map union fixed error") {
		t.types.claim(reserved)
	}
	return t
}

// names hands out each name once: a file need not have distinct ids or column names.
type names map[string]int

func (n names) claim(name string) string {
	unique := name
	for n[unique] > 0 {
		n[name]++
		unique = name + "_" + strconv.Itoa(n[name])
	}
	n[unique]++
	return unique
}

// sanitize escapes as Iceberg does. Java keeps letters beyond ASCII, but most Avro readers refuse them.
func sanitize(name string) string {
	if name == "" {
		return "_"
	}
	var out []byte
	for i, c := range utf16.Encode([]rune(name)) {
		switch digit := c >= '0' && c <= '9'; {
		case digit && i == 0:
			out = append(out, '_', byte(c))
		case digit, c == '_', c >= 'a' && c <= 'z', c >= 'A' && c <= 'Z':
			out = append(out, byte(c))
		default:
			out = fmt.Appendf(out, "_x%X", c)
		}
	}
	return string(out)
}

func (o object) withID(key string, c *column.Type) object {
	if c.ID >= 0 {
		o[key] = c.ID
	}
	return o
}

// idName returns a name such as r102.
func idName(prefix string, c *column.Type) string {
	if c.ID >= 0 {
		return prefix + strconv.Itoa(c.ID)
	}
	return prefix
}

func (t *translator) record(name string, c *column.Type) (object, encoder) {
	name = t.types.claim(name)
	fields, encoders, taken := make([]object, len(c.Children)), make([]encoder, len(c.Children)), names{}
	for i, child := range c.Children {
		avroName := taken.claim(sanitize(child.Name))
		fields[i], encoders[i] = t.field(avroName, child)
		if avroName != child.Name {
			fields[i]["iceberg-field-name"] = child.Name
		}
	}
	return object{"type": "record", "name": name, "fields": fields}, encodeChildren(encoders...)
}

func (t *translator) field(name string, c *column.Type) (object, encoder) {
	avroType, encode := t.optional(c)
	out := object{"name": name, "type": avroType}.withID("field-id", c)
	if !c.Required {
		out["default"] = nil
	}
	return out, encode
}

// optional translates a type, as a union with null if it may be null.
func (t *translator) optional(c *column.Type) (any, encoder) {
	avroType, encode := t.required(c)
	if c.Required || c.Kind == column.Null {
		return avroType, encode
	}
	return []any{"null", avroType}, func(dst []byte, v *column.Vector, row int) []byte {
		if v.IsNull(row) {
			return avrofile.AppendLong(dst, 0)
		}
		return encode(avrofile.AppendLong(dst, 1), v, row)
	}
}

var unitNames = map[spell.Unit]string{spell.Millis: "millis", spell.Micros: "micros", spell.Nanos: "nanos"}

func (t *translator) required(c *column.Type) (any, encoder) {
	switch c.Kind {
	case column.Boolean:
		return "boolean", func(dst []byte, v *column.Vector, row int) []byte { return append(dst, byte(v.Ints[row])) }
	case column.Int:
		return "int", encodeInteger
	case column.Long:
		return "long", encodeInteger
	case column.Date:
		return object{"type": "int", "logicalType": "date"}, encodeInteger
	case column.Time: // Avro has no time-nanos, so its readers give the number; rounding would lose digits
		return object{"type": "long", "logicalType": "time-" + unitNames[c.Unit]}, encodeInteger
	case column.Timestamp:
		return object{"type": "long", "logicalType": "timestamp-" + unitNames[c.Unit], "adjust-to-utc": c.Zoned}, encodeInteger
	case column.Float:
		return "float", func(dst []byte, v *column.Vector, row int) []byte {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.Floats[row])))
		}
	case column.Double:
		return "double", func(dst []byte, v *column.Vector, row int) []byte {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Floats[row]))
		}
	case column.Decimal:
		size := c.DecimalSize()
		definition := object{"size": size, "logicalType": "decimal", "precision": c.Precision, "scale": c.Scale}
		return t.fixed(fmt.Sprintf("decimal_%d_%d", c.Precision, c.Scale), definition), func(dst []byte, v *column.Vector, row int) []byte {
			return must(appendDecimal(dst, v.Bytes[row], size))
		}
	case column.String:
		return "string", encodeBytes
	case column.UUID:
		return t.fixed("uuid_fixed", object{"size": 16, "logicalType": "uuid"}), encodeFixed
	case column.Binary:
		if c.Size > 0 {
			return t.fixed(fmt.Sprint("fixed_", c.Size), object{"size": c.Size}), encodeFixed
		}
		return "bytes", encodeBytes
	case column.Variant:
		parts := []object{{"name": "metadata", "type": "bytes"}, {"name": "value", "type": "bytes"}}
		return object{"type": "record", "name": t.types.claim(idName("r", c)), "logicalType": "variant", "fields": parts}, encodeVariant
	case column.Struct:
		return t.record(idName("r", c), c)
	case column.List:
		items, encode := t.optional(c.Children[0])
		return object{"type": "array", "items": items}.withID("element-id", c.Children[0]), encodeItems(encode)
	case column.Map:
		return t.mapOf(c.Children[0], c.Children[1])
	}
	return "null", func(dst []byte, _ *column.Vector, _ int) []byte { return dst }
}

// fixed defines a fixed type at its first use, and names it after that.
func (t *translator) fixed(name string, definition object) any {
	if defined, found := t.fixeds[name]; found {
		return defined
	}
	t.fixeds[name] = t.types.claim(name)
	definition["type"], definition["name"] = "fixed", t.fixeds[name]
	return definition
}

func (t *translator) mapOf(key, value *column.Type) (any, encoder) {
	if key.Kind == column.String && key.Required {
		values, encodeValue := t.optional(value)
		return object{"type": "map", "values": values}.withID("key-id", key).withID("value-id", value), encodeItems(encodeBytes, encodeValue)
	}
	name := t.types.claim(idName("k", key) + idName("_v", value))
	keyField, encodeKey := t.field("key", key)
	valueField, encodeValue := t.field("value", value)
	pair := object{"type": "record", "name": name, "fields": []object{keyField, valueField}}
	return object{"type": "array", "logicalType": "map", "items": pair}, encodeItems(encodeKey, encodeValue)
}

func encodeInteger(dst []byte, v *column.Vector, row int) []byte {
	return avrofile.AppendLong(dst, v.Ints[row])
}

func encodeBytes(dst []byte, v *column.Vector, row int) []byte {
	return avrofile.AppendBytes(dst, v.Bytes[row])
}

func encodeFixed(dst []byte, v *column.Vector, row int) []byte { return append(dst, v.Bytes[row]...) }

func encodeVariant(dst []byte, v *column.Vector, row int) []byte {
	metadata, value := variant.Split(v.Bytes[row])
	return avrofile.AppendBytes(avrofile.AppendBytes(dst, metadata), value)
}

func encodeChildren(children ...encoder) encoder {
	return func(dst []byte, v *column.Vector, row int) []byte {
		for i, encode := range children {
			if dst = encode(dst, v.Children[i], row); len(dst) > maxMemory { // a dictionary's value can repeat without end
				panic(errMemory)
			}
		}
		return dst
	}
}

// encodeItems serves lists, and maps, whose items are a key and a value.
func encodeItems(children ...encoder) encoder {
	encodeItem := encodeChildren(children...)
	return func(dst []byte, v *column.Vector, row int) []byte {
		if start, end := v.Items(row); start < end {
			for dst = avrofile.AppendLong(dst, int64(end-start)); start < end; start++ {
				dst = encodeItem(dst, v, start)
			}
		}
		return avrofile.AppendLong(dst, 0)
	}
}
