package jsonview

import (
	"cmp"
	"strconv"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
)

// A renderer reads one Avro value and appends it as JSON. It reports a failure through the decoder.
type renderer func(o *output, d *avrofile.Decoder)

// A compiler turns a schema into renderers, so that no row has to look at the schema again.
type compiler struct {
	// special may give a field a renderer of its own, or returns nil. It may be nil.
	special func(avrofile.Field) renderer
	nameOf  func(id int, stored string) string
	// namesVariant knows the variants that the file does not mark. It may be nil.
	namesVariant func(id int, path []string) bool
	// A named type is compiled once, however often it is used.
	done, doneMembers map[*avrofile.Type]renderer
}

func newCompiler(special func(avrofile.Field) renderer) *compiler {
	return &compiler{special, func(_ int, stored string) string { return stored }, nil, map[*avrofile.Type]renderer{}, map[*avrofile.Type]renderer{}}
}

func (c *compiler) compile(t *avrofile.Type) renderer {
	if c.done[t] == nil {
		c.done[t] = c.build(t)
	}
	return c.done[t]
}

// column is compile for a value that has a field id.
func (c *compiler) column(id int, t *avrofile.Type) renderer {
	if id >= 0 && c.namesVariant != nil && isPairOfBytes(t.NonNull()) && c.namesVariant(id, nil) {
		return optional(t, variantRecord(t.NonNull()))
	}
	return c.compile(t)
}

func (c *compiler) build(t *avrofile.Type) renderer {
	switch t.Kind {
	case avrofile.Union:
		return union(t, c.compile)
	case avrofile.Record:
		if t.Logical == "variant" && isPairOfBytes(t) {
			return variantRecord(t)
		}
		members := c.members(t)
		return func(o *output, d *avrofile.Decoder) {
			o.literal("{")
			members(o, d)
			o.end('}')
		}
	case avrofile.Map:
		return object(t, renderString, c.column(t.ItemsID, t.Items))
	case avrofile.Array:
		if t.Logical == "map" && isPair(t.Items) {
			return object(t, asKey(c.compile(t.Items.Fields[0].Type)), c.column(t.Items.Fields[1].ID, t.Items.Fields[1].Type))
		}
		return array(t, c.column(t.ItemsID, t.Items))
	}
	return primitive(t)
}

// members renders a record's fields without the braces, each followed by a comma.
func (c *compiler) members(t *avrofile.Type) renderer {
	if c.doneMembers[t] == nil {
		c.doneMembers[t] = c.buildMembers(t)
	}
	return c.doneMembers[t]
}

func (c *compiler) buildMembers(t *avrofile.Type) renderer {
	type member struct {
		key    string
		render renderer
	}
	members := make([]member, len(t.Fields))
	for i, field := range t.Fields {
		members[i].key = spell.Key(c.nameOf(field.ID, cmp.Or(field.IcebergName, field.Name)))
		if c.special != nil {
			members[i].render = c.special(field)
		}
		if members[i].render == nil {
			members[i].render = c.column(field.ID, field.Type)
		}
	}
	return func(o *output, d *avrofile.Decoder) {
		for _, m := range members {
			o.literal(m.key)
			m.render(o, d)
			if !o.endMember(d) {
				return
			}
		}
	}
}

func union(t *avrofile.Type, compile func(*avrofile.Type) renderer) renderer {
	branches := make([]renderer, len(t.Branches))
	for i, branch := range t.Branches {
		branches[i] = compile(branch)
	}
	return func(o *output, d *avrofile.Decoder) {
		if index := d.Long(); index >= 0 && index < int64(len(branches)) {
			branches[index](o, d)
		} else {
			d.Fail("a union has no branch %d", index)
		}
	}
}

func array(t *avrofile.Type, item renderer) renderer {
	return func(o *output, d *avrofile.Decoder) {
		o.literal("[")
		d.Items(t, func() {
			item(o, d)
			o.endMember(d)
		})
		o.end(']')
	}
}

// object renders a map, or an array of pairs.
func object(t *avrofile.Type, key, value renderer) renderer {
	return func(o *output, d *avrofile.Decoder) {
		o.literal("{")
		d.Items(t, func() {
			key(o, d)
			o.literal(":")
			value(o, d)
			o.endMember(d)
		})
		o.end('}')
	}
}

// asKey quotes a value's JSON, unless it is a string already.
func asKey(render renderer) renderer {
	return func(o *output, d *avrofile.Decoder) {
		start := len(o.buf)
		render(o, d)
		if d.Err() == nil {
			o.buf = spell.AsKey(o.buf, start)
		}
	}
}

func isPair(t *avrofile.Type) bool { return t.Kind == avrofile.Record && len(t.Fields) == 2 }

func isPairOfBytes(t *avrofile.Type) bool {
	return isPair(t) && t.Fields[0].Type.Kind == avrofile.Bytes && t.Fields[1].Type.Kind == avrofile.Bytes
}

func variantRecord(t *avrofile.Type) renderer {
	valueIsFirst := t.Fields[0].Name == "value"
	return func(o *output, d *avrofile.Decoder) {
		metadata, value := d.Bytes(), d.Bytes()
		if valueIsFirst {
			metadata, value = value, metadata
		}
		keys, _, err := variant.ParseDictionary(metadata)
		if err == nil {
			o.buf, err = spell.Variant(o.buf, keys, value)
		}
		if err != nil {
			d.Fail("%v", err)
		}
	}
}

func renderString(o *output, d *avrofile.Decoder) { o.buf = spell.String(o.buf, d.Bytes()) }

func primitive(t *avrofile.Type) renderer {
	switch t.Kind {
	case avrofile.Boolean:
		return func(o *output, d *avrofile.Decoder) {
			value := d.Fixed(1)
			o.buf = strconv.AppendBool(o.buf, len(value) == 1 && value[0] != 0)
		}
	case avrofile.Int, avrofile.Long:
		format := logicalNumber(t)
		return func(o *output, d *avrofile.Decoder) { o.buf = format(o.buf, d.Long()) }
	case avrofile.Float:
		return func(o *output, d *avrofile.Decoder) { o.buf = spell.StoredFloat(o.buf, d.Fixed(4)) }
	case avrofile.Double:
		return func(o *output, d *avrofile.Decoder) { o.buf = spell.StoredFloat(o.buf, d.Fixed(8)) }
	case avrofile.String:
		return renderString
	case avrofile.Bytes:
		format := logicalBytes(t)
		return func(o *output, d *avrofile.Decoder) { o.buf = format(o.buf, d.Bytes()) }
	case avrofile.Fixed:
		format := logicalBytes(t)
		return func(o *output, d *avrofile.Decoder) { o.buf = format(o.buf, d.Fixed(int64(t.Size))) }
	case avrofile.Enum:
		return func(o *output, d *avrofile.Decoder) {
			if index := d.Long(); index >= 0 && index < int64(len(t.Symbols)) {
				o.buf = spell.String(o.buf, []byte(t.Symbols[index]))
			} else {
				d.Fail("an enum has no symbol %d", index)
			}
		}
	}
	return func(o *output, _ *avrofile.Decoder) { o.literal("null") }
}

func logicalNumber(t *avrofile.Type) spell.Number {
	hasZone := t.AdjustToUTC != nil && *t.AdjustToUTC // Iceberg takes no mark for no zone
	switch t.Logical {
	case "date":
		return spell.Date
	case "time-millis":
		return spell.Millis.Time
	case "time-micros":
		return spell.Micros.Time
	case "time-nanos":
		return spell.Nanos.Time
	case "timestamp-millis", "local-timestamp-millis":
		return spell.Millis.Timestamp(hasZone)
	case "timestamp-micros", "local-timestamp-micros":
		return spell.Micros.Timestamp(hasZone)
	case "timestamp-nanos", "local-timestamp-nanos":
		return spell.Nanos.Timestamp(hasZone)
	}
	return spell.Integer
}

func logicalBytes(t *avrofile.Type) func(dst, data []byte) []byte {
	switch t.Logical {
	case "decimal":
		return func(dst, data []byte) []byte { return spell.Decimal(dst, data, t.Scale) }
	case "uuid":
		return spell.UUID
	}
	return spell.Hex
}
